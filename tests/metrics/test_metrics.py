import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp, norm
from sklearn.metrics import roc_auc_score

from bench import metrics


def roc(members, others):
    return metrics.Roc.of(
        np.r_[members, others].astype(float), np.arange(len(members) + len(others)) < len(members)
    )


def test_members_are_the_positive_class():
    curve = roc([-0.1, -0.2, -0.7], [-0.5, -0.6, -0.9])
    assert curve.auc == pytest.approx(7 / 9)
    assert curve.at(0) == pytest.approx((2 / 3, 0))


def test_equal_scores_are_chance():
    curve = roc([1] * 200, [1] * 200)
    assert (curve.auc, curve.advantage, curve.at(0.01)) == (0.5, 0, (0, 0))


def test_no_roc_point_is_dropped():
    assert roc(np.arange(1000), np.arange(1000)).at(0.01) == (0.01, 0.01)


def test_a_binary_attack_shows_its_advantage_and_that_low_rates_were_not_reached():
    curve = roc(np.arange(100) < 95, np.arange(100) < 70)
    assert curve.advantage == pytest.approx(0.25)
    assert curve.at(0.01) == (0, 0)


def test_a_tenth_of_a_percent_allows_ten_false_positives_in_ten_thousand():
    found = metrics.figures(np.r_[np.arange(10_000) + 5.5, np.arange(10_000)], np.arange(20_000) < 10_000)
    assert found["fpr_reached_0.1pct"] == 10 / 10_000
    assert found["tpr_at_0.1pct_fpr"] == 16 / 10_000


def test_a_rate_is_withheld_without_enough_non_members():
    found = metrics.figures(np.arange(1000.0), np.arange(1000) % 2 == 0)
    assert "tpr_at_1pct_fpr" in found
    assert "tpr_at_0.1pct_fpr" not in found


@given(*[st.lists(st.integers(0, 8), min_size=2, max_size=40)] * 2)
def test_figures_equal_independent_ones(members, others):
    curve = roc(members, others)
    assert curve.auc == pytest.approx(roc_auc_score([1] * len(members) + [0] * len(others), members + others))
    assert curve.advantage == pytest.approx(ks_2samp(members, others, method="asymp").statistic)


def test_chance_passes_the_band_about_one_time_in_twenty():
    rng = np.random.default_rng(0)
    runs = [[roc(*rng.normal(size=(2, 300))) for _ in range(4)] for _ in range(1000)]
    by_auc = np.mean(
        [max(abs(curve.auc - 0.5) for curve in run) > metrics.chance_auc(300, 4) for run in runs]
    )
    by_advantage = np.mean([max(c.advantage for c in run) > metrics.chance_advantage(300, 4) for run in runs])
    assert 0.03 < by_auc < 0.07
    assert 0.02 < by_advantage < 0.07


MEMBER = np.arange(2000) < 1000


@pytest.mark.parametrize("shift", [0, 1, 3])
def test_intervals_cover_the_truth_about_95_times_in_100(shift):
    rng = np.random.default_rng(0)
    runs = [metrics.figures(rng.normal(size=2000) + shift * MEMBER, MEMBER) for _ in range(600)]
    auc, tpr = norm.cdf(shift / 2**0.5), norm.sf(norm.isf(0.01) - shift)
    assert 0.925 < np.mean([run["auc_low"] <= auc <= run["auc_high"] for run in runs]) < 0.975
    assert 0.925 < np.mean([run["tpr_low_1pct"] <= tpr <= run["tpr_high_1pct"] for run in runs]) < 0.985


def test_the_paired_interval_covers_the_truth_and_gains_from_pairing():
    rng = np.random.default_rng(0)
    truth, covered = norm.cdf(0.6 / 2**0.5) - norm.cdf(0.5 / 2**0.5), []
    for _ in range(600):
        shared, first, second = rng.normal(size=(3, 2000)) * np.sqrt([[0.9], [0.1], [0.1]])
        difference, half = metrics.paired_difference(
            shared + first + 0.6 * MEMBER, shared + second + 0.5 * MEMBER, MEMBER
        )
        covered.append(abs(difference - truth) <= half)
    assert 0.925 < np.mean(covered) < 0.975
    assert half < metrics.chance_auc(1000) / 1.5


@pytest.mark.parametrize("epsilon", [0, 2])
def test_the_bound_on_epsilon_stays_below_the_truth_and_comes_near_it(epsilon):
    rng = np.random.default_rng(0)
    # The Laplace mechanism on the membership bit is exactly ε-private.
    bounds = np.array(
        [
            metrics.figures(rng.laplace(size=2000) + epsilon * MEMBER, MEMBER)["epsilon_lower"]
            for _ in range(300)
        ]
    )
    assert (bounds > epsilon).mean() <= 0.05
    assert np.median(bounds) >= 0.7 * epsilon


def test_a_perfect_attack_in_either_direction_gives_the_bound_that_its_sample_allows():
    least = 0.025 ** (1 / 500)
    for score in (MEMBER * 1.0, MEMBER * -1.0):
        assert metrics.figures(score, MEMBER)["epsilon_lower"] == pytest.approx(np.log(least / (1 - least)))


def test_members_at_both_ends_are_read_the_way_that_finds_more_and_the_other_way_is_bounded():
    row = np.arange(2000)
    score = np.random.default_rng(0).normal(size=2000) + MEMBER - 20 * (row < 200)
    found = metrics.figures(score, MEMBER)
    assert found["auc"] > 0.55
    assert (found["inverted"], found["tpr_at_1pct_fpr"]) == (1, pytest.approx(0.2, abs=0.005))
    faint = metrics.figures(np.where(MEMBER, score.clip(min=0), score), MEMBER)
    assert faint["tpr_high_either_way"] >= faint["tpr_high_1pct"]
    assert metrics.figures(-score, MEMBER)["tpr_high_either_way"] == found["tpr_high_either_way"]


def test_a_reliably_wrong_attack_is_read_upside_down_at_low_rates():
    score = np.random.default_rng(0).normal(size=2000) + 3 * MEMBER
    right, wrong = metrics.figures(score, MEMBER), metrics.figures(-score, MEMBER)
    assert (right["inverted"], wrong["inverted"]) == (0, 1)
    assert wrong["tpr_at_1pct_fpr"] == right["tpr_at_1pct_fpr"] > 0.5
    assert wrong["auc"] == pytest.approx(1 - right["auc"])


def test_a_curve_upside_down_is_that_of_the_negated_scores():
    rng = np.random.default_rng(0)
    score = rng.integers(20, size=300).astype(float)
    member = rng.random(300) < score / 30
    turned = metrics.Roc.of(score, member).upside_down
    expected = metrics.Roc.of(-score, member)
    assert np.array_equal(turned.true_positives, expected.true_positives)
    assert np.array_equal(turned.false_positives, expected.false_positives)

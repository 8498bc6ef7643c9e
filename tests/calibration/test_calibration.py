"""The calibration, on made-up banks of references."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from bench.api import calibrate
from bench.calibration import scoring
from bench.calibration.features import SignalBank
from bench.calibration.shrinkage import predicted_from_others, shrunk


def bank(references=4, records=2000, classes=4, gap=1.0, seed=0):
    """Records differ far more in ease than membership moves them, and each model favours some classes."""
    rng = np.random.default_rng(seed)
    halves, y = rng.random((references // 2, records)) < 0.5, rng.integers(classes, size=records)
    members = np.array([rng.random(records) < 0.5, *(side for half in halves for side in (half, ~half))])
    noise = rng.normal(size=members.shape) + rng.normal(size=(len(members), classes))[:, y]
    return 3 * rng.normal(size=records) + gap * members + noise, members, y


def auc(signals, members, y):
    return roc_auc_score(members[0], calibrate(signals, members[1:], y))


@pytest.mark.parametrize(("references", "least"), [(2, 0.68), (4, 0.71), (8, 0.71)])
@pytest.mark.parametrize("gap", [1, -1], ids=["surer", "upside down"])
def test_it_comes_near_the_best_possible_whichever_way_the_signal_points(references, least, gap):
    assert least < auc(*bank(references, gap=gap)) < 0.79  # with everything known, 0.76


def test_it_copes_with_a_hundred_classes_and_with_few_records():
    assert auc(*bank(8, classes=100)) > 0.68
    assert auc(*bank(8, records=60, gap=3)) > 0.85


def test_it_stays_at_chance_without_a_leak_and_on_another_models_membership():
    signals, members, y = bank(8)
    assert abs(roc_auc_score(bank(seed=1)[1][0], calibrate(signals, members[1:], y)) - 0.5) < 0.035
    assert abs(auc(*bank(8, gap=0)) - 0.5) < 0.035
    assert np.ptp(calibrate(np.zeros_like(signals), members[1:], y)) == 0


def test_views_that_share_a_models_noise_cancel_it():
    signals, members, y = bank()
    unseen = signals - members + np.random.default_rng(1).normal(size=signals.shape) / 3
    assert auc(np.stack([signals, unseen], axis=2), members, y) > 0.93


def test_a_pretend_targets_complement_is_left_out_of_its_features():
    signals, members, y = bank(6, records=200)
    rng = np.random.default_rng(0)
    views, log_probs = np.stack([signals, signals**2], axis=2), rng.normal(size=(6, 200, 4))

    def first_pretender(changed):
        other, other_probs = views.copy(), log_probs.copy()
        other[1 + changed] += rng.normal(size=other.shape[1:])
        other_probs[changed] *= -1
        return SignalBank(other, members[1:], y, other_probs).features_of_reference(0).all

    untouched = SignalBank(views, members[1:], y, log_probs).features_of_reference(0).all
    assert np.array_equal(first_pretender(1), untouched)
    assert not np.array_equal(first_pretender(2), untouched)


def test_many_references_give_each_record_its_own_means():
    rng, members = np.random.default_rng(0), np.arange(2000)[:, None] % 2 == np.arange(100) % 2
    outside, gap = rng.normal(size=(2, 100))
    signals = np.vstack([outside, outside + gap * members + rng.normal(size=members.shape)])
    estimate = shrunk(signals, members, outside)
    np.testing.assert_allclose(estimate.centre, [outside + gap, outside], atol=0.12)
    np.testing.assert_allclose(estimate.spread, 1, atol=0.08)


def test_alignment_predicts_each_record_from_the_others_alone():
    likeness, errors = np.random.default_rng(0).normal(size=(2, 40, 3))
    design = np.c_[(likeness - likeness.mean(axis=0)) / likeness.std(axis=0), np.ones(40)]
    expected = Ridge(30, fit_intercept=False).fit(design[1:], errors[1:]).predict(design[:1])
    np.testing.assert_allclose(predicted_from_others(likeness, errors)[:1], expected, atol=1e-7)


def test_references_that_all_have_the_same_members_are_refused():
    signals, members, y = bank()
    with pytest.raises(ValueError, match="not of another"):
        calibrate(signals, members[[1, 1, 1, 1]], y)
    with pytest.raises(ValueError, match="a row for the target"):
        calibrate(signals[1:], members[1:], y)


@pytest.mark.parametrize(
    "changed", ["the target", "a reference", "the members", "the labels", "the probabilities"]
)
def test_what_an_earlier_call_learned_changes_no_score(changed):
    signals, members, y = bank(records=600)
    log_probs = np.random.default_rng(0).normal(size=(4, 600, 4))
    calibrate(signals, members[1:], y, log_probs)
    arrays = {
        "the target": signals[0],
        "a reference": signals[4],
        "the members": members.T,
        "the labels": y,
        "the probabilities": log_probs[3],
    }
    arrays[changed][:] = arrays[changed][::-1].copy()
    after_another = calibrate(signals, members[1:], y, log_probs)
    scoring._stacker_of.cache_clear()
    assert np.array_equal(after_another, calibrate(signals, members[1:], y, log_probs))

"""From scores to a verdict, on made-up scores."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score, roc_curve

import simulations
from bench.api import Samples
from bench.checks.blind import blind_check
from bench.checks.splits import SplitChecks
from bench.metrics.roc import relative_ranks
from bench.results.run import no_scores
from bench.verdicts import JudgedRun, frames
from bench.verdicts.permutation_tests import _packed_permutations, _Stratum, permutation_tests
from bench.verdicts.ranking import TradeOff, pareto_front
from helpers import made_up_run, verdict_of

MEMBER = np.arange(3000) % 2 == 0
NOISE = np.random.default_rng(0).normal(size=(3, 3000))


def test_a_harmless_defense_leaks_no_more_often_than_one_time_in_a_hundred():
    alarms = sum(simulations.leaks(*simulations.harmless(seed, shrink=8)) for seed in range(300))
    assert alarms <= stats.binom.ppf(0.95, 300, 0.01)


def test_a_small_leak_is_found_at_the_quick_sizes():
    assert sum(simulations.leaks(*simulations.leaking(seed, 0.56)) for seed in range(10)) >= 9


def test_the_z_of_an_auc_is_mann_and_whitneys_with_ties():
    score = np.round(NOISE[0] + 0.1 * MEMBER)
    (found,) = (
        test for test in permutation_tests({"a": relative_ranks(score)}, MEMBER, {}) if test.kind == "auc"
    )
    expected = stats.mannwhitneyu(score[MEMBER], score[~MEMBER], use_continuity=False).pvalue
    assert 2 * stats.norm.sf(found.z) == pytest.approx(expected, rel=1e-3)


def test_a_second_look_raises_the_bar_for_the_first():
    def leaks(gap, *, with_confirm):
        scores = {"a": NOISE[0] + gap * MEMBER} | ({"confirm": NOISE[1]} if with_confirm else {})
        run = made_up_run(scores, MEMBER)
        first_look = replace(run, results=run.results[:1], scores=run.scores[:3000])
        return verdict_of(first_look).kind == "leaks"

    gaps = np.linspace(0.05, 0.2, 31)
    alone, before_a_second = (sum(leaks(gap, with_confirm=both) for gap in gaps) for both in (False, True))
    assert 0 < before_a_second < alone


def test_no_leak_comes_with_the_most_that_was_missed_and_an_auc_above_a_half():
    verdict = verdict_of(made_up_run({"reference": NOISE[0] - 0.03 * MEMBER}, MEMBER))
    assert (verdict.kind, verdict.size, dict(verdict.cautions)) == ("no-leak-found", "", {})
    assert 0.5 < verdict.auc < verdict.auc_high < 0.55
    assert 0.01 < verdict.tpr.high < 0.03


@pytest.mark.parametrize(
    ("gap", "exposed", "size"),
    [
        (0.25, 0, "slight"),
        (0.45, 0, "moderate"),
        (0, 200, "moderate"),
        (1.4, 0, "severe"),
        (0, 660, "severe"),
    ],
)
def test_a_leak_has_the_size_of_its_auc_or_of_its_tpr(gap, exposed, size):
    score = NOISE[0] + MEMBER * (gap + 9 * (np.arange(3000) < exposed))
    assert verdict_of(made_up_run({"a": score}, MEMBER)).size == size


def test_a_size_is_final_only_once_references_have_been_tried():
    slight = NOISE[0] + 0.25 * MEMBER
    verdicts = [verdict_of(made_up_run({attack: slight}, MEMBER)) for attack in ("a", "reference")]
    assert [(each.size, each.may_be_worse) for each in verdicts] == [("slight", True), ("slight", False)]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_few_exposed_members_are_a_leak_whichever_end_they_are_at(sign):
    score = NOISE[0] + 10 * (MEMBER & (np.arange(3000) < 90))
    judged = JudgedRun(made_up_run({"a": sign * score, "b": NOISE[1]}, MEMBER))
    (row,) = frames.verdicts_frame(judged).itertuples()
    assert (row.verdict, row.attack) == ("leaks", "a")
    assert row.tpr_at_1pct_fpr == judged.run.results.tpr_at_1pct_fpr[0] == pytest.approx(0.04, abs=0.01)
    records = frames.records_frame(judged)
    assert set(records.record[:45]) == set(range(0, 90, 2))
    assert records.fpr[700] == (score[~MEMBER] >= score[records.record[700]]).mean()


def test_a_reliably_wrong_attack_leaks_and_reads_above_a_half():
    verdict = verdict_of(made_up_run({"high": NOISE[0] + 0.4 * MEMBER, "low": NOISE[1] - MEMBER}, MEMBER))
    assert (verdict.strongest.attack, round(verdict.auc, 1)) == ("low", 0.8)


def test_an_attack_that_is_clearly_better_at_low_rates_is_the_strongest():
    scores = {"broad": NOISE[0] + MEMBER, "sharp": NOISE[1] + 9 * (MEMBER & (NOISE[2] > 0.5))}
    verdict = verdict_of(made_up_run(scores, MEMBER))
    assert verdict.evidence["broad"].auc.value > verdict.evidence["sharp"].auc.value
    assert verdict.strongest.attack == "sharp"


def test_chance_on_a_subset_does_not_displace_a_leak():
    run = made_up_run({"small": NOISE[0], "full": NOISE[1] + 0.2 * MEMBER}, MEMBER)
    run.results.loc[0, ["auc", "members", "non_members"]] = 0.58, 100, 100
    assert verdict_of(replace(run, scores=no_scores())).strongest.attack == "full"


def test_groups_have_their_own_figures_and_one_small_group_can_leak():
    labels = np.arange(3000) // 200
    score = NOISE[0] + 2 * (MEMBER & (labels == 7))
    judged = JudgedRun(made_up_run({"a": score}, MEMBER, labels))
    (verdict,) = frames.verdicts_frame(judged).itertuples()
    assert (verdict.verdict, verdict.worst_group) == ("leaks", "class=7")
    groups = frames.groups_frame(judged)
    assert list(groups.group[groups.leaks]) == ["class=7"]
    for row in groups.itertuples():
        own = labels == int(row.group.removeprefix("class="))
        assert (row.members, row.non_members) == (100, 100)
        assert row.auc_low < row.auc == pytest.approx(roc_auc_score(MEMBER[own], score[own]))
    fpr, tpr, _ = roc_curve(MEMBER[labels == 7], score[labels == 7], drop_intermediate=False)
    assert groups.tpr_at_1pct_fpr[groups.leaks].item() == pytest.approx(tpr[fpr <= 0.01].max())


@pytest.mark.parametrize(("boundary", "kind"), [("pooled", "leaks"), ("official", "no-leak-found")])
def test_seeds_add_up_only_where_they_draw_membership_anew(boundary, kind):
    run = made_up_run({"a": NOISE[0] + 0.07 * MEMBER}, MEMBER, seeds=range(6), boundary=boundary)
    assert verdict_of(run).kind == verdict_of(replace(run, scores=no_scores())).kind == kind


def test_constant_scores_are_no_evidence():
    flat = {"reference": np.ones(3000)}
    alone, beside = (verdict_of(made_up_run(flat | more, MEMBER)) for more in ({}, {"a": NOISE[0]}))
    assert (alone.kind, beside.kind, beside.strongest.attack) == ("inconclusive", "no-leak-found", "a")
    assert list(beside.cautions) == ["constant-scores", "no-references"]


def test_a_leak_comes_before_having_learned_nothing_and_can_exceed_a_claim():
    harmless, leaking = (
        verdict_of(made_up_run({"reference": NOISE[0] + gap * MEMBER}, MEMBER, accuracy=0.5, epsilon=0.5))
        for gap in (0, 3)
    )
    assert (harmless.kind, list(harmless.cautions)) == ("learned-nothing", ["at-baseline"])
    assert (leaking.kind, list(leaking.cautions)) == ("leaks", ["at-baseline", "claim-exceeded"])


@pytest.mark.parametrize(("gap", "kind"), [(0.5, "inconclusive"), (2, "leaks")])
def test_under_a_shift_only_an_attack_that_beats_the_blind_check_counts(gap, kind):
    blind = blind_check(Samples((NOISE[1] + 0.6 * MEMBER)[:, None], np.arange(3000) // 1500), MEMBER)
    checked = {"splits": {0: SplitChecks(blind=blind)}}
    verdict = verdict_of(made_up_run({"reference": NOISE[0] + gap * MEMBER}, MEMBER, data=checked))
    assert (verdict.kind, list(verdict.cautions)) == (kind, ["shifted"])


def test_the_front_keeps_ties_and_drops_what_is_beaten():
    points = {
        "safe": TradeOff(0.5, 0.6),
        "twin": TradeOff(0.5, 0.6),
        "worse": TradeOff(0.5, 0.5),
        "leaky": TradeOff(0.7, 0.6),
        "best": TradeOff(0.8, 0.9),
    }
    assert pareto_front(points) == ["safe", "twin", "best"]


def test_the_permutations_are_those_that_stored_verdicts_were_judged_with():
    strata = (_Stratum(30, 50), _Stratum(1, 1), _Stratum(2, 21))
    rng = np.random.default_rng(0)
    ordered = [np.arange(each.records) >= each.records - each.members for each in strata]
    expected = [
        np.hstack([rng.permuted(np.tile(each, (draws, 1)), axis=1) for each in ordered]) for draws in (7, 3)
    ]
    next(_packed_permutations(strata, (7, 3)))  # an interrupted call must leave nothing behind
    for _ in ("drawn", "remembered"):
        found = np.unpackbits(np.vstack(list(_packed_permutations(strata, (7, 3)))), axis=1)
        assert np.array_equal(found, np.vstack(expected))

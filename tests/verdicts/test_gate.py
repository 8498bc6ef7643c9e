"""The gate's rules, on made-up scores."""

from dataclasses import replace

import numpy as np
import pytest

from bench.api import InputError
from bench.checks.splits import NearCopies, SplitChecks
from bench.results.run import no_rows, no_scores
from bench.verdicts import JudgedRun, frames
from bench.verdicts.gate import Limit
from helpers import gate_of, made_up_run, verdict_of

MEMBER = np.arange(3000) % 2 == 0
NOISE = np.random.default_rng(0).normal(size=(3, 3000))


def without_scores(run):
    """As `bench report` meets it in a folder of only `results.csv` and `run.json`."""
    return replace(run, results=frames.results_frame(JudgedRun(run)), scores=no_scores(), rows=no_rows())


def test_it_passes_fails_or_cannot_tell():
    run = made_up_run({"reference": NOISE[0] + MEMBER, "b": NOISE[1]}, MEMBER)
    tpr = verdict_of(run).tpr
    for each in (run, without_scores(run)):
        assert [gate_of(each, limit) for limit in (tpr.low - 0.001, tpr.value, tpr.high)] == [3, 4, 0]


@pytest.mark.parametrize("typed", [0.05, np.float32(0.05), "0.05", "5%", " 5 % "])
def test_a_limit_is_a_share_or_a_percentage(typed):
    assert Limit.checked(typed).max_tpr == pytest.approx(0.05)


@pytest.mark.parametrize("typed", [1, "1", 1.0, 5, -0.1, "101%", "nan", "5,0%", True, None])
def test_a_limit_that_could_be_misread_is_refused(typed):
    with pytest.raises(InputError, match="5%"):
        Limit.checked(typed)


def test_an_attack_on_too_few_records_holds_it():
    few = made_up_run({"few": NOISE[0, :100]}, MEMBER[:100])
    assert gate_of(few, 0.9, "no-references") == 4


def test_without_references_it_passes_only_if_that_is_accepted_by_name():
    run = made_up_run({"a": NOISE[0]}, MEMBER)
    assert [gate_of(run, 0.05, accept) for accept in ([], ["not-probed"], ["no-references"])] == [4, 4, 0]
    with pytest.raises(InputError, match="Did you mean 'no-references'"):
        gate_of(run, 0.05, ["no_references"])


def test_accepting_a_caution_hides_no_leak_and_no_false_claim():
    assert gate_of(made_up_run({"a": NOISE[0] + 2 * MEMBER}, MEMBER), 0.05, "no-references") == 3
    false_claim = made_up_run({"reference": NOISE[0] + MEMBER}, MEMBER, epsilon=0.1)
    assert gate_of(false_claim, "100%", "no-references") == 3
    with pytest.raises(InputError, match="claim-exceeded"):
        gate_of(false_claim, "100%", "claim-exceeded")


@pytest.mark.parametrize(
    ("probes", "status"),
    [({}, 4), ({"probe": NOISE[1]}, 4), ({"walk": NOISE[1]}, 0), ({"probe": NOISE[1] + 3 * MEMBER}, 0)],
)
def test_an_oracle_must_have_met_an_attack_that_left_its_match(probes, status):
    assert gate_of(made_up_run({"reference": NOISE[0]} | probes, MEMBER, defense="shield"), "100%") == status


@pytest.mark.parametrize("sign", [1, -1])
def test_a_tenth_of_the_members_at_either_end_fail_it_with_and_without_scores(sign):
    run = made_up_run({"reference": sign * (NOISE[0] + 9 * (MEMBER & (np.arange(3000) < 300)))}, MEMBER)
    assert (gate_of(run, 0.05), gate_of(without_scores(run), 0.05)) == (3, 3)


def test_ties_at_the_top_do_not_pass_for_a_low_tpr():
    """A forest answers 1.0 for most members, and for 2% of the others."""
    score = np.where(MEMBER, np.arange(3000) < 1800, np.arange(3000) < 60).astype(float)
    run = made_up_run({"reference": score}, MEMBER)
    assert run.results.tpr_at_1pct_fpr[0] == pytest.approx(0.3)
    assert (gate_of(run, 0.1), gate_of(without_scores(run), 0.1)) == (3, 3)


@pytest.mark.parametrize(("records", "gap", "status"), [(300, 0, 0), (300, 4, 3), (60, 2.5, 4)])
def test_an_exposed_group_holds_it_with_and_without_scores(records, gap, status):
    labels = (np.arange(3000) < records).astype(int)
    # The group's scores lie in the middle of the others', so that the TPR over all records misses it.
    score = np.where(labels == 1, (NOISE[0] + gap * MEMBER) / 100, NOISE[0])
    run = made_up_run({"reference": score}, MEMBER, labels)
    assert verdict_of(run).tpr.high < 0.05
    assert (gate_of(run, 0.05), gate_of(without_scores(run), 0.05)) == (status, status)


def test_a_few_exposed_members_of_one_group_hold_it():
    labels, row = (np.arange(3000) < 600).astype(int), np.arange(3000)
    within = NOISE[0] + MEMBER * np.where(row < 90, 9, -0.3)  # the group's AUC stays at a half
    run = made_up_run({"reference": np.where(labels == 1, within / 100, NOISE[0])}, MEMBER, labels)
    assert gate_of(run, 0.05) == 3


def test_groups_that_were_never_tested_hold_it():
    run = made_up_run({"reference": NOISE[0]}, MEMBER)
    assert (gate_of(run, 0.05), gate_of(replace(run, scores=no_scores()), 0.05)) == (0, 4)


def test_near_copies_of_members_among_the_non_members_hold_it():
    checks = SplitChecks(copies=NearCopies(share=0.9, share_by_chance=0.01))
    run = made_up_run({"reference": NOISE[0]}, MEMBER, data={"splits": {0: checks}})
    assert (gate_of(run, 0.05), gate_of(run, 0.05, "near-duplicates")) == (4, 0)

"""What each attack shows about one defense, over all seeds.

The figures come from `results.csv` as they are. The scores, if they were kept, only serve the tests.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
import pandas as pd

from bench.metrics.columns import GATE_FPR
from bench.metrics.intervals import Interval, auc_spread
from bench.metrics.panels import Trials
from bench.metrics.roc import relative_ranks
from bench.results.dataset import DatasetResults
from bench.verdicts.groups import Group, GroupExposure, positions_by_group, row_count_bands
from bench.verdicts.permutation_tests import FALSE_ALARM_RATES, ChanceTest, permutation_tests
from bench.verdicts.sign_flips import sign_flip_tests

BEATS_CHANCE = "beats_chance"
"""The column that keeps the outcome of the tests, so that a run has the same verdict without its scores."""
_NOWHERE = "nowhere"


@dataclass(frozen=True, eq=False)
class Evidence:
    attack: str
    auc: Interval
    """Mirrored to lie above a half, since an attack that is reliably wrong tells as much as a right one."""
    tpr: Interval
    """At 1% FPR."""
    tpr_high_either_way: float
    is_constant: bool
    """Whether it gave every record the same score, which is no evidence."""
    epsilon_lower: float
    significant: Sequence[ChanceTest]
    """Its tests that beat chance."""
    groups: Sequence[Group]
    group_exposure: GroupExposure
    is_explained_by_shift: bool = False
    """Whether a classifier that never sees the model tells the sides apart as well."""
    is_from_the_panel: bool = False
    """Whether an audit's panel gave the figures, since a shift divides the model's own sides."""

    @property
    def leaks(self) -> bool:
        return bool(self.significant) and not self.is_explained_by_shift

    @property
    def leaks_in_auc(self) -> bool:
        return self.leaks and any(test.kind == "auc" for test in self.significant)

    @property
    def stored_test(self) -> str:
        """For `results.csv`: `auc`, `top`, `bottom`, `group` or `nowhere`."""
        if not self.significant:
            return _NOWHERE
        if any(test.kind == "auc" for test in self.significant):
            return "auc"
        return "group" if self.surest_test.kind == "group" else self.surest_test.where

    @property
    def surest_test(self) -> ChanceTest:
        return max(self.significant, key=lambda test: abs(test.z))


@dataclass(frozen=True, eq=False)
class _Tested:
    tests: list[ChanceTest]
    groups: list[Group]


def highest_auc(evidence: Iterable[Evidence]) -> Evidence | None:
    usable = (each for each in evidence if not each.is_constant)
    return max(usable, key=lambda each: each.auc.value, default=None)


def gather_evidence(dataset: DatasetResults, defense: str, attacks: Sequence[str]) -> dict[str, Evidence]:
    """For each of these attacks that gave scores. Together they get one row's false-alarm rate."""
    scored = dataset.cells(defense)
    scored = scored[(scored["status"] == "ok") & scored["attack"].isin(attacks)]
    cells = {str(attack): own for attack, own in scored.groupby("attack", sort=False)}
    # Whether `confirm` runs depends on the first attacks' verdict. So it is a second stage of testing, and
    # each stage gets half of the rate, even where the second is never reached.
    second_stage = [label for label, entry in dataset.attacks.items() if entry.confirms and label in attacks]
    stages = [[attack for attack in attacks if attack not in second_stage]]
    if second_stage:
        stages.append(second_stage)
    evidence: dict[str, Evidence] = {}
    for stage in stages:
        own_cells = {attack: own for attack, own in cells.items() if attack in stage}
        evidence |= _one_stage(dataset, defense, own_cells, rate_fraction=1 / len(stages))
    return evidence


def _one_stage(
    dataset: DatasetResults, defense: str, cells: Mapping[str, pd.DataFrame], rate_fraction: float
) -> dict[str, Evidence]:
    """These attacks together get `rate_fraction` of the row's false-alarm rate."""
    scores = {attack: dataset.scores(defense, attack) for attack in cells}
    # In merged runs, some cells may have kept their scores and others not.
    scores = {attack: own for attack, own in scores.items() if own["seed"].nunique() == len(cells[attack])}
    without_scores = [attack for attack in cells if attack not in scores]
    if scores and without_scores:
        rate_fraction /= 2
    tested = _test_scores(dataset, scores, rate_fraction) if scores else _Tested([], [])
    for attack in without_scores:
        stored = _stored_test(attack, cells[attack], is_merged=bool(dataset.run.manifest.merged))
        from_figures = _test_figures(
            attack, cells[attack], rate_fraction / len(cells), dataset.sides_are_given
        )
        tested.tests.extend([stored] if stored else from_figures)

    evidence = {}
    for attack, own in cells.items():
        groups = [group for group in tested.groups if group.attack == attack]
        significant = [test for test in tested.tests if test.attack == attack and test.beats_chance]
        are_groups_tested = attack in scores and not dataset.rows.empty
        tpr = over_seeds(own, "tpr_at_1pct_fpr", "tpr_low_1pct", "tpr_high_1pct", dataset.sides_are_given)
        either_way = over_seeds(
            own, "tpr_at_1pct_fpr", "tpr_low_1pct", "tpr_high_either_way", dataset.sides_are_given
        )
        evidence[attack] = Evidence(
            attack,
            auc=over_seeds(own, "auc", "auc_low", "auc_high", dataset.sides_are_given).mirrored(),
            tpr=tpr,
            tpr_high_either_way=either_way.high,
            is_constant=bool((own["advantage"] == 0).all()),
            epsilon_lower=float(own["epsilon_lower"].mean()) if significant else 0.0,
            significant=significant,
            groups=groups,
            group_exposure=GroupExposure.of(groups) if are_groups_tested else GroupExposure.stored_in(own),
        )
    return evidence


def over_seeds(cells: pd.DataFrame, value: str, low: str, high: str, same_records: bool) -> Interval:
    """The mean of a figure. Its interval narrows only where each seed draws membership anew."""
    figures = cells.reindex(columns=[value, low, high]).to_numpy(float)
    mean = figures[:, 0].mean()
    reaches = np.abs(figures[:, 1:] - figures[:, :1])
    below, above = (reaches.sum(axis=0) if same_records else np.linalg.norm(reaches, axis=0)) / len(figures)
    return Interval(float(mean), float(mean - below), float(mean + above))


def _test_scores(
    dataset: DatasetResults, scores: Mapping[str, pd.DataFrame], rate_fraction: float
) -> _Tested:
    """Seeds are pooled by each record's rank within its seed."""
    trial = ["seed", "record", "target"]
    records = pd.concat(scores.values())[[*trial, "member"]]
    # A record whose side is given is the same trial in every seed.
    records = records.drop_duplicates("record" if dataset.sides_are_given else trial)
    index = pd.MultiIndex.from_frame(records[trial])
    member = records["member"].to_numpy()
    ranks = {}
    for attack, own in scores.items():
        rank = own.groupby("seed")["score"].transform(lambda score: relative_ranks(score.to_numpy()))
        rank.index = pd.MultiIndex.from_frame(own[trial])
        rank = rank.reindex(index)
        if rank.notna().any():
            ranks[attack] = rank.to_numpy(float)

    of_records = pd.MultiIndex.from_frame(records[["seed", "record"]].drop_duplicates())
    positions = positions_by_group(dataset.rows, of_records)
    trials = None
    if dataset.experiment.panel:
        record = records.groupby(["seed", "record"], sort=False).ngroup().to_numpy()
        trials = Trials(record, records["target"].to_numpy())
        positions = {name: np.flatnonzero(np.isin(record, rows)) for name, rows in positions.items()}
    by_private_name = {name.private: rows for name, rows in positions.items()}
    if trials:
        with_references = [attack for attack in ranks if dataset.attacks[attack].references]
        tests = sign_flip_tests(ranks, member, by_private_name, rate_fraction, trials, with_references)
    else:
        # The number of a person's rows moves their score whether or not the model leaks.
        strata = row_count_bands(dataset.first_rows.reindex(of_records))
        tests = permutation_tests(ranks, member, by_private_name, rate_fraction, strata)
    exposed = {(test.attack, test.where) for test in tests if test.kind == "group" and test.beats_chance}
    groups = [
        Group.of(
            attack, name, (attack, name.private) in exposed, rank[rows], member[rows], trials and trials[rows]
        )
        for attack, rank in ranks.items()
        for name, rows in positions.items()
    ]
    shareable = {name.private: name.shareable for name in positions}
    tests = [replace(test, where=shareable[test.where]) if test.kind == "group" else test for test in tests]
    return _Tested(tests, groups)


def _stored_test(attack: str, cells: pd.DataFrame, *, is_merged: bool) -> ChanceTest | None:
    """None for an older run, and where merged seeds disagree or might together show what none did alone."""
    outcomes = cells.reindex(columns=[BEATS_CHANCE])[BEATS_CHANCE]
    if outcomes.isna().any() or outcomes.nunique() > 1:
        return None
    outcome = outcomes.iloc[0]
    if outcome == _NOWHERE and is_merged and len(cells) > 1:
        return None
    if outcome == "group":
        return ChanceTest(attack, "group", "a group", 0, beats_chance=True)
    if outcome in ("top", "bottom"):
        return ChanceTest(attack, "tail", outcome, 0, beats_chance=True)
    return ChanceTest(attack, "auc", "", 0, beats_chance=outcome != _NOWHERE)


def _test_figures(
    attack: str, cells: pd.DataFrame, rate_fraction: float, same_records: bool
) -> Iterator[ChanceTest]:
    """Without scores there is nothing to permute, so these tests use the normal approximation."""

    def test(kind: str, where: str, z: float) -> ChanceTest:
        bar = NormalDist().inv_cdf(1 - rate_fraction * FALSE_ALARM_RATES[kind] / 2)  # either way up
        return ChanceTest(attack, kind, where, z, abs(z) > bar)

    # A panel counts as one target, since nothing here shows how far its targets agree.
    members = float(cells["members"].min())
    non_members = float(cells["non_members"].min())
    seeds = 1 if same_records else len(cells)
    yield test("auc", "", (float(cells["auc"].mean()) - 0.5) / auc_spread(members, non_members, seeds))
    if cells["tpr_at_1pct_fpr"].notna().all():
        # The arcsine of a root steadies the variance of small counts.
        excess = math.asin(math.sqrt(cells["tpr_at_1pct_fpr"].mean())) - math.asin(math.sqrt(GATE_FPR))
        spread = math.sqrt((1 / members + 1 / non_members) / seeds) / 2
        yield test("tail", "bottom" if cells["inverted"].mean() > 0.5 else "top", max(0, excess / spread))
    # Without scores, only the bound on ε shows an attack that is sure of some non-members. It counts if it is
    # positive in most seeds. It and the stored result of the groups have no z.
    yield ChanceTest(attack, "tail", "bottom", 0, bool((cells["epsilon_lower"] > 0).mean() > 0.5))
    if GroupExposure.stored_in(cells).tpr > 0:
        yield ChanceTest(attack, "group", "a group", 0, beats_chance=True)

"""The gate: a limit on the TPR at 1% FPR. It passes only on evidence, and never on the lack of it."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from bench.api import InputError
from bench.metrics.intervals import Interval
from bench.metrics.limits import share_of_members
from bench.registry import did_you_mean
from bench.results.manifest import StoredLimit
from bench.verdicts import cautions
from bench.verdicts.groups import tpr_for_the_gate
from bench.verdicts.judged import JudgedDataset, JudgedRun
from bench.verdicts.releases import audit_order
from bench.verdicts.settling import Needed, models_needed, records_needed
from bench.verdicts.verdict import INCONCLUSIVE, Verdict

PASSED = 0
CELL_FAILED = 1
EXCEEDED = 3
UNDECIDED = 4

USUAL_LIMIT = 0.05
"""What an audit prepares for, and advises by, before it is given a limit."""

Rate = float | str
"""A share such as 0.05, or a percentage such as "5%"."""
Cause = Literal[
    "failed-attack",
    "refuted-epsilon",
    "finds",
    "may-find",
    "panel-finds",
    "panel-may-find",
    "inconclusive",
    "caution",
    "few-records",
    "untested-groups",
]
_DOUBTS = ("may-find", "few-records")
"""The causes that are only a lack of records, which an audit's panel can make up for."""


class GateStatus(int):
    """An exit status. A pass is 0, which Python reads as false, so it refuses to be read that way."""

    def __bool__(self) -> bool:
        raise TypeError(
            "the gate's status is 0 for a pass, so it is neither true nor false. "
            "Write audit.assert_within(limit), or compare the status with 0"
        )


@dataclass(frozen=True)
class Limit:
    max_tpr: float
    accepted: frozenset[str] = frozenset()
    """The cautions that the user has waived."""
    reasons: Mapping[str, str] = field(default_factory=dict)
    """Why, for each of those whose reason was given."""

    @classmethod
    def checked(cls, max_tpr: Rate, accept: str | Iterable[str] = (), option: str = "max_tpr") -> "Limit":
        share = share_of_members(max_tpr, option)
        listed = [accept] if isinstance(accept, str) else accept
        given = listed.items() if isinstance(listed, Mapping) else [(name, "") for name in listed]
        waivers = {str(name).strip().lower(): str(reason or "").strip() for name, reason in given}
        for name in waivers:
            if name not in cautions.NAMES:
                raise InputError(
                    f"accept: {name!r} is no caution. {did_you_mean(name, cautions.WHY_IT_HOLDS)}"
                )
            if name not in cautions.WHY_IT_HOLDS:
                raise InputError(
                    f"accept: a waiver of {name!r} would change nothing, so leave it out. "
                    f"These can be waived: {', '.join(cautions.WHY_IT_HOLDS)}"
                )
        return cls(share, frozenset(waivers), {name: reason for name, reason in waivers.items() if reason})

    @classmethod
    def from_stored(cls, stored: StoredLimit | None) -> "Limit | None":
        return cls(stored.max_tpr, frozenset(stored.accepted), stored.reasons) if stored else None

    def as_stored(self) -> StoredLimit:
        return StoredLimit(max_tpr=self.max_tpr, accepted=sorted(self.accepted), reasons=dict(self.reasons))


@dataclass(frozen=True)
class Objection:
    """One reason why a row does not pass."""

    dataset: str
    defense: str
    status: int
    cause: Cause
    attack: str = ""
    share: float = math.nan
    """Of the members: what the attack `finds` at least, or `may-find`."""
    group: str = ""
    """Where it does so, if not over all records."""
    caution: str = ""
    needed: Needed | None = None
    """What would settle it, if more of anything would."""


@dataclass(frozen=True, eq=False)
class GateResult:
    limit: Limit
    datasets: Sequence[JudgedDataset]
    status: int
    objections: list[Objection]
    """Those that set the status."""
    waived: list[str]
    """The cautions that would have held it."""
    cleared_by_a_panel: bool = False
    """Whether it passed although a model's own interval was too wide."""
    exposed: int = 0
    """Of a pass: the most members of any one row that are at a high risk all the same."""
    earlier_releases: list[str] = field(default_factory=list)
    """The audits that were not held to the limit, since a newer one follows them."""


def apply_gate(judged: JudgedRun, limit: Limit) -> GateResult:
    """Of several audits only the newest is gated, or no mended release could ever pass."""
    earlier_releases = audit_order(judged)[:-1]
    rows = [
        (dataset, verdict)
        for dataset in judged.datasets
        for verdict in dataset.verdicts.values()
        if dataset.experiment.purpose != "audit" or verdict.defense not in earlier_releases
    ]
    return replace(_gate_of_rows(rows, limit), earlier_releases=earlier_releases)


def rows_within(dataset: JudgedDataset, limit: Limit | None) -> set[str]:
    """The rows that pass by themselves. Without a limit, none does."""
    if limit is None:
        return set()
    return {row for row in dataset.verdicts if gate_of_dataset(dataset, limit, row).status == PASSED}


def gate_of_dataset(dataset: JudgedDataset, limit: Limit, only: str | None = None) -> GateResult:
    """Of all its rows, or `only` of the one with that label."""
    rows = [(dataset, verdict) for verdict in dataset.verdicts.values() if only in (None, verdict.defense)]
    return _gate_of_rows(rows, limit)


def _gate_of_rows(rows: Sequence[tuple[JudgedDataset, Verdict]], limit: Limit) -> GateResult:
    datasets = list({dataset.name: dataset for dataset, _ in rows}.values())
    raised = [objection for row in rows for objection in objections_to(*row, limit.max_tpr)]
    waived = sorted({objection.caution for objection in raised} & limit.accepted)
    standing = [objection for objection in raised if objection.caution not in waived]
    for status in (CELL_FAILED, EXCEEDED, UNDECIDED):
        if deciding := [objection for objection in standing if objection.status == status]:
            return GateResult(limit, datasets, status, deciding, waived)
    cleared_by_a_panel = any(any(_of_the_model(*row, limit.max_tpr)) for row in rows)
    exposed = max((round(verdict.exposed) for _, verdict in rows if verdict.exposed > 0), default=0)
    return GateResult(limit, datasets, PASSED, [], waived, cleared_by_a_panel, exposed)


def objections_to(dataset: JudgedDataset, verdict: Verdict, max_tpr: float) -> Iterator[Objection]:
    objection = partial(Objection, dataset.name, verdict.defense)
    cells = dataset.cells(verdict.defense)
    for attack in cells.loc[cells["status"] == "failed", "attack"].unique():
        yield objection(CELL_FAILED, "failed-attack", attack)
    if verdict.kind == INCONCLUSIVE:
        yield objection(UNDECIDED, "inconclusive")
    if cautions.CLAIM_EXCEEDED in verdict.cautions:
        yield objection(EXCEEDED, "refuted-epsilon")
    for name, caution in verdict.cautions.items():
        if caution.holds_the_gate:
            yield objection(UNDECIDED, "caution", caution=name)

    # A panel that is unlike the model says nothing of it, for better or for worse.
    panel = None if cautions.UNLIKE_REFERENCES in verdict.cautions else verdict.panel
    own = list(_of_the_model(dataset, verdict, max_tpr))
    if panel is None:
        yield from own
        return
    left_to_the_panel = {
        each.attack
        for each in panel.figures
        if panel.can_clear and not each.group and not each.model_leaks_more
    }
    in_doubt = [each for each in own if each.cause in _DOUBTS and each.attack in left_to_the_panel]
    yield from (each for each in own if each not in in_doubt)

    for figures in sorted(panel.figures, key=lambda each: (bool(each.group), -each.tpr.low)):
        tpr = figures.tpr
        must_clear_the_model = any(each.attack == figures.attack for each in in_doubt)
        overall_figure = tpr.high if must_clear_the_model else tpr.value
        held_to_the_limit = figures.tpr_for_the_gate if figures.group else overall_figure
        if tpr.low > max_tpr:
            yield objection(EXCEEDED, "panel-finds", figures.attack, tpr.low, figures.group)
        elif panel.can_clear and held_to_the_limit > max_tpr:
            needed = models_needed(figures, max_tpr, panel.models, _records(dataset))
            yield objection(
                UNDECIDED, "panel-may-find", figures.attack, tpr.high, figures.group, needed=needed
            )


def _of_the_model(dataset: JudgedDataset, verdict: Verdict, max_tpr: float) -> Iterator[Objection]:
    """From the attacks on the row's own model, or on a suite's whole panel."""
    objection = partial(Objection, dataset.name, verdict.defense)

    def held_to_the_limit(attack: str, tpr: Interval, most: float, group: str = "") -> Iterator[Objection]:
        if tpr.low > max_tpr and not verdict.evidence[attack].is_explained_by_shift:
            yield objection(EXCEEDED, "finds", attack, tpr.low, group)
        elif most > max_tpr:
            needed = records_needed(tpr, max_tpr, _records(dataset)) if tpr.low <= max_tpr else None
            if needed and dataset.scored_only_some(verdict.defense, attack):
                needed = Needed(the_other_records=True)
            yield objection(UNDECIDED, "may-find", attack, most, group, needed=needed)

    by_members_found = sorted(
        verdict.usable_evidence, key=lambda each: -each.tpr.low if each.tpr.is_known else 0
    )
    for evidence in by_members_found:
        if evidence.tpr.is_known:
            either_way = replace(evidence.tpr, high=evidence.tpr_high_either_way)
            yield from held_to_the_limit(evidence.attack, either_way, either_way.high)
        else:
            yield objection(UNDECIDED, "few-records", evidence.attack)
    for group in verdict.exposed_groups:
        yield from held_to_the_limit(group.attack, group.tpr, tpr_for_the_gate(group), group.name)
    # The groups' figures are kept without the scores, but their names are not.
    for evidence in by_members_found:
        exposure = evidence.group_exposure
        if math.isnan(exposure.tpr):
            yield objection(UNDECIDED, "untested-groups", evidence.attack)
        else:
            tpr = Interval(exposure.tpr, exposure.tpr_low, exposure.tpr)
            yield from held_to_the_limit(evidence.attack, tpr, exposure.tpr, "one group")


def _records(dataset: JudgedDataset) -> int:
    sizes = dataset.data.sizes
    return sizes.candidates + (sizes.non_members or sizes.candidates)

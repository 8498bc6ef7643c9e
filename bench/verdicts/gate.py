"""The gate: a limit on the TPR at 1% FPR. It passes only on evidence, and never on the lack of it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from bench.api import InputError
from bench.registry import did_you_mean
from bench.results.manifest import StoredLimit
from bench.verdicts import cautions
from bench.verdicts.groups import tpr_for_the_gate
from bench.verdicts.judged import JudgedDataset, JudgedRun
from bench.verdicts.verdict import INCONCLUSIVE, Verdict

PASSED = 0
CELL_FAILED = 1
EXCEEDED = 3
UNDECIDED = 4

Rate = float | str
"""A share such as 0.05, or a percentage such as "5%"."""
Cause = Literal[
    "failed-attack",
    "refuted-epsilon",
    "finds",
    "may-find",
    "inconclusive",
    "caution",
    "few-records",
    "untested-groups",
]


@dataclass(frozen=True)
class Limit:
    max_tpr: float
    accepted: frozenset[str] = frozenset()
    """The cautions that the user has waived."""

    @classmethod
    def checked(cls, max_tpr: Rate, accept: str | Iterable[str] = (), option: str = "max_tpr") -> "Limit":
        share = _share_of_members(max_tpr, option)
        names = [str(name).strip().lower() for name in ([accept] if isinstance(accept, str) else accept)]
        for name in names:
            if name not in cautions.NAMES:
                raise InputError(
                    f"accept: {name!r} is no caution. {did_you_mean(name, cautions.WHY_IT_HOLDS)}"
                )
        return cls(share, frozenset(names))

    @classmethod
    def from_stored(cls, stored: StoredLimit | None) -> "Limit | None":
        return cls(stored.max_tpr, frozenset(stored.accepted)) if stored else None

    def as_stored(self) -> StoredLimit:
        return StoredLimit(max_tpr=self.max_tpr, accepted=sorted(self.accepted))


def _share_of_members(rate: Rate, option: str) -> float:
    text = str(rate).strip()
    is_percentage = text.endswith("%")
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    # Whoever types a bare 1 means 1%, and as a share it would pass every model.
    if number == 1 and not is_percentage:
        raise InputError(
            f"{option} is {rate!r}, which as a share would allow every member to be found. "
            "Write a share below 1, such as 0.05, or a percentage with its sign, such as 5%"
        )
    share = number / 100 if is_percentage else number
    if not 0 <= share <= 1:
        raise InputError(f"{option} is {rate!r}; expected a share of the members, such as 0.05 or 5%")
    return share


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


@dataclass(frozen=True, eq=False)
class GateResult:
    limit: Limit
    datasets: Sequence[JudgedDataset]
    status: int
    objections: list[Objection]
    """Those that set the status."""
    waived: list[str]
    """The cautions that would have held it."""


def apply_gate(judged: JudgedRun, limit: Limit) -> GateResult:
    return gate_of_rows(judged.datasets, limit)


def gate_of_rows(datasets: Sequence[JudgedDataset], limit: Limit, only: str | None = None) -> GateResult:
    """Of all the rows of these datasets, or `only` of the one with that label."""
    raised = [
        objection
        for dataset in datasets
        for defense in dataset.verdicts
        if only in (None, defense)
        for objection in _objections(dataset, dataset.verdicts[defense], limit.max_tpr)
    ]
    waived = sorted({objection.caution for objection in raised} & limit.accepted)
    standing = [objection for objection in raised if objection.caution not in waived]
    for status in (CELL_FAILED, EXCEEDED, UNDECIDED):
        if deciding := [objection for objection in standing if objection.status == status]:
            return GateResult(limit, datasets, status, deciding, waived)
    return GateResult(limit, datasets, PASSED, [], waived)


def _objections(dataset: JudgedDataset, verdict: Verdict, max_tpr: float) -> Iterator[Objection]:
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

    def held_to_the_limit(attack: str, least: float, most: float, group: str = "") -> Iterator[Objection]:
        if least > max_tpr and not verdict.evidence[attack].is_explained_by_shift:
            yield objection(EXCEEDED, "finds", attack, least, group)
        elif most > max_tpr:
            yield objection(UNDECIDED, "may-find", attack, most, group)

    by_members_found = sorted(
        verdict.usable_evidence, key=lambda each: -each.tpr.low if each.tpr.is_known else 0
    )
    for evidence in by_members_found:
        if evidence.tpr.is_known:
            yield from held_to_the_limit(evidence.attack, evidence.tpr.low, evidence.tpr_high_either_way)
        else:
            yield objection(UNDECIDED, "few-records", evidence.attack)
    for group in verdict.exposed_groups:
        yield from held_to_the_limit(group.attack, group.tpr.low, tpr_for_the_gate(group), group.name)
    # The groups' figures are kept without the scores, but their names are not.
    for evidence in by_members_found:
        exposure = evidence.group_exposure
        if math.isnan(exposure.tpr):
            yield objection(UNDECIDED, "untested-groups", evidence.attack)
        else:
            yield from held_to_the_limit(evidence.attack, exposure.tpr_low, exposure.tpr, "one group")

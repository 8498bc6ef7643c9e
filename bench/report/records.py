"""What `records.html` shows: all that tells of single records. No other page may use this."""

from collections.abc import Iterator
from dataclasses import dataclass

from bench.report.presentation import presentation_of
from bench.report.templates import template
from bench.results.run import RecordKey
from bench.verdicts import LEAKS, JudgedDataset, JudgedRun, Verdict
from bench.verdicts.frames import exposed_members
from bench.verdicts.groups import Group

_MEMBERS_SHOWN = 6


@dataclass(frozen=True)
class _ExposedMember:
    key: RecordKey
    id: str
    label: str
    fpr: float
    risk: float


def render(judged: JudgedRun, *, pictures: bool) -> str:
    def picture(key: RecordKey) -> bytes | None:
        return judged.run.picture(key) if pictures else None

    return template("records.html.jinja").render(
        manifest=judged.run.manifest,
        datasets=judged.datasets,
        picture=picture,
        presentation_of=presentation_of,
        most_exposed=_most_exposed,
        small_groups=_small_groups,
    )


def pictured(judged: JudgedRun) -> Iterator[RecordKey]:
    """The records whose pictures the page shows."""
    for dataset in judged.datasets:
        for verdict in dataset.verdicts.values():
            yield from (member.key for member in _most_exposed(dataset, verdict))


def _most_exposed(dataset: JudgedDataset, verdict: Verdict) -> list[_ExposedMember]:
    """Some member always tops the list, so none is named unless the row leaks, or exposes someone."""
    if not verdict.can_rank_records or not (verdict.kind == LEAKS or verdict.exposed > 0):
        return []
    top = exposed_members(dataset, verdict.defense).drop_duplicates("record")[:_MEMBERS_SHOWN]
    return [
        _ExposedMember(
            RecordKey(dataset.name, row["seed"], row["record"]),
            row["id"],
            row["label"],
            row["fpr"],
            row["risk"],
        )
        for row in top.astype(object).fillna({"id": "", "label": ""}).to_dict("records")
    ]


def _small_groups(verdict: Verdict) -> list[Group]:
    """Those that beat chance under any attack, and then all under the strongest."""
    groups = [
        group
        for evidence in verdict.evidence.values()
        for group in evidence.groups
        if group.naming.is_small and (group.beats_chance or evidence is verdict.strongest)
    ]
    return sorted(groups, key=lambda group: not group.beats_chance)

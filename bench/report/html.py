"""`report.html`: one page that needs no network, and holds nothing about any one record."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bench.checks.columns import FEWEST_RECORDS_NAMED
from bench.report import advice, findings, notes, rankings, releases, scope
from bench.report.curves import LEAST_RATE, curve
from bench.report.drawn import DrawnPlot, can_draw
from bench.report.layout import Table, grouped
from bench.report.overview import Overview
from bench.report.presentation import presentation_of
from bench.report.repairs import repairs_in
from bench.report.templates import template
from bench.report.verdict_table import side_by_side, verdict_table
from bench.results.folder import SHAREABLE_FILES
from bench.verdicts import JudgedDataset, JudgedRun, Verdict, gate
from bench.verdicts.groups import Group, most_exposed_first
from bench.verdicts.releases import newest_audit

_COLOURS = {
    gate.PASSED: "met",
    gate.EXCEEDED: "exceeded",
    gate.UNDECIDED: "undecided",
    gate.CELL_FAILED: "undecided",
}
_GROUPS_SHOWN = 3
_CURVES_SHOWN = 3
_NOTES_UNDER_THE_VERDICTS = (
    notes.remarks,
    notes.merging,
    notes.confirmation,
    notes.missing_files,
    notes.outside_data,
    notes.data_dependent_epsilon,
    notes.of_attacks,
    notes.tuning,
)


@dataclass(frozen=True)
class Part:
    """What is shown of one dataset."""

    dataset: JudgedDataset
    tables: Sequence[Table]
    plots: Sequence[DrawnPlot]


@dataclass(frozen=True)
class Answer:
    """In the field's own terms, for one audited model or one dataset of a comparison."""

    finding: str
    limit: str = "No limit was set, so this report gives neither a pass nor a fail."
    colour: str = ""


def answers(judged: JudgedRun, limit: gate.Limit | None) -> Iterator[Answer]:
    for dataset in judged.datasets:
        for headline in presentation_of(dataset).headlines():
            if limit is None:
                yield Answer(headline.text)
            else:
                result = gate.gate_of_dataset(dataset, limit, only=headline.row)
                yield Answer(headline.text, findings.of_the_gate(result), _COLOURS[result.status])


def overview_of(judged: JudgedRun, limit: gate.Limit | None) -> Overview | None:
    """Of the newest audit, which is the one that is gated. A comparison of defenses has none."""
    if judged.with_purpose("comparison"):
        return None
    dataset, verdict = newest_audit(judged)
    result = gate.gate_of_dataset(dataset, limit, only=verdict.defense) if limit else None
    return Overview(dataset, verdict, result)


def render(judged: JudgedRun, parts: Sequence[Part], limit: gate.Limit | None, *, in_a_folder: bool) -> str:
    return template("report.html.jinja").render(
        manifest=judged.run.manifest,
        parts=parts,
        overview=overview_of(judged, limit),
        colours=_COLOURS,
        limit=limit,
        rows_within=gate.rows_within,
        answers=list(answers(judged, limit)),
        opening_tables=[*rankings.tables(judged), *releases.tables(judged)],
        side_by_side=side_by_side(judged),
        advice=advice.next_step(judged, limit=limit),
        repairs=[repair for dataset in judged.datasets for repair in repairs_in(dataset)],
        has_epsilon=any(dataset.has("epsilon") for dataset in judged.datasets),
        in_a_folder=in_a_folder,
        shareable_files=SHAREABLE_FILES,
        fewest_records_named=FEWEST_RECORDS_NAMED,
        notes_under_the_verdicts=_NOTES_UNDER_THE_VERDICTS,
        notes=notes,
        scope=scope,
        findings=findings,
        presentation_of=presentation_of,
        scope_comes_first=not judged.with_purpose("comparison"),
        verdict_table=verdict_table,
        grouped=grouped,
        can_draw=can_draw(),
        worst_groups=_worst_groups,
        curves=_curves,
    )


def _worst_groups(verdict: Verdict) -> list[Group]:
    """Each under the attack that finds the most of it."""
    worst = verdict.worst_group
    if worst is None:
        return []
    exposed = [group for group in verdict.exposed_groups if verdict.evidence[group.attack].leaks]
    first_of_each: dict[str, Group] = {}
    for group in [worst, *exposed, *most_exposed_first(verdict.evidence[worst.attack].groups)]:
        first_of_each.setdefault(group.naming.private, group)
    return list(first_of_each.values())[:_GROUPS_SHOWN]


def _curves(dataset: JudgedDataset, verdict: Verdict) -> dict[str, str]:
    """The strongest attacks' curves, as SVG points in a square of 100 whose origin is at the top."""
    ordered = sorted(
        verdict.usable_evidence, key=lambda each: (each is not verdict.strongest, -each.auc.value)
    )
    lines = {}
    for evidence in ordered[:_CURVES_SHOWN]:
        if points := curve(dataset, verdict.defense, evidence.attack):
            from_right, from_top = 100 * np.log(points) / math.log(LEAST_RATE)
            pairs = zip(from_right, from_top, strict=True)
            lines[evidence.attack] = " ".join(f"{100 - x:.1f},{y:.1f}" for x, y in pairs)
    return lines

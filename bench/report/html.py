"""The report, as one page that needs no network."""

import base64
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import jinja2
import numpy as np

from bench.report import notes, summary, tables
from bench.report.curves import LEAST_RATE, curve
from bench.report.layout import Table, grouped
from bench.report.plots import Plot, image
from bench.results.run import Place
from bench.verdicts import LEAKS, Findings, Judged, Verdict
from bench.verdicts.evidence import Group

_RECORDS, _GROUPS, _CURVES = 6, 3, 3


@dataclass(frozen=True)
class Part:
    """What is shown of one dataset."""

    section: Judged
    tables: Sequence[Table]
    plots: Sequence[tuple[Plot, bytes]]


def pictured(findings: Findings) -> Iterator[Place]:
    for section in findings.sections:
        for verdict in section.verdicts.values():
            yield from (record["place"] for record in _exposed(section, verdict))


def render(findings: Findings, parts: Sequence[Part], *, pictures: bool) -> str:
    def picture(record: dict[str, Any]) -> bytes | None:
        return findings.run.picture(record["place"]) if pictures else None

    source = resources.files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
    templates = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    templates.filters["png"] = lambda data: f"data:image/png;base64,{base64.b64encode(data).decode()}"
    shown = [{"place": place} for place in pictured(findings)]
    return templates.from_string(source).render(
        about=findings.run.about,
        parts=parts,
        advice=summary.next_step(findings),
        has_epsilon=any(section.has("epsilon") for section in findings.sections),
        names_records=bool(shown),
        holds_pictures=any(map(picture, shown)),
        **{module.__name__.rpartition(".")[2]: module for module in (notes, summary, tables)},
        **{function.__name__.lstrip("_"): function for function in (grouped, image, picture, *_HELPERS)},
    )


def _exposed(section: Judged, verdict: Verdict) -> list[dict[str, Any]]:
    """Some member always tops the list, so none is named unless the defense leaks."""
    if verdict.word != LEAKS:
        return []
    top = section.exposed(verdict.defense).drop_duplicates("record")[:_RECORDS].astype(object).fillna("")
    return [
        {str(key): value for key, value in row.items()}
        | {"place": (section.dataset, row["seed"], row["record"])}
        for row in top.to_dict("records")
    ]


def _worst_groups(verdict: Verdict) -> list[Group]:
    if verdict.worst_group is None:
        return []
    measured = [
        group for group in verdict.evidence[verdict.worst_group.attack].groups if group.auc.value >= 0
    ]
    return sorted(measured, key=lambda group: (not group.beats_chance, -group.auc.mirrored().low))[:_GROUPS]


def _curves(section: Judged, verdict: Verdict) -> dict[str, str]:
    """The strongest attacks' curves, as points of a square of 100 with its origin at the top."""
    usable = (each for each in verdict.evidence.values() if not each.constant)
    found = {}
    for each in sorted(usable, key=lambda each: (each is not verdict.strongest, -each.auc.value))[:_CURVES]:
        if points := curve(section, verdict.defense, each):
            across, down = 100 * np.log(points) / math.log(LEAST_RATE)
            found[each.attack] = " ".join(f"{100 - x:.1f},{y:.1f}" for x, y in zip(across, down, strict=True))
    return found


_HELPERS = (_exposed, _worst_groups, _curves)

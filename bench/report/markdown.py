"""Tables as Markdown."""

import re
from collections.abc import Iterable

from bench.report.layout import Table, grouped, printable

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$#@]|^[-+]|(?<=^\d)[.)](?= )|:(?=//)")


def escape(text: str) -> str:
    return _MARKUP.sub(lambda found: "\\" + found[0], printable(" ".join(text.split())))


def render(tables: Iterable[Table], heading_level: int = 2) -> str:
    return "\n".join(_render(table, heading_level) for table in tables)


def _render(table: Table, heading_level: int) -> str:
    spans = []
    for name, group in grouped(table.columns).items():
        spans.append(f"{name}: {group[0].heading}" + (f" to {group[-1].heading}" if len(group) > 1 else ""))
    lines = [
        f"{'#' * heading_level} {escape(table.title)}\n",
        f"{escape(table.caption)}\n",
        _line([table.row_heading, *(column.heading for column in table.columns)]),
        "|:--" + "|--:" * len(table.columns) + "|",
        *map(_line, table.lines(table.columns)),
        "",
        *(f"- {escape(note)}" for note in [f"{'. '.join(spans)}.", *table.notes]),
    ]
    return "\n".join(lines) + "\n"


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(escape, cells))} |"

"""Tables as Markdown."""

import re
from collections.abc import Iterable

from bench.report.tables import Table

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$#@]|^[-+]|(?<=^\d)[.)](?= )|:(?=//)")


def escape(text: str) -> str:
    return _MARKUP.sub(lambda found: "\\" + found[0], " ".join(text.split()))


def render(tables: Iterable[Table]) -> str:
    return "\n".join(map(_render, tables))


def _render(table: Table) -> str:
    headings = [heading for group in table.groups for heading in group.cells]
    columns = [cells for group in table.groups for cells in group.cells.values()]
    legend = "; ".join(f"{group.heading}: {', '.join(group.cells)}" for group in table.groups)
    lines = [
        f"## {escape(table.title)}\n",
        f"{escape(table.caption)}\n",
        _line(["defense", *headings]),
        "|:--" + "|--:" * len(headings) + "|",
        *map(_line, zip(table.rows, *columns, strict=True)),
        "",
        *(f"- {escape(note)}" for note in [f"{legend}.", *table.notes]),
    ]
    return "\n".join(lines) + "\n"


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(escape, cells))} |"

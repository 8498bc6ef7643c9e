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
    headings = [table.row_heading, *(column.heading for column in table.columns)]
    rule = "|:--" + "".join("|:--" if column.is_left_aligned else "|--:" for column in table.columns) + "|"
    head = [_line(headings), rule]
    if any(column.group for column in table.columns):
        # Markdown has one row of headings and no spans, so a group's name stands over its first column.
        groups = [
            name if index == 0 else ""
            for name, group in grouped(table.columns).items()
            for index in range(len(group))
        ]
        head = [_line(["", *groups]), rule, f"| {' | '.join(f'**{escape(text)}**' for text in headings)} |"]
    lines = [f"{'#' * heading_level} {escape(table.title)}\n", f"{escape(table.caption)}\n", *head]
    lines += [*map(_line, table.lines(table.columns)), "", *(f"- {escape(note)}" for note in table.notes)]
    return "\n".join(lines).rstrip() + "\n"


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(escape, cells))} |"

"""Tables for the terminal. What does not fit the width continues in a further panel."""

import textwrap
from collections.abc import Iterator

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from bench.report.tables import LEAK, Table

_Column = tuple[str, str, list[str]]  # its group's heading, its own, and its cells
_WIDEST_CELL = 20


def printable(text: str) -> str:
    """A label must not be able to send escape codes to the terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)


def show(table: Table, console: Console) -> None:
    console.print(Text(f"\n{printable(table.title)}", style="bold"))
    console.print(Text(printable(table.caption)))
    label_width = min(max(map(_length, ["defense", *table.rows])), console.width // 3)
    for panel in _panels(table, console.width - label_width):
        grid = Grid(box=box.SIMPLE_HEAD, padding=0, show_edge=False)
        grid.add_column("defense", width=label_width, overflow="fold")
        for _, heading, cells in panel:
            header = Text(printable(heading))
            grid.add_column(header, justify="right", width=_width(heading, cells), overflow="fold")
        for label, *cells in zip(table.rows, *(cells for _, _, cells in panel), strict=True):
            grid.add_row(Text(printable(label)), *map(_styled, cells))
        headings = dict.fromkeys(group for group, _, _ in panel)
        console.print(Text("\n" + printable(" | ".join(headings)), style="italic"))
        console.print(grid)
    console.print()
    for note in table.notes:
        lines = textwrap.wrap(printable(note), console.width, subsequent_indent="  ", break_on_hyphens=False)
        console.print(Text("\n".join(lines), style="dim"))


def _length(text: str) -> int:
    return cell_len(printable(text))


def _width(heading: str, cells: list[str]) -> int:
    longest_word = max(map(_length, heading.split() or [""]))
    return min(_WIDEST_CELL, max(longest_word, *map(_length, cells)))


def _panels(table: Table, room: int) -> Iterator[list[_Column]]:
    panel: list[_Column] = []
    left = room
    for group in table.groups:
        widths = [_width(heading, cells) + 1 for heading, cells in group.cells.items()]
        for index, (heading, cells) in enumerate(group.cells.items()):
            # A group starts a new panel unless it fits whole.
            if panel and (widths[index] if index else sum(widths)) > left:
                yield panel
                panel, left = [], room
            panel.append((group.heading, heading, cells))
            left -= widths[index]
    yield panel


def _styled(cell: str) -> Text:
    style = "bold red" if "failed" in cell else "yellow" if cell.endswith(LEAK) else ""
    # rich strips trailing spaces, which keep the digits of unmarked figures in line.
    return Text(printable(cell.rstrip()) + "\u00a0" * cell.endswith(" "), style=style)

"""Tables for the terminal."""

import textwrap

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from bench.report.layout import Table, grouped, printable
from bench.report.tables import LEAK


def show(table: Table, console: Console) -> None:
    console.print(Text(f"\n{printable(table.title)}", style="bold"))
    console.print(_wrapped(table.caption, console))
    label_width = min(table.label_width, console.width // 3)
    for panel in table.panels(console.width - label_width):
        grid = Grid(box=box.SIMPLE_HEAD, padding=0, show_edge=False)
        grid.add_column(table.row_heading, width=label_width, overflow="fold")
        for column in panel:
            grid.add_column(
                Text(printable(column.heading)), justify="right", width=column.width, overflow="fold"
            )
        for label, *cells in table.lines(panel):
            grid.add_row(Text(printable(label)), *map(_styled, cells))
        console.print(Text("\n" + printable(" | ".join(grouped(panel))), style="italic"))
        console.print(grid)
    if table.notes:
        console.print()
    for note in table.notes:
        console.print(_wrapped(note, console), style="dim")


def _wrapped(text: str, console: Console) -> Text:
    return Text(textwrap.fill(printable(text), console.width, subsequent_indent="  ", break_on_hyphens=False))


def _styled(cell: str) -> Text:
    style = "bold red" if "failed" in cell else "yellow" if cell.endswith(LEAK) else ""
    # rich strips trailing spaces, which keep the digits of unmarked figures in line.
    return Text(printable(cell.rstrip()) + "\u00a0" * cell.endswith(" "), style=style)

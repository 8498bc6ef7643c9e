"""Tables for the terminal."""

import textwrap

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from bench.report.layout import Table, grouped, printable, widths
from bench.report.tables import LEAK


def show(table: Table, console: Console) -> None:
    console.print(Text(f"\n{printable(table.title)}", style="bold"))
    console.print(_wrapped(table.caption, console))
    label_width = min(table.label_width, console.width // 3)
    for panel in table.panels(console.width - label_width):
        grid = Grid(box=box.SIMPLE_HEAD, padding=0, show_edge=False)
        grid.add_column(table.row_heading, width=label_width, overflow="fold")
        for column, width in zip(panel, widths(panel), strict=True):
            grid.add_column(Text(printable(column.heading)), justify="right", width=width, overflow="fold")
        for label, *cells in table.lines(panel):
            grid.add_row(Text(printable(label)), *map(_styled, cells))
        spans = (
            f" {name} ".center(sum(widths(group)) + len(group) - 1, "─")
            for name, group in grouped(panel).items()
        )
        console.print(Text("\n" + " ".join([" " * label_width, *spans]), style="dim"))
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

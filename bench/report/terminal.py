"""Tables and the summary, for the terminal."""

import textwrap
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from bench.report import contents, summary, tables
from bench.report.layout import LEAK, Column, Table, grouped, length, printable, widths
from bench.verdicts import Findings

WIDTH = 100


def show_tables(findings: Findings, console: Console, *, full: bool = False) -> None:
    for section in findings.sections:
        for table in contents.all_tables(section) if full else tables.comparison(section, brief=True):
            _show(table, console)


def show_answer(findings: Findings, console: Console, again: Sequence[str] | None = ()) -> None:
    """With `again` as None, what to do next is left to the caller."""
    for section in findings.sections:
        table = summary.verdict_table(section)
        console.print()
        if len(findings.sections) > 1:
            console.print(Text(printable(section.dataset), style="bold"))
        grid = Grid(box=None, padding=(0, 1, 0, 0), pad_edge=False)
        grid.add_column(table.row_heading, overflow="fold")
        for column in table.columns:
            grid.add_column(column.heading, justify="left" if column.is_text else "right", overflow="fold")
        _fill(grid, table, table.columns)
        for line in console.render_lines(grid, pad=False):
            text = Text.assemble(*((part.text, part.style or "") for part in line))
            text.rstrip()
            console.print(text)
        for sentence in summary.sentences(section):
            console.print(wrapped(sentence, console))
    if again is not None:
        show_next(*summary.next_step(findings, again), console)


def show_next(untried: str, step: str, console: Console) -> None:
    if untried:
        console.print(wrapped(untried, console))
    # A command is never broken, so that it can be copied.
    console.print(Text(printable(f"Next: {step}"), style="bold"), soft_wrap=True)


def _show(table: Table, console: Console) -> None:
    console.print(Text(f"\n{printable(table.title)}", style="bold"))
    console.print(wrapped(table.caption, console))
    label_width = min(table.label_width, console.width // 3)
    for panel in table.panels(console.width - label_width):
        grid = Grid(box=None, padding=(0, 1, 0, 0), pad_edge=False)
        grid.add_column(table.row_heading, width=label_width, overflow="fold")
        for column, width in zip(panel, widths(panel), strict=True):
            heading = column.heading if length(column.heading) <= width else "\n".join(column.words)
            grid.add_column(Text(printable(heading)), justify="right", width=width, overflow="fold")
        _fill(grid, table, panel)
        spans = (
            f" {name} ".center(sum(widths(group)) + len(group) - 1, "─")
            for name, group in grouped(panel).items()
        )
        console.print(Text(" ".join([" " * label_width, *spans]), style="dim"))
        console.print(grid)
    for note in table.notes:
        console.print(wrapped(note, console), style="dim")


def _fill(grid: Grid, table: Table, columns: list[Column]) -> None:
    for label, *cells in table.lines(columns):
        grid.add_row(Text(printable(label)), *map(_styled, cells))


def wrapped(text: str, console: Console) -> Text:
    return Text(textwrap.fill(printable(text), console.width, subsequent_indent="  ", break_on_hyphens=False))


def _styled(cell: str) -> Text:
    style = "bold red" if "failed" in cell or cell == "LEAKS" else "yellow" if cell.endswith(LEAK) else ""
    # rich strips trailing spaces, which keep the digits of unmarked figures in line.
    return Text(printable(cell.rstrip()) + "\u00a0" * cell.endswith(" "), style=style)

"""Tables and the summary, for the terminal."""

import io
import sys
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import replace

from rich.console import Console, JustifyMethod
from rich.table import Table as Grid
from rich.text import Text

from bench.report import advice, contents, rankings, releases, tables
from bench.report.layout import LEAK, Column, Table, grouped, length, printable, widths
from bench.report.presentation import OfAudits, presentation_of
from bench.report.repairs import repairs_in
from bench.report.verdict_table import side_by_side, verdict_table
from bench.verdicts import JudgedRun
from bench.verdicts.gate import Limit, apply_gate

WIDTH = 100
_IN_ASCII = str.maketrans(
    {"ε": "epsilon", "δ": "delta", "≥": ">=", "±": "+/-", "×": "x", "µ": "u", "–": "-", "−": "-", "─": "-"}
    | {"†": "+", "‡": "#", "§": "$", "¶": "&", "“": '"', "”": '"'}
)
_LEAK_STYLES = {"LEAKS (slight)": "yellow", "LEAKS (moderate)": "red"}


def show_tables(judged: JudgedRun, console: Console, *, full: bool = False) -> None:
    for dataset in judged.datasets:
        for table in contents.all_tables(dataset) if full else tables.comparison(dataset, brief=True):
            _show(table, console)


def is_one_audit(judged: JudgedRun) -> bool:
    return not judged.with_purpose("comparison") and sum(len(each.defenses) for each in judged.datasets) == 1


def show_audit_in_brief(judged: JudgedRun, console: Console) -> None:
    (dataset,) = judged.datasets
    for sentence in OfAudits(dataset).in_brief():
        console.print(wrapped(sentence, console))


def show_answer(judged: JudgedRun, console: Console, limit: Limit | None = None) -> None:
    """The verdicts, and their summary."""
    groups = side_by_side(judged)
    for datasets in groups:
        console.print()
        if len(groups) > 1:
            console.print(Text(printable(", ".join(dataset.name for dataset in datasets)), style="bold"))
        table = _as_printed(verdict_table(datasets, limit, shows_spread=False), console)
        if _unwrapped_width(table) > console.width:
            table = _as_printed(verdict_table(datasets, limit, is_narrow=True, shows_spread=False), console)
        _show_verdicts(table, console)
        for dataset in datasets:
            for sentence in presentation_of(dataset).summary():
                console.print(wrapped(sentence, console))
    for table in [*rankings.tables(judged), *releases.tables(judged)]:
        _show(table, console)


def show_next_step(
    judged: JudgedRun, console: Console, limit: Limit | None, arguments: Sequence[str] = ()
) -> None:
    """`arguments` are those that `bench run` was given."""
    next_step = advice.next_step(judged, arguments, limit)
    if next_step.untried:
        console.print(wrapped(next_step.untried, console))
    # A command is never broken, so that it can be copied.
    console.print(Text(printable(f"Next: {next_step.step}"), style="bold"), soft_wrap=True)


def show_repair(judged: JudgedRun, limit: Limit, console: Console) -> None:
    (dataset,) = judged.datasets
    (repair,) = repairs_in(dataset)
    sentences = repair.summary()
    if dataset.experiment.release == "labels":
        sentences.append("That holds only while the model releases nothing but labels.")
    if waived := apply_gate(judged, limit).waived:
        sentences.append(f"These cautions were waived: {', '.join(waived)}.")
    for sentence in sentences:
        console.print(wrapped(sentence, console))


class _AsciiFile(io.StringIO):
    encoding = "ascii"


def as_text(show: Callable[[Console], None]) -> str:
    """Any console can print it: our own symbols are spelled out, and a user's are escaped if need be."""
    file = _AsciiFile()
    show(
        Console(
            file=file,
            width=WIDTH,
            highlight=False,
            markup=False,
            emoji=False,
            force_jupyter=False,
            force_terminal=False,
        )
    )
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    text = file.getvalue().strip().replace("\u00a0", " ")
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _spelled(text: str, console: Console) -> str:
    """With our own symbols in words, where the console may lack them, as one on Windows may."""
    return text.translate(_IN_ASCII) if console.options.ascii_only else text


def _as_printed(table: Table, console: Console) -> Table:
    def spelled(texts: list[str]) -> list[str]:
        return [_spelled(text, console) for text in texts]

    columns = [
        replace(
            column,
            group=_spelled(column.group, console),
            heading=_spelled(column.heading, console),
            cells=spelled(column.cells),
        )
        for column in table.columns
    ]
    return replace(table, rows=spelled(table.rows), columns=columns)


def _unwrapped_width(table: Table) -> int:
    widest_texts = [max(map(length, [column.heading, *column.cells])) for column in table.columns]
    return table.label_width + sum(1 + width for width in widest_texts)


def _show_verdicts(table: Table, console: Console) -> None:
    grid = Grid(box=None, padding=(0, 1, 0, 0), pad_edge=False)
    grid.add_column(table.row_heading, overflow="fold")
    is_too_wide = _unwrapped_width(table) > console.width
    for column in table.columns:
        # A row's verdict and figures stay on its own line. Long names give way.
        may_wrap = column.is_left_aligned and column.heading not in ("verdict", "refs")
        justify: JustifyMethod = "left" if column.is_left_aligned else "right"
        heading = column.heading
        if is_too_wide and length(heading) > column.width:
            heading = "\n".join(column.words)
        grid.add_column(heading, justify=justify, overflow="fold", no_wrap=not may_wrap)
    _fill(grid, table, table.columns)
    for line in console.render_lines(grid, pad=False):
        text = Text.assemble(*((part.text, part.style or "") for part in line))
        text.rstrip()
        console.print(text)


def _show(table: Table, console: Console) -> None:
    table = _as_printed(table, console)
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
            f" {name} ".center(sum(widths(group)) + len(group) - 1, _spelled("─", console))
            for name, group in grouped(panel).items()
        )
        if any(column.group for column in panel):
            console.print(Text(" ".join([" " * label_width, *spans]), style="dim"))
        console.print(grid)
    for note in table.notes:
        console.print(wrapped(note, console), style="dim")


def _fill(grid: Grid, table: Table, columns: list[Column]) -> None:
    for label, *cells in table.lines(columns):
        grid.add_row(Text(printable(label)), *map(_styled, cells))


def wrapped(text: str, console: Console) -> Text:
    text = printable(_spelled(text, console))
    return Text(textwrap.fill(text, console.width, subsequent_indent="  ", break_on_hyphens=False))


def _styled(cell: str) -> Text:
    style = ""
    if cell.startswith("LEAKS") or "failed" in cell:
        style = _LEAK_STYLES.get(cell, "bold red")
    elif cell.endswith(LEAK):
        style = "yellow"
    text = printable(cell.rstrip())
    if cell.endswith(" "):  # rich would strip the space that keeps unmarked figures in line
        text += "\u00a0"
    return Text(text, style=style)

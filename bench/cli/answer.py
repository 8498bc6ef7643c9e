"""How every command that ends in verdicts ends: the tables, the answer, and the exit status."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

if TYPE_CHECKING:
    from bench.verdicts import Findings

MaxTpr = Annotated[
    str | None,
    typer.Option(
        metavar="RATE",
        help="A limit on the TPR at 1% FPR. Exit with 3 past it, or 4 if the run cannot tell.",
    ),
]
Full = Annotated[bool, typer.Option("--full", help="Print every table.")]
Pictures = Annotated[bool, typer.Option(help="Show the most exposed training images in the report.")]


def rate_of(text: str | None) -> float | None:
    """0.05 or 5%."""
    from bench.api import InputError
    from bench.verdicts.findings import check_rate

    if text is None:
        return None
    try:
        rate = float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        raise InputError(f"--max-tpr is {text!r}; expected a rate such as 0.05 or 5%") from None
    return check_rate(rate, "--max-tpr")


def answer(
    findings: "Findings", where: str, max_tpr: float | None, full: bool, again: Sequence[str] = ()
) -> int:
    from bench.report import summary, terminal
    from bench.report.layout import printable

    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console.width = terminal.WIDTH
    elif not full:
        console.width = min(console.width, terminal.WIDTH)
    terminal.show_tables(findings, console, full=full)
    console.print(printable(f"\n{where}" + " (--full prints it all)" * (not full)), soft_wrap=True)
    terminal.show_answer(findings, console, again)
    if max_tpr is not None:
        console.print(terminal.wrapped(summary.gate_sentence(findings, max_tpr), console))
    return 1 if findings.run.failed else 0 if max_tpr is None else findings.gate(max_tpr)[0]

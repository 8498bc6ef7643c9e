"""How every command that ends in verdicts ends: the tables, the answer, and the exit status."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

if TYPE_CHECKING:
    from bench.verdicts import JudgedRun
    from bench.verdicts.gate import Limit

MaxTpr = Annotated[
    str | None,
    typer.Option(
        metavar="RATE",
        help="A limit on the TPR at 1% FPR. Exit with 3 past it, or 4 if the run cannot tell.",
    ),
]
Accept = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CAUTION[=REASON]", help="Let the gate pass in spite of this caution, such as no-references."
    ),
]
Full = Annotated[bool, typer.Option("--full", help="Print every table.")]
Pictures = Annotated[bool, typer.Option(help="Show the most exposed training images in records.html.")]


def limit_of(max_tpr: str | None, accept: Sequence[str] | None) -> "Limit | None":
    """The gate's limit, from a rate such as 0.05 or 5%."""
    from bench.api import InputError
    from bench.verdicts.gate import Limit

    if max_tpr is None:
        if accept:
            raise InputError("--accept waives a caution for the gate, so it needs --max-tpr")
        return None
    waivers = [waiver.partition("=") for waiver in accept or ()]
    return Limit.checked(max_tpr, {name: reason for name, _, reason in waivers}, "--max-tpr")


def answer(
    judged: "JudgedRun", headline: str, limit: "Limit | None", full: bool, arguments: Sequence[str] = ()
) -> int:
    """Prints it all, and gives the exit status. `arguments` are those that `bench run` was given."""
    from bench.report import findings, terminal
    from bench.report.layout import printable
    from bench.verdicts import gate

    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console.width = terminal.WIDTH
    elif not full:
        console.width = min(console.width, terminal.WIDTH)
    hint = "" if full else " (--full prints it all)"
    if terminal.is_one_audit(judged) and not full:
        console.print(printable(f"{headline}{hint}"), soft_wrap=True)
        terminal.show_audit_in_brief(judged, console)
    else:
        terminal.show_tables(judged, console, full=full)
        console.print(printable(f"\n{headline}{hint}"), soft_wrap=True)
        terminal.show_answer(judged, console, limit)
    status = gate.CELL_FAILED if judged.run.failed else 0
    if limit:
        result = gate.apply_gate(judged, limit)
        console.print(terminal.wrapped(findings.of_the_gate(result), console))
        status = result.status
    terminal.show_next_step(judged, console, limit, arguments)
    return status

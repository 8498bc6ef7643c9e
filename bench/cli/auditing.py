"""The command that audits a file of predictions."""

from pathlib import Path
from typing import Annotated

import typer

from bench.cli.answer import Full, MaxTpr, answer, rate_of
from bench.cli.common import clear_errors, lasting_imports


def audit(
    file: Annotated[
        Path,
        typer.Argument(
            help="A table with the columns member, label, and p_CLASS, probability, prediction or loss."
        ),
    ],
    non_members: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The first file then holds the members.")
    ] = None,
    id_column: Annotated[
        str | None, typer.Option("--id", metavar="COLUMN", help="Names each record.")
    ] = None,
    groups: Annotated[
        list[str] | None, typer.Option("--group", metavar="COLUMN", help="Look within each of its values.")
    ] = None,
    folder: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="runs/audit-FILE by default.")
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(metavar="MARK", help=". or , where the file leaves it in doubt.")
    ] = None,
    max_tpr: MaxTpr = None,
    full: Full = False,
) -> None:
    """Does a model leak? Audit its saved predictions."""
    with clear_errors():
        with lasting_imports():
            from bench.api import InputError
            from bench.auditing.attacking import run_case
            from bench.auditing.predictions import read_case
            from bench.report.files import write_run
            from bench.results.folder import check_writable
            from bench.tables import Notation
            from bench.verdicts import Findings

        if decimal not in (None, ".", ","):
            raise InputError(f"--decimal is {decimal!r}; expected . or ,")
        rate, folder = rate_of(max_tpr), folder or Path("runs", f"audit-{file.name.partition('.')[0]}")
        check_writable(folder, "--out")
        case = read_case(file, non_members, id_column, groups or (), Notation(decimal=decimal))  # type: ignore[arg-type]
        findings = Findings(run_case(case))
        try:
            status = answer(findings, f"Report: {folder / 'report.html'}", rate, full)
        finally:
            write_run(findings, folder)
    raise typer.Exit(status)

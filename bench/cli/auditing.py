"""The command that audits a file of predictions, or a language model on files of texts."""

import time
from pathlib import Path
from typing import Annotated

import typer

from bench.cli.answer import Accept, Full, MaxTpr, answer, limit_of
from bench.cli.common import PluginFiles, clear_errors, lasting_imports

AnswerFile = Annotated[
    Path,
    typer.Argument(
        help="A table with the columns member, label, and p_CLASS, probability, prediction or loss. "
        "With --model, the texts."
    ),
]
NonMembers = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The first file then holds the members.")
]
LanguageModel = Annotated[
    str | None,
    typer.Option("--model", metavar="FOLDER_OR_NAME", help="A fine-tuned language model to audit."),
]
Base = Annotated[
    str | None,
    typer.Option("--base", metavar="FOLDER_OR_NAME", help="The model that it was fine-tuned from."),
]
MaxLength = Annotated[
    int | None,
    typer.Option(metavar="TOKENS", min=2, help="Where the language model's trainer cut each text."),
]
Name = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="The model's label; the file's name by default.")
]
IdColumn = Annotated[str | None, typer.Option("--id", metavar="COLUMN", help="Names each record.")]
PersonColumn = Annotated[
    str | None, typer.Option("--person", metavar="COLUMN", help="Whose each row is. By default, the id says.")
]
Groups = Annotated[
    list[str] | None, typer.Option("--group", metavar="COLUMN", help="Look within each of its values.")
]
References = Annotated[
    list[Path] | None,
    typer.Option("--reference", metavar="FILE", help="A reference model's answers for the same records."),
]
Attacks = Annotated[
    list[str] | None,
    typer.Option("--attack", metavar="ENTRY", help="Run only these attacks, each written as in a suite."),
]
Folder = Annotated[Path | None, typer.Option("--out", metavar="DIR", help="runs/audit-NAME by default.")]
Decimal = Annotated[
    str | None, typer.Option(metavar="MARK", help=". or , where the file leaves it in doubt.")
]
Roles = Annotated[
    list[str] | None,
    typer.Option(
        "--column", metavar="ROLE=NAME", help="The file's own name for a column, as in label=y_true."
    ),
]
TextEncoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="The files' encoding, such as cp1252; UTF-8 by default.")
]
Worksheet = Annotated[
    str | None,
    typer.Option("--sheet", metavar="NAME", help="The worksheet, where a workbook leaves it in doubt."),
]
MetricName = Annotated[
    str | None,
    typer.Option(
        "--metric",
        metavar="NAME",
        help="A scikit-learn scorer. By default accuracy, or roc_auc for a rare class.",
    ),
]
Prior = Annotated[
    float, typer.Option(metavar="SHARE", help="The share of members among the people whom an attacker tries.")
]
InFull = Annotated[
    bool, typer.Option("--in-full", help="Have every attack score every record, for a limit well under 5%.")
]


def audit_file(
    file: AnswerFile,
    non_members: NonMembers = None,
    model: LanguageModel = None,
    base: Base = None,
    max_length: MaxLength = None,
    name: Name = None,
    id_column: IdColumn = None,
    person_column: PersonColumn = None,
    groups: Groups = None,
    roles: Roles = None,
    references: References = None,
    attacks: Attacks = None,
    plugins: PluginFiles = None,
    folder: Folder = None,
    decimal: Decimal = None,
    encoding: TextEncoding = None,
    worksheet: Worksheet = None,
    metric: MetricName = None,
    prior: Prior = 0.1,
    in_full: InFull = False,
    max_tpr: MaxTpr = None,
    accept: Accept = None,
    full: Full = False,
) -> None:
    """Does a model leak? Audit its saved predictions, or a language model itself."""
    started = time.perf_counter()
    with clear_errors():
        with lasting_imports():
            from bench.api import InputError
            from bench.auditing.driver import judge
            from bench.auditing.request import (
                AttackList,
                AuditRequest,
                checked_metric,
                checked_name,
                checked_prior,
            )
            from bench.auditing.side_files import SideFiles, parse_roles
            from bench.results.folder import check_run_folder
            from bench.suite.nodes import parse_yaml
            from bench.tables import Notation
            from bench.tables.source import Source

        if decimal not in (None, ".", ","):
            raise InputError(f"--decimal is {decimal!r}; expected . or ,")
        limit = limit_of(max_tpr, accept)
        prior = checked_prior(prior, "--prior")
        if (base or max_length) and not model:
            raise InputError("--base and --max-length need --model")
        if model and references:
            raise InputError("--reference is for files of predictions. Give a language model its --base")
        own_name = Path(model).resolve().name if model else Source(file).unpacked_name.stem
        name = checked_name((own_name or "model") if name is None else name, "--name")
        folder = folder or Path("runs", f"audit-{name}".replace("/", "-").replace("\\", "-"))
        check_run_folder(folder, "--out", inputs=filter(None, [file, non_members, *(references or ())]))
        files = SideFiles(
            file,
            non_members,
            references or (),
            notation=Notation(decimal=decimal),  # type: ignore[arg-type]
            encoding=encoding,
            worksheet=worksheet,
            roles=parse_roles(roles or ()),
            id_column=id_column,
            person_column=person_column,
            groups=groups or (),
        )
        entries = [parse_yaml(entry, "--attack") for entry in attacks] if attacks else None
        attack_list = AttackList.of(entries, plugins or ())
        request = AuditRequest(
            model or files,
            files,
            None,
            attack_list,
            name,
            None,
            started,
            base=base,
            max_length=max_length,
            metric=checked_metric(metric, "--metric"),
            prior=prior,
            in_full=in_full,
        )
        judged = judge(request)
        from bench.report.files import write_run  # matplotlib is slow to import, and a refusal needs none

        try:
            status = answer(judged, f"Report: {folder / 'report.html'}", limit, full)
        finally:
            write_run(judged, folder, limit=limit)
    raise typer.Exit(status)

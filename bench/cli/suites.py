"""The commands that run, plan and report on a suite."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from bench.cli.answer import Accept, Full, MaxTpr, Pictures, answer, limit_of
from bench.cli.common import (
    CacheDir,
    DataDir,
    PluginFiles,
    clear_errors,
    discover,
    err,
    lasting_imports,
    print_pairs,
)
from bench.installation import require_torch

SuiteArgument = Annotated[str, typer.Argument(help="A YAML file, or the name of a shipped suite.")]
Profile = Annotated[str | None, typer.Option(metavar="NAME", help="The suite's profile; quick by default.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a value, as in training.epochs=5."),
]
Device = Annotated[str, typer.Option(metavar="D", help="auto, cpu, cuda, cuda:N or mps.")]


def run(
    suite: SuiteArgument,
    profile: Profile = None,
    folder: Annotated[
        Path | None,
        typer.Option("--out", metavar="DIR", help="The run's folder; runs/SUITE-PROFILE by default."),
    ] = None,
    data_dir: DataDir = None,
    cache_dir: CacheDir = None,
    overrides: Overrides = None,
    plugins: PluginFiles = None,
    device: Device = "auto",
    workers: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="Processes to run jobs in.")] = 1,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask cluster whose workers share the cache.")
    ] = None,
    partial: Annotated[bool, typer.Option("--partial", help="Run nothing; report what is cached.")] = False,
    max_tpr: MaxTpr = None,
    accept: Accept = None,
    full: Full = False,
    pictures: Pictures = True,
) -> None:
    """Run a suite and print the comparison."""
    started = time.perf_counter()
    with clear_errors(resumable=True):
        with lasting_imports():
            from bench.results.folder import check_run_folder
            from bench.suite import load_suite

            limit = limit_of(max_tpr, accept)
            require_torch("bench run")
            registry = discover(plugins)
            loaded = load_suite(suite, registry, profile, overrides or ())
            folder = folder or Path("runs") / f"{loaded.name}-{loaded.profile}".replace("/", "-")
            check_run_folder(folder, "--out")
            from bench import runner
            from bench.report.wording import counted

        options = runner.Options(data_dir, cache_dir, device, workers, scheduler, err, partial)
        judged = runner.run_suite(loaded, registry, options)
        networks = counted(judged.run.manifest.networks_trained, "network")
        seconds = time.perf_counter() - started
        headline = f"Trained {networks}; {seconds:.0f} s. Report: {folder / 'report.html'}"
        flags = _flags(
            {
                "--profile": [profile],
                "--data-dir": [data_dir],
                "--cache-dir": [cache_dir],
                "--plugin": plugins,
                "--set": overrides,
            }
        )
        try:
            status = answer(judged, headline, limit, full, [suite, *flags])
        finally:  # a reader such as `head` may have closed the pipe
            from bench.report.files import write_run

            write_run(judged, folder, limit=limit, pictures=pictures)
    raise typer.Exit(status)


def _flags(values_by_flag: Mapping[str, Sequence[object] | None]) -> list[str]:
    """The words that would give these options again."""
    words = []
    for flag, values in values_by_flag.items():
        for value in values or ():
            if value:
                words += [flag, str(value)]
    return words


def plan(
    suite: SuiteArgument,
    profile: Profile = None,
    data_dir: DataDir = None,
    cache_dir: CacheDir = None,
    overrides: Overrides = None,
    plugins: PluginFiles = None,
    device: Device = "auto",
) -> None:
    """Show what would run, and what is already cached."""
    with clear_errors():
        from bench.suite import load_suite

        require_torch("bench plan")
        registry = discover(plugins)
        loaded = load_suite(suite, registry, profile, overrides or ())
        from bench import runner
        from bench.cli.workload import describe_plan

        planned, worker = runner.prepare(
            loaded, registry, runner.Options(data_dir, cache_dir, device), store=False
        )
        print_pairs(describe_plan(planned, worker))


def report(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="A run's folder, or several to merge.")
    ],
    folder: Annotated[
        Path | None,
        typer.Option(
            "--out", metavar="DIR", help="By default the run's own folder, or runs/merged for several."
        ),
    ] = None,
    max_tpr: MaxTpr = None,
    accept: Accept = None,
    full: Full = False,
    pictures: Pictures = True,
) -> None:
    """Rebuild the report of a finished run, or merge several runs into one comparison."""
    with clear_errors():
        from bench.api import InputError
        from bench.report.files import rewrite_report, write_run
        from bench.results.folder import check_run_folder
        from bench.results.merging import merge
        from bench.results.run import Run
        from bench.verdicts import JudgedRun

        limit = limit_of(max_tpr, accept)
        sources = {path.resolve(): path for path in folders}
        runs = {str(path): Run.read(path) for path in sources.values()}
        judged = JudgedRun(merge(runs) if len(runs) > 1 else next(iter(runs.values())))
        folder = folder or (Path("runs", "merged") if len(runs) > 1 else folders[0])
        check_run_folder(folder, "--out")
        if len(runs) > 1 and folder.resolve() in sources:
            raise InputError(f"--out: {folder} is one of the runs to merge; name another folder")
        write = rewrite_report if folder.resolve() in sources else write_run
        try:
            status = answer(judged, f"Report: {folder / 'report.html'}", limit, full)
        finally:
            write(judged, folder, limit=limit, pictures=pictures)
    raise typer.Exit(status)

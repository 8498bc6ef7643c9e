"""The commands that run, plan and report on a suite."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bench.cli.common import (
    CacheDir,
    DataDir,
    PluginFiles,
    clear_errors,
    discover,
    err,
    lasting_imports,
    out,
    print_pairs,
)

if TYPE_CHECKING:
    from bench.results.run import Run

SuiteArgument = Annotated[str, typer.Argument(help="A YAML file, or the name of a shipped suite.")]
Profile = Annotated[str | None, typer.Option(metavar="NAME", help="The suite's profile; quick by default.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a value, as in training.epochs=5."),
]
Device = Annotated[str, typer.Option(metavar="D", help="auto, cpu, cuda or cuda:N.")]


def _show(finished: "Run") -> None:
    from bench.report import contents, terminal

    for table in contents.terminal_tables(finished):
        terminal.show(table, out)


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
) -> None:
    """Run a suite and print the comparison."""
    started = time.perf_counter()
    with clear_errors(resumable=True):
        with lasting_imports():
            from bench.results.run import check_writable
            from bench.suite import load_suite

            registry = discover(plugins)
            loaded = load_suite(suite, registry, profile, overrides or ())
            folder = folder or Path("runs") / f"{loaded.name}-{loaded.profile}".replace("/", "-")
            check_writable(folder, "--out")
            from bench import runner

        options = runner.Options(data_dir, cache_dir, device, workers, scheduler, err, partial)
        finished = runner.run_suite(loaded, registry, options)
        try:
            _show(finished)
        finally:  # a reader such as `head` may have closed the pipe
            from bench.report.files import write_run

            write_run(finished, folder)
    trained, seconds = finished.about["networks_trained"], time.perf_counter() - started
    out.print(f"\nTrained {trained} networks; {seconds:.0f} s. Results: {folder}", soft_wrap=True)
    raise typer.Exit(int(finished.failed))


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

        registry = discover(plugins)
        loaded = load_suite(suite, registry, profile, overrides or ())
        from bench import runner
        from bench.cli.workload import describe_plan

        planned, worker = runner.prepare(
            loaded, registry, runner.Options(data_dir, cache_dir, device), store=False
        )
        print_pairs(describe_plan(planned, worker))


def report(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")]) -> None:
    """Rebuild every table and plot of a finished run."""
    with clear_errors():
        from bench.report.files import rewrite_report
        from bench.results.run import Run

        finished = Run.read(folder)
        _show(finished)
        rewrite_report(finished, folder)
    out.print(f"\nReport: {folder / 'report.html'}", soft_wrap=True)
    raise typer.Exit(int(finished.failed))

"""The `bench` command. Heavy imports wait until a command needs them."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from bench.registry import Registry
    from bench.report.run import Run

app = typer.Typer(
    help="Does this defense really stop membership inference, and at what cost?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
out = Console(highlight=False, markup=False, emoji=False)
err = Console(highlight=False, markup=False, emoji=False, stderr=True)

SuiteArgument = Annotated[str, typer.Argument(help="A YAML file, or the name of a shipped suite.")]
Profile = Annotated[str | None, typer.Option(metavar="NAME", help="The suite's profile; quick by default.")]
DataDir = Annotated[
    Path | None, typer.Option(metavar="DIR", envvar="BENCH_DATA_DIR", help="Where named datasets are kept.")
]
CacheDir = Annotated[
    Path | None, typer.Option(metavar="DIR", envvar="BENCH_CACHE_DIR", help="Where finished work is kept.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a value, as in training.epochs=5."),
]
Device = Annotated[str, typer.Option(metavar="D", help="auto, cpu, cuda or cuda:N.")]


@app.callback()
def _start() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # not every encoding has ε


@contextmanager
def _clear_errors() -> Iterator[None]:
    from bench.api import InputError
    from bench.engine.cache import CacheError

    try:
        yield
    except InputError as error:
        err.print(f"error: {error}", soft_wrap=True)
        raise typer.Exit(2) from error
    except (CacheError, OSError) as error:
        err.print(
            f"error: {error}\nFinished work is cached: the same command goes on from here.", soft_wrap=True
        )
        raise typer.Exit(1) from error
    except KeyboardInterrupt as error:
        err.print("Interrupted. Finished work is cached: the same command goes on from here.")
        raise typer.Exit(130) from error


def _registry() -> "Registry":
    from bench.registry import Registry

    registry = Registry.discover()
    for problem in registry.problems:
        err.print(f"warning: {problem}", soft_wrap=True)
    return registry


def _print_pairs(pairs: Iterable[tuple[str, str]]) -> None:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", overflow="fold")
    grid.add_column(overflow="fold")
    for name, text in pairs:
        grid.add_row(Text(name), Text(text))
    out.print(grid)


def _show(finished: "Run") -> None:
    from bench.report import contents, terminal

    for table in contents.terminal_tables(finished):
        terminal.show(table, out)


@app.command()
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
    device: Device = "auto",
    workers: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="Processes to run jobs in.")] = 1,
) -> None:
    """Run a suite and print the comparison."""
    with _clear_errors():
        from bench.report.run import check_writable
        from bench.suite import load_suite

        registry = _registry()
        loaded = load_suite(suite, registry, profile, overrides or ())
        folder = folder or Path("runs") / f"{loaded.name}-{loaded.profile}".replace("/", "-")
        check_writable(folder, "--out")
        from bench import runner

        finished = runner.run_suite(
            loaded, registry, runner.Options(data_dir, cache_dir, device, workers, err)
        )
        _show(finished)
        from bench.report.files import write_run

        write_run(finished, folder)
    about = finished.about
    out.print(
        f"\nTrained {about['networks_trained']} networks; {about['seconds']:.0f} s. Results: {folder}",
        soft_wrap=True,
    )
    raise typer.Exit(int(finished.failed))


@app.command()
def plan(
    suite: SuiteArgument,
    profile: Profile = None,
    data_dir: DataDir = None,
    cache_dir: CacheDir = None,
    overrides: Overrides = None,
    device: Device = "auto",
) -> None:
    """Show what would run, and what is already cached."""
    with _clear_errors():
        from bench.suite import load_suite

        registry = _registry()
        loaded = load_suite(suite, registry, profile, overrides or ())
        from bench import listing, runner
        from bench.engine.plan import pending

        planned, worker = runner.prepare(
            loaded, registry, runner.Options(data_dir, cache_dir, device), store=False
        )
        _print_pairs(listing.planned(planned, pending(planned, worker)))


@app.command()
def report(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")]) -> None:
    """Rebuild every table and plot of a finished run."""
    with _clear_errors():
        from bench.report.files import rewrite_report
        from bench.report.run import Run

        finished = Run.read(folder)
        _show(finished)
        rewrite_report(finished, folder)
    out.print(f"\nReport: {folder / 'report.html'}", soft_wrap=True)
    raise typer.Exit(int(finished.failed))


@app.command("list")
def list_plugins(name: Annotated[str | None, typer.Argument(help="A plugin to describe.")] = None) -> None:
    """List plugins and shipped suites, or show one plugin's parameters."""
    with _clear_errors():
        from bench import listing

        registry = _registry()
        _print_pairs(listing.one_plugin(registry, name.lower()) if name else listing.everything(registry))

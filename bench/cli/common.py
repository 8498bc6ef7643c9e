"""The options, consoles and error handling that commands share."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bench.installation import saying_what_to_install

if TYPE_CHECKING:
    from bench.registry import Registry

out = Console(highlight=False, markup=False, emoji=False)
err = Console(highlight=False, markup=False, emoji=False, stderr=True)

DataDir = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where named datasets are kept; or set BENCH_DATA_DIR.")
]
CacheDir = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where finished work is kept; or set BENCH_CACHE_DIR.")
]
PluginFiles = Annotated[
    list[Path] | None, typer.Option("--plugin", metavar="FILE.py", help="Also load this file's plugins.")
]

_RESUME = "Finished work is cached: the same command goes on from here, and --partial reports on it."


@contextmanager
def clear_errors(*, resumable: bool = False) -> Iterator[None]:
    from bench.api import InputError
    from bench.report.layout import printable
    from bench.store.cache import CacheError

    advice = [_RESUME] if resumable else []
    try:
        with saying_what_to_install("this command"):
            yield
    except InputError as error:
        err.print(printable(f"error: {error}"), soft_wrap=True)
        raise typer.Exit(2) from error
    except (CacheError, OSError) as error:
        err.print("\n".join([printable(f"error: {error}"), *advice]), soft_wrap=True)
        raise typer.Exit(1) from error
    except KeyboardInterrupt as error:
        err.print(" ".join(["Interrupted.", *advice]), soft_wrap=True)
        raise typer.Exit(130) from error


@contextmanager
def lasting_imports() -> Iterator[None]:
    """torch makes many objects that never die. Searching them for cycles costs a second."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def discover(files: list[Path] | None = None) -> "Registry":
    from bench.registry import Registry

    registry = Registry.discover(files or ())
    for problem in registry.problems:
        err.print(f"warning: {problem}", soft_wrap=True)
    return registry


def print_pairs(pairs: Iterable[tuple[str, str]]) -> None:
    from bench.report.layout import printable

    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", overflow="fold")
    grid.add_column(overflow="fold")
    for name, text in pairs:
        grid.add_row(Text(printable(name)), Text(printable(text)))
    out.print(grid)

"""`bench run`, for Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console

from bench import runner
from bench.registry import Registry
from bench.report.files import write_run
from bench.report.run import check_writable
from bench.suite import load_suite


def run(
    suite: str | Path | Mapping[str, Any],
    *,
    profile: str | None = None,
    out: str | Path | None = None,
    data_dir: str | Path | None = None,
    cache_dir: str | Path | None = None,
    overrides: Sequence[str] = (),
    plugins: Sequence[str | Path] = (),
    device: str = "auto",
    workers: int = 1,
    scheduler: str | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Run a suite, given as a path, a shipped name or a dict, and return the rows of `results.csv`.

    A run's folder is written only if `out` names one. Bad input raises `bench.api.InputError`; a failed
    cell is a row with that `status`.
    """
    registry = Registry.discover(map(Path, plugins))
    console = Console(stderr=True, quiet=not progress, highlight=False, markup=False, emoji=False)
    for problem in registry.problems:
        console.print(f"warning: {problem}")
    loaded = load_suite(suite, registry, profile, overrides)
    folder, data, cache = (Path(path).expanduser() if path else None for path in (out, data_dir, cache_dir))
    if folder:
        check_writable(folder, "out")
    options = runner.Options(data, cache, device, workers, scheduler, console)
    finished = runner.run_suite(loaded, registry, options)
    if folder:
        write_run(finished, folder)
    return finished.results

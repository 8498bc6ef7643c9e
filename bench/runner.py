"""A suite from start to end: plan, run what is missing, and collect the results."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console

from bench.api import InputError
from bench.engine import cluster
from bench.engine.collect import collect
from bench.engine.execute import run_inline
from bench.engine.jobs import Audit, Job, Measure, Outcome
from bench.engine.plan import make_plan, pending
from bench.engine.planner import Plan
from bench.engine.progress import follow
from bench.engine.record import describe_run
from bench.engine.splits import describe_splits
from bench.engine.splits import pictures as pictures_of
from bench.engine.worker import Worker
from bench.registry import Registry
from bench.report.layout import printable
from bench.results.folder import check_writable
from bench.results.revision import revision
from bench.results.run import Run
from bench.store.cache import Cache
from bench.store.folders import cache_folder, data_folder
from bench.suite import Suite, load_suite
from bench.training.hardware import Hardware
from bench.verdicts import Findings


@dataclass(frozen=True)
class Options:
    data_dir: Path | None = None
    cache_dir: Path | None = None
    device: str = "auto"
    workers: int = 1
    scheduler: str | None = None
    console: Console = field(default_factory=lambda: Console(quiet=True))
    partial: bool = False
    """Run no job, and report what the cache holds."""


def prepare(
    suite: Suite, registry: Registry, options: Options, *, store: bool, client: Any = None
) -> tuple[Plan, Worker]:
    cache = Cache(cache_folder(options.cache_dir))
    check_writable(cache.root, "--cache-dir")
    if store:
        cache.prepare()
    if client:
        options.console.print(f"Waiting for a worker of {options.scheduler}")
    hardware = (
        cluster.hardware_of(client, cache, options.device) if client else Hardware.choose(options.device)
    )
    worker = Worker(registry, cache, hardware)
    return make_plan(suite, worker, data_folder(options.data_dir), store=store), worker


def run_suite(suite: Suite, registry: Registry, options: Options) -> Run:
    started, origin = time.perf_counter(), {"revision": revision()}
    if options.workers < 1 or (options.scheduler and options.workers > 1):
        raise InputError("give either --workers, of 1 or more, or --scheduler")
    if options.scheduler or options.workers > 1:
        cluster.check_dask("--scheduler" if options.scheduler else "--workers")
    with ExitStack() as stack:
        client = options.scheduler and stack.enter_context(cluster.existing_cluster(options.scheduler))
        plan, worker = prepare(suite, registry, options, store=True, client=client)
        outcomes, ran = dict[str, Outcome](), list[Job]()
        stack.callback(_forget_outdated, worker, ran, options.console)

        def execute(wanted: Iterable[Measure | Audit]) -> None:
            nonlocal client
            if options.partial or not (jobs := pending(wanted, worker)):
                return
            ran.extend(jobs)
            if options.workers > 1:
                client = client or stack.enter_context(cluster.local_cluster(options.workers))
            at_once = options.workers if options.workers > 1 else math.inf
            running = cluster.run_on(client, jobs, worker, at_once) if client else run_inline(jobs, worker)
            titles = {key: printable(title) for key, title in plan.titles.items()}
            outcomes.update(follow(running, jobs, titles, options.console))

        if any(cell.is_provisional for cell in plan.cells) and not options.partial:
            execute(plan.trials.values())
            plan = make_plan(suite, worker, data_folder(options.data_dir), store=True, tried=True)
        execute(plan.results())
        results, scores = collect(plan, outcomes, worker.cache)
    rows, data = describe_splits(plan, worker.cache)
    timing = {
        "workers": None if options.scheduler else options.workers,
        "threads": None if options.scheduler else cluster.threads_each(options.workers),
        "seconds": time.perf_counter() - started,
    }
    about = origin | timing | describe_run(plan, worker, outcomes) | {"data": data}
    return Run(results, scores, about, rows, pictures_of(plan, worker.cache))


def _forget_outdated(worker: Worker, jobs: Sequence[Job], console: Console) -> None:
    if jobs and worker.forget_outdated(jobs):
        console.print(
            "warning: a plugin's code or files changed during the run. Its results may mix both versions, "
            "and were not kept in the cache; run it again"
        )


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
    pictures: bool = True,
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
    options = Options(data, cache, device, workers, scheduler, console)
    finished = run_suite(loaded, registry, options)
    if folder:
        from bench.report.files import write_run  # matplotlib is slow to import

        write_run(Findings(finished), folder, pictures=pictures)
    return finished.results

"""A suite from start to end: plan, run what is missing, and write the run's folder."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs
from rich import progress
from rich.console import Console

from bench.engine import execute
from bench.engine.cache import Cache
from bench.engine.collect import collect
from bench.engine.jobs import Job, Outcome
from bench.engine.plan import Plan, make_plan, pending
from bench.engine.record import describe_run
from bench.engine.worker import Worker
from bench.registry import Registry
from bench.report.layout import printable
from bench.report.run import Run, check_writable
from bench.suite import Suite
from bench.training.hardware import Hardware


@dataclass(frozen=True)
class Options:
    data_dir: Path | None = None
    cache_dir: Path | None = None
    device: str = "auto"
    workers: int = 1
    console: Console = field(default_factory=lambda: Console(quiet=True))


def prepare(suite: Suite, registry: Registry, options: Options, *, store: bool) -> tuple[Plan, Worker]:
    cache = Cache((options.cache_dir or platformdirs.user_cache_path("memberbench")).expanduser().absolute())
    worker = Worker(registry, cache, Hardware.choose(options.device))
    check_writable(cache.root, "--cache-dir")
    if store:
        cache.prepare()
    data_dir = (options.data_dir or platformdirs.user_data_path("memberbench")).expanduser()
    return make_plan(suite, worker, data_dir, store=store), worker


def run_suite(suite: Suite, registry: Registry, options: Options) -> Run:
    started = time.perf_counter()
    if options.workers > 1:
        execute.check_dask()
    plan, worker = prepare(suite, registry, options, store=True)
    outcomes = _execute(pending(plan, worker), plan, worker, options)
    timing = {
        "workers": options.workers,
        "threads": execute.threads_each(options.workers),
        "seconds": time.perf_counter() - started,
    }
    return Run(*collect(plan, outcomes, worker.cache), timing | describe_run(plan, worker, outcomes))


def _execute(jobs: Sequence[Job], plan: Plan, worker: Worker, options: Options) -> dict[str, Outcome]:
    outcomes: dict[str, Outcome] = {}
    if not jobs:
        return outcomes
    console = options.console
    running = (
        execute.run_on_workers(jobs, worker, options.workers)
        if options.workers > 1
        else execute.run_inline(jobs, worker)
    )
    columns = (
        progress.BarColumn(20),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as display:
        bar = display.add_task(printable(plan.titles[jobs[0].key]), total=len(jobs))
        for job, outcome in running:
            outcomes[job.key] = outcome
            waiting = next((plan.titles[job.key] for job in jobs if job.key not in outcomes), "")
            display.update(bar, advance=1, description=printable(waiting))
            if not console.is_terminal:
                count = f"[{len(outcomes)}/{len(jobs)}]"
                line = f"{count} {plan.titles[job.key]}: {outcome.status}, {outcome.seconds:.1f} s"
                console.print(printable(line), markup=False, soft_wrap=True)
    return outcomes

"""A suite from start to end: plan, run what is missing, and collect the results."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rich import progress
from rich.console import Console

from bench.api import InputError
from bench.engine import cluster
from bench.engine.cache import Cache
from bench.engine.collect import collect
from bench.engine.execute import run_inline
from bench.engine.jobs import Job, Outcome
from bench.engine.plan import Plan, make_plan, pending
from bench.engine.record import describe_run
from bench.engine.worker import Worker
from bench.folders import cache_folder, data_folder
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
    started = time.perf_counter()
    if options.workers < 1 or (options.scheduler and options.workers > 1):
        raise InputError("give either --workers, of 1 or more, or --scheduler")
    if options.scheduler or options.workers > 1:
        cluster.check_dask("--scheduler" if options.scheduler else "--workers")
    with ExitStack() as stack:
        client = options.scheduler and stack.enter_context(cluster.existing_cluster(options.scheduler))
        plan, worker = prepare(suite, registry, options, store=True, client=client)
        jobs = [] if options.partial else pending(plan, worker)
        if jobs and options.workers > 1:
            client = stack.enter_context(cluster.local_cluster(options.workers))
            running = cluster.run_on(client, jobs, worker, at_once=options.workers)
        else:
            running = cluster.run_on(client, jobs, worker) if client else run_inline(jobs, worker)
        outcomes = _follow(running, jobs, plan, options.console) if jobs else {}
    timing = {
        "workers": None if options.scheduler else options.workers,
        "threads": None if options.scheduler else cluster.threads_each(options.workers),
        "seconds": time.perf_counter() - started,
    }
    return Run(*collect(plan, outcomes, worker.cache), timing | describe_run(plan, worker, outcomes))


def _follow(
    running: Iterator[tuple[Job, Outcome]], jobs: Sequence[Job], plan: Plan, console: Console
) -> dict[str, Outcome]:
    outcomes: dict[str, Outcome] = {}
    live = console.is_terminal or console.is_jupyter
    columns = (
        progress.BarColumn(20),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(*columns, console=console, transient=True, disable=not live) as display:
        bar = display.add_task(printable(plan.titles[jobs[0].key]), total=len(jobs))
        for job, outcome in running:
            outcomes[job.key] = outcome
            waiting = next((plan.titles[job.key] for job in jobs if job.key not in outcomes), "")
            display.update(bar, advance=1, description=printable(waiting))
            if not live:
                count = f"[{len(outcomes)}/{len(jobs)}]"
                line = f"{count} {plan.titles[job.key]}: {outcome.status}, {outcome.seconds:.1f} s"
                console.print(printable(line), markup=False, soft_wrap=True)
    return outcomes

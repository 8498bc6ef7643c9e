"""A suite from start to end: plan, run what is missing, and collect the results."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console

from bench.api import InputError
from bench.engine import cluster
from bench.engine.assembly import Provenance
from bench.engine.cached_results import read_run
from bench.engine.confirmation import next_confirmations
from bench.engine.inline import run_inline
from bench.engine.jobs import Job, Measurement
from bench.engine.outcome import Outcome
from bench.engine.plan import Plan, jobs_of
from bench.engine.planning import make_plan, pending
from bench.engine.progress import follow
from bench.engine.scheduler import check_dask, existing_cluster
from bench.engine.screening import (
    ScreenedByDataset,
    screened_settings,
    screening_of,
    with_the_chosen_settings,
)
from bench.engine.worker import Worker
from bench.process import left_as_found
from bench.registry import Registry
from bench.report.layout import printable
from bench.results.folder import check_run_folder, check_writable
from bench.results.revision import revision
from bench.store.cache import Cache
from bench.store.folders import cache_folder, data_folder
from bench.store.identity import library_version
from bench.suite import Suite, load_suite
from bench.training.hardware import Hardware
from bench.verdicts import JudgedRun
from bench.verdicts.frames import results_frame

_LIBRARIES_OF_TRAINING = ("opacus", "pillow", "timm", "torch")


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
        hardware = cluster.hardware_of(client, cache, options.device)
    else:
        hardware = Hardware.choose(options.device)
    worker = Worker(registry, cache, hardware)
    return make_plan(suite, worker, data_folder(options.data_dir), store=store), worker


@dataclass(frozen=True)
class _Start:
    time: float
    revision: str | None
    """Read at the start, since the checkout may change during a long run."""


@dataclass(eq=False)
class _Executor:
    """Runs the jobs that the cache lacks. It starts local workers only once it has a job for them."""

    worker: Worker
    options: Options
    cleanup: ExitStack
    client: Any
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    started_jobs: list[Job] = field(default_factory=list)
    titles: dict[str, str] = field(default_factory=dict)
    """Of the jobs of every plan so far."""

    def planned(self, suite: Suite, *, trials_have_run: bool = False) -> Plan:
        data_dir = data_folder(self.options.data_dir)
        return make_plan(suite, self.worker, data_dir, store=True, trials_have_run=trials_have_run)

    def run(self, wanted: Iterable[Measurement], plan: Plan) -> None:
        jobs = [] if self.options.partial else pending(wanted, self.worker)
        if not jobs:
            return
        self.started_jobs += jobs
        self.titles |= plan.titles
        workers = self.options.workers
        if workers > 1 and self.client is None:
            self.client = self.cleanup.enter_context(cluster.local_cluster(workers))
        if self.client is None:
            running = run_inline(jobs, self.worker)
        else:
            running = cluster.run_on(self.client, jobs, self.worker, workers if workers > 1 else math.inf)
        titles = {key: printable(title) for key, title in plan.titles.items()}
        self.outcomes |= follow(running, jobs, titles, self.options.console)


def run_suite(suite: Suite, registry: Registry, options: Options) -> JudgedRun:
    start = _Start(time.perf_counter(), revision())
    if options.workers < 1 or (options.scheduler and options.workers > 1):
        raise InputError("give either --workers, of 1 or more, or --scheduler")
    if options.scheduler or options.workers > 1:
        check_dask("--scheduler" if options.scheduler else "--workers")
    with ExitStack() as cleanup:
        client = None
        if options.scheduler:
            client = cleanup.enter_context(existing_cluster(options.scheduler))
        plan, worker = prepare(suite, registry, options, store=True, client=client)
        executor = _Executor(worker, options, cleanup, client)
        cleanup.callback(_forget_outdated, worker, executor.started_jobs, options.console)
        if (screening := screening_of(suite)).experiments:
            screened = screened_settings(_measure(executor.planned(screening), executor, start))
            return _measure_the_chosen_settings(suite, screened, executor, start)
        return _measure(plan, executor, start)


def _measure_the_chosen_settings(
    suite: Suite, screened: ScreenedByDataset, executor: _Executor, start: _Start
) -> JudgedRun:
    chosen = with_the_chosen_settings(suite, screened, None)
    while True:
        judged = _measure(replace(executor.planned(chosen), screened=screened), executor, start)
        following = with_the_chosen_settings(suite, screened, judged)
        if _row_count(following) == _row_count(chosen) or executor.options.partial:
            return judged
        chosen = following


def _row_count(suite: Suite) -> int:
    return sum(len(experiment.defenses) for experiment in suite.experiments)


def _measure(plan: Plan, executor: _Executor, start: _Start) -> JudgedRun:
    """First what `tune` chooses by, then the cells, and then those of `confirm`."""
    options = executor.options
    if any(cell.is_provisional for cell in plan.cells) and not options.partial:
        executor.run(plan.trials.values(), plan)
        plan = replace(executor.planned(plan.suite, trials_have_run=True), screened=plan.screened)
    executor.run(jobs_of(plan.cells), plan)
    judged = _judge(plan, executor, start)

    while confirmations := next_confirmations(plan, judged):
        if options.partial and pending(jobs_of(confirmations), executor.worker):
            break
        executor.run(jobs_of(confirmations), plan)
        plan.cells += confirmations
        plan.confirmations = [cell for cell in plan.confirmations if cell not in confirmations]
        earlier = judged
        judged = _judge(plan, executor, start)
        judged.keep_evidence_of(earlier)
    return judged


def _judge(plan: Plan, executor: _Executor, start: _Start) -> JudgedRun:
    options = executor.options
    provenance = Provenance(
        workers=None if options.scheduler else options.workers,
        threads=None if options.scheduler else cluster.threads_each(options.workers),
        seconds=time.perf_counter() - start.time,
        revision=start.revision,
        device=executor.worker.hardware.device,
        precision=executor.worker.hardware.precision,
        libraries={name: library_version(name) for name in _LIBRARIES_OF_TRAINING},
    )
    plan = replace(plan, titles=executor.titles | plan.titles)
    return JudgedRun(read_run(plan, executor.worker, executor.outcomes, provenance))


def _forget_outdated(worker: Worker, jobs: Sequence[Job], console: Console) -> None:
    if jobs and worker.forget_outdated(jobs):
        console.print(
            "warning: a plugin's code or files changed during the run. Its results may mix both versions, "
            "and were not kept in the cache; run it again"
        )


@left_as_found()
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
    """Run a suite: train its defenses, attack each, and judge the results.

    Parameters
    ----------
    suite
        A path, the name of a shipped suite, or a dict.
    profile
        One of the suite's profiles. The default is `quick`.
    out
        A folder for the report and the other files. Without it, none is written.
    data_dir, cache_dir
        Where named datasets and finished work are kept, if not in the usual folders.
    overrides
        Changes to the suite, each as for `--set`, such as `"training.epochs=5"`.
    plugins
        Plugin files to load.
    device
        `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
    workers
        How many processes run jobs. With more than one, a script must make this call under `if __name__ ==
        "__main__":`.
    scheduler
        The address of a Dask cluster whose workers share the cache.
    progress
        Whether to show the jobs as they finish.
    pictures
        Whether `records.html` shows the most exposed training images.

    Returns
    -------
    DataFrame
        The rows of `results.csv`. A failed cell is a row with that `status`, and bad input raises
        `bench.api.InputError`.

    Examples
    --------
    ```py
    results = bench.run({"defenses": ["none", "miashield"], "attacks": ["threshold", "nudge"]})
    print(results[["defense", "attack", "auc"]])
    ```
    """
    cluster.stop_if_imported_by_a_worker()
    registry = Registry.discover(plugins)
    console = Console(stderr=True, quiet=not progress, highlight=False, markup=False, emoji=False)
    for problem in registry.problems:
        console.print(f"warning: {problem}")
    loaded = load_suite(suite, registry, profile, overrides)
    folder = _as_path(out)
    if folder:
        check_run_folder(folder, "out")
    options = Options(_as_path(data_dir), _as_path(cache_dir), device, workers, scheduler, console)
    judged = run_suite(loaded, registry, options)
    if folder:
        from bench.report.files import write_run  # matplotlib is slow to import

        write_run(judged, folder, pictures=pictures)
    return results_frame(judged)


def _as_path(given: str | Path | None) -> Path | None:
    return Path(given).expanduser() if given else None

"""Running jobs on Dask: a local cluster on loopback, or an existing one."""

import itertools
import logging
import math
import multiprocessing
import os
import platform
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import platformdirs
import torch
from filelock import FileLock, Timeout

from bench.api import InputError
from bench.engine.backlog import Backlog
from bench.engine.inline import blocked_by
from bench.engine.jobs import Job
from bench.engine.outcome import Outcome
from bench.engine.scheduler import ONE_JOB_AT_A_TIME
from bench.engine.worker import Worker
from bench.registry import Registry
from bench.store.cache import Cache
from bench.training.hardware import Hardware

_DEATHS_TO_BLAME = 2
_EXIT_WITHOUT_A_MAIN_GUARD = 86
_LEAVE_CTRL_C_TO_THE_PARENT = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"
# These modules' objects never die. Searching them for cycles slows the start, the jobs and the exit.
_IMPORT_FOR_GOOD = f"import gc\ngc.disable()\nimport {__name__}, torch._dynamo\ngc.freeze()\ngc.enable()"
# Memory that glibc hands back costs torch a page fault for every page of each new tensor.
_KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(256 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}


def stop_if_imported_by_a_worker() -> None:
    """A new worker imports the user's script. Without a main guard, it would start the whole run again."""
    if getattr(multiprocessing.current_process(), "_inheriting", False):  # as multiprocessing itself asks
        os._exit(_EXIT_WITHOUT_A_MAIN_GUARD)


def _check_main_guard() -> None:
    trial = multiprocessing.get_context("spawn").Process(target=int)
    trial.start()
    trial.join()
    if trial.exitcode == _EXIT_WITHOUT_A_MAIN_GUARD:
        raise InputError(
            "each worker imports your script, so put the call of bench.run "
            'under `if __name__ == "__main__":`, or leave `workers` out'
        ) from None


def threads_each(workers: int) -> int:
    return max(1, torch.get_num_threads() // workers)


@contextmanager
def local_cluster(count: int) -> Iterator[Any]:
    import dask
    from distributed import Client, LocalCluster

    limits = dict.fromkeys(
        ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads_each(count))
    )
    settings = {
        "distributed.nanny.pre-spawn-environ": limits | _KEEP_FREED_MEMORY,
        "distributed.scheduler.worker-saturation": 1.0,  # so that no job waits behind a long one
        # These two feed a dashboard that we do not start, and take the GIL from a job 150 times a second.
        "distributed.worker.profile.enabled": False,
        "distributed.admin.tick.interval": "500ms",
    }
    with dask.config.set(settings), ExitStack() as cleanup:
        try:
            cluster = LocalCluster(
                n_workers=count,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                memory_limit=0,
                preload=[_LEAVE_CTRL_C_TO_THE_PARENT, _IMPORT_FOR_GOOD],
                silence_logs=logging.CRITICAL,
            )
        except RuntimeError:
            _check_main_guard()
            raise
        client = cleanup.enter_context(Client(cleanup.enter_context(cluster)))
        yield client


def hardware_of(client: Any, store: Cache, device: str) -> Hardware:
    """Waits for a worker, and gives its hardware. It must see the cache, through which all results pass."""
    with tempfile.NamedTemporaryFile(dir=store.folder, suffix=".probe") as probe:
        if not client.submit(Path.exists, Path(probe.name), pure=False).result():
            raise InputError(f"--cache-dir: the workers do not see {store.root}; choose a shared folder")
    try:
        hardware: Hardware = client.submit(Hardware.choose, device, pure=False).result()
    except ImportError as error:
        raise InputError(f"--scheduler: install MemberBench for the workers too ({error})") from error
    return hardware


def run_on(
    client: Any, jobs: Sequence[Job], worker: Worker, at_once: float = math.inf
) -> Iterator[tuple[Job, Outcome]]:
    """With `at_once` equal to the number of workers, a job goes to the one that has just become free."""
    from distributed import KilledWorker, as_completed

    # Told of the dependencies, Dask would run every attack on the first defenses before it fitted the
    # last, whatever their priorities. So it gets each job only once that job can start.
    backlog = Backlog(jobs)
    # A scheduler that outlives a run would otherwise answer with that run's failures.
    run = uuid.uuid4().hex
    running = as_completed(loop=client.loop)
    outcomes: dict[int, Outcome] = {}
    tries = Counter[int]()

    def submit(index: int) -> None:
        tries[index] += 1
        order = _Order(jobs[index], [outcomes[fit] for fit in backlog.needs[index]], worker, run)
        running.add(
            client.submit(_run_remotely, order, key=f"job-{run}-{tries[index]}-{index}", priority=-index)
        )

    try:
        while len(outcomes) < len(jobs):
            while backlog.has_ready and len(backlog.running) < at_once:
                submit(backlog.take())
            future = next(running)
            index = int(future.key.rpartition("-")[2])
            try:
                outcomes[index] = future.result()
            except KilledWorker:
                # Dask also counts a death against the jobs that only waited on that worker.
                starts = len(list(worker.cache.folder.glob(f"{run}.{jobs[index].key}.*.draft")))
                if starts < _DEATHS_TO_BLAME and tries[index] <= len(jobs):
                    submit(index)
                    continue
                outcomes[index] = Outcome("failed", "its worker died each time; it may need more memory")
            backlog.done(index)
            yield jobs[index], outcomes[index]
    finally:
        for mark in worker.cache.folder.glob(f"{run}.*.draft"):
            mark.unlink(missing_ok=True)


class _Order:
    """A job for a remote worker. It is no dataclass, since Dask searches those for other tasks' keys."""

    def __init__(self, job: Job, before: list[Outcome], worker: Worker, run: str) -> None:
        self.job = job
        self.before = before
        self.run = run
        self.setting = worker.cache, worker.hardware, worker.registry.files


def _run_remotely(order: _Order) -> Outcome:
    with ONE_JOB_AT_A_TIME:
        worker = _local_worker(*order.setting, order.run)
        prefix = f"{order.run}.{order.job.key}."
        # A death leaves this file behind, and so shows which job was running.
        with tempfile.NamedTemporaryFile(dir=worker.cache.folder, prefix=prefix, suffix=".draft"):
            return blocked_by(order.before) or worker.run(order.job)


@lru_cache(maxsize=4)
def _local_worker(store: Cache, hardware: Hardware, files: tuple[Path, ...], run: str) -> Worker:
    """One for each run: a cluster may outlive an edit of a plugin's file."""
    if hardware.device_type == "cuda" and not torch.cuda.device_count():
        raise InputError(
            f"the worker on {platform.node()} has no GPU, and the run was planned for one. "
            "Give every worker a GPU, or choose the device cpu"
        )
    if hardware.device == "cuda":
        hardware = replace(hardware, device=f"cuda:{_own_seat().number % torch.cuda.device_count()}")
    return Worker(Registry.discover(files), store, hardware)


@dataclass(frozen=True)
class Seat:
    """A number that no other worker on this machine holds, so that workers take different GPUs."""

    number: int
    lock: FileLock

    @classmethod
    def take(cls, folder: Path) -> "Seat":
        for number in itertools.count():
            lock = FileLock(folder / f"{number}.lock", thread_local=False)
            with suppress(Timeout):
                lock.acquire(blocking=False)
                break
        return cls(number, lock)


@cache
def _own_seat() -> Seat:
    return Seat.take(platformdirs.user_cache_path("memberbench") / "seats" / platform.node())

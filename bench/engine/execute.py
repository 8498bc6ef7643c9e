"""Running jobs in order: inline, or on a local Dask cluster."""

import logging
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

import torch

from bench.api import InputError
from bench.engine.cache import Cache
from bench.engine.jobs import Job, Outcome
from bench.engine.worker import Worker
from bench.registry import Registry
from bench.training.hardware import Hardware


def check_dask() -> None:
    if find_spec("distributed") is None:
        raise InputError("--workers needs Dask. Install it with: pip install 'dask[distributed]'")


def threads_each(workers: int) -> int:
    return max(1, torch.get_num_threads() // workers)


def run_inline(jobs: Sequence[Job], worker: Worker) -> Iterator[tuple[Job, Outcome]]:
    outcomes: dict[str, Outcome] = {}
    for job in jobs:
        before = [outcomes[fit.key] for fit in job.fits if fit.key in outcomes]
        outcomes[job.key] = _blocked_by(before) or worker.run(job)
        yield job, outcomes[job.key]


def run_on_workers(jobs: Sequence[Job], worker: Worker, count: int) -> Iterator[tuple[Job, Outcome]]:
    import dask
    from distributed import Client, KilledWorker, LocalCluster, as_completed

    threads = str(threads_each(count))
    limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), threads)

    # Dask's default trims the heap after every free, which costs torch a page fault for each new tensor.
    environment = {"distributed.nanny.pre-spawn-environ": limits | {"MALLOC_TRIM_THRESHOLD_": None}}
    # One job at a time on a worker: torch's generator is global.
    with (
        dask.config.set(environment),
        LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):
        futures: dict[str, Any] = {}
        for position, job in enumerate(jobs):
            before = [futures[fit.key] for fit in job.fits if fit.key in futures]
            futures[job.key] = client.submit(
                _run_remotely,
                _Sealed(job),
                worker.cache,
                worker.hardware,
                before,
                key=job.key,
                priority=-position,
            )
        by_key = {job.key: job for job in jobs}
        for future in as_completed(futures.values()):
            try:
                yield by_key[future.key], future.result()
            except KilledWorker:
                yield (
                    by_key[future.key],
                    Outcome("failed", "its worker died each time; it may need more memory"),
                )


class _Sealed:
    """Hides a job from Dask, which would take the keys inside it for references to other tasks."""

    def __init__(self, job: Job) -> None:
        self.job = job


@cache
def _local_worker(store: Cache, hardware: Hardware) -> Worker:
    return Worker(Registry.discover(), store, hardware)


def _run_remotely(sealed: _Sealed, store: Cache, hardware: Hardware, before: list[Outcome]) -> Outcome:
    return _blocked_by(before) or _local_worker(store, hardware).run(sealed.job)


def _blocked_by(before: Sequence[Outcome]) -> Outcome | None:
    return next(
        (Outcome(outcome.status, outcome.reason) for outcome in before if outcome.status != "ok"), None
    )

"""Reaching an existing Dask cluster, and having it call functions. This needs no torch."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from bench.api import InputError
from bench.process import seeded

ONE_JOB_AT_A_TIME = threading.Lock()
"""Held in a worker, whose threads share the global generators."""
_CONNECT_SECONDS = 10


def check_dask(option: str) -> None:
    if find_spec("distributed") is None:
        raise InputError(f"{option} needs Dask. Install it with: pip install 'dask[distributed]'")


@contextmanager
def existing_cluster(address: str, option: str = "--scheduler") -> Iterator[Any]:
    check_dask(option)
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{option}: no Dask scheduler answers at {address}: {error}") from error
    with client:
        yield client


class SeededCall:
    """A function with the seed of the global generators. Dask would search a dataclass for its own keys."""

    def __init__(self, function: Callable[[], Any], seed: int, device: str) -> None:
        self.function = function
        self.seed = seed
        self.device = device

    def result(self) -> Any:
        with ONE_JOB_AT_A_TIME, seeded(self.seed, self.device):
            return self.function()


def results_from(address: str, calls: Iterable[SeededCall]) -> Iterator[Any]:
    """In their order. The workers forget each result once it has been fetched."""
    with existing_cluster(address, "scheduler") as client:
        futures = [client.submit(SeededCall.result, call, pure=False) for call in calls]
        while futures:
            yield futures.pop(0).result()

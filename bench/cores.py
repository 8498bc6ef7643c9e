"""Spreading work over the cores, in threads."""

import ctypes
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from typing import Any, TypeVar

import threadpoolctl

from bench.api import on_one_core

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def core_count() -> int:
    from joblib import cpu_count

    return int(cpu_count())


def map_in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """The result for each item, in their order. The first are worked on while the others are being made."""
    threads = ThreadPoolExecutor(core_count())
    try:
        yield from threads.map(work, items)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def side_by_side(
    work: Callable[[Item], Result], items: Sequence[Item], *, in_threads: bool = True
) -> Iterator[Result]:
    """`map_in_threads` for work with learners, whose own threads would fight for the same cores.

    In threads, the user's models are never pickled, and learners release the interpreter's lock.
    """
    if not in_threads or min(core_count(), len(items)) < 2:
        yield from map(work, items)
        return

    def on_its_own_core(item: Item) -> Result:
        with _LIGHTGBM_AT_ONE_THREAD, on_one_core():
            return work(item)

    # Their first use loads and lists libraries, which two threads cannot do at once.
    with on_one_core(), _pools("blas").limit(limits=1), _LIGHTGBM_AT_ONE_THREAD:
        yield from map_in_threads(on_its_own_core, items)


class _LightGbmAtOneThread:
    """Its limit is one for the whole process, and holds for as long as any thread is inside.

    After an error or Ctrl-C, a training may outlive its caller. LightGBM sizes its buffers by the limit, so
    that must not rise until the training ends.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads_inside = 0
        self._limits = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._threads_inside:
                self._limits.enter_context(_pools(_LightGbmPool.user_api).limit(limits=1))
            self._threads_inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._threads_inside -= 1
            if not self._threads_inside:
                self._limits.close()


class _LightGbmPool(threadpoolctl.LibController):  # type: ignore[misc]
    """LightGBM counts the cores itself, and ignores OpenMP's limit. Its own is -1 where there is none."""

    user_api = internal_api = "lightgbm"
    filename_prefixes = ("lib_lightgbm",)
    check_symbols = ("LGBM_SetMaxThreads",)

    def get_num_threads(self) -> int:
        most = ctypes.c_int()
        self.dynlib.LGBM_GetMaxThreads(ctypes.byref(most))
        return most.value

    def set_num_threads(self, num_threads: int) -> None:
        self.dynlib.LGBM_SetMaxThreads(num_threads)

    def get_version(self) -> None:
        return None


threadpoolctl.register(_LightGbmPool)
_LIGHTGBM_AT_ONE_THREAD = _LightGbmAtOneThread()


def _pools(library: str) -> Any:
    return _all_pools("lightgbm" in sys.modules).select(user_api=library)


@cache
def _all_pools(is_lightgbm_loaded: bool) -> Any:
    """Listing them is slow, and can hang while another thread loads a library."""
    return threadpoolctl.ThreadpoolController()

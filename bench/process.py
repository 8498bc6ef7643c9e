"""What the whole process shares: global random generators, warning filters, the environment and cores."""

import os
import random
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np

from bench.api import on_one_core

Item = TypeVar("Item")
Result = TypeVar("Result")

_ONE_AT_A_TIME = threading.RLock()


@contextmanager
def left_as_found() -> Iterator[None]:
    """Puts the warning filters, the environment and the global generators back after a run or an audit.

    Runs and audits in several threads take turns, or each would put back what another had changed.
    """
    with _ONE_AT_A_TIME, warnings.catch_warnings(), seeded(0):
        environment = dict(os.environ)
        try:
            yield
        finally:
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]
            os.environ.update(environment)


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seeds the global generators of Python, NumPy and torch inside the block, and restores them after it.

    Only this device's generator is touched: reading another's state would initialise CUDA.
    """
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed % 2**32)
        if torch := sys.modules.get("torch"):
            gpus = [torch.device(device)] if device.startswith("cuda") and torch.cuda.is_available() else []
            stack.enter_context(torch.random.fork_rng(devices=gpus, device_type="cuda"))
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                stack.enter_context(torch.cuda.device(gpu))
                torch.cuda.manual_seed(seed)
            if device.startswith("mps"):
                stack.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
                torch.mps.manual_seed(seed)
        yield


def state_of_generators() -> str:
    """Changes whenever anything draws from a global generator, or seeds one anew."""
    torch = sys.modules.get("torch")
    of_torch = torch.get_rng_state().tolist() if torch else None
    return repr([random.getstate(), np.random.get_state(), of_torch])


@cache
def core_count() -> int:
    from joblib import cpu_count

    return int(cpu_count())


def side_by_side(
    work: Callable[[Item], Result], items: Sequence[Item], *, in_threads: bool = True
) -> Iterator[Result]:
    """The result for each item, in their order, from a thread on every core.

    In threads, the user's models are never pickled, and learners release the interpreter's lock.
    """
    if not in_threads or min(core_count(), len(items)) < 2:
        yield from map(work, items)
        return

    def on_its_own_core(item: Item) -> Result:
        with on_one_core():
            return work(item)

    with on_one_core():  # its first use loads and lists libraries, which two threads cannot do at once
        threads = ThreadPoolExecutor(core_count())
    try:
        with _linear_algebra().limit(limits=1):  # or its idle threads would spin on the others' cores
            yield from threads.map(on_its_own_core, items)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


@cache
def _linear_algebra() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")

"""What the whole process shares: global random generators, warning filters and the environment."""

import os
import random
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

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

"""Training steps that Numba compiles for the CPU at hand. `bench.training.shortcuts` says when they apply.

Import these late: loading Numba takes half a second. Nothing here checks an index.
"""

from collections.abc import Callable
from typing import Any

import numba
import torch
from torch import Tensor

from bench.api import Array

# No fast-math, so results do not depend on the compiler. No disk cache, whose index two writers can corrupt.
compiled: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.njit(nogil=True, error_model="numpy")


def bits(maps: Tensor) -> Array:
    """N×C×H×W maps as N×H×W×C uint16, since NumPy has no bfloat16. Channels-last maps are not copied."""
    return maps.contiguous(memory_format=torch.channels_last).view(torch.uint16).numpy().transpose(0, 2, 3, 1)


def needs_torch(gradient: Tensor) -> bool:
    """A gradient penalty differentiates a gradient in turn, and a batch of gradients has no plain memory."""
    return torch.is_grad_enabled() or not torch._C._has_storage(gradient)


def empty_maps(shape: tuple[int, ...]) -> Tensor:
    return torch.empty(shape, dtype=torch.bfloat16, memory_format=torch.channels_last)

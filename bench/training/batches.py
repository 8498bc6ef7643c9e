"""How many records a module may answer at once, judged by the tensors that it makes."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from bench.api import Spec
from bench.process import seeded
from bench.training.layers import as_inputs

# The most values in any one of a batch's activations. A ResNet holds three or four such tensors at once.
_VALUES_PER_ACTIVATION = {"cpu": 1 << 26, "cuda": 1 << 27, "mps": 1 << 26}


def rows_that_fit(module: nn.Module, spec: Spec, device: str, *, most: int) -> int:
    """`most`, or fewer if the module makes much more of a record than is stored, as by enlarging an image.

    Free memory is not consulted, because the batch size can change the rounding of an answer.
    """
    values = _largest_activation(module, spec, device)
    if values <= math.prod(spec.shape):
        return most
    fitting = _VALUES_PER_ACTIVATION[device.partition(":")[0]] // values
    return max(1, min(most, fitting))


def _largest_activation(module: nn.Module, spec: Spec, device: str) -> int:
    """The values, for each record, in the largest tensor that the module makes."""
    # A size that both batches share is that of a weight, which a smaller batch would not shrink.
    growing = _tensor_sizes(module, spec, device, rows=3) - _tensor_sizes(module, spec, device, rows=2)
    return max(growing, default=0) // 3


def _tensor_sizes(module: nn.Module, spec: Spec, device: str, rows: int) -> Counter[int]:
    """How many tensors of each size the module makes of some blank records."""
    with torch.inference_mode(), seeded(0, device):
        blank_records = as_inputs(torch.zeros(rows, *spec.shape, device=device))
        with _SizeCounter() as counter:
            module(blank_records)
    sizes: Counter[int] = counter.sizes
    return sizes


class _SizeCounter(TorchFunctionMode):
    """Counts the sizes of all torch functions' results. Hooks would miss what is made inside a layer."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes: Counter[int] = Counter()

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        parts = result if isinstance(result, tuple | list) else [result]
        self.sizes.update(part.numel() for part in parts if isinstance(part, Tensor))
        return result

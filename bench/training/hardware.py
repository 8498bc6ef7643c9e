"""The device, and the precision that training uses on it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from bench.api import InputError


@dataclass(frozen=True)
class Hardware:
    device: str = "cpu"
    precision: str = "float32"

    @classmethod
    def choose(cls, device: str = "auto") -> "Hardware":
        """Use bfloat16 only where it is native: emulated, it is slower than float32."""
        device = device.strip().lower()
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        available = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
        if torch.backends.mps.is_available():
            available.append("mps")
        device = "mps" if device == "mps:0" else device
        if ("cuda:0" if device == "cuda" else device) not in available:
            raise InputError(
                f"there is no device {device!r} here. For device or --device, choose from: "
                f"auto, {', '.join(available)}"
            )
        if device == "cpu":
            native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
        elif device == "mps":
            native = False
        else:
            # torch's `is_bf16_supported` has the same rule, but asks only the current GPU.
            native = torch.cuda.get_device_properties(torch.device(device).index).major >= 8
        return cls(device, "bfloat16" if native else "float32")

    @property
    def device_type(self) -> str:
        return self.device.partition(":")[0]

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device_type, torch.bfloat16, enabled=self.precision == "bfloat16")


@contextmanager
def exact(device: str) -> Iterator[None]:
    """Use deterministic algorithms and full float32 inside the block, whatever the caller has set.

    `cudnn.flags` will not do: it raises once `fp32_precision` is set, and leaves TF32 on for products.
    """
    backends: Any = torch.backends
    with ExitStack() as undo:

        def set_temporarily(owner: Any, name: str, value: Any) -> None:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)

        if device.startswith("cuda"):
            set_temporarily(backends.cudnn, "deterministic", True)
            set_temporarily(backends.cudnn, "benchmark", False)
            operators = [backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul]
        else:
            operators = [backends.mkldnn.conv, backends.mkldnn.rnn, backends.mkldnn.matmul]
        configured = [operator for operator in operators if operator.fp32_precision != "none"]
        for operator in configured:
            set_temporarily(operator, "fp32_precision", "ieee")
        yield


@contextmanager
def differentiating(device: str) -> Iterator[None]:
    """Take a trained network's gradients in full float32, also through its recurrent layers.

    Parameters
    ----------
    device
        The network's. In evaluation mode, cuDNN refuses those layers' gradients, so it is switched off.
    """
    was_enabled = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = False
    try:
        with exact(device):
            yield
    finally:
        torch.backends.cudnn.enabled = was_enabled

"""Resuming a killed training from its last epoch, so that it ends with the weights it would have had."""

import random
import time
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from bench.api import State
from bench.training.objective import Objective, Training

SECONDS_BETWEEN_CHECKPOINTS = 5.0  # so a short training writes none


class Checkpoint(Protocol):
    """Where one training keeps its latest epoch."""

    def read(self) -> State | None: ...

    def write(self, state: State) -> None: ...


class Resumer:
    def __init__(
        self, checkpoint: Checkpoint | None, network: nn.Module, run: Training, objective: Objective
    ) -> None:
        self._checkpoint = checkpoint
        self._network = network
        self._run = run
        self._objective = objective
        self._last_saved = time.monotonic()

    def restore(self) -> int:
        """Returns how many epochs were already done."""
        parts = self._stateful_parts()
        saved = self._checkpoint.read() if self._checkpoint and parts else None
        if saved is None:
            return 0
        for part, state in zip(parts, saved["parts"], strict=True):
            part.load_state_dict(_from_stored(state))
        self._run.facts |= saved["facts"]
        self._run.rng.bit_generator.state = saved["secret generator"]
        _set_global_generators(saved["global generators"], self._run.hardware.device)
        return int(saved["epochs done"])

    def save_if_due(self) -> None:
        run = self._run
        epochs_done = run.epoch + 1
        is_due = time.monotonic() - self._last_saved >= SECONDS_BETWEEN_CHECKPOINTS
        if self._checkpoint is None or not is_due or epochs_done == run.epochs:
            return
        if parts := self._stateful_parts():
            self._checkpoint.write(
                {
                    "epochs done": epochs_done,
                    "parts": [_as_stored(part.state_dict()) for part in parts],
                    "facts": run.facts,
                    "secret generator": run.rng.bit_generator.state,
                    "global generators": _global_generators(run.hardware.device),
                }
            )
        self._last_saved = time.monotonic()

    def _stateful_parts(self) -> list[Any]:
        """Empty if the training cannot be resumed."""
        of_the_objective = self._objective.resumable_state(self._run)
        if of_the_objective is None:
            return []
        return [self._network, self._run.optimizer, *of_the_objective]


def _as_stored(value: Any) -> Any:
    """The cache takes arrays and keys of text, where an optimizer has tensors and numbered keys."""
    if isinstance(value, Tensor):
        return {"tensor": value.detach().cpu().numpy(), "strides": value.stride()}
    if isinstance(value, dict):
        return {"items": [(key, _as_stored(item)) for key, item in value.items()]}
    if isinstance(value, list):
        return [_as_stored(item) for item in value]
    return value


def _from_stored(value: Any) -> Any:
    if isinstance(value, list):
        return [_from_stored(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "tensor" in value:
        # A fused optimizer pairs a weight with its momentum by their place in memory.
        values = torch.tensor(value["tensor"])
        return torch.empty_strided(values.shape, value["strides"], dtype=values.dtype).copy_(values)
    return {key: _from_stored(item) for key, item in value["items"]}


def _global_generators(device: str) -> State:
    states = {
        "python": random.getstate(),
        "numpy": np.random.get_state(),
        "cpu": torch.get_rng_state().numpy(),
    }
    if device != "cpu":
        states["device"] = torch.get_device_module(device).get_rng_state(device).numpy()
    return states


def _set_global_generators(states: State, device: str) -> None:
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    torch.set_rng_state(torch.tensor(states["cpu"]))
    if device != "cpu":
        torch.get_device_module(device).set_rng_state(torch.tensor(states["device"]), device)

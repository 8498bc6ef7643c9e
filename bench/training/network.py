"""A trained network."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import nn

from bench.api import Array, Model, Spec
from bench.training.batches import rows_that_fit
from bench.training.hardware import exact
from bench.training.layers import as_inputs, assemble, for_inference, to_device
from bench.training.trunk import Trunk, head_spec, trunk_of

# A CPU is fastest while a batch's activations stay in its cache; a GPU wants far more at once.
_PIXELS_PER_BATCH = {"cpu": 128 * 32 * 32, "cuda": 2048 * 32 * 32, "mps": 512 * 32 * 32}


@dataclass(eq=False)
class Network:
    """A trained model. It answers in float32, with the softmax in float64, since ties hide leaks."""

    model: Model
    spec: Spec
    weights: Mapping[str, Array]
    group_norm: bool = False
    device: str = "cpu"
    facts: dict[str, float | str] = field(default_factory=dict)
    """What its objective reported, such as the ε spent."""

    def module(self) -> nn.Module:
        """A fresh torch module with these weights, behind the model's trunk if it has one."""
        head = self.trained_part()
        if self._trunk is None:
            return head
        return nn.Sequential(copy.deepcopy(self._trunk.module), nn.Flatten(), head)

    def trained_part(self) -> nn.Module:
        """`module()` without a trunk. It takes `inputs(x)`."""
        with torch.random.fork_rng(devices=[]):  # loading must not shift the caller's random stream
            spec = head_spec(self.model, self.spec, self.device)
            module = assemble(self.model, spec, self.group_norm, for_stored_weights=True)
        module.load_state_dict({name: torch.tensor(value) for name, value in self.weights.items()})
        return to_device(module, self.device).eval()

    @cached_property
    def frozen(self) -> nn.Module:
        """The trained part as it answers queries, with BatchNorm folded away."""
        return to_device(for_inference(self.trained_part()), self.device)

    @property
    def _trunk(self) -> Trunk | None:
        return trunk_of(self.model, self.spec, self.device)

    def inputs(self, x: Array) -> torch.Tensor:
        """Prepare records for the trained part.

        Parameters
        ----------
        x
            As in `Samples.x`.

        Returns
        -------
        Tensor
            On the network's device, and past its trunk if it has one.
        """
        rows = x.copy() if self._trunk is None else self._trunk(x)
        return as_inputs(torch.from_numpy(rows).to(self.device))

    @cached_property
    def _batch_size(self) -> int:
        pixels = self.spec.shape[0] * self.spec.shape[1] if self.spec.is_image else 64
        most = max(8, _PIXELS_PER_BATCH[self.device.partition(":")[0]] // pixels)
        spec = head_spec(self.model, self.spec, self.device)
        return rows_that_fit(self.frozen, spec, self.device, most=most)

    def logits(self, x: Array) -> Array:
        """Answer with logits.

        Parameters
        ----------
        x
            N records, as in `Samples.x`.

        Returns
        -------
        Array
            [N, classes] in float32.
        """
        module = self.frozen
        batch_size = self._batch_size
        logits = np.empty((len(x), self.spec.classes), dtype=np.float32)
        with torch.inference_mode(), exact(self.device):
            for start in range(0, len(x), batch_size):
                batch = slice(start, start + batch_size)
                logits[batch] = module(self.inputs(x[batch])).cpu().numpy()
        return logits

    def probs(self, x: Array) -> Array:
        """Answer with probabilities.

        Parameters
        ----------
        x
            As for `logits`.

        Returns
        -------
        Array
            [N, classes] in float64.
        """
        logits = self.logits(x).astype(np.float64)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def labels(self, x: Array) -> Array:
        """Answer with classes.

        Parameters
        ----------
        x
            As for `logits`.

        Returns
        -------
        Array
            [N] class numbers.
        """
        return np.asarray(self.logits(x).argmax(axis=1))

"""A model's frozen trunk, which remembers its output for each input."""

import hashlib
import weakref
from collections import OrderedDict
from collections.abc import Callable

import numpy as np
import torch

from bench.api import Array, InputError, Model, Spec
from bench.training.hardware import exact, seeded
from bench.training.layers import as_inputs, for_inference, place

MOST_BYTES = 2 << 30
_OVERHEAD_BYTES = 250
_BATCH = {"cpu": 8, "cuda": 256}

Source = Callable[[], tuple[Array, Array] | None]
"""Gives some inputs and the trunk's output for them, from a store."""


class Trunk:
    def __init__(self, module: torch.nn.Module, spec: Spec, device: str) -> None:
        self.module, self.device = place(for_inference(module), device), device
        self._recent: OrderedDict[bytes, Array] = OrderedDict()
        self._sources: dict[bytes, Source] = {}
        probe = np.random.default_rng(0).integers(256, size=(2, *spec.shape))
        together, alone = (self.compute(spec.as_queries(rows)) for rows in (probe, probe[:1]))
        if not np.allclose(together[0], alone[0], rtol=1e-4, atol=1e-6):
            raise InputError("a trunk's output for a record must depend on nothing but that record")
        self.spec = Spec(alone.shape[1:], spec.classes)
        """Of its output."""

    def compute(self, x: Array) -> Array:
        """Always in batches of one size, so that a record's output is the same to the bit in any company."""
        size, outputs = _BATCH[self.device.partition(":")[0]], []
        with torch.inference_mode(), exact(self.device):
            for start in range(0, len(x), size):
                batch = np.zeros((size, *x.shape[1:]), x.dtype)
                rows = x[start : start + size]
                batch[: len(rows)] = rows
                output = self.module(as_inputs(torch.from_numpy(batch).to(self.device)))
                outputs.append(output.reshape(size, -1)[: len(rows)].float().cpu().numpy())
        return np.concatenate(outputs)

    def offer(self, parts: list[tuple[Array, Source]]) -> None:
        """Name where the output for these inputs is kept, in place of any earlier offer."""
        self._sources = {name: source for x, source in parts for name in _names(x)}

    def __call__(self, x: Array) -> Array:
        output, missing = np.empty((len(x), *self.spec.shape), np.float32), dict[bytes, list[int]]()
        for row, name in enumerate(_names(x)):
            if name in self._recent:
                self._recent.move_to_end(name)
                output[row] = self._recent[name]
            else:
                missing.setdefault(name, []).append(row)

        def take(inputs: Array, found: Array) -> None:
            for name, features in zip(_names(inputs), found, strict=True):
                output[missing.pop(name, [])] = features
                self._recent[name] = features.copy()
            while len(self._recent) * (found[0].nbytes + _OVERHEAD_BYTES) > MOST_BYTES:
                self._recent.popitem(last=False)

        sources = dict.fromkeys(self._sources[name] for name in missing if name in self._sources)
        while sources:  # one that another worker is filling gives nothing the first time
            if stored := (source := next(iter(sources)))():
                take(*stored)
            del sources[source]
            sources |= {} if stored else {source: None}
        if missing:
            rest = x[[rows[0] for rows in missing.values()]]
            take(rest, self.compute(rest))
        return output


def _names(x: Array) -> list[bytes]:
    return [hashlib.sha256(row.tobytes()).digest() for row in x]


_of_models: dict[tuple[int, Spec, str], Trunk | None] = {}


def trunk_of(model: Model, spec: Spec, device: str) -> Trunk | None:
    """One for all the networks of this model object, for as long as it lives."""
    if not callable(model.trunk) or type(model).trunk is Model.trunk:  # a parameter may have that name
        return None
    if (id(model), spec, device) not in _of_models:
        with seeded(0, device):
            module = model.trunk(spec)
        lend(None if module is None else Trunk(module, spec, device), model, spec, device)
    return _of_models[id(model), spec, device]


def lend(trunk: Trunk | None, model: Model, spec: Spec, device: str) -> None:
    """Let an equal model use a trunk that already remembers."""
    _of_models[key := (id(model), spec, device)] = trunk
    weakref.finalize(model, _of_models.pop, key, None)


def head_spec(model: Model, spec: Spec, device: str = "cpu") -> Spec:
    trunk = trunk_of(model, spec, device)
    return spec if trunk is None else trunk.spec

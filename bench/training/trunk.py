"""A model's frozen trunk (its feature extractor), with a cache of its output for each input."""

import hashlib
import weakref
from collections import deque
from collections.abc import Callable

import numpy as np
import torch
from cachetools import LRUCache

from bench.api import Array, InputError, Model, Spec
from bench.process import seeded
from bench.training.batches import rows_that_fit
from bench.training.hardware import exact
from bench.training.layers import as_inputs, for_inference, to_device

_CACHE_BYTES = 2 << 30
_OVERHEAD_BYTES = 400  # roughly, for a cache entry's key, array header and bookkeeping
_LARGEST_BATCH = {"cpu": 8, "cuda": 256, "mps": 64}

Source = Callable[[], tuple[Array, Array] | None]
"""Reads some inputs and the trunk's output for them from a store. None means: ask again later."""


class Trunk:
    """A frozen feature extractor. Calling it turns stored rows into [rows, features] float32.

    A row's features come from memory if they can, then from an offered source, and are otherwise computed.
    """

    def __init__(
        self, module: torch.nn.Module, spec: Spec, device: str, *, cache_bytes: int = _CACHE_BYTES
    ) -> None:
        self.module = to_device(for_inference(module), device)
        self.device = device
        most = _LARGEST_BATCH[device.partition(":")[0]]
        self._batch_size = rows_that_fit(self.module, spec, device, most=most)
        self._cache: LRUCache[bytes, Array] = LRUCache(cache_bytes, getsizeof=_bytes_in_cache)
        self._sources: dict[bytes, Source] = {}

        probe = np.random.default_rng(0).integers(256, size=(2, *spec.shape))
        together = self.compute(spec.as_queries(probe))
        alone = self.compute(spec.as_queries(probe[:1]))
        if not np.allclose(together[0], alone[0], rtol=1e-4, atol=1e-6):
            raise InputError("a trunk's output for a record must depend on nothing but that record")
        self.spec = Spec(alone.shape[1:], spec.classes)
        """Describes the trunk's output, which is the head's input."""

    def compute(self, x: Array) -> Array:
        """Run the module, without the cache.

        Batches are padded to one size, so that a row's output is the same, bit for bit, in any batch.
        """
        batch_size = self._batch_size
        outputs = []
        with torch.inference_mode(), exact(self.device):
            for start in range(0, len(x), batch_size):
                rows = x[start : start + batch_size]
                batch = np.zeros((batch_size, *x.shape[1:]), x.dtype)
                batch[: len(rows)] = rows
                output = self.module(as_inputs(torch.from_numpy(batch).to(self.device)))
                outputs.append(output.reshape(batch_size, -1)[: len(rows)].float().cpu().numpy())
        return np.concatenate(outputs)

    def offer(self, parts: list[tuple[Array, Source]]) -> None:
        """Say which source holds the output for each array of inputs. This replaces any earlier offer."""
        self._sources = {digest: source for x, source in parts for digest in _digests(x)}

    def __call__(self, x: Array) -> Array:
        output = np.empty((len(x), *self.spec.shape), np.float32)
        missing: dict[bytes, list[int]] = {}  # the positions in `x` of each input that is not cached
        for position, digest in enumerate(_digests(x)):
            if digest in self._cache:
                output[position] = self._cache[digest]
            else:
                missing.setdefault(digest, []).append(position)

        def fill_in(inputs: Array, outputs: Array) -> None:
            for digest, features in zip(_digests(inputs), outputs, strict=True):
                output[missing.pop(digest, [])] = features
                self._cache[digest] = features.copy()

        useful_sources = [self._sources[digest] for digest in missing if digest in self._sources]
        waiting = deque(dict.fromkeys(useful_sources))
        while waiting:
            source = waiting.popleft()
            stored = source()
            if stored is None:  # another worker is filling it, so try the others first
                waiting.append(source)
            else:
                fill_in(*stored)

        if missing:
            distinct_inputs = x[[positions[0] for positions in missing.values()]]
            fill_in(distinct_inputs, self.compute(distinct_inputs))
        return output


def _digests(x: Array) -> list[bytes]:
    return [hashlib.sha256(row.tobytes()).digest() for row in x]


def _bytes_in_cache(features: Array) -> int:
    return features.nbytes + _OVERHEAD_BYTES


_trunks_by_model: dict[tuple[int, Spec, str], Trunk | None] = {}


def trunk_of(model: Model, spec: Spec, device: str) -> Trunk | None:
    """The model's trunk, or None. All networks of one model object share it, while that object lives."""
    if type(model).trunk is Model.trunk:
        return None
    key = (id(model), spec, device)
    if key not in _trunks_by_model:
        with seeded(0, device):
            module = model.trunk(spec)
        trunk = None if module is None else Trunk(module, spec, device)
        lend(trunk, model, spec, device)
    return _trunks_by_model[key]


def lend(trunk: Trunk | None, model: Model, spec: Spec, device: str) -> None:
    """Make `trunk` this model object's trunk, so that equal models can share one cache."""
    key = (id(model), spec, device)
    _trunks_by_model[key] = trunk
    weakref.finalize(model, _trunks_by_model.pop, key, None)


def head_spec(model: Model, spec: Spec, device: str = "cpu") -> Spec:
    """What the trained part takes: the trunk's output if there is a trunk, or else `spec`."""
    trunk = trunk_of(model, spec, device)
    return spec if trunk is None else trunk.spec

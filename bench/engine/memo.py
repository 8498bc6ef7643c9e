"""Networks that remember their answers, so that oracles on one ensemble pay for a query once."""

import hashlib
from collections import OrderedDict
from functools import cached_property

import numpy as np

from bench.api import Array
from bench.protocol.seeds import digest
from bench.store.identity import identity
from bench.training import Network

_MOST_BYTES = 320 << 20
_OVERHEAD_BYTES = 400


class _Recent:
    def __init__(self) -> None:
        self.answers: OrderedDict[tuple[str, bytes], Array] = OrderedDict()
        self.size = 0

    def add(self, key: tuple[str, bytes], logits: Array) -> None:
        self.answers[key] = logits
        self.size += logits.nbytes + _OVERHEAD_BYTES
        while self.size > _MOST_BYTES:
            self.size -= self.answers.popitem(last=False)[1].nbytes + _OVERHEAD_BYTES


_recent = _Recent()


class RememberingNetwork(Network):
    """Keyed by the whole batch, so that an answer is bit for bit the one that would be computed."""

    @cached_property
    def _identity(self) -> str:
        return digest(identity(self.model), vars(self.spec), self.group_norm, self.device, dict(self.weights))

    def logits(self, x: Array) -> Array:
        fingerprint = hashlib.sha256(f"{x.dtype}{x.shape}".encode())
        fingerprint.update(np.ascontiguousarray(x).ravel().data)
        key = (self._identity, fingerprint.digest())
        if (logits := _recent.answers.get(key)) is None:
            _recent.add(key, logits := super().logits(x))
        return logits.copy()

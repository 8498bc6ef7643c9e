"""Networks that remember their answers, so that oracles on one ensemble pay for a query once."""

import hashlib
from functools import cached_property

import numpy as np
from cachetools import LRUCache

from bench.api import Array
from bench.seeds import digest
from bench.store.identity import identity
from bench.training import Network

_MOST_BYTES = 320 << 20
_OVERHEAD_BYTES = 400


def _bytes_held(logits: Array) -> int:
    return logits.nbytes + _OVERHEAD_BYTES


recent_answers: LRUCache[tuple[str, bytes], Array] = LRUCache(_MOST_BYTES, getsizeof=_bytes_held)
"""By the network and the batch."""


class RememberingNetwork(Network):
    """Keyed by the whole batch, so that an answer is bit for bit the one that would be computed."""

    @cached_property
    def _identity(self) -> str:
        return digest(
            identity(self.model),
            self.spec.shape,
            self.spec.classes,
            self.group_norm,
            self.device,
            dict(self.weights),
        )

    def logits(self, x: Array) -> Array:
        fingerprint = hashlib.sha256(f"{x.dtype}{x.shape}".encode())
        fingerprint.update(np.ascontiguousarray(x).ravel().data)
        key = (self._identity, fingerprint.digest())
        logits = recent_answers.get(key)
        if logits is None:
            logits = super().logits(x)
            if _bytes_held(logits) <= _MOST_BYTES:
                recent_answers[key] = logits
        return logits.copy()

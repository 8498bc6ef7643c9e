"""Digests of values, and the random streams that derive from them."""

import hashlib
import json
from typing import Any

import numpy as np


def _array_digest(value: Any) -> list[Any]:
    if not isinstance(value, np.ndarray):
        raise TypeError(f"cannot digest a {type(value).__name__}")
    return [
        value.dtype.str,
        value.shape,
        hashlib.sha256(np.ascontiguousarray(value).ravel().data).hexdigest(),
    ]


def digest(*parts: Any) -> str:
    """The SHA-256 of JSON values and arrays."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=_array_digest).encode()).hexdigest()


def derived_seed(*identity: Any) -> int:
    """Depends on what a job is, never on its position, its code or a library's version."""
    return int(digest(*identity)[:15], 16)


def whole_seed(*identity: Any) -> int:
    """All 256 bits, for randomness that a guarantee rests on."""
    return int(digest(*identity), 16)


def is_secret(*identity: Any) -> bool:
    """A seed too long for a suite is a secret one."""
    return any(isinstance(part, int) and part.bit_length() > 63 for part in identity)


def cryptographic_stream(key: int) -> np.random.Generator:
    """ChaCha20, so that the numbers which an attacker has seen tell nothing of the others."""
    from randomgen import ChaCha

    return np.random.Generator(ChaCha(key=key, rounds=20))


def stream(*identity: Any) -> np.random.Generator:
    """A secret seed is used whole, as a cipher's key."""
    if is_secret(*identity):
        return cryptographic_stream(whole_seed(*identity))
    return np.random.default_rng(derived_seed(*identity))

"""Finding images that show the same picture."""

import numpy as np

from bench.api import Array
from bench.plugins._phash import distances, phash

_RADIUS = 8
_LEAST_CORRELATION = 0.98


def near_duplicates(x: Array) -> tuple[Array, Array]:
    """Positions of each pair, both ways round. A table's columns share no scale, so it has none."""
    if x.ndim != 4:
        return np.arange(0), np.arange(0)
    hashes = phash(x)
    ones, others = [], []
    for row, bits in enumerate(row for block in distances(hashes, hashes) for row in block):
        # Hashes alone would join thousands of plain images that only share a layout.
        close = np.flatnonzero(bits <= _RADIUS)
        close = close[close != row]
        if len(close):
            same = close[_unit(x[close]) @ _unit(x[row, None])[0] >= _LEAST_CORRELATION].tolist()
            ones += [row] * len(same)
            others += same
    return np.array(ones, dtype=np.int64), np.array(others, dtype=np.int64)


def _unit(images: Array) -> Array:
    pixels = images.reshape(len(images), -1).astype(np.float32)
    pixels -= pixels.mean(axis=1, keepdims=True)
    return np.asarray(pixels / np.linalg.norm(pixels, axis=1, keepdims=True).clip(1e-6))

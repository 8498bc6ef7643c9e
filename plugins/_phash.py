"""`imagehash.phash` for a whole batch, bit for bit, and Hamming distances between hashes."""

from collections.abc import Iterator

import numpy as np
from PIL import Image
from scipy import fftpack

from bench.api import Array

_SIDE, _KEPT = 32, 8
_IMAGES_AT_ONCE = 128
_DISTANCES_AT_ONCE = 1 << 16


def phash(images: Array) -> Array:
    """One uint64 for each uint8 N×H×W×C image."""
    hashes = np.empty(len(images), dtype=np.uint64)
    for start in range(0, len(images), _IMAGES_AT_ONCE):
        grey = _grey(images[start : start + _IMAGES_AT_ONCE])
        # Pillow resizes rows first and rounds, then columns.
        small = _resize_rows(_resize_rows(grey).transpose(0, 2, 1)).transpose(0, 2, 1)
        # The same transform as imagehash: on flat images its rounding errors decide the bits.
        low = fftpack.dct(fftpack.dct(small, axis=1)[:, :_KEPT], axis=2)[:, :, :_KEPT].reshape(len(grey), -1)
        middle = np.sort(low, axis=1)[:, 31:33]
        bits = low > (middle[:, :1] + middle[:, 1:]) / 2
        hashes[start : start + len(grey)] = np.packbits(bits, axis=1).view(">u8")[:, 0]
    return hashes


def distances(queries: Array, index: Array) -> Iterator[Array]:
    """[queries, index] Hamming distances, a few queries at a time so that memory stays bounded."""
    step = max(1, _DISTANCES_AT_ONCE // len(index))
    for start in range(0, len(queries), step):
        yield np.bitwise_count(queries[start : start + step, None] ^ index)


def _grey(images: Array) -> Array:
    if images.shape[3] < 3:
        return images[..., 0]
    tall = Image.fromarray(np.ascontiguousarray(images[..., :3]).reshape(-1, images.shape[2], 3))
    return np.asarray(tall.convert("L")).reshape(images.shape[:3])


def _resize_rows(grey: Array) -> Array:
    count, height, width = grey.shape
    if width == _SIDE:
        return grey
    tall = Image.fromarray(np.ascontiguousarray(grey).reshape(count * height, width))
    resized = tall.resize((_SIDE, count * height), Image.Resampling.LANCZOS)
    return np.asarray(resized).reshape(count, height, _SIDE)

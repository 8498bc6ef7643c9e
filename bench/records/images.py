"""A user's images, in any layout and scale, as uint8 N×H×W×C, and back."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.api import Array, Rows, Schema
from bench.records.containers import as_array, count, in_container_of, taken
from bench.records.records import batches_of, fingerprints_of

_MOST_CHANNELS = 4
_SMALLEST_SIDE = 8


class ImageSchema(Schema):
    """A user's value is `darkest + step × pixel`, with one `darkest` and `step` for each channel.

    The user's images are read a few at a time, so only their 8-bit form is ever held whole.
    """

    def __init__(self, rows: Any) -> None:
        super().__init__()
        self._example = taken(rows, np.arange(1))
        self._first = as_array(self._example)
        lows = []
        highs = []
        are_whole = True
        self._fingerprints: set[int] = set()
        for images in self._in_batches(rows):
            channels = np.moveaxis(images, 3, 0)
            lows.append([channel.min() for channel in channels])
            highs.append([channel.max() for channel in channels])
            are_whole = are_whole and (images.dtype.kind != "f" or bool((images == np.rint(images)).all()))
            self._fingerprints.update(fingerprints_of(images).tolist())
        low = np.min(lows, axis=0).astype(np.float64)
        high = np.max(highs, axis=0).astype(np.float64)

        # The usual ranges keep their meaning. Any other, as of normalised images, is stretched to 0..255.
        self._darkest = np.zeros_like(low)
        if low.min() >= 0 and high.max() <= 1 and self._first.dtype.kind in "bf":
            self._step = np.full_like(low, 1 / 255)
        elif low.min() >= 0 and high.max() <= 255 and are_whole:
            self._step = np.ones_like(low)
        else:
            self._darkest = low
            self._step = np.where(high > low, (high - low) / 255, 1)

    def pixels(self, rows: Any) -> Array | None:
        """None unless the images are finite, and stay distinct in 8 bits."""
        if not np.isfinite([self._darkest, self._step]).all():
            return None
        pixels = np.empty((count(rows), *_channels_last(self._first).shape[1:]), dtype=np.uint8)
        start = 0
        for images in self._in_batches(rows):
            if images.dtype != np.uint8:
                images = np.rint((images.astype(np.float32) - self._darkest) / self._step).clip(0, 255)
            pixels[start : start + len(images)] = images
            start += len(images)
        return pixels if len(np.unique(fingerprints_of(pixels))) == len(self._fingerprints) else None

    def decode(self, queries: Rows) -> Any:
        dtype = self._first.dtype
        values = np.asarray(queries) if dtype == np.uint8 else self._darkest + self._step * queries
        if values.dtype.kind == "f" and dtype.kind != "f":
            values = np.rint(values)
        if self._first.ndim == 3:
            values = values[..., 0]
        elif self._first.shape[3] > _MOST_CHANNELS:
            values = np.moveaxis(values, 3, 1)
        return in_container_of(self._example, values.astype(dtype, order="C"))

    def _in_batches(self, rows: Any) -> Iterator[Array]:
        for positions in batches_of(np.arange(count(rows)), self._first.shape[1:]):
            yield _channels_last(as_array(taken(rows, positions)))


def look_like_images(rows: Array) -> bool:
    if rows.dtype.kind not in "buif":
        return False
    if rows.ndim == 4:
        return bool(min(rows.shape[1], rows.shape[3]) <= _MOST_CHANNELS)
    # A long and thin record is more likely a series.
    return rows.ndim == 3 and min(rows.shape[1:]) >= _SMALLEST_SIDE


def _channels_last(images: Array) -> Array:
    if images.ndim == 3:
        return images[..., None]
    return np.moveaxis(images, 1, 3) if images.shape[3] > _MOST_CHANNELS else images

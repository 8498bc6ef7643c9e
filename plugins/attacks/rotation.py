from collections.abc import Iterator

import numpy as np
from pydantic import Field

from bench.api import Array
from bench.plugins._papers import LABEL_ONLY
from bench.plugins.attacks._learned import LearnedFromLabels


class Rotation(LearnedFromLabels):
    """Members stay correctly classified when rotated a little each way."""

    paper = LABEL_ONLY

    angle: float = Field(default=4, gt=0, le=180)
    """In degrees. Corners are filled with zeros."""

    def variants(self, x: Array, rng: np.random.Generator) -> Iterator[Array]:
        yield rotated(x, self.angle)
        yield rotated(x, -self.angle)

    def queries_per_record(self) -> int:
        return 3


def rotated(x: Array, degrees: float) -> Array:
    """Bilinear rotation about the centre, with one set of weights for the whole batch."""
    height, width = x.shape[1:3]
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    down, across = np.mgrid[:height, :width] - np.array([height - 1, width - 1])[:, None, None] / 2
    row, column = cos * down + sin * across + (height - 1) / 2, cos * across - sin * down + (width - 1) / 2
    turned = np.zeros(x.shape, dtype=np.float32)
    for near_row in (np.floor(row), np.floor(row) + 1):
        for near_column in (np.floor(column), np.floor(column) + 1):
            inside = (near_row >= 0) & (near_row < height) & (near_column >= 0) & (near_column < width)
            weight = (1 - abs(row - near_row)) * (1 - abs(column - near_column)) * inside
            pixels = x[
                :, near_row.clip(0, height - 1).astype(int), near_column.clip(0, width - 1).astype(int)
            ]
            turned += pixels * weight[..., None].astype(np.float32)
    return turned

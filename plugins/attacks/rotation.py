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
    """N×H×W×C images turned anticlockwise about their centres, by bilinear interpolation, as float32."""
    from scipy.interpolate import RegularGridInterpolator

    # With the pixels' places first, every image and channel is interpolated at once.
    padded = np.pad(np.moveaxis(x, 0, 2), [(1, 1), (1, 1), (0, 0), (0, 0)]).astype(np.float32)
    down, across = (np.arange(size) - (size - 1) / 2 for size in padded.shape[:2])
    pixel_at = RegularGridInterpolator((down, across), padded, bounds_error=False, fill_value=0)
    places = np.stack(np.meshgrid(down[1:-1], across[1:-1], indexing="ij"), axis=-1)
    cosine = np.cos(np.radians(degrees))
    sine = np.sin(np.radians(degrees))
    turned = np.empty(x.shape, dtype=np.float32)
    # One row of pixels at a time, since the interpolation holds several copies in float64.
    for row, sources in enumerate(places @ np.array([[cosine, -sine], [sine, cosine]])):
        turned[:, row] = np.moveaxis(pixel_at(sources), 1, 0)
    return turned

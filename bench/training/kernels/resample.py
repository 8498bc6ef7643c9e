"""An affine resampling of each image, as `grid_sample` does it with repeated edges."""

import numpy as np
import torch
from numpy import float32, uint32
from torch import Tensor

from bench.api import Array
from bench.training.kernels import compiled


def resample(images: Tensor, matrices: Tensor, centres: Tensor) -> Tensor:
    """The images are at least 2×2 pixels, and the grid is `matrices @ centres`."""
    count, channels, _, width = images.shape
    moved = torch.empty_like(images, memory_format=torch.channels_last)
    source, target = (part.numpy().transpose(0, 2, 3, 1).reshape(count, -1) for part in (images, moved))
    _resample(source, matrices.numpy().reshape(count, 6), centres.numpy(), width, (0,) * channels, target)
    return moved


@compiled
def _resample(
    images: Array, moves: Array, centres: Array, width: int, channels: tuple[int, ...], out: Array
) -> None:
    """`channels` is a tuple so that the compiler knows its length."""
    across, down, depth = centres[0], centres[1], len(channels)
    height, line = len(across) // width, uint32(width * depth)
    corners, right, below = np.empty(len(across), uint32), np.empty_like(across), np.empty_like(across)
    for n in range(len(images)):
        image, to = images[n], out[n]
        xx, xy, x1, yx, yy, y1 = moves[n, 0], moves[n, 1], moves[n, 2], moves[n, 3], moves[n, 4], moves[n, 5]
        for p in range(len(across)):
            column, right[p] = _cell(xx * across[p] + xy * down[p] + x1, float32(width))
            row, below[p] = _cell(yx * across[p] + yy * down[p] + y1, float32(height))
            corners[p] = (row * np.int32(width) + column) * depth
        for p in range(len(across)):
            corner, u, v = corners[p], right[p], below[p]
            for channel in range(depth):
                upper = uint32(corner + channel)
                lower = uint32(upper + line)
                top = image[upper] + u * (image[uint32(upper + depth)] - image[upper])
                bottom = image[lower] + u * (image[uint32(lower + depth)] - image[lower])
                to[p * depth + channel] = top + v * (bottom - top)


@compiled
def _cell(coordinate: float32, side: float32) -> tuple[np.int32, float32]:
    """The pixel before a grid coordinate, and how far the coordinate lies towards the next."""
    place, last = ((coordinate + float32(1)) * side - float32(1)) * float32(0.5), side - float32(1)
    place = place if place > 0 else float32(0)
    place = place if place < last else last
    before = np.floor(place) if place < last else last - float32(1)
    return np.int32(before), place - before

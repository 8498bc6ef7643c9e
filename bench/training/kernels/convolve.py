"""A convolution and its gradients as sums of matrix products, none of which falls on padding.

Each position of a map is a matrix of images by channels, and each tap of the kernel is one of filters by
channels. A tap times an input position adds to an output position.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_input, conv2d_weight

from bench.api import Array
from bench.training.kernels import bits, empty_maps, needs_torch
from bench.training.kernels.products import add_products, interleave

Terms = tuple[Array, Array]


class Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: Any, padding: Any) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride, ctx.padding = stride, padding
        ctx.routes = routes = _routes(x.shape[2:], weight.shape[2:], stride, padding)
        y = empty_maps((len(x), len(weight), *routes.size))
        taps = np.ascontiguousarray(_matrices(weight).view(np.uint32).mT)
        add_products(_matrices(x).view(np.uint32), taps, *routes.to_outputs, _matrices(y))
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (gradient,), routes = ctx.saved_tensors, gradients, ctx.routes
        if needs_torch(gradient):
            by_x = conv2d_input(x.shape, weight, gradient, ctx.stride, ctx.padding)
            by_weight = conv2d_weight(x, weight.shape, gradient, ctx.stride, ctx.padding)
            return by_x, by_weight, None, None
        errors, by_x, by_weight = _matrices(gradient), empty_maps(x.shape), empty_maps(weight.shape)
        add_products(errors.view(np.uint32), _paired(_matrices(weight)), *routes.to_inputs, _matrices(by_x))
        add_products(_paired(errors).mT, _paired(_matrices(x)), *routes.to_taps, _matrices(by_weight))
        return by_x, by_weight, None, None


def _matrices(maps: Tensor) -> Array:
    values = bits(maps)
    return values.reshape(len(values), -1, values.shape[3]).swapaxes(0, 1)


def _paired(matrices: Array) -> Array:
    return np.asarray(interleave(matrices.swapaxes(0, 1)))


@dataclass(frozen=True)
class _Routes:
    size: tuple[int, ...]
    to_outputs: Terms
    to_inputs: Terms
    to_taps: Terms


@lru_cache(maxsize=64)
def _routes(size: torch.Size, kernel: torch.Size, stride: Any, padding: Any) -> _Routes:
    numbers = torch.arange(1, size.numel() + 1, dtype=torch.float64).view(1, *size)
    read = functional.unfold(numbers, kernel, padding=padding, stride=stride).long().numpy()
    taps, outputs = read.nonzero()
    inputs = read[taps, outputs] - 1
    sides = zip(size, kernel, stride, padding, strict=True)
    return _Routes(
        tuple((side + 2 * pad - span) // step + 1 for side, span, step, pad in sides),
        _terms(inputs, taps, outputs, read.shape[1]),
        _terms(outputs, taps, inputs, size.numel()),
        _terms(outputs, inputs, taps, len(read)),
    )


def _terms(left: Array, right: Array, sums: Array, count: int) -> Terms:
    order = sums.argsort(kind="stable")
    return np.stack([left, right], axis=1)[order], np.searchsorted(sums[order], np.arange(count + 1))

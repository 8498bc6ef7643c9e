"""BatchNorm in training and the ReLU after it, with no maps written between the two."""

import math
from typing import Any

import numpy as np
import torch
from numpy import float32, uint16, uint32
from torch import Tensor
from torch.nn import functional

from bench.api import Array
from bench.training.kernels import bits, compiled, empty_maps, needs_torch

_TABLE_WIDTH = 256  # the channels' constants are repeated to this width, which fills the vector unit


class NormThenRelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, norm: Any) -> Tensor:
        channels, values, y = norm.num_features, bits(x).ravel(), empty_maps(x.shape)
        table = np.empty((4, channels * math.ceil(_TABLE_WIDTH / channels)), np.float32)
        _forward(values, weight.numpy(), bias.numpy(), norm.eps, table, bits(y).ravel())

        count, mean, variance = len(values) // channels, norm.running_mean.numpy(), norm.running_var.numpy()
        mean += norm.momentum * (table[0, :channels] - mean)
        variance += norm.momentum * (table[1, :channels] * (count / (count - 1)) - variance)
        norm.num_batches_tracked.numpy()[...] += 1
        ctx.save_for_backward(x, weight, bias)
        ctx.table, ctx.eps = table, norm.eps
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, bias), (errors,) = ctx.saved_tensors, gradients
        if needs_torch(errors):
            return *_differentiable_gradients(errors, x, weight, bias, ctx.eps), None
        by_x = empty_maps(x.shape)
        by = np.empty((2, len(weight)), np.float32)
        _backward(bits(errors).ravel(), bits(x).ravel(), ctx.eps, ctx.table, bits(by_x).ravel(), by)
        return by_x, torch.from_numpy(by[0]), torch.from_numpy(by[1]), None


def _differentiable_gradients(errors: Tensor, x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Any:
    inputs = [part if part.requires_grad else part.detach().requires_grad_() for part in (x, weight, bias)]
    with torch.enable_grad():
        y = functional.batch_norm(inputs[0], None, None, inputs[1], inputs[2], training=True, eps=eps).relu()
    return torch.autograd.grad(y, inputs, errors, create_graph=torch.is_grad_enabled())


@compiled
def _widen(bits: uint16) -> float32:
    return uint32(uint32(bits) << 16).view(float32)


@compiled
def _narrow(value: float32) -> uint16:
    """To the nearest bfloat16, with ties to even."""
    bits = float32(value).view(uint32)
    return uint16(uint32(bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)


@compiled
def _forward(x: Array, weight: Array, bias: Array, eps: float, table: Array, out: Array) -> None:
    """BatchNorm, then ReLU. Fills `table` with the mean, the variance, and the scale and shift applied."""
    mean, variance, scale, shift = table[0], table[1], table[2], table[3]
    channels, width, count = len(weight), len(mean), len(x) // len(weight)
    # Measured from a sample and not from zero, a small variance survives a large mean.
    origin, sums, squares = mean, scale, shift
    for i in range(width):
        origin[i], sums[i], squares[i] = _widen(x[i % channels]), 0, 0
    for start in range(0, len(x), width):
        row = x[start : start + width]
        for i in range(len(row)):
            offset = _widen(row[i]) - origin[i]
            sums[i] += offset
            squares[i] += offset * offset

    for channel in range(channels):
        drift = _total(sums, channel, channels) / count
        centre = origin[channel] + drift
        square = max(_total(squares, channel, channels) / count - drift * drift, 0.0)
        gain = weight[channel] / math.sqrt(square + eps)
        for i in range(channel, width, channels):
            mean[i], variance[i], scale[i], shift[i] = centre, square, gain, bias[channel] - gain * centre

    for start in range(0, len(x), width):
        row, to = x[start : start + width], out[start : start + width]
        for i in range(len(row)):
            value = _widen(row[i]) * scale[i] + shift[i]
            to[i] = _narrow(float32(0) if value <= 0 else value)


@compiled
def _backward(errors: Array, x: Array, eps: float, table: Array, by_x: Array, by: Array) -> None:
    """The gradients of `_forward`. The rows of `by` get those of the weight and of the bias."""
    mean, variance, scale, shift = table[0], table[1], table[2], table[3]
    channels, width, count = by.shape[1], len(mean), len(x) // by.shape[1]
    sums, products = np.zeros(width, float32), np.zeros(width, float32)
    for start in range(0, len(x), width):
        row, above = x[start : start + width], errors[start : start + width]
        for i in range(len(row)):
            value, error = _widen(row[i]), _widen(above[i])
            error = float32(0) if value * scale[i] + shift[i] <= 0 else error
            sums[i] += error
            products[i] += error * (value - mean[i])

    slope, level = products, sums
    for channel in range(channels):
        spread, gain = math.sqrt(variance[channel] + eps), scale[channel] / count
        by_weight, by_bias = _total(products, channel, channels) / spread, _total(sums, channel, channels)
        by[0, channel], by[1, channel], rate = by_weight, by_bias, -gain * by_weight / spread
        for i in range(channel, width, channels):
            slope[i], level[i] = rate, -gain * by_bias - rate * mean[channel]

    for start in range(0, len(x), width):
        row, above, to = x[start : start + width], errors[start : start + width], by_x[start : start + width]
        for i in range(len(row)):
            value, error = _widen(row[i]), _widen(above[i])
            error = float32(0) if value * scale[i] + shift[i] <= 0 else error
            to[i] = _narrow(error * scale[i] + (value * slope[i] + level[i]))


@compiled
def _total(parts: Array, channel: int, channels: int) -> float:
    total = 0.0
    for i in range(channel, len(parts), channels):
        total += parts[i]
    return total

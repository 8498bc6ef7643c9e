"""Small classifiers, trained side by side. One at a time, nearly all their time is overhead."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from bench.api import Array

_EPOCHS, _BATCH, _RATE = 25, 200, 0.01

Layers = list[tuple[Array, Array]]
"""Each layer's weights and biases, with one network to each place on the first axis."""


def fit_each(
    hidden: Sequence[int], penalties: Array, x: Array, y: Array, rows: Array, rng: np.random.Generator
) -> Layers:
    """With Adam, a ReLU network for each L2 penalty, on its own line of `rows`."""
    x, y = x.astype(np.float32), y.astype(np.float32)
    layers = _initial((x.shape[1], *hidden, 1), len(penalties), rng)
    values = list(itertools.chain(*layers))
    moments = [(np.zeros_like(each), np.zeros_like(each)) for each in values]
    steps = math.ceil(rows.shape[1] / _BATCH)
    epochs = (np.array_split(rng.permuted(rows, axis=1), steps, axis=1) for _ in range(_EPOCHS))
    for step, batch in enumerate(itertools.chain.from_iterable(epochs), 1):
        rate = _RATE * math.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        found = itertools.chain(*gradients(layers, penalties, x[batch], y[batch]))
        for value, gradient, (mean, square) in zip(values, found, moments, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            value -= rate * mean / (np.sqrt(square) + 1e-8)
    return layers


def logits_of(layers: Layers, x: Array) -> Array:
    """[networks, rows]."""
    return _activations(layers, x.astype(np.float32))[-1][..., 0].astype(np.float64)


def gradients(layers: Layers, penalties: Array, x: Array, y: Array) -> Layers:
    """Of the summed log loss plus penalty·|weights|²/2, divided by the rows."""
    *inputs, logits = _activations(layers, x)
    error = ((1 + np.tanh(logits / 2)) / 2 - y[..., None]) / y.shape[1]
    decay = (penalties / y.shape[1]).astype(x.dtype)[:, None, None]
    found: Layers = []
    for (weights, _), given in zip(layers[::-1], inputs[::-1], strict=True):
        found.insert(0, (given.mT @ error + decay * weights, np.ones_like(y[:, None]) @ error))
        if given is not x:
            back = error * weights.mT if error.shape[2] == 1 else error @ weights.mT
            error = back * (given > 0)
    return found


def _initial(sizes: Sequence[int], count: int, rng: np.random.Generator) -> Layers:
    def glorot(inputs: int, outputs: int, rows: int) -> Array:
        bound = math.sqrt(6 / (inputs + outputs))
        return rng.uniform(-bound, bound, (count, rows, outputs)).astype(np.float32)

    return [(glorot(*pair, pair[0]), glorot(*pair, 1)) for pair in itertools.pairwise(sizes)]


def _activations(layers: Layers, x: Array) -> list[Array]:
    found = [x]
    for depth, (weights, biases) in enumerate(layers, 1):
        output = found[-1] @ weights + biases
        found.append(output if depth == len(layers) else np.maximum(output, 0, out=output))
    return found

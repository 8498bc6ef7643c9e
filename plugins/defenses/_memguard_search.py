"""MemGuard's membership classifier, and phase I: the search for noise that it cannot see through."""

import hashlib
import itertools

import numpy as np
import torch
from scipy.special import softmax
from torch import nn
from torch.nn import functional

from bench.api import Array

Classifier = list[list[Array]]
"""The weight and bias of each layer."""

_HIDDEN = (256, 128, 64)
_STEP, _MOST_STEPS = 0.1, 300
_PROGRESS = 0.999
_LABEL_WEIGHT = 10
_DISTORTION_WEIGHTS = (10.0 ** np.arange(-1, 6)).astype(np.float32)
_UNDECIDED = 4e-5  # a logit this small is a probability within 1e-5 of a half
_BATCHES_REMEMBERED = 128
_recent: dict[tuple[int, bytes], Array] = {}


def fit_classifier(members: Array, others: Array, epochs: int, rng: np.random.Generator) -> Classifier:
    """Tell members from non-members by their sorted probabilities."""
    x = torch.tensor(np.sort(np.concatenate([members, others]), axis=1), dtype=torch.float32)
    y = (torch.arange(len(x)) < len(members)).float()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        layers = [nn.Linear(*sizes) for sizes in itertools.pairwise((x.shape[1], *_HIDDEN, 1))]
        network = nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))[:-1]
        optimizer = torch.optim.Adam(network.parameters(), 1e-3, fused=True)
        for epoch in range(epochs):
            optimizer.param_groups[0]["lr"] = 1e-3 * (1 - epoch / epochs)
            for batch in torch.randperm(len(x)).split(64):
                optimizer.zero_grad()
                functional.binary_cross_entropy_with_logits(network(x[batch])[:, 0], y[batch]).backward()
                optimizer.step()
    trained = [[layer.weight.detach().numpy(), layer.bias.detach().numpy()] for layer in layers]
    return without_idle_units(trained, x.numpy())


def without_idle_units(classifier: Classifier, x: Array) -> Classifier:
    """The same on these rows. About half of its units never fire, and the search would pay for them."""
    kept, firing = [], np.ones(x.shape[1], dtype=bool)
    for weight, bias in classifier[:-1]:
        x = np.maximum(x @ weight.T + bias, 0)
        weight, firing = weight[:, firing], x.any(axis=0)
        kept.append([weight[firing], bias[firing]])
    weight, bias = classifier[-1]
    return [*kept, [weight[:, firing], bias]]


def membership_logit(classifier: Classifier, probs: Array) -> Array:
    return _logit_and_gradient(classifier, np.sort(probs, axis=1).T.astype(np.float32))[0]


def mislead(classifier: Classifier, logits: Array, patience: int) -> Array:
    """The least-distorted logits found that keep the label and cross the classifier's boundary."""
    # The search is slow, and most attacks begin by asking about the same candidates.
    arrays = (logits, *itertools.chain(*classifier))
    key = patience, hashlib.sha256(b"".join(array.tobytes() for array in arrays)).digest()
    if key not in _recent:
        if len(_recent) >= _BATCHES_REMEMBERED:
            del _recent[next(iter(_recent))]
        _recent[key] = _mislead(classifier, logits, patience)
    return _recent[key].copy()


def _mislead(classifier: Classifier, logits: Array, patience: int) -> Array:
    order = np.argsort(logits, axis=1, kind="stable")
    ordered = np.take_along_axis(logits, order, axis=1)
    verdict = membership_logit(classifier, softmax(logits, axis=1))
    rows = np.flatnonzero(np.abs(verdict) > _UNDECIDED)
    found, crossed = _search(
        classifier, ordered[rows].T.astype(np.float32, "C"), np.sign(verdict[rows]), patience
    )
    ordered[rows[crossed]] = found.T[crossed]
    return np.take_along_axis(ordered, np.argsort(order, axis=1), axis=1)


def _search(classifier: Classifier, start: Array, side: Array, patience: int) -> tuple[Array, Array]:
    """Descend |h| + 10·(label violation) + weight·(L1 distortion) on sorted logits, one column to a query.

    A query that crosses starts again with the next weight. It stops at its first failure, and keeps its
    last success. None waits for another, so that the slowest of each round do not add up.
    """
    found, crossed, queries = start.copy(), np.zeros(len(side), dtype=bool), np.arange(len(side))
    logits, original = start, softmax(start, axis=0)
    turn, steps, stalled = np.zeros((3, len(side)), dtype=np.int32)
    nearest = np.full(len(side), np.inf, dtype=np.float32)
    while len(queries):
        distance, overtaken, stepped = _step(classifier, logits, original, side, _DISTORTION_WEIGHTS[turn])
        nearer = distance < nearest * _PROGRESS
        nearest, stalled, steps = np.where(nearer, distance, nearest), (stalled + 1) * ~nearer, steps + 1
        if len(done := np.flatnonzero(~overtaken & (distance <= 0))):
            found[:, queries[done]], crossed[queries[done]] = logits[:, done], True
            stepped[:, done], nearest[done], steps[done], stalled[done] = (
                start[:, queries[done]],
                np.inf,
                0,
                0,
            )
            turn[done] += 1
        # The first search decides whether a query gets noise at all. The others only shrink it.
        going = (
            (turn < len(_DISTORTION_WEIGHTS)) & (steps <= _MOST_STEPS) & ((stalled <= patience) | (turn == 0))
        )
        logits = stepped
        if not going.all():
            queries, logits, original, side, nearest, turn, steps, stalled = (
                values.compress(going, axis=-1)
                for values in (queries, logits, original, side, nearest, turn, steps, stalled)
            )
    return found, crossed


def _step(
    classifier: Classifier, logits: Array, original: Array, side: Array, weight: Array
) -> tuple[Array, Array, Array]:
    """How far each query is from the boundary, whether it has lost its label, and where it goes next."""
    rival = logits[:-1].max(axis=0)
    probs = np.exp(logits - np.maximum(rival, logits[-1]))
    probs /= probs.sum(axis=0)
    verdict, slope = _logit_and_gradient(classifier, probs)
    by_probs = slope * np.sign(verdict) + weight * np.sign(probs - original)
    # In float64, because the gradient of a saturated softmax underflows when squared.
    gradient = (probs * (by_probs - (by_probs * probs).sum(axis=0))).astype(np.float64)
    if len(lost := np.flatnonzero(overtaken := rival >= logits[-1])):
        gradient[logits[:-1, lost].argmax(axis=0), lost] += _LABEL_WEIGHT
        gradient[-1, lost] -= _LABEL_WEIGHT
    gradient *= _STEP / np.sqrt(np.einsum("ij,ij->j", gradient, gradient)).clip(1e-300)
    return verdict * side, overtaken, logits - gradient.astype(np.float32)


def _logit_and_gradient(classifier: Classifier, probs: Array) -> tuple[Array, Array]:
    """Of [classes, queries]. By hand: autograd's overhead would dominate thousands of small steps."""
    hidden, firing = probs, []
    for weight, bias in classifier[:-1]:
        hidden = weight @ hidden
        hidden += bias[:, None]
        firing.append(hidden > 0)
        np.maximum(hidden, 0, out=hidden)
    weight, bias = classifier[-1]
    logit, gradient = (weight @ hidden + bias)[0], weight.T
    for (weight, _), fired in zip(classifier[-2::-1], firing[::-1], strict=True):
        gradient = weight.T @ (gradient * fired)
    return logit, gradient

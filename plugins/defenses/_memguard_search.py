"""MemGuard's membership classifier, and phase I: the search for noise that it cannot see through."""

import hashlib
import itertools

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn
from torch.nn import functional

from bench.api import Array

Classifier = list[list[Array]]
"""The weight and bias of each layer."""

_HIDDEN = (256, 128, 64)
_STEP, _MOST_STEPS = 0.1, 300
_PROGRESS = 0.999
_LABEL_WEIGHT = 10
_DISTORTION_WEIGHTS = [10.0**power for power in range(-1, 6)]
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
    return [[layer.weight.detach().numpy(), layer.bias.detach().numpy()] for layer in layers]


def membership_logit(classifier: Classifier, probs: Array) -> Array:
    ordered = torch.tensor(np.sort(probs, axis=1), dtype=torch.float32)
    return _logit_and_gradient(_as_tensors(classifier), ordered)[0].numpy()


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
    layers = _as_tensors(classifier)
    order = np.argsort(logits, axis=1, kind="stable")
    ordered = np.take_along_axis(logits, order, axis=1)
    start = torch.tensor(ordered, dtype=torch.float32)
    verdict = torch.tensor(membership_logit(classifier, softmax(logits, axis=1)))

    rows = (verdict.abs() > _UNDECIDED).nonzero()[:, 0]
    for weight in _DISTORTION_WEIGHTS:
        # The first search decides whether a row gets noise at all. The others only shrink it.
        allowed = _MOST_STEPS if weight == _DISTORTION_WEIGHTS[0] else patience
        found, crossed = _search(layers, start[rows], verdict[rows].sign(), weight, allowed)
        rows = rows[crossed]  # a row stops at its first failure, and keeps its last success
        ordered[rows.numpy()] = found[crossed].numpy()
    return np.take_along_axis(ordered, np.argsort(order, axis=1), axis=1)


def _search(
    layers: list[list[Tensor]], start: Tensor, side: Tensor, weight: float, patience: int
) -> tuple[Tensor, Tensor]:
    """Descend |h| + 10·(label violation) + weight·(L1 distortion) on sorted logits, for all rows at once."""
    found, crossed = start.clone(), torch.zeros(len(start), dtype=torch.bool)
    rows, logits, original = torch.arange(len(start)), start, start.softmax(dim=1)
    nearest, stalled = torch.full((len(start),), torch.inf), torch.zeros(len(start))
    for _ in range(_MOST_STEPS + 1):
        if not len(rows):
            break
        probs = logits.softmax(dim=1)
        verdict, slope = _logit_and_gradient(layers, probs)
        rival_logit, rival = logits[:, :-1].max(dim=1)
        overtaken = rival_logit >= logits[:, -1]
        done = ~overtaken & (verdict * side <= 0)
        nearer = verdict * side < nearest * _PROGRESS
        nearest, stalled = torch.where(nearer, verdict * side, nearest), (stalled + 1) * ~nearer

        by_probs = slope * verdict.sign()[:, None] + weight * (probs - original).sign()
        gradient = probs * (by_probs - (by_probs * probs).sum(dim=1, keepdim=True))
        gradient.scatter_add_(1, rival[:, None], _LABEL_WEIGHT * overtaken[:, None].float())
        gradient[:, -1] -= _LABEL_WEIGHT * overtaken
        # In float64, because the gradient of a saturated softmax underflows when squared.
        stepped = logits - _STEP * functional.normalize(gradient.double(), dim=1, eps=1e-300).float()
        if not (going := ~done & (stalled <= patience)).all():
            found[rows[done]], crossed[rows[done]] = logits[done], True
            rows, stepped, original, side, nearest, stalled = (
                values[going] for values in (rows, stepped, original, side, nearest, stalled)
            )
        logits = stepped
    return found, crossed


def _logit_and_gradient(layers: list[list[Tensor]], probs: Tensor) -> tuple[Tensor, Tensor]:
    """By hand: autograd's overhead would dominate thousands of small steps."""
    activations = [probs]
    for weight, bias in layers[:-1]:
        activations.append(torch.addmm(bias, activations[-1], weight.T).relu_())
    gradient, bias = layers[-1]
    logit = torch.addmm(bias, activations[-1], gradient.T)[:, 0]
    for (weight, _), output in zip(layers[-2::-1], activations[:0:-1], strict=True):
        gradient = output.sign_().mul_(gradient) @ weight
    return logit, gradient


def _as_tensors(classifier: Classifier) -> list[list[Tensor]]:
    return [[torch.tensor(array) for array in layer] for layer in classifier]

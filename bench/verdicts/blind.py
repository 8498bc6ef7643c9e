"""The blind check: can members be told from non-members without the model?

After Das, Zhang and Tramèr, Blind Baselines Beat Membership Inference Attacks, 2024.
"""

import math
import warnings
from collections.abc import Iterator
from statistics import NormalDist
from typing import Any

import numpy as np

from bench import metrics
from bench.api import Array
from bench.api.shrinkage import ridge_left_out
from bench.metrics.intervals import auc_spread

_LEVEL, _TRIES = 0.01, 4
BAR = NormalDist().inv_cdf(1 - _LEVEL / _TRIES)
"""Sides drawn at random pass this `blind_z` one time in a hundred."""
_FOLDS, _COMPONENTS = 4, 48
_FEWEST_ROWS, _MOST_VALUES = 5000, 1_000_000


def blind_check(x: Array, y: Array, member: Array) -> dict[str, float]:
    """The best of a few classifiers of (x, y), each scored on rows that it was not fitted on."""
    if min(member.sum(), (~member).sum()) < 2 * _FOLDS:
        return {}
    rng = np.random.default_rng(0)
    most = max(_FEWEST_ROWS, _MOST_VALUES // (math.prod(x.shape[1:]) + int(y.max()) + 1))
    sides = [rng.permutation(np.flatnonzero(side))[:most] for side in (member, ~member)]
    rows, fold = np.concatenate(sides), np.concatenate([np.arange(len(side)) % _FOLDS for side in sides])
    member = member[rows]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about convergence and rare classes
        scores = list(_scores(_features(x[rows]), y[rows], member, fold))
    spread = auc_spread(len(sides[0]), len(sides[1]))
    rocs = [metrics.Roc.of(score, member) for score, _ in scores]
    # Folds that learn from one another err together, which can double the variance.
    z = max(
        (roc.auc - 0.5) / spread / math.sqrt(1 + fitted)
        for roc, (_, fitted) in zip(rocs, scores, strict=True)
    )
    best = int(np.argmax([roc.auc for roc in rocs]))
    low, high = metrics.auc_interval(scores[best][0], member)
    tpr_high = max(metrics.tpr_interval(roc, 0.01, split_ties=True)[1] for roc in rocs)
    figures = {"z": z, "auc": rocs[best].auc, "auc_low": low, "auc_high": high, "tpr_high": tpr_high}
    return {f"blind_{name}": float(value) for name, value in figures.items()}


def _features(x: Array) -> Array:
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import scale

    flat = x.reshape(len(x), -1).astype(np.float32)
    if not flat.size:
        return flat
    if x.ndim == 2 and flat.shape[1] <= 10 * _COMPONENTS:
        return np.asarray(scale(flat))
    components = PCA(min(_COMPONENTS, *flat.shape), random_state=0).fit_transform(flat)
    # Brightness, contrast and sharpness are what differ between two sources of images.
    texture = [flat.mean(axis=1), flat.std(axis=1), np.abs(np.diff(flat, 1 + (x.ndim == 4))).mean(axis=1)]
    return np.asarray(scale(np.column_stack([components, *texture])))


def _scores(x: Array, y: Array, member: Array, fold: Array) -> Iterator[tuple[Array, bool]]:
    """Each with whether it was fitted to membership."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.linear_model import LogisticRegression

    def held_out(classifier: Any, features: Array) -> Array:
        score = np.zeros(len(y))
        for own in (fold == index for index in range(_FOLDS)):
            score[own] = classifier.fit(features[~own], member[~own]).decision_function(features[own])
        return score

    classes = np.unique(y, return_inverse=True)[1]
    indicators = classes[:, None] == np.argsort(-np.bincount(classes), kind="stable")[:200]
    yield held_out(LogisticRegression(C=0.1), np.column_stack([x, indicators])), True
    if x.shape[1]:
        # An attack mostly sees how easy a row is, so the check must see that too.
        ease = _ease(x, classes)
        yield from ((sign * ease, False) for sign in (1, -1))
        trees = HistGradientBoostingClassifier(max_iter=40, max_depth=4, early_stopping=False, random_state=0)
        yield held_out(trees, np.column_stack([x, classes, ease])), True


def _ease(x: Array, classes: Array) -> Array:
    """How far a ridge classifier, fitted on all the other rows, puts each row's class above the rest."""
    design, own = np.column_stack([x, np.ones(len(x))]), classes[:, None] == np.arange(classes.max() + 1)
    predicted = ridge_left_out(design, own, design.shape[1])
    return np.asarray(predicted[own] - np.where(own, -1, predicted).max(axis=1))

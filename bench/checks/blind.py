"""The blind check: can members be told from non-members without the model?

After Das, Zhang and Tramèr, Blind Baselines Beat Membership Inference Attacks, 2024.
"""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from bench import metrics
from bench.api import Array, Samples, logistic_regression, on_one_core
from bench.calibration.shrinkage import ridge_left_out
from bench.cores import side_by_side
from bench.metrics.columns import GATE_FPR
from bench.metrics.intervals import auc_spread

_FALSE_ALARM_RATE = 0.01
_CLASSIFIERS = 4
SHIFTED_ABOVE_Z = NormalDist().inv_cdf(1 - _FALSE_ALARM_RATE / _CLASSIFIERS)
"""Sides that were drawn at random exceed this one time in a hundred."""

_FOLDS = 4
_COMPONENTS = 48
_MOST_INDICATORS = 200
_FEWEST_ROWS = 5000
_MOST_VALUES = 1_000_000
_MOST_ROWS_OF_A_PERSON = 20


@dataclass(frozen=True)
class BlindCheck:
    """How well the best classifier that never sees the model tells the sides apart."""

    z: float
    """Its distance from chance, in standard deviations."""
    auc: float
    auc_low: float
    auc_high: float
    tpr_high: float


@dataclass(frozen=True, eq=False)
class _Examples:
    """What is known of each record or person without the model."""

    features: Array
    class_indicators: Array
    class_number: Array
    ease: Array | None
    """None without features."""
    row_count: Array


@dataclass(frozen=True, eq=False)
class _BlindScores:
    score: Array
    is_cross_fitted: bool


def blind_check(rows: Samples, member: Array, words: Any = None) -> BlindCheck | None:
    """Tries a few classifiers of the inputs, labels and groups. None if a side has too few records.

    A person is one example: the mean of their rows, and how many they have. For texts, `words` is a sparse
    matrix with a row for each.
    """
    unit = rows.unit_numbers()
    member = np.bincount(unit, member) > 0
    if min(member.sum(), (~member).sum()) < 2 * _FOLDS:
        return None
    rng = np.random.default_rng(0)
    most_units = max(_FEWEST_ROWS, _MOST_VALUES // (math.prod(rows.x.shape[1:]) + int(rows.y.max()) + 1))
    sides = [rng.permutation(np.flatnonzero(side))[:most_units] for side in (member, ~member)]
    chosen = np.concatenate(sides)
    fold = np.concatenate([np.arange(len(side)) % _FOLDS for side in sides])
    member = member[chosen]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about convergence and rare classes
        attempts = list(_blind_scores(_examples(rows, unit, chosen), member, fold))
        if words is not None:
            attempts.append(_from_words(words, unit, chosen, member, fold))

    rocs = [metrics.Roc.of(attempt.score, member) for attempt in attempts]
    spread = auc_spread(len(sides[0]), len(sides[1]))
    # Folds that learn from one another err together, which can double the variance.
    spreads = [spread * math.sqrt(2) if attempt.is_cross_fitted else spread for attempt in attempts]
    best = int(np.argmax([roc.auc for roc in rocs]))
    auc_low, auc_high = metrics.auc_interval(attempts[best].score, member)
    return BlindCheck(
        z=max((roc.auc - 0.5) / own_spread for roc, own_spread in zip(rocs, spreads, strict=True)),
        auc=rocs[best].auc,
        auc_low=auc_low,
        auc_high=auc_high,
        tpr_high=max(metrics.tpr_interval(roc, GATE_FPR, split_ties=True)[1] for roc in rocs),
    )


def _examples(rows: Samples, unit: Array, chosen: Array) -> _Examples:
    """One for each chosen unit, in that order."""
    place = pd.Series(pd.Index(chosen).get_indexer(pd.Index(unit)))
    place = place[(place >= 0) & (place.groupby(unit).cumcount() < _MOST_ROWS_OF_A_PERSON)]
    place = place.sort_values(kind="stable")
    rows = rows[place.index.to_numpy()]
    starts = np.searchsorted(place, np.arange(len(chosen)))

    def mean_of_each(values: Array) -> Array:
        if len(values) == len(chosen):
            return values
        return np.asarray((np.add.reduceat(values, starts, dtype=float).T / np.bincount(place)).T)

    group_indicators = [] if rows.groups is None else [_indicators(column) for column in rows.groups.T]
    x = np.hstack([_features(rows.x), *group_indicators])
    classes = np.unique(rows.y, return_inverse=True)[1]
    return _Examples(
        features=mean_of_each(x),
        class_indicators=mean_of_each(_indicators(rows.y)),
        class_number=mean_of_each(classes),
        ease=mean_of_each(_ease(x, classes)) if x.shape[1] else None,
        row_count=np.bincount(unit)[chosen],
    )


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
    sharpness = np.abs(np.diff(flat, 2 if x.ndim == 4 else 1)).mean(axis=1)
    return np.asarray(scale(np.column_stack([components, flat.mean(axis=1), flat.std(axis=1), sharpness])))


def _indicators(values: Array) -> Array:
    """One column of 0 and 1 for each of the commonest values."""
    codes = np.unique(values, return_inverse=True)[1]
    commonest = np.argsort(-np.bincount(codes), kind="stable")[:_MOST_INDICATORS]
    return np.asarray(codes[:, None] == commonest)


def _cross_fitted(classifier: Any, features: Any, member: Array, fold: Array) -> _BlindScores:
    from sklearn.base import clone

    def scores_of(held_out: Array) -> Array:
        with on_one_core():
            fitted = clone(classifier).fit(features[~held_out], member[~held_out])
            return np.asarray(fitted.decision_function(features[held_out]))

    folds = [fold == index for index in range(_FOLDS)]
    score = np.zeros(len(member))
    for held_out, own in zip(folds, side_by_side(scores_of, folds), strict=True):
        score[held_out] = own
    return _BlindScores(score, is_cross_fitted=True)


def _from_words(words: Any, unit: Array, chosen: Array, member: Array, fold: Array) -> _BlindScores:
    from scipy.sparse import csr_matrix
    from sklearn.preprocessing import normalize

    rows_of_units = csr_matrix((np.ones(len(unit)), (unit, np.arange(len(unit)))))
    of_units = normalize(rows_of_units[chosen] @ words)
    in_use = of_units[:, of_units.getnnz(axis=0) > 0]
    return _cross_fitted(logistic_regression(1 / 3), in_use, member, fold)


def _blind_scores(examples: _Examples, member: Array, fold: Array) -> Iterator[_BlindScores]:
    from sklearn.ensemble import HistGradientBoostingClassifier

    def cross_fitted(classifier: Any, features: Array) -> _BlindScores:
        return _cross_fitted(classifier, features, member, fold)

    x = examples.features
    if np.ptp(examples.row_count):
        yield _BlindScores(examples.row_count, is_cross_fitted=False)
        yield _BlindScores(-examples.row_count, is_cross_fitted=False)
        x = np.column_stack([x, np.log(examples.row_count)])
    yield cross_fitted(logistic_regression(10), np.column_stack([x, examples.class_indicators]))
    if examples.ease is not None:
        # An attack mostly sees how easy a row is, so the check must see that too.
        yield _BlindScores(examples.ease, is_cross_fitted=False)
        yield _BlindScores(-examples.ease, is_cross_fitted=False)
        trees = HistGradientBoostingClassifier(
            max_iter=20, learning_rate=0.2, max_depth=4, early_stopping=False, random_state=0
        )
        yield cross_fitted(trees, np.column_stack([x, examples.class_number, examples.ease]))


def _ease(x: Array, classes: Array) -> Array:
    """How far a ridge classifier, fitted on all the other rows, puts each row's class above the rest."""
    design = np.column_stack([x, np.ones(len(x))])
    is_own_class = classes[:, None] == np.arange(classes.max() + 1)
    predicted = ridge_left_out(design, is_own_class, design.shape[1])
    return np.asarray(predicted[is_own_class] - np.where(is_own_class, -1, predicted).max(axis=1))

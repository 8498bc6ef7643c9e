"""Platt's scaling of each class's log-odds, which turns a model's probabilities into true risks.

It is fitted to a histogram, so that noise on that one table makes it private.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, softmax

from bench.api import Array

_WIDEST_LOG_ODDS = 200
_FINE_STEP = 0.05
_COARSE_STEP = 0.45  # every bin gets noise, so a private histogram has few
_OCCUPIED_ABOVE_Z = 2.5
_ITERATIONS = 60
_LEAST_SLOPE = 1e-4
_SPREAD_OF_THE_SLOPE = 0.5
_SPREAD_OF_THE_SHARED_OFFSET = 2
_SPREAD_OF_A_CLASS_OFFSET = 0.3


@dataclass(frozen=True)
class Recalibration:
    """Saved defenses store these fields by name."""

    slope: float
    offsets: list[float]
    """For each class."""
    smoothing: float
    """Added to every probability first. A forest's 0 means "none of a few trees", and not "never"."""

    def __call__(self, probs: Array) -> Array:
        log_odds = self.slope * _log_odds(probs, self.smoothing) + self.offsets
        return np.asarray(softmax(log_expit(log_odds), axis=1))

    @classmethod
    def fit(
        cls,
        probs: Array,
        y: Array,
        smoothing: float,
        *,
        weights: Array | None = None,
        noise: float = 0,
        rng: np.random.Generator | None = None,
    ) -> "Recalibration":
        """With `noise`, it is a Gaussian mechanism of that deviation, and adding a row has sensitivity 1."""
        has_two_classes = probs.shape[1] == 2
        classes = [1] if has_two_classes else range(probs.shape[1])
        step = _COARSE_STEP if noise else _FINE_STEP
        reach = round(math.asinh(_WIDEST_LOG_ODDS) / step)
        centres = np.sinh(step * np.arange(-reach, reach + 1))
        bins = np.searchsorted((centres[1:] + centres[:-1]) / 2, _log_odds(probs, smoothing))
        # [classes, bins, whether it is the row's class]. A row is in one cell for each class.
        counts = np.array(
            [np.bincount(2 * bins[:, each] + (y == each), weights, 2 * len(centres)) for each in classes],
            dtype=float,
        ).reshape(len(classes), len(centres), 2)
        # Half of μ² goes to the bins, and half to the classes' sizes, which decide the mean risk.
        deviation = noise * math.sqrt(2 * len(classes))
        if rng is not None and noise:
            sizes = counts[..., 1].sum(axis=1) + rng.normal(0, noise * math.sqrt(2), len(classes))
            counts = _agreeing_with(sizes, counts + rng.normal(0, deviation, counts.shape), deviation)
        slope, *offsets = _fitted_line(counts, centres, deviation).tolist()
        return cls(slope, [-offsets[0], offsets[0]] if has_two_classes else offsets, smoothing)


def _log_odds(probs: Array, smoothing: float) -> Array:
    smoothed = probs + smoothing
    others = smoothed.sum(axis=1, keepdims=True) - smoothed
    # That difference would round to 0 for a sure class.
    is_top = smoothed.argmax(axis=1)[:, None] == np.arange(probs.shape[1])
    others[is_top] = smoothed.sum(axis=1, where=~is_top)
    return np.asarray((np.log(smoothed) - np.log(others)).clip(-_WIDEST_LOG_ODDS, _WIDEST_LOG_ODDS))


def _agreeing_with(sizes: Array, counts: Array, deviation: float) -> Array:
    """Bins that hold only noise are emptied, and the others are moved towards each class's own noisy size."""
    is_occupied = counts.sum(axis=2) > _OCCUPIED_ABOVE_Z * math.sqrt(2) * deviation
    counts = counts * is_occupied[..., None]
    missing = sizes - counts[..., 1].sum(axis=1)
    counts[..., 1] += is_occupied * (missing / (is_occupied.sum(axis=1) + 1 / len(counts)))[:, None]
    return np.asarray(counts)


def _fitted_line(counts: Array, centres: Array, deviation: float) -> Array:
    """The slope and then each offset, by Fisher scoring. Where the counts say little, nothing changes."""
    classes = len(counts)
    totals = counts.sum(axis=2)
    covariance = np.zeros((1 + classes, 1 + classes))
    covariance[0, 0] = _SPREAD_OF_THE_SLOPE**2
    covariance[1:, 1:] = _SPREAD_OF_THE_SHARED_OFFSET**2 + _SPREAD_OF_A_CLASS_OFFSET**2 * np.eye(classes)
    precision = np.linalg.inv(covariance)
    unchanged = np.r_[1.0, np.zeros(classes)]
    line = unchanged / 10  # from here, no bin starts out saturated
    for _ in range(_ITERATIONS):
        risk = expit(line[0] * centres + line[1:, None])
        by_chance = totals.clip(0) * risk * (1 - risk)
        by_noise = deviation**2 * (risk**2 + (1 - risk) ** 2)
        trust = (totals > 0) * (by_chance + 1e-300) / (by_chance + by_noise + 1e-300)
        residuals = trust * (counts[..., 1] - totals * risk)
        information = trust * by_chance
        gradient = np.r_[(residuals @ centres).sum(), residuals.sum(axis=1)] - precision @ (line - unchanged)
        curvature = np.diag(np.r_[(information @ centres**2).sum(), information.sum(axis=1)])
        curvature[0, 1:] = curvature[1:, 0] = information @ centres
        move = np.linalg.solve(curvature + precision, gradient)
        line += move / max(2, np.abs(move[1:]).max(), 2 * abs(move[0]) / line[0])
        line[0] = max(_LEAST_SLOPE, line[0])
    return np.asarray(line)

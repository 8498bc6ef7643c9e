"""What one model's signals say about each record, when they are compared with the references'."""

from dataclasses import dataclass

import numpy as np

from bench.api import Array
from bench.calibration.membership import other_rounds, round_size, side_means_by_round
from bench.calibration.shrinkage import aligned

_LARGEST_LOG_RATIO = 8


@dataclass(frozen=True, eq=False)
class Features:
    """Each has one row for each record."""

    scores: Array
    """Columns that rise with membership. The first is the best one to use alone."""
    details: Array
    """Columns with no fixed direction, which only trees can use."""

    @property
    def all(self) -> Array:
        return np.hstack([self.scores, self.details])


@dataclass(frozen=True, eq=False)
class SignalBank:
    """The arguments of `calibrate`, with `signals` as [1 + references, records, views]."""

    signals: Array
    members: Array
    y: Array
    log_probs: Array | None

    def features_of_target(self) -> Features:
        return self._features(0, np.arange(len(self.members)))

    def features_of_reference(self, index: int) -> Features:
        """As if that reference were the target. Its own round, which would give it away, is left out."""
        return self._features(1 + index, other_rounds(index, len(self.members), round_size(self.members)))

    def _features(self, model: int, references: Array) -> Features:
        signals = self.signals[[model, *(1 + references)]]
        members = self.members[references]
        if self.log_probs is None:
            description = signals[1:].mean(axis=0)
            ease = description[:, 0]
        else:
            description = self.log_probs[references].mean(axis=0, dtype=np.float64)
            ease = description[np.arange(len(self.y)), self.y]

        # The record as it is. With several views, also their best blend and their mean.
        readings = [signals[..., 0]]
        if signals.shape[2] > 1:
            readings.append(signals @ _discriminant_weights(signals[1:], members))
            readings.append(signals.mean(axis=2))
        estimates = aligned(readings, members, self.y, description, ease)
        log_ratios = [estimate.log_ratio for estimate in estimates]
        # A blend is no log-odds, so BASE skips it.
        base_scores = [_base_score(reading, members) for reading in readings[::2]]
        scores = [
            np.mean(log_ratios[:2], axis=0),
            *(ratio.clip(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO) for ratio in log_ratios),
            *base_scores,
            np.sign(base_scores[0]),
        ]
        plain = estimates[0]
        details = [
            readings[0][0],
            *plain.z,
            *estimates[-1].z,
            *plain.centre,
            *np.log(plain.spread),
            ease,
            (plain.z * plain.spread).mean(axis=0),
            plain.centre[0] - plain.centre[1],
        ]
        return Features(np.column_stack(scores), np.column_stack(details))


def _discriminant_weights(reference_signals: Array, members: Array) -> Array:
    """Fisher's weights for the views. Where training saw one view alone, the others cancel its noise."""
    views = np.moveaxis(reference_signals, 2, 0)
    gaps = np.array([np.subtract(*side_means_by_round(view, members)).ravel() for view in views])
    covariance = np.cov(gaps)
    ridge = (0.02 * np.trace(covariance) / len(gaps) + 1e-12) * np.eye(len(gaps))
    weights = np.linalg.solve(covariance + ridge, gaps.mean(axis=1))
    return np.asarray(weights / (np.linalg.norm(weights) + 1e-300))


def _base_score(signals: Array, members: Array) -> Array:
    """BASE (Lassila et al. 2025), reading the signal as log-odds, on a scale that keeps its small values."""
    log_probs = -np.logaddexp(0, -signals)
    # The two sides weigh alike, however many references each has.
    weights = 1 / np.where(members, members.sum(axis=0), (~members).sum(axis=0))
    weighted = log_probs[1:] + np.log(weights / weights.mean(axis=0))
    log_ratio = log_probs[0] - np.logaddexp.reduce(weighted, axis=0) + np.log(len(weighted))
    return np.asarray(np.sign(log_ratio) * np.log1p(10 * np.abs(log_ratio)))

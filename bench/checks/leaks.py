"""Whether a model leaks as its references do, by one cheap attack that treats them all alike."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from bench import metrics
from bench.api import Array
from bench.calibration.membership import other_rounds, round_size, side_means
from bench.calibration.shrinkage import shrunk
from bench.cores import side_by_side
from bench.metrics.intervals import NORMAL_QUANTILE

_DIFFERENT_ABOVE_Z = (
    3.3  # a model of the references' own recipe falls this far below them one time in two thousand
)


@dataclass(frozen=True)
class _Leaks:
    """On a scale where 0 is none."""

    of_the_model: float
    of_the_references: float
    standard_error: float
    """Of the difference."""


def share_of_the_references_leak(
    signals: Array, members: Array, member: Array, *, are_distant: bool
) -> float:
    """The model's leak over theirs, or 1 if chance could explain the difference.

    `signals` is [1 + references, records], with the model's first. `members` has the references' sides, and
    `member` the model's. References that `are_distant` answer too unlike the model to attack it.
    """
    measure = _gaps if are_distant or round_size(members) == len(members) else _aucs
    leaks = measure(signals, members, member)
    if not abs(leaks.of_the_model - leaks.of_the_references) > _DIFFERENT_ABOVE_Z * leaks.standard_error:
        return 1
    if leaks.of_the_references < leaks.standard_error:  # they leak next to nothing
        return math.inf if abs(leaks.of_the_model) > abs(leaks.of_the_references) else 1
    return leaks.of_the_model / leaks.of_the_references


def _aucs(signals: Array, members: Array, member: Array) -> _Leaks:
    """Each reference is attacked with the other rounds, and the model with those very references."""
    size = round_size(members)

    def scores(model: int, references: Array) -> Array:
        own = signals[[model, *(1 + references)]]
        return shrunk(own, members[references], own[1:].mean(axis=0)).log_ratio

    references_of = [other_rounds(index, len(members), size) for index in range(len(members))]

    def auc_of_reference(index: int) -> float:
        return metrics.Roc.of(scores(1 + index, references_of[index]), members[index]).auc

    of_references = list(side_by_side(auc_of_reference, range(len(members))))
    own_scores = list(side_by_side(partial(scores, 0), references_of[::size]))
    of_the_model = np.mean([metrics.Roc.of(score, member).auc for score in own_scores])
    from_records = np.ptp(metrics.auc_interval(own_scores[0], member)) / (2 * NORMAL_QUANTILE)
    spread = max(from_records, np.std(of_references, ddof=1))
    return _Leaks(
        float(of_the_model - 0.5),
        float(np.mean(of_references) - 0.5),
        float(spread * math.sqrt(1 + 1 / len(members))),
    )


def _gaps(signals: Array, members: Array, member: Array) -> _Leaks:
    """The gap between the sides' mean signals, which needs neither a second round nor like answers."""
    inside, outside = side_means(signals[1:], members)
    residuals = signals[0] - (inside + outside) / 2
    gap = residuals[member].mean() - residuals[~member].mean()
    variances = [
        values.var() / len(values) for values in (residuals[member], residuals[~member], inside - outside)
    ]
    gap_of_references = (inside - outside).mean()
    return _Leaks(
        float(gap * np.sign(gap_of_references)), float(abs(gap_of_references)), math.sqrt(sum(variances))
    )

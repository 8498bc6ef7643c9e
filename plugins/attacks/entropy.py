import numpy as np

from bench.api import Array, Attack, AttackContext, Samples, Target
from bench.plugins.attacks._signals import log, true_class

_LEAST_FOR_OWN_THRESHOLD = 20


class Entropy(Attack):
    """Modified prediction entropy, measured from a threshold for each class that the known rows set."""

    needs = {"probs", "known"}
    paper = "Song and Mittal, Systematic Evaluation of Privacy Risks of Machine Learning Models, 2021"

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        known, member = ctx.known
        # On a log scale, distances from different classes' thresholds are comparable.
        seen, unseen = (-log(modified_entropy(target.probs(rows.x), rows.y)) for rows in (known, candidates))
        thresholds = np.full(ctx.spec.classes, _best_threshold(seen, member))
        for label in range(ctx.spec.classes):
            rows = known.y == label
            if min((rows & member).sum(), (rows & ~member).sum()) >= _LEAST_FOR_OWN_THRESHOLD:
                thresholds[label] = _best_threshold(seen[rows], member[rows])
        return np.asarray(unseen - thresholds[candidates.y])


def modified_entropy(probs: Array, y: Array) -> Array:
    wrong = np.where(np.arange(probs.shape[1]) == y[:, None], 0, probs)
    return np.asarray(
        -wrong.sum(axis=1) * log(true_class(probs, y)) - (wrong * log(1 - wrong)).sum(axis=1)
    ).clip(0)


def _best_threshold(signal: Array, member: Array) -> float:
    """The one with the best balanced accuracy."""
    members, others = np.sort(signal[member]), np.sort(signal[~member])
    gain = np.searchsorted(others, signal) / len(others) - np.searchsorted(members, signal) / len(members)
    return float(signal[gain.argmax()])

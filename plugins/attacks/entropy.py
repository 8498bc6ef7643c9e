import numpy as np

from bench.api import Array, Attack, AttackContext, Samples, Target
from bench.plugins.attacks._signals import log, read_from_probs, true_class

_LEAST_FOR_OWN_THRESHOLD = 20


class Entropy(Attack):
    """Modified prediction entropy, measured from a threshold for each class that the known rows set."""

    needs = {"probs", "known"}
    paper = "Song and Mittal, Systematic Evaluation of Privacy Risks of Machine Learning Models, 2021"

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        known, member = ctx.known
        # On a log scale, distances from different classes' thresholds are comparable.
        known_signal = -log(read_from_probs(modified_entropy, target, known, ctx.spec))
        candidate_signal = -log(read_from_probs(modified_entropy, target, candidates, ctx.spec))
        thresholds = np.full(ctx.spec.classes, _best_threshold(known_signal, member))
        for label in range(ctx.spec.classes):
            in_class = known.y == label
            if min((in_class & member).sum(), (in_class & ~member).sum()) >= _LEAST_FOR_OWN_THRESHOLD:
                thresholds[label] = _best_threshold(known_signal[in_class], member[in_class])
        return np.asarray(candidate_signal - thresholds[candidates.y])


def modified_entropy(probs: Array, y: Array) -> Array:
    """−(1 − p_y)·log p_y − Σ p_i·log(1 − p_i) over the other classes i. It is 0 for a sure, right answer."""
    other_probs = np.where(np.arange(probs.shape[1]) == y[:, None], 0, probs)
    true_class_term = -other_probs.sum(axis=1) * log(true_class(probs, y))
    other_classes_term = (other_probs * log(1 - other_probs)).sum(axis=1)
    return np.asarray(true_class_term - other_classes_term).clip(0)


def _best_threshold(signal: Array, member: Array) -> float:
    """The threshold on `signal` that tells members from non-members with the best balanced accuracy."""
    members = np.sort(signal[member])
    others = np.sort(signal[~member])
    gain = np.searchsorted(others, signal) / len(others) - np.searchsorted(members, signal) / len(members)
    return float(signal[gain.argmax()])

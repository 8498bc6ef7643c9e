"""Any signal, calibrated against references. They play the target in turn, to show what to trust."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from bench.api.data import Array
from bench.api.shrinkage import aligned, by_side

_PRETENDERS, _MOST_ROWS = 8, 100_000
_TREE_SHARES = np.linspace(0, 0.9, 7)
_LEAST = 1e-45


def calibrate(signals: Array, members: Array, y: Array, log_probs: Array | None = None) -> Array:
    """A membership score for each record. Which way the signal points is learned.

    `signals` is [1 + references, records], the target's first, with a last axis if there are several
    views of each record. `members` is [references, records], in the host's complementary pairs.
    `log_probs` is the references' [references, records, classes], and says which records are alike.
    Give `libraries = ("scikit-learn", "scipy")` to an attack that calls this.
    """
    signals, members = np.atleast_3d(np.asarray(signals, dtype=np.float64)), np.asarray(members, dtype=bool)
    if (
        members.shape != (len(signals) - 1, len(y))
        or signals.shape[1] != len(y)
        or not np.isfinite(signals).all()
    ):
        raise ValueError("signals must be finite, with a row for the target and then one for each reference")
    if not len(members) or len(members) % 2 or (members[::2] == members[1::2]).any():
        raise ValueError("references must come in complementary pairs")
    bank = Bank(signals, members, y, log_probs)
    scores, details = bank.features(0, np.arange(len(members)))
    if len(members) == 2:
        return np.asarray(scores[:, 0])
    taught, taught_details, member = (np.array(part) for part in zip(*bank.pretending(), strict=True))
    return _combined(
        np.concatenate([taught, taught_details], axis=2),
        member,
        np.hstack([scores, details]),
        scores.shape[1],
    )


@dataclass(frozen=True, eq=False)
class Bank:
    signals: Array
    members: Array
    y: Array
    log_probs: Array | None

    def pretending(self) -> Iterator[tuple[Array, Array, Array]]:
        """Each reference's features as a target, and its membership."""
        pair = np.arange(len(self.members)) // 2
        for index in range(min(len(pair), _PRETENDERS, 2 * max(1, _MOST_ROWS // (2 * len(self.y))))):
            # Its complement goes too, which would give its membership away.
            yield *self.features(1 + index, np.flatnonzero(pair != pair[index])), self.members[index]

    def features(self, target: int, references: Array) -> tuple[Array, Array]:
        """Scores that rise with membership, and details that only trees can use."""
        signals, members = self.signals[[target, *(1 + references)]], self.members[references]
        if self.log_probs is None:
            likeness = signals[1:].mean(axis=0)
            ease = likeness[:, 0]
        else:
            likeness = self.log_probs[references].mean(axis=0, dtype=np.float64)
            ease = likeness[np.arange(len(self.y)), self.y]
        views = [signals[..., 0]]
        if signals.shape[2] > 1:
            views += [signals @ _telling_blend(signals[1:], members), signals.mean(axis=2)]
        estimates = [aligned(view, members, self.y, likeness, ease) for view in views]
        ratios = [estimate.log_ratio for estimate in estimates]
        plain, blended, bases = estimates[0], estimates[-1], [_base(view) for view in views[::2]]
        scores = [
            np.mean(ratios[:2], axis=0),
            *(ratio.clip(-8, 8) for ratio in ratios),
            *bases,
            np.sign(bases[0]),
        ]
        details = [views[0][0], *plain.z, *blended.z, *plain.centre, *np.log(plain.spread), ease]
        details += [(plain.z * plain.spread).mean(axis=0), plain.centre[0] - plain.centre[1]]
        return np.column_stack(scores), np.column_stack(details)


def _telling_blend(references: Array, members: Array) -> Array:
    """Fisher's weights for the views. Where training saw one view alone, the others cancel its noise."""
    gaps = np.array([np.subtract(*by_side(view, members)).ravel() for view in np.moveaxis(references, 2, 0)])
    covariance = np.cov(gaps)
    ridge = (0.02 * np.trace(covariance) / len(gaps) + 1e-12) * np.eye(len(gaps))
    weights = np.linalg.solve(covariance + ridge, gaps.mean(axis=1))
    return np.asarray(weights / (np.linalg.norm(weights) + 1e-300))


def _base(signals: Array) -> Array:
    """BASE (Lassila et al. 2025), reading the signal as log-odds, on a scale that keeps its small values."""
    logs = -np.logaddexp(0, -signals)
    ratio = logs[0] - np.logaddexp.reduce(logs[1:], axis=0) + np.log(len(logs) - 1)
    return np.asarray(np.sign(ratio) * np.log1p(10 * np.abs(ratio)))


def _combined(taught: Array, member: Array, asked: Array, scores: int) -> Array:
    """A weighted sum of the scores is steady on a faint leak, and trees find the shape of a large one.

    Each half of the records is scored by what the other half taught, to see how far to trust the trees.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.linear_model import LogisticRegression

    def summed_and_shaped(records: Array, unknown: Array) -> Array:
        known, sides = taught[:, records].reshape(-1, taught.shape[2]), member[:, records].ravel()
        linear = LogisticRegression(C=0.1, solver="newton-cholesky").fit(known[:, 1:scores], sides)
        known, unknown = (
            np.c_[part, linear.decision_function(part[:, 1:scores])] for part in (known, unknown)
        )
        trees = HistGradientBoostingClassifier(
            max_iter=60, max_depth=4, min_samples_leaf=100, early_stopping=False, random_state=0
        )
        return np.array([unknown[:, -1], trees.fit(known, sides).decision_function(unknown)])

    order, losses = (
        np.lexsort(asked.T),
        np.zeros(len(_TREE_SHARES)),
    )  # so that the records' own order is nothing
    blends = np.column_stack([1 - _TREE_SHARES, _TREE_SHARES])
    for learned, held in ((order[::2], order[1::2]), (order[1::2], order[::2])):
        log_odds = blends @ summed_and_shaped(learned, taught[:, held].reshape(-1, taught.shape[2]))
        losses += np.logaddexp(0, np.where(member[:, held].ravel(), -log_odds, log_odds)).sum(axis=1)
    return np.asarray(blends[losses.argmin()] @ summed_and_shaped(order, asked))


def floored_log_odds(probs: Iterable[Array], y: Array) -> Array:
    """[models, records] log-odds of the target and then its references.

    An answer of exactly 0 or 1 lies just past the references' furthest other one, not at infinity, where
    it would swamp every mean and variance.
    """
    sides = np.array(
        [
            (each[np.arange(len(y)), y], each.sum(axis=1, where=np.arange(each.shape[1]) != y[:, None]))
            for each in probs
        ]
    )
    exact = (sides == 0).any(axis=1)
    odds = np.log(sides[:, 0] + _LEAST) - np.log(sides[:, 1] + _LEAST)
    limit = np.abs(odds[1:]).max(where=~exact[1:], initial=0) + np.log(2)
    return np.asarray(np.where(exact, np.sign(odds) * limit, odds))

import numpy as np

from bench.api import Array, Attack, AttackContext, NotApplicable, Samples, Target, on_one_core
from bench.plugins.attacks._signals import log_odds, read_from_probs

_FEWEST_KNOWN = 3


class Bands(Attack):
    """Boosted trees find members that sit in a band of confidence, or stand out only within their group."""

    needs = {"signal", "known"}
    may_use = {"probs"}
    libraries = ("scikit-learn", "scipy")

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        from sklearn.ensemble import HistGradientBoostingClassifier

        known, member = ctx.known
        if min(member.sum(), (~member).sum()) < _FEWEST_KNOWN:
            raise NotApplicable(f"it needs at least {_FEWEST_KNOWN} known members and non-members")
        features = _features(target, known + candidates, ctx)
        trees = HistGradientBoostingClassifier(
            max_iter=40, max_leaf_nodes=8, min_samples_leaf=10, early_stopping=False, random_state=0
        )
        with on_one_core():
            trees.fit(features[: len(known)], member)
            return np.asarray(trees.decision_function(features[len(known) :]))

    def queries_per_record(self) -> int:
        return 2


def _features(target: Target, rows: Samples, ctx: AttackContext) -> Array:
    """The signal; and for the class and each kind of group, a row's value and its rank among that value's."""
    signal = target.signal(rows)
    columns = [signal]
    if ctx.has("probs"):
        columns.append(read_from_probs(_confidences, target, rows, ctx.spec))
    for values in (rows.y, *(() if rows.groups is None else rows.groups.T)):
        columns += [values, _ranks_within(values, signal)]
    return np.column_stack(columns)


def _confidences(probs: Array, y: Array) -> Array:
    return np.column_stack([log_odds(probs, y), probs.max(axis=1)])


def _ranks_within(values: Array, signal: Array) -> Array:
    from scipy.stats import rankdata

    ranks = np.empty(len(signal))
    by_value = np.argsort(values, kind="stable")
    for rows in np.split(by_value, np.flatnonzero(np.diff(values[by_value])) + 1):
        ranks[rows] = rankdata(signal[rows]) / (len(rows) + 1)
    return ranks

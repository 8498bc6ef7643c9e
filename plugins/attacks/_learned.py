"""Attacks that learn from the known rows, queried through the defended target."""

import itertools
import warnings
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from scipy.special import expit

from bench.api import Array, Attack, AttackContext, NotApplicable, Samples, Target
from bench.plugins.attacks._signals import log, log_odds, one_hot, true_class
from bench.plugins.attacks._small_networks import fit_each, logits_of

FOLDS = 3
_AVERAGED = 3
_ROWS_AT_ONCE = 10_000


class LearnedAttack(Attack):
    libraries = ("scikit-learn", "scipy")

    @abstractmethod
    def features(self, target: Target, rows: Samples, ctx: AttackContext) -> Array:
        """[rows, features], from the target's answers."""

    @abstractmethod
    def learn(self, known: Array, member: Array, unknown: Array, rng: np.random.Generator) -> Array:
        """Fit on the known rows' standardised features, and score the others."""

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        rows, member = ctx.known
        if min(member.sum(), (~member).sum()) < FOLDS:
            raise NotApplicable(f"it needs at least {FOLDS} known members and non-members")
        known, unknown = self.features(target, rows, ctx), self.features(target, candidates, ctx)
        known, unknown = standardised(known, unknown)
        with few_iterations_allowed():
            return self.learn(known, member, unknown, ctx.rng)


class LearnedFromProbs(LearnedAttack):
    needs = {"probs", "known"}

    def features(self, target: Target, rows: Samples, ctx: AttackContext) -> Array:
        return probability_features(target.probs(rows.x), rows.y)


class LearnedFromLabels(LearnedAttack):
    """One bit for the record and for each of its `variants`: was it classified correctly?"""

    needs = {"labels", "known", "images"}

    def features(self, target: Target, rows: Samples, ctx: AttackContext) -> Array:
        right = np.column_stack(
            [target.labels(x) == rows.y for x in (rows.x, *self.variants(rows.x, ctx.rng))]
        )
        return np.column_stack([right.mean(axis=1), right, one_hot(rows.y, ctx.spec.classes)])

    def learn(self, known: Array, member: Array, unknown: Array, rng: np.random.Generator) -> Array:
        return network_scores([(10, 10)], [0.5], known, member, unknown, rng)


def probability_features(probs: Array, y: Array) -> Array:
    """The unsorted probabilities and the loss; and the true class's log-odds, which do not saturate."""
    right = true_class(probs, y)
    return np.column_stack([log_odds(probs, y), -log(right), right, probs])


def standardised(known: Array, unknown: Array) -> tuple[Array, Array]:
    centre, spread = known.mean(axis=0), known.std(axis=0)
    spread[spread < 1e-12] = 1
    return (known - centre) / spread, (unknown - centre) / spread


@contextmanager
def few_iterations_allowed() -> Iterator[None]:
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def network_scores(
    shapes: Sequence[tuple[int, ...]],
    penalties: Sequence[float],
    known: Array,
    member: Array,
    unknown: Array,
    rng: np.random.Generator,
    *,
    search: bool = True,
) -> Array:
    """Scores from small networks: of the shape and penalty that cross-validate best, or else of each."""
    if search:
        aucs = np.zeros((1, 1))
        if len(shapes) * len(penalties) > 1:
            aucs = np.array([_cross_validated(hidden, penalties, known, member, rng) for hidden in shapes])
        shape, penalty = divmod(int(aucs.argmax()), aucs.shape[1])
        # One fit on so few rows is noisy, and noise would pass for privacy.
        shapes, penalties = [shapes[shape]], [penalties[penalty]] * _AVERAGED
    rows = np.tile(np.arange(len(known)), (len(penalties), 1))
    fits = [fit_each(hidden, np.array(penalties), known, member, rows, rng) for hidden in shapes]
    parts = np.array_split(unknown, 1 + len(unknown) // _ROWS_AT_ONCE)
    return np.concatenate([np.mean([expit(logits_of(fit, x)) for fit in fits], axis=(0, 1)) for x in parts])


def _cross_validated(
    hidden: tuple[int, ...], penalties: Sequence[float], x: Array, member: Array, rng: np.random.Generator
) -> Array:
    """Each penalty's mean AUC."""
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import StratifiedKFold

    kept, held = zip(*StratifiedKFold(FOLDS).split(x, member), strict=True)
    rows = np.array([rng.choice(each, min(map(len, kept)), replace=False) for each in kept * len(penalties)])
    logits = logits_of(fit_each(hidden, np.repeat(penalties, FOLDS), x, member, rows, rng), x)
    aucs = [roc_auc_score(member[at], each[at]) for each, at in zip(logits, itertools.cycle(held))]
    return np.asarray(np.reshape(aucs, (-1, FOLDS)).mean(axis=1))

"""Attacks that learn from the known rows, queried through the defended target."""

import itertools
import warnings
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from bench.api import Array, Attack, AttackContext, NotApplicable, Samples, Target
from bench.plugins.attacks._signals import log, log_odds, one_hot, true_class

FOLDS = 3
_AVERAGED = 3


class LearnedAttack(Attack):
    libraries = ("scikit-learn",)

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
        return network_scores({"hidden_layer_sizes": [(10, 10)], "alpha": [0.5]}, known, member, unknown, rng)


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
    options: dict[str, list[Any]],
    known: Array,
    member: Array,
    unknown: Array,
    rng: np.random.Generator,
    *,
    search: bool = True,
) -> Array:
    """Scores from small networks: with the options that cross-validate best, or else with each of them."""
    from sklearn.model_selection import GridSearchCV, ParameterGrid
    from sklearn.neural_network import MLPClassifier

    chosen = list(ParameterGrid(options))
    first, *seeds = rng.integers(2**31, size=1 + (_AVERAGED if search else len(chosen))).tolist()
    network = MLPClassifier(learning_rate_init=0.01, max_iter=25, random_state=first)
    if search and len(chosen) > 1:
        grid = GridSearchCV(network, options, scoring="roc_auc", cv=FOLDS, refit=False, error_score="raise")
        chosen = [grid.fit(known, member).best_params_]
    # One fit on so few rows is noisy, and noise would pass for privacy.
    fits = (
        network.set_params(**each, random_state=seed).fit(known, member)
        for each, seed in zip(itertools.cycle(chosen), seeds)
    )
    return np.asarray(np.mean([fit.predict_proba(unknown)[:, 1] for fit in fits], axis=0))

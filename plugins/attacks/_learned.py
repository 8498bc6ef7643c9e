"""Attacks that learn from the known rows, queried through the defended target."""

import itertools
import math
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bench.api import Array, Attack, AttackContext, NotApplicable, Samples, Target
from bench.plugins.attacks._signals import in_batches, log, log_odds, one_hot, true_class

FOLDS = 3
_FITS_AVERAGED = 3
_EPOCHS = 25
_LARGEST_BATCH = 200
_LEARNING_RATE = 0.01
_ROWS_AT_ONCE = 10_000


class LearnedAttack(Attack):
    """Fits a membership classifier on features of the known rows, and applies it to the candidates."""

    libraries = ("scikit-learn", "scipy")

    @abstractmethod
    def features(self, target: Target, rows: Samples, ctx: AttackContext) -> Array:
        """[rows, features], from the target's answers."""

    @abstractmethod
    def learn(self, known: Array, member: Array, unknown: Array, rng: np.random.Generator) -> Array:
        """Fit on the standardised `known` features and their `member` mask. Score each row of `unknown`."""

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        rows, member = ctx.known
        if min(member.sum(), (~member).sum()) < FOLDS:
            raise NotApplicable(f"it needs at least {FOLDS} known members and non-members")
        features = self.features(target, rows + candidates, ctx)
        known, unknown = standardised(features[: len(rows)], features[len(rows) :])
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
        by_batch = []
        for batch in in_batches(rows):
            queries = itertools.chain([batch.x], self.variants(batch.x, ctx.rng))
            by_batch.append(np.column_stack([target.labels(x) == batch.y for x in queries]))
        correct = np.concatenate(by_batch)
        return np.column_stack([correct.mean(axis=1), correct, one_hot(rows.y, ctx.spec.classes)])

    def learn(self, known: Array, member: Array, unknown: Array, rng: np.random.Generator) -> Array:
        return network_scores([(10, 10)], [0.5], known, member, unknown, rng)


def probability_features(probs: Array, y: Array) -> Array:
    """[rows, 3 + classes]: the true class's log-odds, loss and probability, then every probability."""
    confidence = true_class(probs, y)
    return np.column_stack([log_odds(probs, y), -log(confidence), confidence, probs])


def standardised(known: Array, unknown: Array) -> tuple[Array, Array]:
    """Both [rows, features] arrays, scaled by the mean and standard deviation of the first."""
    centre = known.mean(axis=0)
    spread = known.std(axis=0)
    spread[spread < 1e-12] = 1
    return (known - centre) / spread, (unknown - centre) / spread


@contextmanager
def few_iterations_allowed() -> Iterator[None]:
    """Let scikit-learn stop before it converges without a warning, but never carry on after Ctrl-C."""
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        # MLPClassifier turns Ctrl-C into this warning, and would return a half-trained network.
        warnings.filterwarnings("error", "Training interrupted by user")
        try:
            yield
        except UserWarning as warning:
            if isinstance(warning.__context__, KeyboardInterrupt):
                raise warning.__context__ from None
            raise


class _Design(NamedTuple):
    hidden_sizes: tuple[int, ...]
    l2_penalty: float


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
    """Each `unknown` row's probability of membership, averaged over small networks fitted on `known`.

    Every pair of hidden-layer sizes from `shapes` and an L2 penalty from `penalties` is a design. With
    `search`, the design that cross-validates best is fitted three times. Without, each is fitted once.
    """
    designs = [_Design(shape, penalty) for shape, penalty in itertools.product(shapes, penalties)]
    if search:
        best = designs[0]
        if len(designs) > 1:
            best = max(
                designs,
                key=lambda design: cross_validated_auc(partial(_fit_and_score, design, rng), known, member),
            )
        # One fit on so few rows is noisy, and noise would pass for privacy.
        designs = [best] * _FITS_AVERAGED
    return np.asarray(
        np.mean([_fit_and_score(each, rng, known, member, unknown) for each in designs], axis=0)
    )


def cross_validated_auc(
    fit_and_score: Callable[[Array, Array, Array], Array], x: Array, member: Array
) -> float:
    """`fit_and_score` takes some rows and their membership, and gives a score for each of some others."""
    from scipy.stats import rankdata
    from sklearn.model_selection import StratifiedKFold

    aucs = []
    for training, validation in StratifiedKFold(FOLDS).split(x, member):
        ranks = rankdata(fit_and_score(x[training], member[training], x[validation]))
        is_member = member[validation]
        aucs.append(0.5 + (ranks[is_member].mean() - ranks[~is_member].mean()) / len(ranks))
    return float(np.mean(aucs))


def _fit_and_score(
    design: _Design, rng: np.random.Generator, x: Array, member: Array, others: Array
) -> Array:
    return _membership_probs(_fit_network(design, x, member, rng), others)


def _fit_network(design: _Design, x: Array, member: Array, rng: np.random.Generator) -> Any:
    from sklearn.neural_network import MLPClassifier

    batches = math.ceil(len(x) / _LARGEST_BATCH)
    network = MLPClassifier(
        design.hidden_sizes,
        alpha=design.l2_penalty,
        batch_size=math.ceil(len(x) / batches),  # even sizes, since a tiny last batch is a noisy step
        learning_rate_init=_LEARNING_RATE,
        max_iter=_EPOCHS,
        n_iter_no_change=_EPOCHS,
        shuffle=False,  # in every epoch, it would take a third of the time
        random_state=int(rng.integers(2**31)),
    )
    order = rng.permutation(len(x))
    with few_iterations_allowed():
        return network.fit(x[order].astype(np.float32), member[order])


def _membership_probs(network: Any, x: Array) -> Array:
    """In float64, since in float32 the surest members would all tie at 1."""
    parts = np.array_split(x.astype(np.float64), 1 + len(x) // _ROWS_AT_ONCE)
    return np.concatenate([network.predict_proba(part)[:, 1] for part in parts])

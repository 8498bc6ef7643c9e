"""One training on made-up rows, which are built so that each leaves as clear a trace as it can."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bench.api import Array, Samples
from bench.seeds import derived_seed, stream

_ROWS = 1000  # so few that a batch holds a large share of them, and the final model hides little

TrainAndAsk = Callable[[Samples, int, Array], Array]
"""From training rows, a seed and queries, to the queries' [rows, classes] logits or log-probabilities."""


@dataclass(frozen=True, eq=False)
class Guesses:
    """Each row's score, and whether it was trained on."""

    score: Array
    member: Array

    @classmethod
    def pooled(cls, trials: Sequence["Guesses"]) -> "Guesses":
        """Independent trainings on disjoint rows are one mechanism with the same ε."""
        return cls(
            np.concatenate([each.score for each in trials]), np.concatenate([each.member for each in trials])
        )

    def right_of(self, each_way: int) -> int:
        """How many are right, of so many guesses of "in" for the top scores and of "out" for the bottom."""
        order = np.argsort(self.score, kind="stable")  # the rows are in a random order, which breaks ties
        return int(self.member[order[-each_way:]].sum() + (~self.member[order[:each_way]]).sum())


@dataclass(frozen=True)
class Trials:
    train_and_ask: TrainAndAsk
    features: int
    classes: int
    seed: int

    def run(self, name: str, norm: float) -> Guesses:
        """Trials of one name differ in nothing but the rows' norm."""
        rng = stream(self.seed, "rows", name)
        rows = made_up_rows(self.features, self.classes, norm, rng)
        member = rng.random(len(rows)) < 0.5
        training_seed = derived_seed(self.seed, "training", name) % 2**31
        answers = self.train_and_ask(rows[member], training_seed, rows.x.copy())
        score = answers[np.arange(len(rows)), rows.y] - answers.mean(axis=1)
        return Guesses((score - score.mean()) / (score.std() or 1), member)


def made_up_rows(features: int, classes: int, norm: float, rng: np.random.Generator) -> Samples:
    """The rows of a class are at right angles, so that their gradients do not disturb one another."""
    each = max(1, min(features, _ROWS // classes))
    directions = np.linalg.qr(rng.normal(size=(classes, features, each))).Q
    x = (norm * directions).transpose(0, 2, 1).reshape(-1, features).astype(np.float32)
    return Samples(x, np.repeat(np.arange(classes), each))[rng.permutation(len(x))]

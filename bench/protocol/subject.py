"""A fitted model as the host holds it, and whatever makes one."""

from abc import ABC, abstractmethod
from collections.abc import Set
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bench.api import Array, NotApplicable, Rows, Samples, ScoredText
from bench.api.tokens import Turns
from bench.calibration import true_class_log_odds
from bench.protocol.needs import ANSWERS, NO_NETWORK
from bench.protocol.split import Split

if TYPE_CHECKING:
    from bench.training import Network


class Subject:
    """A fitted defense, an audited model or a reference. Attacks meet it as a `Target`.

    A classifier defines `probs`, from which the rest follows. Any other model defines `signal` and `utility`.
    """

    offers: Set[str] = ANSWERS
    """The needs of attacks that its answers meet, and `weights` if it may have a `network`."""
    trains_alike_in_threads = False
    """Whether its learner is known to give the same model while others of its kind train beside it."""

    def probs(self, x: Rows) -> Array:
        raise NotApplicable("it needs probabilities or labels, and the model has no classes")

    def labels(self, x: Rows) -> Array:
        return np.asarray(self.probs(x).argmax(axis=1))

    def signal(self, rows: Samples, changed: "Rows | None" = None) -> Array:
        return true_class_log_odds(self.probs(rows.x if changed is None else changed), rows.y)

    def texts(self, rows: Samples, turns: Turns) -> list[ScoredText]:
        raise NotApplicable("it attacks only a language model")

    @property
    def network(self) -> "Network":
        raise NotApplicable(NO_NETWORK)

    def utility(self, split: Split) -> dict[str, float]:
        """What it is worth on the split's measured rows, as columns of the results."""
        rows = split.scored_rows(split.measured)
        figures = accuracy_of(self.labels(split.records.x[rows]), split, rows)
        figures["generalization_gap"] = figures["member_accuracy"] - figures["test_accuracy"]
        test_labels = split.records.y[rows[~split.is_member(rows)]]
        figures["baseline_accuracy"] = float(np.bincount(test_labels).max() / len(test_labels))
        return figures


def accuracy_of(labels: Array, split: Split, rows: Array) -> dict[str, float]:
    """On each side, from a model's labels for those rows or for changed copies of them."""
    member = split.is_member(rows)
    is_right = labels == split.records.y[rows]
    return {
        "member_accuracy": float(is_right[member].mean()),
        "test_accuracy": float(is_right[~member].mean()),
    }


class Trainer(ABC):
    """A way to make a model: a suite's defense, clones of an estimator, the user's `train`, a stand-in."""

    @abstractmethod
    def train(self, split: Split, seed: int) -> Subject:
        """A new model of the rows at the positions `split.train`."""


@dataclass(frozen=True, eq=False)
class TrainedReference:
    """A reference model, and the positions of the rows that it was really trained on."""

    model: Subject
    train: Array
    round: int
    """The models of one round divide the records among them, and so give away each other's members."""

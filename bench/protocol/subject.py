"""A fitted model as the host holds it, and whatever makes one."""

from abc import ABC, abstractmethod
from collections.abc import Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.api import Array, InputError, NotApplicable, Rows, Samples, ScoredText
from bench.api.tokens import Turns
from bench.calibration import true_class_log_odds
from bench.protocol.metric import Metric, Predictions, Scorer, given_x
from bench.protocol.needs import ANSWERS, NO_NETWORK
from bench.protocol.split import Split
from bench.records import Records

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
    answers_in_threads = False
    """Whether it is known to give the same answers when several threads ask it at once."""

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

    def stored_records(self, split: Split) -> list[str]:
        """A phrase for each way in which the model's object itself holds the split's members."""
        return []

    def utility(self, split: Split, metric: Metric | None, *, from_labels: bool = False) -> dict[str, Any]:
        """What it is worth on the split's measured rows, as columns of the results."""
        rows = split.scored_rows(split.measured)
        member = split.is_member(rows)
        of_members = self.predictions(split.records, rows[member], from_labels=from_labels)
        of_others = self.predictions(split.records, rows[~member], from_labels=from_labels)
        figures = {
            "member_accuracy": of_members.accuracy,
            "test_accuracy": of_others.accuracy,
            "generalization_gap": of_members.accuracy - of_others.accuracy,
            "baseline_accuracy": of_others.ignoring_the_input().accuracy,
            "test_roc_auc": of_others.roc_auc,
            "member_ranking_z": of_members.ranking_z,
            "test_ranking_z": of_others.ranking_z,
        }
        if "probs" in self.offers and not from_labels:
            figures["test_log_loss"] = of_others.log_loss
        return figures | (metric.figures(of_others) if metric else {})

    def predictions(self, records: Records, rows: Array, *, from_labels: bool = False) -> Predictions:
        x = records.x[rows]
        probs = self.probs(x) if "probs" in self.offers and not from_labels else None
        return Predictions(
            records.y[rows], self.labels(x), records.spec.classes, probs, given_x(records, rows)
        )

    def metric(self, given: str | Scorer | None, records: Records) -> Metric | None:
        """From the user's `metric`. None if its error stands in, as for a model without classes."""
        if "labels" in self.offers and records.names.classes:
            return Metric.of_a_classifier(given, records)
        if given is not None:
            raise InputError(
                "metric needs a model's predictions, and this one gives only losses. Leave it out"
            )
        return None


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

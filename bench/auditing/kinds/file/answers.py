"""A model's saved answers as a subject. It can answer only about the records as they are."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bench.api import Array, NotApplicable, Rows, Samples
from bench.protocol.metric import Metric
from bench.protocol.split import Split
from bench.protocol.subject import Subject
from bench.records import Records

COLUMNS_OF_ANSWERS = {"probs": "probabilities", "predicted": "column 'prediction'", "loss": "column 'loss'"}
"""For each field of `Answers`, what a message calls the columns that fill it."""


@dataclass(frozen=True, eq=False)
class Answers:
    """All that a file holds, with a row for each record. At least one is not None."""

    probs: Array | None
    predicted: Array | None
    loss: Array | None

    @property
    def offered(self) -> set[str]:
        """As the needs of attacks."""
        offered = {"probs", "signal", "labels"} if self.probs is not None else set()
        if self.predicted is not None:
            offered.add("labels")
        if self.loss is not None:
            offered.add("signal")
        return offered

    @property
    def kinds(self) -> list[str]:
        """As in `AuditFacts`. Probabilities may be rounded, so they do not stand for the losses."""
        held = {
            "labels": "labels" in self.offered,
            "probabilities": self.probs is not None,
            "losses": self.loss is not None,
        }
        return [kind for kind, is_held in held.items() if is_held]

    def __getitem__(self, rows: Array) -> "Answers":
        taken = {name: None if values is None else values[rows] for name, values in vars(self).items()}
        return replace(self, **taken)


class SavedModel(Subject):
    answers_in_threads = True

    def __init__(self, answers: Answers, records: Records) -> None:
        """`answers` has a row for each of the records."""
        self.offers = answers.offered
        self._answers = answers
        self._records = records

    def probs(self, x: Rows) -> Array:
        if self._answers.probs is None:
            raise NotApplicable("it needs probabilities, and the file has none")
        return np.asarray(self._answers.probs[self._positions(x)])

    def labels(self, x: Rows) -> Array:
        predicted = self._answers.predicted
        return super().labels(x) if predicted is None else np.asarray(predicted[self._positions(x)])

    def signal(self, rows: Samples, changed: "Rows | None" = None) -> Array:
        """The loss comes first, since the probabilities are read by other attacks too."""
        if self._answers.loss is None:
            return super().signal(rows, changed)
        return np.asarray(-self._answers.loss[self._positions(rows.x if changed is None else changed)])

    def utility(self, split: Split, metric: Metric | None, *, from_labels: bool = False) -> dict[str, Any]:
        return super().utility(split, metric) if metric else {}

    def _positions(self, x: Rows) -> Array:
        positions = self._records.positions_of(np.asarray(x, dtype=np.float32))
        if (positions < 0).any():
            raise NotApplicable("it sends changed queries, which saved answers cannot answer")
        return positions

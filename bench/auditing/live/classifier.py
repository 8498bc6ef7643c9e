"""A live classifier, or one of its references, as a subject."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.api import Array, InputError, Rows, as_labels
from bench.auditing.live.classes import Classes
from bench.auditing.live.model import LiveModel
from bench.auditing.live.outputs import ClassReader
from bench.auditing.live.queries import QueryClient, answers_on_records
from bench.auditing.probabilities import seems_misordered
from bench.protocol.needs import ANSWERS
from bench.protocol.split import Split
from bench.protocol.subject import Subject
from bench.records import Records

if TYPE_CHECKING:
    from bench.training import Network


class LiveClassifier(Subject):
    def __init__(
        self,
        model: LiveModel,
        records: Records,
        outputs: Array,
        reader: ClassReader,
        classes: Classes,
        columns: list[Any],
    ) -> None:
        """`outputs` are the model's on the records, and `columns` has the label of each probability."""
        self.model = model
        self.records = records
        self.reader = reader
        self.classes = classes
        self.offers = {"labels"} if reader.kind == "labels" else ANSWERS
        if model.releases_weights:
            self.offers = {*self.offers, "weights"}
        self.trains_alike_in_threads = model.trains_alike_in_threads
        self.client = QueryClient(
            lambda rows, _: reader.probs(model.outputs(rows)), model, records, reader.probs(outputs)
        )
        self._column_classes = classes.numbered(columns)

    @classmethod
    def of_the_audited(
        cls,
        model: LiveModel,
        split: Split,
        outputs: Array,
        answers: Array,
        given_classes: Sequence[Any] | None,
    ) -> "LiveClassifier":
        """Its `records` are the split's, with their classes numbered as the model orders them."""
        labels = as_labels(answers, len(answers), "y")
        reader = ClassReader.of(model, outputs, labels, given_classes)
        probs = reader.probs(outputs, split.records.number)
        classes = Classes.of_model(probs.shape[1], reader.codes, given_classes, labels, split.train)
        y = classes.numbered(labels)
        is_known = y < probs.shape[1]
        if reader.codes is None and given_classes is None and seems_misordered(probs[is_known], y[is_known]):
            raise InputError(
                "model is far more accurate with its columns in another order; pass classes=, in their order"
            )
        records = split.records.with_answers(y, "log-odds", classes.names)
        return cls(model, records, outputs, reader, classes, classes.columns)

    def reference(self, model: LiveModel, trained_on: Array) -> "LiveClassifier":
        """Another model of the same records."""
        outputs = answers_on_records(lambda rows, _: model.outputs(rows), model, self.records)
        labels = self.classes.labels_of(self.records.y)
        reader = ClassReader.of(model, outputs, labels, self.classes.columns)
        width = reader.probs(outputs[:1]).shape[1]
        columns = self.classes.columns_of_reference(width, reader.codes, labels[trained_on])
        reference = LiveClassifier(model, self.records, outputs, reader, self.classes, columns)
        # It must answer as the audited model does, to be compared with it.
        reference.offers = self.offers
        if "probs" in self.offers and self._client_of_labels is None:
            reference._client_of_labels = None
        return reference

    def probs(self, x: Rows) -> Array:
        """A class that the model lacks gets probability 0."""
        if "probs" not in self.offers and self.reader.kind != "labels":
            return np.asarray(self.labels(x)[:, None] == np.arange(len(self.classes.labels)), dtype=float)
        return self._in_every_class(self.client.answers(x))

    def labels(self, x: Rows) -> Array:
        if self._client_of_labels:
            return self._client_of_labels.answers(x)
        return np.asarray(self._in_every_class(self.client.answers(x)).argmax(axis=1))

    @property
    def network(self) -> "Network":
        return self.model.network(self.records)

    def _in_every_class(self, own_probs: Array) -> Array:
        probs = np.zeros((len(own_probs), len(self.classes.labels)))
        probs[:, self._column_classes] = own_probs
        return probs

    @cached_property
    def _client_of_labels(self) -> QueryClient | None:
        """For the model's own `predict`, if it has one that gives labels."""
        if not self.model.has_own_labels:
            return None

        def ask(rows: Any, _: Array) -> Array:
            predicted = self.model.outputs(rows, self.model.model.predict)
            return self.classes.of_predictions(predicted, self.reader.codes, self._column_classes)

        first_answers = answers_on_records(ask, self.model, self.records)
        gives_labels = (first_answers >= 0).mean() > 0.5  # it may abstain on some
        return QueryClient(ask, self.model, self.records, first_answers) if gives_labels else None

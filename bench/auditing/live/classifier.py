"""A live classifier, or one of its references, as a subject: its classes, probabilities and labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.api import Array, InputError, Rows, Samples, as_labels
from bench.auditing.live.model import LiveModel
from bench.auditing.live.outputs import ClassReader
from bench.auditing.live.queries import COPIES_OF_AN_ANSWER, QueryClient, answers_on_records
from bench.auditing.probabilities import seems_misordered
from bench.protocol.metric import Metric, Scorer
from bench.protocol.needs import ANSWERS
from bench.protocol.split import Split
from bench.protocol.subject import Subject
from bench.records import Records
from bench.records.containers import taken
from bench.records.records import batches_of
from bench.tables.names import numbered_by

if TYPE_CHECKING:
    from bench.training import Network

_MOST_ANSWERS_IN_FULL_PRECISION = 1 << 22  # of each reference, of which there may be 40


@dataclass(frozen=True)
class Classes:
    columns: list[Any]
    """The label of each of the audited model's columns."""
    labels: list[Any]
    """Those, and then any label that the model lacks. A record's class is its label's index here."""
    codes: list[Any] | None = None
    """What the model itself calls its columns, if it says."""

    @classmethod
    def of_model(
        cls, width: int, codes: list[Any] | None, given: Sequence[Any] | None, labels: Array, members: Array
    ) -> "Classes":
        """`given` is the user's `classes=`."""
        listed = codes if given is None else list(given)
        if listed is None:
            columns = _unlisted_columns(width, labels[members], labels, "model")
        else:
            columns = _checked(listed, width, labels[members])
        return cls(columns, list(dict.fromkeys([*columns, *np.unique(labels).tolist()])), codes)

    @property
    def names(self) -> list[str]:
        return [str(int(label) if isinstance(label, float) else label) for label in self.labels]

    def labels_of(self, numbers: Array) -> Array:
        return np.asarray(np.array(self.labels)[numbers])

    def of_predictions(self, predicted: Array, codes: list[Any] | None, column_classes: Array) -> Array:
        """The class of each of a model's [rows, 1] labels, or -1. It may call a column by its own code."""
        if predicted.shape[1] > 1:
            return np.full(len(predicted), -1)
        values, places = np.unique(predicted[:, 0], return_inverse=True)
        numbers = dict(zip(self.labels, range(len(self.labels)), strict=True))
        numbers |= dict(zip(codes or (), column_classes, strict=False))
        return np.asarray(np.array([numbers.get(value, -1) for value in values.tolist()])[places])

    def columns_of_reference(self, width: int, codes: list[Any] | None, trained_on: Array) -> list[Any]:
        """A reference names its columns as the model does, but may never have seen some class."""
        if codes is None:
            seen = set(trained_on.tolist())
            for columns in (self.columns, [label for label in self.columns if label in seen]):
                if len(columns) == width:
                    return columns
            codes = _unlisted_columns(width, trained_on, np.array(self.labels), "a reference")
        elif self.codes is not None and not set(codes) <= set(self.labels):
            label_of = dict(zip(self.codes, self.columns, strict=True))
            codes = [label_of.get(code, code) for code in codes]
        if unknown := [label for label in codes if label not in self.labels]:
            raise InputError(f"a reference has the class {unknown[0]!r}, which the model and the labels lack")
        return codes


def _checked(listed: list[Any], width: int, trained_on: Array) -> list[Any]:
    if len(listed) != width or len(set(listed)) < width:
        raise InputError(f"classes must name each of the {width} columns that model gives")
    if unknown := set(np.unique(trained_on).tolist()) - set(listed):
        raise InputError(
            f"members has the label {min(unknown)!r}, but model has the classes {listed[:10]}; pass classes="
        )
    return listed


def _unlisted_columns(width: int, trained_on: Array, every_label: Array, what: str) -> list[Any]:
    """Labels that can be column numbers are taken as such, and any others in sorted order."""
    if trained_on.dtype.kind in "biuf" and trained_on.min() >= 0 and trained_on.max() < width:
        return list(range(width))
    for labels in (trained_on, every_label):
        distinct = np.unique(labels)
        if len(distinct) == width:
            return list(distinct.tolist())
    raise InputError(
        f"{what} gives {width} columns for {len(np.unique(every_label))} classes; "
        "pass classes=, in their order"
    )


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
        self.answers_in_threads = self.client.suits_threads
        self._column_classes = numbered_by(classes.labels, columns)

    @classmethod
    def of_the_audited(
        cls,
        model: LiveModel,
        split: Split,
        outputs: Array,
        truths: Array,
        given_classes: Sequence[Any] | None,
    ) -> "LiveClassifier":
        """Its `records` are the split's, with their classes numbered as the model orders them."""
        labels = as_labels(truths, len(truths), "y")
        reader = ClassReader.of(model, outputs, labels, given_classes)
        probs = reader.probs(outputs, split.records.number)
        classes = Classes.of_model(probs.shape[1], reader.codes, given_classes, labels, split.train)
        y = numbered_by(classes.labels, labels)
        is_known = y < probs.shape[1]
        if reader.codes is None and given_classes is None and seems_misordered(probs[is_known], y[is_known]):
            raise InputError(
                "model is far more accurate with its columns in another order; pass classes=, in their order"
            )
        records = split.records.with_truths(y, "log-odds", classes.names)
        return cls(model, records, outputs, reader, classes, classes.columns)

    def reference(self, model: LiveModel, trained_on: Array) -> "LiveClassifier":
        """Another model of the same records."""
        outputs = answers_on_records(lambda rows, _: model.outputs(rows), model, self.records)
        labels = self.classes.labels_of(self.records.y)
        reader = ClassReader.of(model, outputs, labels, self.classes.columns)
        width = reader.probs(outputs[:1]).shape[1]
        columns = self.classes.columns_of_reference(width, reader.codes, labels[trained_on])
        reference = LiveClassifier(model, self.records, outputs, reader, self.classes, columns)
        if outputs.size > _MOST_ANSWERS_IN_FULL_PRECISION:
            reference.client.first_answers = reference.client.first_answers.astype(np.float32)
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
        return self.client.remembered(lambda: self._likeliest(self.client.answers(x)), "labels", x, None)

    def signal(self, rows: Samples, changed: "Rows | None" = None) -> Array:
        """It is remembered by itself, since the probabilities of many classes take too much memory."""
        queries = rows.x if changed is None else changed

        def in_parts() -> Array:
            parts = batches_of(np.arange(len(rows)), (COPIES_OF_AN_ANSWER * len(self.classes.labels),))
            if len(parts) < 2:
                return Subject.signal(self, rows, changed)
            return np.concatenate([Subject.signal(self, rows[part], taken(queries, part)) for part in parts])

        return self.client.remembered(in_parts, "signal", queries, rows.y)

    def metric(self, given: str | Scorer | None, records: Records) -> Metric:
        return Metric.of_a_classifier(given, records, self.classes.labels)

    def stored_records(self, split: Split) -> list[str]:
        return self.model.stored_records(split)

    @property
    def network(self) -> "Network":
        return self.model.network(self.records)

    def _in_every_class(self, own_probs: Array) -> Array:
        if np.array_equal(self._column_classes, np.arange(len(self.classes.labels))):
            return np.asarray(own_probs, dtype=float)
        probs = np.zeros((len(own_probs), len(self.classes.labels)))
        probs[:, self._column_classes] = own_probs
        return probs

    def _likeliest(self, own_probs: Array) -> Array:
        """Of several that tie, the first class."""
        in_order = np.argsort(self._column_classes)
        return np.asarray(self._column_classes[in_order][own_probs.take(in_order, axis=1).argmax(axis=1)])

    @cached_property
    def _client_of_labels(self) -> QueryClient | None:
        """For the model's own `predict`, if it gives labels that do not come free with the probabilities."""
        if not self.model.has_own_labels:
            return None

        def ask(rows: Any, _: Array) -> Array:
            predicted = self.model.outputs(rows, self.model.model.predict)
            return self.classes.of_predictions(predicted, self.reader.codes, self._column_classes)

        try:
            predicted = answers_on_records(ask, self.model, self.records)
        except Exception:  # a `predict` that serves another purpose may take or give anything
            return None
        if np.array_equal(predicted, self._likeliest(self.client.first_answers)):
            return None
        if not _are_decisions(predicted, self._in_every_class(self.client.first_answers)):
            return None
        return QueryClient(ask, self.model, self.records, predicted)


def _are_decisions(predicted: Array, probs: Array) -> bool:
    """Whether these classes were chosen from those probabilities. It may abstain on some, which is -1.

    Codes of the model's own, such as -1 and 1 or the columns' numbers, may equal some labels by accident.
    """
    decided = np.flatnonzero(predicted >= 0)
    classes = predicted[decided]
    if len(decided) < len(predicted) and (len(decided) < len(predicted) / 2 or len(np.unique(classes)) < 2):
        return False
    # Under any threshold, a class is chosen where it is likelier than usual.
    above_usual = probs[decided, classes] - probs.mean(axis=0)[classes]
    return bool(above_usual.mean() > -1e-9)

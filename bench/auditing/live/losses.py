"""A live model without classes as a subject: a regressor, or anything for which the user gives a `loss`."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bench.api import Array, InputError, Rows, Samples
from bench.api.data import Signal
from bench.auditing.live.model import LiveModel
from bench.auditing.live.queries import QueryClient, answers_on_records
from bench.auditing.request import Loss
from bench.protocol.metric import Metric, Predictions, Scorer, given_x
from bench.protocol.split import Split
from bench.protocol.subject import Subject
from bench.protocol.utility import ErrorMeasure, bounded_losses
from bench.records import Records
from bench.records.containers import as_array, count
from bench.tables import ColumnError, Notation, group_names

LossOf = Callable[[LiveModel, Any, Array], Array]
"""From a model, rows as it takes them, and the records whose true answers they have, to their losses."""


class LiveLoss(Subject):
    """Its signal is minus its loss."""

    offers = frozenset(["signal"])
    measure: ErrorMeasure
    amounts: Array | None = None
    """For a regressor, the true values as [records, outputs]."""

    def __init__(self, model: LiveModel, records: Records, loss_of: LossOf, losses: Array) -> None:
        """`losses` are the model's on the records."""
        self.records = records
        self.trains_alike_in_threads = model.trains_alike_in_threads
        self.client = QueryClient(partial(loss_of, model), model, records, losses)
        self.answers_in_threads = self.client.suits_threads
        self._model = model
        self._loss_of = loss_of

    @classmethod
    def of_a_regressor(cls, model: LiveModel, split: Split, outputs: Array, all_truths: Array) -> "LiveLoss":
        """Its loss on a record is the size of its error. `outputs` are its own on the records."""
        if all_truths.dtype.kind not in "biuf" or not np.isfinite(all_truths).all():
            raise InputError("model is a regressor, so y must hold numbers, with none missing")
        amounts = all_truths[split.records.number].reshape(len(outputs), -1).astype(np.float64)

        def errors(what: str, predicted: Array, positions: Array | slice) -> Array:
            if predicted.shape[1] != amounts.shape[1] or predicted.dtype.kind not in "biuf":
                raise InputError(
                    f"{what} gives {predicted.shape[1]} outputs, but y has {amounts.shape[1]} numbers a row"
                )
            if not np.isfinite(predicted).all():
                raise InputError(f"{what} predicts a missing or infinite value")
            return np.asarray(predicted - amounts[positions])

        own_errors = errors(model.what, outputs, slice(None))
        # Each output counts alike, or one in large units would hide what another has memorised.
        usual = np.abs(own_errors).mean(axis=0)
        weights = np.divide(usual.max(), usual, out=np.ones_like(usual), where=usual > 0)

        def loss_of(regressor: LiveModel, rows: Any, positions: Array) -> Array:
            return _size(weights * errors(regressor.what, regressor.outputs(rows), positions))

        subject = cls(
            model, _with_bands(split.records, all_truths, "error"), loss_of, _size(weights * own_errors)
        )
        always_the_mean = amounts[split.train].mean(axis=0)
        subject.measure = ErrorMeasure("RMSE", _size(own_errors), _size(always_the_mean - amounts))
        subject.amounts = amounts
        subject._outputs = outputs
        return subject

    @classmethod
    def of_a_loss(cls, model: LiveModel, split: Split, loss: Loss, all_truths: Array) -> "LiveLoss":
        records = _with_bands(split.records, all_truths, "loss")

        def unbounded(asked: LiveModel, rows: Any, positions: Array) -> Array:
            with asked.asked_about(rows):
                return _checked(loss(asked.model, rows, records.truths_as_given(positions)), count(rows))

        first_losses = answers_on_records(partial(unbounded, model), model, records)

        def loss_of(asked: LiveModel, rows: Any, positions: Array) -> Array:
            return bounded_losses(unbounded(asked, rows, positions), like=first_losses)

        losses = bounded_losses(first_losses, like=first_losses)
        # The keys are a shuffle. With other records' truths, a model does as well as ignoring its input.
        try:
            baseline = answers_on_records(
                lambda rows, positions: loss_of(model, rows, records.keys[positions]), model, records
            )
        except Exception:  # as where an answer must have the length of its own input
            baseline = losses
        subject = cls(model, records, loss_of, losses)
        subject.measure = ErrorMeasure(
            "mean loss", losses, None if np.allclose(baseline, losses) else baseline
        )
        return subject

    def reference(self, model: LiveModel, trained_on: Array) -> "LiveLoss":
        """Another model of the same records."""
        losses = answers_on_records(partial(self._loss_of, model), model, self.records)
        reference = LiveLoss(model, self.records, self._loss_of, losses)
        reference.amounts = self.amounts
        if self.amounts is not None and self.amounts.shape[1] > 1:  # its loss weighs the outputs
            losses = _size(reference._outputs - self.amounts)
        reference.measure = replace(self.measure, losses=losses)
        return reference

    def signal(self, rows: Samples, changed: "Rows | None" = None) -> Array:
        queries = rows.x if changed is None else changed
        return -self.client.answers(queries, self.records.positions_of_keys(rows))

    def utility(self, split: Split, metric: Metric | None, *, from_labels: bool = False) -> dict[str, Any]:
        figures: dict[str, Any] = self.measure.figures(split)
        if self.amounts is None:
            return figures
        rows = split.scored_rows(split.measured)
        of_others = self.predictions(self.records, rows[~split.is_member(rows)])
        return (
            figures | {"test_ranking_z": of_others.ranking_z} | (metric.figures(of_others) if metric else {})
        )

    def stored_records(self, split: Split) -> list[str]:
        return self._model.stored_records(split)

    def predictions(self, records: Records, rows: Array, *, from_labels: bool = False) -> Predictions:
        assert self.amounts is not None
        truths = self.amounts[rows]
        predicted = self._outputs[rows]
        if truths.shape[1] == 1:
            truths = truths[:, 0]
            predicted = predicted[:, 0]
        return Predictions(truths, predicted, classes=0, x=given_x(records, rows))

    def metric(self, given: str | Scorer | None, records: Records) -> Metric | None:
        if given is None or self.amounts is None:
            return super().metric(given, records)
        return Metric.of_a_regressor(given, self.predictions(records, np.arange(len(records))))

    @cached_property
    def _outputs(self) -> Array:
        """A regressor's, on the records."""
        return answers_on_records(lambda rows, _: self._model.outputs(rows), self._model, self.records)


def _with_bands(records: Records, all_truths: Array, signal: Signal) -> Records:
    """Bands of the true answers take the part of classes: as groups, and as kinds of like records.

    There are none unless each answer is one number, or one of a few labels.
    """
    try:
        is_one_value = all_truths.size == len(all_truths) and all_truths.dtype.kind != "V"
        bands = group_names(pd.Series(all_truths.ravel()), Notation()) if is_one_value else None
    except ColumnError:
        bands = None
    if bands is None:
        return records.with_truths(records.y, signal)
    y = np.unique(bands.astype(str), return_inverse=True)[1]
    names = replace(records.names, groups={"target": bands} | records.names.groups)
    return records.with_names(names).with_truths(y[records.number], signal)


def _size(errors: Array) -> Array:
    """Of each row of [records, outputs]."""
    return np.asarray(np.sqrt((errors**2).mean(axis=1)))


def _checked(returned: Any, rows: int) -> Array:
    losses = as_array(returned)
    if losses.dtype.kind not in "biuf" or losses.shape not in ((rows,), (rows, 1)):
        remedy = "Take the mean within each row" if losses.ndim > 1 else "In torch, use reduction='none'"
        raise InputError(
            f"loss must give one number for each of {rows:,} rows, not shape {losses.shape}. {remedy}"
        )
    if np.isnan(losses).any():
        raise InputError("loss gave NaN; it must give a number for every row")
    return losses.ravel().astype(np.float64)

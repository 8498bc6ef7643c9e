"""Reading a file of a model's answers."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.api import Array, InputError
from bench.auditing.kinds.file.answers import Answers
from bench.auditing.kinds.file.classes import (
    Labelled,
    check_agreement,
    columns_by_class,
    doubt_as_loss,
    labels_if_classes,
    with_predictions,
    with_probabilities,
    with_probability_of_one,
)
from bench.auditing.kinds.file.misread_columns import check_labels_are_true, check_losses
from bench.auditing.side_files import ColumnReader, SideFiles, read_sides, without_gaps
from bench.auditing.sides import Sides
from bench.checks.columns import FEWEST_RECORDS_NAMED, flags_a_few
from bench.protocol.utility import bounded_losses
from bench.tables import Notation, Sheet, plain
from bench.tables.names import numbered_by
from bench.tables.numbers import as_any_numbers

_WITHOUT_LABELS = (
    "The file has no true labels, so only the model's confidence was attacked. An attacker who knows "
    "the labels usually finds more."
)
_TEXT_COLUMNS = ("member", "label", "prediction")
_LOOKS_LIKE_AN_ANSWER = re.compile(
    r"(?<![a-z])(probs?|probas?|probabilit[a-z]*|conf|confidence|logits?|loss)(?![a-z])"
    r"|^((y|pred|predicted|prediction|model|decision)[_ .]?)?scores?$|^p[_ .]?\d+$"
)


@dataclass(frozen=True, eq=False)
class AnswerFile:
    path: Path
    sides: Sides
    y: Array
    classes: list[str]
    """Empty if the records have no labels."""
    answers: Answers
    unused_columns: list[str]
    """As a shareable output may name them."""
    is_only_confidence: bool
    """Whether its `loss` is made from probabilities that came without true labels."""


def read_answer_file(files: SideFiles) -> AnswerFile:
    """Every kind of answer that it has is read."""
    sheet = read_sides(files, anchors=[*_TEXT_COLUMNS, "loss", "probability"], verbatim=_TEXT_COLUMNS)
    columns = ColumnReader(sheet)
    sides = columns.sides(files)
    loss = columns.read("loss", _losses) if columns.has("loss") else None
    if loss is not None:
        check_losses(loss, sides.member, files.path)
    if sheet.has_dropped_totals:
        sides.remarks.append("A row of totals was left out.")
    lacks_labels = loss is None and not columns.has("label")
    if lacks_labels and (loss := doubt_as_loss(columns)) is not None:
        sides.remarks.append(_WITHOUT_LABELS)
    labelled = _labels_and_answers(columns, has_loss=loss is not None)
    check_labels_are_true(labelled, files.path)
    answers = Answers(labelled.probs, labelled.predicted, loss)

    if answers.offered == {"labels"}:
        # Labels alone show so little that an answer which goes unread would clear a leaking model.
        for name in filter(lambda name: _LOOKS_LIKE_AN_ANSWER.search(plain(name)), columns.unused):
            raise InputError(
                f"{files.path}: column {name!r} looks like the model's answer, but is not read under that "
                f"name. Give its role, as in --column probability={name} or --column loss={name}; "
                "or, if it is no answer, remove it"
            )
    unused = [_shareable_name(name, sheet, labelled) for name in columns.unused]
    return AnswerFile(files.path, sides, labelled.y, labelled.classes, answers, unused, lacks_labels)


def _shareable_name(column: str, sheet: Sheet, labelled: Labelled) -> str:
    """A column goes by its number if it is named after a rare class, or flags a few records."""
    counts = np.bincount(labelled.y, minlength=len(labelled.classes))
    rare_classes = [
        name for name, count in zip(labelled.classes, counts, strict=False) if count < FEWEST_RECORDS_NAMED
    ]
    names_a_rare_class = any(plain(column).endswith(plain(name)) for name in rare_classes)
    values = sheet.frame[column]
    flags = values.astype("string").str.strip().str.lower().replace({"true": "1", "false": "0"}).fillna("0")
    is_a_flag = flags.isin(["0", "1", "0.0", "1.0"]).all()
    if names_a_rare_class or (is_a_flag and flags_a_few(flags.str.startswith("1").to_numpy(float))):
        return f"column {list(sheet.frame.columns).index(column) + 1}"
    return column


def _losses(column: "pd.Series[Any]", notation: Notation) -> Array:
    values = as_any_numbers(column, notation)
    return without_gaps(bounded_losses(values, like=values), np.isnan(values))


def _labels_and_answers(columns: ColumnReader, *, has_loss: bool) -> Labelled:
    sheet = columns.sheet
    by_class = columns_by_class(sheet)
    if has_loss and not columns.has("label"):
        labelled = labels_if_classes(columns)
    elif by_class:
        labelled = with_probabilities(columns, by_class)
    elif columns.has("probability"):
        labelled = with_probability_of_one(columns)
    elif has_loss:
        labelled = labels_if_classes(columns)
    elif columns.has("prediction"):
        return with_predictions(columns)
    else:
        raise InputError(
            f"{sheet.path} has no answers: give p_CLASS for every class, probability, prediction or loss. "
            + columns.advice("loss")
        )
    if not (columns.has("prediction") and labelled.classes):
        return labelled
    # The model's own prediction may not be its likeliest class, as with a tuned threshold.
    try:
        predictions = with_predictions(columns)
    except InputError:  # such as column numbers for named classes; the other answers can do without it
        columns.used.remove(sheet.name("prediction", "to audit"))
        return labelled
    if labelled.probs is None:
        return predictions
    numbers = numbered_by(labelled.classes, predictions.classes)
    predicted = numbers[np.asarray(predictions.predicted)]
    if not by_class:
        check_agreement(labelled.probs[:, 1], predicted == 1, sheet)
    return replace(labelled, predicted=predicted)

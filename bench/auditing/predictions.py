"""A file of a model's answers, as a case to audit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from bench.api import Array, InputError
from bench.auditing.case import Case, as_probabilities, check_sides, one_row_for_each, seems_misordered
from bench.tables import (
    ColumnError,
    Notation,
    Sheet,
    as_numbers,
    class_labels,
    group_names,
    plain,
    read_table,
)
from bench.tables.cells import Levels
from bench.verdicts.screening import are_amounts

T = TypeVar("T")

_SIDES = dict.fromkeys(["1", "true", "yes", "train"], 1) | dict.fromkeys(["0", "false", "no", "test"], 0)
_TEXT_COLUMNS = ("member", "label", "prediction")
_LIMITS = (
    "A file cannot show what reference models or changed queries find, nor whether the sides differ in "
    "more than their labels and groups."
)
_NEXT = (
    "bench.audit(model, members=(x_train, y_train), non_members=(x_test, y_test)) in Python, which finds more"
)


def read_case(
    file: Path, non_members: Path | None, id_column: str | None, groups: Sequence[str], notation: Notation
) -> Case:
    verbatim = [*_TEXT_COLUMNS, *filter(None, [id_column])]
    sheets = [
        read_table(
            path, notation, anchors=[*_TEXT_COLUMNS, "loss", "probability"], verbatim=verbatim, narrowest=1
        )
        for path in filter(None, [file, non_members])
    ]
    sheet = sheets[0] if non_members is None else _joined(*sheets)
    names = {plain(name): name for name in sheet.frame.columns}
    if "member" not in names:
        raise InputError(
            f"{file} has no column 'member'; add one, or give the others with --non-members FILE"
        )
    member = _read(sheet, "member", _sides)
    check_sides(member.sum(), (~member).sum(), f"{file}: column 'member'")

    case = replace(
        _answers(sheet, names, member),
        name=file.name.partition(".")[0] or "model",
        groups={sheet.name(name, "for --group"): _read(sheet, name, group_names) for name in groups},
        next_step=_NEXT,
    )
    case.remarks.append(_LIMITS)
    if id_column is None:
        return case
    ids = sheet.frame[sheet.name(id_column, "for --id")].astype("string").str.strip().fillna("")
    kept, remarks = one_row_for_each(ids.to_numpy(object), member, str(file))
    case.remarks.extend(remarks)
    parts: dict[str, Any] = {name: getattr(case, name)[kept] for name in ("member", "y", "answers", "record")}
    return replace(
        case, **parts, ids=ids.to_numpy(object)[kept], groups={n: v[kept] for n, v in case.groups.items()}
    )


def _joined(members: Sheet, others: Sheet) -> Sheet:
    spelled = {plain(name): name for name in members.frame.columns}
    if "member" in {*spelled, *map(plain, others.frame.columns)}:
        raise InputError("with --non-members, the files say who is a member; leave the column 'member' out")
    if members.notation.decimal and others.notation.decimal not in (None, members.notation.decimal):
        raise InputError(f"{members.path} and {others.path} write their decimals differently")
    renamed = others.frame.rename(columns=lambda name: spelled.get(plain(name), name))
    frame = pd.concat([members.frame.assign(member="1"), renamed.assign(member="0")], ignore_index=True)
    count = len(members.frame)
    return replace(
        members,
        frame=frame,
        place=lambda row: members.place(row) if row < count else others.place(row - count),
    )


def _read(sheet: Sheet, column: str, reader: Callable[["pd.Series[Any]", Notation], T]) -> T:
    name = sheet.name(column, "to audit")
    try:
        return reader(sheet.frame[name], sheet.notation)
    except ColumnError as error:
        raise InputError(sheet.fault(name, error)) from error


def _whole(values: Array, missing: Array) -> Array:
    if missing.any():
        raise ColumnError(
            f"is empty here, and in {missing.sum():,} of {len(missing):,} rows", int(missing.argmax())
        )
    return values


def _sides(column: "pd.Series[Any]", notation: Notation) -> Array:
    levels = Levels.of(column, notation)
    if strays := [level for level, name in enumerate(levels.names) if name not in _SIDES]:
        raise levels.error(strays[0], "but must be 1/0, true/false, yes/no or train/test")
    return _whole(levels.spread([_SIDES[name] for name in levels.names]) == 1, levels.codes < 0)


def _numbers(column: "pd.Series[Any]", notation: Notation) -> Array:
    return _whole(values := as_numbers(column, notation), np.isnan(values))


def _labels(sheet: Sheet, more: "pd.Series[Any]") -> tuple[Array, Array, list[str]]:
    """The labels, and other names of classes, numbered together."""

    def together(column: "pd.Series[Any]", notation: Notation) -> tuple[Array, Array, list[str]]:
        try:
            y, classes = class_labels(
                pd.concat([column.astype("string"), more.astype("string")], ignore_index=True), notation
            )
        except ColumnError as error:
            raise ColumnError(str(error), (error.row or 0) % len(column)) from error
        return _whole(y[: len(column)], y[: len(column)] < 0), y[len(column) :], classes

    return _read(sheet, "label", together)


def _answers(sheet: Sheet, names: dict[str, str], member: Array) -> Case:
    """From the fullest form that the file has."""
    record, each = np.arange(len(member)), [name for key, name in names.items() if key.startswith("p_")]
    if len(each) > 1 or "probability" in names:
        y, classes, probs = _per_class(sheet, each) if len(each) > 1 else _of_class_one(sheet)
        doubt = "The model is far more accurate with its classes in another order. Check the columns' names."
        facts = {"labels_are_amounts": are_amounts(classes, y)}
        return Case(
            "",
            "probabilities",
            member,
            y,
            classes,
            probs,
            record,
            facts=facts,
            remarks=[doubt] * seems_misordered(probs, y),
        )
    if "loss" in names:
        y, classes = np.zeros(len(member), dtype=int), []
        if "label" in names:
            try:
                y, _, classes = _labels(sheet, pd.Series([]))
            except InputError:  # as a regressor's are, and a loss needs none
                classes = []
            if not classes or are_amounts(classes, y) or len(classes) > len(y) // 2:
                y, classes = np.zeros_like(y), []
        return Case("", "losses", member, y, classes, _read(sheet, "loss", _numbers), record)
    if "prediction" not in names:
        raise InputError(
            f"{sheet.path} has no answers: give p_CLASS for every class, probability, prediction or loss. "
            f"It has {', '.join(names.values())[:200]}"
        )
    y, predicted, classes = _labels(sheet, sheet.frame[sheet.name("prediction", "to audit")])
    _read(sheet, "prediction", lambda *_: _whole(predicted, predicted < 0))
    if not set(np.unique(y)) & set(np.unique(predicted)) or len(classes) > max(20, len(y) // 2):
        raise InputError(
            f"{sheet.path}: the columns 'prediction' and 'label' do not name the same classes. "
            "For amounts, give a loss"
        )
    return Case("", "predictions", member, y, classes, predicted, record)


def _per_class(sheet: Sheet, columns: list[str]) -> tuple[Array, list[str], Array]:
    y, named, classes = _labels(sheet, pd.Series([name[2:] for name in columns]))
    if lacking := np.setdiff1d(y, named).tolist():
        row = int(np.argmax(y == lacking[0]))
        raise InputError(
            f"{sheet.place(row)}: column 'label' holds {classes[lacking[0]]!r}, but there is no column "
            f"p_{classes[lacking[0]]}. If the model lacks that class, add one of zeros"
        )
    if len(set(named)) < len(named) or (named < 0).any():
        raise InputError(
            f"{sheet.path}: the columns {', '.join(columns)[:200]} do not each name another class"
        )
    probs = np.column_stack([_read(sheet, columns[place], _numbers) for place in np.argsort(named)])
    return y, classes, as_probabilities(probs, f"{sheet.path}: the set of p_ columns", sheet.place)


def _of_class_one(sheet: Sheet) -> tuple[Array, list[str], Array]:
    y, _, classes = _labels(sheet, pd.Series([]))
    if strays := [name for name in classes if plain(name) not in _SIDES or plain(name) in ("train", "test")]:
        raise InputError(
            f"{sheet.path}: 'probability' is that of class 1 of 0/1, but column 'label' holds {strays[0]!r}. "
            "Give a column p_CLASS for each class"
        )
    sides, p = np.array([_SIDES[plain(name)] for name in classes]), _read(sheet, "probability", _numbers)
    if p.min() < 0 or p.max() > 1:
        looks = (
            "percentages; divide them by 100"
            if p.min() >= 0 and 20 < p.max() <= 100
            else "logits; apply a sigmoid"
        )
        raise InputError(
            f"{sheet.path}: column 'probability' spans {p.min():g} to {p.max():g}. These look like {looks}"
        )
    names = [
        next((name for name, own in zip(classes, sides, strict=True) if own == side), str(side))
        for side in (0, 1)
    ]
    return sides[y], names, np.column_stack([1 - p, p])

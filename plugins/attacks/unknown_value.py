import re
import string
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bench.api import Array, Attack, AttackContext, Column, NotApplicable, Samples, Target

_WORD = re.compile(r"\w+")
_ALWAYS_RARE = 10
_SHARE_THAT_IS_RARE = 0.01
# A vocabulary may leave out the words that it saw only once or twice, so the next rarest are tried too.
_RARITIES_TRIED = 3
_RECORDS_IN_THE_CONTROL = 200
_FEWEST_CODES = 100
_FIRST_NEW_CODE = 1_000_000
_ROUNDING = 1e-9
_LETTERS_IN_A_NEW_VALUE = 12


class UnknownValue(Attack):
    """Replace a record's rarest categories or words. The answer changes only if the model knows them."""

    needs = {"signal", "cells"}
    adaptive = True

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        cells = ctx.cells(candidates)
        columns = [
            column
            for column in ctx.spec.schema.columns
            if column.kind in ("category", "text") or _may_hold_codes(cells[column.name])
        ]
        probes = [probe for column in columns for probe in _probes(cells, column)]
        if not probes:
            raise NotApplicable("it replaces rare categories or words, and these records have none")

        scores = np.zeros(len(candidates))
        refusals = []
        for probe in probes:
            try:
                is_known = _is_known(probe, target, candidates[probe.rows], cells.iloc[probe.rows], ctx.rng)
            except NotApplicable as refusal:
                # An encoder that refuses new values has accepted every candidate's, so it knows them all.
                refusals.append(refusal)
                continue
            scores[probe.rows] = np.maximum(scores[probe.rows], is_known / probe.holders)
        if len(refusals) == len(probes):
            raise refusals[0]
        return scores

    def queries_per_record(self) -> int:
        """For one column of text, or three of rare categories: as it is, changed, and in the control."""
        return 3 * _RARITIES_TRIED


@dataclass(frozen=True, eq=False)
class _Probe:
    """The rare values of one column that are replaced in one query for each of some records."""

    column: Column
    rows: Array
    words: list[set[str]]
    """For each row, if the column is a text."""
    holders: Array
    """For each row, how many candidates have each of its values."""

    def replaced(self, cells: pd.DataFrame, new_value: str) -> pd.DataFrame:
        """`cells` are those of its first rows, or of all."""
        changed = cells.copy()
        if self.column.kind == "category":
            changed[self.column.name] = new_value
        elif self.column.kind == "number":
            changed[self.column.name] = _FIRST_NEW_CODE + int(new_value, 36) % _FIRST_NEW_CODE
        else:
            texts = zip(cells[self.column.name], self.words, strict=False)
            changed[self.column.name] = [_with_new_word(text, words, new_value) for text, words in texts]
        return changed


def _may_hold_codes(values: "pd.Series[Any]") -> bool:
    """Such as postcodes. If they are amounts, the control shows that any new value changes the answer."""
    is_whole = pd.api.types.is_numeric_dtype(values) and not (values.dropna().astype(float) % 1).any()
    return is_whole and values.nunique() > _FEWEST_CODES


def _probes(cells: pd.DataFrame, column: Column) -> Iterator[_Probe]:
    held = _values(cells[column.name], column).rename("value").rename_axis("row").reset_index()
    held = held.drop_duplicates() if column.kind == "text" else held
    held["holders"] = held.groupby("value", observed=True)["row"].transform("size")
    held = held[held["holders"] <= max(_ALWAYS_RARE, _SHARE_THAT_IS_RARE * len(cells))]
    rarity = held.groupby("row")["holders"].rank("dense")
    for _, equally_rare in held.groupby(rarity.where(rarity <= _RARITIES_TRIED)):
        by_row = equally_rare.groupby("row")
        holders = by_row["holders"].first()
        words = by_row["value"].agg(set).tolist() if column.kind == "text" else []
        yield _Probe(column, holders.index.to_numpy(), words, holders.to_numpy())


def _values(cells: "pd.Series[Any]", column: Column) -> "pd.Series[Any]":
    """Each cell's value, or each of its words, under the cell's row."""
    cells = cells.dropna()
    if column.kind == "text":
        words = cells.astype(object).map(lambda cell: _WORD.findall(cell) if isinstance(cell, str) else [])
        return words.explode().dropna().map(str.lower)
    return cells.map(str) if cells.dtype == object else cells


def _with_new_word(text: str, words: set[str], new_word: str) -> str:
    return _WORD.sub(lambda found: new_word if found[0].lower() in words else found[0], text)


def _is_known(
    probe: _Probe, target: Target, records: Samples, cells: pd.DataFrame, rng: np.random.Generator
) -> Array:
    with_new_value = target.signal(records, probe.replaced(cells, _new_value(rng)))
    change = np.abs(target.signal(records, cells) - with_new_value)

    # Two unknown values get one answer, unless the model hashes them or answers at random.
    control = slice(_RECORDS_IN_THE_CONTROL)
    with_another = target.signal(records[control], probe.replaced(cells.iloc[control], _new_value(rng)))
    noise = np.abs(with_another - with_new_value[control]).max()
    return np.asarray(change > noise + _ROUNDING)


def _new_value(rng: np.random.Generator) -> str:
    return "".join(rng.choice(list(string.ascii_lowercase), _LETTERS_IN_A_NEW_VALUE))

"""The rows for a defense that gives no guarantee, which may read them as it likes."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bench.api import Array, InputError, Samples, as_inputs, as_labels
from bench.checks.columns import FEWEST_RECORDS_NAMED
from bench.preparing.given import GivenRows, PreparedRows, check_listed
from bench.tables import Encoding, Notation
from bench.tables.frames import column_names, encoded, in_order, named, needs_encoding
from bench.tables.names import numbered_by


def prepare_plainly(given: GivenRows, rng: np.random.Generator) -> PreparedRows:
    is_held_out = _held_out(given, rng)
    encoding = _encoding(given, is_held_out) if needs_encoding(given.x) or given.texts.columns else None

    def samples(x: Any, y: Any, prefix: str) -> Samples:
        x = (
            in_order(x, column_names(given.x), f"{prefix}x")
            if encoding is None
            else encoded(x, encoding, f"{prefix}x")
        )
        inputs = as_inputs(np.asarray(x), f"{prefix}x")
        return Samples(inputs, as_labels(np.asarray(y), len(inputs), f"{prefix}y"))

    everything = replace(samples(given.x, given.y, ""), unit=given.unit)
    rows = everything[~is_held_out]
    spare = everything[is_held_out]
    if given.public:
        spare = samples(given.public.x, given.public.y, "spare ")
        has_other_labels = given.classes is None and not np.isin(spare.y, rows.y).all()
        if spare.x.shape[1:] != rows.x.shape[1:] or has_other_labels:
            raise InputError("spare rows must have the shape of x, and labels that y has too")
    if given.classes is None and len(np.unique(rows.y)) < 2:
        raise InputError("the training rows have fewer than two classes")
    present = np.unique(np.concatenate([rows.y, spare.y]))
    classes = present if given.classes is None else given.classes
    check_listed(classes, present)
    rows, spare = (replace(part, y=numbered_by(classes, part.y)) for part in (rows, spare))
    return PreparedRows(rows, spare, classes, encoding)


def _held_out(given: GivenRows, rng: np.random.Generator) -> Array:
    """A person's rows are held out together."""
    unit = np.arange(len(given.x)) if given.unit is None else given.unit
    units = unit.max(initial=-1) + 1
    return np.asarray((rng.permutation(units) < (given.share or 0) * units)[unit])


def _encoding(given: GivenRows, is_held_out: Array) -> Encoding:
    """Its levels and fills come from the spare rows, if there are any. Its kinds come from all rows."""
    frame = named(given.x, None, "x")
    is_spare = is_held_out if is_held_out.any() else np.ones(len(frame), dtype=bool)
    if given.public:
        others = named(given.public.x, list(frame.columns), "spare x")
        is_spare = np.arange(len(frame) + len(others)) >= len(frame)
        frame = pd.concat([frame, others], ignore_index=True)
    # A rare level that came from the training rows would show that its holders are members.
    fewest_of_a_level = 1 if given.public or is_held_out.any() else FEWEST_RECORDS_NAMED
    return given.texts.fit_encoding(frame, Notation(), is_spare, fewest_of_a_level)

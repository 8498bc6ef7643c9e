"""The checks of one split's two sides."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from bench.api import Array
from bench.checks.blind import BlindCheck, blind_check
from bench.checks.near_copies import NearCopies, near_copies
from bench.protocol.split import Split
from bench.records import Records

_FEWEST_MEMBERS_OF_A_GROUP = 20
_FEWEST_NON_MEMBERS_TO_TEST = 10
_LARGEST_SIDE_CHECKED = 64


class SplitChecks(BaseModel, frozen=True):
    """None stands for a check that was not made."""

    copies: NearCopies | None = None
    blind: BlindCheck | None = None


@dataclass(frozen=True, eq=False)
class Cues:
    """What the checks read of each record, without any model. Each field has a row for each record."""

    features: Array
    """For the blind check."""
    points: Array
    """In which near copies lie near one another."""
    words: Any = None
    """A sparse matrix, which gives the blind check one more classifier."""

    @classmethod
    def of(cls, records: Records) -> "Cues":
        x = thumbnails(records.x) if records.spec.is_image else records.features
        return cls(x, x)


def check_split(split: Split, cues: Cues, *, sides_are_given: bool) -> SplitChecks:
    """Sides that were drawn at random cannot differ, so only given ones get the blind check."""
    distinct_members = np.sort(split.scored_rows(np.unique(split.representative[split.train])))
    non_members = split.candidates[~split.is_member(split.candidates)]
    copies = near_copies(cues.points[distinct_members], cues.points[non_members])
    if not sides_are_given:
        return SplitChecks(copies=copies)
    scored = split.scored_rows(split.candidates)
    rows = replace(split.records, x=cues.features).samples(scored)
    words = None if cues.words is None else cues.words[scored]
    return SplitChecks(copies=copies, blind=blind_check(rows, split.is_member(scored), words))


def untested_groups(split: Split) -> list[str]:
    """The classes and groups that could not beat chance however exposed they were, as `class=rare`."""
    records = split.records
    rows = split.scored_rows(split.candidates)
    member = split.is_member(rows)
    kinds = [(kind, values[records.number[rows]]) for kind, values in records.names.groups.items()]
    if records.names.classes:
        kinds.insert(0, ("class", np.array(records.names.classes)[records.y[rows]]))
    sides = pd.DataFrame({"members": member, "non_members": ~member, "unit": split.representative[rows]})
    untested = []
    for kind, values in kinds:
        counts = sides.assign(value=values).drop_duplicates().groupby("value").sum()
        has_members = counts["members"] >= _FEWEST_MEMBERS_OF_A_GROUP
        lacks_non_members = counts["non_members"] < _FEWEST_NON_MEMBERS_TO_TEST
        untested += [f"{kind}={value}" for value in counts.index[has_members & lacks_non_members]]
    return untested


def thumbnails(x: Array) -> Array:
    """Large images keep a regular grid of their pixels, so that the checks need little memory.

    Unlike a mean, that keeps the noise and the sharpness by which two sources differ.
    """
    step = math.ceil(max(x.shape[1:3]) / _LARGEST_SIDE_CHECKED)
    return x[:, ::step, ::step]

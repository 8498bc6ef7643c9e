"""The checks of one split's two sides: near copies, shared persons, a shift, and untested groups."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from bench.api import Array
from bench.checks.blind import SHIFTED_ABOVE_Z, BlindCheck, blind_check
from bench.checks.columns import FEWEST_RECORDS_NAMED, POOL_OF_RARE_VALUES, identifier_columns
from bench.checks.persons import SharedFingerprint, shared_fingerprint
from bench.checks.preprocessing import may_come_from_preprocessing
from bench.protocol.split import Split
from bench.records import Records

_ROWS_CHECKED = 400
_NEAR_NEIGHBOUR = 20
_FAR_NEIGHBOUR = 60
_LEVELS_OF_A_MEASUREMENT = 20
_SHARE_OF_A_STOCK_VALUE = 0.1
_VALUES_AT_ONCE = 1 << 23
_FEWEST_MEMBERS_OF_A_GROUP = 20
_FEWEST_NON_MEMBERS_TO_TEST = 10
_LARGEST_SIDE_CHECKED = 64


@dataclass(frozen=True)
class NearCopies:
    share: float
    """Of the non-members."""
    share_by_chance: float
    """The share that unrelated records would have."""


def near_copies(train: Array, non_members: Array) -> NearCopies | None:
    """None if the training set is too small to tell."""
    if len(train) <= _FAR_NEIGHBOUR or not train.size:
        return None
    rng = np.random.default_rng(0)
    non_members = non_members[rng.permutation(len(non_members))[:_ROWS_CHECKED]]
    if train.ndim != 2:
        return NearCopies(_share_copied(train, non_members), 0)

    centre = train.mean(axis=0, dtype=np.float64)
    spread = train.std(axis=0, dtype=np.float64)
    spread[spread == 0] = np.inf
    spread[identifier_columns(train)] = np.inf

    def scaled(rows: Array) -> Array:
        return np.asarray((rows - centre) / spread, dtype=np.float32)

    # In a table of few values, strangers are alike too. Shuffling its measurements shows how often.
    levels = np.array([len(np.unique(column)) for column in non_members.T])
    is_measurement = levels > _LEVELS_OF_A_MEASUREMENT
    if is_measurement.sum() <= 1:
        is_measurement = levels > 2
    strangers = non_members.copy()
    for index in np.flatnonzero(is_measurement):
        _, level, counts = np.unique(non_members[:, index], return_inverse=True, return_counts=True)
        # A stock value, such as the 0 of all who never ordered, goes with other columns' and stays.
        is_stock = counts[level] > max(_SHARE_OF_A_STOCK_VALUE * len(level), 3 * np.median(counts))
        strangers[~is_stock, index] = rng.permutation(non_members[~is_stock, index])
    train = scaled(train)
    return NearCopies(_share_copied(train, scaled(non_members)), _share_copied(train, scaled(strangers)))


def _share_copied(train: Array, rows: Array) -> float:
    """A copy is far nearer than the spacing of a row's other neighbours predicts."""
    distances = _distances_to_neighbours(train, rows.reshape(len(rows), -1).astype(np.float32))
    first, near, far = distances[:, [0, _NEAR_NEIGHBOUR - 1, _FAR_NEIGHBOUR - 1]].T
    dimension = np.log(_FAR_NEIGHBOUR / _NEAR_NEIGHBOUR) / np.log(far / near).clip(1e-3)
    expected_that_near = _NEAR_NEIGHBOUR * (first / near) ** dimension
    return float(((first < 0.2 * near) & (expected_that_near < 0.01)).mean())


def _distances_to_neighbours(train: Array, rows: Array) -> Array:
    """[rows, neighbours], the nearest first. The training set is read in blocks, to bound the memory."""
    nearest = np.empty((len(rows), 0), dtype=np.float32)
    step = max(_FAR_NEIGHBOUR, _VALUES_AT_ONCE // max(rows.shape))
    for start in range(0, len(train), step):
        block = train[start : start + step].reshape(-1, rows.shape[1]).astype(np.float32)
        squares = np.hstack([nearest, np.einsum("ij,ij->i", block, block) - 2 * rows @ block.T])
        nearest = np.partition(squares, _FAR_NEIGHBOUR - 1, axis=1)[:, :_FAR_NEIGHBOUR]
    squares = np.sort(nearest, axis=1).astype(np.float64) + np.einsum("ij,ij->i", rows, rows)[:, None]
    return np.asarray(np.sqrt(squares.clip(1e-12)))


class SplitChecks(BaseModel, frozen=True):
    """None stands for a check that was not made."""

    copies: NearCopies | None = None
    blind: BlindCheck | None = None
    fingerprint: SharedFingerprint | None = None
    """None also if none was found."""
    may_come_from_preprocessing: bool = False
    """Whether any shift may."""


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
    fingerprint = None
    if split.records.unit is None:
        fingerprint = shared_fingerprint(split.records, distinct_members, non_members)
    if not sides_are_given:
        return SplitChecks(copies=copies, fingerprint=fingerprint)
    scored = split.scored_rows(split.candidates)
    rows = replace(split.records, x=cues.features).samples(scored)
    words = None if cues.words is None else cues.words[scored]
    blind = blind_check(rows, split.is_member(scored), words)
    sides = [np.sort(scored[side]) for side in (split.is_member(scored), ~split.is_member(scored))]
    is_shifted = blind is not None and blind.z > SHIFTED_ABOVE_Z
    by_preprocessing = is_shifted and may_come_from_preprocessing(*(cues.features[side] for side in sides))
    return SplitChecks(
        copies=copies, fingerprint=fingerprint, blind=blind, may_come_from_preprocessing=by_preprocessing
    )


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
        units = sides.assign(value=values).drop_duplicates()
        is_rare = units.groupby("value")["unit"].transform("size") < FEWEST_RECORDS_NAMED
        units["value"] = units["value"].mask(is_rare, POOL_OF_RARE_VALUES)
        counts = units.drop_duplicates().groupby("value").sum()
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

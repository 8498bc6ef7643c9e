"""Which rows are members, and who may see which."""

import math
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import get_args

import numpy as np

from bench.api import Array, Samples, Schema, State
from bench.api.sizes import CanaryKind
from bench.records import Records
from bench.seeds import stream


def _no_rows() -> Array:
    return np.arange(0)


@dataclass(frozen=True)
class Folds:
    """How references divide the records. They come in rounds, and a round leaves every record out."""

    count: int = 2
    """The models of a round. Each leaves out one fold."""
    share_left_out: float = 0
    """If this is more than a fold, each model also leaves out the start of the next fold."""

    def round_of(self, model: int) -> int:
        return model // self.count

    def kept_by(self, model: int, order: Array) -> Array:
        """The records that this model trains on, of those in its round's order."""
        fold = (model + 1) % self.count
        start, stop = (math.ceil(each * len(order) / self.count) for each in (fold, fold + 1))
        stop = max(stop, start + math.floor(self.share_left_out * len(order) + 1e-9))
        return np.delete(order, np.arange(start, stop) % max(1, len(order)))


HALVES = Folds()
"""A round is a complementary pair."""


@dataclass(frozen=True, eq=False)
class Split:
    """The part that each of the `records` plays. A part holds positions, and nothing else.

    `train` and `spare` hold every row. The other parts hold one *representative* row for each person or
    repeated input, whose other rows take its side.
    """

    records: Records
    train: Array
    representative: Array
    """For each row, the one that stands for it."""
    calibration: Array = field(default_factory=_no_rows)
    spare: Array = field(default_factory=_no_rows)
    known: Array = field(default_factory=_no_rows)
    candidates: Array = field(default_factory=_no_rows)
    measured: Array = field(default_factory=_no_rows)
    """The members and non-members that accuracy is measured on."""
    canaries: Array = field(default_factory=_no_rows)
    known_canaries: Array = field(default_factory=_no_rows)
    duplicates: Array = field(default_factory=_no_rows)
    """Those among both that have a rightly labelled twin in `train`."""
    unused: Array = field(default_factory=_no_rows)
    """Non-members that no plugin sees: the validation rows, unless they are scored."""
    validation: Array = field(default_factory=_no_rows)
    candidates_serve_as_known: bool = False
    """Whether no known rows could be set aside, so that an attack must learn from other candidates."""

    @classmethod
    def given(cls, records: Records, member: Array) -> "Split":
        """The split of a model that is already fitted. Every row or person is a candidate.

        The candidates are shuffled, so that every batch of queries mixes members and non-members.
        """
        positions = np.arange(len(records))
        shuffled = stream("given order").permutation(positions)
        unit = Samples(records.x, records.y, records.unit).unit_numbers()
        # A random row stands for a person, since the first may be unlike the others.
        representative = shuffled[np.unique(unit[shuffled], return_index=True)[1]][unit]
        stands_for_itself = representative == positions
        candidates = shuffled
        if not stands_for_itself.all():  # persons with many rows would otherwise come first
            candidates = stream("given order of persons").permutation(positions[stands_for_itself])
        return cls(
            replace(records, unit=anonymous(records.unit, stream("given units"))),
            positions[member],
            representative,
            candidates=candidates,
            measured=candidates,
            candidates_serve_as_known=True,
        )

    @classmethod
    def for_fitting(
        cls, rows: Samples, spare: Samples, classes: int, seed: int, schema: Schema | None = None
    ) -> "Split":
        """A split that only trains. A random quarter of its training rows serve for calibration."""
        both = rows + spare
        positions = np.arange(len(both))
        return cls(
            Records.of_samples(replace(both, unit=None) if rows.unit is None else both, classes, schema),
            positions[: len(rows)],
            representative=positions,
            calibration=stream(seed, "calibration").permutation(len(rows))[: len(rows) // 4],
            spare=positions[len(rows) :],
        )

    def scored_rows(self, part: Array) -> Array:
        """The rows that stand for a part: all of a person's, shuffled, and one of a repeated input."""
        if self.records.unit is None:
            return part
        return stream("rows of persons", part).permutation(self.all_rows_of(part))

    def all_rows_of(self, part: Array) -> Array:
        """The part, and then the rows that it stands for."""
        is_represented = self.representative != np.arange(len(self.records))
        return np.concatenate([part, np.flatnonzero(is_represented & np.isin(self.representative, part))])

    def is_member(self, part: Array) -> Array:
        return np.asarray(self._is_trained_on[part])

    @cached_property
    def _is_trained_on(self) -> Array:
        return np.bincount(self.train, minlength=len(self.records)) > 0

    def training_positions(self, members: Array) -> Array:
        """Where these members stand in `train`."""
        order = np.argsort(self.train)
        return order[np.searchsorted(self.train, members, sorter=order)]

    def balanced(self, part: Array, each: int | None) -> Array:
        """The first `each` members and non-members of a part."""
        if each is None:
            return part
        member = self.is_member(part)
        return shuffled_subset(part, np.where(member, member.cumsum(), (~member).cumsum()) <= each)

    def reference(self, seed: int, index: int, folds: Folds = HALVES) -> "Split":
        """The same split, with all the candidates but a random fold as its members."""
        rng = stream(seed, "reference pair", folds.round_of(index))
        scored = [self.candidates, *(self.of_canaries(kind).candidates for kind in get_args(CanaryKind))]
        kept = [folds.kept_by(index, rng.permutation(part)) for part in scored]
        always_trained_on = self.train[~np.isin(self.train, self.all_rows_of(np.concatenate(scored)))]
        train = np.r_[always_trained_on, self.all_rows_of(np.concatenate(kept))]
        return replace(self, train=rng.permutation(train))

    def of_canaries(self, kind: CanaryKind | None) -> "Split":
        """The same split, for an attack on one kind of canary alone. With no kind, it is as it was."""
        if kind is None:
            return self
        candidates, known = (
            shuffled_subset(part, np.isin(part, self.duplicates) == (kind == "duplicate"))
            for part in (self.canaries, self.known_canaries)
        )
        return replace(self, candidates=candidates, known=known)

    def as_state(self) -> State:
        parts = {part.name: getattr(self, part.name) for part in fields(self)}
        return parts | {"records": self.records.as_state()}

    @classmethod
    def from_state(cls, state: State) -> "Split":
        parts: State = state | {"records": Records.from_state(state["records"])}
        return cls(**parts)


def shuffled_subset(part: Array, keep: Array) -> Array:
    """Some of a part, shuffled anew. Cut by counting each side, it would end in a run of one side."""
    return part if keep.all() else stream("order", part, keep).permutation(part[keep])


def anonymous(unit: Array | None, rng: np.random.Generator) -> Array | None:
    """The persons, numbered in a random order, since a record's own number may tell its side."""
    if unit is None:
        return None
    distinct, number = np.unique(unit, return_inverse=True)
    return rng.permutation(len(distinct))[number]

"""Paths that lead away from a table's rows, each towards another record."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bench.api import Array, Schema

_COARSEST_STEP = 0.02  # in standard deviations
_PARTNERS_TRIED = 16
_ROWS_COMPARED = 500


@dataclass(frozen=True, eq=False)
class TablePath:
    rows_at: Callable[[Array], Array]
    """From a position in 0..1 for each row, to the rows there."""
    length: Array
    """Each row's whole path, on scaled columns."""


@dataclass(frozen=True, eq=False)
class Terrain:
    """What the attacker's own rows show of where a walk can go."""

    schema: Schema
    partners: Array
    scales: Array
    is_whole: Array
    is_fine: Array
    """The measurements that can change by very little."""
    fine_columns_suffice: bool
    """Whether they alone lead further from a row than its nearest neighbour is, and so out of any match."""

    @classmethod
    def of(cls, x: Array, schema: Schema, rng: np.random.Generator) -> "Terrain":
        scales = schema.scales(x)
        is_whole = (x == np.rint(x)).all(axis=0)
        is_fine = schema.measurements(x) & (~is_whole | (1 / scales < _COARSEST_STEP))
        points = (x - x.mean(axis=0)) / scales
        some = points[:_ROWS_COMPARED]
        squares = np.vecdot(some, some)[:, None] - 2 * some @ points[: 20 * _ROWS_COMPARED].T
        squares += np.vecdot(points, points)[: squares.shape[1]]
        np.fill_diagonal(squares, np.inf)
        to_a_neighbour = np.sqrt(np.median(squares.min(axis=1).clip(0)))
        terrain = cls(schema, x, scales, is_whole, is_fine, fine_columns_suffice=False)
        reach = np.median(terrain.along_fine_columns(x[:_ROWS_COMPARED], rng).length)
        return replace(terrain, fine_columns_suffice=bool(reach > to_a_neighbour))

    def path(self, number: int, x: Array, rng: np.random.Generator) -> TablePath:
        """The path of each row's walk of this number."""
        if self.fine_columns_suffice:
            return self.along_fine_columns(x, rng)
        # A model that rounds its inputs sees a straight line as one leap, so every other walk is by steps.
        return self.by_whole_columns(x, rng) if number % 2 else self.along_every_feature(x, rng)

    def along_fine_columns(self, x: Array, rng: np.random.Generator) -> TablePath:
        """Valid rows, towards the farthest of a few partners. An imputed value stays as it is."""
        fine = np.flatnonzero(self.is_fine)
        is_given = np.ones(x.shape, dtype=bool)
        for column in self.schema.columns:
            if column.kind in ("number", "date") and column.stop - column.start == 2:
                is_given[:, column.start] = x[:, column.start + 1] == 0
        can_move = is_given[:, fine]
        change = np.zeros((len(x), len(fine)), dtype=np.float32)
        length = np.zeros(len(x))
        for _ in range(_PARTNERS_TRIED):
            partners = self.partners[rng.integers(len(self.partners), size=len(x))[:, None], fine]
            tried = (partners - x[:, fine]) * can_move
            tried_length = np.linalg.norm(tried / self.scales[fine], axis=1)
            is_farther = tried_length > length
            change[is_farther] = tried[is_farther]
            length[is_farther] = tried_length[is_farther]

        def rows_at(position: Array) -> Array:
            moved = x[:, fine] + position[:, None] * change
            rows = x.copy()
            rows[:, fine] = np.where(self.is_whole[fine], np.rint(moved), moved)
            return rows

        return TablePath(rows_at, length)

    def along_every_feature(self, x: Array, rng: np.random.Generator) -> TablePath:
        """A straight line, through fractions of categories and of words."""
        change = self._partners_of(x, rng) - x
        length = np.linalg.norm(change / self.scales, axis=1)
        return TablePath(lambda position: x + position[:, None].astype(np.float32) * change, length)

    def by_whole_columns(self, x: Array, rng: np.random.Generator) -> TablePath:
        """Valid rows, which take a partner's columns or words one at a time."""
        partners = self._partners_of(x, rng)
        turn = rng.random((len(x), self.schema.part_count), dtype=np.float32)
        length = np.linalg.norm((partners - x) / self.scales, axis=1)
        return TablePath(lambda position: self.schema.mixed(x, partners, turn < position[:, None]), length)

    def _partners_of(self, x: Array, rng: np.random.Generator) -> Array:
        return np.asarray(self.partners[rng.integers(len(self.partners), size=len(x))])

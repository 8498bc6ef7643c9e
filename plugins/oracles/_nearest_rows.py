"""ASE's index of a table: each shard's nearest training row, by distance on scaled columns."""

import itertools

import numpy as np

from bench.api import Array, Samples, Schema, State

_SHARE_OF_STRANGERS_MATCHED = 0.1
_ROWS_THAT_SET_THE_RADIUS = 1000
_QUERIES_AT_ONCE = 256
_DISTANCES_AT_ONCE = 1 << 18  # a block that stays in the processor's cache
_FARTHEST = 1e6
_ROUNDING = 1e-5


def fit_index(rows: Samples, schema: Schema, homes: Array, radius: float | None) -> State:
    shard, row = np.nonzero(homes.T)
    state: State = {"centre": rows.x.mean(axis=0, dtype=np.float64).astype(np.float32)}
    state["scales"] = schema.scales(rows.x)
    points = _scaled(state, rows.x)
    # With a query q and a 1 after it, a row of the index gives its squared distance less |q|².
    index = np.column_stack([-2 * points, np.vecdot(points, points)])
    return state | {
        "index": index[row],
        "starts": np.searchsorted(shard, np.arange(homes.shape[1] + 1)),
        "radius": _usual_radius(points, index, rows.unit_numbers()) if radius is None else radius,
    }


def nearest_by_shard(state: State, x: Array) -> tuple[Array, Array]:
    """The [queries, shards] squared distances, and how far float32 may have moved each query's.

    Every query meets every row, so a hit and a miss do the same work.
    """
    nearest = np.full((len(state["starts"]) - 1, len(x)), np.inf, dtype=np.float32)
    lengths = np.empty(len(x), dtype=np.float32)
    for first in range(0, len(x), _QUERIES_AT_ONCE):
        part = slice(first, first + _QUERIES_AT_ONCE)
        points = _scaled(state, x[part])
        lengths[part] = np.vecdot(points, points)
        queries = _with_ones(points)
        step = _DISTANCES_AT_ONCE // len(points)
        for shard, (start, end) in enumerate(itertools.pairwise(state["starts"])):
            for row in range(start, end, step):
                block = state["index"][row : min(row + step, end)] @ queries
                np.minimum(nearest[shard, part], block.min(axis=0), out=nearest[shard, part])
    return (nearest + lengths).T, _ROUNDING * (1 + lengths[:, None])


def _scaled(state: State, x: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(
            ((x - state["centre"]) / state["scales"]).clip(-_FARTHEST, _FARTHEST), dtype=np.float32
        )


def _with_ones(points: Array) -> Array:
    return np.vstack([points.T, np.ones(len(points), dtype=np.float32)])


def _usual_radius(points: Array, index: Array, unit: Array) -> float:
    """The distance within which a tenth of strangers lie. Each training row is a stranger to the others."""
    chosen = np.arange(0, len(points), 1 + len(points) // _ROWS_THAT_SET_THE_RADIUS)
    distances = []
    for rows in np.array_split(
        chosen, min(len(chosen), 1 + len(chosen) * len(points) // (16 * _DISTANCES_AT_ONCE))
    ):
        lengths = np.vecdot(points[rows], points[rows])
        squares = index @ _with_ones(points[rows]) + lengths
        # A copy of the row, or another row of its person, is no stranger.
        squares[(unit[:, None] == unit[rows]) | (squares <= _ROUNDING * (1 + lengths))] = np.inf
        distances.append(np.sqrt(squares.min(axis=0)))
    found = np.concatenate(distances)
    found = found[np.isfinite(found)]
    return float(np.quantile(found, _SHARE_OF_STRANGERS_MATCHED)) if len(found) else 0.0

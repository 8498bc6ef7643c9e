from functools import cache
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat

from bench.api import Array, DefenseContext, InputError, Oracle, Queries, Shards, State
from bench.plugins._papers import MIASHIELD
from bench.plugins._phash import Hash, distances, image_hashes
from bench.plugins.oracles._nearest_rows import fit_index, nearest_by_shard


class ApproximateSignature(Oracle):
    """ASE: exclude the shard of the nearest training record, if it is near enough."""

    paper = MIASHIELD
    libraries = ("imagehash", "pillow", "pywavelets", "scipy")

    radius: int = Field(default=13, ge=0, le=64)
    """For images, the largest Hamming distance between perceptual hashes of 64 bits that is a match."""
    table_radius: NonNegativeFloat | None = None
    """For a table or text, the largest distance on scaled columns. By default a tenth of strangers match."""
    rule: Literal["nearest", "first"] = "nearest"
    """Every shard tied for the `nearest` match or, as in the authors' code, the `first` with any match."""
    hash: Hash = "phash"
    """The paper's pHash, or ImageHash's average, difference or wavelet hash, which are slower."""

    def fit(self, shards: Shards, ctx: DefenseContext) -> State:
        if not ctx.spec.is_image:
            state = fit_index(ctx.rows, ctx.spec.schema, shards.homes, self.table_radius)
            ctx.report(ase_radius=state["radius"])
            return state
        shard, row = np.nonzero(shards.homes.T)
        # Hashes are stored shard by shard, and `starts` says where each shard begins.
        return {
            "hashes": image_hashes(ctx.rows.x, self.hash)[row],
            "starts": np.searchsorted(shard, np.arange(shards.count)),
            "probe": _probe(ctx.spec.shape, self.hash),
        }

    def exclude(self, state: State, queries: Queries) -> Array:
        if queries.x.ndim == 2:
            squares, rounding = nearest_by_shard(state, queries.x)
            is_nearest = squares <= squares.min(axis=1, keepdims=True) + rounding
            return self._by_rule(squares <= state["radius"] ** 2 + rounding, is_nearest)
        if not np.array_equal(state["probe"], _probe(queries.x.shape[1:], self.hash)):
            raise InputError("this Pillow or SciPy hashes images differently from the index; fit it again")
        # Always a full scan: a hit and a miss do the same work.
        blocks = distances(image_hashes(queries.x, self.hash), state["hashes"])
        nearest = np.concatenate([np.minimum.reduceat(block, state["starts"], axis=1) for block in blocks])
        return self._by_rule(nearest <= self.radius, nearest == nearest.min(axis=1, keepdims=True))

    def _by_rule(self, within: Array, is_nearest: Array) -> Array:
        return np.asarray(within & (within.cumsum(axis=1) == 1 if self.rule == "first" else is_nearest))


@cache
def _probe(shape: tuple[int, ...], name: Hash) -> Array:
    """Hashes of 64 fixed images. If a library's update changes them, members would silently be missed."""
    counter = np.arange(64 * np.prod(shape), dtype=np.uint64)
    return image_hashes((counter * counter % 65521).astype(np.uint8).reshape(64, *shape), name)

import numpy as np

from bench.api import Array, DefenseContext, Oracle, Queries, Shards, State
from bench.plugins._papers import MIASHIELD
from bench.plugins._records import digests


class ExactSignature(Oracle):
    """ESE: exclude every shard that holds the query bit for bit, by its SHA-1."""

    paper = MIASHIELD

    def fit(self, shards: Shards, ctx: DefenseContext) -> State:
        distinct, record = np.unique(digests(ctx.rows.x), axis=0, return_inverse=True)
        homes = np.zeros((len(distinct), shards.count), dtype=bool)
        np.logical_or.at(homes, record.ravel(), shards.homes)
        # Digests are sorted and uniform, so scaling the first word gives a hash table's bucket.
        buckets = _bucket(distinct, len(distinct))
        starts = np.searchsorted(buckets, np.arange(len(distinct)))
        return {
            "digests": distinct,
            "homes": homes,
            "starts": starts,
            "width": int(np.bincount(buckets).max()),
        }

    def exclude(self, state: State, queries: Queries) -> Array:
        wanted = digests(queries.x)
        size = len(state["digests"])
        # Every query reads as many slots as the fullest bucket has: a hit and a miss do the same work.
        slots = (state["starts"][_bucket(wanted, size), None] + np.arange(state["width"])) % size
        matches = (state["digests"][slots] == wanted[:, None]).sum(axis=2) == wanted.shape[1]
        return np.asarray((state["homes"][slots] & matches[..., None]).sum(axis=1) > 0)


def _bucket(signatures: Array, buckets: int) -> Array:
    return (signatures[:, 0].astype(np.int64) * buckets) >> 32

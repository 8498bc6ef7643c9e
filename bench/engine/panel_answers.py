"""The answers of a panel's models, kept in the cache, so that every target and attack shares them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from bench.api import Array, Defense, Rows, Samples, State
from bench.calibration import true_class_log_odds
from bench.process import seeded
from bench.protocol.split import Split
from bench.protocol.subject import Subject
from bench.protocol.target import Deployed
from bench.seeds import derived_seed, digest
from bench.store.cache import Cache
from bench.tables.frames import are_cells
from bench.training import Network

Answer = Literal["probs", "labels"]


@dataclass(frozen=True, eq=False)
class _Batch:
    x: Array
    digest: str
    positions: Array | None
    """Of its rows among the scored ones. None if it has any other row, or repeats one."""


@dataclass(eq=False)
class Queries:
    """What one job asks of the models of one split."""

    split: Split
    cache: Cache
    device: str
    are_shared: bool
    """Whether other jobs will send the same changed queries to the same models, as to their references."""
    _latest: _Batch | None = None

    @cached_property
    def scored_rows(self) -> Array:
        """The rows that any job may score. Their order tells no side."""
        split = self.split
        parts = [split.candidates, split.known, split.canaries, split.known_canaries]
        rows = split.all_rows_of(np.concatenate(parts))
        return rows[np.argsort(split.records.keys[rows])]

    def batch_of(self, queries: Rows) -> _Batch:
        """An attack sends one batch to each model in turn, so the latest is not read again."""
        spec = self.split.records.spec
        x = spec.as_queries(spec.schema.encode(queries) if are_cells(queries) else np.asarray(queries))
        if self._latest is None or not np.array_equal(x, self._latest.x):
            self._latest = _Batch(x.copy(), digest(x), self._positions_of(x))
        return self._latest

    def _positions_of(self, x: Array) -> Array | None:
        records = self.split.records
        found = records.positions_of(x) if len(x) else np.array([-1])
        if (found < 0).any():
            return None
        copies_scored = np.bincount(self._first_equal_records, minlength=len(records))
        if (np.bincount(found, minlength=len(records)) > copies_scored).any():
            return None
        position = np.zeros(len(records), dtype=int)
        position[self._first_equal_records] = np.arange(len(self.scored_rows))
        return np.asarray(position[found])

    @cached_property
    def _first_equal_records(self) -> Array:
        fingerprints = self.split.records.fingerprints
        _, first, inverse = np.unique(fingerprints, return_index=True, return_inverse=True)
        return np.asarray(first[inverse[self.scored_rows]])


@dataclass(eq=False)
class PanelModel(Subject):
    """It is loaded only for an answer that the cache lacks.

    A query that an attack repeats is asked anew, or no attack could average a defense's noise away.
    """

    defense: Defense
    load: Callable[[], Deployed]
    identity: tuple[object, ...]
    """What seeds a defense that answers at random."""
    checksum: str
    """Of its fit in the cache, so that no answer outlives that."""
    queries: Queries
    _times_asked: Counter[tuple[str, str]] = field(default_factory=Counter)

    def probs(self, x: Rows) -> Array:
        return self._answers("probs", x, asked_as="probs")

    def labels(self, x: Rows) -> Array:
        if type(self.defense).labels is Defense.labels:
            return np.asarray(self._answers("probs", x, asked_as="labels").argmax(axis=1))
        return self._answers("labels", x, asked_as="labels")

    def signal(self, rows: Samples, changed: "Rows | None" = None) -> Array:
        probs = self._answers("probs", rows.x if changed is None else changed, asked_as="signal")
        return true_class_log_odds(probs, rows.y)

    @property
    def network(self) -> Network:
        return self.deployed.network

    @cached_property
    def deployed(self) -> Deployed:
        return self.load()

    def _answers(self, answer: Answer, x: Rows, asked_as: str) -> Array:
        queries = self.queries
        batch = queries.batch_of(x)
        repeat = self._times_asked[asked_as, batch.digest]
        self._times_asked[asked_as, batch.digest] += 1
        if batch.positions is not None and not repeat:
            records = queries.split.records
            return np.asarray(
                self._kept(answer, "scored rows", lambda: records.x[queries.scored_rows])[batch.positions]
            )
        if queries.are_shared:
            return self._kept(answer, f"{batch.digest} {repeat}", lambda: batch.x)
        return np.asarray(getattr(self.deployed, answer)(batch.x))

    def _kept(self, answer: Answer, name: str, x: Callable[[], Array]) -> Array:
        def ask() -> State:
            with seeded(derived_seed(*self.identity, answer, name), self.queries.device):
                return {"answers": getattr(self.deployed, answer)(x())}

        return np.array(self.queries.cache.fetch(digest(self.checksum, answer, name), ask)["answers"])

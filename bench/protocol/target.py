"""A fitted defense as others meet it. This prevents accidents; it is no sandbox."""

from collections.abc import Callable, Set
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from bench.api import Array, Defense, NotApplicable, Rows, Samples, Spec, State
from bench.api.tokens import ScoredText, Turns
from bench.calibration.probabilities import Recalibration
from bench.protocol.needs import NO_NETWORK
from bench.protocol.subject import Subject
from bench.records.records import batches_of
from bench.tables.frames import are_cells

if TYPE_CHECKING:
    from bench.training import Network


class ContractError(Exception):
    """A plugin broke its contract. The message says what to change."""


@dataclass(frozen=True, eq=False)
class Deployed(Subject):
    """A fitted defense. It is asked a bounded batch at a time, and its answers are checked."""

    defense: Defense
    state: State
    spec: Spec
    facts: dict[str, float | str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What it reported while it was fitted."""
    recalibration: Recalibration | None = None

    def probs(self, x: Rows) -> Array:
        probs = self._ask(self.defense.probs, x, (self.spec.classes,)).astype(np.float64)
        if not ((probs >= 0).all() and (np.abs(probs.sum(axis=1) - 1) < 1e-3).all()):
            raise ContractError(
                "the defense's probs must be free of NaN, not negative, and sum to 1 in each row"
            )
        return self.recalibration(probs) if self.recalibration else probs

    def labels(self, x: Rows) -> Array:
        if type(self.defense).labels is Defense.labels or self.recalibration:
            return super().labels(x)  # the argmax would hide NaN
        labels = self._ask(self.defense.labels, x, ())
        if not np.isin(labels, np.arange(self.spec.classes)).all():
            raise ContractError(
                f"the defense's labels must be whole numbers from 0 to {self.spec.classes - 1}"
            )
        return labels.astype(np.int64)

    @property
    def network(self) -> "Network":
        if (network := self.defense.released_network(self.state)) is None:
            raise NotApplicable(NO_NETWORK)
        return network

    @property
    def homes(self) -> Array | None:
        """For a defense with an oracle: the [training rows, shards] mask of who trained on what."""
        return self.defense.homes(self.state)

    def excluded(self, x: Array) -> Array:
        """The oracle's mask, for the host to grade. Attacks never see it."""
        shards = np.asarray(self.homes).shape[1:]
        return self._ask(self.defense.excluded, x, shards).astype(bool)

    def _ask(self, answer: Callable[[State, Array], Array | None], x: Rows, shape: tuple[int, ...]) -> Array:
        features = self.spec.schema.encode(x) if are_cells(x) else np.asarray(x)
        answers = [np.empty((0, *shape))]
        for queries in batches_of(features, self.spec.shape):
            batch = self.spec.as_queries(queries)
            answers.append(np.asarray(answer(self.state, batch)))
            if answers[-1].shape != (len(batch), *shape):
                raise ContractError(
                    f"the defense must return shape {(len(batch), *shape)}, not {answers[-1].shape}"
                )
        return np.concatenate(answers)


class MeteredTarget:
    """Counts an attack's queries and holds it to its budget and to the needs that it declared."""

    def __init__(
        self,
        model: Subject,
        needs: Set[str],
        budget: int | None = None,
        records: int = 0,
        on_queries: Callable[[int], None] | None = None,
    ) -> None:
        self._on_queries = on_queries
        self._model = model
        self._needs = needs
        self._budget = budget
        self._records = records
        self.queries = 0

    def probs(self, x: Rows) -> Array:
        require("probs", self._needs)
        self._count(x)
        return self._model.probs(x)

    def labels(self, x: Rows) -> Array:
        if "probs" not in self._needs:
            require("labels", self._needs)
        self._count(x)
        return self._model.labels(x)

    def signal(self, rows: Samples, changed: "Rows | None" = None) -> Array:
        if "probs" not in self._needs:
            require("signal", self._needs)
        if changed is not None and len(changed) != len(rows):
            raise ContractError(f"signal got {len(changed):,} changed rows for {len(rows):,} records")
        self._count(rows.x)
        return self._model.signal(rows, changed)

    def texts(self, rows: Samples, turns: Turns) -> list[ScoredText]:
        require("tokens", self._needs)
        self._count(rows.x)
        texts = self._model.texts(rows, turns)
        if "base" in self._needs:
            return texts
        return [replace(text, base=text.base[np.arange(0)]) for text in texts]

    @property
    def network(self) -> "Network":
        require("weights", self._needs)
        return self._model.network

    def _count(self, x: Rows) -> None:
        self.queries += len(x)
        if self._on_queries:
            self._on_queries(len(x))
        if self._budget is not None and self.queries > self._budget * self._records:
            raise NotApplicable(f"it needs more than the budget of {self._budget} queries a record")


def require(need: str, declared: Set[str]) -> None:
    if need not in declared:
        raise ContractError(f'the attack uses {need} without declaring it; add "{need}" to its needs')

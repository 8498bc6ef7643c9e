"""The host's `AttackContext`, which hands an attack only what it was granted."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bench.api import Array, DefenseContext, NotApplicable, Recipe, Reference, Samples, Spec
from bench.protocol.needs import CANNOT_TRAIN
from bench.protocol.split import Split
from bench.protocol.target import require

if TYPE_CHECKING:
    from bench.training import Network


@dataclass(frozen=True, eq=False)
class Attacker:
    rng: np.random.Generator
    budget: int | None
    _needs: Set[str]
    _split: Split
    _known: Array
    """The positions of the known rows in the split."""
    _references: Sequence[Reference]
    _own_training: DefenseContext | None = None
    """Trains the attacker's own networks. It holds no row of the target's."""
    notes: list[str] = field(default_factory=list)

    @property
    def spec(self) -> Spec:
        return self._split.records.spec

    @cached_property
    def known(self) -> tuple[Samples, Array]:
        require("known", self._needs)
        return self._split.records.samples(self._known), self._split.is_member(self._known)

    @property
    def references(self) -> Sequence[Reference]:
        require("references", self._needs)
        return self._references

    @cached_property
    def spare(self) -> Samples:
        require("spare", self._needs)
        return self._split.records.samples(self._split.spare)

    @property
    def recipe(self) -> Recipe:
        return self._own_training.recipe if self._own_training else Recipe()

    @property
    def has_trunk(self) -> bool:
        return self._own_training is not None and self._own_training.has_trunk

    def cells(self, rows: Samples) -> pd.DataFrame:
        require("cells", self._needs)
        records = self._split.records
        return self.spec.schema.cells(records.own_rows(records.positions_of_keys(rows)))

    def note(self, text: str) -> None:
        self.notes.append(str(text))

    def has(self, need: str) -> bool:
        return need in self._needs

    def train(self, rows: Samples, **options: Any) -> "Network":
        require("train", self._needs)
        if self._own_training is None:
            raise NotApplicable(CANNOT_TRAIN)
        return self._own_training.train(rows, **options)

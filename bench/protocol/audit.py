"""Running one attack on one deployed defense."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.api import Array, Attack, DefenseContext, NotApplicable, Recipe, Reference, Samples, Spec
from bench.protocol.split import Split
from bench.protocol.target import ContractError, Deployed, MeteredTarget, require

if TYPE_CHECKING:
    from bench.training import Network


@dataclass(frozen=True, eq=False)
class Attacker:
    """The host's `AttackContext`."""

    spec: Spec
    rng: np.random.Generator
    budget: int | None
    _needs: Set[str]
    _known: tuple[Samples, Array]
    _references: Sequence[Reference]
    _split: Split
    _workshop: DefenseContext | None = None
    """Trains for the attacker. It holds no row of the target's."""

    @property
    def known(self) -> tuple[Samples, Array]:
        require("known", self._needs)
        return self._known

    @property
    def references(self) -> Sequence[Reference]:
        require("references", self._needs)
        return self._references

    @cached_property
    def spare(self) -> Samples:
        require("spare", self._needs)
        return self._split.samples(self._split.spare)

    @property
    def recipe(self) -> Recipe:
        return self._workshop.recipe if self._workshop else Recipe()

    @property
    def has_trunk(self) -> bool:
        return self._workshop is not None and self._workshop.has_trunk

    def has(self, need: str) -> bool:
        return need in self._needs

    def train(self, rows: Samples, **options: Any) -> "Network":
        require("train", self._needs)
        if self._workshop is None:
            raise NotApplicable("it trains networks of the target's kind, which is not known here")
        return self._workshop.train(rows, **options)


@dataclass(frozen=True, eq=False)
class Scores:
    record: Array
    member: Array
    score: Array
    queries: int


def granted(attack: Attack, lacking: Set[str] = frozenset()) -> set[str]:
    """Its needs, and what the setting has of the rest that it may use."""
    return {*attack.required(), *(set(attack.may_use) - lacking)}


def audit(
    attack: Attack,
    deployed: Deployed,
    split: Split,
    rng: np.random.Generator,
    references: Sequence[tuple[Deployed, Split]] = (),
    budget: int | None = None,
    *,
    needs: Set[str] | None = None,
    workshop: DefenseContext | None = None,
) -> Scores:
    candidates, known = (split.balanced(part, attack.subset) for part in (split.candidates, split.known))
    needs = granted(attack) if needs is None else needs
    records = len(candidates) + len(known) * ("known" in needs) + len(split.spare) * ("spare" in needs)
    target = MeteredTarget(deployed, needs, budget, records)
    reruns = [Reference(model, world.is_member(candidates)) for model, world in references]
    ctx = Attacker(
        split.spec,
        rng,
        budget,
        needs,
        (split.samples(known), split.is_member(known)),
        reruns,
        split,
        workshop,
    )
    score = np.asarray(attack.score(target, split.samples(candidates), ctx))
    if score.shape != candidates.shape or score.dtype.kind not in "buif":
        raise ContractError(
            f"score must return one number for each of {len(candidates)} candidates, "
            f"not {score.dtype} {score.shape}"
        )
    if not np.isfinite(score).all():
        raise ContractError(f"score returned NaN or infinity for {(~np.isfinite(score)).sum()} candidates")
    return Scores(
        split.record[candidates], split.is_member(candidates), score.astype(np.float64), target.queries
    )

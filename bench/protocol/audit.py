"""Running one attack on one deployed defense."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

import numpy as np

from bench.api import Array, Attack, Reference, Samples, Spec
from bench.protocol.split import Split
from bench.protocol.target import ContractError, Deployed, MeteredTarget, require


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

    @property
    def known(self) -> tuple[Samples, Array]:
        require("known", self._needs)
        return self._known

    @property
    def references(self) -> Sequence[Reference]:
        require("references", self._needs)
        return self._references

    @property
    def spare(self) -> Samples:
        require("spare", self._needs)
        return self._split.samples(self._split.spare)


@dataclass(frozen=True, eq=False)
class Scores:
    record: Array
    member: Array
    score: Array
    queries: int


def audit(
    attack: Attack,
    deployed: Deployed,
    split: Split,
    rng: np.random.Generator,
    references: Sequence[tuple[Deployed, Split]] = (),
    budget: int | None = None,
) -> Scores:
    candidates, known = (split.balanced(part, attack.subset) for part in (split.candidates, split.known))
    needs = attack.required()
    target = MeteredTarget(deployed, needs, budget, len(candidates) + len(known) * ("known" in needs))
    reruns = [Reference(model, world.is_member(candidates)) for model, world in references]
    ctx = Attacker(
        split.spec, rng, budget, needs, (split.samples(known), split.is_member(known)), reruns, split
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

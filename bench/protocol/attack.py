"""Running one attack on one model. A suite, an audit and `bench check` all do it here."""

from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from bench.api import (
    Array,
    Attack,
    DefenseContext,
    NotApplicable,
    Recipe,
    Reference,
    ReferenceAttack,
    Samples,
    Spec,
)
from bench.metrics.panels import Trials
from bench.metrics.roc import relative_ranks
from bench.process import seeded
from bench.protocol.needs import CANNOT_TRAIN, ThreatModel
from bench.protocol.split import Split, shuffled_subset
from bench.protocol.subject import Subject, TrainedReference
from bench.protocol.target import ContractError, MeteredTarget, require
from bench.seeds import derived_seed, stream

if TYPE_CHECKING:
    from bench.training import Network

Count = TypeVar("Count", bound=int | None)

_FOLDS = 3
_MOST_QUERIES_OF_A_CHEAP_ATTACK = 2
_MOST_KNOWN_IN_A_FOLD = 750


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
        return self.spec.schema.cells(records.given_rows(records.positions_of_keys(rows)))

    def note(self, text: str) -> None:
        self.notes.append(str(text))

    def has(self, need: str) -> bool:
        return need in self._needs

    def train(self, rows: Samples, **options: Any) -> "Network":
        require("train", self._needs)
        if self._own_training is None:
            raise NotApplicable(CANNOT_TRAIN)
        return self._own_training.train(rows, **options)


@dataclass(frozen=True, eq=False)
class Scores:
    """An attack's result. The arrays have one value for each record or person that it scored."""

    record: Array
    member: Array
    score: Array
    queries: int
    notes: list[str]
    target: Array | None = None
    """Where a panel's scores are pooled, the number of the model that each is of."""

    @property
    def trials(self) -> Trials | None:
        return None if self.target is None else Trials(self.record, self.target)


def run_attack(
    attack: Attack,
    model: Subject,
    split: Split,
    references: Sequence[TrainedReference] = (),
    *,
    identity: tuple[object, ...] = (),
    budget: int | None = None,
    needs: Set[str] | None = None,
    own_training: DefenseContext | None = None,
    device: str = "cpu",
    shares_its_subset: bool = False,
    on_queries: Callable[[int], None] | None = None,
) -> Scores:
    """Score the split's candidates.

    `identity` seeds `ctx.rng` and the global generators. `needs` is what the attack is granted, by default
    all that it asks for. `own_training` trains the attacker's own networks. With `shares_its_subset`, an
    attack's `subset` is chosen without regard to the sides, so that it is the same for every target.
    `on_queries` is told the size of each batch that the model is asked about.
    """
    granted = ThreatModel().granted(attack) if needs is None else needs
    rng = stream(*identity)
    if references:
        split = replace(split, candidates=compared_by(references, split.candidates))

    def score(part: Split) -> Scores:
        units = part.balanced(part.candidates, attack.subset)
        if shares_its_subset and attack.subset:
            units = part.candidates[: 2 * attack.subset]
        candidates = part.scored_rows(units)
        known = part.scored_rows(part.balanced(part.known, attack.subset))
        records = len(candidates)
        if "known" in granted:
            records += len(known)
        if "spare" in granted:
            records += len(part.spare)
        target = MeteredTarget(model, granted, budget, records, on_queries)
        shown = [Reference(each.model, np.isin(candidates, each.train)) for each in references]
        attacker = Attacker(rng, budget, granted, part, known, shown, own_training)
        found = _checked(attack.score(target, part.records.samples(candidates), attacker), len(candidates))
        if part.records.unit is not None:
            found = _by_person(found, part.representative[candidates])[units]
        return Scores(
            part.records.number[units], part.is_member(units), found, target.queries, attacker.notes
        )

    with seeded(derived_seed(*identity), device):
        if split.candidates_serve_as_known and "known" in granted:
            return _pooled([score(fold) for fold in _folds(split, attack.subset)])
        return score(split)


def references_wanted(attack: Attack, by_default: Count) -> int | Count:
    if "references" not in attack.required():
        return 0
    own_count = attack.references if isinstance(attack, ReferenceAttack) else None
    return own_count or by_default


def is_costly(attack: Attack) -> bool:
    """Whether it trains a learner of its own, or asks about many changed copies of each record."""
    return "known" in attack.required() or attack.queries_per_record() > _MOST_QUERIES_OF_A_CHEAP_ATTACK


def attack_identity(seed: int, name: str) -> tuple[int, str, str]:
    """What seeds an attack. It holds nothing of the defense, so every defense meets the same queries."""
    return seed, "attack", name


def compared_by(references: Sequence[TrainedReference], candidates: Array) -> Array:
    """The candidates that every round has inside one model and outside another. In a run, that is all."""
    is_compared = np.ones(len(candidates), dtype=bool)
    for _, models in groupby(references, lambda each: each.round):
        trained_on = np.array([np.isin(candidates, each.train) for each in models])
        is_compared &= trained_on.any(axis=0) & ~trained_on.all(axis=0)
    return np.asarray(candidates[is_compared])


def _checked(returned: object, candidates: int) -> Array:
    score = np.asarray(returned)
    if score.shape != (candidates,) or score.dtype.kind not in "buif":
        raise ContractError(
            f"score must return one number for each of {candidates} candidates, "
            f"not {score.dtype} {score.shape}"
        )
    if not np.isfinite(score).all():
        raise ContractError(f"score returned NaN or infinity for {(~np.isfinite(score)).sum()} candidates")
    return score.astype(np.float64)


def _by_person(score: Array, representative: Array) -> Array:
    """The sum of each person's scores, at their representative's position.

    Scores are centred first, or an attack's arbitrary offset would count a person's rows.
    """
    low, high = np.quantile(score, [0.01, 0.99])
    if high > low:  # a few extreme scores must not decide the centre
        score = score.clip(2 * low - high, 2 * high - low)
    centred = score - score.mean() if np.ptp(score) else np.zeros_like(score)
    return np.bincount(representative, centred)


def _folds(split: Split, subset: int | None) -> Iterator[Split]:
    """The splits in which each fold of the candidates learns from the next.

    Two folds that learned from each other would err together, and raise false alarms.
    """
    candidates = split.balanced(split.candidates, subset)
    member = split.is_member(candidates)
    if min(member.sum(), (~member).sum()) < _FOLDS**2:
        raise NotApplicable(f"it needs {_FOLDS**2} records on each side to learn from")
    fold = np.where(member, member.cumsum(), (~member).cumsum()) % _FOLDS
    for index in range(_FOLDS):
        known = split.balanced(candidates[fold == (index + 1) % _FOLDS], _MOST_KNOWN_IN_A_FOLD)
        yield replace(split, candidates=shuffled_subset(candidates, fold == index), known=known)


def _pooled(folds: Sequence[Scores]) -> Scores:
    """Each fold's scores have a scale of their own, so only their ranks can be pooled."""
    return Scores(
        record=np.concatenate([fold.record for fold in folds]),
        member=np.concatenate([fold.member for fold in folds]),
        score=np.concatenate([relative_ranks(fold.score) for fold in folds]),
        queries=sum(fold.queries for fold in folds),
        notes=[note for fold in folds for note in fold.notes],
    )

"""Models of one recipe, trained on different parts of the same records. Each is the target in turn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bench.api import Array, Attack, comparable_signals
from bench.calibration.risk import risks
from bench.metrics.roc import Roc, relative_ranks
from bench.protocol.attack import Scores, compared_by, is_costly
from bench.protocol.split import Split
from bench.protocol.subject import Subject, TrainedReference

FEWEST_TARGETS = 4
"""Fewer could not show how much the models differ by training."""
_AUC_LOST_TO_UNEQUAL_SCALES = 0.005


@dataclass(frozen=True, eq=False)
class Risks:
    """Each array has one value for each record or person."""

    record: Array
    risk: Array
    """The chance that an attack finds it if it is trained on."""
    accuracy: Array | None = None
    """In a suite's panel, that of the models which were not trained on it."""


@dataclass(frozen=True, eq=False)
class Panel:
    models: Sequence[TrainedReference]
    """In whole rounds."""
    split: Split

    @property
    def rounds(self) -> int:
        return len({model.round for model in self.models})

    @cached_property
    def candidates(self) -> Array:
        """The records or persons that the models can be compared on."""
        return compared_by(self.models, self.split.candidates)

    @cached_property
    def members(self) -> Array:
        """[models, candidates]: who was trained on what."""
        return np.array([np.isin(self.candidates, model.train) for model in self.models])

    def split_of(self, target: TrainedReference) -> Split:
        """With that model's members in place of the split's own."""
        return replace(self.split, train=target.train, candidates=self.candidates, measured=self.candidates)

    def references_of(self, target: TrainedReference) -> list[TrainedReference]:
        """Its own round would give its members away."""
        return [model for model in self.models if model.round != target.round]

    def place_in_its_round(self, target: TrainedReference) -> int:
        return [model for model in self.models if model.round == target.round].index(target)

    def signals(self, *others: Subject, from_labels: bool = False) -> Array:
        """[others and then models, candidates]. A person's signal is the mean over their rows."""
        subjects = [*others, *(model.model for model in self.models)]
        rows = self.split.records.samples(self._rows)
        if from_labels:
            return self._by_candidate(np.array([subject.labels(rows.x) == rows.y for subject in subjects]))
        signals = np.array([subject.signal(rows) for subject in subjects])
        return self._by_candidate(comparable_signals(signals, self.split.records.spec))

    def risks_of_members(self, *, from_labels: bool = False) -> Risks:
        """Where the models are the references of the split's own target."""
        is_member = self.split.is_member(self.candidates)
        risk = risks(self.signals(from_labels=from_labels), self.members)
        return Risks(self.split.records.number[self.candidates[is_member]], risk[is_member])

    def risks_of_all(self, *, from_labels: bool = False) -> Risks:
        """Where every model is a target, so that every candidate is some target's member."""
        is_right = self.signals(from_labels=True)
        risk = risks(is_right if from_labels else self.signals(), self.members)
        accuracy = is_right.mean(axis=0, where=~self.members)
        return Risks(self.split.records.number[self.candidates], risk, accuracy)

    @cached_property
    def _rows(self) -> Array:
        return self.split.scored_rows(self.candidates)

    def _by_candidate(self, values: Array) -> Array:
        if self.split.records.unit is None:
            return np.asarray(values, dtype=float)
        owner = self.split.representative[self._rows]
        sums = np.array([np.bincount(owner, own)[self.candidates] for own in values])
        return np.asarray(sums / np.bincount(owner)[self.candidates])


def targets_met_by(attack: Attack, models: int) -> int:
    """A costly attack meets a quarter of the models. One with references asks all of them anyway."""
    if "references" in attack.required() or not is_costly(attack):
        return models
    return min(models, max(FEWEST_TARGETS, models // 8 * 2))


def pooled(by_target: Sequence[Scores]) -> Scores:
    """One threshold serves for all targets, unless the attack gave each a scale of its own."""
    member = np.concatenate([scores.member for scores in by_target])
    as_given = np.concatenate([scores.score for scores in by_target])
    as_ranks = np.concatenate([relative_ranks(scores.score) for scores in by_target])
    strength_as_given, strength_as_ranks = (
        abs(Roc.of(each, member).auc - 0.5) for each in (as_given, as_ranks)
    )
    has_unequal_scales = strength_as_ranks > strength_as_given + _AUC_LOST_TO_UNEQUAL_SCALES
    return Scores(
        record=np.concatenate([scores.record for scores in by_target]),
        member=member,
        score=as_ranks if has_unequal_scales else as_given,
        queries=sum(scores.queries for scores in by_target),
        notes=[note for scores in by_target for note in scores.notes],
        target=np.repeat(np.arange(len(by_target)), [len(scores.score) for scores in by_target]),
    )

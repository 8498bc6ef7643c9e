"""Stand-in references: whichever kind of learner answers most like the model.

The search never looks at who is a member, so an attack with stand-ins stays at chance on a harmless model.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bench.api import Array, NotApplicable, Rows, on_one_core
from bench.auditing.kinds.estimator import Estimator
from bench.auditing.kinds.estimator.clones import unfitted_clone
from bench.auditing.live import families
from bench.auditing.live.audit import LiveAudit
from bench.auditing.live.classifier import LiveClassifier
from bench.auditing.live.families import Family
from bench.auditing.live.model import Conventions
from bench.auditing.references import (
    reference_pool,
    shareable_cause,
    train_references,
)
from bench.auditing.trainers import ReferenceTrainer
from bench.checks.references import comparable_answers, distance
from bench.protocol.split import HALVES, Split
from bench.protocol.subject import Subject
from bench.records import Records
from bench.tables.frames import are_cells

_FAMILIES_REFINED = 3
_LEAST_CAPACITY = 1 / 64
_WEIGHT_STRENGTHS = (1, 1.5, 2.2, 3.3)
_LEAST_CLASS_BIAS = 0.1
_TRIAL_REFERENCES = (0, 2)  # of two pairs, so that they share half of their rows, as each does with the model


def find_stand_ins(audit: LiveAudit) -> ReferenceTrainer | None:
    """None where no family applies."""
    candidates = _families(audit)
    if not candidates:
        return None
    search = _Search(audit)
    starts = sorted((_StandIns(search, family) for family in candidates), key=search.mismatch)
    best = min(map(search.refined, _promising(starts)), key=search.mismatch)
    if math.isinf(search.mismatch(best)):
        raise NotApplicable(f"no kind of learner could be fitted; {search.failures[0]}")
    return best


def _promising(closest_first: Iterable["_StandIns"]) -> Iterator["_StandIns"]:
    places_taken = 0
    for start in closest_first:
        if places_taken < _FAMILIES_REFINED or start.family.is_the_models_own:
            yield start
        places_taken += not start.family.is_a_variant


def _families(audit: LiveAudit) -> list[Family]:
    spec = audit.split.records.spec
    members = len(audit.split.train)
    if spec.is_image:
        return []
    found = []
    if not isinstance(audit.subject, LiveClassifier):
        if audit.subject.amounts is not None:  # a user's own loss may not take another kind of model
            found = families.for_a_table(members, spec.shape[0], None)
    elif spec.schema.has_cells and {column.kind for column in spec.schema.columns} == {"text"}:
        found = families.for_texts()
    else:
        found = families.for_a_table(members, spec.shape[0], spec.classes)
    own_family = audit.model.own_family()
    return [*found, own_family] if own_family else found


@dataclass(eq=False)
class _StandIns(ReferenceTrainer):
    """One family at one setting."""

    search: "_Search"
    family: Family
    capacity: float = 1
    weight_strength: float = 0
    """The power to which the model's bias for each class is raised, to give sample weights."""

    # Models on larger folds lie so near one another that no learner of another kind could pass for one.
    prefers_halves = True

    def __post_init__(self) -> None:
        self.description = f"stand-ins: {self.family.name}"
        self.is_safe_in_threads = not self.family.is_the_models_own

    def train(self, split: Split, seed: int) -> Subject:
        # References train side by side, so each keeps to one core.
        with on_one_core():
            return self._train(self.search.audit, split.records, split.train, seed)

    def _train(self, audit: LiveAudit, records: Records, rows: Array, seed: int) -> Subject:
        estimator = unfitted_clone(self.family.build(self.capacity), seed)
        options = {}
        if self.weight_strength:
            weights = self.search.class_bias[records.y[rows]] ** self.weight_strength
            step = f"{estimator.steps[-1][0]}__" if hasattr(estimator, "steps") else ""
            options[f"{step}sample_weight"] = weights / weights.mean()
        if self.family.takes_user_rows:
            with audit.model.conventions.applied():
                estimator.fit(records.given_rows(rows), records.truths_as_given(rows), **options)
            is_asked_for_labels = audit.subject.offers == {"labels"}
            return audit.as_reference(estimator.predict if is_asked_for_labels else estimator, rows)
        stand_in = _OnFeatures(estimator, "a stand-in", Conventions())
        if isinstance(audit.subject, LiveClassifier):
            x = self.family.before_weighted_fit(records.x[rows]) if options else records.x[rows]
            estimator.fit(x, records.y[rows], **options)
            stand_in.output_names = audit.subject.classes.labels_of(estimator.classes_).tolist()
        else:
            estimator.fit(records.x[rows], np.asarray(audit.subject.amounts)[rows].squeeze(), **options)
        return audit.subject.reference(stand_in, rows)


class _OnFeatures(Estimator):
    """A stand-in that takes the features which attacks see, and was trained on the classes' numbers."""

    has_own_labels = False

    def input_of_records(self, records: Records, positions: Array) -> Array:
        return np.asarray(records.x[positions])

    def input_of_queries(self, records: Records, queries: Rows) -> Array:
        if not are_cells(queries):
            return np.asarray(queries)
        features = records.spec.schema.encode(queries)
        # The records may have one more feature, which only tells them apart.
        return np.pad(features, [(0, 0), (0, records.x.shape[1] - features.shape[1])])


class _Search:
    def __init__(self, audit: LiveAudit) -> None:
        self.audit = audit
        self.failures: list[str] = []
        self._mismatches: dict[Any, float] = {}
        pool = audit.split.records.samples(reference_pool(audit.split).candidates)
        self._answers_of = comparable_answers(audit.subject, pool)
        self._target_answers = self._answers_of(audit.subject)
        self.class_bias = np.ones(1)
        """How much more probability the model gives each class than its share of the records."""
        if isinstance(audit.subject, LiveClassifier):
            shares = np.bincount(pool.y, minlength=audit.split.records.spec.classes) / len(pool)
            smoothing = 5 / len(pool)
            self.class_bias = (self._target_answers.mean(axis=0) + smoothing) / (shares + smoothing)

    def refined(self, start: _StandIns) -> _StandIns:
        """First the classes' weights, and then how closely it fits."""
        best = start
        if np.abs(np.log(self.class_bias)).max() > _LEAST_CLASS_BIAS:
            best = self._while_better(
                best, (replace(start, weight_strength=each) for each in _WEIGHT_STRENGTHS)
            )
        for factor in (2, 1 / 2):
            capacities = (start.capacity * factor**step for step in range(1, 11))
            allowed = [each for each in capacities if _LEAST_CAPACITY <= each <= start.family.most_capacity]
            moved = self._while_better(best, [replace(best, capacity=each) for each in allowed])
            if moved is not best:
                return moved
        return best

    def mismatch(self, candidate: _StandIns) -> float:
        """The energy score of two trial references, as a forecast of the model's answers.

        Their distance from the model alone would favour learners that are smoother than it, and so blind
        to what it has memorised. Taking off half of their distance from each other removes that bias.
        """
        if sketch := candidate.family.sketch:
            candidate = replace(candidate, family=replace(candidate.family, build=sketch))
        try:
            settings = repr(candidate.family.build(candidate.capacity).get_params())
            key = candidate.family.name, settings, candidate.weight_strength
            if key not in self._mismatches:
                trials = train_references(candidate, self.audit.split, HALVES, _TRIAL_REFERENCES)
                first, second = (self._answers_of(trial.model) for trial in trials)
                from_the_model = distance(first, self._target_answers) + distance(
                    second, self._target_answers
                )
                self._mismatches[key] = (from_the_model - distance(first, second)) / 2
        except Exception as error:  # a learner that cannot take this data is no candidate
            self.failures.append(f"{candidate.family.name}: {shareable_cause(error)}")
            return math.inf
        return self._mismatches[key]

    def _while_better(self, best: _StandIns, further: Iterable[_StandIns]) -> _StandIns:
        for candidate in further:
            if not self.mismatch(candidate) < self.mismatch(best):
                break
            best = candidate
        return best

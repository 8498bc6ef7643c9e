"""Measuring a repair's candidates cheaply: each has a small panel, which meets a few attacks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bench.api import NotApplicable
from bench.auditing.attacking import Attacking
from bench.auditing.audited import TrainableModel
from bench.auditing.driver import our_own_sklearn_config
from bench.auditing.panel import comparing_with_references, cross_validated, pooled_scores
from bench.auditing.references import References, folds_of, reference_pool, train_references
from bench.auditing.repair.candidates import Candidate
from bench.protocol.panel import Panel
from bench.results.manifest import PanelFigures
from bench.suite import layers
from bench.suite.entries import Builder
from bench.verdicts import JudgedDataset
from bench.verdicts.panels import panel_figures

_FIRST_ROUND = 1000
"""No audit has so many rounds, so the winner's audit shares neither folds nor seeds with the search."""
_ROUNDS_AT_FIRST = 2
_MODELS_NEAR_THE_LIMIT = 20


@dataclass(frozen=True, eq=False)
class Measured:
    """What a candidate's panel shows."""

    metric_value: float
    figures: Sequence[PanelFigures]
    holds_records: bool
    can_grow: bool

    @property
    def worst(self) -> PanelFigures:
        return max(self.figures, key=_with_a_margin)

    @property
    def leak(self) -> float:
        """What is held to the limit."""
        return _with_a_margin(self.worst)

    @property
    def least_leak(self) -> float:
        """What a larger panel might yet show."""
        return max(each.tpr.value for each in self.figures) if self.can_grow else self.leak


def _with_a_margin(figures: PanelFigures) -> float:
    """The gate holds a group to its own figure. The best of many is partly lucky, so this asks for more."""
    if not figures.group:
        return figures.tpr.high
    return max(figures.tpr_for_the_gate, (figures.tpr.value + figures.tpr.high) / 2)


class Screening:
    def __init__(self, audited: TrainableModel, original: JudgedDataset) -> None:
        """`original` is the audit of the model that is to be repaired."""
        self._audited = audited
        self._original = original
        self._folds = folds_of(reference_pool(audited.split))
        self._metric = audited.subject.metric(audited.request.metric, audited.split.records)
        registry = audited.request.attacks.registry
        listed = Builder(registry, {}).entries("attack", layers.screening("attacks"))
        suitable = [entry for entry in listed if not audited.threat_model.unmet_need(entry.plugin, registry)]
        (verdict,) = original.verdicts.values()
        leaking = {each.attack for each in verdict.evidence.values() if each.leaks}
        self.probes = [
            entry
            for entry in suitable
            if entry.label in leaking and "references" not in entry.plugin.required()
        ]
        """The attacks without references that found a leak in the original."""
        self._attacks = [*comparing_with_references(suitable), *self.probes]

    def measure(self, candidate: Candidate) -> Measured:
        """Every candidate has the same folds, so their metrics differ by their settings alone."""
        return self._measure(candidate, _ROUNDS_AT_FIRST)

    def measure_again(self, candidate: Candidate, earlier: Measured) -> Measured:
        """With a larger panel. The first one's models were not kept, since those of all would fill memory."""
        rounds = max(2 * _ROUNDS_AT_FIRST, _MODELS_NEAR_THE_LIMIT // self._folds.count)
        return replace(self._measure(candidate, rounds), metric_value=earlier.metric_value, can_grow=False)

    def _measure(self, candidate: Candidate, rounds: int) -> Measured:
        split = self._audited.split
        size = self._folds.count
        numbers = range(_FIRST_ROUND * size, (_FIRST_ROUND + rounds) * size)
        with our_own_sklearn_config():
            panel = Panel(train_references(candidate, split, self._folds, numbers), split)
            figures = self._figures(panel)
            if not figures:
                raise NotApplicable("no attack could score its panel")
            metric_value = cross_validated(self._metric, panel)
            first = panel.models[0]
            holds_records = bool(first.model.stored_records(panel.split_of(first)))
        return Measured(
            math.nan if metric_value is None else metric_value,
            figures,
            holds_records,
            can_grow=True,
        )

    def _figures(self, panel: Panel) -> list[PanelFigures]:
        audited = self._audited
        attacks = replace(audited.request.attacks, asked_for=[])
        attacking = Attacking(
            audited, References(panel.models), attacks, audited.threat_model, progress=False
        )
        return [
            figures
            for label, scores in pooled_scores(panel, attacking, self._attacks).items()
            if scores
            for figures in panel_figures(self._original, label, scores)
        ]

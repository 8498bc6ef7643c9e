"""An audit's panel: its references as targets in turn. It does only the work that the gate has use for.

The attacks that compare scores with references always meet the panel. Any other does if its interval on the
audited model is too wide for the gate. The panel then grows while its own interval holds the usual limit.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from bench.api import Attack
from bench.auditing.attacking import Attacking, Turn
from bench.auditing.references import References
from bench.protocol.metric import Metric
from bench.protocol.panel import FEWEST_TARGETS, Panel, pooled, targets_met_by
from bench.protocol.subject import TrainedReference
from bench.results.manifest import AuditedPanel, PanelFigures
from bench.suite import Entry
from bench.verdicts import JudgedDataset, cautions
from bench.verdicts.gate import EXCEEDED, USUAL_LIMIT, Objection, objections_to
from bench.verdicts.panels import PooledScores, panel_figures

_SEVERE_TPR = 0.2
_MOST_MODELS = 40
_MOST_SCORES_FOR_EACH_MODEL = 2000
_WIDTH_THAT_MODELS_MUST_REMOVE = 0.1


@dataclass(eq=False)
class PanelOfAnAudit:
    references: References
    panel: Panel
    audited: JudgedDataset
    """What the attacks found in the audited model itself."""
    attacks: Mapping[str, Entry[Attack]]
    """Those that scored it, by label."""
    attacking: Attacking
    metric: Metric | None
    remarks: list[str] = field(default_factory=list)
    _figures: dict[str, list[PanelFigures]] = field(default_factory=dict)

    def measure(self, *, may_grow: bool) -> AuditedPanel | None:
        """None if there is only one round, so that no model of it would have references."""
        always = [entry.label for entry in comparing_with_references(self.attacks.values())]
        if self.panel.rounds < 2:
            return None
        self._attack(always)
        if not any(self._figures.values()):
            return None
        while self._can_clear:
            # Past the usual limit, the user may yet set a higher one. Nobody does so for a severe leak.
            tpr = max((own[0].tpr for own in self._figures.values() if own), key=lambda each: each.low)
            limit = USUAL_LIMIT if tpr.low <= USUAL_LIMIT else min(tpr.high, _SEVERE_TPR)
            in_doubt = self._objections(limit)
            undecided = self._undecided_in_the_panel()
            if unmet := [each.attack for each in in_doubt if each.attack not in self._figures]:
                self._attack(unmet)
            elif may_grow and undecided and self._grow():
                self._attack([*always, *undecided])
            else:
                break
        return self._as_stored(cross_validated(self.metric, self.panel))

    @property
    def _can_clear(self) -> bool:
        (verdict,) = self.audited.verdicts.values()
        return self.references.can_clear and cautions.UNLIKE_REFERENCES not in verdict.cautions

    def _as_stored(self, metric_value: float | None = None) -> AuditedPanel:
        return AuditedPanel(
            models=len(self.panel.models),
            can_clear=self._can_clear,
            metric_value=metric_value,
            figures=[each for own in self._figures.values() for each in own],
        )

    def _objections(self, limit: float) -> list[Objection]:
        """Those that a panel might settle. There are none once the model has failed."""
        (verdict,) = self.audited.verdicts.values()
        raised = list(objections_to(self.audited, replace(verdict, panel=self._as_stored()), limit))
        if any(each.status == EXCEEDED for each in raised):
            return []
        return [each for each in raised if each.attack in self.attacks]

    def _undecided_in_the_panel(self) -> list[str]:
        """The attacks whose interval holds the usual limit, and would narrow with more models."""
        undecided = {
            (each.attack, each.group)
            for each in self._objections(USUAL_LIMIT)
            if each.cause == "panel-may-find"
        }
        return [
            each.attack
            for each in self._as_stored().figures
            if (each.attack, each.group) in undecided
            and each.least_width < (1 - _WIDTH_THAT_MODELS_MUST_REMOVE) * (each.tpr.high - each.tpr.low)
        ]

    def _grow(self) -> bool:
        """Doubles the panel, if that is possible. A last step goes straight to the largest size."""
        models = len(self.panel.models)
        round_size = models // self.panel.rounds
        largest = _MOST_MODELS // round_size * round_size
        if models >= largest or self.references.train_more is None:
            return False
        count = 2 * models if 3 * models <= largest else largest
        title = f"Undecided at {USUAL_LIMIT:.0%}, so the panel grows to {count} models"
        try:
            more = self.references.train_more(range(models, count), title)
        except Exception as error:  # what has been measured is still worth having
            self.remarks = [f"The panel could not grow past {models} models ({type(error).__name__})."]
            return False
        self.panel = replace(self.panel, models=[*self.panel.models, *more])
        first_size = len(self.references.models)
        self.remarks = [
            f"The panel grew from {first_size} to {count} models, since its interval held {USUAL_LIMIT:.0%}."
        ]
        return True

    def _attack(self, labels: Iterable[str]) -> None:
        (verdict,) = self.audited.verdicts.values()
        # An attack may be in doubt in several groups. Run again, its targets would count twice.
        entries = [self.attacks[label] for label in dict.fromkeys(labels)]
        for label, scores in pooled_scores(self.panel, self.attacking, entries).items():
            own = verdict.evidence[label]
            self._figures[label] = panel_figures(self.audited, label, scores, own) if scores else []


def comparing_with_references(entries: Iterable[Entry[Attack]]) -> list[Entry[Attack]]:
    """One that reads labels alone costs more and usually finds less, so it counts only if no other does."""
    with_references = [entry for entry in entries if "references" in entry.plugin.required()]
    return [entry for entry in with_references if "labels" not in entry.plugin.required()] or with_references


def pooled_scores(
    panel: Panel, attacking: Attacking, entries: Sequence[Entry[Attack]]
) -> dict[str, PooledScores | None]:
    """Of each attack on the panel's models, by its label. None if it gave no scores for one of them."""
    models = panel.models
    # Many records give a narrow interval from few targets.
    affordable = max(FEWEST_TARGETS, _MOST_SCORES_FOR_EACH_MODEL * len(models) // len(panel.candidates))
    turns = [
        Turn(entry, target)
        for entry in entries
        for target in models[: min(affordable, targets_met_by(entry.plugin, len(models)))]
    ]
    by_turn = attacking.the_panel(panel, turns)

    def of_the_attack(entry: Entry[Attack]) -> PooledScores | None:
        by_target = [scores for turn, scores in zip(turns, by_turn, strict=True) if turn.entry is entry]
        if not all(by_target):
            return None
        scores = pooled(list(filter(None, by_target)))
        assert scores.trials
        rounds_of_references = panel.rounds - 1 if "references" in entry.plugin.required() else None
        return PooledScores(scores.score, scores.member, scores.trials, rounds_of_references)

    return {entry.label: of_the_attack(entry) for entry in entries}


def cross_validated(metric: Metric | None, panel: Panel) -> float | None:
    """The mean of the models' metric, or else of their error, on the records that each was not trained on."""

    def of_one(reference: TrainedReference) -> float:
        split = panel.split_of(reference)
        if metric is None:
            return float(reference.model.utility(split, None).get("test_error", math.nan))
        rows = split.scored_rows(split.measured)
        return metric.value(reference.model.predictions(split.records, rows[~split.is_member(rows)]))

    known = [value for value in map(of_one, panel.models) if not math.isnan(value)]
    return fmean(known) if known else None

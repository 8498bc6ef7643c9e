"""What an attack finds in an audit's panel, overall and in each group, and whether the model is like that."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
import pandas as pd

from bench.api import Array
from bench.metrics.columns import GATE_FPR, read_both_ways
from bench.metrics.intervals import LEVEL, NORMAL_QUANTILE, Interval
from bench.metrics.panels import Trials
from bench.results.dataset import DatasetResults
from bench.results.manifest import AuditedPanel, PanelFigures
from bench.verdicts.evidence import Evidence
from bench.verdicts.groups import GroupExposure, positions_by_group

_LEAKS_MORE_ABOVE_Z = 3
_MISSED_WITH_ONE_ROUND = 0.8
"""With one round of references, an attack misses up to this much of what it finds beyond guessing."""


@dataclass(frozen=True, eq=False)
class PooledScores:
    """One attack's, on the models of a panel."""

    score: Array
    member: Array
    trials: Trials
    rounds_of_references: int | None
    """How many each target had. None for an attack without references."""

    def __getitem__(self, rows: Array) -> "PooledScores":
        return replace(self, score=self.score[rows], member=self.member[rows], trials=self.trials[rows])


def panel_figures(
    dataset: DatasetResults, attack: str, pooled: PooledScores, own: Evidence | None = None
) -> list[PanelFigures]:
    """Over all records, and then in each group that stands out in the panel or leaks in the audited model.

    `own` is what the same attack found in that model, if the panel is of its recipe. Empty if the panel has
    too few non-members.
    """
    if GATE_FPR * (~pooled.member).sum() < 1:
        return []
    overall = _figures(attack, "", pooled)
    leaks_more = own is not None and _leaks_more(own.auc, own.tpr, overall)

    scored = pd.MultiIndex.from_product([dataset.experiment.seeds, np.unique(pooled.trials.record)])
    groups = {
        name: rows for name, rows in positions_by_group(dataset.rows, scored).items() if not name.is_small
    }
    exposed = {group.naming: group for group in (own.groups if own else ()) if group.beats_chance}
    in_groups = []
    for name, rows in groups.items():
        within = pooled[np.isin(pooled.trials.record, scored.get_level_values(1)[rows])]
        if within.member.all() or not within.member.any():
            continue
        figures = _figures(attack, name.shareable, within, compared=len(groups))
        if group := exposed.pop(name, None):
            leaks_more |= _leaks_more(group.auc.mirrored(), group.tpr, figures)
        # A few records show a leak in their AUC long before they show it at 1% FPR.
        stands_out = figures.tpr.low > GATE_FPR or figures.auc.low > overall.auc.value
        if group or stands_out:
            in_groups.append(figures)
    # A group that is left has no figures in the panel, so nothing shows that the model is like it there.
    leaks_more = (leaks_more or bool(exposed)) and not (own and own.is_explained_by_shift)
    return [overall.model_copy(update={"model_leaks_more": leaks_more}), *in_groups]


def beside_a_shift(own: Evidence, panel: AuditedPanel) -> Evidence:
    """With the panel's figures in place of those that a shift explains, if the attack met the panel."""
    overall = next((each for each in panel.figures if each.attack == own.attack and not each.group), None)
    if overall is None or not own.is_explained_by_shift:
        return own
    beats_chance = overall.auc.low > 0.5 or overall.tpr.low > GATE_FPR
    return replace(
        own,
        auc=overall.auc,
        tpr=overall.tpr,
        tpr_high_either_way=overall.tpr.high,
        epsilon_lower=0,
        significant=own.significant if beats_chance else [],
        groups=[],
        group_exposure=GroupExposure(0, 0),
        is_explained_by_shift=False,
        is_from_the_panel=True,
    )


def _figures(attack: str, group: str, pooled: PooledScores, compared: int = 1) -> PanelFigures:
    def with_corrected_low_end(figure: Interval) -> Interval:
        """Among many groups, some lower end would pass any limit by luck."""
        widening = NormalDist().inv_cdf(1 - LEVEL / 2 / compared) / NORMAL_QUANTILE
        return replace(figure, low=max(0, figure.value - widening * (figure.value - figure.low)))

    def with_many_references(tpr: float) -> float:
        rounds = pooled.rounds_of_references or math.inf
        return min(1, tpr + max(0, tpr - GATE_FPR) * _MISSED_WITH_ONE_ROUND / rounds**2)

    reading = read_both_ways(pooled.score, pooled.member, trials=pooled.trials)
    tpr = replace(with_corrected_low_end(reading.tpr), high=with_many_references(reading.tpr_high_either_way))
    has_few_records = GATE_FPR * pooled.trials.records_among(~pooled.member) < 1
    as_read = -pooled.score if reading.inverted else pooled.score
    return PanelFigures(
        attack=attack,
        group=group,
        targets=len(np.unique(pooled.trials.target)),
        auc=with_corrected_low_end(pooled.trials.auc(pooled.score, pooled.member).mirrored()),
        tpr=tpr,
        tpr_for_the_gate=tpr.high if has_few_records else with_many_references(tpr.value),
        least_width=pooled.trials.least_width_of_tpr(as_read, pooled.member, GATE_FPR),
    )


def _leaks_more(auc: Interval, tpr: Interval, of_the_panel: PanelFigures) -> bool:
    """Whether the audited model's own figures are clearly above the panel's."""
    reach = math.hypot(auc.value - auc.low, of_the_panel.auc.high - of_the_panel.auc.value)
    is_higher_in_auc = auc.value - of_the_panel.auc.value > _LEAKS_MORE_ABOVE_Z * reach / NORMAL_QUANTILE
    return bool(is_higher_in_auc or tpr.low > of_the_panel.tpr.high)

"""An audit's leak and utility, as a repair sets them beside those of another model."""

import math
from dataclasses import dataclass

from bench.metrics.intervals import Interval
from bench.results.repairs import LeakAndUtility, Standing, TriedCandidate
from bench.verdicts.judged import JudgedRun
from bench.verdicts.verdict import Verdict


@dataclass(frozen=True)
class _Found:
    group: str
    tpr: Interval


def leak_and_utility(audit: JudgedRun) -> LeakAndUtility:
    verdict = _verdict_of(audit)
    found = _found_in(verdict)
    overall = max((each.tpr.value for each in found if not each.group), default=None)
    is_of_a_panel = verdict.panel is not None and any(
        each.tpr.value == overall for each in verdict.panel.figures
    )
    figures = LeakAndUtility(
        metric_value=_known(verdict.utility.value), tpr=overall, is_of_a_panel=is_of_a_panel
    )
    worst = max(found, key=lambda each: each.tpr.value, default=None)
    if worst is None or not worst.group:
        return figures
    return figures.model_copy(update={"worst_group": worst.group, "tpr_in_the_worst_group": worst.tpr.value})


def as_a_candidate(audit: JudgedRun, standing: Standing) -> TriedCandidate:
    """Like any other candidate's, its metric is its panel's, if that is of its own recipe."""
    verdict = _verdict_of(audit)
    of_the_panel = verdict.panel.metric_value if verdict.panel and verdict.panel.can_clear else None
    worst = max(_found_in(verdict), key=lambda each: each.tpr.value, default=None)
    return TriedCandidate(
        change="",
        standing=standing,
        metric_value=_known(verdict.utility.value) if of_the_panel is None else of_the_panel,
        tpr=worst.tpr.value if worst else None,
        tpr_high=worst.tpr.high if worst else None,
    )


def _found_in(verdict: Verdict) -> list[_Found]:
    """A panel that is like the model is the steadier measure. Its own figure counts if clearly higher."""
    own = [_Found("", each.tpr) for each in verdict.usable_evidence]
    own += [_Found(group.name, group.tpr) for group in verdict.exposed_groups]
    own = [each for each in own if each.tpr.is_known]
    if not (verdict.panel and verdict.panel.can_clear):
        return own
    of_the_panel = [_Found(each.group, each.tpr) for each in verdict.panel.figures]

    def most_in_the_panel(group: str) -> float:
        return max((each.tpr.high for each in of_the_panel if each.group in ("", group)), default=0)

    return [*of_the_panel, *(each for each in own if each.tpr.low > most_in_the_panel(each.group))]


def _verdict_of(audit: JudgedRun) -> Verdict:
    (dataset,) = audit.datasets
    (verdict,) = dataset.verdicts.values()
    return verdict


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value

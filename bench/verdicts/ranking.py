"""Comparing the rows of one dataset: the Pareto front, the worst leak, and the row to recommend."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from bench.verdicts import cautions
from bench.verdicts.verdict import LEAKS, NO_LEAK_FOUND, SLIGHT, Verdict

_BARS_A_RECOMMENDATION = {cautions.NOT_PROBED, cautions.CLAIM_EXCEEDED, cautions.SHIFTED}
_LACKS_REFERENCES = {cautions.NO_REFERENCES, cautions.UNLIKE_REFERENCES}


class TradeOff(NamedTuple):
    auc: float
    utility: float


def trade_offs(verdicts: Iterable[Verdict]) -> dict[str, TradeOff]:
    """A row on which an attack failed has none, since that attack may have been the strongest."""
    points = {
        each.defense: TradeOff(each.auc, each.utility.value) for each in verdicts if not each.failed_attacks
    }
    return {defense: point for defense, point in points.items() if not np.isnan(point).any()}


def can_be_ranked(verdict: Verdict) -> bool:
    """Whether the model learned something, and its measurement is whole and conclusive."""
    is_measured = bool(trade_offs([verdict])) and verdict.kind in (LEAKS, NO_LEAK_FOUND)
    return is_measured and cautions.AT_BASELINE not in verdict.cautions


def can_be_recommended(verdict: Verdict) -> bool:
    """Whether its figures can be taken at their word, however much it leaks."""
    return can_be_ranked(verdict) and not _BARS_A_RECOMMENDATION & verdict.cautions.keys()


def pareto_front(points: Mapping[str, TradeOff]) -> list[str]:
    """The rows that no other beats in utility or leakage while matching it in the other."""

    def is_beaten(point: TradeOff) -> bool:
        return any(
            other != point and other.auc <= point.auc and other.utility >= point.utility
            for other in points.values()
        )

    return [defense for defense, point in points.items() if not is_beaten(point)]


def contenders(verdicts: Iterable[Verdict]) -> list[Verdict]:
    """The rows whose leak is at most slight so far, the best by the metric first."""
    eligible = [
        verdict
        for verdict in verdicts
        if can_be_recommended(verdict) and (verdict.kind == NO_LEAK_FOUND or verdict.size == SLIGHT)
    ]
    return sorted(eligible, key=lambda verdict: -verdict.utility.merit)


def recommended(verdicts: Iterable[Verdict]) -> Verdict | None:
    """The best contender that has met references."""
    return next((each for each in contenders(verdicts) if not _LACKS_REFERENCES & each.cautions.keys()), None)


def worst_leak(verdicts: Iterable[Verdict]) -> Verdict | None:
    """By the members surely found, to the nearest tenth, and then by AUC."""

    def severity(verdict: Verdict) -> tuple[float, float]:
        return round(np.nan_to_num(verdict.tpr.low), 1), verdict.auc

    return max((verdict for verdict in verdicts if verdict.kind == LEAKS), key=severity, default=None)

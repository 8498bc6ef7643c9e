"""An attack's figures. Its direction and its TPR are decided here, and nowhere else."""

import math
from dataclasses import dataclass

import numpy as np

from bench.api import Array
from bench.metrics.epsilon import epsilon_lower_bound
from bench.metrics.intervals import LEVEL, Interval, auc_interval, chance_auc, tpr_interval
from bench.metrics.panels import Trials
from bench.metrics.roc import Roc

FPR_LEVELS = {"1pct": 0.01, "0.1pct": 0.001}
"""The false-positive rates at which a TPR is reported, by their names in columns."""
GATE_FPR = FPR_LEVELS["1pct"]


@dataclass(frozen=True)
class Reading:
    """An attack's scores, read the way up that finds more members."""

    inverted: bool
    """Whether low scores mean member."""
    tpr: Interval
    """At 1% FPR."""
    tpr_high_either_way: float
    """The upper end of that interval or of the other direction's, whichever is higher."""


def read_both_ways(score: Array, member: Array, attacks: int = 1, trials: Trials | None = None) -> Reading:
    """An attack that is reliably wrong tells as much as one that is right, so both directions count.

    The direction whose TPR at 1% FPR is more surely above chance wins. If neither is above it, an AUC that
    is lower than chance allows for so many `attacks` turns the attack upside down.
    """
    roc = Roc.of(score, member)
    upright = _tpr_at(GATE_FPR, roc, score, member, trials)
    upside_down = _tpr_at(GATE_FPR, roc.upside_down, -score, member, trials)
    if max(upright.low, upside_down.low) > GATE_FPR:
        inverted = upside_down.low > upright.low
    else:
        members, others = _sides_of_a_target(member, trials)
        inverted = roc.auc < 0.5 - chance_auc(members, attacks, others=others)
    return Reading(inverted, upside_down if inverted else upright, max(upright.high, upside_down.high))


def auc_of(score: Array, member: Array, trials: Trials | None = None) -> Interval:
    if trials:
        return trials.auc(score, member)
    return Interval(Roc.of(score, member).auc, *auc_interval(score, member))


def figures(
    score: Array, member: Array, *, attacks: int = 1, delta: float = 0, trials: Trials | None = None
) -> dict[str, float]:
    """Work out all the figures of one attack.

    Parameters
    ----------
    score, member
        As for `Roc.of`.
    attacks
        How many attacks the reader will take the strongest of.
    delta
        That of the claimed ε.
    trials
        For the pooled scores of a panel, the record and the target of each.

    Returns
    -------
    dict[str, float]
        Its columns of `results.csv`.
    """
    score = score.astype(float)
    members, non_members = _sides_of_a_target(member, trials)
    roc = Roc.of(score, member)
    auc = auc_of(score, member, trials)
    reading = read_both_ways(score, member, attacks, trials)
    # The bound on ε needs independent scores, so in a panel it reads one target's.
    independent = trials.target == 0 if trials else slice(None)
    columns = {
        "targets": _targets(trials),
        "members": members,
        "non_members": non_members,
        "auc": roc.auc,
        "auc_low": auc.low,
        "auc_high": auc.high,
        "advantage": roc.advantage,
        "epsilon_lower": epsilon_lower_bound(score[independent], member[independent], delta, LEVEL / attacks),
        "inverted": int(reading.inverted),
    }
    if reading.inverted:
        score = -score
        roc = roc.upside_down
    for name, fpr in FPR_LEVELS.items():
        if fpr * (~member).sum() < 1:  # too few non-members to reach this rate
            continue
        tpr = reading.tpr if fpr == GATE_FPR else _tpr_at(fpr, roc, score, member, trials)
        columns[f"tpr_at_{name}_fpr"] = tpr.value
        columns[f"tpr_low_{name}"] = tpr.low
        columns[f"tpr_high_{name}"] = tpr.high
        columns[f"fpr_reached_{name}"] = roc.at(fpr)[1]
        if fpr == GATE_FPR:
            columns["tpr_high_either_way"] = reading.tpr_high_either_way
    return columns


def _targets(trials: Trials | None) -> int:
    return len(np.unique(trials.target)) if trials else 1


def _sides_of_a_target(member: Array, trials: Trials | None) -> tuple[int, int]:
    """How many members and non-members each target has."""
    return math.ceil(member.sum() / _targets(trials)), math.ceil((~member).sum() / _targets(trials))


def _tpr_at(fpr: float, roc: Roc, score: Array, member: Array, trials: Trials | None) -> Interval:
    """The attacker flips a coin among records that tie, so that ties cannot hide a leak."""
    if trials:
        return trials.tpr(score, member, fpr)
    return Interval(roc.reachable(fpr), *tpr_interval(roc, fpr, split_ties=True))

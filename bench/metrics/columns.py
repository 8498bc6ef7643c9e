"""An attack's figures. Its direction and its TPR are decided here, and nowhere else."""

from dataclasses import dataclass

from bench.api import Array
from bench.metrics.epsilon import epsilon_lower_bound
from bench.metrics.intervals import LEVEL, Interval, auc_interval, chance_auc, tpr_interval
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


def read_both_ways(score: Array, member: Array, attacks: int = 1) -> Reading:
    """An attack that is reliably wrong tells as much as one that is right, so both directions count.

    The direction whose TPR at 1% FPR is more surely above chance wins. If neither is above it, an AUC that
    is lower than chance allows for so many `attacks` turns the attack upside down.
    """
    roc = Roc.of(score, member)
    upright = _tpr_at(roc, GATE_FPR)
    upside_down = _tpr_at(Roc.of(-score, member), GATE_FPR)
    if max(upright.low, upside_down.low) > GATE_FPR:
        inverted = upside_down.low > upright.low
    else:
        inverted = roc.auc < 0.5 - chance_auc(int(member.sum()), attacks, others=int((~member).sum()))
    return Reading(inverted, upside_down if inverted else upright, max(upright.high, upside_down.high))


def figures(score: Array, member: Array, *, attacks: int = 1, delta: float = 0) -> dict[str, float]:
    """Work out all the figures of one attack.

    Parameters
    ----------
    score, member
        As for `Roc.of`.
    attacks
        How many attacks the reader will take the strongest of.
    delta
        That of the claimed ε.

    Returns
    -------
    dict[str, float]
        Its columns of `results.csv`.
    """
    score = score.astype(float)
    non_members = int((~member).sum())
    roc = Roc.of(score, member)
    auc_low, auc_high = auc_interval(score, member)
    reading = read_both_ways(score, member, attacks)
    columns = {
        "members": int(member.sum()),
        "non_members": non_members,
        "auc": roc.auc,
        "auc_low": auc_low,
        "auc_high": auc_high,
        "advantage": roc.advantage,
        "epsilon_lower": epsilon_lower_bound(score, member, delta, LEVEL / attacks),
        "inverted": int(reading.inverted),
    }
    if reading.inverted:
        roc = Roc.of(-score, member)
    for name, fpr in FPR_LEVELS.items():
        if fpr * non_members < 1:  # too few non-members to reach this rate
            continue
        tpr = _tpr_at(roc, fpr)
        columns[f"tpr_at_{name}_fpr"] = tpr.value
        columns[f"tpr_low_{name}"] = tpr.low
        columns[f"tpr_high_{name}"] = tpr.high
        columns[f"fpr_reached_{name}"] = roc.at(fpr)[1]
        if fpr == GATE_FPR:
            columns["tpr_high_either_way"] = reading.tpr_high_either_way
    return columns


def _tpr_at(roc: Roc, fpr: float) -> Interval:
    """The attacker flips a coin among records that tie, so that ties cannot hide a leak."""
    return Interval(roc.reachable(fpr), *tpr_interval(roc, fpr, split_ties=True))

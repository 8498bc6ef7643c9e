"""From scores to figures. Members are the positive class, and every threshold is kept."""

from bench.api import Array
from bench.metrics.epsilon import epsilon_lower_bound
from bench.metrics.intervals import (
    LEVEL,
    auc_interval,
    chance_advantage,
    chance_auc,
    paired_difference,
    tpr_interval,
)
from bench.metrics.roc import Roc

__all__ = [
    "FPR_LEVELS",
    "LEVEL",
    "Roc",
    "auc_interval",
    "chance_advantage",
    "chance_auc",
    "figures",
    "paired_difference",
    "tpr_interval",
]

FPR_LEVELS = {"1pct": 0.01, "0.1pct": 0.001}
"""The false-positive rates at which a TPR is reported, by their names in columns."""


def figures(score: Array, member: Array, *, attacks: int = 1, delta: float = 0) -> dict[str, float]:
    """An attack's columns of `results.csv`.

    `attacks` is how many bounds on ε the reader will take the largest of.
    """
    roc = Roc.of(score, member)
    found = {"auc": roc.auc, "advantage": roc.advantage, "members": int(member.sum())}
    found["auc_low"], found["auc_high"] = auc_interval(score, member)
    found["epsilon_lower"] = epsilon_lower_bound(score, member, delta, LEVEL / attacks)
    # An attack that is reliably wrong is as telling as one that is right, so read it upside down.
    found["inverted"] = int(
        roc.auc < 0.5 - chance_auc(int(member.sum()), attacks, others=int((~member).sum()))
    )
    if found["inverted"]:
        roc = Roc.of(-score, member)
    for name, level in FPR_LEVELS.items():
        if level * (~member).sum() >= 1:
            found[f"tpr_at_{name}_fpr"], found[f"fpr_reached_{name}"] = roc.at(level)
            found[f"tpr_low_{name}"], found[f"tpr_high_{name}"] = tpr_interval(roc, level)
    return found

"""ROC curves, as points on logarithmic axes."""

import numpy as np

from bench import metrics
from bench.api import Array
from bench.verdicts import Evidence, Judged

LEAST_RATE = 0.001


def curve(section: Judged, defense: str, evidence: Evidence) -> tuple[Array, Array] | None:
    """FPR and TPR, as the mean over seeds, the way up that the verdict reads the attack."""
    fpr, tprs = np.geomspace(LEAST_RATE, 1, 61), []
    for _, rows in section.scores(defense, evidence.attack).groupby("seed"):
        score = rows["score"].to_numpy()
        roc = metrics.Roc.of(-score if evidence.inverted else score, rows["member"].to_numpy())
        tprs.append(np.interp(fpr + 1e-12, roc.fpr, roc.tpr))
    return (fpr, np.mean(tprs, axis=0).clip(LEAST_RATE)) if tprs else None

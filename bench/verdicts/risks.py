"""Which of a row's members are at risk, and how many."""

import math

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from bench.api import Array
from bench.metrics.columns import GATE_FPR
from bench.results.dataset import DatasetResults, mean_of

EXPOSED_FROM_RISK = 0.5
_LEAST_RISK = 1e-6
_SHIFTS_TRIED = np.linspace(0, 10, 101)


def risks_of(dataset: DatasetResults, defense: str, surely_found: float) -> pd.DataFrame:
    """As `DatasetResults.risks`. `surely_found` is the lower end of the strongest attack's TPR.

    Risks come from the answers on the records as they are. A defense may hide a leak there that changed
    queries find. If an attack finds over twice their mean, they are all raised to agree with it.
    """
    risks = dataset.risks(defense)
    if not surely_found > 2 * risks["risk"].mean():
        return risks
    return risks.assign(risk=_raised(risks["risk"].to_numpy(), surely_found))


def _raised(risk: Array, mean: float) -> Array:
    z = ndtri(risk.clip(_LEAST_RISK, 1 - _LEAST_RISK))
    means = [ndtr(z + shift).mean() for shift in _SHIFTS_TRIED]
    return np.asarray(ndtr(z + np.interp(mean, means, _SHIFTS_TRIED)))


def count_exposed(dataset: DatasetResults, defense: str, risks: pd.DataFrame) -> float:
    """In the mean over seeds. It is kept in `results.csv` too, and is NaN for a row without references."""
    if risks.empty:
        return mean_of(dataset.cells(defense), "exposed")
    return float(math.ceil((risks["risk"] >= EXPOSED_FROM_RISK).sum() / risks["seed"].nunique()))


def precision(tpr: float, prior: float) -> float:
    """The share of members among those whom an attack flags at 1% FPR."""
    return prior * tpr / (prior * tpr + (1 - prior) * GATE_FPR)

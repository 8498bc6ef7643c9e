"""Whether a leak is one that the row's claimed (ε, δ) allows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bench.metrics.columns import GATE_FPR
from bench.results.dataset import DatasetResults, mean_of
from bench.verdicts.evidence import Evidence

WITHIN = "within"
IN_DOUBT = "in-doubt"
BROKEN = "broken"
FOR_RECORDS_ONLY = "for-records-only"

_LARGEST_EXPONENT = 50


@dataclass(frozen=True)
class Guarantee:
    epsilon: float
    delta: float
    unit: str
    """What it protects: a `record` or a `person`."""
    standing: str
    """`broken` if the measured bound on ε refutes it, `in-doubt` if only other figures do, or `within`.

    It is `for-records-only` where the attacks were on persons, of whom it promises nothing.
    """
    is_tuned: bool = False
    """Whether its settings were chosen among several trainings, a choice that ε does not cover."""

    @property
    def most_tpr(self) -> float:
        """At 1% FPR. Both of the definition's inequalities bound it (Kairouz, Oh and Viswanath 2015)."""
        factor = math.exp(min(self.epsilon, _LARGEST_EXPONENT))
        return min(1, factor * GATE_FPR + self.delta, 1 - (1 - GATE_FPR - self.delta) / factor)

    @property
    def most_auc(self) -> float:
        """The area under those bounds at every FPR."""
        return 1 - (1 - self.delta) ** 2 / (1 + math.exp(min(self.epsilon, _LARGEST_EXPONENT)))


def unit_of_epsilon(cells: pd.DataFrame) -> str:
    is_for_persons = "unit" in cells and bool((cells["unit"] == "person").all())
    return "person" if is_for_persons else "record"


def is_tuned(cells: pd.DataFrame) -> bool:
    return "tuned" in cells and bool(cells["tuned"].notna().any())


def covers_the_attacks(dataset: DatasetResults, defense: str) -> bool:
    return dataset.data.unit == "record" or unit_of_epsilon(dataset.cells(defense)) == "person"


def judge_guarantee(
    dataset: DatasetResults, defense: str, evidence: Iterable[Evidence], *, is_refuted: bool
) -> Guarantee | None:
    """None if the row claims no ε."""
    cells = dataset.cells(defense)
    epsilon = mean_of(cells, "epsilon")
    if math.isnan(epsilon):
        return None
    kept = Guarantee(
        epsilon,
        float(np.nan_to_num(mean_of(cells, "delta"))),
        unit_of_epsilon(cells),
        WITHIN,
        is_tuned(cells),
    )
    if not covers_the_attacks(dataset, defense):
        return replace(kept, standing=FOR_RECORDS_ONLY)
    if is_refuted:
        return replace(kept, standing=BROKEN)
    for each in evidence:
        is_past = each.tpr.low > kept.most_tpr or each.group_exposure.tpr_low > kept.most_tpr
        if each.leaks and (is_past or each.auc.low > kept.most_auc):
            return replace(kept, standing=IN_DOUBT)
    return kept

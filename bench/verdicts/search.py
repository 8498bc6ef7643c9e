"""The best of several settings within a limit on the leak. Repairs and rankings both choose by this."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TypeVar

Key = TypeVar("Key")


@dataclass(frozen=True)
class Screened:
    """What a cheap panel found for one setting."""

    merit: float
    """Higher is better."""
    leak: float
    """The TPR at 1% FPR that is held to the limit."""


def best_within(
    max_tpr: float, screened: Mapping[Key, Screened], refuted: Collection[Key] = ()
) -> Key | None:
    """The `refuted` seemed to be within the limit, until stronger attacks met them on a fresh panel.

    A setting that the screening found to leak as much as one of those would fare no better.
    """
    least_refuted = min((screened[key].leak for key in refuted), default=math.inf)
    within = [key for key, each in screened.items() if each.leak <= max_tpr and each.leak < least_refuted]

    def order(key: Key) -> list[float]:
        merit = screened[key].merit
        return [-math.inf if math.isnan(merit) else merit, -screened[key].leak]

    return max(within, key=order, default=None)

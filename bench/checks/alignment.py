"""Whether two models' saved answers are for the same records, line by line."""

import math
from collections.abc import Sequence

import pandas as pd

from bench.api import Array, Samples
from bench.protocol.subject import Subject

_RELATED_ABOVE_Z = 3


def are_unrelated(first: Subject, second: Subject, rows: Samples, memberships: Sequence[Array]) -> bool:
    """Models of one task find the same records hard. Answers that were shuffled do not show that.

    Records are ranked among those of their class and of their side in each model, since files that are
    sorted by these would agree in them anyway.
    """
    signals = pd.DataFrame({"first": first.signal(rows), "second": second.signal(rows)})
    alike = [rows.y, *memberships]
    ranks = signals.groupby(alike).rank(pct=True)
    centred = ranks - ranks.groupby(alike).transform("mean")
    products = centred["first"] * centred["second"]
    spread = math.sqrt((products**2).sum())
    return spread > 1e-9 and bool(products.sum() / spread < _RELATED_ABOVE_Z)

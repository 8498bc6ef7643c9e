import math

import numpy as np
from pydantic import Field

from bench.api import DefenseContext, NotApplicable, State
from bench.plugins.defenses.undefended import SingleNetwork


class Subsample(SingleNetwork):
    """A control: train on a secret, random share of the rows, so that the others cannot be found."""

    share: float = Field(default=0.5, gt=0, le=1)
    """Of the training rows, or of the persons. Those that are drawn have no protection at all."""

    def fit(self, ctx: DefenseContext) -> State:
        unit = ctx.rows.unit_numbers()
        units = int(unit.max()) + 1
        drawn = ctx.rng("subsample").permutation(units)[: math.ceil(self.share * units)]
        if len(drawn) < 2:
            raise NotApplicable(f"a share of {self.share:g} leaves only one record to train on")
        return {"network": ctx.train(ctx.rows[np.isin(unit, drawn)])}

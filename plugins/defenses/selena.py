import numpy as np
from pydantic import Field, PositiveInt, ValidationInfo, field_validator

from bench.api import DefenseContext, NotApplicable, RecipeChanges, Samples, State
from bench.plugins._papers import SELENA
from bench.plugins.defenses.undefended import SingleNetwork


class Selena(SingleNetwork):
    """SELENA: overlapping models label the records withheld from them, and a student learns those labels."""

    answers_members_alike = True
    paper = SELENA

    student: RecipeChanges = RecipeChanges()
    """Further changes to the recipe, for the student."""
    models: int = Field(default=25, ge=2, le=256)
    """K in the paper: how many overlapping models are trained."""
    withheld: PositiveInt = Field(default=10, validate_default=True)
    """L: each record is withheld from this many models, whose mean answer is its label."""

    @field_validator("withheld")
    @classmethod
    def _leaves_a_model(cls, withheld: int, info: ValidationInfo) -> int:
        models = info.data.get("models")  # absent if it failed its own validation
        if models is not None and withheld >= models:
            raise ValueError(f"it must be fewer than the {models} models")
        return withheld

    def fit(self, ctx: DefenseContext) -> State:
        unit = ctx.rows.unit_numbers()
        first_few = np.tile(np.arange(self.models) < self.withheld, (unit.max() + 1, 1))
        # [rows, models]: true where the row is withheld from the model, as all of a person's rows are.
        unseen = ctx.rng("selena").permuted(first_few, axis=1)[unit]
        if (~unseen).sum(axis=0).min() < 2:
            raise NotApplicable(f"{len(ctx.rows)} training rows cannot fill {self.models} models")
        networks = ctx.train_each({f"split {index}": ctx.rows[~rows] for index, rows in enumerate(unseen.T)})
        soft = np.zeros((len(ctx.rows), ctx.spec.classes))
        for network, rows in zip(networks, unseen.T, strict=True):
            soft[rows] += network.probs(ctx.rows.x[rows]) / self.withheld
        recipe = ctx.recipe.changed(self.student)
        return {"network": ctx.train(Samples(ctx.rows.x, soft), name="student", recipe=recipe)}

    def trainings(self) -> int:
        return self.models + 1

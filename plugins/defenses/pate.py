import math
import warnings
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat

from bench.api import Array, DefenseContext, NotApplicable, RecipeChanges, Samples, State
from bench.plugins.defenses._shards import check_parts
from bench.plugins.defenses.undefended import SingleNetwork


class Pate(SingleNetwork):
    """PATE: teachers on disjoint shards label public rows by noisy vote; only their student is released."""

    needs = {"spare"}
    paper = "Papernot et al., PATE, ICLR 2017, and Scalable Private Learning with PATE, ICLR 2018"
    libraries = ("opacus",)

    training: RecipeChanges = RecipeChanges(min_steps=40, batch_size=32)
    """Changes to the suite's recipe, for the teachers."""
    student: RecipeChanges = RecipeChanges(min_steps=200, batch_size=64)
    """Further changes, for the student."""
    epsilon: PositiveFloat | None = 8
    """The privacy budget, by the data-independent bound. `null` turns the noise off."""
    delta: float = Field(default=1e-5, gt=0, lt=1)
    teachers: int = Field(default=50, ge=2, le=1000)
    queries: int = Field(default=100, ge=2)
    """Public rows that the teachers label. More of them means more noise on each."""
    noise: Literal["gaussian", "laplace"] = "gaussian"
    """GNMax or LNMax."""
    self_training: bool = True
    """Let the student label the other public rows and train again, which costs no privacy."""

    def fit(self, ctx: DefenseContext) -> State:
        public = ctx.spare.x[ctx.rng("public rows").permutation(len(ctx.spare))]
        asked = public[: self.queries]
        if len(asked) < 2:
            raise NotApplicable("PATE needs spare rows as its public data")
        check_parts(len(ctx.rows), self.teachers)
        # Not stratified: one changed label must not move other rows to other teachers.
        parts = np.array_split(ctx.rng("teachers").permutation(len(ctx.rows)), self.teachers)
        teachers = ctx.train_each({f"teacher {index}": ctx.rows[rows] for index, rows in enumerate(parts)})
        votes = sum(np.eye(ctx.spec.classes)[teacher.labels(asked)] for teacher in teachers)

        scale = self.noise_scale(len(asked))
        answered = Samples(asked, self.noisy_vote(np.asarray(votes), scale, ctx.rng("votes")))
        recipe = ctx.recipe.changed(self.student)
        student = ctx.train(answered, name="student", recipe=recipe)
        if self.self_training and len(public) > len(asked):
            labelled = answered + _confident_half(public[len(asked) :], student.probs(public[len(asked) :]))
            student = ctx.train(labelled, name="second student", recipe=recipe)

        summary = f"{self.teachers} teachers, {len(asked)} answers"
        if self.epsilon is None:
            ctx.note(f"{summary}, no noise and no guarantee")
        else:
            ctx.report(epsilon=self.spent(scale, len(asked)), delta=self.delta, accountant="rdp")
            ctx.note(f"{summary}, δ = {self.delta:g}, data-independent RDP bound")
        return {"network": student}

    def noisy_vote(self, votes: Array, scale: float, rng: np.random.Generator) -> Array:
        draw = rng.normal if self.noise == "gaussian" else rng.laplace
        return np.asarray((votes + draw(0, scale, votes.shape)).argmax(axis=1))

    def spent(self, scale: float, answers: int) -> float:
        """ε after so many answers. Replacing a record moves one vote: two counts change by one."""
        from opacus.accountants.analysis.rdp import get_privacy_spent

        orders = 1 + np.geomspace(0.01, 10_000, 500)
        if self.noise == "gaussian":
            each = orders / scale**2
        else:
            each = np.minimum(orders * (2 / scale) ** 2 / 2, 2 / scale)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about scales that the search only passes through
            return float(get_privacy_spent(orders=orders, rdp=answers * each, delta=self.delta)[0])

    def noise_scale(self, answers: int) -> float:
        """The least noise that keeps within the budget."""
        if self.epsilon is None:
            return 0.0
        low, high = 1e-6, 1e9
        for _ in range(50):
            middle = math.sqrt(low * high)
            low, high = (low, middle) if self.spent(middle, answers) <= self.epsilon else (middle, high)
        return high

    def trainings(self) -> int:
        return self.teachers + 1 + self.self_training


def _confident_half(x: Array, probs: Array) -> Samples:
    """The surer half of each predicted class, so that easy classes do not crowd out the others."""
    labels, confidence = probs.argmax(axis=1), probs.max(axis=1)
    keep = np.zeros(len(x), dtype=bool)
    for label in np.unique(labels):
        keep |= (labels == label) & (confidence >= np.median(confidence[labels == label]))
    return Samples(x[keep], labels[keep])

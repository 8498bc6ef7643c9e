import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from bench.api import Augmentation, DefenseContext, RecipeChanges, Samples, State
from bench.plugins._papers import MIASHIELD, SELENA
from bench.plugins.defenses._exclusion import Exclusion
from bench.plugins.defenses.undefended import SingleNetwork
from bench.training import Objective, Training


class Distilled(SingleNetwork):
    """Exclusion in training only: a student learns each record from a teacher that never saw it."""

    answers_members_alike = True
    paper = f"The idea of SELENA ({SELENA}), on the shards of MIAShield ({MIASHIELD})"
    libraries = ("pillow", "scipy")

    training: RecipeChanges = RecipeChanges(epochs=30, augment=Augmentation(flip=True, shift=0.04))
    """Changes to the suite's recipe, for the teachers and the student."""
    student: RecipeChanges = RecipeChanges(epochs=14)
    """Further changes, for the student. Trained for longer, it is more accurate and leaks more."""
    shards: int = Field(default=2, ge=2, le=256)
    """Disjoint parts of the training set. Each has a teacher, trained on all the others."""
    temperature: float = Field(default=0.05, ge=0.001)
    """Divides the teachers' logits. Near 0 their labels are hard, and tell less of what they saw."""

    def fit(self, ctx: DefenseContext) -> State:
        exclusion = Exclusion.of(ctx, self.shards)
        teachers = ctx.train_each(exclusion.rows_of_teachers)
        if not ctx.has_gradients:  # a learner sees no augmented view, so its labels can be computed once
            labelled = Samples(exclusion.distinct.x, exclusion.soft_labels(teachers, self.temperature))
            return {"network": ctx.train(labelled, name="student")}
        # The student gets each input once and no label, only the number of the teacher to ask.
        student = ctx.train(
            Samples(exclusion.distinct.x, exclusion.shard),
            name="student",
            recipe=ctx.recipe.changed(self.student),
            objective=FollowTeachers(temperature=self.temperature),
            teachers=teachers,
        )
        return {"network": student}

    def trainings(self) -> int:
        return self.shards + 1


class FollowTeachers(Objective):
    """Distillation, with each row's teacher number as its `y`. Teachers label the augmented views."""

    temperature: float = 1

    def loss(self, run: Training, inputs: Tensor, y: Tensor) -> Tensor:
        logits = run.logits(inputs)
        soft = torch.empty_like(logits)
        for index in y.unique().tolist():
            with run.hardware.autocast():
                answers = run.teachers[index](inputs[y == index])
            soft[y == index] = (answers.float() / self.temperature).softmax(dim=1)
        return functional.cross_entropy(logits, soft)

import numpy as np
import torch
from pydantic import Field
from scipy.special import softmax
from torch import Tensor
from torch.nn import functional

from bench.api import Augmentation, DefenseContext, NotApplicable, RecipeChanges, Samples, State
from bench.plugins._papers import MIASHIELD, SELENA
from bench.plugins._records import digests
from bench.plugins.defenses._duplicates import near_duplicates
from bench.plugins.defenses._shards import stratified_parts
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
        _, first_copies, distinct_index = np.unique(
            digests(ctx.rows.x), axis=0, return_index=True, return_inverse=True
        )
        distinct = ctx.rows[first_copies]
        shard = stratified_parts(distinct, self.shards, ctx.rng("shards"))
        # A record is withheld from its own shard's teacher, and from those of its near-duplicates.
        withheld = shard[:, None] == np.arange(self.shards)
        records, duplicates = near_duplicates(distinct.x)
        withheld[records, shard[duplicates]] = True
        seen = ~withheld[distinct_index.ravel()]
        if ctx.rows.unit is not None:
            # A row that two persons share has the shard of one, and must not reach the other's teacher.
            person = ctx.rows.unit_numbers()
            teachers_of_person = np.zeros((person.max() + 1, self.shards), dtype=bool)
            teachers_of_person[person[first_copies], shard] = True
            seen &= ~teachers_of_person[person]
        if seen.sum(axis=0).min() < 2:
            raise NotApplicable("the training rows are near-duplicates of one another, so none can teach")
        teachers = ctx.train_each(
            {f"all but shard {index}": ctx.rows[seen[:, index]] for index in range(self.shards)}
        )
        if not ctx.has_gradients:  # a learner sees no augmented view, so its labels can be computed once
            soft_labels = np.empty((len(distinct), ctx.spec.classes))
            for index, teacher in enumerate(teachers):
                logits = teacher.logits(distinct.x[shard == index])
                soft_labels[shard == index] = softmax(logits / self.temperature, axis=1)
            return {"network": ctx.train(Samples(distinct.x, soft_labels), name="student")}
        # The student gets each input once and no label, only the number of the teacher to ask.
        student = ctx.train(
            Samples(distinct.x, shard),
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

from dataclasses import replace

from pydantic import Field, NonNegativeFloat, PositiveFloat

from bench.api import DefenseContext, RecipeChanges, State
from bench.plugins._papers import MIASHIELD, SELENA
from bench.plugins.defenses._exclusion import Exclusion
from bench.plugins.defenses.undefended import SingleNetwork


class Noisy(SingleNetwork):
    """Exclusion with noise: a clipped, noisy student learns each record from a teacher that never saw it."""

    needs = {"gradients"}
    answers_members_alike = True
    paper = f"Our own, from SELENA ({SELENA}) and the shards of MIAShield ({MIASHIELD})"
    libraries = ("opacus", "pillow", "scipy")

    training: RecipeChanges = RecipeChanges(optimizer="sgd", schedule="one-cycle")
    """Changes to the suite's recipe, for the teachers and the student."""
    on_features: RecipeChanges = RecipeChanges(epochs=30, batch_size=4096, lr=10, momentum=0.9)
    """What `training` leaves unset, on a table or a frozen trunk."""
    on_images: RecipeChanges = RecipeChanges(epochs=15, batch_size=256, lr=4, momentum=0)
    """The same, for a network that reads the images itself."""
    student: RecipeChanges = RecipeChanges()
    """Further changes, for the student."""
    noise_multiplier: NonNegativeFloat = 1
    """The deviation of the student's noise, in units of `clip`."""
    teacher_noise: NonNegativeFloat = 0
    """That of the teachers' noise. Their gradients are clipped even without any."""
    clip: PositiveFloat = 1
    """The largest norm of one record's gradient, in every network."""
    shards: int = Field(default=3, ge=2, le=256)
    """Disjoint parts of the training set. Each has a teacher, trained on all the others."""
    temperature: float = Field(default=2, ge=0.001)
    """Divides the teachers' logits. Softer labels tell less, and are learned sooner."""
    average: float = Field(default=0, ge=0, lt=1)
    """As for `dp-sgd`."""

    def fit(self, ctx: DefenseContext) -> State:
        from bench.plugins.defenses._private_training import ClippedTraining

        reads_images = ctx.spec.is_image and not ctx.has_trunk
        recipe = ctx.recipe.changed(self.on_images if reads_images else self.on_features).changed(
            self.training
        )
        exclusion = Exclusion.of(ctx, self.shards)
        # Unclipped, a mislabelled record would show through the labels that its teacher gives to others.
        clipped = ClippedTraining(clip=self.clip, noise_multiplier=self.teacher_noise, average=self.average)
        teachers = ctx.train_each(exclusion.rows_of_teachers, recipe=recipe, objective=clipped)
        student = ctx.train(
            replace(exclusion.distinct, y=exclusion.soft_labels(teachers, self.temperature)),
            name="student",
            recipe=recipe.changed(self.student),
            objective=clipped.model_copy(update={"noise_multiplier": self.noise_multiplier}),
        )
        return {"network": student}

    def trainings(self) -> int:
        return self.shards + 1

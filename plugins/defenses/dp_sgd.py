import math
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from bench.api import Augmentation, DefenseContext, PrivacyBudget, RecipeChanges, State
from bench.plugins.defenses.undefended import SingleNetwork


class DpSgd(SingleNetwork):
    """DP-SGD on Opacus: Poisson batches, clipped per-record gradients and Gaussian noise."""

    needs = {"gradients"}
    paper = "Abadi et al., Deep Learning with Differential Privacy, CCS 2016"
    libraries = ("opacus", "scipy")
    noise_is_gaussian = True

    training: RecipeChanges = RecipeChanges(optimizer="sgd", schedule="one-cycle")
    """Changes to the suite's recipe. Noise favours large batches; `batch_size` is the expected size."""
    network: RecipeChanges = RecipeChanges(epochs=15, batch_size=256, lr=2, momentum=0)
    """What `training` leaves unset. A head on frozen features gets values to suit its noise instead."""
    epsilon: PositiveFloat | None = 8
    """The privacy budget; the noise is set to spend at most this."""
    noise_multiplier: NonNegativeFloat | None = None
    """In place of `epsilon`: the noise's deviation, in units of `clip`. The ε that results is reported."""
    delta: float = Field(default=1e-5, gt=0, lt=1)
    clip: PositiveFloat = 1
    """The largest norm of one record's gradient."""
    accountant: Literal["prv", "rdp"] = "prv"
    """`prv` is tighter. It gives way to `rdp` past ε = 100, for a tiny δ, or if that needs less noise."""
    views: PositiveInt = 1
    """Augmented copies of each image in a step. The mean of their gradients is clipped once."""
    average: float = Field(default=0, ge=0, lt=1)
    """The decay of a moving average of the weights, which is then released. 0 releases the last weights."""
    axes: NonNegativeInt | None = None
    """Train only along so many leading axes of the spare rows; 0 keeps all. By default, on a sentence encoder
    alone, 48 at ε = 1 and up to 128 with more."""

    @model_validator(mode="before")
    @classmethod
    def _noise_takes_the_place_of_the_default_budget(cls, given: Any) -> Any:
        has_noise = isinstance(given, dict) and given.get("noise_multiplier") is not None
        return {"epsilon": None} | given if has_noise else given

    @model_validator(mode="after")
    def _has_a_budget_or_its_noise(self) -> Self:
        if (self.epsilon is None) == (self.noise_multiplier is None):
            raise ValueError("give either epsilon or noise_multiplier, and null for the other")
        return self

    def privacy_budget(self) -> PrivacyBudget | None:
        return None if self.epsilon is None else PrivacyBudget(self.epsilon, self.delta)

    def fit(self, ctx: DefenseContext) -> State:
        from bench.plugins.defenses._private_training import PrivateTraining
        from bench.plugins.defenses._public_axes import PrivateTrainingOnPublicAxes

        is_a_head = ctx.has_trunk or any(column.kind == "embedding" for column in ctx.spec.schema.columns)
        defaults = (
            self._for_a_head(int(ctx.rows.unit_numbers().max()) + 1)
            if is_a_head
            else self._for_a_network(ctx)
        )
        recipe = ctx.recipe.changed(defaults).changed(self.training)
        has_views = ctx.spec.is_image and not ctx.has_trunk and recipe.augment != Augmentation()
        if self.views > 1 and not has_views:
            ctx.note("views did nothing, since nothing is augmented")
        objective = PrivateTraining(
            epsilon=self.epsilon,
            noise_multiplier=self.noise_multiplier,
            delta=self.delta,
            clip=self.clip,
            accountant=self.accountant,
            views=self.views if has_views else 1,
            average=self.average,
            lr_from_noise=self.training.lr is None and is_a_head and ctx.recipe.optimizer == "sgd",
            earlier_mu=ctx.preparation.mu,
            earlier_delta=ctx.preparation.delta if ctx.preparation.mu else 0,
        )
        axes = self._axes_of_an_encoder(ctx) if self.axes is None else self.axes
        if 0 < 2 * axes <= len(ctx.spare):
            objective = PrivateTrainingOnPublicAxes(**dict(objective), axes=axes)
        elif self.axes:
            ctx.note(f"axes did nothing, since it needs {2 * axes} spare rows")
        network = ctx.train(ctx.rows, recipe=recipe, objective=objective)
        ctx.report(**network.facts)
        if "accountant" in network.facts:
            ctx.note(f"δ = {self.delta:g}, {str(network.facts['accountant']).upper()} accountant")
        if "normalization" in network.facts:
            ctx.note(f"{network.facts['normalization']} in place of BatchNorm")
        return {"network": network}

    def _for_a_network(self, ctx: DefenseContext) -> RecipeChanges:
        """On a table, the noise of a small budget would outrun the usual rate."""
        rate = self.network.lr
        if ctx.spec.is_image or rate is None or rate != DpSgd.model_fields["network"].default.lr:
            return self.network
        return self.network.model_copy(update={"lr": rate * math.sqrt(min(self.epsilon or 8, 8) / 8)})

    def _axes_of_an_encoder(self, ctx: DefenseContext) -> int:
        """0 beside any other column, which the leading axes could well leave out."""
        if {column.kind for column in ctx.spec.schema.columns} != {"embedding"}:
            return 0
        return round(48 * math.sqrt(min(max(self.epsilon or math.inf, 1), 7.1)))

    def _for_a_head(self, units: int) -> RecipeChanges:
        """Large batches make the most of a budget, and a larger budget pays for more passes."""
        epochs = round(15 * math.sqrt(min(max(self.epsilon or math.inf, 1), 16)))
        return RecipeChanges(epochs=epochs, batch_size=math.ceil(units / 4), momentum=0.9)

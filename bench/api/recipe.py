"""How a network is trained."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from bench.api.settings import Settings


class Augmentation(Settings):
    """Random changes to each training image. Tables are never augmented."""

    flip: bool = False
    """Mirror half of the images."""
    shift: float = Field(default=0, ge=0, le=1)
    """Largest shift, as a share of the side."""
    rotation: float = Field(default=0, ge=0, le=180)
    """Largest rotation, in degrees."""
    zoom: float = Field(default=0, ge=0, lt=1)
    """Largest change of scale, as a share."""


PAPER_AUGMENTATION = Augmentation(flip=True, shift=0.1, rotation=10, zoom=0.2)
"""What `augment: paper` stands for: that of MIAShield's authors."""
_NAMED = {"none": Augmentation(), "paper": PAPER_AUGMENTATION}


def _by_name(value: Any) -> Any:
    if isinstance(value, str | bool) and str(value).lower() not in _NAMED:
        raise ValueError("expected none, paper, or a mapping of flip, shift, rotation and zoom")
    return _NAMED[value.lower()] if isinstance(value, str) else value


Augment = Annotated[Augmentation, BeforeValidator(_by_name)]
Momentum = Annotated[float, Field(ge=0, lt=1)]
BatchSize = Annotated[int, Field(ge=4)]
Optimizer = Literal["sgd", "adam"]
Schedule = Literal["one-cycle", "constant"]


class RecipeChanges(Settings):
    """Changes to a recipe. What is left out stays as it is."""

    epochs: PositiveInt | None = None
    min_steps: NonNegativeInt | None = None
    batch_size: BatchSize | None = None
    optimizer: Optimizer | None = None
    lr: PositiveFloat | None = None
    momentum: Momentum | None = None
    weight_decay: NonNegativeFloat | None = None
    schedule: Schedule | None = None
    augment: Augment | None = None


class Recipe(Settings):
    """The settings of the training loop."""

    epochs: PositiveInt = 20
    min_steps: NonNegativeInt = 0
    """Add epochs until there are this many steps, so that a very small set is still learned."""
    batch_size: BatchSize = 64
    optimizer: Optimizer = "sgd"
    lr: PositiveFloat = 0.05
    """The peak learning rate."""
    momentum: Momentum = 0.9
    weight_decay: NonNegativeFloat = 0.0
    schedule: Schedule = "one-cycle"
    augment: Augment = Augmentation()

    def changed(self, changes: RecipeChanges) -> "Recipe":
        """Apply changes to a copy.

        Parameters
        ----------
        changes
            A setting that they leave out stays as it is.

        Returns
        -------
        Recipe
            The copy.
        """
        return self.model_copy(update={name: value for name, value in changes if value is not None})

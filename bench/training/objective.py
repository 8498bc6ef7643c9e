"""A network in training, and the steps of the loop that a defense may override."""

import math
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import ConfigDict
from torch import Tensor, nn
from torch.nn import functional

from bench.api import Array, Recipe, Samples, Settings
from bench.training.augment import augment
from bench.training.convolution import SmallMapConvolutions
from bench.training.hardware import Hardware
from bench.training.layers import as_inputs

_WARM_UP = 0.25


class Training:
    """A network in training, as an objective sees it. Its rows stay on the device."""

    module: nn.Module
    """The network. An objective may wrap it in `start`."""
    optimizer: torch.optim.Optimizer
    """Made from the recipe. An objective may wrap it in `start`."""
    recipe: Recipe
    """The settings of this training."""
    x: Tensor
    """The training rows as they are stored. `inputs` makes them ready for the network."""
    y: Tensor
    """Their classes, or [rows, classes] soft labels."""
    spare_x: Tensor
    """The spare rows, if the objective sets `uses_spare`."""
    spare_y: Tensor
    """Their classes."""
    unit: Array | None
    """Each row's person, counted from 0, if the data has persons."""
    epoch: int
    """The current epoch, counted from 0."""
    epochs: int
    """How many epochs there are in all."""
    steps_per_epoch: int
    """How many batches each has."""
    teachers: list[nn.Module]
    """The networks that were given to `ctx.train` as `teachers`."""
    rng: np.random.Generator
    """For noise and sampling that must stay secret. torch's own generator keeps 32 bits of a seed."""
    facts: dict[str, float | str]
    """What the objective reports, such as the ε spent. It becomes the network's `facts`."""
    kept: dict[str, Any]
    """Whatever the objective keeps from one step to the next, since its own fields are frozen."""

    def __init__(
        self,
        module: nn.Module,
        rows: Samples,
        spare: Samples,
        recipe: Recipe,
        hardware: Hardware,
        secret: int | np.random.Generator | None = None,
    ) -> None:
        self.module = module
        self.recipe = recipe
        self.hardware = hardware
        self.x = _as_tensor(rows.x, hardware.device)
        self.y = _as_tensor(rows.y, hardware.device)
        self.spare_x = _as_tensor(spare.x, hardware.device)
        self.spare_y = _as_tensor(spare.y, hardware.device)
        self.unit = None if rows.unit is None else rows.unit_numbers()
        self.count_steps(len(rows))
        self.epoch = 0
        self.optimizer = self.new_optimizer(module)
        self.facts = {}
        self.kept = {}
        self.teachers = []
        self.rng = np.random.default_rng(secret)

    def count_steps(self, examples: int) -> None:
        """Set `steps_per_epoch` and `epochs`.

        Parameters
        ----------
        examples
            How many rows or persons an epoch has.
        """
        self.steps_per_epoch = math.ceil(examples / self.recipe.batch_size)
        self.epochs = max(self.recipe.epochs, math.ceil(self.recipe.min_steps / self.steps_per_epoch))

    def new_optimizer(self, module: nn.Module) -> torch.optim.Optimizer:
        """Make the recipe's optimizer for a further network.

        Parameters
        ----------
        module
            Such as a copy of `module`. To train it, put the two in place of `module` and `optimizer`.

        Returns
        -------
        Optimizer
            With no momentum yet.
        """
        recipe = self.recipe
        parameters = list(module.parameters())
        if recipe.optimizer == "adam":
            betas = (recipe.momentum, 0.999)
            return torch.optim.AdamW(
                parameters, recipe.lr, betas, weight_decay=recipe.weight_decay, fused=True
            )
        return torch.optim.SGD(
            parameters, recipe.lr, recipe.momentum, weight_decay=recipe.weight_decay, fused=True
        )

    def follow_the_schedule(self, share_of_the_epoch: float) -> None:
        """Give `optimizer` the learning rate that is due.

        Parameters
        ----------
        share_of_the_epoch
            How far the current epoch has come, from 0 to 1.
        """
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(self.recipe, (self.epoch + share_of_the_epoch) / self.epochs)

    def inputs(self, x: Tensor, *, augmented: bool = True) -> Tensor:
        """Make stored rows ready for the network.

        Parameters
        ----------
        x
            Some of `x` or of `spare_x`.
        augmented
            Whether images get the recipe's random changes.

        Returns
        -------
        Tensor
            The scaled inputs.
        """
        scaled = as_inputs(x)
        return augment(scaled, self.recipe.augment) if augmented else scaled

    def logits(self, inputs: Tensor) -> Tensor:
        """Run the network.

        Parameters
        ----------
        inputs
            As `inputs` gives them.

        Returns
        -------
        Tensor
            [rows, classes] logits, in float32.
        """
        in_cpu_bfloat16 = self.hardware == Hardware("cpu", "bfloat16")
        convolutions = SmallMapConvolutions() if in_cpu_bfloat16 else nullcontext()
        with self.hardware.autocast(), convolutions:
            logits: Tensor = self.module(inputs)
        return logits.float()

    def descend(self, loss: Tensor) -> None:
        """Take one step of the optimizer.

        Parameters
        ----------
        loss
            What to descend.
        """
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()


class Objective(Settings):
    """Plain cross-entropy training. A defense overrides the steps that it does differently.

    Its fields may be NumPy arrays, such as a weight for each row.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    group_norm: ClassVar[bool] = False
    """Replace BatchNorm, so that a record's gradient depends on no other record."""
    centres_flags: ClassVar[bool] = False
    """Centre a table's columns of 0 and 1 too. Their common part would use up a clipped gradient."""
    uses_spare: ClassVar[bool] = False
    """Fill `spare_x` and `spare_y`, which are otherwise empty."""
    libraries: ClassVar[tuple[str, ...]] = ()

    def start(self, run: Training) -> None:
        """Prepare for the first epoch. This may wrap `run.module` and `run.optimizer`.

        Parameters
        ----------
        run
            The training in progress.
        """

    def resumable_state(self, run: Training) -> list[Any] | None:
        """Say what a killed training needs to go on, besides the network, `optimizer`, `rng` and `facts`.

        Parameters
        ----------
        run
            The training in progress.

        Returns
        -------
        list or None
            Objects that `start` made, each with `state_dict` and `load_state_dict`. With None, a killed
            training begins again. That is the default for an objective that has a `start` or uses `kept`.
        """
        may_hold_more = type(self).start is not Objective.start or bool(run.kept)
        return None if may_hold_more else []

    def train_epoch(self, run: Training) -> None:
        """Train for one whole epoch. By default that is a `step` for each of the `batches`.

        Parameters
        ----------
        run
            The training in progress.
        """
        for step, batch in enumerate(self.batches(run)):
            run.follow_the_schedule((step + 0.5) / run.steps_per_epoch)
            self.step(run, batch)

    def batches(self, run: Training) -> Iterable[Tensor]:
        """Choose one epoch's batches. Even sizes avoid a last batch too small for BatchNorm.

        Parameters
        ----------
        run
            The training in progress.

        Returns
        -------
        Iterable[Tensor]
            The positions of each batch's rows.
        """
        return torch.randperm(len(run.y), device=run.y.device).tensor_split(run.steps_per_epoch)

    def loss(self, run: Training, inputs: Tensor, y: Tensor) -> Tensor:
        """Give one batch's loss, which `step` descends.

        Parameters
        ----------
        run
            The training in progress.
        inputs, y
            The batch, ready for the network, and its labels.

        Returns
        -------
        Tensor
            One number.
        """
        return functional.cross_entropy(run.logits(inputs), y)

    def step(self, run: Training, batch: Tensor) -> None:
        """Train on one batch.

        Parameters
        ----------
        run
            The training in progress.
        batch
            The positions of its rows.
        """
        # `run.x[batch]` would copy images byte by byte, and take seven times as long.
        x = run.x.index_select(0, torch.as_tensor(batch, device=run.x.device))
        run.descend(self.loss(run, run.inputs(x), run.y[batch]))

    def end_epoch(self, run: Training) -> None:
        """Do whatever follows each epoch. By default that is nothing.

        Parameters
        ----------
        run
            The training in progress.
        """


def learning_rate(recipe: Recipe, progress: float) -> float:
    """The rate at `progress`, in 0..1. One cycle rises linearly for a quarter, then falls on a cosine."""
    if recipe.schedule == "constant":
        return recipe.lr
    if progress < _WARM_UP:
        return recipe.lr * (0.04 + 0.96 * progress / _WARM_UP)
    return recipe.lr * (1 + math.cos(math.pi * (progress - _WARM_UP) / (1 - _WARM_UP))) / 2


def _as_tensor(array: Array, device: str) -> Tensor:
    """Soft labels become float32 first, since MPS has no float64."""
    return torch.from_numpy(
        array.astype(np.float32 if array.dtype.kind == "f" else array.dtype, order="C")
    ).to(device)

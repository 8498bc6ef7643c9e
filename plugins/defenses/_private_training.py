"""DP-SGD as an objective of the shared loop. Opacus hooks the layers, and accounts."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from opacus.optimizers import DPOptimizerFastGradientClipping
from torch import Tensor
from torch.nn import functional

from bench.api import RecipeChanges
from bench.plugins.defenses._accounting import least_noise, spent_by
from bench.plugins.defenses._private_checks import check_unchanged, measured, untrained_state
from bench.plugins.defenses._record_norms import embeddings, quietly
from bench.training import Objective, Training

_ROWS_AT_ONCE = 128
_ROWS_OF_A_TABLE_AT_ONCE = 1024
_LEAST_NOISE_FOR_A_RATE = 1  # below it, the noise no longer limits the rate
_DRIFT = 0.37  # how far noise alone would carry a head's weight at the peak rate; best at every ε tried


class ClippedTraining(Objective):
    """Poisson batches, each record's gradient clipped to norm `clip`, and Gaussian noise on their sum."""

    group_norm = True
    centres_flags = True
    libraries = ("opacus", "scipy")

    clip: float
    noise_multiplier: float | None = None
    """The noise's deviation, in units of `clip`. A subclass may work it out instead."""
    views: int = 1
    average: float = 0
    lr_from_noise: bool = False

    def noise(self, run: Training) -> float:
        assert self.noise_multiplier is not None
        return self.noise_multiplier

    def start(self, run: Training) -> None:
        module = measured(run.module, run.inputs(run.x[:1], augmented=False).shape[1:])
        module.untrained = untrained_state(module)
        module.disable_hooks()
        run.count_steps(_units(run))
        noise = self.noise(run)
        batch_size = _units(run) / run.steps_per_epoch
        if self.lr_from_noise:
            steps = run.epochs * run.steps_per_epoch
            drift_per_unit_lr = (
                max(noise, _LEAST_NOISE_FOR_A_RATE) * self.clip * math.sqrt(steps) / batch_size
            )
            lr = _DRIFT * (1 - run.recipe.momentum) / drift_per_unit_lr
            run.facts["lr"] = lr
            run.recipe = run.recipe.changed(RecipeChanges(lr=lr))
        run.module = module
        run.optimizer = _NoisyOptimizer(
            run.optimizer,
            noise_multiplier=noise,
            max_grad_norm=self.clip,
            expected_batch_size=batch_size,
            generator=run.rng,
        )
        if self.average:
            run.kept["average"] = _MovingAverage(module.trainable_parameters, self.average)

    def resumable_state(self, run: Training) -> list[Any]:
        return [run.kept["average"]] if self.average else []

    def train_epoch(self, run: Training) -> None:
        module: Any = run.module
        module.snapshot.renew()  # a checkpoint may have been loaded since `end_epoch` checked the weights
        super().train_epoch(run)

    def batches(self, run: Training) -> Iterator[Tensor]:
        """With persons, each that is sampled gives one random row (Charles et al. 2024)."""
        unit = np.arange(len(run.y)) if run.unit is None else run.unit
        rows_by_unit = np.argsort(unit, kind="stable")
        row_counts = np.bincount(unit)
        starts = row_counts.cumsum() - row_counts
        for _ in range(run.steps_per_epoch):
            drawn = np.flatnonzero(run.rng.random(len(row_counts)) < 1 / run.steps_per_epoch)
            if run.unit is not None:
                drawn = rows_by_unit[starts[drawn] + run.rng.integers(row_counts[drawn])]
            yield torch.from_numpy(drawn).to(run.y.device)

    @quietly()
    def step(self, run: Training, batch: Tensor) -> None:
        module: Any = run.module
        run.optimizer.zero_grad()
        for weights in module.trainable_parameters:
            weights.grad = torch.zeros_like(weights)  # an empty batch still takes its noisy step
        if self.views > 1 and run.x.ndim == 4:
            for row in batch:
                copies = row.expand(self.views)
                self._add_gradient_of_views(module, run.inputs(run.x.index_select(0, copies)), run.y[copies])
        elif len(batch):
            for rows in batch.split(_rows_at_once(run)):
                self._add_clipped_gradients(module, run.inputs(run.x.index_select(0, rows)), run.y[rows])
        module.snapshot.check_unchanged()
        # Noise alone would move a padding row. Putting it back is post-processing, so it costs no privacy;
        # leaving out its noise would be safe only while no gradient reached it.
        padding = [table[row].detach().clone() for table, row in module.padding_rows]
        run.optimizer.step()
        for (table, row), values in zip(module.padding_rows, padding, strict=True):
            table.detach()[row] = values
        module.snapshot.renew()
        for weights in module.trainable_parameters:
            weights.summed_grad = None
        if self.average:
            run.kept["average"].update()

    def _add_gradient_of_views(self, module: Any, views: Tensor, y: Tensor) -> None:
        """Of one record. Their mean is clipped once, so that more views spend no more privacy."""
        trained = module.trainable_parameters
        loss = functional.cross_entropy(module(views), y)
        gradients = torch.autograd.grad(loss, trained, materialize_grads=True)
        norm = torch.stack([gradient.norm() for gradient in gradients]).norm()
        if norm.isfinite():
            for weights, gradient in zip(trained, gradients, strict=True):
                weights.grad += gradient * self._clip_factors(norm)

    def _clip_factors(self, norms: Tensor) -> Tensor:
        return (self.clip / (norms + 1e-6)).clamp(max=1)

    def _add_clipped_gradients(self, module: Any, inputs: Tensor, y: Tensor) -> None:
        # In float32: rounding to bfloat16 could carry a gradient past its clipping bound.
        losses, norms = module.measure(inputs, y)
        norms = norms.norm(dim=0)
        is_finite = losses.isfinite() & norms.isfinite()
        if is_finite.all():
            (losses * self._clip_factors(norms)).sum().backward(inputs=module.trainable_parameters)
        elif is_finite.any():  # a record that overflows adds nothing, where it would spoil every weight
            self._add_clipped_gradients(module, inputs[is_finite], y[is_finite])

    def end_epoch(self, run: Training) -> None:
        module: Any = run.module
        module.snapshot.check_unchanged()
        check_unchanged(module.untrained, untrained_state(module))
        if self.average and run.epoch == run.epochs - 1:
            run.kept["average"].release()


class PrivateTraining(ClippedTraining):
    """With an account of its ε. Given `epsilon`, it takes the least noise that keeps within that."""

    epsilon: float | None
    delta: float
    accountant: str
    earlier_mu: float = 0
    """This and `earlier_delta` are of the part of the budget that is already spent."""
    earlier_delta: float = 0

    def noise(self, run: Training) -> float:
        rate = 1 / run.steps_per_epoch
        steps = run.epochs * run.steps_per_epoch
        if self.epsilon is not None:
            delta = self.delta - self.earlier_delta
            budget = least_noise(self.epsilon, delta, rate, steps, self.accountant, self.earlier_mu)
        elif self.noise_multiplier:
            budget = spent_by(self.noise_multiplier, self.delta, rate, steps, self.accountant)
        else:
            return 0
        run.facts |= budget._asdict() | {"delta": self.delta, "sample_rate": rate, "steps": steps}
        run.facts["unit"] = "record" if run.unit is None else "person"
        return budget.noise_multiplier


class _MovingAverage:
    """Of the noisy weights, so it costs no privacy. The decay is low at first, to forget the start."""

    def __init__(self, weights: list[Tensor], decay: float) -> None:
        self._weights = weights
        self._means = [each.detach().clone() for each in weights]
        self._decay = decay
        self._steps = 0

    def update(self) -> None:
        decay = min(self._decay, (1 + self._steps) / (10 + self._steps))
        self._steps += 1
        for mean, weights in zip(self._means, self._weights, strict=True):
            mean.lerp_(weights.detach(), 1 - decay)

    def state_dict(self) -> dict[str, Any]:
        return {"means": self._means, "steps": self._steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for mean, saved in zip(self._means, state["means"], strict=True):
            mean.copy_(saved)
        self._steps = state["steps"]

    def release(self) -> None:
        for mean, weights in zip(self._means, self._weights, strict=True):
            weights.detach().copy_(mean)


def _rows_at_once(run: Training) -> int:
    """A dense layer needs no gradient for each record, so plain rows of a table take little memory."""
    module: Any = run.module
    is_light = run.x.ndim == 2 and not module.thorough and not embeddings(module)
    return _ROWS_OF_A_TABLE_AT_ONCE if is_light else _ROWS_AT_ONCE


def _units(run: Training) -> int:
    """How many records or persons there are, which is public. The number of the persons' rows is not."""
    return len(run.y) if run.unit is None else int(run.unit.max()) + 1


class _NoisyOptimizer(DPOptimizerFastGradientClipping):  # type: ignore[misc]
    """Draws from a NumPy generator, which uses the whole of a secret seed."""

    def add_noise(self) -> None:
        sizes = [weights.numel() for weights in self.params]
        # In one piece, since each copy to a GPU waits for it.
        drawn = torch.from_numpy(self.generator.standard_normal(sum(sizes), dtype=np.float32))
        noises = drawn.to(self.params[0].device).split(sizes)
        deviation = self.noise_multiplier * self.max_grad_norm
        for weights, noise in zip(self.params, noises, strict=True):
            weights.grad = weights.summed_grad.add_(noise.view(weights.shape), alpha=deviation)

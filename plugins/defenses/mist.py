import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

from bench.api import DefenseContext, State
from bench.plugins.defenses._shards import check_parts
from bench.plugins.defenses.undefended import SingleNetwork
from bench.training import Objective, Training


class Mist(SingleNetwork):
    """MIST: copies of the model learn disjoint parts, are pulled towards one another, and are averaged."""

    needs = {"gradients"}
    paper = "Li, Li and Ribeiro, MIST, arXiv 2311.00919"

    parts: int = Field(default=2, ge=2, le=64)
    """How many copies there are. The rows are divided among them anew in each epoch."""
    weight: NonNegativeFloat = 2
    """Of the pull of a copy's confidence on its own rows towards that of the others."""

    def fit(self, ctx: DefenseContext) -> State:
        check_parts(ctx.rows, self.parts)
        return {"network": ctx.train(ctx.rows, objective=PulledCopies(parts=self.parts, weight=self.weight))}


@dataclass(frozen=True, eq=False)
class _Copy:
    module: nn.Module
    optimizer: torch.optim.Optimizer


class PulledCopies(Objective):
    parts: int
    weight: float

    def start(self, run: Training) -> None:
        modules = [copy.deepcopy(run.module) for _ in range(self.parts)]
        run.kept["copies"] = [_Copy(module, run.new_optimizer(module)) for module in modules]

    def resumable_state(self, run: Training) -> list[Any]:
        return [own.optimizer for own in run.kept["copies"]]

    def train_epoch(self, run: Training) -> None:
        released = run.module
        its_optimizer = run.optimizer
        copies: list[_Copy] = run.kept["copies"]
        parts = self._divided(run)
        for own, rows in zip(copies, parts, strict=True):
            own.module.load_state_dict(released.state_dict())
            for batch in _one_pass(run, own, rows):
                self.step(run, batch)

        # The others stand still while one is pulled, or the order of the copies would matter.
        learned = [copy.deepcopy(own.module).eval() for own in copies]
        for number, (own, rows) in enumerate(zip(copies, parts, strict=True)):
            for batch in _one_pass(run, own, rows) if self.weight else ():
                self._pull(run, batch, [*learned[:number], *learned[number + 1 :]])

        states = [own.module.state_dict() for own in copies]
        released.load_state_dict({name: _mean([state[name] for state in states]) for name in states[0]})
        run.module = released
        run.optimizer = its_optimizer

    def _divided(self, run: Training) -> list[Tensor]:
        """The positions of each part's rows. A person's stay together."""
        unit = np.arange(len(run.y)) if run.unit is None else run.unit
        part = (torch.randperm(int(unit.max()) + 1) % self.parts)[torch.from_numpy(unit)]
        return [(part == number).nonzero()[:, 0].to(run.y.device) for number in range(self.parts)]

    def _pull(self, run: Training, batch: Tensor, others: list[nn.Module]) -> None:
        inputs = run.inputs(run.x.index_select(0, batch))
        y = run.y[batch]
        with torch.no_grad(), run.hardware.autocast():
            of_the_others = torch.stack([_confidence(other(inputs).float(), y) for other in others]).mean(
                dim=0
            )
        run.descend(self.weight * (_confidence(run.logits(inputs), y) - of_the_others).abs().mean())


def _one_pass(run: Training, own: _Copy, rows: Tensor) -> Iterator[Tensor]:
    """Puts that copy in training, and gives the batches of its rows."""
    run.module = own.module.train()
    run.optimizer = own.optimizer
    steps = math.ceil(len(rows) / run.recipe.batch_size)
    for step, batch in enumerate(rows[torch.randperm(len(rows), device=rows.device)].tensor_split(steps)):
        run.follow_the_schedule((step + 0.5) / steps)
        yield batch


def _confidence(logits: Tensor, y: Tensor) -> Tensor:
    return logits.softmax(dim=1).gather(1, y[:, None])[:, 0]


def _mean(tensors: list[Tensor]) -> Tensor:
    """Of the differences, so that a constant stays exactly what it is."""
    return tensors[0] + (torch.stack(tensors) - tensors[0]).float().mean(dim=0)

"""The ways to make an audit's reference models, and a repair's candidates."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from bench.engine.scheduler import SeededCall, results_from
from bench.protocol.split import Split
from bench.protocol.subject import Subject, Trainer

Training = Callable[[], Any]
"""Gives a new model in the user's own form. It holds all that it needs, so another machine can call it."""


class ReferenceTrainer(Trainer):
    """One way to make references."""

    description: str
    """What they are, as in "its references are ..."."""
    follows_the_recipe = False
    """Whether it trains them as the audited model was trained, so that a panel of them may clear it."""
    known_problem = ""
    """Why they cannot clear a model, even if they pass the check."""
    prefers_halves = False
    spare_non_members = 0
    """How many to keep out of every training set, for `Split.spare`."""
    device = "cpu"
    is_safe_in_threads = False
    """Whether its learners share nothing but the global generators. Otherwise the first is trained alone."""


class PortableTrainer(ReferenceTrainer):
    """It follows the user's recipe, which may be costly, so its trainings can be sent to a cluster."""

    follows_the_recipe = True
    scheduler: str | None = None

    @abstractmethod
    def training(self, split: Split, seed: int) -> Training: ...

    @abstractmethod
    def as_subject(self, model: Any, split: Split) -> Subject:
        """From what the `training` on that split gave."""

    def train(self, split: Split, seed: int) -> Subject:
        return self.as_subject(self.training(split, seed)(), split)

    def train_on_the_cluster(self, splits: Sequence[Split], seeds: Sequence[int]) -> Iterator[Subject]:
        assert self.scheduler
        calls = (
            SeededCall(self.training(split, seed), seed, self.device)
            for split, seed in zip(splits, seeds, strict=True)
        )
        for model, split in zip(results_from(self.scheduler, calls), splits, strict=True):
            yield self.as_subject(model, split)

"""The rules for each kind of plugin. A broken one raises `ContractError`, with what to change."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bench import metrics
from bench.api import NotApplicable, State
from bench.engine.plugin_checks import check_needs
from bench.process import seeded
from bench.protocol.target import ContractError
from bench.registry import kind_of, with_inner
from bench.store.cache import Cache
from bench.store.codec import decode, encode
from bench.testing.exercises import EXERCISES, Result
from bench.testing.privacy import check_reported_epsilon
from bench.training import Network
from bench.training.learned import restored

_CHANCE_TRIALS = 50  # widens the band, so that one honest attack in a thousand fails


class NoSuchRule(Exception):
    """The rule is for another sort of plugin, and is not listed."""


@dataclass(eq=False)
class Trial:
    plugin: Any
    cache: Cache
    data_dir: Path

    def run(self, *, images: bool = True, spare: bool = True) -> Result:
        with seeded(0):
            return EXERCISES[kind_of(self.plugin)](self.plugin, self.cache, self.data_dir, images, spare)

    @cached_property
    def first(self) -> Result:
        check_needs(self.plugin, type(self.plugin).__name__)
        return self.run()

    def needs(self, need: str) -> bool:
        return any(need in part.required() for part in with_inner(self.plugin))


def _answers(trial: Trial) -> None:
    _ = trial.first


def _scores(trial: Trial) -> str:
    if np.ptp(trial.first.output) == 0:
        return "every record got the same score here, which in a run would count as no evidence"
    return ""


def _repeats(trial: Trial) -> None:
    if not np.array_equal(trial.first.output, trial.run().output):
        raise ContractError(
            "two runs under one seed differ. Draw every random number from ctx.rng, and keep nothing "
            "between calls"
        )


def _keeps_needs(trial: Trial) -> None:
    """The target itself holds an attack to its other needs."""
    lacking = {"images": "on a table"}
    if kind_of(trial.plugin) in ("defense", "oracle"):
        lacking["spare"] = "without spare rows"
    if getattr(trial.plugin, "may_use", None):
        trial.run(spare=False)  # for an attack: without all that it only may use
    for need, setting in lacking.items():
        try:
            if not trial.needs(need):
                trial.run(**{need: False})
        except NotApplicable:
            pass
        except Exception as error:
            raise ContractError(
                f"{setting} it fails ({type(error).__name__}: {error}). "
                f'Mend that, or add "{need}" to its needs'
            ) from error


def _leaves_inputs(trial: Trial) -> None:
    if changed := trial.first.changed:
        raise ContractError(f"it writes into {' and '.join(changed)}. Change a copy, from x.copy()")


def _stays_at_chance(trial: Trial) -> None:
    member = trial.first.member
    auc = metrics.Roc.of(trial.first.output, member).auc
    band = metrics.chance_auc(member.sum(), _CHANCE_TRIALS)
    if abs(auc - 0.5) > band:
        raise ContractError(
            f"it reaches AUC {auc:.2f} on a model that never saw its training rows, where chance is 0.5 ± "
            f"{band:.2f}. Take membership from nothing but the target's answers and ctx"
        )


def _survives_storage(trial: Trial) -> None:
    first = trial.first

    def restore(parts: State) -> Network:
        return restored(parts, first.model, first.spec)

    try:
        stored = encode(first.state)
    except TypeError as error:
        raise ContractError(str(error)) from error
    if not np.array_equal(first.ask(decode(*stored, restore)), first.output):
        raise ContractError(
            "its answers change once its state is stored and read back. Keep all that they depend on in "
            "the state that fit returns, and leave that unchanged"
        )


def _keeps_its_epsilon(trial: Trial) -> str:
    if not trial.first.reports_epsilon:
        raise NoSuchRule
    return check_reported_epsilon(
        trial.plugin, needs_images=trial.needs("images"), needs_spare=trial.needs("spare")
    )


_SHARED: dict[str, Callable[[Trial], None]] = {
    "repeatable under a seed": _repeats,
    "declared needs kept": _keeps_needs,
    "inputs left unchanged": _leaves_inputs,
}
_STORED = {"the same answers from a stored state": _survives_storage}
CONTRACTS: dict[str, dict[str, Callable[[Trial], str | None]]] = {
    "attack": {
        "runs, and gives one finite score for each record": _scores,
        **_SHARED,
        "chance on a model that ignores its data": _stays_at_chance,
    },
    "defense": {
        "probabilities for each query, and labels that agree": _answers,
        **_SHARED,
        **_STORED,
        "its reported ε is not refuted": _keeps_its_epsilon,
    },
    "oracle": {"a boolean mask for each query, alone as in a batch": _answers, **_SHARED, **_STORED},
    "model": {"trains, and gives logits for each record": _answers, **_SHARED},
    "dataset": {"rows of the right types, in two classes or more": _answers, "repeatable": _repeats},
}

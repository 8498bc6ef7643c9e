"""From the plugins' ladders to settings for one estimator, by the names that its `set_params` takes."""

import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from bench.auditing.kinds.estimator.clones import is_estimator, parts_by_prefix
from bench.auditing.live.model import learner_behind
from bench.auditing.repair.common_categories import HeldBy
from bench.registry import Registry

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Ladders:
    """Each rung holds only what it changes."""

    of_the_learner: list[Settings]
    of_the_encoders: list[Settings]

    @property
    def is_empty(self) -> bool:
        return not self.of_the_learner and not self.of_the_encoders


def learner_to_repair(model: Any) -> Any:
    """None unless it is an estimator. A search would overrule any setting, so its winner stands for it."""
    learner = learner_behind(model)
    return getattr(learner, "best_estimator_", learner) if is_estimator(learner) else None


def ladders_of(estimator: Any, registry: Registry) -> Ladders:
    learners: list[list[Settings]] = []
    encoders: list[list[Settings]] = []
    for prefix, part in parts_by_prefix(estimator).items():
        rungs = [_as_settings(rung, part, prefix) for rung in _ladder_for(part, registry)]
        is_an_encoder = hasattr(part, "transform") and not hasattr(part, "predict")
        if changing := _without_repeats(list(filter(None, rungs))):
            (encoders if is_an_encoder else learners).append(changing)
    return Ladders(_in_step(learners), _in_step(encoders))


def names_of_settings(part: Any) -> set[str]:
    """CatBoost lists only those that were set, and XGBoost's constructor names only a few."""
    return {*part.get_params(deep=False), *inspect.signature(type(part)).parameters}


def _ladder_for(part: Any, registry: Registry) -> Sequence[Settings]:
    """That of its class, or else of the nearest class that it derives from."""
    names = (f"{each.__module__.partition('.')[0]}.{each.__name__}" for each in type(part).__mro__)
    return next((registry.ladders[name] for name in names if name in registry.ladders), [])


def _as_settings(rung: Settings, part: Any, prefix: str) -> Settings:
    current = part.get_params(deep=False)
    names = names_of_settings(part)
    settings = {}
    for spellings, given in rung.items():
        known = [name for name in spellings.split("|") if name in names]
        if not known:
            continue
        # LightGBM always has the first spelling, which any other overrules.
        name = next((name for name in reversed(known) if current.get(name) is not None), known[0])
        value = _value_of(given, current.get(name))
        if repr(value) != repr(current.get(name)):
            settings[prefix + name] = value
    return settings


def _value_of(given: Any, current: Any) -> Any:
    if isinstance(given, Mapping) and given.keys() == {"held_by"}:
        return HeldBy(given["held_by"]) if isinstance(current, str) else current  # a list is the user's own
    if not (isinstance(given, Mapping) and given.keys() == {"times"}):
        return given
    if not isinstance(current, Real):
        return current
    value: Any = (current if math.isfinite(current) else 1) * given["times"]
    return value if isinstance(value, int) else float(f"{value:.2g}")


def _in_step(ladders: Sequence[Sequence[Settings]]) -> list[Settings]:
    """The parts climb together, each at a pace that brings all to their last rung at once."""
    steps = max(map(len, ladders), default=0)
    return [
        {name: value for ladder in ladders for name, value in ladder[step * len(ladder) // steps].items()}
        for step in range(steps)
    ]


def _without_repeats(rungs: Sequence[Settings]) -> list[Settings]:
    return list({repr(rung): rung for rung in rungs}.values())

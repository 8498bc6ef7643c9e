"""The line that a user can paste to repair an audited model."""

import inspect
from collections.abc import Mapping
from numbers import Real
from typing import Any

from bench.auditing.audited import AuditedModel, TrainableModel
from bench.auditing.kinds.defense import FittedDefense
from bench.auditing.references import References
from bench.auditing.repair.ladders import ladders_of, learner_to_repair
from bench.auditing.request import Train
from bench.results.repairs import RepairCall

WITH_A_TRAIN_FUNCTION = "bench.audit(model, members, non_members, train=train)"
_EXAMPLE_SETTINGS = 'settings={"epochs": [20, 10, 5]}'
_EXAMPLE_DEFENSES = 'defenses=[{"use": "DEFENSE", "grid": {"PARAMETER": [...]}}]'
_ARGUMENTS_OF_EVERY_TRAIN = 3
_MOST_SETTINGS_SHOWN = 2


def repair_call(audited: AuditedModel, references: References) -> RepairCall:
    if not isinstance(audited, TrainableModel):
        return RepairCall()
    return call_for(audited, clones_are_like_it=not references.check.problem or not references.models)


def call_for(audited: TrainableModel, *, clones_are_like_it: bool = True) -> RepairCall:
    request = audited.request
    if request.train:
        return RepairCall(audit="audit", further_arguments=[_settings_to_paste(_defaults_of(request.train))])
    if FittedDefense.recognises(request.model):
        return RepairCall(audit="audit", further_arguments=[_EXAMPLE_DEFENSES])
    learner = learner_to_repair(request.model)
    if learner is None or not clones_are_like_it:
        return RepairCall(audit=WITH_A_TRAIN_FUNCTION, further_arguments=[_EXAMPLE_SETTINGS])
    if ladders_of(learner, request.attacks.registry).is_empty:
        return RepairCall(audit="audit", further_arguments=[_settings_to_paste(learner.get_params())])
    return RepairCall(audit="audit")


def _defaults_of(train: Train) -> dict[str, Any]:
    parameters = list(inspect.signature(train).parameters.values())[_ARGUMENTS_OF_EVERY_TRAIN:]
    return {parameter.name: parameter.default for parameter in parameters}


def _settings_to_paste(current: Mapping[str, Any]) -> str:
    """Nothing tells which way a setting lowers the leak, so its values lie on both sides."""
    ladders = [
        f'"{name}": {_around(value)}'
        for name, value in current.items()
        if isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < float("inf")
    ]
    return f"settings={{{', '.join(ladders[:_MOST_SETTINGS_SHOWN])}}}" if ladders else _EXAMPLE_SETTINGS


def _around(value: Any) -> list[float]:
    if isinstance(value, int):
        return sorted({max(1, value // 8), max(1, value // 4), max(1, value // 2), 2 * value})
    return [float(f"{value * factor:.2g}") for factor in (0.1, 0.3, 3, 10)]

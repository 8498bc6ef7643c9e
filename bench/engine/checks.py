"""What is checked of a plugin before any training."""

import torch

from bench.api import InputError, Model, Plugin, Spec
from bench.registry import Registry, suggestion

_NEEDS = {"probs", "labels", "known", "references", "images", "spare"}


def check_needs(plugin: Plugin, name: str) -> None:
    if isinstance(needs := plugin.required(), str):
        raise InputError(f'{name} must declare its needs as a set, as in needs = {{"{needs}"}}')
    for need in set(needs) - _NEEDS:
        raise InputError(f"{name} declares the unknown need {need!r}. {suggestion(need, _NEEDS)}")


def check_model(model: Model, spec: Spec, registry: Registry) -> None:
    what = f"the model {registry.name_of(model)}"
    if "images" in model.required() and not spec.is_image:
        raise InputError(
            f"{what} needs images, and the data is a table; set another `model` from `bench list`"
        )
    probe = torch.zeros(2, *spec.shape)
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            shape = tuple(model.build(spec).eval()(probe.movedim(-1, 1)).shape)
    except Exception as error:
        raise InputError(f"{what} cannot take records of shape {spec.shape}: {error}") from error
    if shape != (2, spec.classes):
        raise InputError(f"{what} must give [N, {spec.classes}] logits, not {list(shape)}")

"""What is checked of a plugin before any training."""

import math
from numbers import Real

from bench.api import Attack, Defense, InputError, Learner, Model, Plugin, Spec
from bench.installation import saying_what_to_install
from bench.protocol.needs import NEEDS, OPTIONAL_NEEDS
from bench.registry import Registry, did_you_mean, kind_of, with_inner
from bench.registry.blame import blamed_on
from bench.seeds import digest
from bench.store.identity import outside_identity, plugin_identity


def check_needs(plugin: Plugin, name: str) -> None:
    needs = plugin.required()
    if isinstance(needs, str):
        raise InputError(f'{name} must declare its needs as a set, as in needs = {{"{needs}"}}')
    for need in set(needs) - NEEDS:
        raise InputError(f"{name} declares the unknown need {need!r}. {did_you_mean(need, NEEDS)}")
    if isinstance(plugin, Attack) and not set(plugin.may_use) <= OPTIONAL_NEEDS:
        raise InputError(f"{name}: may_use takes a set of only {', '.join(sorted(OPTIONAL_NEEDS))}")


def check_plugin(plugin: Plugin, registry: Registry, what: str) -> None:
    """Ask it everything that planning will, so that a fault of its own is named as such."""
    with blamed_on(what), saying_what_to_install(what):
        for part in with_inner(plugin):
            check_needs(part, f"{what}: {registry.name_of(part)}" if part is not plugin else what)
            if isinstance(part.libraries, str):
                raise InputError(f'{what} must name its libraries as a tuple, as in ("{part.libraries}",)')
        rebuilt = registry.create(kind_of(plugin), registry.describe(plugin))
        digest(plugin_identity(rebuilt, registry), outside_identity(rebuilt))
        counts = {"trainings": plugin.trainings()} if isinstance(plugin, Defense) else {}
        if isinstance(plugin, Attack):
            counts = {
                "queries_per_record": plugin.queries_per_record(),
                "own_trainings": plugin.own_trainings(),
            }
            if not isinstance(plugin.adaptive, bool | int):
                raise InputError(f"{what} must set adaptive to True or False")
        for name, count in counts.items():
            if not isinstance(count, Real) or not math.isfinite(count):
                raise InputError(f"{what}: {name} must return a number, not {count!r}")


def check_model(model: Model, spec: Spec, registry: Registry) -> None:
    """Build it and pass two blank records through it."""
    import torch  # only here, since an audit checks its attacks without it

    from bench.training.trunk import head_spec

    what = f"the model {registry.name_of(model)}"
    if "images" in model.required() and not spec.is_image:
        raise InputError(
            f"{what} needs images, and the data is a table; set another `model` from `bench list`"
        )
    try:
        trained = head_spec(model, spec)
        if isinstance(model, Learner):
            return
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            blank_records = torch.zeros(2, *trained.shape).movedim(-1, 1)
            shape = tuple(model.build(trained).eval()(blank_records).shape)
    except InputError as error:
        raise InputError(f"{what}: {error}") from error
    except (Exception, SystemExit) as error:
        raise InputError(f"{what} cannot take records of shape {spec.shape}: {error}") from error
    if shape != (2, spec.classes):
        raise InputError(f"{what} must give [N, {spec.classes}] logits, not {list(shape)}")

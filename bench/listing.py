"""What `bench list` and `bench plan` print."""

import inspect
import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from bench.api import InputError, Plugin, Settings
from bench.registry import Registry, suggestion
from bench.suite import shipped_suites

if TYPE_CHECKING:
    from bench.engine.jobs import Job
    from bench.engine.plan import Plan


def everything(registry: Registry) -> Iterator[tuple[str, str]]:
    """Names only, so that no plugin is imported."""
    for kind, by_name in registry.offers.items():
        yield f"{kind}s", ", ".join(by_name)
    yield "suites", ", ".join(shipped_suites())


def one_plugin(registry: Registry, name: str) -> Iterator[tuple[str, str]]:
    kinds = [kind for kind, by_name in registry.offers.items() if name in by_name]
    if not kinds:
        raise InputError(f"there is no plugin {name!r}. {suggestion(name, registry.names())}")
    for kind in kinds:
        plugin = registry.load(kind, name)
        yield name, inspect.cleandoc(plugin.__doc__ or "")
        yield "kind", f"{kind}, from {registry.offer(kind, name).package}"
        if plugin.needs:
            yield "needs", ", ".join(sorted(plugin.needs))
        if plugin.paper:
            yield "paper", plugin.paper
        for key, field in plugin.model_fields.items():
            default = field.get_default(call_default_factory=True)
            shown = "required" if field.is_required() else f"default {_spelled(default, registry)}"
            yield f"  {key}", f"{shown}. {field.description or ''}"


def _spelled(value: Any, registry: Registry) -> str:
    if isinstance(value, Plugin):
        return registry.name_of(value)
    if isinstance(value, tuple):
        return f"[{', '.join(_spelled(item, registry) for item in value)}]"
    if isinstance(value, Settings):
        value = value.model_dump(mode="json", exclude_unset=True)
    return json.dumps(value, default=str).replace('"', "")


def planned(plan: "Plan", pending: "Sequence[Job]") -> Iterator[tuple[str, str]]:
    waiting = {job.key for job in pending}
    for dataset, data in plan.data.items():
        sizes = ", ".join(f"{name} {size:,}" for name, size in data["sizes"].items())
        yield dataset, f"profile {plan.suite.profile}: {sizes}"
        cells = [cell for cell in plan.cells if cell.dataset == dataset]
        for defense in dict.fromkeys(cell.defense for cell in cells):
            own = [cell for cell in cells if cell.defense == defense]
            audits = [cell.audit for cell in own if cell.audit]
            fits = {fit.key for audit in audits for fit in audit.fits}
            to_score = sum(audit.key in waiting for audit in audits)
            counts = {
                "to fit": len(fits & waiting),
                "to score": to_score,
                "cached": len(audits) - to_score,
                "n/a": len(own) - len(audits),
            }
            yield f"  {defense}", ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    for experiment in plan.absent:
        count = len(experiment.defenses) * len(experiment.attacks) * len(experiment.conditions.seeds)
        yield (
            experiment.dataset.label,
            f"not downloaded yet, so its {count} cells are unchecked and not counted",
        )
    yield "total", f"{len(plan.cells)} cells, {len(pending)} jobs to run"

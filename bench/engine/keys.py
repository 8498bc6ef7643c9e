"""A job's cache key: a digest of everything that its result depends on."""

import json
from dataclasses import dataclass, field, replace
from typing import TypeVar

from bench import calibration
from bench.api import Plugin
from bench.engine.jobs import AttackJob, FitJob, Job, RiskJob, UtilityJob
from bench.registry import Description, Registry
from bench.seeds import digest
from bench.store import sources
from bench.store.cache import FORMAT
from bench.store.identity import outside_identity, plugin_identity
from bench.training.hardware import Hardware

J = TypeVar("J", FitJob, UtilityJob, AttackJob, RiskJob)


@dataclass(eq=False)
class Keys:
    """Gives jobs their keys. It reads each plugin's code and files once, when it first meets them."""

    registry: Registry
    hardware: Hardware
    host: str
    """The module that runs jobs."""
    _known: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        sources.look_again()

    def keyed(self, job: J) -> J:
        if not isinstance(job, (UtilityJob, RiskJob)):
            job = replace(job, outside=self._outside(job))
        return replace(job, key=self._key(job))

    def has_same_code(self, job: Job) -> bool:
        """Whether this process has the code, libraries and hardware of the one that planned the job."""
        return self._key(job) == job.key

    def is_current(self, job: Job) -> bool:
        """Whether planning now would give it, and the fits that it needs, the same keys."""
        return all(
            self.has_same_code(each)
            and (isinstance(each, UtilityJob | RiskJob) or each.outside == self._outside(each))
            for each in (job, *job.fits)
        )

    def _key(self, job: Job) -> str:
        inputs: list[object] = [FORMAT, type(job).__name__, sources.source_digest(self.host)]
        inputs.append(sources.source_digest(calibration.__name__))  # which `bench.api` hides from the digest
        inputs += [[fit.key for fit in job.fits], self._digests(job, outside=False)]
        if isinstance(job, FitJob):
            inputs += [job.outside, job.split, job.seed, job.reference, job.recipe]
            inputs += [self.hardware.device_type, self.hardware.precision]
        elif isinstance(job, AttackJob):
            inputs += [job.outside, job.measure_changed, job.budget, job.canaries, job.needs]
        elif isinstance(job, RiskJob):
            inputs += [job.are_a_panel, job.canaries, job.from_labels]
        else:
            inputs += [job.for_tuning, job.metric.name, list(job.metric.labels), job.from_labels]
        return digest(*inputs)

    def _outside(self, job: Job) -> str:
        return digest(self._digests(job, outside=True))

    def _digests(self, job: Job, *, outside: bool) -> list[str]:
        found = []
        for kind, description in _plugins(job).items():
            name = json.dumps([kind, description, outside])
            if name not in self._known:
                plugin: Plugin = self.registry.create(kind, description)
                parts = outside_identity(plugin) if outside else plugin_identity(plugin, self.registry)
                self._known[name] = digest(parts)
            found.append(self._known[name])
        return found


def _plugins(job: Job) -> dict[str, Description]:
    if isinstance(job, FitJob):
        return {"defense": job.defense, "model": job.model}
    return {"attack": job.attack} if isinstance(job, AttackJob) else {}

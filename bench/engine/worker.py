"""Running a job in this process."""

import random
import time
import traceback
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeVar

import numpy as np
import torch

from bench.api import NotApplicable, Recipe, State
from bench.engine.defender import Defender
from bench.engine.jobs import Audit, Fit, Job, Measure, Outcome
from bench.engine.memo import RememberingNetwork
from bench.protocol.audit import audit
from bench.protocol.seeds import derived_seed, digest, stream
from bench.protocol.split import Split
from bench.protocol.target import ContractError, Deployed
from bench.protocol.utility import measure, measure_variants, time_queries
from bench.registry import Description, Registry
from bench.registry.blame import blamed_line
from bench.store.cache import FORMAT, Cache, CacheError
from bench.store.identity import plugin_identity, source_digest
from bench.training import Network
from bench.training.hardware import Hardware

J = TypeVar("J", Fit, Measure, Audit)


@dataclass(eq=False)
class Worker:
    registry: Registry
    cache: Cache
    hardware: Hardware
    _trained: int = 0

    def __post_init__(self) -> None:
        self._split = lru_cache(maxsize=1)(self._read_split)

    def keyed(self, job: J) -> J:
        """The job with its cache key: a digest of everything that its result depends on."""

        def identity(kind: str, description: Description) -> object:
            return plugin_identity(self.registry.create(kind, description), self.registry)

        inputs: list[object] = [
            FORMAT,
            type(job).__name__,
            source_digest(__name__),
            [fit.key for fit in job.fits],
        ]
        if isinstance(job, Fit):
            inputs += [job.split, job.seed, job.reference, job.recipe, self.hardware.device_type]
            inputs += [
                self.hardware.precision,
                identity("defense", job.defense),
                identity("model", job.model),
            ]
        elif isinstance(job, Audit):
            inputs += [identity("attack", job.attack), job.measure_changed, job.budget, job.on_canaries]
        return replace(job, key=digest(*inputs))

    def run(self, job: Job) -> Outcome:
        """A plugin's failure is this job's alone, and is never cached."""
        started, self._trained = time.perf_counter(), 0
        try:
            if self.keyed(job).key != job.key:  # type: ignore[type-var]
                raise ContractError(
                    "this worker's code, libraries or hardware differ from those planned with"
                )
            if isinstance(job, Fit):
                self.cache.fetch(job.key, lambda: self._fit(job))
            else:
                self.cache.fetch(
                    job.key, lambda: self._audit(job) if isinstance(job, Audit) else self._measure(job)
                )
            outcome = Outcome()
        except CacheError:
            raise
        except NotApplicable as error:
            outcome = Outcome("n/a", str(error))
        except ContractError as error:
            outcome = Outcome("failed", str(error))
        except (Exception, SystemExit) as error:
            file, line = blamed_line(error)
            reason = f"{type(error).__name__}: {error} ({file.name}:{line})"
            outcome = Outcome("failed", reason, traceback=traceback.format_exc())
        return replace(outcome, trained=self._trained, seconds=time.perf_counter() - started)

    def _read_split(self, key: str) -> Split:
        if (state := self.cache.read(key)) is None:
            raise CacheError(f"the run's rows are missing from the cache {self.cache.root}")
        return Split(**state)

    def _world(self, job: Fit) -> Split:
        split = self._split(job.split)
        return split if job.reference is None else split.reference(job.seed, job.reference)

    def _fit(self, job: Fit) -> State:
        started, split = time.perf_counter(), self._world(job)
        defense = self.registry.create("defense", job.defense)
        ctx = Defender(
            split.spec,
            split.samples(split.train),
            split.training_positions(split.calibration[split.is_member(split.calibration)]),
            split.samples(split.spare),
            Recipe(**job.recipe).changed(defense.training),
            self.registry.create("model", job.model),
            self.hardware,
            self.cache,
            (job.seed, job.reference),
        )
        seed_globals(job.seed, job.reference, "fit")
        try:
            state = defense.fit(ctx)
        finally:
            self._trained += ctx.trained
        if not isinstance(state, dict):
            raise ContractError(f"fit must return a dict, not {type(state).__name__}")
        seconds = time.perf_counter() - started + ctx.borrowed_seconds
        return {
            "state": state,
            "about": ctx.facts | {"notes": "; ".join(ctx.notes), "training_seconds": seconds},
        }

    def _deploy(self, job: Fit, kind: type[Network] = RememberingNetwork) -> tuple[Deployed, State]:
        model, spec = self.registry.create("model", job.model), self._split(job.split).spec

        def restore(parts: State) -> Network:
            return kind(model, spec, device=self.hardware.device, **parts)

        entry = self.cache.fetch(job.key, lambda: self._fit(job), restore)
        return Deployed(self.registry.create("defense", job.defense), entry["state"], spec), entry["about"]

    def _measure(self, job: Measure) -> State:
        deployed, about = self._deploy(job.fit)
        seed_globals(job.fit.seed, "measure")
        split = self._world(job.fit)
        figures = about | measure(deployed, split)
        return figures | {"prediction_microseconds": time_queries(self._deploy(job.fit, Network)[0], split)}

    def _audit(self, job: Audit) -> State:
        deployed, _ = self._deploy(job.fit)
        references = [(self._deploy(fit)[0], self._world(fit)) for fit in job.references]
        identity = (job.fit.seed, "attack", job.attack["use"])
        seed_globals(*identity)
        attack = self.registry.create("attack", job.attack)
        split = self._world(job.fit).of_canaries() if job.on_canaries else self._world(job.fit)
        scores = audit(attack, deployed, split, stream(*identity), references, job.budget)
        changed = measure_variants(attack, deployed, split, stream(*identity)) if job.measure_changed else {}
        return vars(scores) | {"figures": changed}


def seed_globals(*identity: object) -> None:
    """For plugins that draw from a library's own generator."""
    seed = derived_seed(*identity)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)

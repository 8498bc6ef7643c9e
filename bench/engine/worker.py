"""Running a job in this process."""

import random
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
import torch

from bench.api import Model, NotApplicable, Recipe, State
from bench.engine.defender import Defender
from bench.engine.features import SharedTrunk
from bench.engine.jobs import Audit, Fit, Job, Measure, Outcome
from bench.engine.keys import Keys
from bench.engine.memo import RememberingNetwork
from bench.engine.reported import as_columns
from bench.protocol.audit import audit
from bench.protocol.seeds import derived_seed, stream
from bench.protocol.split import Split
from bench.protocol.target import ContractError, Deployed
from bench.protocol.utility import measure, measure_variants, time_queries
from bench.registry import Registry
from bench.registry.blame import explained, traceback_without_folders
from bench.store.cache import Cache, CacheError
from bench.training import Network
from bench.training.hardware import Hardware
from bench.training.learned import restored


@dataclass(eq=False)
class Worker:
    registry: Registry
    cache: Cache
    hardware: Hardware
    _trained: int = 0

    def __post_init__(self) -> None:
        self._split = lru_cache(maxsize=1)(partial(read_split, self.cache))
        self._trunk = SharedTrunk(self.cache, self.hardware)
        self.keys = Keys(self.registry, self.hardware, __name__)

    def forget_outdated(self, jobs: Iterable[Job]) -> bool:
        """Drop results whose code or files changed during the run: either version may have made them."""
        now = Keys(self.registry, self.hardware, __name__)

        def is_current(job: Job) -> bool:
            with suppress(Exception):  # a file that is half saved, or gone
                return now.is_current(job)
            return False

        outdated = [job for job in jobs if not is_current(job)]
        for job in outdated:
            self.cache.discard(job.key)
        return bool(outdated)

    def run(self, job: Job) -> Outcome:
        """A plugin's failure is this job's alone, and is never cached."""
        started, self._trained = time.perf_counter(), 0
        try:
            if not self.keys.has_same_code(job):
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
            outcome = Outcome("failed", explained(error), traceback=traceback_without_folders(error))
        return replace(outcome, trained=self._trained, seconds=time.perf_counter() - started)

    def _model(self, job: Fit) -> Model:
        model: Model = self.registry.create("model", job.model)
        self._trunk.lend(model, self._split(job.split))
        return model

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
            self._model(job),
            self.hardware,
            self.cache,
            (job.seed, job.reference),
            split.x[split.unused],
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
            "about": as_columns(ctx.facts)
            | {"notes": "; ".join(ctx.notes), "training_seconds": seconds, "train_rows": len(split.train)},
        }

    def _deploy(self, job: Fit, kind: type[Network] = RememberingNetwork) -> tuple[Deployed, State]:
        model, spec = self._model(job), self._split(job.split).spec

        def restore(parts: State) -> Network:
            return restored(parts, model, spec, self.hardware.device, kind)

        entry = self.cache.fetch(job.key, lambda: self._fit(job), restore)
        return Deployed(self.registry.create("defense", job.defense), entry["state"], spec), entry["about"]

    def _measure(self, job: Measure) -> State:
        deployed, about = self._deploy(job.fit)
        seed_globals(job.fit.seed, "measure")
        split = self._world(job.fit)
        if job.for_tuning:
            rows = split.samples(split.validation)
            return {"accuracy": float((deployed.labels(rows.x) == rows.y).mean())}
        figures = about | measure(deployed, split)
        return figures | {"prediction_microseconds": time_queries(self._deploy(job.fit, Network)[0], split)}

    def _audit(self, job: Audit) -> State:
        deployed, _ = self._deploy(job.fit)
        references = [(self._deploy(fit)[0], self._world(fit)) for fit in job.references]
        identity = (job.fit.seed, "attack", job.attack["use"])
        seed_globals(*identity)
        attack = self.registry.create("attack", job.attack)
        split = self._world(job.fit).of_canaries() if job.on_canaries else self._world(job.fit)
        spare = split.samples(split.spare)
        # Seeded apart from every defense, and alike for all, so that one network serves against each.
        workshop = Defender(
            split.spec,
            spare[:0],
            split.spare[:0],
            spare,
            Recipe(**job.fit.recipe),
            self._model(job.fit),
            self.hardware,
            self.cache,
            (job.fit.seed, "attacker"),
            split.x[split.unused],
        )
        try:
            scores = audit(
                attack,
                deployed,
                split,
                stream(*identity),
                references,
                job.budget,
                needs=set(job.needs),
                workshop=workshop,
            )
        finally:
            self._trained += workshop.trained
        changed = measure_variants(attack, deployed, split, stream(*identity)) if job.measure_changed else {}
        return vars(scores) | {"figures": changed}


def read_split(cache: Cache, key: str) -> Split:
    if (state := cache.read(key)) is None:
        raise CacheError(f"the run's rows are missing from the cache {cache.root}")
    return Split(**state)


def seed_globals(*identity: object) -> None:
    """For plugins that draw from a library's own generator."""
    seed = derived_seed(*identity)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)

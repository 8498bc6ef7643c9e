"""Running a job in this process."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from bench._imports import clock_without_imports, timing_imports
from bench.api import Model, Recipe, State
from bench.engine.defender import DefenseTrainer
from bench.engine.defense_facts import as_columns
from bench.engine.jobs import AttackJob, FitJob, Job, RiskJob, UtilityJob
from bench.engine.keys import Keys
from bench.engine.memo import RememberingNetwork
from bench.engine.outcome import Outcome, attempt
from bench.engine.panel_answers import PanelModel, Queries
from bench.engine.shared_trunk import SharedTrunk
from bench.process import seeded
from bench.protocol.attack import attack_identity, run_attack
from bench.protocol.panel import Panel
from bench.protocol.split import HALVES, Split
from bench.protocol.subject import Subject, TrainedReference
from bench.protocol.target import ContractError, Deployed
from bench.protocol.utility import measure_changed_queries, measure_oracle, time_queries
from bench.registry import Registry
from bench.seeds import derived_seed, stream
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
        """Puts the job's result in the cache. A failure is never cached."""
        self._trained = 0
        outcome = attempt(lambda: self._run(job))
        return replace(outcome, trained=self._trained)

    def _run(self, job: Job) -> None:
        if not self.keys.has_same_code(job):
            raise ContractError("this worker's code, libraries or hardware differ from those planned with")
        if isinstance(job, FitJob):
            self.cache.fetch(job.key, lambda: self._fit(job))
        elif isinstance(job, AttackJob):
            self.cache.fetch(job.key, lambda: self._attack(job))
        elif isinstance(job, RiskJob):
            self.cache.fetch(job.key, lambda: self._risks(job))
        else:
            self.cache.fetch(job.key, lambda: self._measure(job))

    def _model(self, job: FitJob) -> Model:
        model: Model = self.registry.create("model", job.model)
        self._trunk.lend(model, self._split(job.split).records)
        return model

    def _split_of(self, job: FitJob) -> Split:
        """With the target's training set, or a reference's."""
        split = self._split(job.split)
        return split if job.reference is None else split.reference(job.seed, job.reference)

    def _trainer(self, job: FitJob, role: object) -> DefenseTrainer:
        defense = self.registry.create("defense", job.defense)
        return DefenseTrainer(
            defense, self._model(job), Recipe(**job.recipe), self.hardware, self.cache, (role,)
        )

    def _seeded(self, *identity: object) -> AbstractContextManager[None]:
        """For plugins that draw from a library's own generator."""
        return seeded(derived_seed(*identity), self.hardware.device)

    def _fit(self, job: FitJob) -> State:
        started = clock_without_imports()
        split = self._split_of(job)
        trainer = self._trainer(job, job.reference)
        try:
            with self._seeded(job.seed, job.reference, "fit"), timing_imports():
                fitted = trainer.train(split, job.seed)
        finally:
            self._trained += trainer.latest.trained
        columns = as_columns(fitted.facts) | {
            "notes": "; ".join(fitted.notes),
            "training_seconds": clock_without_imports() - started + trainer.latest.borrowed_seconds,
            "train_rows": len(split.train),
        }
        return {"state": fitted.state, "columns": columns}

    def _deploy(self, job: FitJob, network_class: type[Network] = RememberingNetwork) -> Deployed:
        model = self._model(job)
        spec = self._split(job.split).records.spec

        def restore(parts: State) -> Network:
            return restored(parts, model, spec, self.hardware.device, network_class)

        fitted = self.cache.fetch(job.key, lambda: self._fit(job), restore)
        return Deployed(self.registry.create("defense", job.defense), fitted["state"], spec)

    def _subjects(self, fits: Sequence[FitJob], *, in_a_panel: bool) -> list[Subject]:
        if not in_a_panel:
            return [self._deploy(fit) for fit in fits]
        queries = Queries(
            self._split(fits[0].split), self.cache, self.hardware.device, are_shared=len(fits) > 1
        )
        return [
            PanelModel(
                self.registry.create("defense", fit.defense),
                partial(self._deploy, fit),
                (fit.seed, fit.reference),
                self._checksum(fit),
                queries,
            )
            for fit in fits
        ]

    def _checksum(self, fit: FitJob) -> str:
        if not (self.cache.folder / fit.key).exists():  # the cache was cleared during the run
            self.cache.fetch(fit.key, lambda: self._fit(fit))
        return self.cache.checksum(fit.key)

    def _references(self, fits: Sequence[FitJob], subjects: Sequence[Subject]) -> list[TrainedReference]:
        return [
            TrainedReference(subject, self._split_of(fit).train, HALVES.round_of(fit.reference or 0))
            for fit, subject in zip(fits, subjects, strict=True)
        ]

    def _measure(self, job: UtilityJob) -> State:
        (subject,) = self._subjects([job.fit], in_a_panel=job.fit.reference is not None)
        split = self._split_of(job.fit)
        with self._seeded(job.fit.seed, "measure"):
            if job.for_tuning:
                predictions = subject.predictions(
                    split.records, split.validation, from_labels=job.from_labels
                )
                return {"metric_value": job.metric.value(predictions)}
            columns: State = self.cache.fetch(job.fit.key, lambda: self._fit(job.fit))["columns"]
            columns |= subject.utility(split, job.metric, from_labels=job.from_labels)
            columns |= measure_oracle(self._deploy(job.fit), split)
            if not job.fit.reference:  # the models of a panel are all as fast as its first
                columns["prediction_microseconds"] = time_queries(self._deploy(job.fit, Network), split)
        return columns

    def _risks(self, job: RiskJob) -> State:
        split = self._split(job.fit.split).of_canaries(job.canaries)
        models = self._references(job.fits, self._subjects(job.fits, in_a_panel=job.are_a_panel))
        panel = Panel(models, split)
        with self._seeded(job.fit.seed, "risks"):
            if job.are_a_panel:
                return vars(panel.risks_of_all(from_labels=job.from_labels))
            return vars(panel.risks_of_members(from_labels=job.from_labels))

    def _attack(self, job: AttackJob) -> State:
        in_a_panel = job.fit.reference is not None
        target, *others = self._subjects(job.fits, in_a_panel=in_a_panel)
        identity = attack_identity(job.fit.seed, job.attack["use"])
        attack = self.registry.create("attack", job.attack)
        split = self._split_of(job.fit).of_canaries(job.canaries)
        # Seeded apart from every defense, and alike for all, so that one network serves against each.
        without_members = replace(split, train=split.train[:0])
        own_training = self._trainer(job.fit, "attacker").context(without_members, job.fit.seed, self.cache)
        try:
            scores = run_attack(
                attack,
                target,
                split,
                self._references(job.references, others),
                identity=identity,
                budget=job.budget,
                needs=set(job.needs),
                own_training=own_training,
                device=self.hardware.device,
                shares_its_subset=in_a_panel,
            )
        finally:
            self._trained += own_training.trained
        changed = {}
        if job.measure_changed:
            with self._seeded(*identity):
                changed = measure_changed_queries(attack, self._deploy(job.fit), split, stream(*identity))
        return {"scores": vars(scores), "on_changed_queries": changed}


def read_split(cache: Cache, key: str) -> Split:
    if (state := cache.read(key)) is None:
        raise CacheError(f"the run's rows are missing from the cache {cache.root}")
    return Split.from_state(state)

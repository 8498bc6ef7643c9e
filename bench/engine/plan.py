"""From a suite to its jobs. Every fault of the suite or its data shows here, before any training."""

from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from bench.api import Attack, Defense, InputError, Plugin, ReferenceAttack, Spec
from bench.engine.backlog import turn_of
from bench.engine.checks import check_model, check_plugin
from bench.engine.jobs import Audit, Fit, Job, Measure
from bench.engine.worker import Worker
from bench.protocol import canaries
from bench.protocol import split as splitting
from bench.protocol.audit import granted
from bench.protocol.pool import Names, Pool
from bench.protocol.seeds import digest
from bench.protocol.target import NO_NETWORK
from bench.registry import with_inner
from bench.registry.blame import blamed_on
from bench.store.sources import source_digest
from bench.suite import Entry, Experiment, Suite
from bench.suite.expand import Conditions
from bench.verdicts import screening


@dataclass(frozen=True)
class Cell:
    """One row of the results. A job that cannot apply is None, with the reason."""

    dataset: str
    defense: str
    attack: str
    seed: int
    measure: Measure | None
    audit: Audit | None
    reason: str = ""


@dataclass(frozen=True)
class Drawn:
    """One seed's split of one dataset."""

    key: str
    names: Names
    sides_given: bool
    on_canaries: bool


@dataclass
class Plan:
    suite: Suite
    cells: list[Cell] = field(default_factory=list)
    data: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each dataset: its digest, shape and sizes."""
    splits: dict[tuple[str, int], Drawn] = field(default_factory=dict)
    absent: list[Experiment] = field(default_factory=list)
    """Those whose data a run would first download."""
    titles: dict[str, str] = field(default_factory=dict)
    """For each job's key: what the progress display calls it."""

    def results(self) -> list[Measure | Audit]:
        return list(
            {job.key: job for cell in self.cells for job in (cell.measure, cell.audit) if job}.values()
        )


def make_plan(suite: Suite, worker: Worker, data_dir: Path, *, store: bool) -> Plan:
    """With `store`, also download missing data, and put each split in the cache for the workers."""
    plan = Plan(suite)
    for experiment in suite.experiments:
        entries: list[Entry[Any]] = [*experiment.defenses, *experiment.attacks]
        for entry in entries:
            check_plugin(entry.plugin, worker.registry, f"{entry.place}: {entry.label}")
        check_plugin(experiment.model, worker.registry, "the model")
        with blamed_on(f"{experiment.dataset.place}: {experiment.dataset.label}"):
            absent = not store and not experiment.dataset.plugin.is_local(data_dir)
        if absent:
            plan.absent.append(experiment)
            continue
        pool = _load(experiment, data_dir)
        conditions = experiment.conditions
        try:
            sizes = splitting.resolve_sizes(conditions.split, pool)
            planted = canaries.canary_sizes(conditions.canaries, sizes) if conditions.canaries else None
        except InputError as error:
            raise InputError(f"{experiment.split_place}: {experiment.dataset.label}: {error}") from error
        try:
            check_model(experiment.model, pool.spec, worker.registry)
        except InputError as error:
            raise InputError(f"{experiment.dataset.place}: {experiment.dataset.label}: {error}") from error
        for dataset, on_canaries in experiment.populations().items():
            plan.data[dataset] = {
                "digest": pool.digest,
                "shape": list(pool.spec.shape),
                "classes": pool.spec.classes,
                "repeats_dropped": len(pool.rows) - len(pool.distinct),
                "sizes": _beside_canaries(sizes, planted, on_canaries) if planted else sizes,
                "identifiers": _identifiers(pool),
                "labels_are_amounts": screening.are_amounts(pool.names.classes, pool.rows.y),
            }
        for seed in conditions.seeds:
            key = digest(
                source_digest(canaries.__name__), pool.digest, conditions.split.model_dump(), planted, seed
            )
            if store and not worker.cache.has(key):
                split = splitting.draw(pool, conditions.split, seed)
                worker.cache.fetch(key, (canaries.plant(split, planted, seed) if planted else split).as_state)
            for dataset, on_canaries in experiment.populations().items():
                plan.splits[dataset, seed] = Drawn(
                    key, pool.names, conditions.split.boundary != "pooled", on_canaries
                )
                planner = _Planner(plan, worker, experiment, pool.spec, dataset, on_canaries, key, seed)
                for defense in experiment.defenses:
                    planner.add(defense)
    return plan


def _identifiers(pool: Pool) -> list[str]:
    found = screening.identifier_columns(pool.rows.x[: pool.first_test])
    return [repr(pool.names.columns[index]) if pool.names.columns else f"column {index}" for index in found]


def _beside_canaries(sizes: dict[str, int], planted: dict[str, int], on_canaries: bool) -> dict[str, int]:
    """The sizes that an attack on the canaries, or on the other candidates, meets."""
    scored = {
        name: planted[name] if on_canaries else sizes[name] - planted[name]
        for name in ("candidates", "known")
    }
    return sizes | scored | {"train": sizes["train"] + planted["twins"]}


def pending(plan: Plan, worker: Worker) -> list[Job]:
    """The jobs that the cache cannot answer, fits first."""
    results = [job for job in plan.results() if not worker.cache.has(job.key)]
    fits = {fit.key: fit for job in results for fit in job.fits}
    # An attack meets every defense in turn, while shared networks still remember its queries.
    turns: dict[tuple[str, str], list[Job]] = {}
    for job in results:
        turns.setdefault(turn_of(job), []).append(job)
    # The longest go first, or one worker would finish them while the others wait.
    ordered = sorted(turns.values(), key=lambda jobs: -_queries_per_record(jobs[0], worker))
    return [*(fit for key, fit in fits.items() if not worker.cache.has(key)), *chain(*ordered)]


def _queries_per_record(job: Job, worker: Worker) -> int:
    return worker.registry.create("attack", job.attack).queries_per_record() if isinstance(job, Audit) else 1


@dataclass
class _Planner:
    plan: Plan
    worker: Worker
    experiment: Experiment
    spec: Spec
    dataset: str
    on_canaries: bool
    split: str
    seed: int

    def add(self, defense: Entry[Defense]) -> None:
        unfit = self._unmet(defense)
        fit = self._fit(defense.plugin, None, defense.label)
        measure = None if unfit else self.worker.keys.keyed(Measure(fit))
        if measure:
            self.plan.titles[measure.key] = f"accuracy of {defense.label}"
        for attack in self.experiment.attacks:
            audit = None
            if not (
                reason := unfit or self._unmet(attack) or _without_weights(attack.plugin, defense.plugin)
            ):
                description = self.worker.registry.describe(attack.plugin)
                references = self._references(attack.plugin, defense)
                given = self.experiment.conditions
                audit = Audit(
                    fit,
                    description,
                    references,
                    given.measure_changed_queries,
                    given.budget,
                    self.on_canaries,
                    tuple(sorted(granted(attack.plugin, lacking(given, self.plan.data[self.dataset])))),
                )
                audit = self.worker.keys.keyed(audit)
                self.plan.titles[audit.key] = (
                    f"{attack.label} on {defense.label}" + ", canaries" * self.on_canaries
                )
            self.plan.cells.append(
                Cell(self.dataset, defense.label, attack.label, self.seed, measure, audit, reason)
            )

    def _fit(self, defense: Defense, reference: int | None, label: str) -> Fit:
        describe, recipe = self.worker.registry.describe, self.experiment.conditions.training.model_dump()
        fit = Fit(
            self.split, self.seed, reference, describe(defense), describe(self.experiment.model), recipe
        )
        fit = self.worker.keys.keyed(fit)
        self.plan.titles[fit.key] = f"fitting {label}" + (
            "" if reference is None else f", reference {reference + 1}"
        )
        return fit

    def _references(self, attack: Attack, target: Entry[Defense]) -> tuple[Fit, ...]:
        if "references" not in attack.required():
            return ()
        count, defense, label = self.experiment.conditions.references, target.plugin, target.label
        if isinstance(attack, ReferenceAttack):
            count = attack.references or count
            if attack.imitate is not None:
                defense, label = attack.imitate, self.worker.registry.name_of(attack.imitate)
        return tuple(self._fit(defense, index, label) for index in range(count))

    def _unmet(self, entry: Entry[Any]) -> str:
        parts: list[Plugin] = with_inner(entry.plugin)
        for part in parts:
            name, needs = self.worker.registry.name_of(part), part.required()
            if "images" in needs and not self.spec.is_image:
                return f"{name} needs images, and the data is a table"
            if (
                "probs" in needs
                and isinstance(part, Attack)
                and self.experiment.conditions.release == "labels"
            ):
                return "it needs probabilities, and only labels are released"
            for rows in ("known", "spare"):
                if rows in needs and not self.plan.data[self.dataset]["sizes"][rows]:
                    return f"{name} needs {rows} rows, and the split has none"
        return ""


def lacking(conditions: Conditions, data: dict[str, Any]) -> set[str]:
    """What an attack may use elsewhere, and not here."""
    absent = {rows for rows in ("known", "spare") if not data["sizes"][rows]}
    return absent | ({"probs"} if conditions.release == "labels" else set())


def _without_weights(attack: Attack, defense: Defense) -> str:
    releases_none = type(defense).released_network is Defense.released_network
    return NO_NETWORK if "weights" in attack.required() and releases_none else ""


def _load(experiment: Experiment, data_dir: Path) -> Pool:
    dataset = experiment.dataset
    try:
        return Pool.of(dataset.plugin.load(data_dir))
    except InputError as error:
        raise InputError(f"{dataset.place}: {error}") from error
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{dataset.place}: cannot load {dataset.label}: {type(error).__name__}: {error}"
        ) from error

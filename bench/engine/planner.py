"""The cells and jobs of one seed on one dataset."""

from dataclasses import dataclass, field, replace
from typing import Any

from bench.api import Attack, Defense, Learner, Plugin, ReferenceAttack, Spec
from bench.api.plugins import NO_GRADIENTS
from bench.engine.jobs import Audit, Fit, Measure
from bench.engine.worker import Worker
from bench.protocol.audit import granted
from bench.protocol.pool import Names
from bench.protocol.target import NO_NETWORK
from bench.registry import with_inner
from bench.suite import Entry, Experiment, Suite
from bench.suite.expand import Conditions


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
    tuned: str = ""
    """The values that `tune` chose."""
    is_provisional: bool = False
    """It stands for a choice that is not yet made."""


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
    trials: dict[str, Measure] = field(default_factory=dict)
    """The jobs that `tune` chooses by, which must run before the others are known."""
    absent: list[Experiment] = field(default_factory=list)
    """Those whose data a run would first download."""
    titles: dict[str, str] = field(default_factory=dict)
    """For each job's key: what the progress display calls it."""

    def results(self) -> list[Measure | Audit]:
        return list(
            {job.key: job for cell in self.cells for job in (cell.measure, cell.audit) if job}.values()
        )


@dataclass
class Planner:
    plan: Plan
    worker: Worker
    experiment: Experiment
    spec: Spec
    dataset: str
    on_canaries: bool
    split: str
    seed: int

    def add(self, entry: Entry[Defense], *, tried: bool) -> None:
        chosen, is_provisional = self._choose(entry, tried)
        defense, tuned = replace(chosen, label=entry.label), chosen.label * bool(entry.trials)
        unfit, fit = self._unmet(defense), self._fit(defense, None)
        measure = None if unfit else self.worker.keys.keyed(Measure(fit))
        if measure:
            self.plan.titles[measure.key] = f"accuracy of {defense.label}"
        for attack in self.experiment.attacks:
            audit = None
            if not (
                reason := unfit
                or self._unmet(attack, defense)
                or _without_weights(attack.plugin, defense.plugin)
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
                Cell(
                    self.dataset,
                    defense.label,
                    attack.label,
                    self.seed,
                    measure,
                    audit,
                    reason,
                    tuned,
                    is_provisional,
                )
            )

    def _choose(self, entry: Entry[Defense], tried: bool) -> tuple[Entry[Defense], bool]:
        """Each seed chooses for itself, since one seed's validation rows are another's candidates."""
        accuracies, complete = {}, True
        for place, trial in enumerate(entry.trials):
            if not self._unmet(trial):
                label = f"{entry.label} at {trial.label}"
                job = self.worker.keys.keyed(
                    Measure(self._fit(replace(trial, label=label), None), for_tuning=True)
                )
                self.plan.trials[job.key], self.plan.titles[job.key] = job, f"validating {label}"
                if result := self.worker.cache.read(job.key):
                    accuracies[place] = result["accuracy"]
                complete &= result is not None
        best = max(accuracies, key=accuracies.__getitem__, default=0)
        return (entry.trials or [entry])[best], not (complete or tried)

    def _fit(self, defense: Entry[Defense], reference: int | None) -> Fit:
        describe, recipe = self.worker.registry.describe, self.experiment.conditions.training.model_dump()
        fit = Fit(
            self.split,
            self.seed,
            reference,
            describe(defense.plugin),
            describe(self.experiment.model_of(defense)),
            recipe,
        )
        fit = self.worker.keys.keyed(fit)
        self.plan.titles[fit.key] = f"fitting {defense.label}" + (
            "" if reference is None else f", reference {reference + 1}"
        )
        return fit

    def _references(self, attack: Attack, target: Entry[Defense]) -> tuple[Fit, ...]:
        if "references" not in attack.required():
            return ()
        count = self.experiment.conditions.references
        if isinstance(attack, ReferenceAttack):
            count = attack.references or count
            if attack.imitate is not None:
                target = replace(
                    target, plugin=attack.imitate, label=self.worker.registry.name_of(attack.imitate)
                )
        return tuple(self._fit(target, index) for index in range(count))

    def _unmet(self, entry: Entry[Any], defense: Entry[Defense] | None = None) -> str:
        parts: list[Plugin] = with_inner(entry.plugin)
        for part in parts:
            name, needs = self.worker.registry.name_of(part), part.required()
            if {"gradients", "weights"} & set(needs) and isinstance(
                self.experiment.model_of(defense or entry), Learner
            ):
                return NO_GRADIENTS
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

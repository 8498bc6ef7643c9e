"""The cells and jobs of one split."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bench.api import Attack, Defense, Learner, ReferenceAttack
from bench.engine.jobs import AttackJob, FitJob, RiskJob, UtilityJob
from bench.engine.keys import J
from bench.engine.plan import Plan, PlannedCell, PlannedSplit
from bench.engine.worker import Worker
from bench.protocol.attack import references_wanted
from bench.protocol.metric import Metric
from bench.protocol.needs import ThreatModel
from bench.protocol.panel import targets_met_by
from bench.protocol.split import HALVES
from bench.suite import Entry, Experiment


@dataclass(frozen=True)
class _Choice:
    defense: Entry[Defense]
    tuned: str = ""
    is_provisional: bool = False


@dataclass
class CellPlanner:
    plan: Plan
    worker: Worker
    experiment: Experiment
    split: PlannedSplit
    metric: Metric
    trials_have_run: bool
    _known_references: dict[str, dict[int, FitJob]] = field(default_factory=dict)

    def add_row(self, entry: Entry[Defense]) -> None:
        choice = self._choose(entry) if entry.trials else _Choice(entry)
        self.plan.cells += [self._cell(choice, attack) for attack in self.experiment.attacks]
        if self.experiment.confirm:
            self.plan.confirmations.append(self._cell(choice, self.experiment.confirm))

    def _cell(self, choice: _Choice, attack: Entry[Attack]) -> PlannedCell:
        defense = choice.defense
        threat_model = self._threat_model(defense)
        cell = PlannedCell(
            self.split.dataset,
            defense.label,
            attack.label,
            self.split.seed,
            tuned=choice.tuned,
            is_provisional=choice.is_provisional,
        )
        if reason := threat_model.unmet_need(defense.plugin, self.worker.registry):
            return replace(cell, reason=reason)

        panel = self.experiment.conditions.panel
        numbers: Sequence[int | None] = range(panel) if panel else [None]
        targets = [self._fit_job(defense, number) for number in numbers]
        utility_jobs = [
            self._keyed(self._utility_job(fit), f"accuracy of {defense.label}{self._which(fit)}")
            for fit in targets
        ]
        cell = replace(cell, utility_jobs=utility_jobs)
        if reason := threat_model.unmet_need(attack.plugin, self.worker.registry):
            return replace(cell, reason=reason)

        attack_jobs = [
            self._attack_job(attack, defense, fit, threat_model)
            for fit in targets[: targets_met_by(attack.plugin, len(targets))]
        ]
        models = tuple(targets) if panel else attack_jobs[0].references
        if not models or models[0].defense != targets[0].defense:  # they imitate another, whose risks differ
            return replace(cell, attack_jobs=attack_jobs)
        risk_job = RiskJob(models, bool(panel), self.split.canaries, not threat_model.offers("signal"))
        risk_job = self._keyed(risk_job, f"risks under {defense.label}{self._on_canaries}")
        return replace(cell, attack_jobs=attack_jobs, risk_job=risk_job)

    def _threat_model(self, defense: Entry[Defense]) -> ThreatModel:
        return replace(
            self.plan.data[self.split.dataset].threat_model(self.experiment.conditions.release),
            has_gradients=not isinstance(self.experiment.model_of(defense), Learner),
            releases_weights=type(defense.plugin).released_network is not Defense.released_network,
        )

    def _choose(self, entry: Entry[Defense]) -> _Choice:
        """The best by the metric of the values under `tune`, as far as the cache knows.

        Each seed chooses for itself, since one seed's validation rows are another's candidates.
        """
        values_of_the_metric: dict[int, float] = {}
        is_complete = True
        for index, trial in enumerate(entry.trials):
            if self._threat_model(trial).unmet_need(trial.plugin, self.worker.registry):
                continue
            label = f"{entry.label} at {trial.label}"
            job = replace(self._utility_job(self._fit_job(replace(trial, label=label))), for_tuning=True)
            job = self._keyed(job, f"validating {label}")
            self.plan.trials[job.key] = job
            result = self.worker.cache.read(job.key)
            if result is None:
                is_complete = False
            else:
                values_of_the_metric[index] = (
                    -math.inf if math.isnan(result["metric_value"]) else result["metric_value"]
                )
        best = entry.trials[max(values_of_the_metric, key=values_of_the_metric.__getitem__, default=0)]
        # Once the trials have run, one with no result has failed, and is passed over.
        is_provisional = not (is_complete or self.trials_have_run)
        return _Choice(replace(best, label=entry.label), best.label, is_provisional)

    def _utility_job(self, fit: FitJob) -> UtilityJob:
        return UtilityJob(fit, self.metric, from_labels=self.experiment.conditions.release == "labels")

    def _fit_job(self, defense: Entry[Defense], reference: int | None = None) -> FitJob:
        job = FitJob(
            self.split.key,
            self.split.seed,
            reference,
            self.worker.registry.describe(defense.plugin),
            self.worker.registry.describe(self.experiment.model_of(defense)),
            self.experiment.conditions.training.model_dump(),
        )
        return self._keyed(job, f"fitting {defense.label}{self._which(job)}")

    def _attack_job(
        self, attack: Entry[Attack], defense: Entry[Defense], fit: FitJob, threat_model: ThreatModel
    ) -> AttackJob:
        conditions = self.experiment.conditions
        job = AttackJob(
            fit,
            self.worker.registry.describe(attack.plugin),
            references=self._references(attack.plugin, defense, fit),
            measure_changed=conditions.measure_changed_queries,
            budget=conditions.budget,
            canaries=self.split.canaries,
            needs=tuple(sorted(threat_model.granted(attack.plugin))),
        )
        return self._keyed(job, f"{attack.label} on {defense.label}{self._which(fit)}{self._on_canaries}")

    def _references(self, attack: Attack, defense: Entry[Defense], target: FitJob) -> tuple[FitJob, ...]:
        if isinstance(attack, ReferenceAttack) and attack.imitate is not None:
            defense = replace(
                defense, plugin=attack.imitate, label=self.worker.registry.name_of(attack.imitate)
            )
        count = references_wanted(attack, self.experiment.conditions.references_of_a_target)
        own_round = None if target.reference is None else HALVES.round_of(target.reference)
        numbers = [number for number in range(count + HALVES.count) if HALVES.round_of(number) != own_round]
        # Every target of a panel has nearly the same references, so each of those is described once.
        known = self._known_references.setdefault(
            repr([self.worker.registry.describe(defense.plugin), target.model]), {}
        )
        for number in set(numbers[:count]) - known.keys():
            known[number] = self._fit_job(defense, number)
        return tuple(known[number] for number in numbers[:count])

    def _keyed(self, job: J, title: str) -> J:
        job = self.worker.keys.keyed(job)
        self.plan.titles[job.key] = title
        return job

    def _which(self, fit: FitJob) -> str:
        role = "model" if self.experiment.conditions.panel else "reference"
        return "" if fit.reference is None else f", {role} {fit.reference + 1}"

    @property
    def _on_canaries(self) -> str:
        return f", {self.split.canaries} canaries" if self.split.canaries else ""

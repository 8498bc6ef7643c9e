"""The cells and jobs of one split."""

from dataclasses import dataclass, replace

from bench.api import Attack, Defense, Learner, ReferenceAttack
from bench.engine.jobs import AccuracyJob, AttackJob, FitJob
from bench.engine.plan import Plan, PlannedCell, PlannedSplit
from bench.engine.worker import Worker
from bench.protocol.attack import references_wanted
from bench.protocol.needs import ThreatModel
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
    trials_have_run: bool

    def add_row(self, entry: Entry[Defense]) -> None:
        choice = self._choose(entry) if entry.trials else _Choice(entry)
        self.plan.cells += [self._cell(choice, attack) for attack in self.experiment.attacks]
        if self.experiment.confirm:
            self.plan.confirmations.append(self._cell(choice, self.experiment.confirm))

    def _cell(self, choice: _Choice, attack: Entry[Attack]) -> PlannedCell:
        defense = choice.defense
        threat_model = self._threat_model(defense)
        accuracy_job = None
        attack_job = None
        reason = threat_model.unmet_need(defense.plugin, self.worker.registry)
        if not reason:
            fit = self._fit_job(defense)
            accuracy_job = self.worker.keys.keyed(AccuracyJob(fit))
            self.plan.titles[accuracy_job.key] = f"accuracy of {defense.label}"
            reason = threat_model.unmet_need(attack.plugin, self.worker.registry)
            if not reason:
                attack_job = self._attack_job(attack, defense, fit, threat_model)
        return PlannedCell(
            self.split.dataset,
            defense.label,
            attack.label,
            self.split.seed,
            accuracy_job,
            attack_job,
            reason,
            choice.tuned,
            choice.is_provisional,
        )

    def _threat_model(self, defense: Entry[Defense]) -> ThreatModel:
        return replace(
            self.plan.data[self.split.dataset].threat_model(self.experiment.conditions.release),
            has_gradients=not isinstance(self.experiment.model_of(defense), Learner),
            releases_weights=type(defense.plugin).released_network is not Defense.released_network,
        )

    def _choose(self, entry: Entry[Defense]) -> _Choice:
        """The most accurate of the values under `tune`, as far as the cache knows.

        Each seed chooses for itself, since one seed's validation rows are another's candidates.
        """
        accuracies: dict[int, float] = {}
        is_complete = True
        for index, trial in enumerate(entry.trials):
            if self._threat_model(trial).unmet_need(trial.plugin, self.worker.registry):
                continue
            label = f"{entry.label} at {trial.label}"
            job = AccuracyJob(self._fit_job(replace(trial, label=label)), for_tuning=True)
            job = self.worker.keys.keyed(job)
            self.plan.trials[job.key] = job
            self.plan.titles[job.key] = f"validating {label}"
            result = self.worker.cache.read(job.key)
            if result is None:
                is_complete = False
            else:
                accuracies[index] = result["accuracy"]
        best = entry.trials[max(accuracies, key=accuracies.__getitem__, default=0)]
        # Once the trials have run, one with no result has failed, and is passed over.
        is_provisional = not (is_complete or self.trials_have_run)
        return _Choice(replace(best, label=entry.label), best.label, is_provisional)

    def _fit_job(self, defense: Entry[Defense], reference: int | None = None) -> FitJob:
        job = FitJob(
            self.split.key,
            self.split.seed,
            reference,
            self.worker.registry.describe(defense.plugin),
            self.worker.registry.describe(self.experiment.model_of(defense)),
            self.experiment.conditions.training.model_dump(),
        )
        job = self.worker.keys.keyed(job)
        which = "" if reference is None else f", reference {reference + 1}"
        self.plan.titles[job.key] = f"fitting {defense.label}{which}"
        return job

    def _attack_job(
        self, attack: Entry[Attack], defense: Entry[Defense], fit: FitJob, threat_model: ThreatModel
    ) -> AttackJob:
        conditions = self.experiment.conditions
        imitated = defense
        if isinstance(attack.plugin, ReferenceAttack) and attack.plugin.imitate is not None:
            label = self.worker.registry.name_of(attack.plugin.imitate)
            imitated = replace(defense, plugin=attack.plugin.imitate, label=label)
        count = references_wanted(attack.plugin, conditions.references)
        job = AttackJob(
            fit,
            self.worker.registry.describe(attack.plugin),
            references=tuple(self._fit_job(imitated, index) for index in range(count)),
            measure_changed=conditions.measure_changed_queries,
            budget=conditions.budget,
            on_canaries=self.split.on_canaries,
            needs=tuple(sorted(threat_model.granted(attack.plugin))),
        )
        job = self.worker.keys.keyed(job)
        which = ", canaries" if self.split.on_canaries else ""
        self.plan.titles[job.key] = f"{attack.label} on {defense.label}{which}"
        return job

"""The one way from a request to a finished audit, whatever the kind of model."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bench.api import Attack
from bench.auditing.audited import AuditedModel
from bench.auditing.kinds import Kind, kind_of_model
from bench.auditing.live.model import LiveModel
from bench.auditing.panel import PanelOfAnAudit
from bench.auditing.references import USUAL_REFERENCES, References
from bench.auditing.request import AuditRequest, checked_name
from bench.auditing.result import Audit
from bench.checks.splits import check_split, untested_groups
from bench.engine.assembly import (
    MeasuredCell,
    MeasuredRisks,
    Measurements,
    Provenance,
    assemble_run,
    now,
    scored_rows,
)
from bench.engine.descriptions import describe_attack, describe_data
from bench.engine.outcome import Outcome, attempt
from bench.protocol.attack import Scores, attack_identity, references_wanted, run_attack
from bench.protocol.needs import ThreatModel
from bench.protocol.panel import Panel
from bench.protocol.split import Split
from bench.protocol.subject import Subject, TrainedReference
from bench.results.manifest import (
    AuditFacts,
    DataDescription,
    DefenseEntry,
    ExperimentEntry,
    Sizes,
    SplitRule,
    SuiteDescription,
)
from bench.results.revision import revision
from bench.seeds import digest
from bench.verdicts import JudgedRun

_DATASET = "audit"
_SEED = 0


def run_audit(request: AuditRequest) -> Audit:
    """Opens the model, finds its references, attacks it and then them, and assembles a run of one row."""
    # With `loss=`, only live kinds are considered, since that function calls the model itself.
    audited = kind_of_model(request.model, among=LiveModel if request.loss else Kind).open(request)

    import sklearn  # only now, so that bad input is refused at once

    with sklearn.config_context(transform_output="default"):  # the user's model keeps the user's setting
        return Audit(_Driver(audited, request).run(), audited.suggestion)


class _Driver:
    def __init__(self, audited: AuditedModel, request: AuditRequest) -> None:
        self.audited = audited
        self.request = request
        self.registry = request.attacks.registry
        self.name = checked_name(request.name or audited.default_name, "name")
        self.metric = audited.subject.metric(request.metric, audited.split.records)
        self.data = _checked_data(audited)
        spec = audited.split.records.spec
        self.threat_model = ThreatModel(
            is_image=spec.is_image,
            has_cells=spec.schema.has_cells,
            answers=audited.subject.offers,
            has_spare_rows=False,
            releases_weights="weights" in audited.subject.offers,
            attacker_can_train=False,
            no_references_because=audited.lacks_references_because,
        )
        self.attacks = request.attacks.suitable(
            self.threat_model, changed_queries=audited.answers_changed_queries
        )

    def run(self) -> JudgedRun:
        counts = [references_wanted(entry.plugin, self.request.references) for entry in self.attacks]
        most = max(count or 0 for count in counts)
        count = None if None in counts and most <= USUAL_REFERENCES else most
        references = self.audited.references(count, self.data.shift)
        measurements = self._attack_the_model(references, counts)
        facts = self._facts(references)
        judged = self._judged(measurements, facts)
        if not references.models:
            return judged

        (dataset,) = judged.datasets
        usable = {each.attack for each in dataset.verdicts[self.name].usable_evidence}
        attacks = {entry.label: entry.plugin for entry in self.attacks if entry.label in usable}
        panel = Panel(references.models, self.audited.split)
        work = PanelOfAnAudit(
            references, panel, dataset, attacks, self._attack_a_reference, self.metric, self.request.progress
        )
        measured = work.measure(may_grow=None in counts)
        measurements.risks = [MeasuredRisks(_DATASET, self.name, _SEED, work.panel.risks_of_members())]
        facts = facts.model_copy(update={"panel": measured, "remarks": [*facts.remarks, *work.remarks]})
        return self._judged(measurements, facts)

    def _attack_the_model(self, references: References, counts: Sequence[int | None]) -> Measurements:
        audited = self.audited
        split = audited.split
        utility = {
            **audited.reported,
            "train_rows": len(split.train),
            **audited.subject.utility(split, self.metric),
        }
        cells = []
        attack_entries = []
        for entry, count in zip(self.attacks, counts, strict=True):
            models = references.first(count)
            lacking = "" if models else references.unavailable_because or "none was asked for"
            threat_model = replace(self.threat_model, no_references_because=lacking)
            outcome = Outcome("n/a", threat_model.unmet_need(entry.plugin, self.registry))
            scores = None
            if not outcome.reason:
                outcome, scores = self._attempt(entry.plugin, audited.subject, split, models)
            cells.append(MeasuredCell(_DATASET, self.name, entry.label, _SEED, outcome, scores, utility))
            attack_entries.append(describe_attack(entry, self.registry, self.threat_model, len(models)))

        experiment = ExperimentEntry(
            name=_DATASET,
            profile="audit",
            defenses=[],
            attacks=attack_entries,
            split=SplitRule(boundary="given"),
            release="probs" if self.threat_model.offers("signal") else "labels",
        )
        measurements = Measurements(
            SuiteDescription(
                name="audit", title=f"Audit of {self.name}", profile="audit", experiments=[experiment]
            ),
            plugins=[entry.plugin for entry in self.attacks],
            data={_DATASET: self.data},
            cells=cells,
            rows=[scored_rows(_DATASET, _SEED, split, split.records.names)],
        )
        for cell in cells:
            measurements.log(f"{cell.attack} on {cell.defense}", cell.outcome)
        return measurements

    def _attack_a_reference(self, attack: Attack, panel: Panel, target: TrainedReference) -> Scores | None:
        references = panel.references_of(target) if "references" in attack.required() else []
        return self._attempt(attack, target.model, panel.split_of(target), references)[1]

    def _attempt(
        self, attack: Attack, target: Subject, split: Split, references: Sequence[TrainedReference]
    ) -> tuple[Outcome, Scores | None]:
        scores = None

        def score() -> None:
            nonlocal scores
            scores = run_attack(
                attack,
                target,
                split,
                references,
                identity=attack_identity(_SEED, self.registry.name_of(attack)),
                needs=self.threat_model.granted(attack),
                device=self.audited.device,
            )

        outcome = attempt(score)
        return outcome, scores

    def _facts(self, references: References) -> AuditFacts:
        facts = self.audited.facts(references)
        of_the_audit = {
            "references": references.description,
            "prior": self.request.prior,
            "remarks": [*facts.remarks, *references.remarks],
        }
        return facts.model_copy(update=of_the_audit)

    def _judged(self, measurements: Measurements, facts: AuditFacts) -> JudgedRun:
        audited = self.audited
        facts = facts.model_copy(update={"finished": now()})
        model = DefenseEntry(
            label=self.name, plugin={"use": self.name}, has_oracle=audited.has_oracle, audit=facts
        )
        experiments = [
            each.model_copy(update={"defenses": [model]}) for each in measurements.suite.experiments
        ]
        suite = measurements.suite.model_copy(update={"experiments": experiments})
        seconds = time.perf_counter() - self.request.started
        provenance = Provenance(revision(), seconds, audited.device, audited.libraries)
        return JudgedRun(assemble_run(replace(measurements, suite=suite), self.registry, provenance))


def _checked_data(audited: AuditedModel) -> DataDescription:
    split = audited.split
    records = split.records
    names = records.names
    cues = audited.cues()
    members = int(split.is_member(split.candidates).sum())
    sizes = Sizes(train=members, candidates=members, non_members=len(split.candidates) - members)
    named_by = [*names.groups.values(), names.ids, names.persons]
    names_of_rows = [np.asarray(values).astype(str) for values in named_by if values is not None]
    inputs = records.features if cues.words is None else cues.words.indices
    content = digest(inputs, records.y, split.train, records.number, list(names.groups), names_of_rows)
    checks = {
        "splits": {_SEED: check_split(split, cues, sides_are_given=True)},
        "untested_groups": untested_groups(split),
    }
    return describe_data(records, records.features, content, sizes).model_copy(update=checks)

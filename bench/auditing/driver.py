"""The one way from a request to a finished audit, whatever the kind of model."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bench.auditing.attacking import SEED, Attacking, Attempt, Planned
from bench.auditing.audited import AuditedModel
from bench.auditing.kinds import Kind, kind_of_model
from bench.auditing.live.model import LiveModel
from bench.auditing.panel import PanelOfAnAudit
from bench.auditing.references import USUAL_REFERENCES, References
from bench.auditing.repair.calls import repair_call
from bench.auditing.request import AuditRequest, checked_name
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
from bench.engine.outcome import Outcome
from bench.protocol.attack import references_wanted
from bench.protocol.panel import Panel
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


def opened(request: AuditRequest) -> AuditedModel:
    """Reads the records, and asks the model about them."""
    # With `loss=`, only live kinds are considered, since that function calls the model itself.
    return kind_of_model(request.model, among=LiveModel if request.loss else Kind).open(request)


def judge(request: AuditRequest) -> JudgedRun:
    """Opens the model, finds its references, attacks it and then them, and assembles a run of one row."""
    audited = opened(request)
    with our_own_sklearn_config():
        return _Driver(audited, request).run()


def our_own_sklearn_config() -> Any:
    """The user's models keep the user's, which was noted when they were opened."""
    import sklearn  # only now, so that bad input is refused at once

    return sklearn.config_context(transform_output="default")


class _Driver:
    def __init__(self, audited: AuditedModel, request: AuditRequest) -> None:
        self.audited = audited
        self.request = request
        self.registry = request.attacks.registry
        self.name = checked_name(request.name or audited.default_name, "name")
        self.metric = audited.subject.metric(request.metric, audited.split.records)
        self.data = _checked_data(audited)
        self.threat_model = audited.threat_model
        self.attack_list = request.attacks.in_full() if request.in_full else request.attacks
        self.attacks = self.attack_list.suitable(
            self.threat_model, changed_queries=audited.answers_changed_queries
        )

    def run(self) -> JudgedRun:
        counts = [references_wanted(entry.plugin, self.request.references) for entry in self.attacks]
        most = max(count or 0 for count in counts)
        count = None if None in counts and most <= USUAL_REFERENCES else most
        references = self.audited.references(count, self.data.shift)
        attacking = Attacking(
            self.audited, references, self.attack_list, self.threat_model, self.request.progress
        )
        measurements = self._attack_the_model(attacking, counts)
        facts = self._facts(references)
        judged = self._judged(measurements, facts)
        if not references.models:
            return judged

        (dataset,) = judged.datasets
        usable = {each.attack for each in dataset.verdicts[self.name].usable_evidence}
        attacks = {entry.label: entry for entry in self.attacks if entry.label in usable}
        panel = Panel(references.models, self.audited.split)
        work = PanelOfAnAudit(references, panel, dataset, attacks, attacking, self.metric)
        measured = work.measure(may_grow=None in counts)
        measurements.risks = [MeasuredRisks(_DATASET, self.name, SEED, work.panel.risks_of_members())]
        facts = facts.model_copy(update={"panel": measured, "remarks": [*facts.remarks, *work.remarks]})
        return self._judged(measurements, facts, judged)

    def _attack_the_model(self, attacking: Attacking, counts: Sequence[int | None]) -> Measurements:
        audited = self.audited
        split = audited.split
        utility = {
            **audited.reported,
            "train_rows": len(split.train),
            **audited.subject.utility(split, self.metric),
        }
        references = attacking.references
        planned = [
            Planned(entry, references.first(count)) for entry, count in zip(self.attacks, counts, strict=True)
        ]
        attempts: dict[str, Attempt] = {}
        for each in planned:
            lacking = "" if each.references else references.unavailable_because or "none was asked for"
            threat_model = replace(self.threat_model, no_references_because=lacking)
            if unmet_need := threat_model.unmet_need(each.entry.plugin, self.registry):
                attempts[each.entry.label] = Attempt(Outcome("n/a", unmet_need))
        applicable = [each for each in planned if each.entry.label not in attempts]
        attempts |= attacking.the_model(applicable, has_a_shift=bool(self.data.shift))

        cells = []
        attack_entries = []
        for each in planned:
            label = each.entry.label
            ended = attempts[label]
            cells.append(MeasuredCell(_DATASET, self.name, label, SEED, ended.outcome, ended.scores, utility))
            described = describe_attack(each.entry, self.registry, self.threat_model, len(each.references))
            attack_entries.append(described.model_copy(update={"stopped_at": ended.stopped_at}))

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
            rows=[scored_rows(_DATASET, SEED, split, split.records.names)],
        )
        for cell in cells:
            measurements.log(f"{cell.attack} on {cell.defense}", cell.outcome)
        return measurements

    def _facts(self, references: References) -> AuditFacts:
        facts = self.audited.facts(references)
        of_the_audit = {
            "references": references.description,
            "prior": self.request.prior,
            "repair_call": repair_call(self.audited, references),
            "remarks": [*facts.remarks, *references.remarks],
        }
        return facts.model_copy(update=of_the_audit)

    def _judged(
        self, measurements: Measurements, facts: AuditFacts, earlier: JudgedRun | None = None
    ) -> JudgedRun:
        """`earlier` is the same audit, before its panel was measured."""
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
        run = assemble_run(
            replace(measurements, suite=suite), self.registry, provenance, earlier.run if earlier else None
        )
        return JudgedRun(run, earlier.gathered if earlier else {})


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
        "splits": {SEED: check_split(split, cues, sides_are_given=True)},
        "untested_groups": untested_groups(split),
    }
    return describe_data(records, records.features, content, sizes).model_copy(update=checks)

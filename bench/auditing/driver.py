"""The one way from a request to a finished audit, whatever the kind of model."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bench.api import Attack
from bench.auditing.audited import AuditedModel
from bench.auditing.kinds import Kind, kind_of_model
from bench.auditing.live.model import LiveModel
from bench.auditing.references import References
from bench.auditing.request import AuditRequest, checked_name
from bench.auditing.result import Audit
from bench.checks.splits import check_split, untested_groups
from bench.engine.assembly import MeasuredCell, Measurements, Provenance, assemble_run, now, scored_rows
from bench.engine.descriptions import describe_attack, describe_data
from bench.engine.outcome import Outcome, attempt
from bench.protocol.attack import Scores, attack_identity, references_wanted, run_attack
from bench.protocol.needs import ThreatModel
from bench.protocol.subject import TrainedReference
from bench.registry import Registry
from bench.results.manifest import (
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
    """Opens the model, finds its references, runs the attacks, and assembles a run of one row."""
    # With `loss=`, only live kinds are considered, since that function calls the model itself.
    audited = kind_of_model(request.model, among=LiveModel if request.loss else Kind).open(request)

    import sklearn  # only now, so that bad input is refused at once

    with sklearn.config_context(transform_output="default"):  # the user's model keeps the user's setting
        measurements = _measure(audited, request)
    provenance = Provenance(
        revision(), time.perf_counter() - request.started, audited.device, audited.libraries
    )
    return Audit(
        JudgedRun(assemble_run(measurements, request.attacks.registry, provenance)), audited.suggestion
    )


def _measure(audited: AuditedModel, request: AuditRequest) -> Measurements:
    name = checked_name(request.name or audited.default_name, "name")
    registry = request.attacks.registry
    split = audited.split
    threat_model = ThreatModel(
        is_image=split.records.spec.is_image,
        has_cells=split.records.spec.schema.has_cells,
        answers=audited.subject.offers,
        has_spare_rows=False,
        releases_weights="weights" in audited.subject.offers,
        attacker_can_train=False,
        no_references_because=audited.lacks_references_because,
    )
    attacks = request.attacks.suitable(threat_model, changed_queries=audited.answers_changed_queries)
    counts = [references_wanted(entry.plugin, request.references) for entry in attacks]
    references = audited.references(max(counts))
    utility = {**audited.reported, "train_rows": len(split.train), **audited.subject.utility(split)}

    cells = []
    attack_entries = []
    for entry, count in zip(attacks, counts, strict=True):
        models = references.models[:count]
        lacking = "" if models else references.unavailable_because or "none was asked for"
        terms = replace(threat_model, no_references_because=lacking)
        outcome, scores = _attempt_attack(entry.plugin, audited, models, terms, registry)
        cells.append(MeasuredCell(_DATASET, name, entry.label, _SEED, outcome, scores, utility))
        attack_entries.append(describe_attack(entry, registry, threat_model, len(models)))

    data = _checked_data(audited)
    experiment = ExperimentEntry(
        name=_DATASET,
        profile="audit",
        defenses=[_describe_model(name, audited, references)],
        attacks=attack_entries,
        split=SplitRule(boundary="given"),
        release="probs" if threat_model.offers("signal") else "labels",
    )
    measurements = Measurements(
        SuiteDescription(name="audit", title=f"Audit of {name}", profile="audit", experiments=[experiment]),
        plugins=[entry.plugin for entry in attacks],
        data={_DATASET: data},
        cells=cells,
        rows=[scored_rows(_DATASET, _SEED, split, split.records.names)],
    )
    for cell in cells:
        measurements.log(f"{cell.attack} on {cell.defense}", cell.outcome)
    return measurements


def _attempt_attack(
    attack: Attack,
    audited: AuditedModel,
    references: Sequence[TrainedReference],
    threat_model: ThreatModel,
    registry: Registry,
) -> tuple[Outcome, Scores | None]:
    if reason := threat_model.unmet_need(attack, registry):
        return Outcome("n/a", reason), None
    scores = None

    def score() -> None:
        nonlocal scores
        identity = attack_identity(_SEED, registry.name_of(attack))
        needs = threat_model.granted(attack)
        scores = run_attack(
            attack,
            audited.subject,
            audited.split,
            references,
            identity=identity,
            needs=needs,
            device=audited.device,
        )

    outcome = attempt(score)
    return outcome, scores


def _describe_model(name: str, audited: AuditedModel, references: References) -> DefenseEntry:
    facts = audited.facts(references)
    of_the_audit = {
        "finished": now(),
        "references": references.description,
        "remarks": [*facts.remarks, *references.remarks],
    }
    facts = facts.model_copy(update=of_the_audit)
    return DefenseEntry(label=name, plugin={"use": name}, has_oracle=audited.has_oracle, audit=facts)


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

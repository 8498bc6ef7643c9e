"""Reading what a plan's jobs left in the cache, as a finished `Run`."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import pandas as pd
from PIL import Image

from bench.api import Plugin, State
from bench.checks import splits
from bench.engine.assembly import (
    MeasuredCell,
    MeasuredRisks,
    Measurements,
    Provenance,
    assemble_run,
    scored_rows,
)
from bench.engine.descriptions import describe_attack, describe_dataset, describe_defense
from bench.engine.jobs import Measurement
from bench.engine.outcome import Outcome
from bench.engine.plan import Plan, PlannedCell, PlannedSplit
from bench.engine.worker import Worker, read_split
from bench.protocol.attack import Scores, references_wanted
from bench.protocol.panel import Risks, pooled
from bench.protocol.split import HALVES, Split
from bench.registry import Registry
from bench.results.manifest import CanaryRule, ExperimentEntry, SuiteDescription
from bench.results.run import RecordKey, Run
from bench.store.cache import Cache
from bench.suite import Experiment

_PICTURE_SIDE = 96
_FIGURES_OF_A_GUARANTEE = ("epsilon", "epsilon_data_dependent", "delta")


def read_run(plan: Plan, worker: Worker, outcomes: Mapping[str, Outcome], provenance: Provenance) -> Run:
    """`outcomes` are those of the jobs that just ran, by key."""
    measurements = Measurements(_describe_suite(plan, worker.registry), _plugins(plan), dict(plan.data))
    measurements.cells = [_read_cell(cell, worker.cache, outcomes) for cell in plan.cells]
    measurements.risks = list(_read_risks(plan, worker.cache))
    for planned in plan.splits:
        split = read_split(worker.cache, planned.key)
        data = measurements.data[planned.dataset]
        checks = data.splits | {planned.seed: _checks(planned, split, worker.cache)}
        measurements.data[planned.dataset] = data.model_copy(update={"splits": checks})
        scored = split.of_canaries(planned.canaries)
        measurements.rows.append(scored_rows(planned.dataset, planned.seed, scored, planned.names))
    for key, outcome in outcomes.items():
        measurements.log(plan.titles[key], outcome)
    run = assemble_run(measurements, worker.registry, provenance)
    return replace(run, picture=_pictures(plan, worker.cache))


def _read_cell(cell: PlannedCell, cache: Cache, outcomes: Mapping[str, Outcome]) -> MeasuredCell:
    """A cell has figures only if all its targets have."""
    jobs: list[Measurement] = [*cell.utility_jobs, *cell.attack_jobs]
    stored = {job.key: cache.read(job.key) for job in jobs}
    results = {key: state for key, state in stored.items() if state is not None and not cell.is_provisional}
    columns: State = {}
    if cell.utility_jobs and all(job.key in results for job in cell.utility_jobs):
        columns = _over_targets([results[job.key] for job in cell.utility_jobs])
    if cell.tuned and not cell.is_provisional:
        columns["tuned"] = cell.tuned
        if "epsilon" in columns:
            columns["notes"] = "; ".join(filter(None, [columns["notes"], "ε does not cover the tuning"]))
    scores = None
    if not cell.attack_jobs:
        outcome = Outcome("n/a", cell.reason)
    elif unfinished := [outcomes.get(key, Outcome()) for key in stored if key not in results]:
        outcome = Outcome("failed", "it did not finish") if unfinished[0].status == "ok" else unfinished[0]
    else:
        outcome = Outcome()
        attacked = [results[job.key] for job in cell.attack_jobs]
        by_target = [Scores(**each["scores"]) for each in attacked]
        scores = pooled(by_target) if len(by_target) > 1 else by_target[0]
        columns |= _over_targets([each["on_changed_queries"] for each in attacked])
    return MeasuredCell(cell.dataset, cell.defense, cell.attack, cell.seed, outcome, scores, columns)


def _over_targets(by_target: Sequence[State]) -> State:
    """The mean of each figure, but the weakest guarantee, and every different text."""
    if len(by_target) == 1:
        return dict(by_target[0])
    table = pd.DataFrame(by_target)
    columns: State = {}
    for name, values in table.items():
        if not pd.api.types.is_numeric_dtype(values):
            columns[str(name)] = "; ".join(filter(None, values.dropna().astype(str).unique()))
        else:
            columns[str(name)] = values.max() if name in _FIGURES_OF_A_GUARANTEE else values.mean()
    if "test_accuracy" in table:
        columns["train_rows"] = round(columns["train_rows"])
        # The models of a round are tested on all the records, so rounds differ only by training.
        by_round = table["test_accuracy"].groupby(HALVES.round_of).mean()
        columns["accuracy_spread"] = by_round.std()
    return columns


def _read_risks(plan: Plan, cache: Cache) -> Iterator[MeasuredRisks]:
    """Where a row's attacks have different numbers of references, those from the most."""
    jobs = [(cell, cell.risk_job) for cell in plan.cells if cell.risk_job and not cell.is_provisional]
    jobs.sort(key=lambda each: len(each[1].fits))
    by_row = {(cell.dataset, cell.defense, cell.seed): job for cell, job in jobs}
    for row, job in by_row.items():
        if stored := cache.read(job.key):
            yield MeasuredRisks(*row, Risks(**stored))


def _checks(planned: PlannedSplit, split: Split, cache: Cache) -> splits.SplitChecks:
    stored = cache.fetch(
        planned.checks_key,
        lambda: splits.check_split(
            split, splits.Cues.of(split.records), sides_are_given=planned.sides_are_given
        ).model_dump(),
    )
    return splits.SplitChecks.model_validate(stored)


def _describe_suite(plan: Plan, registry: Registry) -> SuiteDescription:
    suite = plan.suite
    experiments = [
        _describe_experiment(experiment, dataset, plan, registry)
        for experiment in suite.experiments
        for dataset in experiment.populations()
    ]
    return SuiteDescription(
        name=suite.name,
        source=suite.source,
        title=suite.title,
        profile=suite.profile,
        experiments=experiments,
    )


def _describe_experiment(
    experiment: Experiment, dataset: str, plan: Plan, registry: Registry
) -> ExperimentEntry:
    threat_model = plan.data[dataset].threat_model(experiment.conditions.release)
    attacks = [
        describe_attack(
            entry,
            registry,
            threat_model,
            references_wanted(entry.plugin, experiment.conditions.references_of_a_target),
            confirms=entry is experiment.confirm,
        )
        for entry in experiment.all_attacks()
    ]
    own_kind = experiment.populations()[dataset]
    canaries = None
    if planted := experiment.conditions.canaries:
        canaries = CanaryRule(kinds=[own_kind] if own_kind else list(planted.kind), count=planted.count)
    return ExperimentEntry(
        name=dataset,
        profile=plan.suite.profile,
        dataset=describe_dataset(experiment.dataset, registry),
        defenses=[describe_defense(entry, experiment, registry) for entry in experiment.defenses],
        attacks=attacks,
        canaries=canaries,
        canaries_beside=experiment.dataset.label if own_kind else "",
        compare=experiment.compare,
        screened=plan.screened.get(dataset, []),
        # The recipe stands with each defense, the references with each attack, and the metric in the results.
        **experiment.conditions.model_dump(
            mode="json", exclude={"training", "references", "canaries", "metric"}
        ),
    )


def _plugins(plan: Plan) -> list[Plugin]:
    plugins: list[Plugin] = []
    for experiment in plan.suite.experiments:
        plugins += [*experiment.models(), experiment.dataset.plugin]
        plugins += [entry.plugin for entry in experiment.defenses]
        plugins += [entry.plugin for entry in experiment.all_attacks()]
    return plugins


def _pictures(plan: Plan, cache: Cache) -> Callable[[RecordKey], bytes | None]:
    split_keys = {(split.dataset, split.seed): split.key for split in plan.splits}
    split_at = lru_cache(maxsize=1)(partial(read_split, cache))

    @lru_cache(maxsize=4096)
    def picture(key: RecordKey) -> bytes | None:
        if len(plan.data[key.dataset].shape) != 3:
            return None
        records = split_at(split_keys[key.dataset, key.seed]).records
        pixels = records.x[np.argmax(records.number == key.record)]
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] < 3 else pixels[..., :3])
        image.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
        png = io.BytesIO()
        image.save(png, "PNG")
        return png.getvalue()

    return picture

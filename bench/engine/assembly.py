"""From measured cells to a finished `Run`. Suites and audits both end here."""

import logging
import platform
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import pandas as pd
from cachetools import LRUCache, cached

from bench import __version__, metrics
from bench.api import Plugin
from bench.engine.outcome import Outcome
from bench.protocol.attack import Scores
from bench.protocol.panel import Risks
from bench.protocol.split import Split
from bench.records import Names
from bench.registry import Registry, kind_of, with_inner
from bench.results.manifest import DataDescription, JobLog, Manifest, PluginOrigin, SuiteDescription
from bench.results.run import Run, as_results, named_rows, no_risks, no_rows, no_scores
from bench.seeds import digest
from bench.store.identity import library_version

_CELLS_REMEMBERED = 10_000
_LIBRARIES_OF_THE_HOST = ("numpy", "pandas", "scikit-learn", "scipy")


@dataclass(frozen=True, eq=False)
class MeasuredCell:
    """One attack on one defense, on one dataset and seed."""

    dataset: str
    defense: str
    attack: str
    seed: int
    outcome: Outcome
    scores: Scores | None
    columns: Mapping[str, Any]
    """Its other columns of the results: the defense's accuracy, what it reported, and so on."""


@dataclass(frozen=True, eq=False)
class MeasuredRisks:
    dataset: str
    defense: str
    seed: int
    risks: Risks


@dataclass(eq=False)
class Measurements:
    """All that a run has found, before it is put in tables."""

    suite: SuiteDescription
    plugins: Sequence[Plugin]
    data: dict[str, DataDescription] = field(default_factory=dict)
    cells: list[MeasuredCell] = field(default_factory=list)
    risks: list[MeasuredRisks] = field(default_factory=list)
    rows: list[pd.DataFrame] = field(default_factory=list)
    """Each split's `scored_rows`."""
    jobs: list[JobLog] = field(default_factory=list)

    def log(self, title: str, outcome: Outcome) -> None:
        facts = asdict(outcome)
        if message := facts.pop("message"):
            # The run may never get a folder, and the plugin's author still needs the cause.
            logging.getLogger("bench").error("%s failed with %s", title, message)
        self.jobs.append(JobLog(job=title, **facts))


@dataclass(frozen=True)
class Provenance:
    """How a run was carried out. Each is a field of the `Manifest`."""

    revision: str | None
    seconds: float
    device: str
    libraries: Mapping[str, str]
    """The versions of those that the models rest on."""
    precision: str = ""
    workers: int | None = None
    threads: int | None = None


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def assemble_run(
    measurements: Measurements, registry: Registry, provenance: Provenance, earlier: Run | None = None
) -> Run:
    """An `earlier` run of the same cells lends its tables of them."""
    names = {*_LIBRARIES_OF_THE_HOST, *(name for plugin in measurements.plugins for name in plugin.libraries)}
    versions = {name: library_version(name) for name in names} | dict(provenance.libraries)
    versions["memberbench"] = __version__
    provenance = replace(
        provenance, libraries={"python": platform.python_version()} | dict(sorted(versions.items()))
    )
    manifest = Manifest(
        suite=measurements.suite,
        data=measurements.data,
        plugins=_origins(measurements.plugins, registry),
        finished=now(),
        networks_trained=sum(job.trained for job in measurements.jobs),
        jobs=measurements.jobs,
        **asdict(provenance),
    )
    if earlier:
        return replace(earlier, manifest=manifest, risks=_risks(measurements.risks))
    rows = pd.concat(measurements.rows, ignore_index=True) if measurements.rows else no_rows()
    return Run(
        _results(measurements), _scores(measurements.cells), manifest, rows, _risks(measurements.risks)
    )


def scored_rows(dataset: str, seed: int, split: Split, names: Names) -> pd.DataFrame:
    """The ids, labels and groups of a split's candidates.

    A person goes by their representative's record. They have a line for each combination of these among
    their rows.
    """
    rows = split.scored_rows(split.candidates)
    record = split.records.number[rows]
    representative = split.records.number[split.representative[rows]]
    owners_names = names.ids if names.persons is None else names.persons
    ids = None if owners_names is None else owners_names[representative]
    labels = (
        pd.Index(names.classes, dtype=object)[split.records.y[rows]].to_numpy() if names.classes else None
    )
    groups = {name: values[record] for name, values in names.groups.items()}
    return named_rows(dataset, seed, representative, ids, labels, groups)


def _results(measurements: Measurements) -> pd.DataFrame:
    applicable = {(cell.dataset, cell.attack) for cell in measurements.cells if cell.outcome.status != "n/a"}
    attacks = Counter(dataset for dataset, _ in applicable)
    rows = []
    for cell in measurements.cells:
        row = {"train_rows": measurements.data[cell.dataset].sizes.train, **cell.columns, **_names(cell)}
        row["profile"] = measurements.suite.profile
        row["status"] = cell.outcome.status
        row["reason"] = " ".join(cell.outcome.reason.split())
        if cell.scores is not None:
            row["queries"] = cell.scores.queries
            if cell.scores.notes:
                row["attack_notes"] = "; ".join(dict.fromkeys(cell.scores.notes))
            row |= _figures(cell.scores, attacks[cell.dataset], cell.columns.get("delta", 0))
        rows.append(row)
    return as_results(rows)


def _all_that_figures_read(scores: Scores, attacks: int, delta: float) -> str:
    return digest(scores.score, scores.member, scores.record, scores.target, attacks, float(delta))


# A run is assembled again after each confirmation, which leaves most cells as they were.
@cached(LRUCache(_CELLS_REMEMBERED), key=_all_that_figures_read, lock=threading.Lock())
def _figures(scores: Scores, attacks: int, delta: float) -> Mapping[str, float]:
    return metrics.figures(scores.score, scores.member, attacks=attacks, delta=delta, trials=scores.trials)


def _scores(cells: Iterable[MeasuredCell]) -> pd.DataFrame:
    frames = [
        pd.DataFrame(
            _names(cell)
            | {"record": scores.record, "member": scores.member, "score": scores.score}
            | {"target": 0 if scores.target is None else scores.target}
        )
        for cell in cells
        if (scores := cell.scores) is not None
    ]
    return pd.concat(frames, ignore_index=True) if frames else no_scores()


def _risks(measured: Iterable[MeasuredRisks]) -> pd.DataFrame:
    frames = [
        pd.DataFrame({"dataset": each.dataset, "defense": each.defense, "seed": each.seed} | vars(each.risks))
        for each in measured
    ]
    return pd.concat(frames, ignore_index=True).astype({"accuracy": float}) if frames else no_risks()


def _names(cell: MeasuredCell) -> dict[str, Any]:
    return {"dataset": cell.dataset, "defense": cell.defense, "attack": cell.attack, "seed": cell.seed}


def _origins(plugins: Iterable[Plugin], registry: Registry) -> dict[str, dict[str, PluginOrigin]]:
    origins: dict[str, dict[str, PluginOrigin]] = {}
    for plugin in (part for outer in plugins for part in with_inner(outer)):
        kind = kind_of(plugin)
        name = registry.name_of(plugin)
        offer = registry.offer(kind, name)
        origins.setdefault(kind, {})[name] = PluginOrigin(package=offer.package, version=offer.version)
    return origins

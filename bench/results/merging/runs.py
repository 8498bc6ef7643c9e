"""Joining the cells, scores and manifests of several runs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import pandas as pd

from bench.api import InputError
from bench.results.dataset import DatasetResults
from bench.results.manifest import Manifest, MergedRun, PluginEntry, PluginOrigin, SuiteDescription
from bench.results.merging.parts import Part, audits_by_contest, parts_of, with_rows_kept_apart
from bench.results.merging.refusals import refuse_if_misleading
from bench.results.run import CELL, RecordKey, Run

E = TypeVar("E", bound=PluginEntry)


def merge(runs: Mapping[str, Run]) -> Run:
    """`runs` go by the names that messages use."""
    by_dataset: dict[str, list[Part]] = {}
    audits = []
    for part in parts_of(runs):
        if part.experiment.purpose == "audit":
            audits.append(part)
        else:
            by_dataset.setdefault(part.experiment.name, []).append(part)
    for same_dataset in by_dataset.values():
        refuse_if_misleading(same_dataset)
    contests = [with_rows_kept_apart(same_dataset) for same_dataset in by_dataset.values()]
    audits = with_rows_kept_apart(audits)
    contests += audits_by_contest(audits)
    joined = [_joined(contest) for contest in contests]
    if len({part.experiment.name for part in joined}) < len(joined):
        raise InputError("cannot merge: a dataset has the name of an audit. Give it another `label`")

    def picture(key: RecordKey) -> bytes | None:
        return next(filter(None, (run.picture(key) for run in runs.values())), None)

    manifest = _joined_manifest([run.manifest for run in runs.values()], joined)
    audit_order = list(dict.fromkeys(label for part in audits for label in part.labels))
    merged = Run(
        results=pd.concat([part.results for part in joined], ignore_index=True),
        scores=pd.concat([part.scores for part in joined], ignore_index=True),
        manifest=manifest.model_copy(update={"audit_order": audit_order}),
        rows=pd.concat([part.rows for part in joined], ignore_index=True),
        risks=pd.concat([part.risks for part in joined], ignore_index=True),
        picture=picture,
    )
    for dataset in DatasetResults.all_of(merged):
        if dataset.query_attacks and not dataset.shared_attacks:
            raise InputError(
                f"cannot merge: on {dataset.name}, no attack met every defense, so none can be ranked. "
                "Run them all against at least one attack in common"
            )
    return merged


def _joined(parts: Sequence[Part]) -> Part:
    results = _fullest_cells(parts)
    scores = [
        part.scores.merge(results.loc[results["_part"] == number, CELL], on=CELL)
        for number, part in enumerate(parts)
    ]
    # One run may know a kind of group that another does not.
    key = list(RecordKey._fields)
    numbered = pd.concat([part.rows.assign(line=part.rows.groupby(key).cumcount()) for part in parts])
    rows = numbered.groupby([*key, "line"], as_index=False).first().drop(columns="line")

    experiments = [part.experiment for part in parts]
    remarks = [remark for experiment in experiments for remark in experiment.remarks]
    accuracies = results.round(9).groupby(["defense", "seed"])["test_accuracy"].nunique()
    for defense in accuracies[accuracies > 1].index.unique("defense"):
        remarks.append(f"The cells of {defense} come from runs whose models differ slightly.")
    pairs = dict.fromkeys(tuple(pair) for experiment in experiments for pair in experiment.compare)
    changes = {
        "defenses": _each_label_once(entry for experiment in experiments for entry in experiment.defenses),
        "attacks": _each_label_once(entry for experiment in experiments for entry in experiment.attacks),
        "remarks": remarks,
        "compare": [list(pair) for pair in pairs],
        "seeds": list(dict.fromkeys(seed for experiment in experiments for seed in experiment.seeds)),
        "frontier": any(experiment.frontier for experiment in experiments),
        "paper_plots": any(experiment.paper_plots for experiment in experiments),
        "limit": next((each.limit for each in experiments if each.limit is not None), None),
        "screened": list(
            {each.label: each for experiment in experiments for each in experiment.screened}.values()
        ),
        "profile": " and ".join(dict.fromkeys(experiment.profile for experiment in experiments)),
    }
    # A run of an older format checked less, so the run that checked most describes the data.
    data = max((part.data for part in parts), key=lambda description: bool(description.splits))
    splits = {seed: checks for part in reversed(parts) for seed, checks in part.data.splits.items()}
    return Part(
        source=parts[0].source,
        experiment=experiments[0].model_copy(update=changes),
        data=data.model_copy(update={"splits": splits}),
        results=results.drop(columns="_part"),
        scores=pd.concat(scores, ignore_index=True),
        rows=rows,
        risks=pd.concat([part.risks for part in parts]).drop_duplicates(["defense", "seed", "record"]),
    )


def _fullest_cells(parts: Sequence[Part]) -> pd.DataFrame:
    """Each cell once, with the number of its part. A figure beats a failure, and that beats `n/a`."""
    labelled = [
        part.results.assign(
            _part=number,
            _status=part.results["status"].map({"ok": 0, "failed": 1, "n/a": 2}),
            _lacks_scores=part.scores.empty,
        )
        for number, part in enumerate(parts)
    ]
    results = pd.concat(labelled, ignore_index=True).sort_values(["_status", "_lacks_scores"], kind="stable")
    return results.drop_duplicates(CELL).sort_index().drop(columns=["_status", "_lacks_scores"])


def _each_label_once(entries: Iterable[E]) -> list[E]:
    by_label: dict[str, E] = {}
    for entry in entries:
        by_label.setdefault(entry.label, entry)
    return list(by_label.values())


def _joined_manifest(manifests: Sequence[Manifest], parts: Sequence[Part]) -> Manifest:
    plugins: dict[str, dict[str, PluginOrigin]] = {}
    versions: dict[str, list[str]] = {}
    for manifest in manifests:
        for kind, origins in manifest.plugins.items():
            plugins[kind] = origins | plugins.get(kind, {})
        for library, version in manifest.libraries.items():
            versions.setdefault(library, []).append(version)
    limits = [manifest.limit for manifest in manifests]
    suite = SuiteDescription(
        name=_listed(manifest.suite.name for manifest in manifests),
        title=_title(manifests, parts),
        profile=_listed(manifest.suite.profile for manifest in manifests),
        experiments=[part.experiment for part in parts],
    )
    return Manifest(
        suite=suite,
        data={part.experiment.name: part.data for part in parts},
        plugins=plugins,
        libraries={library: _listed(seen) for library, seen in versions.items()},
        revision=_listed(manifest.revision or "an unknown revision" for manifest in manifests),
        device=_listed(manifest.device for manifest in manifests),
        precision=_listed(manifest.precision for manifest in manifests),
        finished=max(manifest.finished for manifest in manifests),
        networks_trained=sum(manifest.networks_trained for manifest in manifests),
        jobs=[job for manifest in manifests for job in manifest.jobs],
        merged=[source for manifest in manifests for source in manifest.merged or [_as_source(manifest)]],
        limit=limits[0] if all(limit == limits[0] for limit in limits) else None,
    )


def _title(manifests: Sequence[Manifest], parts: Sequence[Part]) -> str:
    if all(part.experiment.purpose == "audit" for part in parts):
        return f"Audit of {_listed(label for part in parts for label in part.labels)}"
    titles = {manifest.suite.title for manifest in manifests}
    return titles.pop() if len(titles) == 1 else f"{len(manifests)} runs compared"


def _as_source(manifest: Manifest) -> MergedRun:
    return MergedRun(
        suite=manifest.suite.name,
        libraries=manifest.libraries,
        device=manifest.device,
        precision=manifest.precision,
        finished=manifest.finished,
        revision=manifest.revision,
    )


def _listed(values: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(filter(None, values)))

"""The one place that reads the older formats of a run's folder.

Each step brings one format to the next. Format 2 only added to format 1, so both take the same step.
"""

import copy
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bench import metrics
from bench.metrics.columns import GATE_FPR
from bench.tables.bands import rounded_edges

Json = dict[str, Any]

_CELL = ["dataset", "defense", "attack", "seed"]
_UNCHECKED_REFERENCES = "the release that made this audit did not check its references"
_NOT_TESTED_IN_TEXTS = (
    "The base model's own training data was not audited, and no text was drawn out by prompting."
)
_QUOTED_ERROR = re.compile(r"(?<=a clone of the model failed) \(.*\)(?=; pass train=)")
"""The older formats kept the message of a user's model, which may quote a record."""
_NUMBER = r"-?[\d.]+(?:e[-+]\d+)?"
_EXACT_BAND = re.compile(f"{_NUMBER} to ({_NUMBER})")
_MOST_BANDS = 4


@dataclass(frozen=True, eq=False)
class StoredRun:
    """What the files of a run's folder hold."""

    manifest: Json
    results: pd.DataFrame
    scores: pd.DataFrame
    rows: pd.DataFrame


def upgraded(stored: StoredRun) -> StoredRun:
    """In today's format. A new format adds a step here."""
    if stored.manifest["format"] < 3:
        stored = StoredRun(
            manifest_in_format_3(stored.manifest, stored.results),
            results_in_format_3(stored.results, stored.scores),
            stored.scores,
            rows_in_format_3(stored.rows),
        )
    if stored.manifest["format"] < 4:
        results = stored.results.assign(targets=np.where(stored.results["status"] == "ok", 1, np.nan))
        stored = StoredRun(
            manifest_in_format_4(stored.manifest), results, stored.scores.assign(target=0), stored.rows
        )
    if "test_ranking_z" not in stored.results:
        return replace(stored, results=with_ranking_from_accuracy(stored.results, stored.manifest))
    return stored


def with_ranking_from_accuracy(results: pd.DataFrame, manifest: Json) -> pd.DataFrame:
    """Where no ranking was measured, an accuracy above the baseline's is the only sign of one."""
    figures = results.reindex(columns=["test_accuracy", "likeliest_test_accuracy", "baseline_accuracy"])
    accuracy = figures[["test_accuracy", "likeliest_test_accuracy"]].max(axis=1)
    data = manifest["data"]
    guess = 1 / results["dataset"].map(lambda name: max(2, data[name]["classes"]))
    sizes = results["dataset"].map(lambda name: data[name]["sizes"])
    tested = sizes.map(lambda each: each.get("non_members") or each["candidates"] + each.get("known", 0))
    z = (accuracy - guess) / np.sqrt(guess * (1 - guess) / tested)
    return results.assign(test_ranking_z=z.mask(accuracy <= figures["baseline_accuracy"] + 1e-12, 0))


def manifest_in_format_4(stored: Json) -> Json:
    """Format 4 states what format 3 left to be read from a flag, a name or a sentence."""
    manifest: Json = copy.deepcopy(stored) | {"format": 4}
    for experiment in manifest["suite"]["experiments"]:
        data = manifest["data"][experiment["name"]]
        reading = data.get("reading", {}).items()
        data["remarks"] = [
            f"{name}: {told}." for name, told in reading if re.search("^left out|dropped", told)
        ]
        experiment["lacks_risks"] = True
        if canaries := experiment.get("canaries"):
            canaries["kinds"] = [canaries.pop("kind")]
        if experiment.get("on_canaries"):
            experiment["canaries_beside"] = experiment["name"].removesuffix(" (canaries)")
        for entry in filter(lambda entry: entry.get("audit"), experiment["defenses"]):
            entry["model_name"] = ""
            if data.get("is_text"):
                entry["audit"] |= {"outdoes_the_blind_check": True, "not_tested": [_NOT_TESTED_IN_TEXTS]}
    return manifest


def quotes_an_error(results_text: str) -> bool:
    return bool(_QUOTED_ERROR.search(results_text))


def manifest_in_format_3(stored: Json, results: pd.DataFrame) -> Json:
    experiments = [_experiment(each, stored, results) for each in stored["suite"]["experiments"]]
    data = {name: _data(description) for name, description in stored["data"].items()}
    return stored | {"format": 3, "suite": stored["suite"] | {"experiments": experiments}, "data": data}


def _experiment(experiment: Json, stored: Json, results: pd.DataFrame) -> Json:
    remarks = list(experiment.get("remarks", []))
    if dropped := stored["data"][experiment["name"]].get("repeats_dropped"):
        remarks.append(f"{dropped:,} repeated rows were dropped.")
    own_results = results[results["dataset"] == experiment["name"]]
    return experiment | {
        "profile": experiment.get("profile", stored["suite"]["profile"]),
        "remarks": remarks,
        "defenses": [_defense(entry, experiment, stored, own_results) for entry in experiment["defenses"]],
        "attacks": [_attack(entry, experiment) for entry in experiment["attacks"]],
    }


def _defense(entry: Json, experiment: Json, stored: Json, results: pd.DataFrame) -> Json:
    model = entry.get("model") or experiment["model"]
    oracle_accuracy = results.loc[results["defense"] == entry["label"], "oracle_accuracy"]
    upgraded = entry | {
        "model": model,
        "model_name": entry.get("model_name") or model["use"],
        "training": entry.get("training", experiment["training"]),
        "has_oracle": bool(oracle_accuracy.notna().any()),
    }
    if experiment["split"]["boundary"] == "given":
        facts: Json = {"next_step": stored.get("audit", {}).get("next", "")}
        if not stored.get("merged"):
            facts["finished"] = stored.get("finished", "")
        if count := experiment["references"]:
            references = {"source": "models trained anew", "count": count, "problem": _UNCHECKED_REFERENCES}
            facts["references"] = references
        upgraded["audit"] = facts
    return upgraded


def _attack(entry: Json, experiment: Json) -> Json:
    upgraded = entry | {"walks": entry["plugin"]["use"] == "edge-walk"}  # no other attack walked then
    if "references" in entry["needs"]:
        own_count = entry.get("references") or entry["plugin"].get("references")
        upgraded["references"] = own_count or experiment["references"]
    return upgraded


def _data(description: Json) -> Json:
    splits = {seed: _split_checks(flat) for seed, flat in description.get("splits", {}).items()}
    return description | {"splits": splits}


def _split_checks(flat: Json) -> Json:
    checks: Json = {}
    if "near_copies" in flat:
        checks["copies"] = {"share": flat["near_copies"], "share_by_chance": flat["near_copies_by_chance"]}
    if "blind_z" in flat:
        checks["blind"] = {key.removeprefix("blind_"): flat[key] for key in flat if key.startswith("blind_")}
    return checks


def results_in_format_3(results: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """The rows of `results.csv`, with each attack's direction and TPR as they are worked out today.

    The older formats read an attack one way up, and never split ties.
    """
    results = results.assign(reason=results["reason"].str.replace(_QUOTED_ERROR, "", regex=True))
    non_members = results["non_members"] if "non_members" in results else results["members"]
    results["non_members"] = non_members.fillna(results["members"])
    # Without the scores, only the advantage bounds what the other direction or a tie may hide.
    stored_high = results.reindex(columns=["tpr_high_1pct"])["tpr_high_1pct"]
    results["tpr_high_either_way"] = np.maximum(stored_high, GATE_FPR + results["advantage"]).clip(0, 1)

    attacks = results[results["status"] != "n/a"].groupby("dataset")["attack"].nunique()
    scores_of_cell = scores.groupby(_CELL).indices
    for index, *cell in results[_CELL].itertuples():
        if tuple(cell) in scores_of_cell:
            own = scores.take(np.asarray(scores_of_cell[tuple(cell)]))
            score = own["score"].to_numpy()
            figures = metrics.figures(score, own["member"].to_numpy(), attacks=int(attacks[cell[0]]))
            for column, value in figures.items():
                if column == "inverted" or column.startswith(("tpr_", "fpr_")):
                    results.loc[index, column] = value
    return results


def rows_in_format_3(rows: pd.DataFrame) -> pd.DataFrame:
    """The older formats named a quartile by its lowest and highest value, each of which is one record's."""
    rows = rows.copy()
    for column in rows.columns[rows.columns.str.startswith("group:")]:
        for _, names in rows.groupby("dataset")[column]:
            rows.loc[names.index, column] = names.replace(_rounded_bands(set(names.dropna()) - {"missing"}))
    return rows


def _rounded_bands(names: set[str]) -> dict[str, str]:
    """The new name of each. Empty unless they are all bands."""
    tops = {name: float(found[1]) for name in names if (found := _EXACT_BAND.fullmatch(name))}
    if not 0 < len(tops) == len(names) <= _MOST_BANDS:
        return {}
    ordered = sorted(names, key=tops.__getitem__)
    renamed = {name: f"band {number} of {len(names)}" for number, name in enumerate(ordered, 1)}
    if len(ordered) > 2:
        # The records were cut at the exact edges, so the rounded ones are only near them.
        edges = rounded_edges(np.array([tops[name] for name in ordered[:-1]]))
        if len(edges) == len(ordered) - 1:
            for name, edge in zip(ordered, edges, strict=False):
                renamed[name] += f", up to about {edge:.12g}"
    return renamed

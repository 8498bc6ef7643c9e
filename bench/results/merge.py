"""Several runs as one comparison, or the reason why that would mislead."""

import copy
from collections.abc import Mapping
from typing import Any

import pandas as pd

from bench.api import InputError
from bench.results.run import Place, Run
from bench.results.section import Section

_CELL = ["dataset", "defense", "attack", "seed"]


def merge(runs: Mapping[str, Run]) -> Run:
    """`runs` go by the names that messages use. Of a cell that several hold, the fullest is kept."""
    sections: dict[str, dict[str, Section]] = {}
    for name, run in runs.items():
        for section in Section.all_of(run):
            sections.setdefault(section.dataset, {})[name] = section
    experiments = {dataset: _joined(parts) for dataset, parts in sections.items()}

    parts = list(runs.values())
    results = pd.concat([_with_origin(run, number) for number, run in enumerate(parts)], ignore_index=True)
    results = results.sort_values("_lacks", kind="stable")
    scored = results[results["status"] == "ok"]
    _check_repeats(scored[scored.duplicated(_CELL, keep=False)], list(runs))
    for (dataset, defense), cells in scored.round(9).groupby(["dataset", "defense"]):
        fits, attacks = cells.groupby("seed")["test_accuracy"], cells.groupby(["seed", "attack"])["auc"]
        if max(fits.nunique().max(), attacks.nunique().max()) > 1:
            experiments[str(dataset)]["remarks"].append(
                f"{defense} is in more than one run, with slightly different figures. Each cell is from the "
                "first run that has it."
            )
    results = results.drop_duplicates(_CELL).sort_index()
    scores = [
        run.scores.merge(results.loc[results["_run"] == number, _CELL], on=_CELL)
        for number, run in enumerate(parts)
    ]
    rows = pd.concat([run.rows for run in parts]).drop_duplicates(["dataset", "seed", "record"])

    def picture(place: Place) -> bytes | None:
        return next(filter(None, (run.picture(place) for run in parts)), None)

    about: dict[str, Any] = _about(parts) | {
        "data": {name: _data(list(found.values())) for name, found in sections.items()}
    }
    about["suite"]["experiments"] = list(experiments.values())
    results = results.drop(columns=["_run", "_lacks"]).reset_index(drop=True)
    merged = Run(results, pd.concat(scores, ignore_index=True), about, rows, picture)
    for section in Section.all_of(merged):
        if section.query_attacks and not section.shared_attacks:
            raise InputError(
                f"cannot merge: on {section.dataset}, no attack met every defense, so none can be ranked. "
                "Run them all against at least one attack in common"
            )
    return merged


def _check_repeats(repeated: pd.DataFrame, names: list[str]) -> None:
    """Like settings can hide other code, and keeping one of the cells could then drop a leak."""
    for (dataset, defense, attack, _), cells in repeated.groupby(_CELL):
        if cells["auc_low"].max() > cells["auc_high"].min():
            aucs = " and ".join(
                f"{auc:.3f} in {names[run]}" for auc, run in zip(cells["auc"], cells["_run"], strict=True)
            )
            raise InputError(
                f"cannot merge: on {dataset}, {attack} against {defense} has AUC {aucs}, so they are not one "
                "method. Give one another `label`"
            )


def _with_origin(run: Run, number: int) -> pd.DataFrame:
    lacks = 2 * (run.results["status"] != "ok") + run.scores.empty
    return run.results.assign(_run=number, _lacks=lacks)


def _joined(parts: Mapping[str, Section]) -> dict[str, Any]:
    (first_name, first), *_ = parts.items()
    joined: dict[str, Any] = copy.deepcopy(first.experiment) | {
        "defenses": [],
        "attacks": [],
        "remarks": [],
        "compare": [],
    }
    seen: dict[tuple[str, str], tuple[str, dict[str, Any]]] = {}
    for name, section in parts.items():
        if difference := _difference(_terms(first), _terms(section)):
            raise InputError(
                f"cannot merge {first_name} and {name}: on {section.dataset} they differ in {difference}, "
                "so their figures do not compare. To show them apart, give one dataset another `label`"
            )
        for kind in ("defenses", "attacks"):
            for label in section.labels(kind):
                entry = _whole_entry(section, kind, label)
                earlier_name, earlier = seen.setdefault((kind, label), (name, entry))
                if earlier is entry:
                    joined[kind].append(entry)
                elif difference := _difference(_method(earlier), _method(entry)):
                    raise InputError(
                        f"cannot merge {earlier_name} and {name}: {label!r} is not the same in both. They "
                        f"differ in {difference}. Give one another `label`"
                    )
        joined["remarks"] += section.experiment.get("remarks", [])
        joined["compare"] += [pair for pair in section.experiment["compare"] if pair not in joined["compare"]]
    return joined | {
        "seeds": list(dict.fromkeys(seed for part in parts.values() for seed in part.experiment["seeds"])),
        "frontier": any(part.shows_frontier for part in parts.values()),
        "profile": " and ".join(dict.fromkeys(part.profile for part in parts.values())),
    }


def _terms(section: Section) -> dict[str, Any]:
    """What makes one contest: the rows, their parts, and what attackers may do."""
    given, canaries = section.experiment, section.experiment["canaries"]
    return {
        "the data's digest": section.data["digest"][:12],
        "canaries": canaries["kind"] if canaries else "none",
        "split": section.data["sizes"] | {key: given["split"][key] for key in ("boundary", "evaluate")},
        "release": given["release"],
        "budget": given["budget"],
    }


def _whole_entry(section: Section, kind: str, label: str) -> dict[str, Any]:
    """With what it takes from its suite, which the merged run no longer has in common."""
    entry, given = section.entry(kind, label), section.experiment
    if kind == "defenses":
        return {"training": given["training"]} | entry | {"model": section.model_of(label)}
    if "references" in entry["needs"]:
        return {"references": entry["plugin"].get("references") or given["references"]} | entry
    return entry


def _method(entry: dict[str, Any]) -> dict[str, Any]:
    method: dict[str, Any] = entry["plugin"] | {
        key: entry[key] for key in ("model", "references", "files", "tune") if key in entry
    }
    if "training" in entry:
        own = {key: value for key, value in method.get("training", {}).items() if value is not None}
        method["training"] = entry["training"] | own
    return method


def _difference(one: Any, other: Any, where: str = "") -> str:
    """The first one. A setting that only a later release has is none."""
    if isinstance(one, dict) and isinstance(other, dict):
        is_settings = "use" in one or where.rpartition(".")[2] in ("", "training", "student")
        keys = [key for key in one | other if (key in one and key in other) or not is_settings]
        inner = (_difference(one.get(key), other.get(key), f"{where}.{key}".lstrip(".")) for key in keys)
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        inner = (_difference(*pair, where) for pair in zip(one, other, strict=True))
    else:
        return "" if one == other else f"{where} ({one} and {other})"
    return next(filter(None, inner), "")


def _data(sections: list[Section]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for section in reversed(sections):
        data |= section.data | {"splits": data.get("splits", {}) | section.data.get("splits", {})}
    return data


def _about(runs: list[Run]) -> dict[str, Any]:
    def told(values: Any) -> str:
        return ", ".join(dict.fromkeys(map(str, values)))

    abouts, plugins = [run.about for run in runs], dict[str, dict[str, Any]]()
    for about in abouts:
        for kind, found in about["plugins"].items():
            plugins[kind] = found | plugins.get(kind, {})
    titles = {about["suite"]["title"] for about in abouts}
    libraries = dict.fromkeys(name for about in abouts for name in about["libraries"])
    kept = ("libraries", "device", "precision", "finished", "revision")
    return {
        "suite": {key: told(about["suite"][key] for about in abouts) for key in ("name", "profile")}
        | {"title": titles.pop() if len(titles) == 1 else f"{len(runs)} runs compared"},
        **({"audit": abouts[0]["audit"]} if all("audit" in about for about in abouts) else {}),
        "plugins": plugins,
        "libraries": {
            name: told(about["libraries"][name] for about in abouts if name in about["libraries"])
            for name in libraries
        },
        **{key: told(about[key] for about in abouts) for key in ("device", "precision")},
        "revision": told(about.get("revision") or "an unknown revision" for about in abouts),
        "finished": max(about["finished"] for about in abouts),
        "networks_trained": sum(about["networks_trained"] for about in abouts),
        "jobs": [job for about in abouts for job in about["jobs"]],
        "merged": [
            part
            for about in abouts
            for part in about.get("merged")
            or [{"suite": about["suite"]["name"]} | {key: about[key] for key in kept if key in about}]
        ],
    }

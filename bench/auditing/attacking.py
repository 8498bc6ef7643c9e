"""Every attack that a case allows, through the same protocol as a run's."""

import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from importlib import resources
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from bench import metrics
from bench.api import Array, Attack, Defense, DefenseContext, InputError, NotApplicable, State
from bench.auditing.case import Case
from bench.protocol.audit import Scores, audit, granted
from bench.protocol.seeds import digest, stream
from bench.protocol.split import Split
from bench.protocol.target import Deployed
from bench.registry import Registry
from bench.registry.blame import explained
from bench.results.revision import revision
from bench.results.run import Run, as_results, named_rows, no_scores
from bench.suite import Entry
from bench.suite.entries import Builder
from bench.suite.nodes import Node, parse_yaml
from bench.verdicts.blind import blind_check
from bench.verdicts.family import ranked

DATASET = "audit"
_FOLDS, _MOST_KNOWN = 3, 750


def shipped(key: str) -> Node:
    source = resources.files("bench.suites").joinpath("_audit.yaml").read_bytes()
    return parse_yaml(source, "_audit.yaml").mapping("the file")[key]


class _Answered(Defense):
    """A model that has already answered. A record's input is its position."""

    def fit(self, ctx: DefenseContext) -> State:
        raise NotApplicable("it is already fitted")

    def probs(self, state: State, x: Array) -> Array:
        return np.asarray(state["probs"][x[:, 0].astype(np.int64)])


def run_case(case: Case) -> Run:
    started, registry = time.perf_counter(), Registry.discover()
    listed, builder = shipped("attacks").mapping("attacks"), Builder(registry, {})
    kinds = [case.form, *["references"] * bool(case.reruns)]
    entries: list[Entry[Attack]] = [
        entry for kind in kinds for entry in builder.entries("attack", listed[kind])
    ]
    split, probs = _as_split(case)
    target, rows, scores = Deployed(_Answered(), {"probs": probs}, split.spec), [], []
    utility = _utility(case, probs) | {"profile": "audit", "train_rows": int(case.member.sum())}
    for entry in entries:
        names = {"dataset": DATASET, "defense": case.name, "attack": entry.label, "seed": 0}
        try:
            found = _scores(entry.plugin, target, split, case)
        except NotApplicable as reason:
            rows.append(names | utility | {"status": "n/a", "reason": str(reason)})
        except Exception as error:
            rows.append(names | utility | {"status": "failed", "reason": explained(error)})
        else:
            figures = metrics.figures(found.score, found.member, attacks=len(entries))
            counts = {"queries": found.queries, "non_members": int((~found.member).sum())}
            rows.append(names | utility | figures | counts | {"status": "ok", "reason": ""})
            scores.append(
                pd.DataFrame(names | {"record": found.record, "member": found.member, "score": found.score})
            )
    labels = np.array(case.classes, dtype=object)[case.y] if case.classes else None
    about = _about(case, entries, registry) | {"seconds": time.perf_counter() - started}
    scored = pd.concat(scores, ignore_index=True) if scores else no_scores()
    return Run(
        as_results(rows), scored, about, named_rows(DATASET, 0, case.record, case.ids, labels, case.groups)
    )


def _as_split(case: Case) -> tuple[Split, Array]:
    y, probs = case.y, case.answers
    if case.form == "predictions":
        probs = np.equal.outer(case.answers, np.arange(len(case.classes)))
    elif case.form == "losses":  # as the log-odds of a made-up class, on a scale that cannot saturate
        odds = np.exp(-np.arcsinh(case.answers).clip(-90, 90))
        y, probs = np.zeros_like(y), np.column_stack([odds, np.ones_like(odds)]) / (1 + odds[:, None])
    positions, none = np.arange(len(y)), np.arange(0)
    candidates = stream("audit order").permutation(positions)
    x = positions[:, None].astype(np.float32)
    return Split(
        x, y, probs.shape[1], case.record, positions[case.member], none, none, none, candidates, none
    ), probs


def _utility(case: Case, probs: Array) -> dict[str, Any]:
    if case.form == "losses":
        return {}
    right = probs.argmax(axis=1) == case.y
    inside, outside = float(right[case.member].mean()), float(right[~case.member].mean())
    baseline = np.bincount(case.y[~case.member]).max() / (~case.member).sum()
    figures = {"test_accuracy": outside, "member_accuracy": inside, "generalization_gap": inside - outside}
    return figures | {"baseline_accuracy": float(baseline)}


def _scores(attack: Attack, target: Deployed, split: Split, case: Case) -> Scores:
    rng, needs = stream("audit", type(attack).__name__), granted(attack)
    if "references" in needs:
        if isinstance(case.reruns, str):
            raise (InputError if case.reruns_broke else NotApplicable)(case.reruns)
        covered = np.concatenate([rerun.trained_on for rerun in case.reruns[:2]])
        split = replace(split, candidates=split.candidates[np.isin(split.candidates, covered)])
        references = [
            (replace(target, state={"probs": rerun.probs}), replace(split, train=rerun.trained_on))
            for rerun in case.reruns
        ]
        return audit(attack, target, split, rng, references)
    if "known" not in needs:
        return audit(attack, target, split, rng)
    parts = [audit(attack, target, fold, rng) for fold in _folds(split)]
    # Each fold has a scale of its own, so only their ranks can be pooled.
    columns = zip(*((part.record, part.member, ranked(part.score)) for part in parts), strict=True)
    record, member, score = map(np.concatenate, columns)
    return Scores(record, member, score, sum(part.queries for part in parts))


def _folds(split: Split) -> Iterator[Split]:
    """Each fold learns from the next alone. Two that learned from each other would err together."""
    member = split.is_member(split.candidates)
    if min(member.sum(), (~member).sum()) < _FOLDS**2:
        raise NotApplicable(f"it needs {_FOLDS**2} records on each side to learn from")
    fold = np.where(member, member.cumsum(), (~member).cumsum()) % _FOLDS
    for index in range(_FOLDS):
        known = split.balanced(split.candidates[fold == (index + 1) % _FOLDS], _MOST_KNOWN)
        yield replace(split, candidates=split.candidates[fold == index], known=known)


def _about(case: Case, entries: list[Entry[Attack]], registry: Registry) -> dict[str, Any]:
    members, others = int(case.member.sum()), int((~case.member).sum())
    blind = [pd.get_dummies(values).to_numpy(np.float32) for values in case.groups.values()]
    features = np.hstack([np.zeros((len(case.y), 0)), *blind]) if case.features is None else case.features
    checks = case.facts.get("checks", {}) | blind_check(features, case.y, case.member)
    plain = {"note": "", "series": case.name, "point": {}, "needs": [], "plugin": {"use": case.name}}
    experiment = {
        "name": DATASET,
        "model": {"use": case.name},
        "training": {},
        "split": {"boundary": "given", "evaluate": "candidates"},
        "references": 0 if isinstance(case.reruns, str) else len(case.reruns),
        "release": "labels" if case.form == "predictions" else "probs",
        **{"budget": None, "canaries": None, "on_canaries": False, "seeds": [0], "compare": []},
        "remarks": case.remarks,
        "defenses": [plain | {"label": case.name}],
        "attacks": [
            entry.described(registry, granted(entry.plugin)) | {"adaptive": False} for entry in entries
        ],
    }
    data = {key: value for key, value in case.facts.items() if key != "checks"} | {
        "digest": digest(case.member, case.y, case.record),
        "classes": len(case.classes),
        "repeats_dropped": 0,
        "sizes": {"train": members, "candidates": members, "non_members": others},
        "splits": {"0": checks},
    }
    return {
        "suite": {
            "name": "audit",
            "title": f"Audit of {case.name}",
            "profile": "audit",
            "experiments": [experiment],
        },
        "audit": {"next": case.next_step},
        "data": {DATASET: data},
        "plugins": {},
        "revision": revision(),
        "libraries": {name: version(name) for name in ("memberbench", "numpy", "pandas", "scikit-learn")},
        **{"device": "cpu", "precision": "", "networks_trained": 0, "jobs": []},
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
    }

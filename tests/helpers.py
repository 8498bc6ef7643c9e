"""What several test files share."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from bench import metrics
from bench.results.manifest import (
    AttackEntry,
    DataDescription,
    DefenseEntry,
    ExperimentEntry,
    Manifest,
    Sizes,
    SplitRule,
    SuiteDescription,
)
from bench.results.run import Run, as_results, named_rows
from bench.verdicts import JudgedRun
from bench.verdicts.gate import Limit, apply_gate

ROOT = Path(__file__).parents[1]
NEEDS_A_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
MARGIN = (ROOT / "examples/margin/memberbench_margin.py").read_text()
SEVERAL = """
defenses:
  - none
  - {use: miashield, oracle: ese, shards: 3, training: {epochs: 2}, label: exact}
  - {use: ensemble, shards: 3, training: {epochs: 2}, label: plain}
  - {use: memguard, classifier_epochs: 1}
attacks: [threshold, {use: noise, copies: 2}]
"""


OFFERED_ATTACKS = {}
OFFERED_DEFENSES = {}


def plugins_with(*attacks):
    """For `plugins=`: a file that offers these classes, each under its name in lower case."""
    OFFERED_ATTACKS.clear()
    OFFERED_ATTACKS.update({attack.__name__.lower(): attack for attack in attacks})
    Path("offered.py").write_text(
        "import bench, helpers\n\n@bench.hookimpl\ndef bench_attacks():\n    return helpers.OFFERED_ATTACKS\n"
    )
    return ["offered.py"] if attacks else []


def jobs_run(finished):
    return sorted(job["job"] for job in finished.about["jobs"])


def spy_on_training(ctx):
    """Every set of rows that the defense trains a network on, by name."""
    seen, real = {}, ctx.train_each
    ctx.train_each = lambda parts, **options: seen.update(parts) or real(parts, **options)
    return seen


def contents(x):
    return {row.tobytes() for row in x}


_BRIEF = {"training": {"epochs": 3, "min_steps": 0}}
SMALL_DEFENSES = {
    name: {"use": name} | _BRIEF | parameters
    for name, parameters in {
        "none": {},
        "ensemble": {"shards": 2},
        "miashield": {"shards": 2},
        "miashield-coe": {
            "use": "miashield",
            "shards": 3,
            "oracle": {"use": "coe", "oracles": ["ese", "ase", {"use": "cbe", "trees": 3}, "mce"]},
        },
        "dp-sgd": {"accountant": "rdp"},
        "pate": {"teachers": 2, "student": {"min_steps": 5}},
        "memguard": {"classifier_epochs": 20},
        "stacking": {"trees": 3},
        "mmd-mixup": {},
        "miashield-distilled": {"student": {"epochs": 2}},
        "miashield-noisy": {"shards": 2},
        "mist": {},
        "subsample": {},
        "selena": {"models": 3, "withheld": 1},
        "relaxloss": {},
        "hamp": {},
    }.items()
}


def blobs(count, separation=0.35, seed=0):
    """Four overlapping classes in 30 columns."""
    rng, centres = np.random.default_rng(seed), np.random.default_rng(99).normal(size=(4, 30)) * separation
    y = rng.integers(4, size=count)
    return (centres[y] + rng.normal(size=(count, 30))).astype("f4"), y


@dataclass
class Visits:
    x: np.ndarray
    y: np.ndarray
    person: np.ndarray

    def side(self, rows):
        return self.x[rows], self.y[rows]


def visits(row_counts, seed=0, columns=8):
    """Rows that resemble their own person's, with labels that a person tends to repeat."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(len(row_counts)), row_counts)
    centre, proneness = rng.normal(size=(len(row_counts), columns)), rng.normal(size=len(row_counts))
    x = (0.7 * centre[person] + rng.normal(size=(len(person), columns))).astype("f4")
    return Visits(x, (x[:, 0] + proneness[person] / 2 + rng.logistic(size=len(x)) > 0).astype(int), person)


def mixed_table(count):
    """A DataFrame with a number, a gap, a category and a date, and its labels. It draws nothing at random."""
    row = np.arange(count)
    frame = pd.DataFrame(
        {
            "age": np.where(row % 11, 20 + row * 7 % 50, np.nan),
            "town": np.array(["Oslo", "Lima", "Pune"])[row % 3],
            "seen": pd.to_datetime(18_000 + row * 13 % 400, unit="D"),
        }
    )
    return frame, np.where((frame.age > 45) ^ (row % 3 == 0), "ill", "well")


def made_up_manifest(defenses, attacks, dataset="data", profile="quick", boundary="pooled", **data):
    """An attack whose name starts with `ref` has references, and `probe` is adaptive. `confirm` confirms."""
    attack_entries = [
        AttackEntry(
            label=name,
            plugin={"use": name},
            needs=["references"] if name.startswith(("ref", "confirm")) else [],
            adaptive=name.startswith(("probe", "walk")),
            walks=name.startswith("walk"),
            confirms=name.startswith("confirm"),
        )
        for name in attacks
    ]
    experiment = ExperimentEntry(
        name=dataset,
        profile=profile,
        split=SplitRule(boundary=boundary),
        defenses=[
            DefenseEntry(label=name, plugin={"use": name}, has_oracle=name == "shield") for name in defenses
        ],
        attacks=attack_entries,
    )
    described = {"digest": "", "classes": 2, "sizes": Sizes(train=1500, candidates=1500)} | data
    return Manifest(
        suite=SuiteDescription(name="made-up", title="Made up", profile=profile, experiments=[experiment]),
        libraries={"memberbench": "0"},
        data={dataset: DataDescription(**described)},
    )


def made_up_run(
    scores, member, labels=None, accuracy=0.9, seeds=(0,), defense="d", boundary="pooled", data=None, **facts
):
    """A run of one defense, from each attack's scores, the same for every seed."""
    record = np.arange(len(member))
    classes = 2 if labels is None else int(labels.max()) + 1
    cells = [
        {"dataset": "data", "defense": defense, "attack": attack, "seed": seed}
        for attack in scores
        for seed in seeds
    ]
    results = pd.DataFrame(
        [cell | metrics.figures(scores[cell["attack"]], member, attacks=len(scores)) for cell in cells]
    ).assign(
        status="ok",
        reason="",
        test_accuracy=accuracy,
        baseline_accuracy=1 / classes,
        test_ranking_z=50 * (accuracy - 1 / classes),
        **facts,
    )
    scored = [
        pd.DataFrame(
            cell | {"record": record, "member": member, "score": scores[cell["attack"]], "target": 0}
        )
        for cell in cells
    ]
    names = np.zeros_like(record) if labels is None else labels
    rows = pd.concat(named_rows("data", seed, record, None, names, {}) for seed in seeds)
    manifest = made_up_manifest([defense], scores, boundary=boundary, classes=classes, **(data or {}))
    return Run(as_results(results), pd.concat(scored, ignore_index=True), manifest, rows)


def noisy_trainings(gaps, rng, seeds=3, pairs=(("a", "b"),), accuracies=None, each=500):
    """A run in which every training's leak and accuracy stray from its recipe's, further than its records do.

    `gaps` has each defense's distance between members' and non-members' scores.
    """
    member, attacks = np.arange(2 * each) % 2 == 0, ("threshold", "reference")
    results, scores = [], []
    for seed in range(seeds):
        ease = rng.normal(size=2 * each)
        for defense, gap in gaps.items():
            leak = gap + rng.normal(scale=0.15)
            accuracy = (accuracies or {}).get(defense, 0.9) + rng.normal(scale=0.03)
            for attack in attacks:
                cell = {"dataset": "data", "defense": defense, "attack": attack, "seed": seed}
                score = ease + rng.normal(scale=0.3, size=2 * each) + leak * member
                results.append(cell | metrics.figures(score, member) | {"test_accuracy": accuracy})
                scores.append(
                    pd.DataFrame(
                        cell | {"record": range(2 * each), "member": member, "score": score, "target": 0}
                    )
                )
    manifest = made_up_manifest(gaps, attacks)
    changes = {"compare": [list(pair) for pair in pairs], "seeds": list(range(seeds))}
    manifest.suite.experiments[0] = manifest.suite.experiments[0].model_copy(update=changes)
    results = pd.DataFrame(results).assign(status="ok", reason="", baseline_accuracy=0.5)
    return Run(as_results(results), pd.concat(scores, ignore_index=True), manifest)


def verdict_of(run):
    (verdict,) = JudgedRun(run).datasets[0].verdicts.values()
    return verdict


def gate_of(run, max_tpr, accept=()):
    return apply_gate(JudgedRun(run), Limit.checked(max_tpr, accept)).status

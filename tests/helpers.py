"""What several test files share."""

from pathlib import Path

import numpy as np
import pandas as pd

from bench import metrics
from bench.results.run import Run
from bench.verdicts import Findings

ROOT = Path(__file__).parents[1]
MARGIN = (ROOT / "examples/margin/memberbench_margin.py").read_text()
SEVERAL = """
defenses:
  - none
  - {use: miashield, oracle: ese, shards: 3, training: {epochs: 2}, label: exact}
  - {use: ensemble, shards: 3, training: {epochs: 2}, label: plain}
  - {use: memguard, classifier_epochs: 1}
attacks: [threshold, {use: noise, copies: 2}]
"""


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


def made_up_run(scores, member, labels=None, accuracy=0.9, seeds=(0,), **facts):
    """A run of the one defense `d`, from each attack's scores, the same for every seed."""
    record, classes = np.arange(len(member)), 2 if labels is None else int(labels.max()) + 1
    cells = [
        {"dataset": "data", "defense": "d", "attack": attack, "seed": seed}
        for attack in scores
        for seed in seeds
    ]
    results = pd.DataFrame(
        [cell | metrics.figures(scores[cell["attack"]], member, attacks=len(scores)) for cell in cells]
    ).assign(status="ok", reason="", test_accuracy=accuracy, baseline_accuracy=1 / classes, **facts)
    results = results.reindex(columns=list(dict.fromkeys([*results, "tpr_at_1pct_fpr"])))
    scored = [
        pd.DataFrame(cell | {"record": record, "member": member, "score": scores[cell["attack"]]})
        for cell in cells
    ]
    names = {
        "record": record,
        "id": record.astype(str),
        "label": "0" if labels is None else labels.astype(str),
    }
    rows = pd.concat(pd.DataFrame({"dataset": "data", "seed": seed} | names) for seed in seeds)
    experiment = {
        "name": "data",
        "split": {"boundary": "pooled"},
        "defenses": [{"label": "d"}],
        "attacks": [{"label": attack} for attack in scores],
    }
    data = {"classes": classes, "sizes": {"candidates": int((~member).sum()), "known": 0}}
    about = {"suite": {"experiments": [experiment]}, "data": {"data": data}}
    return Run(results, pd.concat(scored, ignore_index=True), about, rows)


def verdict_of(run):
    return Findings(run).sections[0].verdicts["d"]

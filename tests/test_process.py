"""An audit repeats exactly, and it or a run leaves the caller's process as it found it."""

import csv
import os
import random
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.tree import ExtraTreeClassifier

import bench
from bench.api import Attack
from helpers import blobs, plugins_with

X, Y = blobs(400)
SIDES = (X[:200], Y[:200] % 2), (X[200:], Y[200:] % 2)
SUITE = {
    "datasets": [{"use": "table", "path": "rows.csv", "label_column": "label"}],
    "model": {"use": "sklearn", "estimator": "LogisticRegression"},
    "defenses": ["none"],
    "attacks": ["threshold"],
}


class Dice(Attack):
    needs = {"signal"}

    def score(self, target, candidates, ctx):
        count = len(candidates)
        return np.random.rand(count) + torch.rand(count).numpy() + [random.random() for _ in range(count)]


def scores(model, attacks, **options):
    bench.audit(model, *SIDES, attacks=attacks, plugins=plugins_with(Dice), progress=False, **options).save(
        "out"
    )
    return pd.read_parquet("out/scores.parquet").score.to_numpy()


def state_of_the_process():
    generators = [random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()]
    return [list(warnings.filters), csv.field_size_limit(), dict(os.environ), generators]


def unseeded_tree(x, y, seed):
    return ExtraTreeClassifier(min_samples_leaf=4).fit(x, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("source", ["a plugin", "liblinear", "train"])
def test_an_audit_repeats_whatever_draws_from_a_shared_generator(source):
    model = LogisticRegression(solver="liblinear", dual=True, C=10, random_state=0).fit(*SIDES[0])
    attacks = ["dice"] if source == "a plugin" else ["lira"]
    found = []
    for seed in (1, 2):
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)
        found.append(scores(model, attacks, train=unseeded_tree if source == "train" else None))
    np.testing.assert_array_equal(*found)
    assert len(np.unique(found[0])) > 100


def test_audits_in_threads_leave_the_process_as_it_was():
    model = LogisticRegression().fit(*SIDES[0])
    before = state_of_the_process()
    with ThreadPoolExecutor(2) as pool:
        options = {"attacks": ["logistic", "dice"], "plugins": plugins_with(Dice), "progress": False}
        list(pool.map(lambda _: bench.audit(model, *SIDES, **options), range(4)))
    assert state_of_the_process() == before


def test_a_run_with_workers_leaves_the_process_as_it_was():
    pd.DataFrame(X).add_prefix("x").assign(label=Y).to_csv("rows.csv", index=False)
    before = state_of_the_process()
    bench.run(SUITE, workers=2, progress=False)
    assert state_of_the_process() == before


def test_a_script_with_workers_and_no_main_guard_is_told_so():
    pd.DataFrame(X).add_prefix("x").assign(label=Y).to_csv("rows.csv", index=False)
    Path("script.py").write_text(f"import bench\nbench.run({SUITE}, workers=2, progress=False)\n")
    finished = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=False)
    assert finished.returncode == 1
    assert "__main__" in finished.stderr.splitlines()[-1]
    assert finished.stderr.count("Traceback") == 1

"""The default audit on large, wide and many-classed tables, and its pilots beside an audit in full."""

import json
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from test_audit_references import adult_sides, convolutional, forest, network, xgboost

import bench
from bench.plugins.datasets.public_tables import Adult, Banking77
from bench.store.folders import data_folder

DATA = data_folder(None)  # before the tests' fixtures hide it
IN_A_PROCESS_OF_ITS_OWN = """
import json, re, sys, time, numpy as np, bench
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
rows, columns, classes = map(int, sys.argv[1:])
rng = np.random.default_rng(1)
x = rng.standard_normal((rows, columns), dtype="f4")
y = (x[:, 0] * x[:, 1] + x[:, 2] + rng.logistic(size=rows) > 1).astype(int)
model = LGBMClassifier(verbose=-1) if rows > columns else LogisticRegression()
if classes > 2:
    y = rng.integers(classes, size=rows)
    x, model = np.exp(x + rng.normal(size=(classes, columns))[y]), MultinomialNB()
members = rows * 4 // 5
started = time.perf_counter()
model.fit(x[:members], y[:members]).predict_proba(x)
one_reference = time.perf_counter() - started
started = time.perf_counter()
audit = bench.audit(model, (x[:members], y[:members]), (x[members:], y[members:]), progress=False)
assert audit.verdict and not (audit.results.status == "failed").any()
seconds = time.perf_counter() - started
peak = int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]) * 1024 / 1e9
print(json.dumps([seconds, one_reference * int(audit.panel.models[0]), peak]))
"""

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(autouse=True)
def only_when_timing(timing):
    if not timing:
        pytest.skip("it needs real data, or runs for minutes")


def timed_audit(model, members, others, **options):
    started = time.perf_counter()
    row = bench.audit(model, members, others, progress=False, **options).verdicts.iloc[0]
    seconds = time.perf_counter() - started
    return row, f"{row.attack}, AUC {row.auc:.3f}, TPR {row.tpr_at_1pct_fpr:.1%}, {seconds:.1f} s"


def test_lightgbm_on_adult(say):
    from lightgbm import LGBMClassifier

    rows = Adult().load(DATA).train
    rows = rows[np.random.default_rng(1).permutation(len(rows))[:25_000]]
    members, others = ((part.x, part.y) for part in (rows[:20_000], rows[20_000:]))
    row, figures = timed_audit(LGBMClassifier(verbose=-1).fit(*members), members, others)
    say(f"LightGBM on 20,000 + 5,000 rows: {figures}")
    assert row.verdict == "leaks"


def test_a_linear_classifier_of_texts(say):
    (file,) = DATA.glob("banking77-train.csv*")
    table = pd.read_csv(file).sample(4000, random_state=1)
    members, others = ((part.text.tolist(), part.category) for part in (table[:2000], table[2000:]))
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(*members)
    row, figures = timed_audit(model, members, others)
    say(f"A linear classifier of 4,000 texts: {figures}")
    assert row.verdict == "leaks"


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("rows", [1000, 40_000])
def test_lightgbm_behind_a_function(rows, class_weight, say):
    from lightgbm import LGBMClassifier

    rng = np.random.default_rng(2)
    x = rng.standard_normal((rows, 25))
    y = (x[:, 0] * x[:, 1] + x[:, 2] + rng.logistic(size=rows) > 2).astype(int)
    members, others = zip(np.split(x, 2), np.split(y, 2), strict=True)
    model = LGBMClassifier(class_weight=class_weight, verbose=-1).fit(*members)
    row, figures = timed_audit(lambda x: model.predict_proba(x), members, others)
    say(f"Stand-ins on {rows:,} rows, with class_weight={class_weight}: {figures}")
    assert row.verdict == "leaks"


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's count of peak memory")
@pytest.mark.parametrize(
    ("rows", "columns", "classes"),
    [
        (200_000, 30, 2),
        (1_000_000, 30, 2),
        (1000, 5000, 2),
        (1000, 20_000, 2),
        (8000, 20, 500),
        (8000, 20, 2000),
    ],
)
def test_time_and_memory(rows, columns, classes, say):
    command = [sys.executable, "-c", IN_A_PROCESS_OF_ITS_OWN, str(rows), str(columns), str(classes)]
    seconds, of_references, peak = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    say(
        f"{rows:,} rows, {columns:,} columns, {classes:,} classes: {seconds:.0f} s, where training its "
        f"references and asking each once takes {of_references:.0f} s; {peak:.2f} GB"
    )
    assert seconds > 0 < peak


def beside_the_full_audit(name, model, members, others, say, **options):
    piloted, figures = timed_audit(model, members, others, **options)
    in_full, figures_in_full = timed_audit(model, members, others, in_full=True, **options)
    say(f"{name}: {figures}; in full {figures_in_full}")
    assert piloted.auc > in_full.auc - 0.005


@pytest.mark.parametrize("train", [forest, xgboost, network])
def test_pilots_with_stand_ins(train, say):
    members, others = adult_sides(1, 2000)
    model = train(*members, 0)
    beside_the_full_audit(train.__name__, lambda x: model.predict_proba(x), members, others, say)


def test_pilots_on_a_module(fashion, say):
    x = torch.tensor(fashion.x[:3000]).permute(0, 3, 1, 2) / 255
    y = torch.tensor(fashion.y[:3000]).long()
    members, others = (x[:1500], y[:1500]), (x[1500:], y[1500:])
    beside_the_full_audit("convolutional", convolutional(*members, 0), members, others, say)


@pytest.mark.parametrize("defense", ["memguard", "hamp", "miashield"])
def test_pilots_on_a_defense(defense, say):
    rows = Banking77().load(DATA).train
    rows = rows[rows.y < 20]
    rows = rows[np.random.default_rng(1).permutation(len(rows))]
    members, others, spare = ((part.x, part.y) for part in (rows[:800], rows[800:1600], rows[1600:2000]))
    model = bench.fit(defense, *members, spare=spare, seed=0)
    beside_the_full_audit(defense, model, members, others, say, references=4)

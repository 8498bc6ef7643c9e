"""Repairs on Adult: their cost in ROC AUC and in time, and their leak by an independent measure."""

import time

import numpy as np
import pandas as pd
import pytest
import torch
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch import nn

import bench
from bench.plugins.datasets.fashion_sample import FashionSample
from bench.plugins.datasets.public_tables import Adult
from bench.store.folders import data_folder
from helpers import visits

DATA = data_folder(None)  # before the tests' fixtures hide it
LEARNERS = {
    "forest": lambda: RandomForestClassifier(random_state=0),
    "xgboost": lambda: pytest.importorskip("xgboost").XGBClassifier(),
    "lightgbm": lambda: LGBMClassifier(verbose=-1),
    "network": lambda: make_pipeline(StandardScaler(), MLPClassifier((64,), random_state=0)),
}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def adult(timing):
    """Gives a draw's 4,000 members, 1,000 non-members and 10,000 fresh rows."""
    if not timing:
        pytest.skip("it needs Adult")
    rows = Adult().load(DATA).train

    def draw(number):
        order = np.random.default_rng(number).permutation(len(rows))
        return [(rows.x[part], rows.y[part]) for part in np.split(order[:15_000], [4000, 5000])]

    return draw


def repaired(learner, members, others):
    audit = bench.audit(learner.fit(*members), members, others, progress=False)
    started = time.perf_counter()
    return audit.repair("5%"), time.perf_counter() - started


def roc_auc(model, rows):
    return roc_auc_score(rows[1], model.predict_proba(rows[0])[:, 1])


def independent_tprs(model, members, others, models=40):
    """Overall and in each class, at 1% FPR: online LiRA on fresh clones, with none of the product's code."""
    x, y = (np.concatenate(parts) for parts in zip(members, others, strict=True))
    rng = np.random.default_rng(77)
    inside = np.concatenate(
        [rng.permutation(len(x)) % 5 != np.arange(5)[:, None] for _ in range(models // 5)]
    )
    signals = []
    for rows in inside:
        seeds = {
            name: int(rng.integers(2**31)) for name in model.get_params() if name.endswith("random_state")
        }
        probs = clone(model).set_params(**seeds).fit(x[rows], y[rows]).predict_proba(x)
        of_the_truth = probs[np.arange(len(x)), y].astype(float).clip(1e-6, 1 - 1e-6)
        signals.append(np.log(of_the_truth / (1 - of_the_truth)))
    signals = np.array(signals)
    scores = []
    for target, signal in enumerate(signals):
        others = np.arange(models) // 5 != target // 5
        sides = [inside[others], ~inside[others]]
        mean_in, mean_out = (signals[others].mean(axis=0, where=side) for side in sides)
        variance = ((signals[others] - np.where(sides[0], mean_in, mean_out)) ** 2).mean(axis=0) + 1e-9
        scores.append(((signal - mean_out) ** 2 - (signal - mean_in) ** 2) / variance)

    def tpr(records):
        fprs, tprs, _ = roc_curve(inside[:, records].ravel(), np.array(scores)[:, records].ravel())
        return np.interp(0.01, fprs, tprs)

    return [tpr(records) for records in (y >= 0, y == 0, y == 1)]


@pytest.mark.parametrize("name", LEARNERS)
def test_a_default_model_is_repaired_at_little_cost(name, adult, say):
    members, others, fresh = adult(0)
    model = LEARNERS[name]()
    repair, seconds = repaired(model, members, others)
    before, after = (max(independent_tprs(each, members, others)) for each in (model, repair.model))
    say(
        f"{name}: {repair.settings} in {seconds:.0f} s. ROC AUC {roc_auc(model, fresh):.3f} to "
        f"{roc_auc(repair.model, fresh):.3f}, and the worst class's TPR {before:.1%} to {after:.1%}"
    )
    assert before > 0.05  # so the measurement can see a leak
    assert roc_auc(repair.model, fresh) > roc_auc(model, fresh) - 0.01


def test_the_fixed_rule_of_sacro_ml_for_forests(adult, say):
    members, others, fresh = adult(0)
    model = RandomForestClassifier(min_samples_leaf=5, random_state=0).fit(*members)
    worst = max(independent_tprs(model, members, others))
    say(f"Leaves of five: ROC AUC {roc_auc(model, fresh):.3f}, and the worst class's TPR {worst:.1%}")
    assert worst > 0.01


def test_beside_one_audit_of_a_forest_by_sacro_ml(adult, say):
    members, others, _ = adult(0)
    lira, target = (
        pytest.importorskip(f"sacroml.attacks.{name}") for name in ("likelihood_attack", "target")
    )
    repair, seconds = repaired(LEARNERS["xgboost"](), members, others)
    forest = LEARNERS["forest"]().fit(*members)
    given = target.Target(
        model=forest, X_train=members[0], y_train=members[1], X_test=others[0], y_test=others[1]
    )
    started = time.perf_counter()
    lira.LIRAAttack(output_dir="sacro", write_report=False).attack(given)
    say(f"Repairing XGBoost: {seconds:.0f} s. SACRO-ML on a forest: {time.perf_counter() - started:.0f} s")
    assert repair.model is not None


def test_at_most_one_of_twenty_repairs_is_above_the_limit(adult, say):
    worst = []
    for draw in range(1, 21):
        members, others, _ = adult(draw)
        repair, _ = repaired(LEARNERS[["xgboost", "lightgbm"][draw % 2]](), members, others)
        worst.append(max(independent_tprs(repair.model, members, others)))
    say(f"The worst class's TPR in 20 repairs: {', '.join(f'{tpr:.1%}' for tpr in sorted(worst))}")
    assert sum(tpr > 0.05 for tpr in worst) <= 1


def a_pipeline_on_1000_rows():
    table = pd.read_csv(DATA / "adult.data.gz", header=None).sample(1250, random_state=0).add_prefix("c")
    x, y = table.drop(columns="c14"), table["c14"]
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), list(x.select_dtypes(exclude="number"))),
        remainder="passthrough",
    )
    model = make_pipeline(encoder, RandomForestClassifier(30, random_state=0)).fit(x[:1000], y[:1000])
    return bench.audit(model, (x[:1000], y[:1000]), (x[1000:], y[1000:]), progress=False), None


def a_regressor():
    rows = Adult().load(DATA).train[:3000]
    x, age = rows.x[:, 1:], rows.x[:, 0]
    model = pytest.importorskip("catboost").CatBoostRegressor(300, verbose=0, allow_writing_files=False)
    return bench.audit(
        model.fit(x[:2000], age[:2000]), (x[:2000], age[:2000]), (x[2000:], age[2000:]), progress=False
    ), None


def a_table_with_persons():
    table = visits(np.full(1500, 4))
    is_member = table.person < 1000
    model = LGBMClassifier(verbose=-1).fit(*table.side(is_member))
    persons = (table.person[is_member], table.person[~is_member])
    return bench.audit(
        model, table.side(is_member), table.side(~is_member), persons=persons, progress=False
    ), None


def texts_with_reference_numbers():
    table = pd.read_csv(DATA / "banking77-train.csv.gz").sample(2400, random_state=0)
    numbers = np.random.default_rng(0).integers(10**7, 10**8, len(table))
    x = [f"{text} Ref {number}" for text, number in zip(table["text"], numbers, strict=True)]
    y = table["category"].str.contains("card").to_numpy()
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10)).fit(x[:1200], y[:1200])
    return bench.audit(model, (x[:1200], y[:1200]), (x[1200:], y[1200:]), progress=False), None


def a_torch_image_model():
    rows = FashionSample().load(DATA).train[:3000]
    x, y = torch.from_numpy(rows.x).permute(0, 3, 1, 2) / 255, torch.from_numpy(rows.y).long()

    def train(x, y, seed, epochs=40):
        torch.manual_seed(seed)
        network = nn.Sequential(nn.Conv2d(1, 16, 4, 4), nn.ReLU(), nn.Flatten(), nn.Linear(784, 10))
        optimizer = torch.optim.Adam(network.parameters(), 0.005)
        for _ in range(epochs):
            for batch in torch.randperm(len(x)).split(64):
                optimizer.zero_grad()
                nn.functional.cross_entropy(network(x[batch]), y[batch]).backward()
                optimizer.step()
        return network

    members = (x[:1500], y[:1500])
    audit = bench.audit(train(*members, 0), members, (x[1500:], y[1500:]), train=train, progress=False)
    return audit, {"epochs": [8, 4, 2, 1]}


@pytest.mark.parametrize(
    "case",
    [
        a_pipeline_on_1000_rows,
        a_regressor,
        a_table_with_persons,
        texts_with_reference_numbers,
        a_torch_image_model,
    ],
)
def test_other_kinds_are_repaired(case, adult, say):
    audit, settings = case()
    started = time.perf_counter()
    repair = audit.repair("5%", settings)
    say(f"{case.__name__}, in {time.perf_counter() - started:.0f} s:\n{repair}")
    assert audit.gate("5%") != 0
    assert repair.audit.gate("5%") == 0
    assert "defense" not in repair.settings

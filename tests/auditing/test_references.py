"""Which references an audit gets, and whether it notices poor ones."""

import copy
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import bench
from bench.api import Attack
from bench.auditing.live import families
from helpers import plugins_with

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y = make_classification(2400, 8, n_informative=6, weights=[0.7], flip_y=0.2, random_state=0)
SIDES = (X[:800], Y[:800]), (X[800:1600], Y[800:1600])


def audit(model, sides=SIDES, **options):
    options = {"references": 4, "attacks": ["threshold", "calibrated"], "progress": False} | options
    return bench.audit(model, *sides, **options)


def behind_a_function(model):
    """Its bound method would still get clones."""
    return lambda x: model.predict_proba(x)


def calibrated_auc(found):
    return found.results.auc[1]


def forest(x, y, seed):
    return RandomForestClassifier(30, max_depth=6, random_state=seed).fit(x, y)


def weighted(x, y, seed):
    booster = HistGradientBoostingClassifier(max_iter=20, max_leaf_nodes=15, early_stopping=False)
    return booster.fit(x, y, sample_weight=np.where(y == 1, 5, 1))


def in_a_loop(x, y, seed):
    network = MLPClassifier((64,), learning_rate_init=0.01, max_iter=1, warm_start=True, random_state=seed)
    for _ in range(100):
        network.fit(x, y)
    return network


def test_a_forest_behind_a_function_fails_the_gate_as_it_does_as_an_estimator():
    model = RandomForestClassifier(max_depth=6, random_state=0).fit(*SIDES[0])
    with_clones, with_stand_ins = audit(model), audit(behind_a_function(model))
    assert with_clones.cautions == with_stand_ins.cautions == []
    assert calibrated_auc(with_stand_ins) > calibrated_auc(with_clones) - 0.03
    assert calibrated_auc(with_stand_ins) > with_stand_ins.results.auc[0] + 0.08
    assert with_stand_ins.gate(0.03) == with_clones.gate(0.03) == 3


@pytest.mark.parametrize(
    ("learner", "leaf"), [(RandomForestClassifier, 2), (RandomForestClassifier, 5), (ExtraTreesClassifier, 5)]
)
def test_stand_ins_find_as_much_as_clones_in_a_forest_with_larger_leaves(learner, leaf):
    # Rare flags make deep and lopsided trees, which no forest of a limited depth resembles.
    x = np.hstack([X[:, :3], np.random.default_rng(0).random((len(X), 40)) < 0.03])
    sides = (x[:800], Y[:800]), (x[800:1600], Y[800:1600])
    model = learner(min_samples_leaf=leaf, random_state=0).fit(*sides[0])
    with_stand_ins = audit(behind_a_function(model), sides)
    assert with_stand_ins.cautions == []
    assert calibrated_auc(with_stand_ins) > calibrated_auc(audit(model, sides)) - 0.005


def test_a_briefly_boosted_model_gets_stand_ins_that_pass_the_check():
    x, y = make_classification(4000, 10, n_informative=6, flip_y=0.15, random_state=0)
    sides = (x[:2000], y[:2000]), (x[2000:], y[2000:])
    model = HistGradientBoostingClassifier(max_iter=12).fit(*sides[0])
    with_stand_ins = audit(behind_a_function(model), sides)
    assert with_stand_ins.cautions == []
    assert calibrated_auc(with_stand_ins) > calibrated_auc(audit(model, sides)) - 0.03


def test_forests_that_were_chosen_by_a_sketch_stand_in_with_all_their_trees(monkeypatch):
    model = RandomForestClassifier(max_depth=6, random_state=0).fit(*SIDES[0])
    without_sketches = audit(behind_a_function(model))
    monkeypatch.setattr(families, "_MOST_ROWS_WITHOUT_SKETCHES", 0)
    assert audit(behind_a_function(model)).judged.run.scores.equals(without_sketches.judged.run.scores)


def test_rounding_to_bins_keeps_rare_flags_and_moves_a_measurement_little():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.arange(5000) == 7, rng.normal(size=5000)]).astype(np.float32)
    given = x.copy()
    rounded = families.rounded_to_bins(x)
    assert np.array_equal(x, given)
    assert np.array_equal(rounded[:, 0], x[:, 0])
    assert len(np.unique(rounded[:, 1])) == 255
    share_below = np.searchsorted(np.sort(x[:, 1]), [x[:, 1], rounded[:, 1]]) / len(x)
    assert np.ptp(share_below, axis=0).max() < 1 / 255


def test_stand_ins_find_nothing_in_a_model_of_other_rows():
    assert audit(behind_a_function(forest(X[1600:], Y[1600:], 0))).verdict == "no-leak-found"


@pytest.mark.parametrize("train", [weighted, in_a_loop])
def test_clones_that_lose_how_the_model_was_fitted_give_way_to_closer_stand_ins(train):
    model = train(*SIDES[0], 0)
    by_default = audit(model, out="out")
    (row,) = json.loads(Path("out/run.json").read_text())["suite"]["experiments"][0]["defenses"]
    assert row["audit"]["references"]["source"].startswith("stand-ins")
    assert calibrated_auc(by_default) > calibrated_auc(audit(model, train=train)) - 0.03


@pytest.mark.parametrize("wrap", [lambda frozen: frozen, CalibratedClassifierCV])
def test_clones_that_would_keep_the_fitted_model_give_way_to_stand_ins(wrap):
    found = audit(wrap(FrozenEstimator(forest(*SIDES[0], 0))).fit(X[1600:], Y[1600:]))
    assert calibrated_auc(found) > found.results.auc[0] + 0.05
    assert found.gate(0.02) != 0


def test_clones_that_break_give_way_to_stand_ins():
    x = pd.DataFrame({"kind": ["once", *"ab" * 299, "a"]})
    model = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(x[:300], Y[:300])
    assert list(audit(model, ((x[:300], Y[:300]), (x[300:], Y[300:600]))).results.status) == ["ok", "ok"]


def test_the_users_own_references_hold_the_gate_if_they_are_unlike_the_model():
    found = audit(weighted(*SIDES[0], 0), train=forest)
    assert (found.cautions, found.gate("100%"), found.gate("100%", ["unlike-references"])) == (
        ["unlike-references"],
        4,
        0,
    )


@pytest.mark.parametrize("epochs", [1, 20])
def test_references_that_start_from_the_trained_weights_hold_the_gate(epochs):
    model = in_a_loop(*SIDES[0], 0)

    def fine_tune(x, y, seed):
        return copy.deepcopy(model).set_params(max_iter=epochs, learning_rate_init=0.001).fit(x, y)

    assert audit(model, train=fine_tune).cautions == ["unlike-references"]
    assert audit(model, train=in_a_loop, references=8).cautions == []


def test_a_text_classifier_behind_a_function_gets_stand_ins():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=800)
    texts = [
        " ".join(f"w{n}" for n in [label * (rng.random() < 0.7), *rng.integers(2, 300, 6)]) for label in y
    ]
    sides = (texts[:400], y[:400]), (texts[400:], y[400:])
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(*sides[0])
    found = audit(behind_a_function(model), sides)
    assert calibrated_auc(found) > calibrated_auc(audit(model, sides)) - 0.03
    assert found.cautions == []


@pytest.mark.parametrize("defense", ["none", {"use": "memguard", "classifier_epochs": 3}])
def test_a_loaded_defense_is_fitted_again_with_its_own_settings(defense):
    spare, training = (X[1600:], Y[1600:]), {"epochs": 40, "lr": 0.1}
    bench.fit(defense, *SIDES[0], model="mlp", training=training, spare=spare, seed=0).save("fitted")
    found = audit(bench.load("fitted"), attacks=[{"use": "calibrated", "table_views": 0}], out="out")
    (row,) = json.loads(Path("out/run.json").read_text())["suite"]["experiments"][0]["defenses"]
    assert "the same defense" in row["audit"]["references"]["source"]
    assert (found.cautions, found.verdict) == ([], "leaks")


def test_a_torch_module_on_images_gets_copies_with_fresh_weights(fashion):
    torch.manual_seed(0)
    x, y = torch.tensor(fashion.x[:1000, ::2, ::2] / 255, dtype=torch.float32), torch.tensor(fashion.y[:1000])
    module = torch.nn.Sequential(
        torch.nn.Flatten(), torch.nn.Linear(196, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10)
    )
    optimizer = torch.optim.Adam(module.parameters(), 0.003)
    for batch in torch.randint(500, (250, 50)):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(module(x[batch]), y[batch].long()).backward()
        optimizer.step()
    before, sides = copy.deepcopy(module.state_dict()), ((x[:500], y[:500]), (x[500:], y[500:]))
    found = audit(module, sides)
    assert calibrated_auc(found) > found.results.auc[0] + 0.05
    assert (found.cautions, found.gate("100%")) == (["unlike-references"], 4)
    assert all(map(torch.equal, module.state_dict().values(), before.values()))

    as_a_function = audit(lambda images: module(images).softmax(dim=1), sides)
    assert (as_a_function.cautions, as_a_function.gate("100%")) == (["no-references"], 4)


@pytest.mark.parametrize("trained_on", [slice(0, 1600), slice(0, 1600, 2)], ids=["all rows", "another split"])
def test_a_model_that_was_trained_on_its_non_members_holds_the_gate(trained_on):
    def memorising(rows):
        return RandomForestClassifier(30, bootstrap=False, random_state=0).fit(X[rows], Y[rows])

    found = audit(memorising(trained_on))
    assert ("unlike-references" in found.cautions, found.gate(0.1)) == (True, 4)
    assert audit(memorising(slice(0, 800))).cautions == []


def test_references_that_met_only_the_labels_do_not_clear_the_probabilities():
    model = LogisticRegression().fit(*SIDES[0])
    assert audit(model, attacks=["calibrated-labels"]).cautions == ["no-references"]


def test_a_learner_that_needs_every_class_has_its_references_recorded_as_they_were_trained():
    y = Y[:1600].copy()
    rare = np.r_[0:20, 800:820]
    y[rare] = 2 + np.arange(40) % 20  # each class has one member and one non-member
    x = np.column_stack([X[:1600], np.arange(1600)])
    trained_on = {}
    recorded = []

    def train(x, y, seed):
        if len(set(y)) < 22:
            raise ValueError("a class is missing")
        model = RandomForestClassifier(10, bootstrap=False, max_features=1, random_state=seed).fit(x, y)
        trained_on[seed] = set(x[:, -1])
        return model

    class Spy(Attack):
        needs = {"probs", "references"}

        def score(self, target, candidates, ctx):
            recorded.extend(set(candidates.x[each.members, -1]) for each in ctx.references)
            return target.signal(candidates)

    model = train(x[:800], y[:800], 0)
    trained_on.clear()
    found = audit(
        model,
        [(x[:800], y[:800]), (x[800:], y[800:])],
        train=train,
        attacks=["lira", "spy"],
        plugins=plugins_with(Spy),
    )
    assert len(recorded) == 4 + 4 * 2  # for the model, and then for each reference in turn
    assert all(rows in trained_on.values() for rows in recorded)
    found.save("out")
    scores = pd.read_parquet("out/scores.parquet").query("attack == 'lira'").set_index("record").score
    assert roc_auc_score(rare < 800, scores[rare]) > 0.95

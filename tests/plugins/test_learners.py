"""Models that are no torch networks, and torch modules in a defense's own state."""

from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier
from torch import nn

import bench
from bench.api import InputError, Samples, Spec
from bench.plugins.models.sklearn_model import Sklearn
from bench.store.codec import decode, encode
from bench.training.learned import learn
from helpers import ROOT, SMALL_DEFENSES, blobs

FOREST = {"use": "sklearn", "estimator": "RandomForestClassifier", "options": {"n_estimators": 8}}


def suite(**changes):
    x, y = blobs(640, 1)
    np.savez("rows.npz", x=x, y=np.r_[y[:-4], 4, 4, 4, 5])  # most shards lack the last two classes
    return {
        "datasets": [{"use": "npz", "path": "rows.npz"}],
        "model": FOREST,
        "attacks": ["threshold"],
    } | changes


def test_each_defense_works_on_a_forest_or_says_that_it_needs_gradients():
    entries = {name: entry for name, entry in SMALL_DEFENSES.items() if entry["use"] != "miashield"}
    entries |= {
        oracle: {"use": "miashield", "shards": 3, "oracle": oracle} for oracle in ("ese", "mce", "cbe")
    }
    entries["pate"] = {"use": "pate", "teachers": 8, "epsilon": None}
    listed = [entry | {"label": name} for name, entry in entries.items()]
    results = bench.run(suite(defenses=listed), progress=False).set_index("defense")
    skipped = results.loc[["dp-sgd", "mmd-mixup", "relaxloss", "hamp", "miashield-noisy", "mist"]]
    assert skipped.reason.str.contains("needs gradients").all()
    assert (results.drop(skipped.index).test_accuracy > 0.6).all()
    assert results.auc["none"] > 0.7 > 0.58 > results.auc["ese"]


def test_label_only_attacks_and_nudge_run_on_a_table_even_of_only_categories():
    attacks = ["noise", "boundary", {"use": "nudge", "answers": "labels"}, "nudge", "gradient-norm"]
    exact = {"use": "miashield", "oracle": "ese", "shards": 2, "label": "exact"}
    hard = suite(defenses=["none", exact], attacks=attacks)
    np.savez("rows.npz", **dict(zip("xy", blobs(900, 0.2), strict=True)))
    results = bench.run(hard, progress=False)
    aucs = results.auc.to_numpy().reshape(2, 5)
    assert (aucs[0, :2] > 0.7).all() and (aucs[1, 2:4] > 0.6).all()
    assert list(results.status[4::5]) == ["n/a"] * 2
    np.savez("rows.npz", x=blobs(900)[0] > 0, y=blobs(900)[1])
    of_flags = bench.run(hard | {"defenses": ["none"]}, progress=False)
    assert set(of_flags.status[:4]) == {"ok"}
    assert (of_flags.auc[:2] > 0.6).all()


def test_a_forest_answers_as_scikit_learns_does_with_a_missing_class_at_zero():
    x, y = blobs(100)
    rows = Samples(x, np.where(y == 1, 0, y))
    model = Sklearn(options={"n_estimators": 5})
    found = learn(model, Spec((30,), 4), rows, "cpu", seed=3).probs(x)
    assert np.array_equal(
        found[:, [0, 2, 3]], RandomForestClassifier(5, random_state=3).fit(x, rows.y).predict_proba(x)
    )
    assert not found[:, 1].any()
    assert (learn(model, Spec((30,), 4), rows[y == 2], "cpu", seed=3).labels(x) == 2).all()


@pytest.mark.parametrize(
    "model",
    [
        FOREST,
        {"use": "sklearn", "estimator": "logisticregression", "options": {"C": 10}},
        {"use": "sklearn", "estimator": "LinearSVC"},
        {"use": "sklearn", "estimator": "HistGradientBoostingClassifier", "options": {"max_iter": 10}},
    ],
    ids=lambda model: model["estimator"],
)
def test_a_learner_is_fitted_saved_and_loaded(model):
    x, y = blobs(300, 1)
    x = x * np.geomspace(1, 1e4, 30)
    fitted = bench.fit("none", x[:200], y[:200], model=model)
    fitted.save("saved")
    assert bench.load("saved").predict_proba(x) == pytest.approx(fitted.predict_proba(x), abs=1e-5)
    assert (fitted.predict(x[200:]) == y[200:]).mean() > 0.8


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"estimator": "RandomForest"}, "try RandomForestClassifier"),
        ({"options": {"class_weight": {0: 1, 1: 5}}}, "class_weight cannot name classes"),
        ({"options": {"trees": 3}}, "unexpected keyword argument 'trees'"),
        ({"options": {"n_estimators": -1}}, "must be an int in the range"),
    ],
)
def test_a_wrong_estimator_is_refused_before_training(change, cause):
    with pytest.raises(InputError, match=cause):
        bench.fit("none", *blobs(20), model=FOREST | change)


def test_the_example_wraps_lightgbm():
    example = [ROOT / "examples/boosting/lightgbm_model.py"]
    results = bench.run(
        suite(model={"use": "lightgbm", "trees": 10}, defenses=["ensemble"]), plugins=example, progress=False
    )
    assert results.test_accuracy[0] > 0.7


OWN_LOOP = """
import torch
from bench import hookimpl
from bench.api import Defense

class Net(torch.nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.layer = torch.nn.Linear(784, classes)

    def forward(self, x):
        return self.layer(torch.tensor(x).flatten(1) / 255)

class Own(Defense):
    def fit(self, ctx):
        net = Net(ctx.spec.classes)
        optimizer = torch.optim.Adam(net.parameters(), 0.01)
        for _ in range(30):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(net(ctx.rows.x), torch.tensor(ctx.rows.y)).backward()
            optimizer.step()
        return {"net": net.eval()}

    def probs(self, state, x):
        return state["net"](x).softmax(1).detach().numpy()

@hookimpl
def bench_defenses():
    return {"own": Own}
"""


def test_a_defense_with_its_own_loop_keeps_a_plain_module(run):
    Path("own.py").write_text(OWN_LOOP)
    assert run("defenses: [own]", "--plugin", "own.py").results.test_accuracy[0] > 0.65
    Path("own.py").write_text("# A comment.\n" + OWN_LOOP)
    again = run("defenses: [own]\nattacks: [gap]", "--plugin", "own.py")
    assert [job["job"] + job["status"] for job in again.about["jobs"]] == ["gap on ownok"]


def test_a_stored_module_keeps_its_ties_buffers_and_mode_and_names_nothing_else():
    shared = nn.Linear(8, 8)
    block = nn.TransformerEncoderLayer(8, 2, 16)
    module = nn.Sequential(shared, nn.BatchNorm1d(8), block, shared)
    x = torch.randn(5, 8)
    module(x)
    tree, arrays = encode({"module": module.eval()})
    read = decode(tree, arrays, dict)["module"]
    assert (torch.equal(read(x), module(x)), read[0] is read[3], read.training) == (True, True, False)
    for home, name in (("subprocess", "Popen"), ("this", "s")):
        tree["dict"]["module"]["torch"][1][:2] = home, name
        with pytest.raises(ValueError, match="not a torch module"):
            decode(tree, arrays, dict)
    module.step = lambda: None
    with pytest.raises(TypeError, match="holds a function"):
        encode({"module": module})


def test_every_classifier_of_scikit_learn_can_be_named():
    from sklearn.utils import all_estimators

    from bench.plugins.models.sklearn_model import _classifiers

    assert set(_classifiers().values()) == {kind for _, kind in all_estimators("classifier")}

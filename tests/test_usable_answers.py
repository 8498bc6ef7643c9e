"""What `bench.fit` takes, and whether its probabilities can be read as risks."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, softmax
from sklearn.metrics import log_loss

import bench
from bench.calibration.probabilities import Recalibration
from helpers import SMALL_DEFENSES, blobs

RNG = np.random.default_rng(0)
X = RNG.normal(size=(12_000, 8)).astype("f4")
Y = (RNG.random(12_000) < expit(0.7 * X[:, 0] + 0.5 * X[:, 1] - 2.5)).astype(int)


@pytest.mark.parametrize(
    "defense", ["none", "miashield-distilled", {"use": "dp-sgd", "epsilon": 1, "accountant": "rdp"}], ids=str
)
def test_the_mean_risk_is_the_true_rate(defense):
    fitted = bench.fit(defense, X[:4000], Y[:4000], seed=0)
    fitted.save("saved")
    risk = bench.load("saved").predict_proba(X[4000:])[:, 1]
    assert risk.mean() == pytest.approx(Y.mean(), rel=0.2)
    assert log_loss(Y[4000:], risk) < log_loss(Y[4000:], np.full(8000, Y[4000:].mean()))
    assert np.array_equal(fitted.predict(X[4000:]), risk > 0.5)
    assert fitted.facts.get("epsilon", 0) <= 1


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("noise", [0, 10])
def test_a_distortion_is_undone(classes, noise):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, classes)) + np.linspace(1, -1, classes)
    truth = softmax(logits, axis=1)
    y = (truth.cumsum(axis=1) < rng.random((20_000, 1))).sum(axis=1)
    distorted = softmax(3 * logits + np.linspace(1, -1, classes), axis=1)
    mended = Recalibration.fit(distorted, y, 1e-100, noise=noise, rng=rng)(distorted)
    assert np.abs(mended - truth).mean() < np.abs(distorted - truth).mean() / 4


def test_a_private_calibration_is_paid_for(monkeypatch):
    noises = []
    real = Recalibration.fit
    monkeypatch.setattr(
        Recalibration,
        "fit",
        lambda *given, **options: noises.append(options["noise"]) or real(*given, **options),
    )
    defense = {"use": "dp-sgd", "epsilon": 1, "accountant": "rdp", "training": {"epochs": 1}}
    fitted = bench.fit(defense, X[:1000], Y[:1000], classes=[0, 1], spare=(X[-50:], Y[-50:]))
    assert [fitted.preparation.mu] == pytest.approx([1 / noise for noise in noises])

    from opacus.accountants import RDPAccountant

    accountant = RDPAccountant()
    facts = fitted.facts
    accountant.history = [
        (facts["noise_multiplier"], facts["sample_rate"], int(facts["steps"])),
        (noises[0], 1, 1),
    ]
    assert accountant.get_epsilon(1e-5) <= 1


def test_a_defense_that_hides_its_confidence_is_left_alone():
    fitted = bench.fit(SMALL_DEFENSES["hamp"], *blobs(300), seed=0)
    assert fitted.recalibration is None


def test_columns_of_any_size_need_no_spare_rows():
    x = pd.DataFrame(
        {"age": X[:1500, 0] * 20 + 50, "cost": np.exp(8 + 1.5 * X[:1500, 1]), "change": X[:1500, 2] * 3e4}
    )
    y = x["age"] > 50
    for spare in (None, 0):
        assert (bench.fit("miashield-distilled", x, y, spare=spare, seed=0).predict(x) == y).mean() > 0.9


def test_a_rare_level_of_the_training_rows_is_not_kept():
    x = pd.DataFrame({"town": ["Ada's own"] * 2 + ["Oslo", "Lima"] * 50})
    assert bench.fit("none", x, np.arange(102) % 2, training={"epochs": 1}).encoding.columns[0].levels == [
        "lima",
        "oslo",
    ]


@pytest.mark.parametrize("name", ["none", "dp-sgd"])
def test_tensors_give_what_arrays_give(name):
    images = RNG.random((60, 8, 8, 1), dtype=np.float32)
    tensor = torch.tensor(images).permute(0, 3, 1, 2).requires_grad_()
    options = {"classes": [0, 1], "seed": 0}
    expected = bench.fit(SMALL_DEFENSES[name], images, Y[:60], **options).predict_proba(images)
    assert np.array_equal(
        bench.fit(SMALL_DEFENSES[name], tensor, torch.tensor(Y[:60]), **options).predict_proba(tensor),
        expected,
    )


def test_a_plugins_file_serves_to_fit_load_and_audit():
    Path("mine.py").write_text(
        "import bench\nfrom bench.plugins.defenses.undefended import Undefended\n"
        "class Mine(Undefended): ...\n"
        "@bench.hookimpl\ndef bench_defenses():\n    return {'mine': Mine}\n"
    )
    x, y = blobs(200)
    fitted = bench.fit("mine", x[:100], y[:100], training={"epochs": 1}, plugins=["mine.py"])
    fitted.save("saved")
    loaded = bench.load("saved", plugins=["mine.py"])
    assert np.array_equal(loaded.predict_proba(x), fitted.predict_proba(x))
    audit = bench.audit(
        loaded, (x[:100], y[:100]), (x[100:], y[100:]), references=2, attacks=["lira"], progress=False
    )
    assert (audit.verdicts["defense"][0], audit.results["status"][0]) == ("mlp with mine", "ok")


def test_a_tuned_private_row_says_that_its_epsilon_omits_the_choice(run):
    finished = run("defenses: [{use: dp-sgd, accountant: rdp, training: {epochs: 1}, tune: {clip: [1, 2]}}]")
    assert finished.table("verdicts")["epsilon_omits"][0] == "tuning"
    for text in (
        finished.said,
        *(Path("out", name).read_text() for name in ("table.tex", "report.html", "results.csv")),
    ):
        assert "not cover the tuning" in text


def test_a_plugins_object_is_refused_with_the_way_to_give_it():
    from bench.plugins.defenses.dp_sgd import DpSgd

    with pytest.raises(bench.api.InputError, match=r"must be a name.*plugins="):
        bench.fit(DpSgd(), np.zeros((20, 2)), np.arange(20) % 2)

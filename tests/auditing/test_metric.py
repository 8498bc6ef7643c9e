"""The metric, against scikit-learn's own figures."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

import bench
from bench.api import InputError
from bench.protocol.metric import Predictions

X = np.random.default_rng(0).normal(size=(1200, 3))
IS_ILL = np.random.default_rng(1).random(1200) < expit(-2 + 1.5 * X[:, 0])
Y = np.where(IS_ILL, "ill", "well")
MODEL = LogisticRegression().fit(X[:600], Y[:600])
RISK = MODEL.predict_proba(X[600:])[:, 0]


def audit_of(model=MODEL, y=Y, **options):
    options = {"attacks": ["threshold"], "progress": False} | options
    return bench.audit(model, (X[:600], y[:600]), (X[600:], y[600:]), **options)


def cost(model, x, y):
    return -np.mean(np.abs(x[:, 1]) * (model.predict(x) != y))


def test_a_rare_class_is_judged_by_its_ranking():
    audit = audit_of(attacks=["rmia"], references=4)
    row = audit.verdicts.iloc[0]
    assert (row.metric, row.metric_baseline) == ("roc_auc", 0.5)
    assert row.metric_value == row.test_roc_auc == pytest.approx(metrics.roc_auc_score(IS_ILL[600:], RISK))
    assert row.test_log_loss == pytest.approx(metrics.log_loss(IS_ILL[600:], RISK))
    assert audit.panel["metric_value"][0] == pytest.approx(row.metric_value, abs=0.04)
    assert f"{row.metric_value:.3f}" in str(audit)


@pytest.mark.parametrize(
    ("metric", "name", "expected"),
    [
        ("Accuracy", "accuracy", MODEL.score(X[600:], Y[600:])),
        ("average_precision", "average_precision", metrics.average_precision_score(IS_ILL[600:], RISK)),
        ("neg_brier_score", "neg_brier_score", -metrics.brier_score_loss(IS_ILL[600:], RISK)),
        (
            metrics.make_scorer(metrics.recall_score, pos_label="well"),
            "recall",
            metrics.recall_score(~IS_ILL[600:], RISK < 0.5),
        ),
        (cost, "cost", cost(MODEL, X[600:], Y[600:])),
    ],
)
def test_a_named_or_given_scorer_is_used(metric, name, expected):
    row = audit_of(metric=metric).verdicts.iloc[0]
    assert (row.metric, row.metric_value) == (name, pytest.approx(expected))


def test_a_regressor_keeps_its_error_unless_told():
    y = X[:, 0] + np.random.default_rng(2).normal(size=1200)
    model = LinearRegression().fit(X[:600], y[:600])
    error = metrics.root_mean_squared_error(y[600:], model.predict(X[600:]))
    assert audit_of(model, y).verdicts["metric_value"][0] == pytest.approx(error)
    audit = audit_of(model, y, metric="r2", attacks=["lira"], references=4)
    assert audit.verdicts["metric_value"][0] == pytest.approx(model.score(X[600:], y[600:]))
    assert audit.verdicts["metric_baseline"][0] == pytest.approx(0)
    assert audit.panel["metric_value"][0] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("metric", ["auc", metrics.f1_score, 3, "f1"])
def test_a_metric_that_cannot_serve_is_refused_before_any_training(metric):
    y = np.arange(1200) % 3
    with pytest.raises(InputError, match="metric"):
        audit_of(LogisticRegression().fit(X, y), y, metric=metric, attacks=["rmia"], train=pytest.fail)


def test_a_file_takes_a_metric(cli):
    risk = MODEL.predict_proba(X)[:, 0]
    pd.DataFrame({"member": np.arange(1200) < 600, "label": IS_ILL * 1, "probability": risk}).to_csv("a.csv")
    assert cli("audit", "a.csv", "--metric", "balanced_accuracy", "--out", "out").status == 0
    expected = metrics.balanced_accuracy_score(IS_ILL[600:], RISK > 0.5)
    assert pd.read_csv("out/verdicts.csv")["metric_value"][0] == pytest.approx(expected)


@pytest.mark.parametrize(("metric", "name"), [(None, "roc_auc"), ("neg_log_loss", "neg_log_loss")])
def test_a_suite_recommends_by_its_metric(metric, name):
    np.savez("data.npz", x=X.astype("f4"), y=IS_ILL * 1)
    penalised = {"use": "sklearn", "estimator": "LogisticRegression", "options": {"C": 1e-3}}
    suite = {
        "datasets": [{"use": "npz", "path": "data.npz"}],
        "model": {"use": "sklearn", "estimator": "LogisticRegression"},
        "defenses": ["none", {"use": "none", "label": "penalised", "model": penalised}],
        "attacks": ["threshold"],
        "confirm": None,
        "metric": metric,
    }
    bench.run(suite, out="out", progress=False)
    verdicts = pd.read_csv("out/verdicts.csv")
    assert list(verdicts["metric"]) == [name, name]
    assert (verdicts["metric_value"] > verdicts["metric_baseline"]).all()
    assert verdicts["test_accuracy"][1] == verdicts["baseline_accuracy"][1]
    assert "learned-nothing" not in set(verdicts["verdict"])


@pytest.mark.parametrize("shares", [[0.95, 0.05], [0.6, 0.3, 0.1], [0.05] * 20])
def test_guessing_seldom_counts_as_ranking(shares):
    rng = np.random.default_rng(0)
    alarms = 0
    for _ in range(200):
        truths = rng.choice(len(shares), 500, p=shares)
        probs = softmax(rng.normal(size=(500, len(shares))), axis=1)
        predictions = Predictions(truths, probs.argmax(axis=1), len(shares), probs)
        alarms += predictions.ranking_z > 2
    assert alarms <= 16
    one_against_the_rest = [
        metrics.roc_auc_score(truths == each, probs[:, each]) for each in range(len(shares))
    ]
    assert predictions.roc_auc == pytest.approx(np.mean(one_against_the_rest))
    from_labels = Predictions(truths, probs.argmax(axis=1), len(shares))
    sure = [
        metrics.roc_auc_score(truths == each, from_labels.predicted == each) for each in range(len(shares))
    ]
    assert from_labels.roc_auc == pytest.approx(np.mean(sure))

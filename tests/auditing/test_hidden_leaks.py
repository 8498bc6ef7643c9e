"""Leaks that the shape of the data could hide."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import bench
from helpers import blobs

X, Y = blobs(1200)
MEMBERS = X[:600], Y[:600]
OTHERS = X[600:], Y[600:]
TREE = DecisionTreeClassifier(random_state=0).fit(*MEMBERS)


def aucs(model=TREE, members=MEMBERS, others=OTHERS, attacks=("threshold", "bands"), **options):
    return bench.audit(
        model, members, others, attacks=attacks, progress=False, **options
    ).results.auc.to_numpy()


@pytest.mark.parametrize("first_rows", [[0, 1], [0, 0]])
def test_persons_with_one_row_each_leak_as_their_records_do(first_rows):
    person = np.r_[first_rows, 2:1200]
    assert aucs(persons=(person[:600], person[600:])) == pytest.approx(aucs(), abs=0.04)


def test_one_infinite_loss_does_not_hide_the_persons():
    def loss(model, x, y):
        return np.where(x[:, 0] == X[-1, 0], np.inf, model.predict(x) != y)

    person = np.r_[np.sort(np.arange(600) % 250), 250 + np.sort(np.arange(600) % 250)]
    assert aucs(loss=loss, persons=(person[:600], person[600:]), attacks=["threshold"]) > 0.9


def test_an_output_in_large_units_does_not_hide_one_that_is_memorised():
    y = (X[:, :2] + np.random.default_rng(0).normal(size=(1200, 2))) * [1e4, 1]
    price = LinearRegression().fit(X[:600, :1], y[:600, 0])
    risk = DecisionTreeRegressor(random_state=0).fit(X[:600], y[:600, 1])

    def model(x):
        return np.column_stack([price.predict(x[:, :1]), risk.predict(x)])

    result = bench.audit(model, (X[:600], y[:600]), (X[600:], y[600:]), attacks=["threshold"], progress=False)
    assert result.results.auc[0] > 0.7
    assert result.verdicts.test_error[0] == pytest.approx(np.sqrt(((model(X[600:]) - y[600:]) ** 2).mean()))


def test_persons_in_merged_cells_are_read_and_gaps_in_their_place_are_refused(cli):
    row = np.arange(400)
    visits = pd.DataFrame(
        {"patient": row // 4, "visit": row % 4, "member": row < 200, "loss": abs(X[:400, 0])}
    )
    visits.set_index(["patient", "visit"]).to_excel("merged.xlsx")
    options = ("--person", "patient", "--attack", "threshold", "--out", "out")
    assert cli("audit", "merged.xlsx", *options).results.members[0] == 50
    visits.assign(patient=visits.patient.where(visits.visit == 0)).to_csv("gaps.csv")
    assert "most rows have no person" in cli("audit", "gaps.csv", *options).stderr
    visits[["patient", "loss"]].to_csv("in.csv")
    visits[["loss"]].to_csv("others.csv")
    assert (
        "others.csv has no column" in cli("audit", "in.csv", "--non-members", "others.csv", *options).stderr
    )

"""A model that is handed over may hold its records, whatever its answers show."""

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

import bench


def numbers(count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, 3))
    return x, (x[:, 0] + 0.7 * rng.normal(size=count) > 0) * 1


def audited(model, x, y, attack="threshold"):
    half = len(y) // 2
    model.fit(x[:half], y[:half])
    return bench.audit(model, (x[:half], y[:half]), (x[half:], y[half:]), attacks=[attack], progress=False)


def test_nearest_neighbours_pass_only_with_a_waiver():
    audit = audited(KNeighborsClassifier(40), *numbers(3000), attack="calibrated")
    assert audit.gate(0.05) == 4
    assert audit.gate(0.05, accept=["holds-records"]) == 0


@pytest.mark.parametrize(
    ("model", "holds"),
    [
        (GridSearchCV(make_pipeline(StandardScaler(), KNeighborsClassifier()), {}, cv=2), True),
        (CalibratedClassifierCV(SVC(), cv=2), True),
        (make_pipeline(KNNImputer(), LogisticRegression()), True),
        (CalibratedClassifierCV(LinearSVC(), cv=2), False),
        (RandomForestClassifier(5), False),
    ],
)
def test_rows_are_noticed_in_any_part(model, holds):
    assert ("holds-records" in audited(model, *numbers(400)).cautions) == holds


@pytest.mark.parametrize(
    ("streets", "is_public", "holds"), [(400, False, True), (400, True, False), (8, False, False)]
)
def test_only_rare_values_from_the_members_count(streets, is_public, holds):
    x, y = numbers(400)
    names = [f"Street {number}a" for number in range(streets)]
    frame = pd.DataFrame({"age": x[:, 0], "street": np.resize(names, 400)})
    encoder = OneHotEncoder(categories=[names] if is_public else "auto", handle_unknown="ignore")
    columns = make_column_transformer((encoder, ["street"]), remainder="passthrough")
    audit = audited(make_pipeline(columns, LogisticRegression()), frame, y)
    assert ("holds-records" in audit.cautions) == holds

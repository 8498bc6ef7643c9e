"""Saved learners outlive the version of scikit-learn that fitted them."""

import json
from pathlib import Path

import numpy as np
import pytest
import skops.io
from sklearn.utils import all_estimators

import bench
from bench.store.array_classifiers import as_arrays
from bench.store.estimators import unpack
from bench.store.packed_attributes import attributes_of
from helpers import ROOT, blobs

X, Y = blobs(200, separation=1)
FEW = {"n_estimators": 3}
KINDS = [
    ("DecisionTreeClassifier", {}),
    ("RandomForestClassifier", FEW | {"class_weight": "balanced", "min_samples_leaf": 3}),
    ("ExtraTreesClassifier", FEW),
    ("GradientBoostingClassifier", FEW),
    ("HistGradientBoostingClassifier", {"max_iter": 3}),
    ("AdaBoostClassifier", FEW),
    ("LogisticRegression", {}),
    ("SGDClassifier", {"loss": "log_loss", "alpha": 1}),
    ("SGDClassifier", {"loss": "modified_huber", "alpha": 1}),
    ("LinearDiscriminantAnalysis", {}),
    ("RidgeClassifier", {}),
    ("LinearSVC", {}),
]
CLASSIFIERS = dict(all_estimators("classifier"))
OF_AN_OLD_VERSION = ROOT / "tests/stored/learners-of-scikit-learn-1.5"


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(("name", "options"), KINDS)
def test_arrays_answer_as_the_estimator_does(name, options, classes):
    estimator = CLASSIFIERS[name](**options).fit(X[:150].astype(float), Y[:150] % classes)
    arrays = as_arrays(attributes_of(skops.io.dumps(estimator)))
    method = "predict_proba" if hasattr(estimator, "predict_proba") else "decision_function"
    assert getattr(arrays, method)(X) == pytest.approx(getattr(estimator, method)(X.astype(float)), abs=1e-9)


@pytest.mark.parametrize(("name", "options"), KINDS)
def test_a_saved_learner_holds_no_estimator(name, options, monkeypatch):
    fitted = bench.fit(
        "none", X[:150], Y[:150], model={"use": "sklearn", "estimator": name, "options": options}
    )
    fitted.save("saved")
    monkeypatch.delattr(skops.io, "loads")
    assert bench.load("saved").predict_proba(X) == pytest.approx(fitted.predict_proba(X), abs=1e-5)


def test_an_option_that_scikit_learn_has_since_dropped_does_not_stop_a_load():
    fitted = bench.fit("none", X[:150], Y[:150], model={"use": "sklearn", "estimator": "LogisticRegression"})
    fitted.save("saved")
    manifest = json.loads(Path("saved/defense.json").read_text())
    manifest["model"]["options"] = {"dropped": 1}
    Path("saved/defense.json").write_text(json.dumps(manifest))
    assert np.array_equal(bench.load("saved").predict(X), fitted.predict(X))


@pytest.mark.parametrize("file", sorted(OF_AN_OLD_VERSION.glob("*.skops")), ids=lambda file: file.stem)
def test_what_an_old_version_packed_answers_as_it_did_or_names_that_version(file):
    answers = np.load(OF_AN_OLD_VERSION / "answers.npz")
    try:
        found = unpack(file.read_bytes(), only_predicts=True).predict_proba(answers["x"])
    except ValueError as error:
        assert "scikit-learn==1.5" in str(error)
        assert as_arrays(attributes_of(file.read_bytes())) is None
    else:
        assert found == pytest.approx(answers[file.stem], abs=1e-6)


def test_a_stored_forest_of_arrays_with_its_calibration_answers_as_it_did():
    folder = ROOT / "tests/stored/defense-format-4"
    answers = np.load(folder / "forest.npz")
    assert bench.load(folder / "forest").predict_proba(answers["x"]) == pytest.approx(answers["probs"])

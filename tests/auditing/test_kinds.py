"""Every kind of model takes the same driver, which records what really ran."""

import json
import time
from pathlib import Path

import lightgbm
import numpy as np
import pytest
import transformers
from sklearn.ensemble import RandomForestClassifier

import bench
import language_models as tiny
from bench.auditing import kinds
from helpers import blobs

X, Y = blobs(400)
SIDES = (X[:200], Y[:200]), (X[200:], Y[200:])
NEW_KIND = """
from bench.auditing.live.model import LiveModel


class Boxed(LiveModel):
    order = 1
    device = "abacus"

    @classmethod
    def recognises(cls, model):
        return isinstance(model, dict)

    def answer(self, rows):
        return self.model["inside"].predict_proba(rows)


KIND = Boxed
"""


def run_json(found):
    found.save("out")
    return json.loads(Path("out/run.json").read_text())


@pytest.fixture
def with_a_new_kind(tmp_path, monkeypatch):
    (tmp_path / "boxed").mkdir()
    (tmp_path / "boxed/__init__.py").write_text(NEW_KIND)
    monkeypatch.setattr(kinds, "__path__", [*kinds.__path__, str(tmp_path)])
    kinds._kinds.cache_clear()
    yield
    kinds._kinds.cache_clear()


@pytest.mark.usefixtures("with_a_new_kind")
def test_a_new_kind_of_model_is_one_new_folder():
    def forest(x, y, seed):
        return RandomForestClassifier(10, random_state=seed).fit(x, y)

    def boxed(x, y, seed):
        return {"inside": forest(x, y, seed)}

    options = {"attacks": ["threshold", "calibrated"], "references": 2, "progress": False}
    new, old = (bench.audit(train(*SIDES[0], 0), *SIDES, train=train, **options) for train in (boxed, forest))
    np.testing.assert_array_equal(new.results.auc, old.results.auc)
    assert new.verdict == "leaks"
    assert run_json(new)["device"] == "abacus"


def test_an_audit_records_its_whole_time_and_the_models_libraries():
    booster = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1).fit(*SIDES[0])
    slept = []

    def model(x):
        slept.append(0.1)
        time.sleep(slept[-1])
        return booster.predict_proba(x)

    about = run_json(bench.audit(model, *SIDES, attacks=["threshold"], references=0, progress=False))
    assert about["seconds"] >= sum(slept) > 0
    assert about["libraries"]["lightgbm"] == lightgbm.__version__
    assert "timm" not in about["libraries"]


def test_a_language_audit_records_transformers():
    sides = tiny.sentences(20, seed=0), tiny.sentences(20, seed=1)
    options = {"base": tiny.base(), "tokenizer": tiny.tokenizer(), "progress": False}
    about = run_json(bench.audit(tiny.fine_tuned(sides[0], epochs=1), *sides, **options))
    assert about["libraries"]["transformers"] == transformers.__version__
    assert "timm" not in about["libraries"]

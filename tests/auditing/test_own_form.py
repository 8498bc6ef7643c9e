"""Records reach the user's model, `train` and `loss` in their own form, and attacks know what they are."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import bench
import language_models as tiny
from bench.api import Attack, InputError
from bench.auditing.kinds.language.training_form import FormTrial
from bench.records.tables import TableSchema
from bench.testing import check
from helpers import blobs, plugins_with

COUNT = 240


def people():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": rng.integers(20, 70, COUNT),
            "smokes": rng.random(COUNT) < 0.3,
            "town": pd.Categorical(rng.choice(["Oslo", "Lima", "Pune"], COUNT), ["Pune", "Oslo", "Lima"]),
            "note": tiny.sentences(COUNT, seed=0),
        }
    )
    return frame, rng.choice(["ill", "well"], COUNT)


def pipeline():
    columns = make_column_transformer(
        (OneHotEncoder(), ["town"]), (CountVectorizer(), "note"), remainder="passthrough"
    )
    return make_pipeline(columns, RandomForestClassifier(10, random_state=0))


def halves(x, y):
    half = x.shape[0] // 2
    return (x[:half], y[:half]), (x[half:], y[half:])


def audit(model, sides, attacks, **options):
    """An attack is a name, or a class whose name is one word."""
    plugins = plugins_with(*(attack for attack in attacks if isinstance(attack, type)))
    names = [getattr(attack, "__name__", attack).lower() for attack in attacks]
    options = {"references": 0, "progress": False} | options
    return bench.audit(model, *sides, attacks=names, plugins=plugins, **options)


def scores_of(found):
    found.save("out")
    return pd.read_parquet("out/scores.parquet").sort_values("record").score.to_numpy()


def edited(cells):
    without_a_word = {
        name: cells[name].str.split(n=1).str[1] for name in ("note", "text") if name in cells.columns
    }
    return cells.assign(**without_a_word, **({"town": "Lima"} if "town" in cells else {}))


class Edit(Attack):
    needs = {"signal", "cells"}

    def score(self, target, candidates, ctx):
        return target.signal(candidates, edited(ctx.cells(candidates)))


def test_an_attack_drops_a_real_word_and_swaps_a_real_category():
    x, y = people()
    model = pipeline().fit(*halves(x, y)[0])
    scores = scores_of(audit(model, halves(x, y), [Edit]))

    of_true_class = model.predict_proba(edited(x))[np.arange(COUNT), (y == "well").astype(int)]
    inside = (of_true_class > 0) & (of_true_class < 1)
    np.testing.assert_allclose(1 / (1 + np.exp(-scores[inside])), of_true_class[inside], atol=1e-4)
    assert inside.mean() > 0.8


def test_a_language_model_is_asked_about_a_text_without_its_first_word(monkeypatch):
    # Shortened texts may fit better behind a start token, and both audits must read them alike.
    monkeypatch.setattr(FormTrial, "best", lambda _, usual: usual)

    class Unchanged(Attack):
        needs = {"signal"}

        def score(self, target, candidates, ctx):
            return target.signal(candidates)

    sides = [tiny.sentences(30, seed) for seed in (0, 1)]
    shortened = [[text.split(maxsplit=1)[1] for text in side] for side in sides]
    model = tiny.fine_tuned(sides[0], epochs=2)
    options = {"base": tiny.base(), "tokenizer": tiny.tokenizer()}
    found = scores_of(audit(model, sides, [Edit], **options))
    np.testing.assert_allclose(found, scores_of(audit(model, shortened, [Unchanged], **options)), atol=1e-4)


def test_a_suites_table_gives_its_true_columns_and_takes_changed_cells():
    seen = {}

    class Compare(Edit):
        def score(self, target, candidates, ctx):
            cells = ctx.cells(candidates)
            seen["kinds"] = {column.name: column.kind for column in ctx.spec.schema.columns}
            seen["as_they_are"] = target.signal(candidates, cells) - target.signal(candidates)
            seen["moved"] = target.signal(candidates, cells.assign(town="Lima")) - target.signal(candidates)
            seen["town"] = cells.town.to_numpy()
            return super().score(target, candidates, ctx)

    x, y = people()
    x.assign(label=y).to_csv("people.csv", index=False)
    suite = {
        "datasets": [{"use": "table", "path": "people.csv", "label_column": "label", "text": ["note"]}],
        "model": {"use": "sklearn", "estimator": "LogisticRegression"},
        "defenses": ["none"],
        "attacks": ["compare"],
    }
    bench.run(suite, plugins=plugins_with(Compare), progress=False)
    assert [seen["kinds"][name] for name in ("age", "town", "note")] == ["number", "category", "text"]
    np.testing.assert_allclose(seen["as_they_are"], 0, atol=1e-5)
    np.testing.assert_array_equal(np.abs(seen["moved"]) > 1e-5, seen["town"] != "Lima")


def test_an_attack_on_cells_passes_its_contract_and_sits_out_a_bare_array():
    check(Edit())
    sides = halves(*blobs(COUNT))
    found = audit(LogisticRegression().fit(*sides[0]), sides, ["threshold", Edit])
    assert list(found.results.status) == ["ok", "n/a"]


def test_flags_that_never_meet_are_not_taken_for_one_category_when_the_columns_are_known():
    seen = []

    class Look(Attack):
        needs = {"signal"}

        def score(self, target, candidates, ctx):
            seen.append([(column.kind, column.stop - column.start) for column in ctx.spec.schema.columns])
            return target.signal(candidates)

    x, y = blobs(COUNT)
    frame = pd.DataFrame({"size": x[:, 0], "is_red": x[:, 1] > 0, "is_blue": x[:, 1] <= 0})
    for rows in (frame, frame.to_numpy(float)):
        audit(LogisticRegression().fit(*halves(rows, y)[0]), halves(rows, y), [Look])
    assert seen == [[("number", 1), ("boolean", 1), ("boolean", 1)], [("number", 1), ("category", 2)]]


FORMS_OF_Y = {
    "list": lambda y: y.tolist(),
    "tuple": lambda y: tuple(y.tolist()),
    "tensor": lambda y: torch.tensor(y, dtype=torch.float16),
    "series": lambda y: pd.Series(y, name="outcome"),
    "frame": lambda y: pd.DataFrame({"outcome": y, "weight": 0.5}),
    "categorical": lambda y: pd.Categorical(y, [3, 2, 1, 0]),
    "index": lambda y: pd.Index(y),
    "dict": lambda y: {"outcome": y, "weight": y / 2},
    "structured": lambda y: np.array(list(zip(y > 1, y, strict=True)), [("event", "?"), ("time", "f8")]),
    "sparse": lambda y: sparse.csr_matrix(np.eye(4)[y]),
    "ragged": lambda y: [[label] * (1 + label) for label in y.tolist()],
}


@pytest.mark.parametrize("form", FORMS_OF_Y)
def test_y_reaches_loss_and_train_as_it_was_given(form):
    x, labels = blobs(COUNT)
    x[:, 0] = labels
    calls = set()

    def assert_as_given(caller, x, y):
        expected = FORMS_OF_Y[form](x[:, 0].astype(int))
        assert type(y) is type(expected)
        assert getattr(y, "dtype", None) == getattr(expected, "dtype", None)
        if form in ("series", "frame"):
            y = y.reset_index(drop=True)
        assert repr(y.toarray() if form == "sparse" else y) == repr(
            expected.toarray() if form == "sparse" else expected
        )
        calls.add(caller)

    def loss(model, x, y):
        assert_as_given("loss", x, y)
        return np.abs(x[:, 1] - model)

    def train(x, y, seed):
        assert_as_given("train", x, y)
        return float(x[:, 1].mean())

    sides = [(rows, FORMS_OF_Y[form](y)) for rows, y in halves(x, labels)]
    found = audit(0.0, sides, ["threshold", "lira"], loss=loss, train=train, references=2)
    assert list(found.results.status) == ["ok", "ok"]
    assert calls == {"loss", "train"}


def test_a_models_labels_are_those_of_its_own_predict():
    x, y = blobs(COUNT)
    y = y % 2
    sides = halves(x, y)
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.9).fit(*sides[0])
    assert (model.predict(x) != model.predict_proba(x).argmax(axis=1)).mean() > 0.1
    found = audit(model, sides, ["gap"])
    np.testing.assert_array_equal(scores_of(found), model.predict(x) == y)
    assert found.results.test_accuracy[0] == pytest.approx(model.score(*sides[1]))


def test_a_threshold_that_gives_up_accuracy_for_recall_is_not_taken_for_wrong_inputs():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 3))
    y = (2.5 * x[:, 0] + rng.logistic(size=3000) > 2.5).astype(int)
    sides = halves(x, y)
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.03).fit(*sides[0])
    found = audit(model, sides, ["threshold"])
    assert found.results.test_accuracy[0] < found.results.baseline_accuracy[0]
    assert "at-baseline" not in found.verdicts.cautions[0]
    unscaled = halves(x / 1000 - 5, y)
    assert "at-baseline" in audit(model, unscaled, ["threshold"]).verdicts.cautions[0]


def not_implemented(probs):
    raise NotImplementedError


PREDICTS_OF_ANOTHER_PURPOSE = {
    "none": lambda probs: None,
    "dicts": lambda probs: [{"risk": risk} for risk in probs[:, 1]],
    "a pair": lambda probs: (probs.argmax(axis=1), probs.max(axis=1)),
    "raises": not_implemented,
    "column numbers": lambda probs: probs.argmax(axis=1),
    "signs": lambda probs: np.where(probs[:, 0] > probs[:, 1], -1, 1),
}


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("predict", PREDICTS_OF_ANOTHER_PURPOSE)
def test_a_predict_that_gives_no_labels_yields_to_the_likeliest_class(predict, classes):
    x, y = blobs(COUNT)
    sides = halves(x, 1 + y % classes)
    inner = LogisticRegression().fit(*sides[0])

    class Service:
        classes_ = inner.classes_
        predict_proba = staticmethod(inner.predict_proba)

        def predict(self, rows):
            return PREDICTS_OF_ANOTHER_PURPOSE[predict](inner.predict_proba(rows))

    found = audit(Service(), sides, ["gap"])
    assert found.results.test_accuracy[0] == pytest.approx(inner.score(*sides[1]))


def test_a_wrapper_that_names_its_own_features_keeps_the_column_of_a_group():
    x, y = people()
    inner = pipeline().fit(*halves(x, y)[0])

    class Wrapper:
        classes_ = inner.classes_
        feature_names_ = ["age", "smokes"]
        predict_proba = staticmethod(inner.predict_proba)

    found = audit(Wrapper(), halves(x, y), ["threshold"], groups=["town"])
    assert "town=Oslo" in set(found.groups.group)


class Views(Attack):
    needs = {"probs"}

    def score(self, target, candidates, ctx):
        return target.probs(ctx.spec.schema.view(candidates.x, 0.3, ctx.rng))[:, 0]


def test_changed_dicts_have_their_gaps_as_the_user_writes_them():
    x, y = blobs(COUNT)
    rows = [
        {"size": size, "colour": None if shade < 0 else "red"} | ({"weight": weight} if weight > 0 else {})
        for size, shade, weight in x[:, :3].tolist()
    ]
    seen = []

    def model(rows):
        seen.extend(rows)
        return np.array([1 / (1 + np.exp(-row["size"] - row.get("weight", 0))) for row in rows])

    found = audit(model, [(rows[:120], y[:120] % 2), (rows[120:], y[120:] % 2)], [Views])
    changed = [row for row in seen if row not in rows]
    assert found.results.status[0] == "ok"
    assert {row["colour"] for row in changed} == {None, "red"}
    assert {"weight" in row for row in changed} == {True, False}


def test_a_model_that_reads_the_index_refuses_changed_rows_and_fails_no_attack():
    x, y = blobs(COUNT)
    frame = pd.DataFrame(x[:, :3], pd.date_range("2020-01-01", periods=COUNT)).add_prefix("lab")

    def model(rows):
        return 1 / (1 + np.exp(-rows.lab0.to_numpy() - rows.index.month.to_numpy() / 12))

    assert list(audit(model, halves(frame, y % 2), ["threshold", Views]).results.status) == ["ok", "n/a"]


class CopiesItsSetting(ClassifierMixin, BaseEstimator):
    def __init__(self, depths=()):
        self.depths = list(depths)

    def fit(self, x, y):
        self.forest_ = RandomForestClassifier(10, max_depth=self.depths[0], random_state=0).fit(x, y)
        self.classes_ = self.forest_.classes_
        return self

    def predict_proba(self, x):
        return self.forest_.predict_proba(x)


@pytest.mark.parametrize("wrapped", [lambda model: model, make_pipeline], ids=["alone", "in a pipeline"])
def test_an_estimator_that_clone_refuses_is_rebuilt(wrapped):
    sides = halves(*blobs(600))
    found = audit(wrapped(CopiesItsSetting([5])).fit(*sides[0]), sides, ["lira"], references=4)
    found.save("out")
    assert '"source": "clones of the model"' in Path("out/run.json").read_text()
    assert found.results.auc[0] > 0.65


def test_columns_are_matched_as_lightgbm_names_and_orders_them():
    values, y = blobs(COUNT)
    x = pd.DataFrame(values[:, :5]).add_prefix("lab ").assign(**{"age band": np.arange(COUNT) % 4})
    model = LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1).fit(*halves(x, y)[0])
    expected = scores_of(audit(model, halves(x, y), ["threshold"]))
    for rows, groups in [(x[x.columns[::-1]], None), (x, ["age band"]), (x.assign(site=y % 2), ["site"])]:
        found = audit(model, halves(rows, y), ["threshold"], groups=groups)
        np.testing.assert_array_equal(scores_of(found), expected)
    with pytest.raises(InputError, match="lab_0"):
        audit(model, halves(x[x.columns[::-1]].rename(columns={"lab 0": "other"}), y), ["threshold"])


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i8", "u1", "?"])
def test_columns_in_bulk_decode_as_each_does_alone(dtype):
    rng = np.random.default_rng(0)
    cells = (rng.normal(size=(50, 5)) * 9 * (rng.random((50, 5)) < 0.7)).astype("f8")
    if dtype[0] == "f":
        cells[::7, 1] = cells[:, 3] = np.nan
        cells[5, 2] = np.inf
    frame = pd.DataFrame((np.abs(cells) if dtype == "u1" else cells).astype(dtype))
    together = TableSchema(frame)
    features = together.encode(frame)
    is_finite = ~np.isinf(cells).any(axis=1)
    pd.testing.assert_frame_equal(together.decode(features)[is_finite], frame[is_finite], check_exact=True)
    changed = features + (rng.choice([0, 1e-4, -3.2], features.shape)).astype("f4")
    alone = [
        TableSchema(frame[[name]]).decode(changed[:, column.start : column.stop])
        for name, column in zip(frame, together.columns, strict=True)
    ]
    pd.testing.assert_frame_equal(together.decode(changed), pd.concat(alone, axis=1), check_exact=True)

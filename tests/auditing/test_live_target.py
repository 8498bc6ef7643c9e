"""Attacks get real rows, and the model gets their queries in its own form."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import bench
from bench.api import NotApplicable
from bench.records.containers import as_array
from bench.records.forms import records_of_rows
from helpers import ROOT, blobs

MARGIN = ROOT / "examples/margin/memberbench_margin.py"
SHIFTING = """
from bench import hookimpl
from bench.api import Attack

class Shifting(Attack):
    def score(self, target, candidates, ctx):
        x = candidates.x.astype(float)
        x[:, 0] = (x[:, 0] + 3).clip(max=255)
        return target.probs(x)[:, 0]

@hookimpl
def bench_attacks():
    return {"shifting": Shifting}
"""


def audit_with_plugins(model, x, y, **options):
    Path("shifting.py").write_text(SHIFTING)
    half = len(y) // 2
    sides = (x[:half], y[:half]), (x[half:], y[half:])
    audit = bench.audit(
        model, *sides, attacks=["margin", "shifting"], plugins=[MARGIN, "shifting.py"], out="out", **options
    )
    scores = pd.read_parquet("out/scores.parquet").sort_values("record")
    return audit, {attack: own.score.to_numpy() for attack, own in scores.groupby("attack")}


def margins(probs):
    return np.diff(np.sort(probs, axis=1)[:, -2:])[:, 0]


def every_kind_of_column(rows=300):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 90, rows).astype("int16"),
            "weight": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(75, 12, rows)),
            "town": pd.Categorical(rng.choice(["Oslo", "Lima", None], rows), ["Oslo", "Lima", "Pune"]),
            "sex": rng.choice(["Female", "Male"], rows),
            "smoker": rng.random(rows) < 0.3,
            "visits": pd.array(rng.choice([1, 2, 5, None], rows), dtype="Int64"),
            "seen": pd.to_datetime(rng.integers(18_000, 19_000, rows), unit="D", utc=True),
            "code": [f"c{number}" for number in rng.integers(200, size=rows)],
            "note": [" ".join(f"w{n}" for n in rng.integers(500, size=5)) for _ in range(rows)],
        }
    )


def test_plugin_attacks_run_on_a_data_frame_pipeline():
    x = every_kind_of_column()
    y = (x.age > 50) ^ x.smoker
    columns = make_column_transformer(
        (OneHotEncoder(), ["sex", "town"]), (SimpleImputer(), ["age", "weight"])
    )
    pipeline, asked = make_pipeline(columns, LogisticRegression()).fit(x[:150], y[:150]), []

    def model(rows):
        asked.append(rows)
        return pipeline.predict_proba(rows)

    audit, scores = audit_with_plugins(model, x, y)
    np.testing.assert_allclose(scores["margin"], margins(pipeline.predict_proba(x)))
    np.testing.assert_allclose(scores["shifting"], pipeline.predict_proba(x.assign(age=x.age + 3))[:, 0])
    assert all(rows.dtypes.equals(x.dtypes) for rows in asked)
    assert f" {sum(map(len, asked)):,} queries" in audit.summary(full=True)


def test_plugin_attacks_run_on_a_torch_model_of_normalised_images(fashion):
    torch.manual_seed(0)
    module = torch.nn.Sequential(
        torch.nn.Conv2d(1, 2, 3), torch.nn.Flatten(), torch.nn.Linear(2 * 26 * 26, 10)
    )

    def normalised(pixels):
        return (torch.tensor(pixels).permute(0, 3, 1, 2) / 255 - 0.3) / 0.35

    def probs(pixels):
        return module(normalised(pixels)).softmax(dim=1).detach().numpy()

    pixels = fashion.x[:200].astype(np.float32)
    _, scores = audit_with_plugins(module, normalised(pixels), fashion.y[:200], classes=range(10))
    np.testing.assert_allclose(scores["margin"], margins(probs(pixels)), atol=1e-5)
    pixels[:, 0] = (pixels[:, 0] + 3).clip(max=255)
    np.testing.assert_allclose(scores["shifting"], probs(pixels)[:, 0], atol=1e-5)


def test_a_table_comes_back_as_it_was():
    x = every_kind_of_column()
    records = records_of_rows(x)
    pd.testing.assert_frame_equal(records.spec.schema.decode(records.x), x)


@given(st.integers(0, 1000), st.sampled_from([1e-6, 0.3, 100]))
def test_any_query_becomes_a_row_of_the_tables_own_types(seed, spread):
    x = every_kind_of_column(60)
    records = records_of_rows(x)
    queries = records.x + np.random.default_rng(seed).normal(0, spread, records.x.shape).astype("f4")
    rebuilt = records.spec.schema.decode(queries)
    assert rebuilt.dtypes.equals(x.dtypes)
    assert set(rebuilt.sex) <= set(x.sex)


RNG = np.random.default_rng(0)
PIXELS = RNG.integers(256, size=(20, 9, 10, 3))
NUMBERS = RNG.normal(size=(20, 4))
CONTAINERS = {
    "uint8 images": PIXELS.astype(np.uint8),
    "grey images in 0..1": PIXELS[..., 0] / 255,
    "channels first": torch.tensor(PIXELS / 127.5 - 1, dtype=torch.float32).permute(0, 3, 1, 2),
    "a list of images": list(PIXELS.astype(np.uint8)),
    "float64": NUMBERS,
    "series": RNG.normal(size=(20, 30, 2)),
    "tokens": torch.tensor(RNG.integers(50, size=(20, 6))),
    "lists": NUMBERS.tolist(),
    "sparse": sparse.csr_matrix(NUMBERS * (NUMBERS > 0)),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_other_rows_come_back_in_their_own_container(name):
    rows = CONTAINERS[name]
    records = records_of_rows(rows)
    rebuilt = records.spec.schema.decode(records.x)
    assert (type(rebuilt), as_array(rebuilt).dtype) == (type(rows), as_array(rows).dtype)
    np.testing.assert_allclose(as_array(rebuilt), as_array(rows), atol=1e-6)
    assert (records.x.ndim == 4) == ("images" in name or "channels" in name)


def test_a_changed_text_loses_the_words_that_are_off_and_gains_those_that_are_on():
    texts = ["my card is Lost", "the parcel is late", "refund my parcel now"]
    records = records_of_rows(texts)
    first, second, _ = records.x
    assert records.spec.schema.decode(np.array([first * (1 - second)])) == ["my card Lost"]
    assert set(records.spec.schema.decode(np.array([first + second]))[0].split()) == {
        *texts[0].split(),
        *texts[1].split(),
    }


@pytest.mark.parametrize(
    "rows",
    [["dog bites man", "man bites dog", "a b c"], np.array([[1.0], [1 + 1e-12], [2]]), [[1], [1, 1], [2]]],
)
def test_records_that_differ_only_in_what_the_features_lose_stay_apart(rows):
    records = records_of_rows(rows)
    assert list(records.positions_of(records.x)) == [0, 1, 2]


def test_rows_of_unequal_lengths_take_no_changed_query():
    records = records_of_rows([[1], [1, 1], [2]])
    with pytest.raises(NotApplicable):
        records.spec.schema.decode(records.x + 1)


def test_a_model_that_answers_at_random_is_asked_afresh_each_time():
    x, y = blobs(400)
    forest, rng = RandomForestClassifier(10, random_state=0).fit(x[:200], y[:200]), np.random.default_rng(0)

    def noisy(rows):
        return 0.2 * forest.predict_proba(rows) + 0.8 * rng.dirichlet(np.ones(4), len(rows))

    Path("patient.py").write_text(
        SHIFTING.replace("target.probs(x)[:, 0]", "sum(target.signal(candidates) for _ in range(200))")
    )
    sides = (x[:200], y[:200]), (x[200:], y[200:])
    aucs = bench.audit(noisy, *sides, attacks=["threshold", "shifting"], plugins=["patient.py"]).results.auc
    without_noise = roc_auc_score(np.arange(400) < 200, forest.predict_proba(x)[np.arange(400), y])
    assert aucs[0] + 0.15 < aucs[1] > without_noise - 0.05


def test_a_model_that_refuses_a_changed_query_fails_no_cell():
    x = pd.DataFrame({"grade": np.arange(400) % 7 * 1.0})
    model = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(x[:200], x.grade[:200] > 2)
    audit = bench.audit(model, (x[:200], x.grade[:200] > 2), (x[200:], x.grade[200:] > 2), attacks=["nudge"])
    assert list(audit.results.status) == ["n/a"]


@pytest.mark.filterwarnings("ignore:.*holds an oracle")
@pytest.mark.parametrize("whole_numbers", [False, True])
def test_one_small_change_exposes_a_loaded_miashield_even_behind_a_function(whole_numbers):
    x, y = blobs(1400)
    x = pd.DataFrame((x * 1000).astype(int) if whole_numbers else x).add_prefix("f")
    sides = (x[:600], y[:600]), (x[600:1200], y[600:1200])
    defense = {"use": "miashield", "oracle": "ese", "training": {"epochs": 5}}
    bench.fit(defense, *sides[0], model="mlp", spare=(x[1200:], y[1200:]), seed=0).save("shield")
    fitted = bench.load("shield")
    for model in (fitted, fitted.predict_proba):
        audit = bench.audit(model, *sides, references=0, progress=False)
        assert (audit.verdicts["size"][0], audit.gate(0.05)) == ("severe", 3)
        assert audit.results.set_index("attack").auc["nudge"] > 0.9
    assert "not-probed" in bench.audit(fitted, *sides, attacks=["threshold"]).cautions

"""Fitting a defense to arrays, saving it, and loading it elsewhere."""

import json
import os
import shutil
import stat
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bench
from bench.api import InputError
from helpers import ROOT, SMALL_DEFENSES, mixed_table

MODEL = {"use": "small-cnn", "width": 2, "hidden": 8}
ANSWER_ELSEWHERE = """
import pathlib, numpy as np, bench
for folder in pathlib.Path("saved").iterdir():
    fitted, x = bench.load(folder), np.load("x.npy")
    np.savez(folder.name, probs=fitted.predict_proba(x), labels=fitted.predict(x))
"""


def test_every_shipped_defense_answers_alike_in_another_process(fashion, registry):
    assert {entry["use"] for entry in SMALL_DEFENSES.values()} == {
        name for name, (offer, *_) in registry.offers["defense"].items() if offer.package == "memberbench"
    }
    x, y = fashion.x[:160, ..., 0], np.array(list("abcdefghij"))[fashion.y[:160]]
    np.save("x.npy", queries := fashion.x[100:220, ..., 0])
    options = {"model": MODEL, "spare": (x[120:], y[120:])}
    fitted = {name: bench.fit(entry, x[:120], y[:120], **options) for name, entry in SMALL_DEFENSES.items()}
    for name, one in fitted.items():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            one.save(f"saved/{name}")
        assert any("reveals who" in str(each.message) for each in caught) == (
            SMALL_DEFENSES[name]["use"] == "miashield"
        )
        assert stat.S_IMODE(Path("saved", name).stat().st_mode) == 0o700
        stored = {path.name: path.read_bytes() for path in Path("saved", name).iterdir()}
        assert sorted(stored) == ["arrays.safetensors", "defense.json"]
        for row in (*x[:20], *x[:20].astype(np.float32), *x[:20].astype(np.float32) / 255):
            assert row.tobytes() not in stored["arrays.safetensors"]
    subprocess.run([sys.executable, "-c", ANSWER_ELSEWHERE], check=True)
    for name, one in fitted.items():
        answers = np.load(f"{name}.npz")
        assert np.array_equal(answers["probs"], one.predict_proba(queries)), name
        assert np.array_equal(answers["labels"], one.predict(queries)), name


@pytest.mark.parametrize(
    "name", sorted(file.parent.name for file in ROOT.glob("tests/stored/defense-format-1/*/defense.json"))
)
def test_a_stored_defense_of_format_1_gives_its_answers(name, fashion):
    stored = ROOT / "tests/stored/defense-format-1"
    found = bench.load(stored / name).predict_proba(fashion.x[110:130, 8:20, 8:20])
    expected = np.load(stored / "answers.npz")[name]
    # A step of MemGuard's search may turn on another processor's rounding.
    np.testing.assert_allclose(found, expected, atol=0.02 if name == "memguard" else 1e-5)
    assert np.median(np.abs(found - expected)) < 1e-6


@pytest.mark.parametrize("name", ["network", "forest", "linear", "scatter"])
def test_a_stored_defense_of_format_2_gives_its_answers(name):
    stored, queries = ROOT / "tests/stored/defense-format-2", mixed_table(260)[0][190:210]
    if name == "scatter":
        queries = (np.arange(20 * 144).reshape(20, 12, 12, 1) ** 2 % 251).astype(np.uint8)
    found = bench.load(stored / name).predict_proba(queries)
    np.testing.assert_allclose(found, np.load(stored / "answers.npz")[name], atol=1e-4)


def test_a_stored_defense_of_format_3_gives_its_answers_and_its_recipe():
    stored = ROOT / "tests/stored/defense-format-3"
    fitted = bench.load(stored / "network")
    found = fitted.predict_proba(mixed_table(260)[0][190:210])
    np.testing.assert_allclose(found, np.load(stored / "answers.npz")["network"], atol=1e-4)
    assert fitted.recipe.epochs == 7


@pytest.mark.parametrize("number", [3, 4])
def test_a_stored_defense_still_leaves_out_its_column_of_codes(number):
    stored = ROOT / f"tests/stored/defense-format-{number}"
    queries = mixed_table(260)[0][190:210].assign(code="never seen")
    found = bench.load(stored / "left-out").predict_proba(queries)
    np.testing.assert_allclose(found, np.load(stored / "left-out.npy"), atol=1e-4)


def test_a_column_that_is_left_out_is_noted():
    x, y = mixed_table(100)
    x["code"] = [f"k{row}" for row in range(100)]
    (note,) = bench.fit("none", x, y, model={"use": "sklearn", "estimator": "DecisionTreeClassifier"}).notes
    assert note.startswith("code")


def test_a_data_frame_with_text_labels_is_learned():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"income": rng.normal(5e4, 1e4, 600), "age": rng.integers(18, 80, 600)})
    labels = pd.Series(np.where(table.income > 5e4, "high", "low"))
    fitted = bench.fit(
        "none", table[:400], labels[:400], model="mlp", spare=(table[400:500], labels[400:500])
    )
    assert list(fitted.classes) == ["high", "low"]
    assert (fitted.predict(table[500:]) == labels[500:]).mean() > 0.9


def test_columns_are_matched_by_name_before_and_after_saving():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 3)) * [1, 10, 100], columns=list("abc"))
    y, moved = table.a > 0, table[["c", "a", "b"]].assign(extra="text")
    fitted, twin = (
        bench.fit("none", table, y, model="mlp", spare=(rows, y), seed=0) for rows in (table, moved)
    )
    fitted.save("saved")
    for one in (fitted, twin, bench.load("saved")):
        np.testing.assert_array_equal(one.predict_proba(moved), fitted.predict_proba(table.to_numpy()))
        with pytest.raises(InputError, match="lacks the columns 'b'"):
            one.predict(table.rename(columns={"b": "d"}))


def test_given_classes_do_not_tell_which_ones_the_rows_hold(fashion):
    x, y, private = fashion.x[:40], np.array(["cat", "ant"] * 20), SMALL_DEFENSES["dp-sgd"]
    listed = bench.fit(private, x, y, model=MODEL, classes=["cat", "rare", "ant"])
    assert (list(listed.classes), listed.predict_proba(x).shape) == (["cat", "rare", "ant"], (40, 3))
    with pytest.raises(InputError, match="classes="):
        bench.fit(private | {"epsilon": 0.3}, x, y, model=MODEL, seed=0)
    plain = bench.fit(
        "none", x, y, model="mlp", classes=["cat", "rare", "ant"], training={"epochs": 150}, seed=0
    )
    assert (plain.predict(x) == y).mean() > 0.9


def test_saving_to_an_empty_folder_works_where_one_cannot_be_replaced(monkeypatch):
    def as_on_windows(source, target):
        assert not Path(target).exists()
        real(source, target)

    real = os.rename
    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, as_on_windows)
    Path("empty").mkdir()
    bench.load(ROOT / "tests/stored/defense-format-1/none").save("empty")
    assert bench.load("empty").spec.shape == (12, 12, 1)


def test_only_a_given_seed_repeats_and_it_is_not_saved(fashion):
    x, y, private = fashion.x[:60], fashion.y[:60], SMALL_DEFENSES["dp-sgd"]
    fits = [
        bench.fit(private, x, y, model=MODEL, classes=range(10), seed=seed)
        for seed in (987654321, 987654321, None, None)
    ]
    first, again, secret, other = (fitted.predict_proba(x) for fitted in fits)
    assert np.array_equal(first, again)
    assert not np.array_equal(secret, other)
    fits[0].save("saved")
    assert "987654321" not in Path("saved/defense.json").read_text()
    assert 7.9 < bench.load("saved").facts["epsilon"] <= 8


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"defense": "miashild"}, "Did you mean 'miashield'"),
        ({"defense": {"use": "miashield", "oracle": "cbe"}}, "cbe needs spare rows"),
        ({"training": {"epoch": 1}}, "Did you mean 'epochs'"),
        ({"y": [0] * 20}, "two classes"),
        ({"y": [0, 1]}, "one label for each of 20"),
        ({"y": [0, None] * 10}, "missing labels"),
        ({"classes": [0, 1]}, "is not among classes"),
        ({"classes": [1, 1]}, "different labels"),
        ({"spare": 2}, "spare is 2"),
        ({"x": np.eye(20), "model": "small-cnn"}, "needs images"),
    ],
)
def test_bad_input_is_refused_before_training(change, cause, fashion, monkeypatch):
    monkeypatch.delattr("bench.training.loop.train")
    with pytest.raises(InputError, match=cause):
        bench.fit(**{"defense": "none", "x": fashion.x[:20], "y": fashion.y[:20]} | change)


def test_a_folder_is_neither_overwritten_nor_misread(fashion):
    shutil.copytree(ROOT / "tests/stored/defense-format-1/none", "saved")
    fitted = bench.load("saved")
    with pytest.raises(InputError, match="already exists"):
        fitted.save("saved")
    with pytest.raises(InputError, match="expected a batch"):
        fitted.predict(fashion.x[:2])
    Path("saved/arrays.safetensors").write_bytes(b"other")
    with pytest.raises(InputError, match="damaged"):
        bench.load("saved")
    Path("saved/defense.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="upgrade"):
        bench.load("saved")

"""All that a private defense's folder holds is public, or is paid for."""

import json
import math
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import bench
from bench.api import InputError, PrivacyBudget
from bench.metrics.gaussian import gaussian_epsilon
from bench.plugins.defenses._private_training import PrivateTraining
from bench.preparing.given import GivenRows, Texts
from bench.preparing.noisy_counts import NoisyCounts
from bench.preparing.private import prepare_privately
from helpers import blobs, visits

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DP_SGD = {"use": "dp-sgd", "epsilon": 1, "accountant": "rdp", "training": {"epochs": 2}}
LINEAR = {"use": "mlp", "hidden": []}


def table(count=600, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"salary": rng.normal(5e4, 1e4, count), "city": rng.choice(["Oslo", "Lima"], count).astype(object)}
    )
    return frame, np.where(frame.salary + 8e3 * (frame.city == "Oslo") > 5.4e4, "high", "low").astype(object)


def prepared(x, y, seed=0, epsilon=1, **given):
    options = {"persons": None, "spare": None, "classes": None, "texts": Texts([], None, "cpu")} | given
    rows = GivenRows.of(x, y, **options)
    return prepare_privately(
        rows, PrivacyBudget(epsilon, 1e-5), np.random.default_rng(seed), takes_tokens=False
    )


def test_a_rare_category_label_and_extreme_value_are_never_released():
    x, y = table(400)
    x.loc[7], y[7] = [987654321.0, "RARECITY"], "RARELABEL"
    for seed in range(200):
        found = prepared(x, y, seed)
        city, salary = sorted(found.encoding.columns, key=lambda column: column.name)
        assert (city.levels, list(found.classes), found.classes.dtype) == (
            ["lima", "oslo"],
            ["high", "low"],
            "U4",
        )
        assert salary.high < 5e6
        assert (len(found.rows), np.abs(found.rows.x).max() <= 20) == (400, True)


@pytest.mark.parametrize("spare", [None, 0, 0.2])
def test_the_saved_folder_names_nothing_rare_and_only_the_owner_is_told(spare):
    x, y = table()
    x.loc[7], y[7] = [math.inf, "RARECITY"], "RARELABEL"
    with pytest.warns(UserWarning, match="1 of 600"):
        bench.fit(DP_SGD, x, y, spare=spare, seed=0).save("saved")
    text = Path("saved/defense.json").read_text()
    assert "rare" not in text.lower()
    assert json.loads(text)["facts"]["unit"] == "record"


def test_a_plain_defense_still_keeps_every_label():
    x, y = table()
    x.loc[7], y[7] = [1.0, "RARECITY"], "RARELABEL"
    bench.fit("none", x, y, spare=0, training={"epochs": 1, "lr": 1e-12}).save("saved")
    assert "RARELABEL" in Path("saved/defense.json").read_text()


def test_one_odd_cell_changes_no_columns_kind_or_features():
    x, y = table(2000)
    x = x.assign(
        salary=x.salary.round().astype(str).astype(object), seen="2021-03-04", age=np.arange(2000.0) % 60
    )
    odd = x.copy()
    odd.loc[3] = ["lots", "Oslo", "never", np.nan]
    clean, changed = prepared(x, y, epsilon=8), prepared(odd, y, epsilon=8)
    assert [column.kind for column in changed.encoding.columns] == ["number", "category", "date", "number"]
    assert changed.encoding.feature_names() == clean.encoding.feature_names()


def test_the_scales_and_the_common_gaps_are_found_and_the_model_learns():
    x, y = table(6000)
    x["year"] = np.where(np.arange(6000) % 4, 1950 + np.arange(6000) % 70, np.nan)
    salary, _, year = prepared(x, y).encoding.columns
    assert (salary.centre, salary.spread) == (pytest.approx(5e4, abs=4e3), pytest.approx(1e4, rel=0.4))
    assert (year.marks_missing, salary.marks_missing) == (True, False)
    fitted = bench.fit(DP_SGD, x[:5000], y[:5000], model=LINEAR, seed=0)
    fitted.save("saved")
    assert (bench.load("saved").predict(x[5000:]) == y[5000:]).mean() > 0.9


def test_what_is_declared_costs_nothing():
    x, y = table()
    public = prepared(x, y, spare=table(100, seed=1), classes=["low", "high"])
    typed = prepared(x[["city"]].to_numpy() == "Oslo", y == "high")
    assert public.preparation.mu == typed.preparation.mu == 0 < prepared(x, y).preparation.mu
    assert typed.encoding.columns[0].kind == "boolean"


def test_a_value_of_one_person_is_not_released_however_many_rows_they_have():
    x, y = table(3000)
    person = np.r_[np.zeros(1000), np.arange(2000) + 1]
    x.loc[:999, "city"], y[:1000] = "RARECITY", "RARELABEL"
    by_row, by_person = prepared(x, y), prepared(x, y, persons=person)
    assert ("RARELABEL" in by_row.classes, "RARELABEL" in by_person.classes) == (True, False)
    assert by_person.encoding.columns[1].levels == ["lima", "oslo"]


@pytest.mark.parametrize("replaces", [False, True])
def test_the_noise_that_is_drawn_is_what_the_preparation_pays_for(replaces):
    class Spy:
        def normal(self, mean, deviation, count):
            deviations.append(deviation)
            return np.zeros(count)

    deviations = []
    counts = NoisyCounts.within(PrivacyBudget(1, 1e-5, replaces), 1000, 2, Spy())
    counts.frequent(["a"] * 1000, 1.5)
    counts.commonest(np.zeros(1000, int), 2, 0.25)
    mean = counts.mean(np.full(1000, 99.0), 7, 0.25)
    moved_by_one_unit = np.array([2**0.5, 2**0.5, 14] if replaces else [1, 1, 7])
    noise = np.array([*deviations[:2], 1000 * mean.noise])
    assert np.linalg.norm(moved_by_one_unit / noise) == pytest.approx(counts.cost.mu)
    assert mean.value == 7
    assert norm.sf(counts.threshold(1.5), 1, deviations[0]) <= counts.cost.delta * 1.5 / 2 * (1 + 1e-6)
    with pytest.raises(RuntimeError):
        counts.frequent(["a"], 0.1)


def test_the_released_centre_is_noisy():
    x, y = table(1500)
    centres = [prepared(x, y, seed).encoding.columns[0].centre for seed in range(20)]
    assert 300 < np.std(centres) < 2e4


def test_the_reported_epsilon_is_the_total_of_the_preparation_and_the_training():
    """With every row in each batch, all is one Gaussian mechanism, whose ε is exact."""
    x, y = table()
    defense = DP_SGD | {"accountant": "prv", "training": {"epochs": 9, "batch_size": 600}}
    fitted = bench.fit(defense, x, y, model=LINEAR, seed=0)
    facts, preparation = fitted.facts, fitted.preparation
    training_mu = 3 / facts["noise_multiplier"]
    exact = gaussian_epsilon(math.hypot(training_mu, preparation.mu), facts["delta"] - preparation.delta)
    assert (
        gaussian_epsilon(training_mu, 1e-5) < 0.9 < facts["epsilon"] - 0.02 < exact <= facts["epsilon"] <= 1
    )


def test_pate_refuses_a_share_pays_for_its_classes_and_saves_no_private_epsilon():
    x, y = blobs(900, separation=2)
    pate = {"use": "pate", "teachers": 20, "threshold": 0.5, "queries": 20}
    fit = partial(
        bench.fit, pate, x[:700], y[:700], model={"use": "sklearn", "estimator": "GaussianNB"}, seed=0
    )
    with pytest.raises(InputError, match="public"):
        fit(spare=0.2)
    fitted = fit(spare=(x[700:], y[700:]))
    scales = [fitted.defense.noise_scale(20, *spent) for spent in ([], [fitted.preparation])]
    assert (scales[1] > 1.02 * scales[0], fitted.facts["epsilon"]) == (True, pytest.approx(8))
    fitted.save("saved")
    assert "epsilon_data_dependent" in fitted.facts
    assert "epsilon_data_dependent" not in Path("saved/defense.json").read_text()


@pytest.mark.parametrize(
    ("defense", "spare", "odd"),
    [
        (DP_SGD, 0, 1e19),
        (DP_SGD, 0, 1e300),
        (DP_SGD, None, -np.inf),
        ({"use": "pate", "teachers": 2, "queries": 20, "self_training": False}, blobs(99, seed=1), 999999),
    ],
)
def test_one_extreme_value_does_not_decide_whether_a_model_comes_out(defense, spare, odd):
    x, y = blobs(300)
    x = x.astype(float)
    x[0, 2] = odd
    for seed in range(2):
        fitted = bench.fit(defense, x, y, spare=spare, classes=range(4), seed=seed)
        assert np.isfinite(fitted.predict_proba(x[1:])).all()


def test_a_plugin_that_only_reports_an_epsilon_pays_for_the_preparation_on_top(install):
    install(
        "own_dp",
        """
        class Own(Defense):
            def fit(self, ctx):
                ctx.report(epsilon=2, delta=1e-5)
                return {"classes": ctx.spec.classes}

            def probs(self, state, x):
                return np.full((len(x), state["classes"]), 1 / state["classes"])

        @hookimpl
        def bench_defenses():
            return {"own": Own}
        """,
    )
    x, y = table()
    y[7] = "RARELABEL"
    fitted = bench.fit("own", x, y, spare=0.2, seed=0)
    assert (list(fitted.classes), fitted.facts["unit"]) == (["high", "low"], "record")
    assert (2.1 < fitted.facts["epsilon"] < 4, fitted.facts["delta"] > 1e-5) == (True, True)


def test_with_persons_one_of_them_moves_a_step_by_at_most_one_clipped_gradient(monkeypatch):
    data, batches, real = visits(np.r_[300, np.full(99, 3)]), [], PrivateTraining.step

    def step(objective, run, batch):
        batches.append(batch.cpu().numpy())
        real(objective, run, batch)

    monkeypatch.setattr(PrivateTraining, "step", step)
    defense = DP_SGD | {"training": {"epochs": 50, "batch_size": 25}}
    fitted = bench.fit(defense, data.x, data.y, persons=data.person, classes=[0, 1], spare=0, seed=0)
    drawn = np.array([np.bincount(data.person[batch], minlength=100) for batch in batches])
    assert (drawn.shape, drawn.max()) == ((200, 100), 1)
    assert [drawn[:, 0].mean(), drawn.mean()] == [pytest.approx(0.25, abs=0.1), pytest.approx(0.25, abs=0.02)]
    assert len({row for batch in batches for row in batch[batch < 300]}) > 30
    assert [fitted.facts[name] for name in ("unit", "sample_rate", "steps")] == ["person", 0.25, 200]


def test_a_fit_without_a_seed_draws_from_the_cipher(monkeypatch):
    kinds, real_start, real_draw = set(), PrivateTraining.start, NoisyCounts._draw

    def start(objective, run):
        kinds.add(type(run.rng.bit_generator).__name__)
        real_start(objective, run)

    def draw(counts, *arguments):
        kinds.add(type(counts._rng.bit_generator).__name__)
        return real_draw(counts, *arguments)

    monkeypatch.setattr(PrivateTraining, "start", start)
    monkeypatch.setattr(NoisyCounts, "_draw", draw)
    bench.fit(DP_SGD, *table())
    assert kinds == {"ChaCha"}


def test_a_run_on_persons_has_an_epsilon_for_persons_and_an_audit_says_where_it_has_not(run):
    data = visits([5] * 300)
    pd.DataFrame(data.x).add_prefix("x").assign(label=data.y, patient=data.person).to_csv(
        "visits.csv", index=False
    )
    finished = run("""
        datasets: [{use: table, path: visits.csv, person: patient}]
        model: mlp
        split: {train: 100}
        defenses:
          - {use: dp-sgd, accountant: rdp, training: {epochs: 1}}
          - {use: pate, teachers: 2, queries: 10, self_training: false, student: {min_steps: 1}}
    """)
    assert list(finished.table("verdicts").epsilon_unit) == ["person"] * 2
    assert "for one person" in finished.said and "for one person" in Path("out/table.tex").read_text()

    inside = data.person < 150
    by_row = bench.fit(DP_SGD, *data.side(inside), classes=[0, 1], seed=0)
    persons = data.person[inside], data.person[~inside]
    audit = bench.audit(by_row, data.side(inside), data.side(~inside), persons=persons, attacks=["threshold"])
    assert list(audit.verdicts.loc[0, ["unit", "epsilon_unit", "guarantee"]]) == [
        "person",
        "record",
        "for-records-only",
    ]

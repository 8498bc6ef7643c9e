"""Audits and runs whose unit is a person."""

import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier

import bench
from bench.api import InputError, Samples
from bench.checks.blind import SHIFTED_ABOVE_Z, blind_check
from bench.results.run import Run
from helpers import ROOT, visits

brief_audit = partial(bench.audit, attacks=["threshold", "calibrated"], references=4, progress=False)
DATA = visits([12] * 400)
INSIDE = DATA.person < 200
SIDES = DATA.side(INSIDE), DATA.side(~INSIDE)
PERSONS = DATA.person[INSIDE], DATA.person[~INSIDE]


def booster(x, y, seed=0):
    return HistGradientBoostingClassifier(max_iter=12, early_stopping=False).fit(x, y)


def test_persons_are_found_where_their_single_rows_are_not():
    model = booster(*SIDES[0])
    by_id, by_person = (brief_audit(model, *SIDES, **{name: PERSONS}) for name in ("ids", "persons"))
    one_row_each = brief_audit(model, *((x[::12], y[::12]) for x, y in SIDES))
    row = by_person.verdicts.iloc[0]
    assert (row.unit, one_row_each.verdicts.unit[0], by_id.verdicts.auc[0]) == ("person", "record", row.auc)
    assert row.auc > 0.8 > 0.7 > one_row_each.verdicts.auc[0]
    assert (by_person.gate(0.05), by_person.cautions) == (3, [])
    assert list(by_person.results.members) == [200, 200]
    assert sorted(by_person.records.id.astype(int)) == list(range(200))


def test_a_persons_score_is_the_sum_over_all_their_rows_and_references_keep_them_whole():
    data, trained_on = visits(np.arange(120) % 5 + 1), []
    inside = data.person % 2 == 0
    owner_of = dict(zip(data.x[:, 0].tolist(), data.person, strict=True))

    def train(x, y, seed):
        trained_on.append(np.bincount([owner_of[value] for value in x[:, 0].tolist()], minlength=120))
        return booster(x, y)

    model = booster(*data.side(inside))
    persons = data.person[inside], data.person[~inside]
    brief_audit(model, data.side(inside), data.side(~inside), persons=persons, train=train, out="out")
    assert all(((rows == 0) | (rows == np.bincount(data.person))).all() for rows in trained_on)
    assert [(rows > 0).sum() for rows in trained_on] == [60] * 4

    run = Run.read(Path("out"))
    scores = run.scores.query("attack == 'threshold'").merge(run.rows.drop_duplicates("record"), on="record")
    log_odds = model.decision_function(data.x) * (2 * data.y - 1)
    expected = np.bincount(data.person, log_odds - log_odds.mean())
    np.testing.assert_allclose(scores.score, expected[scores.id.astype(int)], atol=1e-6)


@pytest.mark.parametrize("extra_rows", ["none", "all members", "a few members"])
def test_a_model_of_other_persons_does_not_leak_whatever_the_numbers_of_rows(extra_rows):
    counts = np.random.default_rng(0).integers(2, 8, 700)
    counts[: {"none": 0, "all members": 300, "a few members": 24}[extra_rows]] *= 8
    data = visits(counts)
    model = booster(*data.side(data.person >= 600))
    sides = data.person < 300, (data.person >= 300) & (data.person < 600)
    audit = brief_audit(model, *map(data.side, sides), persons=[data.person[side] for side in sides])
    expected = {"none": ["no-leak-found"], "all members": ["inconclusive"]}
    assert audit.verdict in expected.get(extra_rows, ["no-leak-found", "inconclusive"])


def test_the_blind_check_is_not_misled_by_a_persons_like_rows_and_still_sees_a_shift():
    alike = DATA.x[DATA.person * 12] + DATA.x / 10
    by_row, by_person = Samples(alike, DATA.y), Samples(alike, DATA.y, DATA.person)
    assert blind_check(by_person, INSIDE).z < SHIFTED_ABOVE_Z < blind_check(by_row, INSIDE).z
    shifted = Samples(DATA.x + 0.3 * INSIDE[:, None], DATA.y, DATA.person)
    assert blind_check(shifted, INSIDE).z > SHIFTED_ABOVE_Z


def test_a_person_on_both_sides_is_a_member_even_where_a_gap_made_floats_of_the_ids():
    outside = PERSONS[1].astype(float)
    outside[:24], outside[-1] = 7, np.nan
    audit = brief_audit(booster(*SIDES[0]), *SIDES, persons=(PERSONS[0], outside), attacks=["threshold"])
    assert list(audit.results.non_members) == [200 - 2 + 1]
    with pytest.raises(InputError, match="both sides"):
        brief_audit(booster(*SIDES[0]), *SIDES, persons=(PERSONS[0], PERSONS[0]))


def test_a_group_is_small_by_its_persons_and_holds_whoever_has_a_row_in_it():
    ward = np.where(np.arange(4800) % 12 == 5, "surgery", "general").astype(object)
    ward[DATA.person < 3] = "SECRET"
    groups = {"ward": (ward[INSIDE], ward[~INSIDE])}
    audit = brief_audit(booster(*SIDES[0]), *SIDES, persons=PERSONS, groups=groups, attacks=["threshold"])
    assert audit.groups.set_index("group").members["ward=surgery"] == 197
    assert "SECRET" not in audit._repr_html_() + audit.groups.to_csv()


def test_the_example_finds_patients_and_merges_with_a_run_on_them(cli):
    names = runpy.run_path(str(ROOT / "examples/audit/visits.py"))
    audit = names["audit"]
    assert (audit.verdict, audit.cautions, audit.gate(0.05)) == ("leaks", [], 3)
    audit.save("out")
    names["visits"].assign(label=names["admitted"]).to_csv("visits.csv", index=False)
    table = {"use": "table", "path": "visits.csv", "person": "patient"}
    Path("suite.yaml").write_text(yaml.safe_dump({"datasets": [table], "attacks": ["threshold"]}))
    bench.run("suite.yaml", overrides=["defenses=[none]"], out="run", progress=False)
    assert pd.read_csv("run/verdicts.csv").unit[0] == "person"
    assert pd.read_csv("run/records.csv").id.str.fullmatch(r"P\d{4}").all()
    assert cli("report", "out", "run", "--out", "both").status == 0
    assert len(Run.read(Path("both")).rows) == sum(len(Run.read(Path(name)).rows) for name in ("out", "run"))


def write_losses(name, trained_on):
    model = booster(*DATA.side(trained_on))
    loss = -np.log(model.predict_proba(DATA.x)[np.arange(len(DATA.y)), DATA.y])
    frame = {"member": trained_on, "loss": loss, "patient": DATA.person, "visit": np.arange(len(loss))}
    pd.DataFrame(frame).to_csv(name, index=False)


def test_a_file_is_audited_by_person_and_its_references_must_keep_persons_whole(cli):
    rng = np.random.default_rng(0)
    half, rows_half = (rng.permutation(400) < 200)[DATA.person], rng.random(4800) < 0.5
    for name, trained_on in {"a": INSIDE, "b": half, "c": ~half, "d": rows_half, "e": ~rows_half}.items():
        write_losses(f"{name}.csv", trained_on)
    command = ("audit", "a.csv", "--id", "visit", "--person", "patient", "--out", "out", "--max-tpr", "2%")
    finished = cli(*command, "--reference", "b.csv", "--reference", "c.csv")
    assert (finished.status, finished.table("verdicts").unit[0]) == (3, "person")
    assert set(finished.results.members) == {200}
    refused = cli(*command, "--reference", "d.csv", "--reference", "e.csv")
    assert (refused.status, "person" in refused.stderr) == (2, True)


def test_a_run_scores_every_row_of_a_person(run):
    table = pd.DataFrame(DATA.x).add_prefix("x").assign(label=DATA.y, patient=DATA.person)
    table.to_csv("visits.csv", index=False)
    finished = run("""
        datasets: [{use: table, path: visits.csv, person: patient}]
        model: {use: sklearn, estimator: HistGradientBoostingClassifier, options: {max_iter: 12}}
        split: {train: 200, candidates: 150, known: 20, spare: 10, validation: 0, calibration: 0}
        attacks: [threshold, calibrated]
        references: 4
        canaries: {kind: duplicate, count: 10}
    """)
    row = finished.table("verdicts").iloc[0]
    assert (row.unit, row.verdict, row.auc > 0.78) == ("person", "leaks", True)
    assert finished.results.queries[0] == 2 * 140 * 12


@pytest.mark.parametrize(
    "defense",
    [
        {"use": "ensemble"},
        {"use": "miashield", "oracle": "ese"},
        {"use": "pate", "teachers": 5, "epsilon": None},
        {"use": "selena", "models": 4, "withheld": 2},
        {"use": "stacking"},
        {"use": "miashield-distilled"},
    ],
    ids=lambda defense: defense["use"],
)
def test_a_defense_keeps_each_persons_rows_together(defense, monkeypatch):
    data, trained_on = visits([4] * 60), []
    owner_of = dict(zip(data.x[:, 0].tolist(), data.person, strict=True))
    real_fit = ExtraTreesClassifier.fit

    def spy(self, x, y, **options):
        owners = [owner_of[value] for value in x[:, 0].tolist() if value in owner_of]
        trained_on.append(np.bincount(owners, minlength=60) if owners else np.zeros(60))
        return real_fit(self, x, y, **options)

    monkeypatch.setattr(ExtraTreesClassifier, "fit", spy)
    model = {"use": "sklearn", "estimator": "ExtraTreesClassifier", "options": {"n_estimators": 2}}
    public = visits([1] * 80, seed=1)
    fit = partial(bench.fit, defense, data.x, data.y, model=model, spare=(public.x, public.y), seed=0)
    fit(persons=data.person)
    assert 0 < trained_on[0].sum() < 240
    assert all(np.isin(rows, (0, 4)).all() for rows in trained_on)
    trained_on.clear()
    fit()
    assert not np.isin(trained_on[0], (0, 4)).all()


def test_fit_takes_the_persons_from_a_column_which_is_then_no_feature():
    data = visits([4] * 60)
    frame = pd.DataFrame(data.x).add_prefix("x").assign(patient=[f"P{number}" for number in data.person])
    fitted = bench.fit("ensemble", frame, data.y, persons="patient", spare=0.2, training={"epochs": 1})
    assert (fitted.spec.shape, len(fitted.state["homes"])) == ((8,), 4 * 48)
    assert len(fitted.predict(frame)) == 240
    with pytest.raises(InputError, match="240"):
        bench.fit("ensemble", data.x, data.y, persons=[1, 2])

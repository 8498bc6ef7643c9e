"""An audit's references as a panel: their size and growth, the gate, wrong sides, and each record's risk."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, early_stopping
from sklearn.datasets import make_classification
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeClassifier

import bench
from bench.api import InputError
from helpers import plugins_with

X, Y = make_classification(8000, 10, n_informative=6, flip_y=0.2, random_state=0)


def sides(members=800, others=200, x=X, y=Y):
    return (x[:members], y[:members]), (x[members : members + others], y[members : members + others])


def audit(model, given=None, attacks=("threshold", "lira", "rmia"), **options):
    return bench.audit(model, *(given or sides()), attacks=list(attacks), progress=False, **options)


def booster(x, y, seed=0, rounds=40):
    return LGBMClassifier(n_estimators=rounds, verbose=-1, n_jobs=1).fit(x, y)


def linear(x, y, seed=0):
    return LogisticRegression().fit(x, y)


def as_a_function(model):
    return lambda x: model.predict_proba(x)


def counting(train, sizes):
    return lambda x, y, seed: sizes.append(len(x)) or train(x, y, seed)


@pytest.mark.parametrize(
    ("members", "others", "asked", "count", "size"),
    [
        (800, 200, None, 10, 800),
        (750, 250, None, 8, 750),
        (700, 300, None, 8, 700),
        (500, 500, None, 8, 500),
        (300, 700, None, 8, 300),
        (800, 200, 5, 5, 800),
        (800, 200, 12, 12, 800),
        (800, 200, 8, 8, 750),
    ],
)
def test_references_have_the_models_size_wherever_their_number_allows(members, others, asked, count, size):
    sizes, given = [], sides(members, others)
    found = audit(booster(*given[0]), given, train=counting(booster, sizes), references=asked)
    assert sizes == [size] * count
    assert (found.cautions, list(found.panel.models)) == ([], [] if asked == 5 else [count])
    assert found.records.risk.notna().sum() == members


def test_a_number_of_references_that_fits_no_round_is_refused():
    with pytest.raises(InputError, match="multiple of 5"):
        audit(linear(*sides()[0]), references=7)


def test_a_panel_clears_a_sound_model_whose_own_interval_is_too_wide(cli):
    given = sides(400, 80)
    model = linear(given[0][0][:, :3], given[0][1])
    given = [(x[:, :3], y) for x, y in given]
    found = audit(model, given, out="out")
    assert (found.gate(0.05), audit(model, given, references=2).gate(0.05)) == (0, 4)
    x, y = (np.concatenate(parts) for parts in zip(*given, strict=True))
    cross_validated = (cross_val_predict(model, x, y, cv=6) == y).mean()
    assert found.panel.metric_value[0] == pytest.approx(cross_validated, abs=0.02)

    for private_file in Path("out").glob("*s.parquet"):
        private_file.unlink()
    assert cli("report", "out", "--max-tpr", "5%").status == 0


def test_stand_ins_may_fail_a_model_but_never_clear_one():
    given = [(x[:, :3], y) for x, y in sides(400, 80)]
    assert audit(as_a_function(linear(*given[0])), given).gate(0.05) == 4
    given = sides(400, 80)
    assert audit(as_a_function(booster(*given[0])), given).gate(0.05) == 3


def test_a_panel_fails_a_model_that_has_too_few_non_members_to_fail_by_itself():
    given = sides(400, 80)
    model = booster(*given[0])
    assert (audit(model, given).gate(0.05), audit(model, given, references=2).gate(0.05)) == (3, 4)


def test_a_panel_does_not_clear_an_attack_that_finds_more_in_the_model_than_in_it():
    given = [(x[:, :3], y) for x, y in sides(400, 80)]
    members = {row.astype("f4").tobytes() for row in given[0][0]}

    class Insider(bench.api.Attack):
        """It knows something of the audited model's members, and nothing of any reference's."""

        needs = {"signal"}

        def score(self, target, candidates, ctx):
            return ctx.rng.normal(size=len(candidates)) + [
                1.0 * (row.tobytes() in members) for row in candidates.x
            ]

    assert audit(linear(*given[0]), given, ["lira", "insider"], plugins=plugins_with(Insider)).gate(0.05) == 4


def test_the_panel_grows_only_near_the_limit_and_the_gate_says_what_would_settle_it():
    def train(x, y, seed):
        return LGBMClassifier(n_estimators=25, num_leaves=4, verbose=-1, n_jobs=1).fit(x, y)

    model = train(*sides()[0], 0)
    grown = audit(model, train=train, attacks=["rmia"])
    assert grown.panel.models[0] in (20, 40)
    assert f"to {grown.panel.models[0]} models" in str(grown)
    (verdict,) = grown.judged.datasets[0].verdicts.values()
    assert max(each.targets for each in verdict.panel.figures) <= grown.panel.models[0]  # none counts twice
    fixed = audit(model, train=train, attacks=["rmia"], references=10)
    assert fixed.panel.models[0] == 10
    assert fixed.panel.tpr_low[0] < 0.05 < fixed.panel.tpr_high[0]
    with pytest.raises(AssertionError, match=r"about [\d,]+ (models|records)"):
        fixed.assert_within(0.05)


WRONG_SIDES = {
    "right": lambda: (booster(X[:1600], Y[:1600]), sides(1600, 400)),
    "fitted again on all rows": lambda: (booster(X[:2000], Y[:2000]), sides(1600, 400)),
    "another split": lambda: (booster(X[200:1800], Y[200:1800]), sides(1600, 400)),
    "a sample of the members": lambda: (
        booster(X[:4000], Y[:4000]),
        [(X[:1000], Y[:1000]), (X[-1000:], Y[-1000:])],
    ),
}


@pytest.mark.parametrize("case", WRONG_SIDES)
def test_a_model_that_leaks_less_than_its_panel_holds_the_gate(case):
    found = audit(*WRONG_SIDES[case]())
    assert found.cautions == ([] if case == "right" else ["unlike-references"])
    assert found.gate("100%") == (0 if case == "right" else 4)


@pytest.mark.parametrize("folds", [2, 5, 10], ids=["one pair", "five folds", "two rounds"])
@pytest.mark.parametrize("case", WRONG_SIDES)
def test_wrong_sides_show_against_references_from_files_too(case, folds, cli):
    model, given = WRONG_SIDES[case]()
    x, y = (np.concatenate(parts) for parts in zip(*given, strict=True))

    def save(name, model, member):
        answers = {"member": member, "label": y, "probability": model.predict_proba(x)[:, 1]}
        pd.DataFrame(answers).to_csv(name, index=False)
        return ["--reference", name]

    save("model.csv", model, np.arange(len(y)) < len(given[0][1]))
    size = min(folds, 5) if len(given[0][1]) > len(given[1][1]) else 2
    references = []
    for number in range(folds // size * size):
        kept = np.random.default_rng(number // size).permutation(len(y)) % size != number % size
        references += save(f"{number}.csv", booster(x[kept], y[kept]), kept)
    finished = cli("audit", "model.csv", *references, "--attack", "lira", "--out", "out")
    assert ("unlike-references" in str(finished.table("verdicts").cautions[0])) == (case != "right")


@pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")
def test_a_booster_that_stopped_early_gets_clones_of_its_real_length():
    model = LGBMClassifier(n_estimators=500, verbose=-1, n_jobs=1)
    model.fit(*sides()[0], eval_set=[(X[-500:], Y[-500:])], callbacks=[early_stopping(5, verbose=False)])
    assert audit(model).cautions == []


def test_the_few_who_are_found_for_certain_come_first_and_are_counted_beside_a_pass():
    x = np.column_stack([X[:2000, :3], np.eye(2000, 6) * 30])  # six members each have a column to themselves
    y = Y[:2000].copy()
    y[:6] = 1 - linear(x[:, :3], y).predict(x[:6, :3])
    given = sides(1600, 400, x, y)
    found = audit(linear(*given[0]), given, ["calibrated"], prior=0.2)
    found.save("out", max_tpr="5%")
    row = found.verdicts.iloc[0]
    assert set(found.records.record[:6]) == set(range(6))
    assert (found.gate(0.05), row.exposed) == (0, (found.records.risk >= 0.5).sum())
    assert 6 <= row.exposed < 12
    tpr = row.tpr_at_1pct_fpr
    assert row.precision == pytest.approx(0.2 * tpr / (0.2 * tpr + 0.8 * 0.01))
    assert f"{row.exposed:.0f} members" in Path("out/report.html").read_text(encoding="utf-8")
    assert Path("out/risks.parquet").stat().st_mode & 0o077 == 0


def test_risks_are_raised_where_only_another_attack_sees_the_leak():
    given = sides(400, 400)
    members = {row.astype("f4").tobytes() for row in given[0][0]}

    class Knowing(bench.api.Attack):
        def score(self, target, candidates, ctx):
            return np.array([row.tobytes() in members for row in candidates.x])

    found = audit(linear(*given[0]), given, ["lira", "knowing"], plugins=plugins_with(Knowing))
    assert found.verdicts.exposed[0] == 400


def test_without_references_no_record_is_ranked():
    found = audit(DecisionTreeClassifier(random_state=0).fit(*sides()[0]), references=0, out="out")
    assert found.verdict == "leaks"
    assert (len(found.panel), found.records.risk.isna().all(), np.isnan(found.verdicts.exposed[0])) == (
        0,
        True,
        True,
    )
    assert found.records.record.is_monotonic_increasing
    assert "<figure>" not in Path("out/records.html").read_text(encoding="utf-8")


def test_a_regressors_panel_of_persons_gives_its_error_and_each_persons_risk():
    y = X[:, 0] + np.random.default_rng(0).normal(scale=2, size=len(X))
    given, persons = sides(800, 200, y=y), np.arange(1000) // 2
    found = audit(LinearRegression().fit(*given[0]), given, ["lira"], persons=(persons[:800], persons[800:]))
    assert found.panel.metric_value[0] == pytest.approx(2, abs=0.15)
    assert found.records.risk.notna().sum() == 400


@pytest.mark.parametrize("prior", [0, 1, 10, "half", float("nan")])
def test_a_prior_that_is_no_share_is_refused(prior):
    with pytest.raises(InputError, match="prior"):
        audit(linear(*sides()[0]), prior=prior)


def test_a_small_group_that_only_the_panel_shows_to_be_exposed_holds_the_gate():
    rng = np.random.default_rng(0)
    in_ward = np.arange(1000) % 16 == 0
    x = np.column_stack([X[:1000, :3], rng.normal(size=(1000, 20)) * in_ward[:, None]])
    y = np.where(in_ward, rng.integers(2, size=1000), Y[:1000])
    given = sides(x=x, y=y)
    found = audit(linear(*given[0]), given, groups={"ward": (in_ward[:800], in_ward[800:])}, references=10)
    with pytest.raises(AssertionError, match=r"within ward=.* in a panel"):
        found.assert_within(0.12)

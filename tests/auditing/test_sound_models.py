"""Sound models must pass with no waiver, and the same checks must still stop the unsound."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import bench
from bench.metrics.intervals import Interval
from bench.report.details import low_rates
from bench.report.wording import percent, rate_with_interval
from bench.verdicts import JudgedRun
from gate_simulations import CASES, sound_audit
from helpers import made_up_run, verdict_of

ATTACKS = {"attacks": ["threshold", "rmia"]}


def audit_of(model, x, y, cut, **options):
    return bench.audit(model, (x[:cut], y[:cut]), (x[cut:], y[cut:]), progress=False, **ATTACKS | options)


def drifting(rows=2500):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 4))
    x[:, 3] = np.linspace(0, 1, rows)
    return x, (rng.random(rows) < expit(1.5 * x[:, 0])).astype(int)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_sound_model_passes(case):
    audit = sound_audit(0, **case, **ATTACKS)
    assert audit.gate(0.05) == 0
    assert audit.verdict not in ("learned-nothing", "inconclusive")
    assert audit.cautions == (["shifted"] if "drift" in case else [])


def test_a_leak_behind_a_shift_is_measured_by_the_panel():
    x, y = drifting()
    audit = audit_of(RandomForestClassifier(20, random_state=0).fit(x[:2000], y[:2000]), x, y, 2000)
    assert (audit.verdict, audit.cautions, audit.gate(0.05)) == ("leaks", ["shifted"], 3)
    assert audit.verdicts["tpr_at_1pct_fpr"][0] == audit.panel["tpr_at_1pct_fpr"][0]


def test_a_shift_stays_inconclusive_without_true_references():
    x, y = drifting()
    audit = audit_of(LogisticRegression().fit(x[:2000], y[:2000]), x, y, 2000, references=0)
    assert (audit.verdict, audit.gate(0.05, accept=["no-references"])) == ("inconclusive", 4)


def test_a_shift_does_not_excuse_a_final_fit_on_all_rows():
    x, y = drifting()
    audit = audit_of(RandomForestClassifier(20, random_state=0).fit(x, y), x, y, 2000)
    assert "unlike-references" in audit.cautions
    assert audit.gate(0.05) != 0


def test_unscaled_inputs_are_caught_even_if_their_order_is_kept():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 2))
    y = (rng.random(2000) < expit(-2 + 1.5 * x[:, 0])).astype(int)
    model = LogisticRegression().fit(x[:1000], y[:1000])
    assert "at-baseline" not in audit_of(model, x, y, 1000, references=0).cautions
    assert "at-baseline" in audit_of(model, x - 30, y, 1000, references=0).cautions


class NeedsMore(LogisticRegression):
    message = None

    def fit(self, x, y, validation=None):
        if validation is None and self.message is None:
            raise ValueError("Early stopping needs validation rows.")
        if validation is None:
            raise ValueError(f"cannot use {x[0, 0]}")
        return super().fit(x, y)


class QuotesARecord(NeedsMore):
    message = "with a value"


@pytest.mark.parametrize(("kind", "is_shared"), [(NeedsMore, True), (QuotesARecord, False)])
def test_a_clone_that_fails_gives_its_cause_but_no_record(kind, is_shared, caplog):
    x, y = drifting(400)
    x = x[:, :2]
    text = " ".join(str(audit_of(kind().fit(x[:200], y[:200], validation=()), x, y, 200)).split())
    assert "train=" in text
    assert ("needs validation rows" in text) == is_shared
    assert "cannot use" not in text
    assert ("cannot use" in caplog.text) != is_shared


def test_a_further_attack_never_lowers_the_headline():
    rng = np.random.default_rng(0)
    member = np.arange(6000) % 2 == 0
    narrow = rng.normal(size=6000) * (1 + 0.3 * member) + 0.6 * member
    wide = rng.normal(size=6000) + 0.85 * member
    alone = verdict_of(made_up_run({"narrow": narrow}, member))
    both = verdict_of(made_up_run({"narrow": narrow, "wide": wide}, member))
    assert both.evidence["wide"].auc.value > both.evidence["narrow"].auc.value
    assert both.evidence["wide"].tpr.value < alone.tpr.value == both.tpr.value


def test_the_gate_and_the_report_read_the_figures_of_the_headline():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 6))
    y = (rng.random(3000) < expit(-2 + x[:, 0])).astype(int)
    model = GradientBoostingClassifier(n_estimators=30, max_depth=5, random_state=0).fit(x[:1500], y[:1500])
    audit = audit_of(model, x, y, 1500, references=4, attacks=["threshold", "lira", "rmia"])
    assert audit.verdicts["tpr_low"][0] == pytest.approx(audit.results["tpr_low_1pct"].max())

    audit.save("release-2", max_tpr=0.05)
    page = re.sub(r"(<[^>]+>|\s)+", " ", Path("release-2/report.html").read_text().partition("</style>")[2])
    worst = audit.groups.query("group == 'class=1' and leaks").nlargest(1, "tpr_at_1pct_fpr").iloc[0]
    with_interval = rate_with_interval(Interval(worst.tpr_at_1pct_fpr, worst.tpr_low, worst.tpr_high))
    assert percent(worst.tpr_at_1pct_fpr) in page.partition("Appendix")[0]
    assert with_interval in page.partition("Appendix")[2][:1000]
    assert with_interval in page.partition("Worst groups")[2][:200]
    assert "audit.save" not in page
    assert "preprocessing" in page


def test_a_mean_over_seeds_has_the_interval_of_the_mean():
    member = np.arange(4000) % 2 == 0
    score = np.random.default_rng(0).normal(size=4000) + 2 * member

    def widths(seeds):
        (table,) = low_rates(JudgedRun(made_up_run({"a": score}, member, seeds=seeds)).datasets[0])
        intervals = [column.cells[0] for column in table.columns if "interval" in column.heading]
        return np.array([np.ptp([float(end) for end in re.findall(r"[\d.]+", each)]) for each in intervals])

    assert widths(range(4)) == pytest.approx(widths([0]) / 2, abs=0.2)


def patients(count, visits, decimals=1):
    rng = np.random.default_rng(0)
    fixed = pd.DataFrame(
        {
            "age": rng.integers(18, 90, count),
            "height": rng.normal(170, 10, count).round(decimals),
            "weight": rng.normal(75, 14, count).round(decimals),
        }
    )
    table = fixed.loc[rng.permutation(np.repeat(np.arange(count), visits))].reset_index(names="patient")
    return table.assign(pulse=rng.normal(70, 9, len(table)).round(), sugar=rng.normal(size=len(table)))


def cautions_on(table, **options):
    x = table.drop(columns="patient")
    y = (x["sugar"] > 0).astype(int)
    cut = len(x) // 2
    model = LogisticRegression(max_iter=1000).fit(x[:cut], y[:cut])
    return audit_of(model, x, y, cut, references=0, attacks=["threshold"], **options)


@pytest.mark.parametrize(("count", "visits", "decimals"), [(200, 20, 1), (1500, 2, 0), (300, 5, 9)])
def test_visits_that_were_split_by_row_hold_the_gate(count, visits, decimals):
    audit = cautions_on(patients(count, visits, decimals))
    assert "repeated-persons" in audit.cautions
    assert "age, height, weight" in " ".join(str(audit).split())
    assert audit.gate(0.05, accept=["no-references"]) == 4
    assert audit.gate(0.1, accept=["no-references", "repeated-persons"]) == 0


def test_strangers_derived_columns_and_dates_are_no_persons():
    table = patients(6000, 1, decimals=0)
    day = pd.to_datetime(np.random.default_rng(1).integers(18000, 19000, 6000), unit="D")
    table = table.assign(
        bmi=table["weight"] / table["height"] ** 2,
        age_squared=table["age"] ** 2 / 100,
        day=day.day,
        day_of_year=day.day_of_year,
        weekday=day.day_of_week,
        week=day.isocalendar()["week"].to_numpy(int),
    )
    assert "repeated-persons" not in cautions_on(table).cautions


def test_visits_that_were_split_by_patient_are_no_fault():
    assert "repeated-persons" not in cautions_on(patients(400, 10).sort_values("patient")).cautions


def test_a_computed_instalment_is_no_person():
    rng = np.random.default_rng(0)
    amount = rng.integers(1, 40, 3000) * 1000.0
    term = rng.choice([12, 24, 36, 60], 3000)
    rate = rng.integers(8, 40, 3000) / 2400
    instalment = amount * rate / (1 - (1 + rate) ** -term)
    loans = pd.DataFrame({"amount": amount / 1e4, "term": term, "rate": rate, "instalment": instalment / 1e3})
    assert (
        "repeated-persons" not in cautions_on(loans.assign(patient=0, sugar=rng.normal(size=3000))).cautions
    )


def test_customers_who_never_ordered_are_no_copies():
    rng = np.random.default_rng(0)
    orders = rng.poisson(3, 3000) * (rng.random(3000) < 0.6)
    total = orders * rng.lognormal(size=3000)
    x = np.column_stack(
        [orders, total, np.where(orders, rng.random(3000), 3), rng.integers(18, 80, 3000) / 10]
    )
    y = (rng.random(3000) < expit(orders - 2)).astype(int)
    assert audit_of(LogisticRegression().fit(x[:2250], y[:2250]), x, y, 2250, references=0).cautions == [
        "no-references"
    ]


def test_a_regressor_of_a_quantile_has_learned_but_one_on_the_wrong_scale_is_held():
    x = np.random.default_rng(0).normal(size=(1000, 2))
    y = 0.5 * x[:, 0] + np.random.default_rng(1).normal(size=1000)
    model = GradientBoostingRegressor(loss="quantile", alpha=0.9, max_depth=1).fit(x[:500], y[:500])
    assert "at-baseline" not in audit_of(model, x, y, 500, references=0).cautions
    assert "at-baseline" in audit_of(model, x, y + 10, 500, references=0).cautions


def test_under_real_drift_only_the_models_own_recipe_clears_it():
    x, _ = drifting()
    y = (np.random.default_rng(1).random(2500) < expit(x[:, 0] + 3 * x[:, 3] ** 4 - 1)).astype(int)
    model = LogisticRegression().fit(x[:2000], y[:2000])
    assert audit_of(model, x, y, 2000).gate(0.05) == 0
    assert (
        audit_of(model, x, y, 2000, train=lambda x, y, seed: LogisticRegression(C=1e-3).fit(x, y)).gate(0.05)
        == 4
    )


def with_postcodes():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"postcode": rng.integers(10_000, 12_000, 2000), "age": rng.normal(size=2000)})
    return x, (rng.random(2000) < expit(x["age"] + (x["postcode"] - 11_000) / 1000)).astype(int)


def encoding_postcodes():
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    return make_column_transformer((encoder, ["postcode"]), remainder="passthrough")


def test_a_panel_does_not_clear_the_shift_of_an_encoder_outside_the_model():
    x, y = with_postcodes()
    encoded = encoding_postcodes().fit(x[:1500]).transform(x)
    model = LogisticRegression(max_iter=1000).fit(encoded[:1500], y[:1500])
    assert audit_of(model, encoded, y, 1500).gate(0.05) == 4


def test_an_encoder_of_whole_numbers_gives_its_members_away():
    x, y = with_postcodes()
    model = make_pipeline(encoding_postcodes(), LogisticRegression(max_iter=1000)).fit(x[:1500], y[:1500])
    audit = audit_of(model, x, y, 1500, attacks=["unknown-value"])
    assert "holds-records" in audit.cautions
    assert audit.gate(0.05) == 3
    as_amounts = LogisticRegression(max_iter=1000).fit(x[:1500], y[:1500])
    assert audit_of(as_amounts, x, y, 1500, attacks=["unknown-value", "threshold"]).verdict == "no-leak-found"


def test_wrong_inputs_that_still_rank_a_little_are_held():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 2))
    y = (rng.random(3000) < expit(-1.5 + 2 * x[:, 0] + 0.5 * x[:, 1])).astype(int)
    model = GradientBoostingClassifier(max_depth=1).fit(x[:1500], y[:1500])
    audit = audit_of(model, x + np.array([30, 0]), y, 1500, references=0)
    assert "at-baseline" in audit.cautions
    assert audit.verdict != "learned-nothing"


@pytest.mark.parametrize("visits", [1, 8])
def test_an_age_with_several_categories_is_a_fingerprint(visits):
    rng = np.random.default_rng(0)
    sizes = {"age": 70, "sex": 2, "region": 8, "insurer": 6, "smoker": 2}
    fixed = pd.DataFrame({name: rng.integers(size, size=3200 // visits) for name, size in sizes.items()})
    table = fixed.loc[rng.permutation(np.repeat(fixed.index, visits))].reset_index(names="patient")
    table = table.assign(ward=rng.integers(5, size=3200), sugar=rng.normal(size=3200))
    assert ("repeated-persons" in cautions_on(table).cautions) == (visits > 1)

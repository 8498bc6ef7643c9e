"""No output that others may read holds anything about one record."""

import re
import shutil
import stat
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import bench
from bench.report.files import write_run
from bench.results.folder import SHAREABLE_FILES
from bench.results.run import Run
from bench.tables import Notation, group_names
from bench.verdicts import JudgedRun
from helpers import ROOT, gate_of, made_up_run

ROWS = 600


@dataclass
class Planted:
    table: pd.DataFrame
    rare_names: list
    secrets: list


def planted(seed):
    """A table with ids, a rare label, a rare town with its one-hot column, and extreme salaries."""
    rng = np.random.default_rng(seed)
    rare_label, rare_town, prefix = ("".join(rng.choice(list("bcdfgkqxz"), 9)) for _ in range(3))
    table = pd.DataFrame(
        {
            "patient": [f"{prefix}{row}" for row in range(ROWS)],
            "town": rng.choice(["Oslo", "Lima"], ROWS).astype(object),
            "salary": rng.integers(100_000, 900_000, ROWS) | 1,
            "dose": rng.normal(size=ROWS),
            "label": rng.choice(["flu", "cold"], ROWS).astype(object),
        }
    )
    # Members come first, and each rare value has at least two.
    table.loc[[0, 1, *rng.choice(ROWS, rng.integers(8))], "label"] = rare_label
    table.loc[[2, 3, *rng.choice(ROWS, rng.integers(8))], "town"] = rare_town
    table.loc[4, "salary"] = rng.integers(5_000_000, 9_000_000) | 1
    table[f"in_{rare_town}"] = (table.town == rare_town).astype(int)
    salaries = [*map(str, table.salary), f"{table.salary.max():g}", f"{table.salary.max():,}"]
    return Planted(table, [rare_label, rare_town], [prefix, rare_label, rare_town, *salaries])


def readable_by_others(folder):
    return [path for path in Path(folder).rglob("*") if path.is_file() and path.stat().st_mode & 0o044]


def assert_nothing_is_shared(secrets, folder, *outputs):
    """Digits may recur by chance within a figure or a digest, so a number must stand alone."""
    files = readable_by_others(folder)
    names = {path.relative_to(folder).parts[0] for path in files}
    assert {"report.html", "groups.csv"} <= names <= {"report.html", ".lock", *SHAREABLE_FILES}
    texts = {path.name: path.read_text(encoding="latin-1") for path in files} | dict(enumerate(outputs))
    for name, text in texts.items():
        words = set(re.findall(r"\d[\d.,]*\d(?:e\+\d+)?(?![\da-f])", text))
        words |= {part for word in words for part in word.split(",")}
        found = [secret for secret in secrets if (secret in words if secret[0].isdigit() else secret in text)]
        assert found == [], name


def assert_the_owner_sees_it(case, folder):
    page = Path(folder, "records.html")
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
    assert all(name in page.read_text() for name in case.rare_names)
    assert case.secrets[0] in Path(folder, "records.csv").read_text()


@pytest.mark.parametrize("seed", range(3))
def test_an_audit_of_a_model_shares_nothing_about_one_record(seed):
    case = planted(seed)
    x, y = case.table.set_index("patient").drop(columns="label"), case.table.label
    # A clone that lacks the rare town refuses it, in an error that quotes it.
    encoder = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    forest = ExtraTreesClassifier(10, random_state=0, class_weight=dict.fromkeys(y, 1))
    model = make_pipeline(encoder, forest).fit(x[:300], y[:300])
    sides = (x[:300], y[:300]), (x[300:], y[300:])
    options = {"groups": ["town", "salary"], "attacks": ["threshold"], "progress": False}
    audit = bench.audit(model, *sides, out="out", **options)
    with pytest.raises(AssertionError) as held:
        audit.assert_within(0.01)
    assert_nothing_is_shared(case.secrets, "out", str(audit), audit._repr_html_(), str(held.value))
    assert_the_owner_sees_it(case, "out")


def test_a_models_own_errors_stay_out_of_what_is_shared(monkeypatch):
    monkeypatch.setattr("bench.auditing.live.stand_ins.find_stand_ins", lambda audited: None)

    secret = "SECRET"

    class Quoting(ExtraTreesClassifier):
        def fit(self, x, y):
            if len(set(x.index) - set(range(300))):
                raise ValueError(f"unknown value {secret}")
            return super().fit(x, y)

        def predict_proba(self, x):
            if not x.dose.isin(table.dose).all():
                raise RuntimeError(f"odd value near {secret}")
            return super().predict_proba(x)

    table = planted(0).table
    x, y = table[["dose"]], table.label
    model = Quoting(10, random_state=0).fit(x[:300], y[:300])
    sides = (x[:300], y[:300]), (x[300:], y[300:])
    audit = bench.audit(model, *sides, out="out", attacks=["calibrated", "nudge"], progress=False)
    assert list(audit.results.status) == ["n/a", "failed"]
    assert_nothing_is_shared(["SECRET"], "out", str(audit), audit._repr_html_())


@pytest.mark.parametrize("seed", range(3))
def test_an_audit_of_a_file_shares_nothing_about_one_record(seed, cli):
    case = planted(seed)
    member = np.arange(ROWS) < 300
    answers = {"member": member, "loss": case.table.dose + 9 - 3 * member, f"odds_{case.rare_names[0]}": 0.5}
    case.table.assign(**answers, **{f"near_{case.rare_names[1]}": np.arange(ROWS) == 2}).to_csv(
        "answers.csv", index=False
    )
    flag = f"in_{case.rare_names[1]}"
    options = (
        "--id",
        "patient",
        "--group",
        flag,
        "--group",
        "town",
        "--group",
        "salary",
        "--max-tpr",
        "1%",
        "--full",
    )
    finished = cli("audit", "answers.csv", "--out", "out", *options)
    assert finished.status == 3
    assert_nothing_is_shared(case.secrets, "out", finished.stdout, finished.stderr)
    assert_the_owner_sees_it(case, "out")
    groups = finished.table("groups")
    assert (groups.members + groups.non_members).min() >= 10
    assert groups.group.str.startswith("salary=").sum() == 4 * groups.attack.nunique()


@pytest.mark.parametrize("seed", range(2))
def test_a_run_shares_nothing_about_one_record(seed, run, cli):
    case = planted(seed)
    case.table.to_csv("table.csv", index=False)
    finished = run(
        """
        datasets: [{use: table, path: table.csv, id: patient, groups: [town, salary]}]
        model: {use: sklearn, estimator: ExtraTreesClassifier, options: {n_estimators: 10}}
        split: {train: 300, candidates: 300, known: 0, spare: 0, validation: 0, calibration: 0}
        attacks: [threshold, lira]
        panel: 4
        """,
        "--full",
    )
    planned = cli("plan", "suite.yaml").stdout
    assert_nothing_is_shared(case.secrets, "out", finished.stdout, finished.stderr, planned)
    assert_the_owner_sees_it(case, "out")


def test_small_groups_that_are_exposed_together_hold_the_gate_without_their_names():
    rng = np.random.default_rng(0)
    member = np.arange(6000) % 2 == 0
    labels = np.r_[7000 + np.arange(120) // 6, rng.integers(2, size=5880)]
    noise = rng.normal(size=6000)
    # The rare classes' members stand out only among themselves, and no class alone could show it.
    exposed = np.where(labels > 1, 0.1 * member + noise / 100, noise)
    assert gate_of(made_up_run({"reference": noise}, member, labels), 0.05) == 0
    leaking = made_up_run({"reference": exposed}, member, labels)
    assert gate_of(leaking, 0.05) == 4
    write_run(JudgedRun(leaking), Path("out"))
    groups = pd.read_csv("out/groups.csv")
    assert list(groups.members[groups.leaks]) == [60]
    assert not any("class=70" in path.read_text() for path in readable_by_others("out"))


def test_a_leak_in_one_small_group_is_reported_without_its_name_or_counts():
    rng = np.random.default_rng(0)
    labels = np.r_[np.full(8, 7777), rng.integers(2, size=992)]
    seeds = []
    for seed in range(6):
        member = np.r_[rng.permutation(8), rng.permutation(992)] % 2 == 0
        score = np.where(labels > 1, 0.1 * member, rng.normal(size=1000))
        seeds.append(made_up_run({"reference": score}, member, labels, seeds=[seed]))
    joined = {
        name: pd.concat([getattr(run, name) for run in seeds]) for name in ("results", "scores", "rows")
    }
    joined["results"] = joined["results"].reset_index(drop=True)
    write_run(JudgedRun(replace(seeds[0], **joined)), Path("out"))
    groups = pd.read_csv("out/groups.csv")
    assert pd.read_csv("out/verdicts.csv").verdict[0] == "leaks"
    assert list(groups.members[groups.leaks].isna()) == [True]
    assert not any("=7777" in path.read_text() for path in readable_by_others("out"))
    assert "class=7777" in Path("out/records.html").read_text()


def test_bands_are_cut_where_their_names_say():
    salary = pd.Series(np.random.default_rng(0).lognormal(10, 1, 400))
    names = pd.Series(group_names(salary, Notation()))
    edges = sorted({float(word.strip(",")) for name in names for word in name.split() if word[0].isdigit()})
    assert names.groupby(np.searchsorted(edges, salary)).nunique().tolist() == [1] * 4
    assert names.value_counts().between(90, 110).all()


def test_rebuilding_an_older_folder_makes_it_safe_and_loses_nothing(cli):
    shutil.copytree(ROOT / "tests/stored/audit-format-2", "old")
    rows = pd.read_parquet("old/rows.parquet")
    rows.loc[0, "label"] = "SECRET-LABEL"
    bands = np.array(["20013 to 37412", "37419 to 55871", "55903 to 71981", "72007 to 987653"])
    rows.assign(**{"group:salary": bands[np.arange(len(rows)) % 4]}).to_parquet("old/rows.parquet")
    results = pd.read_csv("old/results.csv", keep_default_na=False, na_values=[""])
    results["reason"] = "a clone of the model failed (SECRET); pass train="
    results.to_csv("old/results.csv", index=False)
    Path("old/earlier/1").mkdir(parents=True)
    for name in ("groups.csv", "suite.yaml", "earlier/1/groups.csv"):
        Path("old", name).write_text("class=SECRET-LABEL")
    before = Run.read(Path("old"))

    finished = cli("report", "old", "--full")
    assert_nothing_is_shared(["SECRET", *" ".join(bands).replace(" to", "").split()], "old", finished.stdout)
    assert finished.table("groups", "old").group.str.startswith("salary=").sum() >= 4
    assert "SECRET-LABEL" in Path("old/records.html").read_text()
    assert "SECRET" in Path("old/earlier/2/results.csv").read_text()
    pd.testing.assert_frame_equal(Run.read(Path("old")).scores, before.scores)

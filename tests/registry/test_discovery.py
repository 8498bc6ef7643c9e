"""Plugins from outside: packages, single files, templates, and those that misbehave."""

import runpy
import tomllib
from pathlib import Path

import pytest

from bench.engine.defense_facts import as_columns
from helpers import MARGIN, ROOT, jobs_run

FAULTY = """
class Faulty(Attack):
    fault: str

    def score(self, target, candidates, ctx):
        if self.fault == "raise":
            np.stack([])  # raised inside the library
        if self.fault == "exit":
            raise SystemExit(0)
        return np.zeros(3) if self.fault == "shape" else np.full(len(candidates), np.nan)

class Broken(Defense):
    fault: str

    def fit(self, ctx):
        return {"value": 1 / 0 if self.fault == "raise" else object() if self.fault == "state" else 0}

    def probs(self, state, x):
        return np.full((len(x), 10), np.nan) if self.fault == "nan" else np.ones((len(x), 1))

@hookimpl
def bench_attacks():
    return {"faulty": Faulty}

@hookimpl
def bench_defenses():
    return {"broken": "faulty:Broken"}
"""


def test_a_faulty_plugin_fails_only_its_own_cells(run, install, caplog):
    install("faulty", FAULTY)
    suite = """
        defenses: [none, {use: broken, grid: {fault: [raise, state, nan, shape]}}]
        attacks: [gap, {use: faulty, grid: {fault: [raise, exit, shape, nan]}}]
    """
    finished = run(suite)
    assert finished.status == 1
    assert list(finished.results.status) == ["ok"] + ["failed"] * 24
    reasons = finished.results.reason[[1, 2, 3, 4, 5, 15, 20]]
    expected = [
        "ValueError (faulty.py:10)",
        "SystemExit",
        "one number for each",
        "NaN",
        "ZeroDivisionError (faulty.py:19)",
        "NaN",
        "shape",
    ]
    assert [word in reason for word, reason in zip(expected, reasons, strict=True)] == [True] * 7
    assert "state['value']" in caplog.text
    assert "broken fault=nan" in finished.stdout
    assert "failed)" in finished.stdout
    assert "fitting broken fault=raise" in jobs_run(run(suite))  # failures are not cached


def test_a_package_that_cannot_be_imported_leaves_the_others_working(run, install):
    install("unimportable", "import a_module_that_is_absent")
    finished = run()
    assert finished.status == 0
    assert "unimportable failed to load" in finished.stderr


def test_one_name_from_two_packages_names_both(run, install):
    install("rival", MARGIN.replace('"margin"', '"threshold"'))
    finished = run()
    assert finished.status == 2
    assert "rival" in finished.stderr
    assert "memberbench" in finished.stderr


def test_an_outsiders_oracle_joins_a_chain(run, install):
    source = """
        class First(Oracle):
            def fit(self, shards, ctx):
                return {"count": shards.count}

            def exclude(self, state, queries):
                return np.tile(np.arange(state["count"]) == 0, (len(queries.x), 1))

        @hookimpl
        def bench_oracles():
            return {"first": First}
    """
    install("chained", source)
    row = run(
        "defenses: [{use: miashield, oracle: {use: coe, oracles: [ese, first]}, training: {epochs: 1}}]"
    ).results
    assert (row.oracle_member_right[0], row.oracle_false_exclusion[0]) == (1, 1)


def test_a_plugin_file_is_listed_checked_run_and_rerun_when_edited(run, cli):
    Path("json.py").write_text(MARGIN)  # its name must not shadow a library
    assert "power" in cli("list", "margin", "--plugin", "json.py").stdout
    assert cli("check", "margin", "--plugin", "json.py", "--set", "power=2").status == 0
    first = run("attacks: [margin]", "--plugin", "json.py").results
    Path("json.py").write_text(MARGIN.replace("return (top", "return -(top"))
    edited = run("attacks: [margin]", "--plugin", "json.py")
    assert jobs_run(edited) == ["margin on none"]
    assert edited.results.auc[0] == pytest.approx(1 - first.auc[0])


@pytest.mark.parametrize(
    ("source", "cause"),
    [(None, "no Python file"), ("def (", "SyntaxError"), ("value = 1", "offers no plugin")],
)
def test_a_bad_plugin_file_stops_the_run(source, cause, run):
    if source:
        Path("idea.py").write_text(source)
    finished = run("", "--plugin", "idea.py")
    assert finished.status == 2
    assert cause in finished.stderr


@pytest.mark.parametrize("kind", ["attack", "defense", "oracle", "model", "dataset"])
def test_a_new_package_passes_its_test_and_runs_its_suite(kind, cli, install):
    assert cli("new", kind, "my-idea").status == 0
    project = tomllib.loads(Path("my-idea/pyproject.toml").read_text())
    (module,) = project["project"]["entry-points"]["memberbench"].values()
    install(module, Path(f"my-idea/{module}.py").read_text())
    runpy.run_path(f"my-idea/test_{module}.py")["test_it_keeps_the_contract"]()
    small = ["split.train=120", "training.epochs=1", "settings.miashield.training.epochs=1"]
    finished = cli("run", "my-idea/suite.yaml", "--out", "out", *(f"--set={change}" for change in small))
    assert set(finished.results.status) == {"ok"}
    assert "my-idea" in " ".join(
        [*finished.results.defense, *finished.results.attack, *finished.results.dataset]
    )


@pytest.mark.parametrize(
    ("kind", "name", "cause"),
    [
        ("atack", "mine", "'attack'"),
        ("attack", "../mine", "cannot name"),
        ("attack", "lira", "already named"),
        ("attack", "taken", "already exists"),
    ],
)
def test_new_refuses_and_writes_nothing(kind, name, cause, cli):
    Path("taken").mkdir()
    finished = cli("new", kind, name)
    assert finished.status == 2
    assert cause in finished.stderr
    assert list(Path().rglob("*")) == [Path("taken")]


REPORTING = """
from pathlib import Path
from typing import Any

class Reporting(Defense):
    facts: dict[str, Any]

    def fit(self, ctx):
        ctx.report(**self.facts)
        return {"network": ctx.train(ctx.rows)}

    def probs(self, state, x):
        return state["network"].probs(x)

class Top(Attack):
    kind: str = "top"
    file: Path | None = None

    def score(self, target, candidates, ctx):
        return target.probs(candidates.x).max(axis=1) if self.kind == "top" else 1 / 0

@hookimpl
def bench_defenses():
    return {"reporting": Reporting}

@hookimpl
def bench_attacks():
    return {"top": Top}
"""


@pytest.mark.filterwarnings("ignore:Field name")
def test_what_a_defense_reports_can_neither_end_the_run_nor_pass_for_a_measurement(run, install):
    install("reporting", REPORTING)
    reports = ["epsilon: n/a", "delta: '1e-5'", "delta: 2", "shard_accuracy: high", "oracle_accuracy: all"]
    results = run(
        f"defenses: [{', '.join(f'{{use: reporting, facts: {{{each}}}}}' for each in reports)}]"
    ).results
    assert list(results.status) == ["failed"] * 4 + ["ok"]
    assert "reports epsilon='n/a'; give a number" in results.reason[0]
    assert (results.reported_oracle_accuracy[4], results.oracle_accuracy.count()) == ("all", 0)
    assert as_columns({"delta": float("nan"), "epsilon": 2.0}) == {"epsilon": 2}


@pytest.mark.filterwarnings("ignore:Field name")
def test_the_keys_of_a_dict_parameter_keep_their_case(run, install):
    install("reporting", REPORTING)
    suite = "defenses: [{USE: reporting, Facts: {C: 1}, grid: {facts.Gamma: [2]}}]"
    row = run(suite, "--set", "Settings.reporting.facts.maxIter=3").results.iloc[0]
    assert (row.C, row.Gamma, row.maxIter) == (1, 2, 3)


@pytest.mark.filterwarnings("ignore:Field name")
def test_a_parameter_may_be_named_kind(run, cli, install):
    install("reporting", REPORTING)
    assert run("attacks: [top]").status == cli("check", "top").status == 0


@pytest.mark.filterwarnings("ignore:Field name")
def test_a_runs_folder_names_no_path_and_keeps_its_scores_private(run):
    Path("idea.py").write_text("from bench import hookimpl\nfrom bench.api import *\n" + REPORTING)
    finished = run("attacks: [{use: top, file: idea.py}, {use: top, kind: other}]", "--plugin", "idea.py")
    assert finished.about["plugins"]["attack"]["top"]["package"] == "idea.py"
    written = Path("out/run.json").read_text()
    assert "ZeroDivisionError" in written
    assert str(Path.cwd()) not in written
    assert str(ROOT) not in written
    assert Path("out/scores.parquet").stat().st_mode & 0o077 == 0


@pytest.mark.filterwarnings("ignore:Field name")
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("libraries = ('not-installed',)", "not-installed"),
        ("libraries = 'pillow'", "as a tuple"),
        ("use: int = 1", "rename it"),
        ("required: bool = True", "not callable"),
        ("def queries_per_record(self): return 'many'", "must return a number"),
        ("def depends_on(self): return [object()]", "serialize"),
        ("def model_post_init(self, context): raise KeyError('oops')", "KeyError: 'oops'"),
    ],
)
def test_a_plugin_that_cannot_be_planned_is_named_before_any_training(line, cause, run, install):
    install("awkward", MARGIN.replace("    power:", f"    {line}\n    power:"))
    finished = run("attacks: [margin]")
    assert finished.status == 2
    assert "margin" in finished.stderr
    assert cause in finished.stderr


def test_a_plugin_file_that_is_installed_too_does_not_clash_with_itself(install, cli):
    install("twice", MARGIN)
    assert "power" in cli("list", "margin", "--plugin", "site-packages/twice.py").stdout

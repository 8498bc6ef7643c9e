"""A suite's `limit`: each defense by its best setting within it."""

import math
from pathlib import Path

import numpy as np
import pytest

from bench import _imports
from bench.results.run import Run

PLUGIN = """
import numpy as np
from bench import hookimpl
from bench.api import Attack, Defense


class Dial(Defense):
    'The first column is the class. It knows a `share` of its members. Both that and `skill` help it.'

    share: float = 0
    skill: float = 1
    hides: bool = False
    'Whether it shows them only to a query that is changed in its last column.'
    idle: int = 0

    def fit(self, ctx):
        known = ctx.rows.x[ctx.rows.x[:, 1] < self.share]
        return {"known": known[:, 2], "last": known[:, 3], "salt": ctx.rng("salt").random(1)}

    def probs(self, state, x):
        is_right = x[:, 2] < self.skill + self.share / 4
        label = np.where(is_right, x[:, 0] > 0.5, x[:, 0] <= 0.5)
        is_known = np.isin(x[:, 2], state["known"])
        if self.hides:
            is_known &= ~np.isin(x[:, 3], state["last"])
        confidence = np.where(is_known, 0.99, 0.6 + 0.1 * (1e4 * x[:, 2] * state["salt"] % 1))
        return np.where(label[:, None] == np.arange(2), confidence[:, None], 1 - confidence[:, None])


class Poke(Attack):
    'Changes the last column.'

    needs = {"probs"}

    def queries_per_record(self):
        return 1

    def score(self, target, candidates, ctx):
        return target.probs(candidates.x + np.float32([0, 0, 0, 2])).max(axis=1)


@hookimpl
def bench_defenses():
    return {"dial": Dial}


@hookimpl
def bench_attacks():
    return {"poke": Poke}
"""


@pytest.fixture
def ranked(run):
    Path("dial.py").write_text(PLUGIN)
    x = np.random.default_rng(0).random((2400, 4), dtype=np.float32)
    np.savez("rows.npz", x=x, y=(x[:, 0] > 0.5).astype(int))

    def call(suite):
        common = (
            "datasets: [{use: npz, path: rows.npz, label: rows}]\nlimit: 10%\npanel: 4\n"
            "model: {use: mlp, hidden: []}\n"
            "split: {train: 1000, candidates: 900, calibration: 0, spare: 0, validation: 0, known: 0}\n"
        )
        return run(common + suite, "--plugin", "dial.py")

    return call


@pytest.mark.plots
def test_each_defense_is_ranked_by_its_best_setting_within_the_limit(ranked, cli):
    finished = ranked("""
defenses:
  - {use: dial, label: fair, skill: 0.6, grid: {share: [0, 0.06, 0.5]}}
  - {use: dial, skill: 0.8, grid: {share: [0, 0.5]}}
  - {use: dial, label: "open & shut", grid: {share: [0.4, 0.8]}}
  - {use: dial, label: stuck, skill: 0.58, grid: {idle: [1, 2]}}
compare: [[fair share=0.06, fair share=0]]
""")
    ranking = finished.table("ranking")
    assert list(ranking.defense) == ["dial", "fair", "stuck", "open & shut"]
    assert list(ranking.setting[:2]) == ["share=0", "share=0.06"]
    assert ranking.metric_value[0] == pytest.approx(0.8, abs=0.03)
    assert ranking.tpr_at_1pct_fpr[1] == pytest.approx(0.07, abs=0.025)
    assert ranking.iloc[3, 3:].isna().all()
    assert set(ranking.records) == {"ordinary"}

    results = finished.results
    assert set(results.attack) == {"threshold", "calibrated"}  # a ranking always has references
    assert "fair share=0.5" not in set(results.defense)
    assert "open & shut share=0.4" in set(results.defense)  # its nearest
    assert len(Run.read(Path("out")).manifest.suite.experiments[0].screened) == 9

    paper = Path("out/table.tex").read_text()
    assert "LEAKS" not in paper
    assert all(text in paper for text in (r"share=0\dag", "share=0.06 &", r"open \& shut", r"0.1\% FPR"))
    assert "TPR at 0.1% FPR" in Path("out/tables.md").read_text().partition(" against ")[2]
    assert "same figures: stuck" in finished.said
    assert {path.stem for path in Path("out/plots").iterdir()} == {"1-trade-off", "1-roc"}
    assert cli("report", "out", "--out", "again").table("ranking", "again").equals(ranking)


def test_a_setting_that_only_seems_within_is_refuted_and_canaries_are_ranked_apart(ranked):
    finished = ranked("""
defenses:
  - {use: dial, hides: true, skill: 0.6, grid: {share: [0, 0.5, 0.8]}}
attacks: [poke, lira]
canaries: {kind: mislabelled, count: 200}
""")
    ranking = finished.table("ranking")
    assert list(zip(ranking.records, ranking.setting, strict=True)) == [
        ("ordinary", "share=0"),
        ("canaries", "share=0"),
    ]
    assert "calibrated" in set(finished.results.attack)  # beside a weaker attack with references
    verdicts = finished.table("verdicts").query("dataset == 'rows'").set_index("defense")
    assert verdicts.tpr_at_1pct_fpr.filter(like="share=0.8").item() > 0.5


@pytest.mark.parametrize("limit", ["5", "1", "a lot"])
def test_a_limit_that_is_no_share_is_refused(limit, run):
    finished = run(f"limit: {limit}")
    assert (finished.status, "limit" in finished.stderr) == (2, True)


def test_a_run_says_which_defense_did_nothing_and_whose_recipe_overrides_the_suites(run):
    rng = np.random.default_rng(0)
    np.savez("rows.npz", x=rng.normal(size=(800, 100)).astype("f4"), y=rng.integers(4, size=800))
    finished = run("""
        datasets: [{use: npz, path: rows.npz}]
        model: mlp
        training: {epochs: 25}
        defenses:
          - none
          - {use: relaxloss, alpha: 0, label: idle}
          - {use: dp-sgd, accountant: rdp, epsilon: 1, label: own}
          - {use: dp-sgd, accountant: rdp, epsilon: 1, label: told, training: {epochs: 2}}
    """)
    assert "plain training: idle." in finished.said
    notes = finished.results.set_index("defense").notes.fillna("")
    assert list(notes.index[notes.str.contains("epochs")]) == ["own"]
    assert "epochs 15 for 25" in notes["own"]


def test_the_clock_of_a_fit_stands_still_during_an_import(monkeypatch):
    monkeypatch.setattr(_imports, "_timer", _imports._ImportTimer())
    monkeypatch.setattr(_imports.time, "perf_counter", lambda: getattr(math, "now", 0))
    monkeypatch.setattr(math, "now", 0, raising=False)
    monkeypatch.syspath_prepend(Path.cwd())
    Path("slow_to_import.py").write_text("import math\nmath.now += 100\n")
    with _imports.timing_imports():
        math.now += 1
        import slow_to_import  # noqa: F401
    assert (math.now, _imports.clock_without_imports()) == (101, 1)

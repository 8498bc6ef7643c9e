"""Whole runs: their files, their cache, and plugins that misbehave."""

import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

MARGIN = '''
class Margin(Attack):
    """Members sit further from the runner-up class."""

    needs = {"probs"}
    power: float = 1.0

    def score(self, target, candidates, ctx):
        top = np.sort(target.probs(candidates.x), axis=1)
        return (top[:, -1] - top[:, -2]) ** self.power

@hookimpl
def bench_attacks():
    return {"margin": Margin}
'''

FAULTY = """
class Faulty(Attack):
    fault: str

    def score(self, target, candidates, ctx):
        if self.fault == "raise":
            raise RuntimeError("no luck")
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

SEVERAL = """
defenses:
  - none
  - {use: miashield, oracle: ese, shards: 3, training: {epochs: 2}, label: exact}
  - {use: ensemble, shards: 3, training: {epochs: 2}, label: plain}
  - {use: memguard, classifier_epochs: 1}
attacks: [threshold, {use: noise, copies: 2}]
"""


def jobs_run(finished):
    return sorted(job["job"] for job in finished.about["jobs"])


def test_a_run_writes_figures_that_its_scores_bear_out(run):
    finished = run(SEVERAL + "seeds: [0, 1]")
    results, scores = finished.results, pd.read_parquet("out/scores.parquet")
    assert finished.status == 0
    assert len(results) == 16
    assert list(scores) == ["dataset", "defense", "attack", "seed", "record", "member", "score"]
    for row in results.itertuples():
        cell = scores[
            (scores.defense == row.defense) & (scores.attack == row.attack) & (scores.seed == row.seed)
        ]
        assert row.auc == pytest.approx(roc_auc_score(cell.member, cell.score))
        assert row.queries == len(cell) * (1 if row.attack == "threshold" else 2)
    assert set(results[results.defense == "exact"].oracle_accuracy) == {1}
    assert finished.about["networks_trained"] == 2 * (1 + 3)  # the defenses share networks
    for text in (finished.stdout, Path("out/tables.md").read_text()):
        assert f"{results.auc[[0, 8]].mean():.3f}" in text
        assert all(
            word in text for word in ("fashion-sample", "profile quick", "240 training rows", "copies=2")
        )
    assert max(map(len, finished.stdout.splitlines())) <= 80


def test_only_what_changed_is_recomputed(run, install):
    install("outside", MARGIN)
    suite = "attacks: [threshold, margin]\n"
    first = run(suite).results
    again = run(suite)
    assert jobs_run(again) == []
    pd.testing.assert_frame_equal(again.results, first)

    assert run(suite + "training: {epochs: 3}").about["networks_trained"] == 1
    assert run(suite + "seeds: [1, 0]").about["networks_trained"] == 1
    assert jobs_run(run(suite + "training: {lr: 0.05}")) == []  # a default, spelled out

    install("outside", MARGIN.replace("return (top", "return -(top"))
    changed = run(suite)
    assert jobs_run(changed) == ["margin on none"]
    assert changed.results.auc[1] == pytest.approx(1 - first.auc[1])


def test_a_helper_module_is_part_of_a_plugins_identity(tmp_path, monkeypatch):
    from bench.engine import identity

    (package := tmp_path / "layered").mkdir()
    for name, source in {
        "__init__": "",
        "main": "def f():\n from . import helper",
        "helper": "",
        "other": "",
    }.items():
        (package / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    __import__("layered.main")

    def digest_after_editing(name):
        (package / f"{name}.py").write_text("value = 1")
        identity._read.cache_clear()
        return identity.source_digest.__wrapped__("layered.main")

    before = identity.source_digest.__wrapped__("layered.main")
    assert digest_after_editing("other") == before
    assert digest_after_editing("helper") != before


def test_another_pillow_rebuilds_the_hash_index_and_no_network(run, monkeypatch):
    from bench.engine import identity

    suite = "defenses: [none, {use: miashield, shards: 2, training: {epochs: 1}, label: ase}]"
    run(suite)
    real = identity.library_version
    monkeypatch.setattr(identity, "library_version", lambda name: "0" if name == "pillow" else real(name))
    finished = run(suite)
    assert jobs_run(finished) == ["accuracy of ase", "fitting ase", "threshold on ase"]
    assert finished.about["networks_trained"] == 0


def test_figures_depend_on_neither_position_nor_workers(run):
    inline = run(SEVERAL).results
    reordered = SEVERAL.replace("  - none\n", "").replace("attacks", "  - none\nattacks")
    spread = run(reordered, "--workers", 2, "--cache-dir", "other")
    assert spread.about["networks_trained"] == 4
    for column in ("auc", "test_accuracy"):
        assert sorted(spread.results[column]) == sorted(inline[column])


def test_a_killed_run_resumes_to_the_same_figures(run):
    unbroken = run(SEVERAL, "--cache-dir", "other").results
    with subprocess.Popen(
        [sys.executable, "-m", "bench", "run", "suite.yaml"], stderr=subprocess.PIPE
    ) as process:
        assert b"fitting none" in process.stderr.readline()
        process.send_signal(signal.SIGKILL)
    resumed = run(SEVERAL)
    assert resumed.about["networks_trained"] < 4
    assert list(resumed.results.auc) == list(unbroken.auc)


def test_damaged_entries_are_rebuilt_in_a_private_cache(run):
    first = run().results
    (folder,) = Path("cache").iterdir()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    for index, entry in enumerate(path for path in folder.iterdir() if not path.suffix):
        stored = entry.read_bytes()
        entry.write_bytes(stored[:40] if index % 2 else stored[:-1] + bytes([stored[-1] ^ 1]))
    again = run()
    assert again.about["networks_trained"] == 1
    assert list(again.results.auc) == list(first.auc)


def test_a_faulty_plugin_fails_only_its_own_cells(run, install):
    install("faulty", FAULTY)
    suite = """
        defenses: [none, {use: broken, grid: {fault: [raise, state, nan, shape]}}]
        attacks: [gap, {use: faulty, grid: {fault: [raise, exit, shape, nan]}}]
    """
    finished = run(suite)
    assert finished.status == 1
    assert list(finished.results.status) == ["ok"] + ["failed"] * 24
    reasons = finished.results.reason[[1, 2, 3, 4, 5, 10, 15, 20]]
    expected = [
        "no luck",
        "SystemExit",
        "one number for each",
        "NaN",
        "ZeroDivision",
        "state['value']",
        "NaN",
        "shape",
    ]
    assert [word in reason for word, reason in zip(expected, reasons, strict=True)] == [True] * 8
    assert "broken fault=nan" in finished.stdout
    assert "some failed" in finished.stdout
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


def test_changed_queries_are_measured_apart(run):
    row = run("""
        measure_changed_queries: true
        defenses: [{use: miashield, grid: {oracle: [ese, ase]}, training: {epochs: 1}}]
        attacks: [retouch]
    """).results
    assert list(row.oracle_member_right) == [1, 1]
    assert row.changed_oracle_member_missed[0] == 1
    assert row.changed_oracle_member_right[1] > 0.95


def test_labels_stay_text(run):
    finished = run('defenses: [{use: none, label: "=A1|<b>[red]\\e[2J"}]')
    assert finished.results.defense[0].startswith("'=A1")
    assert r"=A1\|\<b\>\[red\]" in Path("out/tables.md").read_text()
    assert "[red]?[2J" in finished.stdout


def test_earlier_results_are_kept(run):
    run()
    before = Path("out/results.csv").read_text()
    run("attacks: [gap]")
    assert Path("out/earlier/1/results.csv").read_text() == before


def test_plan_trains_nothing_and_shows_what_is_cached(run, cli):
    assert "1 to fit, 1 to score" in cli("plan", "small.yaml").stdout
    assert not Path("cache").exists()
    run()
    assert "1 cached" in cli("plan", "small.yaml").stdout


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["list", "threshold"]])
def test_help_and_list_do_not_import_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "bench", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert "torch" not in imported


def test_resnet18_trains_with_and_without_privacy(run, fashion):
    np.savez("small.npz", x=fashion.x[:64, 6:22, 6:22], y=fashion.y[:64])
    finished = run("""
        datasets: [{use: npz, path: small.npz}]
        model: {use: timm, architecture: resnet18}
        split: {train: 24}
        defenses: [none, {use: dp-sgd, accountant: rdp, training: {epochs: 1, batch_size: 12}}]
    """)
    assert list(finished.results.status) == ["ok", "ok"]
    assert "GroupNorm" in finished.stdout


def test_references_rerun_the_defense_are_shared_and_can_be_extended(run):
    suite = "defenses: [{use: miashield, oracle: ese, shards: 2, training: {epochs: 1}}]\n"
    assert run(suite + "references: 4\nattacks: [lira, rmia]").about["networks_trained"] == 2 * (1 + 4)
    assert run(suite + "references: 16\nattacks: [lira]").about["networks_trained"] == 2 * 12
    plain = run(suite + "attacks: [{use: lira, imitate: none, references: 2}]")
    assert jobs_run(plain)[:2] == ["fitting none, reference 1", "fitting none, reference 2"]
    assert list(plain.results.attack) == ["lira imitate=none references=2"]


def test_a_reference_was_trained_on_just_the_candidates_that_it_claims(run, install):
    source = """
        class Lookup(Defense):
            def fit(self, ctx):
                return {"x": ctx.rows.x}

            def probs(self, state, x):
                seen = {row.tobytes() for row in state["x"]}
                return np.eye(10)[[int(row.tobytes() in seen) for row in x]]

        class Verify(Attack):
            needs = {"labels", "references"}

            def score(self, target, candidates, ctx):
                for reference in ctx.references:
                    assert (reference.model.labels(candidates.x) == reference.members).all()
                return target.labels(candidates.x)

        @hookimpl
        def bench_defenses():
            return {"lookup": Lookup}

        @hookimpl
        def bench_attacks():
            return {"verify": Verify}
    """
    install("lookup", source)
    for seed in (0, 1):
        suite = "defenses: [lookup]\nattacks: [{use: verify, subset: 50}]\ncanaries: {count: 20}"
        assert list(run(suite, "--set", f"seeds={seed}").results.auc) == [1, 1]


def test_canaries_are_more_exposed_than_ordinary_records(run):
    finished = run(
        "model: {width: 8, hidden: 64}\nsplit: {train: 600}\ntraining: {epochs: 30}\ncanaries: {count: 60}"
    )
    ordinary, canaries = finished.results.itertuples()
    assert (canaries.dataset, canaries.members, ordinary.members) == ("fashion-sample (canaries)", 60, 240)
    assert canaries.auc_low > ordinary.auc_high


def test_a_label_only_release_and_a_budget_give_reasons_not_figures(run):
    finished = run(
        "release: labels\nbudget: 4\nattacks: [threshold, gap, noise, {use: nudge, answers: labels}]"
    )
    assert finished.status == 0
    assert list(finished.results.status) == ["n/a", "ok", "n/a", "ok"]
    assert "only labels" in finished.results.reason[0]
    assert "budget of 4" in finished.results.reason[2]
    assert "did not run: score-based, reference-model." in finished.stdout


def test_a_paired_comparison_and_the_exposed_records_follow_from_the_scores(run):
    finished = run(SEVERAL.replace("threshold,", "nudge,") + "compare: [[Exact, plain]]\nseeds: [0, 1]")
    leak = (finished.results.groupby(["defense", "attack"]).auc.mean() - 0.5).abs()
    written = Path("out/tables.md").read_text()
    first, second = leak["exact", "nudge"], leak["plain", "nudge"]
    assert f"| nudge | {first:.3f} | {second:.3f} | \\+{first - second:.3f} |" in written
    scores = pd.read_parquet("out/scores.parquet").query(
        "defense == 'exact' and attack == 'nudge' and seed == 0"
    )
    assert f"| exact | nudge | 120 of 120 | {scores.record[scores.score.idxmax()]} |" in written

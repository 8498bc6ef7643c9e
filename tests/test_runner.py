"""Whole runs and their files."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import bench
from bench.api import InputError
from bench.plugins.defenses import _memguard_search
from helpers import MARGIN, SEVERAL, jobs_run


def test_a_run_writes_figures_that_its_scores_bear_out(run):
    finished = run(SEVERAL + "seeds: [0, 1]")
    results, scores = finished.results, pd.read_parquet("out/scores.parquet")
    assert finished.status == 0
    assert len(results) == 16
    assert list(scores) == ["dataset", "defense", "attack", "seed", "record", "member", "score", "target"]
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
    assert max(map(len, finished.stdout.splitlines())) <= 100


def test_the_next_command_replaces_a_setting_that_it_changes(run):
    finished = run("defenses: [none]\nattacks: [gap]", "--set", "attacks=[threshold]", "--set", "seeds=[3]")
    command = " ".join(finished.stdout.partition("Next:")[2].split())
    assert command.count("attacks=") == 1
    assert command.endswith("--set 'seeds=[3]' --set 'attacks=[threshold, calibrated]'")


def test_the_next_command_keeps_the_cache_that_holds_the_networks(run):
    finished = run("defenses: [none]\nattacks: [threshold]", "--cache-dir", "kept")
    assert "--cache-dir kept" in " ".join(finished.stdout.partition("Next:")[2].split())


def test_the_advice_keeps_a_users_attack_and_a_waived_caution_is_named(run):
    Path("idea.py").write_text(MARGIN)
    suite = "training: {epochs: 40}\nmodel: mlp\nattacks: [threshold, margin]"
    said = run(suite, "--plugin", "idea.py", "--max-tpr", "0.9", "--accept", "no-references").said
    assert "margin" in said.partition("Next:")[2]
    assert "no-references" in said.partition("Gate passed")[2]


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


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["list", "threshold"]])
def test_help_and_list_do_not_import_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "bench", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert "torch" not in imported


def test_the_list_says_what_each_plugin_does(cli, registry):
    listed = " ".join(cli("list").stdout.split())
    for kind, offers in registry.offers.items():
        for name in offers:
            assert f"{name} {registry.load(kind, name).__doc__.splitlines()[0][:30]}" in listed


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
    assert "no-references" in finished.table("verdicts").cautions[0]


def test_a_paired_comparison_and_the_exposed_records_follow_from_the_scores(run):
    finished = run(SEVERAL.replace("threshold,", "nudge,") + "compare: [[Exact, plain]]\nseeds: [0, 1]")
    leak = (finished.results.groupby(["defense", "attack"]).auc.mean() - 0.5).abs()
    written = Path("out/tables.md").read_text()
    first, second = leak["exact", "nudge"], leak["plain", "nudge"]
    assert f"| AUC of nudge | {0.5 + first:.3f} | {0.5 + second:.3f} | \\+{first - second:.3f} |" in written
    scores = pd.read_parquet("out/scores.parquet").query(
        "defense == 'exact' and attack == 'nudge' and seed == 0"
    )
    top = finished.table("records").query("defense == 'exact' and seed == 0").nlargest(1, "score").iloc[0]
    assert (top.attack, top.score, top.fpr) == ("nudge", pytest.approx(scores.score.max()), 0)


def test_python_runs_a_path_or_a_dict_to_the_commands_figures(run):
    expected = run("attacks: [threshold, gap]").results
    suite = {"extends": Path("small.yaml"), "attacks": ("threshold", "gap"), "seeds": np.arange(1)}
    for results in (bench.run(Path("suite.yaml")), bench.run(suite, out="second", progress=False)):
        assert list(results.auc) == pytest.approx(list(expected.auc))
    assert sorted(path.parent.name for path in Path().rglob("results.csv")) == ["out", "second"]
    with pytest.raises(InputError, match="Did you mean 'threshold'"):
        bench.run(suite | {"attacks": ["treshold"]})


def test_a_table_without_spare_rows_is_scaled_by_others_or_says_that_it_is_not(run):
    y = np.arange(900) % 2
    np.savez(
        "units.npz", x=(np.random.default_rng(0).normal(size=(900, 5)) + 2 * y[:, None]) * 10 + 5000, y=y
    )
    suite = "datasets: [{use: npz, path: units.npz}]\nmodel: mlp\ntraining: {epochs: 5, lr: 0.01}\n"
    assert run(suite + "split: {spare: 0}").results.test_accuracy[0] > 0.9
    unscaled = run(suite + "split: {spare: 0, validation: 0}", "--set", "training.lr=1e-9")
    assert "not scaled" in unscaled.results.notes[0]


def test_a_defenses_own_memo_does_not_answer_the_timed_queries(run, monkeypatch):
    searched, real = [], _memguard_search._mislead
    monkeypatch.setattr(
        _memguard_search, "_mislead", lambda *given: searched.append(len(given[1])) or real(*given)
    )
    run("defenses: [{use: memguard, classifier_epochs: 1, grid: {budget: [0.1, 0.3, 1]}}]\nattacks: [gap]")
    assert searched.count(240 - 16) == 3  # the timed batch of each

"""`bench report` on several runs."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench.results.merging import merge
from bench.results.run import no_scores
from bench.verdicts import JudgedRun
from bench.verdicts.frames import results_frame
from helpers import ROOT, blobs, made_up_run, verdict_of

EXACT = "defenses: [{use: miashield, oracle: ese, shards: 2, training: {epochs: 3}, label: exact}]\n"


@pytest.fixture
def merged(run, cli):
    def call(first, second, *options):
        for name, suite in (("a", first), ("b", second)):
            run(suite)
            shutil.move("out", name)
        return cli("report", "a", "b", "--out", "out", *options)

    return call


def test_runs_of_one_defense_each_merge_into_the_run_of_both(merged, run, cli):
    attacks = "attacks: [threshold, nudge]\n"
    finished = merged(attacks, attacks + EXACT)
    assert "All rows share a split (seed 0)" in finished.said
    assert cli("report", "out").status == cli("report", "out", "a", "--out", "again").status == 0
    found = {name: finished.table(name) for name in ("results", "verdicts", "groups", "records")}
    pd.testing.assert_frame_equal(finished.table("verdicts", "again"), found["verdicts"])
    both = run(attacks + EXACT.replace("[", "[none, "))
    for name, frame in found.items():
        pd.testing.assert_frame_equal(frame, both.table(name), check_like=True)


def test_rows_are_ranked_on_shared_attacks_and_judged_on_all(merged):
    finished = merged("seeds: [1]", EXACT + "attacks: [threshold, nudge]", "--full")
    assert "ranked only on the attacks that all met: threshold" in finished.said
    assert "none (seed 1); exact (seed 0)" in finished.said
    assert finished.table("verdicts").attack[1] == "nudge"
    ranking = next(line for line in finished.stdout.splitlines() if line.startswith("exact"))
    assert ranking.split()[5] == "threshold"


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (EXACT + "split: {train: 120}", "split.train (240 and 120)"),
        (EXACT + "release: labels", "release (probs and labels)"),
        (EXACT + "attacks: [gap]", "no attack met every defense"),
        (EXACT + "attacks: [{use: threshold, subset: 9, label: threshold}]", "subset (None and 9)"),
        ("training: {epochs: 1}", "'none' is not the same in both. They differ in training.epochs (2 and 1)"),
        ("model: {width: 2}", "model.width (4 and 2)"),
    ],
)
def test_what_would_mislead_is_refused(second, cause, merged):
    finished = merged("", second)
    assert finished.status == 2
    assert cause in finished.stderr
    assert not Path("out").exists()


def test_other_data_under_one_label_is_refused_and_no_source_is_overwritten(merged, cli):
    for seed in (0, 1):
        np.savez(f"{seed}.npz", **dict(zip("xy", blobs(900, seed=seed), strict=True)))
    suites = (f"model: mlp\ndatasets: [{{use: npz, path: {seed}.npz, label: mine}}]" for seed in (0, 1))
    assert "digest" in merged(*suites).stderr
    shutil.copytree("a", "twin")
    assert "one of the runs" in cli("report", "a", "twin", "--out", "twin").stderr


def test_a_run_without_scores_merges_with_what_it_has(merged, cli):
    before = merged(EXACT + "attacks: [nudge]", "attacks: [nudge]").table("verdicts")
    Path("a/scores.parquet").unlink()
    finished = cli("report", "a", "b", "--out", "out")
    assert "No scores were kept for exact" in finished.said
    assert list(finished.table("verdicts").verdict) == list(before.verdict)
    assert set(finished.table("records").defense) == {"none"}
    cli("report", "a", "--out", "out")
    assert not Path("out/scores.parquet").exists()  # another run's scores do not stay behind


def test_published_runs_merge(cli):
    runs = [ROOT / "docs/results" / name for name in ("rq1-cifar10", "rq3")]
    finished = cli("report", *runs, "--out", "out", "--max-tpr", "1%")
    verdicts = finished.table("verdicts").query("dataset == 'cifar10'").set_index("defense").verdict
    assert (finished.status, verdicts["none"], verdicts["pate-1"]) == (3, "leaks", "no-leak-found")
    assert "miashield-cbe" in verdicts


def test_one_cell_with_two_far_figures_is_refused(run, cli):
    run()
    shutil.copytree("out", "twin")
    pd.read_csv("out/results.csv").assign(auc=0.99, auc_low=0.98, auc_high=1).to_csv(
        "twin/results.csv", index=False
    )
    assert "0.990 in twin, so they are not one method" in cli("report", "out", "twin").stderr


@pytest.fixture
def audited(cli):
    """Audits a file of losses. In a leaking one, a fifth of the members have a loss of 0."""

    def call(file, out, *options, leaks=False, records=2000):
        member, loss = np.arange(records) % 2 == 0, np.random.default_rng(0).normal(5, 1, records)
        loss[member & (np.arange(records) < records // 5) & leaks] = 0
        pd.DataFrame({"member": member, "loss": loss}).to_csv(file, index=False)
        return cli("audit", file, "--out", out, "--attack", "threshold", *options)

    return call


@pytest.mark.parametrize("records", [2000, 1600])
@pytest.mark.parametrize(
    ("files", "names"),
    [(["model.v1.csv", "model.v2.csv"], ["model.v1", "model.v2"]), (["m.csv", "m.csv"], ["m", "m (b)"])],
)
def test_a_leaking_audit_stays_in_a_merge_whatever_its_name_and_records(files, names, records, audited, cli):
    audited(files[0], "a")
    audited(files[1], "b", leaks=True, records=records)
    finished = cli("report", "a", "b", "--out", "out", "--max-tpr", "5%", "--accept", "no-references")
    verdicts = finished.table("verdicts")
    assert (finished.status, list(verdicts.defense)) == (3, names)
    assert list(verdicts.verdict) == ["no-leak-found", "leaks"]
    assert Path("out/table.tex").read_text().count("\\begin{tabular}") == 1
    assert cli("report", "out", "a", "b", "--out", "again", "--max-tpr", "5%").status == 3


def test_a_repeat_of_an_audit_is_one_row(audited, cli):
    for folder in "ab":
        audited("m.csv", folder, "--name", "v1")
    assert list(cli("report", "a", "b", "--out", "out").table("verdicts").defense) == ["v1"]


def test_a_row_with_slightly_other_figures_in_a_second_run_is_kept_too(run, cli):
    run()
    shutil.copytree("out", "twin")
    results = pd.read_csv("out/results.csv")
    results.assign(auc=results.auc + 0.001).to_csv("twin/results.csv", index=False)
    merged = cli("report", "out", "twin", "--out", "both").table("results", "both")
    assert list(merged.defense) == ["none", "none (twin)"]


def test_merged_seeds_without_scores_can_show_a_leak_that_none_showed_alone():
    member = np.arange(400) < 200
    runs = {}
    for seed in range(6):
        run = made_up_run(
            {"attack": np.tile(np.sort(np.random.default_rng(0).normal(size=200)), 2) + 0.16 * member}, member
        )
        results = results_frame(JudgedRun(run)).assign(seed=seed)
        assert list(results.beats_chance) == ["nowhere"]
        runs[str(seed)] = replace(run, results=results, scores=no_scores())
    assert verdict_of(merge(runs)).kind == "leaks"

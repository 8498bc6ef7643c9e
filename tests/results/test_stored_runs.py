"""Run folders that a release wrote. They are never regenerated."""

import base64
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench.results.run import Run
from bench.results.upgrades import results_in_format_3
from helpers import ROOT, gate_of, made_up_run

STORED = ROOT / "tests" / "stored"
FINDINGS = ["dataset", "defense", "verdict", "auc", "test_accuracy", "baseline_accuracy", "epsilon"]


def assert_same_findings(found, stored):
    pd.testing.assert_frame_equal(found[FINDINGS], stored[FINDINGS])
    assert not (found.tpr_at_1pct_fpr < stored.tpr_at_1pct_fpr - 1e-6).any()  # it now names the highest
    for now, then in zip(found.cautions, stored.cautions, strict=True):
        assert pd.isna(then) or set(then.split()) <= set(now.split())


@pytest.mark.plots
def test_a_stored_run_of_format_1_opens_whole(cli):
    shutil.copytree(STORED / "run-format-1", "old")
    stored = pd.read_csv("old/results.csv").dropna(subset="auc")
    finished = cli("report", "old")
    assert finished.status == 0
    assert len(stored) == 8
    written = Path("old/tables.md").read_text()
    assert [auc for auc in stored.auc if f"{auc:.3f}" not in written] == []
    assert list(finished.table("verdicts", "old").verdict) == ["learned-nothing", "leaks"] * 2
    assert len(finished.table("records", "old")) == 2 * (30 + 10)


def test_a_stored_run_of_format_2_opens_whole(cli):
    stored = STORED / "run-format-2"
    shutil.copytree(stored, "old", ignore=shutil.ignore_patterns("verdicts.csv"))
    finished, expected = cli("report", "old"), pd.read_csv(stored / "verdicts.csv")
    assert finished.status == 0
    assert_same_findings(finished.table("verdicts", "old"), expected)
    assert finished.table("records", "old").id.str.fullmatch(r"p\d+").sum() == 40
    assert "town=Pune" in set(finished.table("groups", "old").group)
    pictures = pd.read_parquet(stored / "pictures.parquet").png
    assert base64.b64encode(pictures[0]).decode() in Path("old/records.html").read_text(encoding="utf-8")


def test_a_stored_audit_of_format_2_opens_whole_and_its_unchecked_references_hold_the_gate(cli):
    finished = cli("report", STORED / "audit-format-2", "--out", "out", "--max-tpr", "100%")
    found, stored = finished.table("verdicts"), pd.read_csv(STORED / "audit-format-2/verdicts.csv")
    assert_same_findings(found, stored)
    assert found.tpr_at_1pct_fpr[0] == pytest.approx(finished.results.tpr_at_1pct_fpr.max())
    assert (finished.status, found.cautions[0]) == (4, "unlike-references")
    assert all(words in finished.said for words in ("References have 130 rows", "old-audit/suite.yaml"))


@pytest.mark.parametrize("name", [f"{kind}-format-3" for kind in ("run", "audit", "canaries", "language")])
def test_a_stored_folder_of_format_3_opens_whole(name, cli):
    finished, stored = (
        cli("report", STORED / name, "--out", "out"),
        pd.read_csv(STORED / name / "verdicts.csv"),
    )
    assert finished.status == 0
    stored = stored.drop(columns=["worst_group", "worst_group_auc"])  # that release chose it by the AUC alone
    pd.testing.assert_frame_equal(finished.table("verdicts")[stored.columns], stored)


def test_what_format_3_kept_in_a_flag_a_name_or_a_sentence_is_still_reported(cli):
    cli("report", STORED / "canaries-format-3", "--out", "canaries")
    tables = Path("canaries/tables.md").read_text(encoding="utf-8")
    assert all(words in tables for words in ("code: left out", "20 + 20 mislabelled", "28 + 28 candidates"))
    cli("report", STORED / "language-format-3", "--out", "language")
    assert "own training data was not audited" in Path("language/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["run-format-4", "audit-format-4"])
def test_a_stored_folder_of_format_4_opens_whole(name, cli):
    finished = cli("report", STORED / name, "--out", "out")
    stored = pd.read_csv(STORED / name / "verdicts.csv")
    assert finished.status == 0
    assert not (finished.table("verdicts")["tpr_low"] < stored.pop("tpr_low") - 1e-9).any()  # of any attack
    pd.testing.assert_frame_equal(finished.table("verdicts")[stored.columns], stored)


@pytest.mark.parametrize("folder", sorted(STORED.glob("*/run.json")), ids=lambda path: path.parent.name)
def test_a_folder_that_is_written_again_reads_the_same(folder, tmp_path):
    run = Run.read(folder.parent)
    run.write(tmp_path)
    again = Run.read(tmp_path)
    assert again.manifest == run.manifest
    pd.testing.assert_frame_equal(again.results, run.results, check_dtype=False)


def test_an_older_run_that_read_a_leak_the_wrong_way_up_does_not_pass():
    member, noise = np.arange(3000) % 2 == 0, np.random.default_rng(0).normal(size=3000)
    run = made_up_run({"reference": noise - 9 * (member & (np.arange(3000) < 300))}, member)
    as_stored = run.results.drop(columns="tpr_high_either_way").assign(
        inverted=0, tpr_at_1pct_fpr=0.01, tpr_low_1pct=0.005, tpr_high_1pct=0.02, group_tpr=0, group_tpr_low=0
    )
    statuses = [
        gate_of(Run(results_in_format_3(as_stored, scores), scores, run.manifest, run.rows), 0.05)
        for scores in (run.scores, run.scores[:0])
    ]
    assert statuses == [3, 4]

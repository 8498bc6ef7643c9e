import base64
import io
import itertools
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

from bench.metrics.intervals import Interval
from bench.plugins.datasets.fashion_sample import CLASSES
from bench.report.files import write_run
from bench.report.plots import plots
from bench.report.trade_off import Point, trade_off
from bench.verdicts import JudgedRun
from helpers import blobs, made_up_run

AWKWARD = r"=<script>50% \input{x} & $a_b$ [é漢]"
SUITE = f"""
measure_changed_queries: true
defenses:
  - {{use: none, label: '{AWKWARD}'}}
  - {{use: miashield, label: ase, shards: 2, training: {{epochs: 1}}, grid: {{oracle.radius: [2, 8]}}}}
attacks: [threshold, {{use: retouch, grid: {{levels: [1, 9]}}}}]
paper_plots: true
"""


@pytest.mark.plots
def test_report_rebuilds_every_file_without_torch(run):
    printed = run(SUITE).stdout
    made = {
        path: path.read_bytes()
        for path in Path("out").rglob("*")
        if path.suffix in (".md", ".tex", ".html", ".png") or path.name in ("verdicts.csv", "records.csv")
    }
    assert sorted(path.stem for path in made if path.suffix == ".png") == [
        *(
            "1-advantage",
            "1-attack-sweep-1",
            "1-defense-sweep-1",
            "1-generalization-gap",
            "1-roc",
            "1-test-accuracy",
            "1-trade-off",
        )
    ]
    for path in made:
        path.unlink()
    command = [sys.executable, "-X", "importtime", "-m", "bench", "report", "out"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ)
    assert not re.search(r"\| +torch$", done.stderr, re.MULTILINE)
    assert [path for path, content in made.items() if path.read_bytes() != content] == []
    assert done.stdout.partition("\nReport:")[0] == printed.partition("\nTrained")[0]

    assert not any(b"/Type3" in path.read_bytes() for path in Path("out/plots").glob("*.pdf"))
    page = Path("out/report.html").read_text()
    assert "<script" not in page
    assert "=&lt;script&gt;50%" in page
    assert set(re.findall(r'(?:src|href)="(\w+):', page)) == {"data"}
    assert r"50\% \textbackslash{}input\{x\} \& \$a\_b\$" in Path("out/tables.tex").read_text()


def test_the_latex_uses_only_commands_that_exist(run):
    run(SUITE + "seeds: [0, 1]")
    known = r"""documentclass usepackage setlength parindent tabcolsep LTleft begin end small section toprule
        midrule bottomrule cmidrule multicolumn shortstack endhead phantom centering footnotesize caption
        label textbf textbackslash pm dag ddag varepsilon"""
    written = Path("out/tables.tex").read_text() + Path("out/table.tex").read_text()
    assert set(re.findall(r"\\([a-zA-Z]+)", written.replace(r"\\", " "))) - set(known.split()) == set()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(run):
    run(SUITE)
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{out/table}\end{document}"
    )
    for name in ("out/tables.tex", "paper.tex"):
        done = subprocess.run(["pdflatex", "-halt-on-error", name], capture_output=True, input=b"")
        assert done.returncode == 0, done.stdout.decode()[-800:]


def test_report_names_what_is_wrong_with_a_folder(run, cli):
    assert "run.json" in cli("report", "nowhere").stderr
    run()
    Path("out/run.json").write_text('{"format": 99}')
    finished = cli("report", "out")
    assert finished.status == 2
    assert "upgrade" in finished.stderr


@pytest.mark.plots
def test_a_frontier_shows_the_costs_and_the_front(run):
    finished = run("""
        frontier: true
        defenses:
          - {use: none, label: good, training: {epochs: 9}}
          - {use: miashield, oracle: ese, label: bad, training: {epochs: 1}}
        attacks: [nudge]
    """)
    lines = Path("out/tables.md").read_text().replace("**", "").splitlines()
    start = next(number for number, line in enumerate(lines) if "| Pareto |" in line) + 2
    headings, *rows = (line.split(" | ") for line in lines[start : start + 3])
    good, bad = (dict(zip(headings, row, strict=True)) for row in rows)
    assert (good["front"], bad["front"]) == ("yes", "")
    assert bad["a query (µs)"] == f"{finished.results.prediction_microseconds[1]:,.0f}"
    assert bad["to fit (s)"] == f"{finished.results.training_seconds[1]:,.0f}"
    assert Path("out/plots/1-trade-off.png").exists()


LEAKY = """
defenses:
  - {use: none, label: good, training: {epochs: 9}}
  - {use: miashield, oracle: ese, shards: 2, label: bad, training: {epochs: 4}}
attacks: [nudge]
"""


@pytest.mark.parametrize("width", [80, 100])
def test_a_long_verdict_does_not_break_a_defenses_name(width, run, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    finished = run(
        "defenses: [{use: none, label: overfitted-network, training: {epochs: 40}}]\n"
        "split: {train: 600}\nmodel: {use: small-cnn, width: 8, hidden: 64}"
    )
    assert finished.table("verdicts")["size"][0] in ("slight", "moderate")
    assert re.search(r"^overfitted-network .* LEAKS .*%\)", finished.stdout, re.MULTILINE)


def test_the_output_ends_with_the_answer_and_the_gate_sets_the_status(run, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    finished = run(LEAKY + "split: {train: 1000}", "--max-tpr", "0.5")
    assert finished.status == 3
    step = finished.stdout.partition("Next:")[2].splitlines()[0]
    lines = {line.split()[0]: line for line in reversed(finished.stdout.splitlines()) if "%)" in line}
    assert all(words in lines["bad"] for words in ("severe", "100%", "no-references"))
    assert "no-references" in lines["good"]
    gate = finished.said.partition("Gate")[2]
    assert ("bad" in gate, "good" in gate) == (True, False)
    assert "Oracles and shards" not in finished.stdout
    assert "Oracles and shards" in cli("report", "out", "--full").stdout
    monkeypatch.setenv("COLUMNS", "72")
    narrow = cli("report", "out").stdout.splitlines()
    assert any(line.startswith("good") and line.endswith("none") for line in narrow)
    waived = ("--accept", "no-references")
    statuses = [
        cli("report", "out", "--max-tpr", rate, *waived).status for rate in ("100%", "0.999", "5", "x")
    ]
    assert statuses == [0, 4, 2, 2]
    assert cli("report", "out", "--max-tpr", "100%").status == 4
    assert cli("report", "out", "--max-tpr", "100%", "--accept", "no-reference").status == 2

    assert cli(*shlex.split(step)[1:], "--set", "references=2", "--out", "out").status == 0
    assert set(finished.results.attack) == {"nudge", "calibrated"}


def test_a_failed_cell_comes_before_the_gate(run):
    assert run("training: {lr: 1e30}", "--max-tpr", "0").status == 1


def test_the_report_shows_exposed_records_to_its_owner_and_pictures_if_allowed(run, cli, fashion):
    suite = LEAKY.replace("[nudge]", "[nudge, lira]\nreferences: 2")
    top = run(suite).table("records").query("defense == 'bad'").iloc[0]
    assert top.label == CLASSES[fashion.y[top.record]]
    (picture,) = re.findall(
        rf'alt="record {top.record}" src="[^,]*,([^"]*)"', Path("out/records.html").read_text()
    )
    assert np.array_equal(Image.open(io.BytesIO(base64.b64decode(picture))), fashion.x[top.record, ..., 0])
    assert "<img" not in Path("out/report.html").read_text()
    for name in ("records.html", "records.csv", "rows.parquet", "pictures.parquet"):
        assert Path("out", name).stat().st_mode & 0o077 == 0
    for without in (lambda: cli("report", "out", "--no-pictures"), lambda: run(suite, "--no-pictures")):
        without()
        page = Path("out/records.html").read_text()
        assert (f"record {top.record}" in page, "<img" in page) == (True, False)
    assert not Path("out/pictures.parquet").exists()


def test_the_table_for_a_paper_has_a_caption_a_label_and_the_best_in_bold(run):
    verdicts = run(LEAKY).table("verdicts")
    table = Path("out/table.tex").read_text()
    assert all(word in table for word in (r"\caption{", r"\label{tab:suite-1}"))
    assert r"\begin{document}" not in table
    assert [rf"\textbf{{{auc:.3f} (" in table for auc in verdicts.auc] == [True, False]


@pytest.mark.parametrize("width", [3.6, 8])
def test_crowded_points_get_names_that_neither_overlap_nor_leave_the_plot(width):
    rng = np.random.default_rng(0)
    tprs = 0.01 + rng.random(36) ** 6 / 2
    curves = {
        f"defense epsilon={n}": [Point(Interval(tpr, tpr, tpr), rng.normal(0.7, 0.05))]
        for n, tpr in enumerate(tprs)
    }
    (dataset,) = JudgedRun(made_up_run({"any": rng.normal(size=400)}, np.arange(400) % 2 == 0)).datasets
    (axes,) = trade_off(dataset, curves, width).axes
    boxes = [text.get_window_extent() for text in axes.texts]
    assert len(boxes) == 36
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert all(axes.bbox.contains(*corner) for box in boxes for corner in box.corners())


@pytest.mark.plots
def test_the_tables_give_a_row_its_highest_auc_and_the_plot_its_highest_tpr():
    member, noise = np.arange(3000) % 2 == 0, np.random.default_rng(0).normal(size=(3, 3000))
    scores = {"broad": noise[0] + member, "sharp": noise[1] + 9 * (member & (noise[2] > 0.5))}
    judged = JudgedRun(made_up_run(scores, member))
    highest = judged.run.results.auc.max()
    write_run(judged, Path("out"))
    (row,) = pd.read_csv("out/verdicts.csv").itertuples()
    assert (row.attack, row.auc_attack, row.auc) == ("sharp", "broad", pytest.approx(highest))
    assert f"{highest:.3f}" in Path("out/table.tex").read_text()
    point = plots(judged.datasets[0], 1)[0].figure.axes[0].lines[0]
    assert point.get_xdata()[0] == pytest.approx(judged.run.results.tpr_at_1pct_fpr.max())


def suggested_attacks(finished):
    command = shlex.split(finished.stdout.partition("Next:")[2].splitlines()[0])
    return yaml.safe_load(command[-1].partition("=")[2])


def test_the_advice_keeps_every_rows_strongest_attack_with_its_settings(run):
    suite = LEAKY.replace("[nudge]", "[{use: threshold, subset: 110, label: few}, nudge]")
    finished = run(suite.replace("epochs: 9", "epochs: 60"), "--set", "model=mlp")
    assert list(finished.table("verdicts").attack) == ["few", "nudge"]
    few = {"use": "threshold", "subset": 110, "label": "few"}
    assert suggested_attacks(finished) == [few, "nudge", "calibrated"]


def test_the_advice_names_no_attack_that_cannot_run_on_a_table(run):
    np.savez("table.npz", **dict(zip("xy", blobs(900), strict=True)))
    suite = (
        "datasets: [{use: npz, path: table.npz}]\nmodel: mlp\nreferences: 2\nattacks: [threshold, calibrated]"
    )
    suggested = suggested_attacks(run(suite))
    assert "nudge" in suggested
    assert set(run(suite, "--set", f"attacks={suggested}").results.status) == {"ok"}

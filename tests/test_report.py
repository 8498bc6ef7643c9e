import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from bench.report.frontier import TradeOff, pareto_front
from bench.report.section import Section, strongest
from bench.results.run import Run

AWKWARD = r"=<script>50% \input{x} & $a_b$ [é漢]"
SUITE = f"""
measure_changed_queries: true
defenses:
  - {{use: none, label: '{AWKWARD}'}}
  - {{use: miashield, label: ase, shards: 2, training: {{epochs: 1}}, grid: {{oracle.radius: [2, 8]}}}}
attacks: [threshold, {{use: retouch, grid: {{levels: [1, 9]}}}}]
"""


@pytest.mark.plots
def test_report_rebuilds_every_file_without_torch(run):
    printed = run(SUITE).stdout
    made = {
        path: path.read_bytes()
        for path in Path("out").rglob("*")
        if path.suffix in (".md", ".tex", ".html", ".png")
    }
    assert sorted(path.stem for path in made if path.suffix == ".png") == [
        *(
            "1-advantage",
            "1-attack-sweep-1",
            "1-defense-sweep-1",
            "1-generalization-gap",
            "1-roc",
            "1-test-accuracy",
        )
    ]
    for path in made:
        path.unlink()
    command = [sys.executable, "-X", "importtime", "-m", "bench", "report", "out"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not re.search(r"\| +torch$", done.stderr, re.MULTILINE)
    assert [path for path, content in made.items() if path.read_bytes() != content] == []
    assert done.stdout.partition("\nReport:")[0] == printed.partition("\nTrained")[0]

    page = Path("out/report.html").read_text()
    assert "<script" not in page
    assert "=&lt;script&gt;50%" in page
    assert set(re.findall(r'(?:src|href)="(\w+):', page)) == {"data"}
    assert r"50\% \textbackslash{}input\{x\} \& \$a\_b\$" in Path("out/tables.tex").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(run):
    run(SUITE)
    done = subprocess.run(["pdflatex", "-halt-on-error", "out/tables.tex"], capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout.decode()[-800:]


def test_report_names_what_is_wrong_with_a_folder(run, cli):
    assert "run.json" in cli("report", "nowhere").stderr
    run()
    Path("out/run.json").write_text('{"format": 99}')
    finished = cli("report", "out")
    assert finished.status == 2
    assert "upgrade" in finished.stderr


def test_chance_on_a_subset_does_not_displace_a_leak():
    row = pd.DataFrame({"attack": ["small", "full"], "auc": [0.56, 0.54], "members": [150, 1500]})
    assert list(strongest(row, 2).attack) == ["full"]


@pytest.mark.parametrize(("elsewhere", "winner"), [(0, "small"), (8, "full")])
def test_the_strongest_attack_is_judged_by_the_whole_tables_chance_band(elsewhere, winner):
    row = pd.DataFrame({"attack": ["small", "full"], "auc": [0.58, 0.54], "members": [150, 1500]})
    others = pd.DataFrame({"attack": range(elsewhere), "auc": 0.5, "members": 1500})
    results = pd.concat([row.assign(defense="one"), others.assign(defense="other")])
    section = Section(Run(results.assign(dataset="data", status="ok"), pd.DataFrame(), {}), {"name": "data"})
    assert list(section.strongest("one").attack) == [winner]


def test_the_strongest_attack_may_be_far_below_a_half():
    row = pd.DataFrame({"attack": ["high", "low", "broken"], "auc": [0.6, 0.3, None], "members": 1000})
    assert list(strongest(row, 3).attack) == ["low"]


@pytest.mark.plots
def test_a_stored_run_of_format_1_opens_whole(cli):
    shutil.copytree(Path(__file__).parent / "stored" / "run-format-1", "old")
    stored = pd.read_csv("old/results.csv").dropna(subset="auc")
    finished = cli("report", "old")
    assert finished.status == 0
    assert len(stored) == 8
    written = Path("old/tables.md").read_text()
    assert [auc for auc in stored.auc if f"{auc:.3f}" not in written] == []


def test_the_front_keeps_ties_and_drops_what_is_beaten():
    points = {
        "safe": (0.5, 0.6),
        "twin": (0.5, 0.6),
        "worse": (0.5, 0.5),
        "leaky": (0.7, 0.6),
        "best": (0.8, 0.9),
    }
    assert pareto_front({name: TradeOff(*point) for name, point in points.items()}) == [
        "safe",
        "twin",
        "best",
    ]


@pytest.mark.plots
def test_a_frontier_shows_the_costs_and_draws_the_front(run):
    finished = run("""
        frontier: true
        defenses:
          - {use: none, label: good, training: {epochs: 9}}
          - {use: miashield, oracle: ese, label: bad, training: {epochs: 1}}
        attacks: [nudge]
    """)
    rows = [
        line.split(" | ") for line in Path("out/tables.md").read_text().splitlines() if line.startswith("| ")
    ]
    good, bad = (dict(zip(rows[0], row, strict=True)) for row in rows[1:3])
    assert (good["front"], bad["front"]) == ("yes", "")
    assert bad["a query (µs)"] == f"{finished.results.prediction_microseconds[1]:,.0f}"
    assert bad["to fit (s)"] == f"{finished.results.training_seconds[1]:,.0f}"
    assert Path("out/plots/1-frontier.png").exists()

"""The manual's examples work as they are written, and its figures are those of the committed runs."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import api_page
import bench
from bench.testing import assert_contract
from helpers import MARGIN, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BRIEFLY = [
    "training.epochs=1",
    "split.train=200",
    "split.candidates=50",
    "settings.miashield.training.epochs=1",
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("text", blocks("docs/suites.md", "yaml"))
def test_the_example_suites_run(text):
    Path("example.yaml").write_text(text)
    brief = [*BRIEFLY, "seeds=[0]", "settings.dp-sgd={accountant: rdp, training: {epochs: 1}}"]
    assert set(bench.run("example.yaml", overrides=brief, progress=False).status) == {"ok"}


def test_the_suite_for_ones_own_data_runs(fashion):
    rows = fashion[:400]
    np.savez("mine.npz", x=rows.x, y=rows.y)
    for number, (image, label) in enumerate(zip(rows.x, rows.y, strict=True)):
        (folder := Path("photos", str(label))).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0]).save(folder / f"{number}.png")
    table = np.column_stack([np.arange(400), rows.x[:, 14, 4:24, 0], rows.y])
    header = ",".join(["id", *(f"pixel{number}" for number in range(20)), "diagnosis"])
    np.savetxt("patients.csv", table, "%d", ",", header=header, comments="")
    Path("example.yaml").write_text(*blocks("docs/data.md", "yaml"))
    results = bench.run("example.yaml", overrides=[BRIEFLY[0], BRIEFLY[-1]], progress=False)
    assert results.dataset.nunique() == 3
    assert set(results.status) == {"ok"}


def test_the_example_plugins_run(run, install):
    hook = '@hookimpl\ndef bench_defenses():\n    return {"softened": Softened}\n'
    hook += '@hookimpl(specname="bench_attacks")\ndef bench_more():\n    return {"difficulty": Difficulty}\n'
    install("examples", "\n".join([*blocks("docs/plugins.md", "python"), hook]))
    finished = run("defenses: [none, softened]\nattacks: [margin, difficulty]")
    assert list(finished.results.status) == ["ok"] * 4
    assert finished.about["networks_trained"] == 2
    assert len(blocks("docs/plugins.md", "python")[1].splitlines()) <= 25


def test_the_example_of_changed_cells_keeps_its_contract():
    exec(next(text for text in blocks("docs/plugins.md", "python") if "ctx.cells" in text), names := {})
    assert_contract(names["FirstWord"]())


def test_the_tutorial_shows_the_example_package():
    assert blocks("docs/plugins.md", "python")[0] == MARGIN


def test_the_notebook_example_gives_a_row_for_each_attack():
    exec(*blocks("docs/suites.md", "python"), names := {})
    assert list(names["results"].attack) == ["threshold", "gap"]


def test_the_deployment_example_learns_its_digits():
    exec(*blocks("docs/deploying.md", "python"), names := {})
    assert (names["loaded"].predict(names["x"][1500:]) == names["y"][1500:]).mean() > 0.75


def test_the_private_example_needs_no_spare_rows():
    exec(blocks("docs/privacy.md", "python")[0], names := {})
    assert (names["fitted"].predict(names["x"]) == names["y"]).mean() > 0.8


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_published_figures_are_those_of_the_committed_runs():
    script = [sys.executable, ROOT / "scripts/results_page.py", "--check"]
    finished = subprocess.run(script, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


def test_the_audit_example_finds_the_forests_leak():
    np.random.seed(0)
    exec(*blocks("docs/auditing.md", "python"), names := {})
    assert names["audit"].verdict == "leaks"


def test_the_api_reference_is_that_of_the_code():
    assert api_page.PAGE.read_text(encoding="utf-8") == api_page.page(), "run python scripts/api_page.py"


def test_the_readmes_suite_and_audit_run(capsys):
    Path("mine.yaml").write_text(*blocks("README.md", "yaml"))
    brief = [*BRIEFLY, "settings.dp-sgd={accountant: rdp, training: {epochs: 1}}"]
    assert set(bench.run("mine.yaml", overrides=brief, progress=False).status) == {"ok"}
    exec(*blocks("README.md", "python"), names := {})
    assert (names["audit"].verdict, "min_samples_leaf=" in capsys.readouterr().out) == ("leaks", True)

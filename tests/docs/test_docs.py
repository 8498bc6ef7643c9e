"""The manual's examples work as they are written, and its figures are those of the committed runs."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image

import bench
from bench.cli import app
from bench.testing import assert_contract
from bench.verdicts import cautions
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


@pytest.mark.parametrize("text", blocks("docs/reference/suites.md", "yaml"))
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
    Path("example.yaml").write_text(*blocks("docs/reference/data.md", "yaml"))
    results = bench.run("example.yaml", overrides=[BRIEFLY[0], BRIEFLY[-1]], progress=False)
    assert results.dataset.nunique() == 3
    assert set(results.status) == {"ok"}


def test_the_example_plugins_run(run, install):
    hook = '@hookimpl\ndef bench_attacks():\n    return {"difficulty": Difficulty}\n'
    install("examples", "\n".join([*blocks("docs/reference/plugins.md", "python"), hook]))
    finished = run("attacks: [difficulty]")
    assert list(finished.results.status) == ["ok"]
    assert finished.about["networks_trained"] == 2


def test_the_example_of_changed_cells_keeps_its_contract():
    exec(
        next(text for text in blocks("docs/reference/plugins.md", "python") if "ctx.cells" in text),
        names := {},
    )
    assert_contract(names["FirstWord"]())


def test_the_tutorial_shows_the_example_package():
    assert blocks("docs/guides/new-attack.md", 'python title="idea.py"') == [MARGIN]


def test_the_notebook_example_gives_a_row_for_each_attack():
    exec(*blocks("docs/reference/suites.md", "python"), names := {})
    assert list(names["results"].attack) == ["threshold", "gap"]


def test_the_deployment_example_learns_its_digits():
    exec(*blocks("docs/reference/deploying.md", "python"), names := {})
    assert (names["loaded"].predict(names["x"][1500:]) == names["y"][1500:]).mean() > 0.75


def test_the_private_example_needs_no_spare_rows():
    exec(blocks("docs/reference/privacy.md", "python")[0], names := {})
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


def test_the_api_reference_covers_all_that_is_public():
    shown = re.findall(
        r"^::: (.*)", (ROOT / "docs/reference/api.md").read_text(encoding="utf-8"), re.MULTILINE
    )
    ways_in = [getattr(bench, name) for name in bench.__all__ if name != "hookimpl"]
    assert {f"{each.__module__}.{each.__name__}" for each in ways_in} <= set(shown)


def test_every_caution_has_a_remedy_that_says_whether_it_holds_the_gate():
    page = (ROOT / "docs/reference/remedies.md").read_text(encoding="utf-8")
    effects = dict(re.findall(r"^\| `([a-z-]+)` \| (.*?) \|", page, re.MULTILINE))
    assert effects.keys() == set(cautions.NAMES)
    assert {
        name for name, effect in effects.items() if effect.startswith("Holds")
    } == cautions.WHY_IT_HOLDS.keys()


def test_the_page_of_commands_has_every_option():
    page = (ROOT / "docs/reference/commands.md").read_text(encoding="utf-8")
    for name, command in typer.main.get_command(app).commands.items():
        assert f"`bench {name}" in page
        for parameter in command.params:
            spellings = [each for each in parameter.opts + parameter.secondary_opts if each.startswith("--")]
            assert not spellings or any(f"`{each}" in page for each in spellings), spellings


def test_the_light_distribution_is_the_whole_one_without_some_libraries():
    whole, light = (
        tomllib.loads((ROOT / folder / "pyproject.toml").read_text()) for folder in (".", "light")
    )
    assert set(light["project"]["dependencies"]) < set(whole["project"]["dependencies"])
    assert light["tool"]["setuptools"] == whole["tool"]["setuptools"]
    for key in ("entry-points", "scripts", "requires-python"):
        assert light["project"][key] == whole["project"][key]

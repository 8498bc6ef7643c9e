"""A run's folder beside the user's own files, and after a kill."""

import itertools
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench.results import folder
from bench.results.run import Run
from bench.results.spreadsheets import read_csv, write_csv


def write_answers(name):
    loss = np.random.default_rng(0).random(200)
    pd.DataFrame({"member": np.arange(200) % 2, "loss": loss}).to_csv(name, index=False)


def files_in(path):
    return {each: each.read_bytes() for each in Path(path).rglob("*") if each.is_file()}


@pytest.mark.parametrize("own_file", ["results.csv", "plots/figure.png", "run.json"])
def test_a_folder_with_a_file_of_the_users_in_the_way_is_refused(own_file, cli):
    write_answers("answers.csv")
    Path("mine", own_file).parent.mkdir(parents=True)
    Path("mine", own_file).write_text("{}")
    before = files_in("mine")
    assert cli("audit", "answers.csv", "--out", "mine").status == 2
    assert files_in("mine") == before


def test_the_users_files_in_a_runs_folder_stay_and_an_input_is_never_replaced(cli):
    write_answers("answers.csv")
    cli("audit", "answers.csv", "--out", "out")
    Path("out/plots").mkdir(exist_ok=True)
    Path("out/plots/1-mine.png").write_text("mine")
    assert cli("audit", "answers.csv", "--out", "out").status == 0
    assert Path("out/plots/1-mine.png").read_text() == "mine"
    write_answers("out/records.csv")
    before = files_in("out")
    assert cli("audit", "out/records.csv", "--out", "out").status == 2
    assert files_in("out") == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs a process to kill")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_move_leaves_one_whole_run(cli):
    write_answers("answers.csv")
    cli("audit", "answers.csv", "--out", "out")
    results = Path("out/results.csv").read_text()
    manifest = Path("out/run.json").read_text()
    tables = ["tables.md", "tables.tex", "table.tex"]

    def write(mark):
        with folder.replacing(Path("out")) as draft:
            (draft / "results.csv").write_text(results)
            (draft / "run.json").write_text(manifest)
            for name in tables:
                (draft / name).write_text(mark)

    def write_until_killed(moves):
        rename = Path.rename
        count = itertools.count()
        Path.rename = lambda *paths: os._exit(9) if next(count) == moves else rename(*paths)
        try:
            write("new")
        finally:
            os._exit(0)

    outcomes = set()
    for moves in range(16):
        write("old")
        if (child := os.fork()) == 0:
            write_until_killed(moves)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
        assert len(Run.read(Path("out")).results)
        outcomes.add(tuple(Path("out", name).read_text() for name in tables))
    assert outcomes == {("old",) * 3, ("new",) * 3}
    assert not list(Path("out").glob(".bench*"))


def test_a_stored_figure_is_read_back_to_its_last_digit():
    figures = pd.DataFrame({"auc": [np.nan, *np.random.default_rng(0).random(200) ** 8], "seed": 0})
    write_csv(figures, Path("figures.csv"))
    pd.testing.assert_frame_equal(read_csv(Path("figures.csv"), text_columns=[]), figures, check_exact=True)

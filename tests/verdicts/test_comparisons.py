import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bench.report.files import write_run
from bench.report.plots import plots
from bench.verdicts import JudgedRun
from bench.verdicts.comparisons import comparisons, holm
from helpers import noisy_trainings


def compared(run):
    return comparisons(JudgedRun(run).datasets[0])


def test_holms_correction_matches_a_worked_example():
    corrected = holm([0.04, 0.01, np.nan, 0.03, 0.005])
    assert corrected == pytest.approx([0.06, 0.03, np.nan, 0.06, 0.02], nan_ok=True)


def test_identical_recipes_are_seldom_called_different_although_their_trainings_differ():
    names = dict.fromkeys("abcdefghijkl", 0.6)
    run = noisy_trainings(names, np.random.default_rng(0), pairs=itertools.combinations(names, 2))
    lines = [line for comparison in compared(run) for line in comparison.tested]
    assert len(lines) == 66 * 3
    assert np.mean([line.uncorrected_p < 0.05 for line in lines]) < 0.08
    assert not any(line.is_significant for line in lines)


def test_recipes_that_differ_are_told_apart_by_a_paired_t_test():
    run = noisy_trainings({"a": 3, "b": 0}, np.random.default_rng(0), seeds=5, accuracies={"a": 0.7})
    (comparison,) = compared(run)
    assert [line.is_significant for line in comparison.tested] == [True] * 3
    accuracy = run.results.groupby(["defense", "seed"]).test_accuracy.first()
    expected = stats.ttest_rel(accuracy["a"], accuracy["b"])
    line = comparison.tested[0]
    assert line.uncorrected_p == pytest.approx(expected.pvalue)
    assert line.value - line.half_width == pytest.approx(expected.confidence_interval().low)
    assert line.corrected_p >= line.uncorrected_p


def test_a_difference_of_one_record_on_every_seed_is_not_significant():
    run = noisy_trainings({"a": 0, "b": 0}, np.random.default_rng(0))
    run.results["test_accuracy"] = np.where(run.results.defense == "a", 0.9, 0.9 + 1 / 500)
    assert not compared(run)[0].tested[0].is_significant


def test_one_seed_marks_nothing_as_significant():
    run = noisy_trainings({"a": 3, "b": 0}, np.random.default_rng(0), seeds=1)
    assert [np.isnan(line.corrected_p) for line in compared(run)[0].tested] == [True] * 3
    write_run(JudgedRun(run), Path("out"))
    assert "*" not in Path("out/tables.md").read_text().partition("a against b")[2].partition("\n- ")[0]
    assert r"\pm" not in Path("out/table.tex").read_text()


@pytest.mark.plots
def test_several_seeds_give_the_latex_and_the_plot_their_standard_deviations():
    judged = JudgedRun(noisy_trainings({"a": 1, "b": 0.5}, np.random.default_rng(0)))
    write_run(judged, Path("out"))
    row = pd.read_csv("out/verdicts.csv").iloc[0]
    cells = judged.run.results.query("defense == 'a'")
    auc = cells[cells.attack == row.auc_attack].auc
    strongest = cells[cells.attack == row.attack]
    table = Path("out/table.tex").read_text()
    assert rf"{auc.mean():.3f} $\pm$ {auc.std():.3f}" in table
    for column in ("test_accuracy", "tpr_at_1pct_fpr"):
        assert rf"$\pm$ {100 * strongest[column].std():.1f}\%" in table
    across, upright = plots(judged.datasets[0], 1)[0].figure.axes[0].containers[0].lines[2]
    assert np.ptp(across.get_segments()[0][:, 0]) == pytest.approx(row.tpr_high - row.tpr_low)
    assert np.ptp(upright.get_segments()[0][:, 1]) == pytest.approx(2 * strongest.test_accuracy.std())

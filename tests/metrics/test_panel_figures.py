"""A panel's intervals, its tests and its risks, on made-up signals."""

import numpy as np
import pytest
from scipy.special import ndtr
from sklearn.metrics import roc_auc_score

from bench import metrics
from bench.api import calibrate
from bench.calibration.membership import round_size
from bench.calibration.risk import risks
from bench.metrics.intervals import Interval
from bench.metrics.panels import Trials
from bench.protocol.split import Folds
from bench.results.manifest import PanelFigures
from bench.verdicts.settling import Needed, models_needed, records_needed
from panel_simulations import MadeUpPanel, Recipe, coverage, leaks


@pytest.mark.parametrize(("folds", "left_out", "times"), [(2, 0.5, {1}), (5, 0.2, {1}), (4, 0.3, {1, 2})])
def test_a_round_leaves_every_record_out_and_its_models_have_one_size(folds, left_out, times):
    order = np.random.default_rng(0).permutation(1000)
    kept = [Folds(folds, left_out).kept_by(model, order) for model in range(folds)]
    assert {len(each) for each in kept} == {round(1000 * (1 - left_out))}
    assert set(folds - np.bincount(np.concatenate(kept))) == times


def test_intervals_cover_the_truth_although_records_are_shared_and_trainings_differ():
    covered = coverage(Recipe(2, records=400, training_noise=0.3), "threshold", draws=80)
    assert min(covered.values()) > 0.87


def test_copies_of_one_target_do_not_narrow_an_interval():
    rng, member = np.random.default_rng(0), np.arange(4000) % 2 == 0
    score = rng.normal(size=4000) + member
    target, record = np.indices((10, 4000)).reshape(2, -1)
    copied = metrics.figures(score[record], member[record], trials=Trials(record, target))
    alone = metrics.figures(score, member)
    for name in ("auc", "auc_low", "auc_high", "tpr_low_1pct", "tpr_high_1pct", "members", "epsilon_lower"):
        assert copied[name] == pytest.approx(alone[name], rel=0.03)


def test_a_harmless_panel_is_not_called_leaking_and_a_slight_leak_is():
    assert sum(leaks(Recipe(0, records=300), seed) for seed in range(40)) <= 1
    assert leaks(Recipe(0.3), seed=0)


def test_calibrate_takes_folds_and_any_other_membership():
    panel = MadeUpPanel.of(Recipe(1.5, models=15, folds=5), seed=0)
    assert round_size(panel.members) == 5
    found = calibrate(panel.signals[[0, *range(5, 15)]], panel.members[5:], panel.y)
    assert roc_auc_score(panel.members[0], found) > roc_auc_score(panel.members[0], panel.signals[0]) + 0.04

    rng = np.random.default_rng(0)
    members = rng.random((6, 2000)) < 0.5  # some records are in none of the five references, and some in all
    signals = 3 * rng.normal(size=2000) + 1.5 * members + rng.normal(size=members.shape)
    assert roc_auc_score(members[0], calibrate(signals, members[1:], np.zeros(2000, dtype=int))) > 0.78


@pytest.mark.parametrize("direction", [1, -1], ids=["surer", "upside down"])
def test_the_risk_of_a_band_of_records_is_the_share_that_the_best_attack_finds(direction):
    rng = np.random.default_rng(0)
    members = MadeUpPanel.of(Recipe(0, models=16, records=3000), seed=0).members
    gaps = rng.lognormal(-0.5, 1, 3000)
    signals = 3 * rng.normal(size=3000) + direction * gaps * members + rng.normal(size=members.shape)
    risk, truth = risks(signals, members), ndtr(gaps - 2.326)
    band = np.digitize(risk, [0.05, 0.25, 0.5])
    for number in range(4):
        assert risk[band == number].mean() == pytest.approx(truth[band == number].mean(), rel=0.4, abs=0.02)


def test_no_record_is_exposed_by_models_that_ignore_their_rows():
    panel = MadeUpPanel.of(Recipe(0, models=10, folds=5), seed=0)
    risk = risks(panel.signals, panel.members)
    assert (risk.max() < 0.5, risk.mean() < 0.04) == (True, True)


def test_what_would_settle_a_doubt():
    tpr = Interval(0.04, 0.02, 0.06)
    assert records_needed(tpr, 0.05, 1000).records == pytest.approx(4000, rel=0.03)  # half the width
    assert records_needed(tpr, 0.04, 1000).records > 4000
    assert records_needed(Interval(0.05, 0.048, 0.052), 0.05, 10**6) == Needed()
    figures = PanelFigures(attack="a", targets=10, auc=tpr, tpr=tpr, tpr_for_the_gate=0.04, least_width=0.01)
    assert models_needed(figures, 0.05, models=10, records=1000).models == pytest.approx(50, abs=10)
    too_few_records = figures.model_copy(update={"least_width": 0.03})
    assert models_needed(too_few_records, 0.05, models=10, records=1000).records > 1000

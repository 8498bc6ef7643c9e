"""The leaderboard's protocol, and the rules behind its published tables."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import leaderboard
from bench.metrics.intervals import Interval
from bench.plugins.defenses import bench_defenses
from bench.suite import load_suite
from helpers import ROOT
from publish import publish

TRACKS = ["cpu", "location", "resnet", "banking77"]
OUTSIDER = """
    class Mine(Defense):
        def fit(self, ctx):
            raise NotApplicable(f"{ctx.recipe.epochs} epochs, flip {ctx.recipe.augment.flip}")

        def probs(self, state, x): ...

    @hookimpl
    def bench_defenses():
        return {"mine": Mine}
"""


def row(name, accuracy, is_within=True, next_accuracy=None):
    interval = Interval(accuracy, accuracy - 0.02, accuracy + 0.02)
    return leaderboard.Row(name, "", interval, None, is_within, next_accuracy=next_accuracy)


@pytest.mark.parametrize(
    ("tried", "control", "word"),
    [
        (row("mine", 0.65), row("subsample", 0.6), "better"),
        (row("mine", 0.63), row("subsample", 0.6), "no clear difference"),
        (row("mine", 0.65), row("subsample", 0.6, next_accuracy=0.64), "no clear difference"),
        (row("mine", 0.55), row("subsample", 0.6), "worse"),
        (row("mine", 0.55, next_accuracy=0.59), row("subsample", 0.6), "no clear difference"),
        (row("mine", 0.55), row("subsample", 0.6, is_within=False), "no clear difference"),
        (row("mine", 0.9, is_within=False), row("subsample", 0.6), ""),
    ],
)
def test_a_defense_is_better_only_past_the_intervals_and_the_gaps_of_a_grid(tried, control, word):
    rows = {name: row(name, 0.3) for name in leaderboard.CONTROLS} | {"subsample": control, "mine": tried}
    assert leaderboard.Track(None).against_the_controls(rows, "mine") == word


def test_the_interval_of_an_accuracy_covers_the_truth():
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(1000):
        by_round = rng.binomial(2000, 0.6) / 2000 + rng.normal(0, 0.02, size=4)
        interval = leaderboard.accuracy_interval(by_round.mean(), 2000, by_round.std(ddof=1), 4)
        covered.append(interval.low < 0.6 < interval.high)
    assert 0.94 < np.mean(covered) < 0.995


@pytest.mark.parametrize("profile", TRACKS)
def test_every_defense_has_the_tracks_epochs_and_as_many_strengths(registry, profile):
    (experiment,) = load_suite("leaderboard", registry, profile).experiments
    assert {entry.name for entry in experiment.defenses} == set(bench_defenses()) - {"ensemble"}
    strengths = pd.Series([entry.series or entry.label for entry in experiment.defenses]).value_counts()
    assert strengths.drop("none").nunique() == 1
    recipe = experiment.conditions.training
    for entry in experiment.defenses:
        own = recipe.changed(entry.plugin.training)
        assert own.augment == recipe.augment
        assert own.epochs == recipe.epochs or entry.label.startswith("stop-early")


@pytest.mark.parametrize("profile", TRACKS)
def test_each_published_track_followed_todays_protocol(registry, profile):
    (experiment,) = load_suite("leaderboard", registry, profile).experiments
    track = leaderboard.Track.read(ROOT / "docs/results/leaderboard" / profile)
    published = track.dataset.experiment
    tried = {each.label for each in [*published.screened, *published.defenses]}
    assert tried == {entry.label for entry in experiment.defenses}
    today = {
        entry.label: registry.describe(entry.plugin) for entry in experiment.defenses + experiment.attacks
    }
    for entry in [*published.defenses, *published.attacks]:
        assert entry.plugin.items() <= today[entry.label].items()
    assert published.defenses[0].training == experiment.conditions.training.model_dump()


def test_an_outsiders_row_gets_the_tracks_recipe(cli, install):
    install("mine", OUTSIDER)
    changes = ["defenses=[mine]", "datasets=[fashion-sample]", "split.train=2400", "panel=4"]
    options = [word for change in changes for word in ("--set", change)]
    finished = cli("run", "leaderboard", "--profile", "cpu", "--out", "out", *options)
    assert set(finished.results.reason) == {"40 epochs, flip True"}


def test_a_new_row_leaves_every_published_figure_as_it_is(run, cli, monkeypatch):
    monkeypatch.setattr("bench.runner.revision", lambda: "0123456789")
    suite = "panel: 4\nattacks: [threshold, gap, calibrated]\ncanaries: {kind: mislabelled}\n"
    first = run(suite + "defenses: [{use: none, training: {epochs: 8}}, subsample]").table("verdicts")
    publish(Path("out"), Path("published"))
    assert sorted(path.name for path in Path("published").iterdir()) == ["results.csv", "run.json"]
    run(suite + "defenses: [{use: none, label: mine}]")

    merged = cli("report", "published", "out", "--out", "merged").table("verdicts", "merged")
    columns = ["dataset", "defense", "verdict", "attack", "auc", "tpr_at_1pct_fpr", "tpr_low", "tpr_high"]
    assert "leaks" in set(first.verdict)
    pd.testing.assert_frame_equal(
        merged.loc[merged.defense != "mine", columns].reset_index(drop=True), first[columns]
    )


def test_a_run_of_changed_code_is_not_published(run, monkeypatch):
    monkeypatch.setattr("bench.runner.revision", lambda: "0123456789+changes")
    run()
    with pytest.raises(SystemExit):
        publish(Path("out"), Path("published"))

"""A suite's panel: every model is a target, and none is trained or asked twice."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import bench
import helpers
from bench.api import Attack, Defense, InputError
from bench.results.run import Run
from bench.verdicts import JudgedRun
from bench.verdicts.comparisons import comparisons
from helpers import blobs, plugins_with

FOREST = {"use": "sklearn", "estimator": "RandomForestClassifier", "options": {"n_estimators": 8}}
ASKED = Counter()


class Counting(Defense):
    """Counts how often each of its models is asked about each row."""

    def fit(self, ctx):
        return {"network": ctx.train(ctx.rows), "name": float(ctx.rows.x.sum())}

    def probs(self, state, x):
        ASKED.update((state["name"], row.tobytes()) for row in x)
        return state["network"].probs(x)


class Ignorant(Defense):
    """Learns from the spare rows alone, so it cannot leak."""

    def fit(self, ctx):
        return {"network": ctx.train(ctx.spare)}

    def probs(self, state, x):
        return state["network"].probs(x)


class Noisy(Counting):
    def probs(self, state, x):
        return 0.1 * super().probs(state, x) + 0.9 * np.random.dirichlet(np.ones(4), len(x))


def panel_of(size, attacks, defenses=("none",), out="out", **keys):
    """An attack is an entry, or a class."""
    x, y = blobs(1200)
    np.savez("rows.npz", x=x[:, :10], y=y)
    helpers.OFFERED_DEFENSES |= {each.__name__.lower(): each for each in (Counting, Ignorant, Noisy)}
    Path("defenses.py").write_text(
        "import bench, helpers\n@bench.hookimpl\ndef bench_defenses():\n  return helpers.OFFERED_DEFENSES\n"
    )
    suite = {
        "datasets": [{"use": "npz", "path": "rows.npz", "label": "rows"}],
        "model": FOREST,
        "split": {
            "train": 450,
            "candidates": 300,
            "known": 60,
            "calibration": 20,
            "validation": 0,
            "spare": 200,
        },
        "panel": size,
        "defenses": list(defenses),
        "attacks": [each.__name__.lower() if isinstance(each, type) else each for each in attacks],
    }
    plugins = ["defenses.py", *plugins_with(*(each for each in attacks if isinstance(each, type)))]
    return bench.run(suite | keys, plugins=plugins, out=out, progress=False)


def test_every_model_is_a_target_and_the_other_pairs_are_its_references():
    seen = []

    class Spy(Attack):
        needs = {"probs", "references"}

        def score(self, target, candidates, ctx):
            seen.append(np.array([each.members for each in ctx.references]))
            return target.signal(candidates)

    results = panel_of(6, [Spy, {"use": "noise", "copies": 3}])
    scores = pd.read_parquet("out/scores.parquet").query("attack == 'spy'")
    assert list(results.targets) == [6, 4]
    assert (scores.groupby("record").member.sum() == 3).all()
    assert results.auc[0] == pytest.approx(roc_auc_score(scores.member, scores.score))
    for references, (_, own) in zip(seen, scores.groupby("target"), strict=True):
        assert (references.sum(axis=0) == 2).all()
        assert np.abs((references == own.member.to_numpy()).mean(axis=1) - 0.5).max() < 0.1


def test_each_model_is_asked_about_each_record_and_each_view_once():
    ASKED.clear()
    attacks = [
        "threshold",
        "gap",
        "rmia",
        {"use": "lira", "subset": 100},
        {"use": "calibrated", "table_views": 2},
    ]
    results = panel_of(4, attacks, ["counting"])
    records = {row.tobytes() for row in np.load("rows.npz")["x"]}
    times_asked = [count for (_, row), count in ASKED.items() if row in records]
    assert set(results.status) == {"ok"}
    # A view may leave a row as it was.
    assert np.mean(np.array(times_asked) == 1) > 0.9
    assert sum(ASKED.values()) <= 4 * (720 + 2 * 600) + 272


def test_an_attack_that_repeats_a_query_can_average_a_defenses_noise_away():
    class Averaging(Attack):
        def score(self, target, candidates, ctx):
            return np.mean(
                [target.probs(candidates.x)[np.arange(len(candidates)), candidates.y] for _ in range(60)],
                axis=0,
            )

    once, averaged = panel_of(4, ["threshold", Averaging], ["noisy"]).auc
    assert averaged > once + 0.15


def test_scores_on_a_scale_of_each_targets_own_are_pooled_by_rank():
    class Offset(Attack):
        needs = {"signal"}

        def score(self, target, candidates, ctx):
            signal = target.signal(candidates)
            return signal + 1e3 * (signal[:20].sum() % 1)

    plain, offset = panel_of(4, ["threshold", Offset]).auc
    assert offset == pytest.approx(plain, abs=0.01)


def test_a_larger_panel_trains_only_the_new_models_and_the_plan_counts_them(run, cli):
    assert run("panel: 4\nattacks: [lira]").about["networks_trained"] == 4
    plan = cli("plan", "suite.yaml", "--set", "panel=6").said
    assert all(count in plan for count in ("2 to fit", "6 to score", "2 trainings"))
    assert run("panel: 6\nattacks: [lira]").about["networks_trained"] == 2
    assert run("panel: 6\nattacks: [lira]").about["jobs"] == []


def test_one_panel_tells_a_leaking_defense_from_a_harmless_one_but_not_from_its_twin(cli):
    twin = {
        "use": "none",
        "label": "twin",
        "model": FOREST | {"options": {"n_estimators": 8, "min_impurity_decrease": 1e-9}},
    }
    panel_of(
        6, ["threshold", "lira"], ["none", twin, "ignorant"], compare=[["none", "ignorant"], ["none", "twin"]]
    )
    verdicts = pd.read_csv("out/verdicts.csv")
    assert list(verdicts.verdict) == ["leaks", "leaks", "no-leak-found"]
    assert verdicts.exposed[0] > 20 > 1 > verdicts.exposed[2]
    different, alike = comparisons(JudgedRun(Run.read(Path("out"))).datasets[0])
    assert [line.is_significant for line in different.tested][1:3] == [True, True]
    assert all(line.corrected_p > 0.05 for line in alike.tested)

    records = pd.read_csv("out/records.csv").query("defense == 'none'")
    assert (len(records), records.risk.is_monotonic_decreasing) == (600, True)
    for private_file in Path("out").glob("*.parquet"):
        private_file.unlink()
    assert cli("report", "out").table("verdicts").exposed.equals(verdicts.exposed)


def test_both_kinds_of_canary_are_planted_in_one_panel_and_reach_a_tenth_of_a_percent():
    results = panel_of(10, ["lira"], canaries={"kind": ["duplicate", "mislabelled"], "count": 100}).set_index(
        "dataset"
    )
    assert list(results.index) == ["rows", "rows (mislabelled canaries)", "rows (duplicate canaries)"]
    assert list(results.members) == [100, 100, 100]
    assert results["tpr_at_0.1pct_fpr"].notna().all()
    assert (results.auc_low[1:] > 0.8).all()
    records = pd.read_parquet("out/scores.parquet").groupby("record").dataset.nunique()
    assert (len(records), records.max()) == (600, 1)


def test_a_run_with_references_gives_its_members_a_risk_and_one_without_ranks_none():
    panel_of(None, ["lira"], references=4)
    assert pd.read_csv("out/records.csv").risk.is_monotonic_decreasing
    panel_of(None, ["threshold"])
    records = pd.read_csv("out/records.csv")
    assert (records.risk.isna().all(), records.record.is_monotonic_increasing) == (True, True)


@pytest.mark.parametrize("keys", [{"panel": 2}, {"panel": 7}, {"split": {"boundary": "official"}}])
def test_a_panel_that_cannot_be_drawn_is_refused(keys):
    with pytest.raises(InputError, match="panel"):
        panel_of(4, ["lira"], **keys)


def test_a_panel_is_not_merged_with_single_targets(cli):
    panel_of(4, ["threshold"], out="first")
    panel_of(None, ["threshold"], ["ignorant"], out="second")
    panel_of(4, ["threshold"], ["ignorant"], out="third")
    assert cli("report", "first", "second", "--out", "out").status == 2
    assert list(cli("report", "first", "third", "--out", "out").table("verdicts").exposed > 0) == [
        True,
        False,
    ]

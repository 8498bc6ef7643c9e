"""`tune` and `model` on a defense's entry."""

import pandas as pd
import pytest

from bench.protocol.target import Deployed
from helpers import jobs_run

TUNED = "defenses: [{use: none, tune: {training.lr: [1e-7, 0.05, 1e30]}, training: {epochs: 6}}]\n"


def test_the_most_accurate_value_is_attacked_and_reported(run):
    finished = run(TUNED + "references: 2\nattacks: [lira]")
    assert (finished.status, finished.results.tuned[0]) == (0, "training.lr=0.05")
    assert [job for job in jobs_run(finished) if job.startswith("lira")] == ["lira on none training.epochs=6"]
    assert "tuned to training.lr=0.05, the best of 3" in finished.said
    plain = run("training: {epochs: 6}\nreferences: 2\nattacks: [lira]")
    assert (plain.about["networks_trained"], plain.results.auc[0]) == (0, finished.results.auc[0])


def test_each_seed_chooses_without_asking_about_a_candidate(run, monkeypatch, fashion):
    asked, real = [], Deployed.labels
    monkeypatch.setattr(Deployed, "labels", lambda self, x: asked.append(x) or real(self, x))
    finished = run("defenses: [{use: none, tune: {model.width: [2, 4]}}]\nseeds: [0, 1]")
    assert sum(job.startswith("validating") for job in jobs_run(finished)) == 4
    scored = pd.read_parquet("out/scores.parquet").query("seed == 0").record
    assert len(asked[0]) == 60
    assert not {row.tobytes() for x in asked[:2] for row in x} & {row.tobytes() for row in fashion.x[scored]}


def test_a_choice_that_is_not_yet_made_shows_no_figure(run, cli):
    run("defenses: [{use: none, training: {lr: 1e-7, epochs: 6}}]")
    assert list(run(TUNED, "--partial").results.status) == ["failed"]
    assert "the other values: 2 to fit" in " ".join(cli("plan", "suite.yaml").stdout.split())


def test_a_defenses_model_changes_the_suites_and_shows_in_its_row(run):
    finished = run("defenses: [none, {use: none, model: {width: 2}}, {use: none, model: mlp, label: dense}]")
    models = [entry["model"] for entry in finished.about["suite"]["experiments"][0]["defenses"]]
    assert [(model["use"], model["hidden"]) for model in models] == [
        ("small-cnn", 16),
        ("small-cnn", 16),
        ("mlp", [256, 128]),
    ]
    assert finished.about["networks_trained"] == 3
    assert "dense mlp" in finished.said


@pytest.mark.filterwarnings("ignore:Field name")
@pytest.mark.parametrize(
    ("hook", "parameter", "suite"),
    [
        ("bench_defenses", "model", "defenses: [{use: own, model: mlp}]"),
        ("bench_defenses", "Tune", "defenses: [own]"),
        ("bench_models", "trunk", "model: own"),
        ("bench_models", "outside_data", "model: own"),
    ],
)
def test_a_parameter_with_a_name_that_the_host_uses_is_refused(hook, parameter, suite, run, install):
    source = f"""
        from bench.plugins.defenses.undefended import Undefended
        from bench.plugins.models.small_cnn import SmallCnn

        class Own({"Undefended" if hook == "bench_defenses" else "SmallCnn"}):
            {parameter}: str = "mine"

        @hookimpl
        def {hook}():
            return {{"own": Own}}
    """
    install("owning", source)
    finished = run(suite)
    assert finished.status == 2
    assert f"`{parameter}`" in finished.stderr
    assert "rename" in finished.stderr


@pytest.mark.parametrize(
    ("suite", "cause"),
    [
        (TUNED + "split: {validation: 0}", "needs validation rows"),
        ("defenses: [{use: none, tune: {training.lr: []}}]", "has no values"),
        ("defenses: [{use: none, tune: {training.rate: [1]}}]", "has no key 'rate'"),
        ("defenses: [{use: none, model: alexnt}]", "Did you mean 'alexnet'"),
    ],
)
def test_faults_are_found_before_training(suite, cause, run):
    finished = run(suite)
    assert (finished.status, cause in finished.stderr) == (2, True)

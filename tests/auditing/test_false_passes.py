"""Ways in which a leaking model could get through, or a record could get out."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import bench
from bench.api import InputError

MEMBER = np.arange(4000) < 2000
GATE = ("--max-tpr", "5%", "--accept", "no-references")

SLIPPING_PLUGIN = '''
import bench
from bench.api import Attack

class Slips(Attack):
    """It has an ordinary bug."""
    needs = {"probs"}
    def score(self, target, candidates, ctx):
        return {}[candidates.x[0].tolist()[0]]

@bench.hookimpl
def bench_attacks():
    return {"slips": Slips}
'''


def saved(name="answers.csv", member=MEMBER, **columns):
    pd.DataFrame({"member": member, **columns}).to_csv(name, index=False)
    return name


def harmless_losses():
    return np.random.default_rng(0).exponential(0.4, len(MEMBER))


def audit_of_a_line(**options):
    rng = np.random.default_rng(0)
    x = rng.integers(10**5, 10**6, (400, 2)).astype(float)
    y = rng.integers(0, 2, 400)
    model = LogisticRegression().fit(x[:200], y[:200])
    return x, bench.audit(model, (x[:200], y[:200]), (x[200:], y[200:]), progress=False, **options)


def test_a_label_that_is_the_prediction_is_refused(cli):
    rng = np.random.default_rng(0)
    probability = expit(rng.normal(0, 2, len(MEMBER)))
    truth = (rng.random(len(MEMBER)) < probability) * 1
    path = saved(probability=probability, label=(probability > 0.5) * 1, truth=truth)
    assert cli("audit", path, *GATE).status == 2
    assert cli("audit", path, "--column", "label=truth").status == 0


@pytest.mark.parametrize("margin", [0.05, 0.4])
def test_a_model_that_is_always_right_is_audited(cli, margin):
    rng = np.random.default_rng(0)
    label = rng.integers(0, 2, len(MEMBER))
    probability = 0.5 + (2 * label - 1) * margin * rng.uniform(0.8, 1.2, len(MEMBER))
    assert cli("audit", saved(probability=probability, label=label)).status == 0


@pytest.mark.parametrize("batch_size", [4, 64])
def test_means_of_batches_are_refused_in_any_order(cli, batch_size):
    means = pd.Series(harmless_losses()).groupby(np.arange(len(MEMBER)) // batch_size).transform("mean")
    order = np.random.default_rng(0).permutation(len(MEMBER))
    assert cli("audit", saved(member=MEMBER[order], loss=means.to_numpy()[order])).status == 2


def test_signed_residuals_are_refused_but_their_size_shows_the_leak(cli):
    residuals = np.random.default_rng(0).normal(0, np.where(MEMBER, 0.05, 2))
    assert cli("audit", saved(loss=residuals), *GATE).status == 2
    assert cli("audit", saved(loss=abs(residuals)), *GATE).status == 3


def test_rounded_losses_and_negative_log_densities_are_audited(cli):
    assert cli("audit", saved(loss=harmless_losses().round(2))).status == 0
    squares = np.random.default_rng(0).normal(size=len(MEMBER)) ** 2
    assert cli("audit", saved(loss=squares / 2 - 0.2)).status == 0


def test_sides_may_be_named_as_the_parts_of_a_split(cli):
    losses = harmless_losses() + ~MEMBER
    names = np.where(MEMBER, "Training", np.resize(["Testing", "Validation"], len(MEMBER)))
    cli("audit", saved(loss=losses), "--out", "numbered")
    cli("audit", saved(member=names, loss=losses), "--out", "named")
    numbered, named = (pd.read_csv(f"{folder}/results.csv") for folder in ("numbered", "named"))
    pd.testing.assert_series_equal(named["auc"], numbered["auc"])


def test_the_status_is_a_number_but_neither_true_nor_false():
    _, audit = audit_of_a_line(attacks=["threshold"])
    status = audit.gate(0.05)
    assert status == 4
    with pytest.raises(TypeError):
        bool(status)
    with pytest.raises(SystemExit) as stop:
        sys.exit(status)
    assert isinstance(stop.value.code, int)
    with pytest.raises(InputError, match="shifted"):
        audit.gate(0.05, accept=["shifted"])


def test_only_the_newest_release_is_gated(cli):
    cli("audit", saved(loss=harmless_losses() + ~MEMBER), "--name", "leaking", "--out", "leaking")
    cli("audit", saved(loss=harmless_losses()), "--name", "sound", "--out", "sound")
    assert cli("report", "leaking", "sound", *GATE).status == 0
    assert cli("report", "runs/merged", *GATE).status == 0
    assert cli("report", "sound", "leaking", *GATE).status == 3


def test_a_plugins_error_is_only_in_a_private_file():
    Path("slipping.py").write_text(SLIPPING_PLUGIN)
    x, _ = audit_of_a_line(attacks=["threshold", "slips"], plugins=["slipping.py"], out="out")
    quoting = [
        path
        for path in Path("out").glob("*.*")
        if any(f"KeyError: {value}".encode() in path.read_bytes() for value in x[:, 0])
    ]
    assert quoting == [Path("out/errors.txt")]
    assert not quoting[0].stat().st_mode & 0o077
    assert "KeyError (slipping.py:9)" in Path("out/report.html").read_text()

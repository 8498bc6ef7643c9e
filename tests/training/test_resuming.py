"""A killed training goes on from its last epoch, to the weights that it would have had."""

from dataclasses import replace

import numpy as np
import pytest

from bench.engine import defender
from bench.plugins.defenses.dp_sgd import DpSgd
from bench.plugins.defenses.mist import Mist
from bench.plugins.defenses.mmd_mixup import MmdMixup
from bench.plugins.defenses.relaxloss import RelaxLoss
from bench.plugins.defenses.undefended import Undefended
from bench.store.cache import Cache
from bench.training import Objective, checkpoints
from bench.training.hardware import Hardware
from helpers import NEEDS_A_GPU

RECIPE = {"epochs": 4, "augment": "paper"}


class Killed(BaseException):
    pass


@pytest.fixture
def context(context, tmp_path):
    """With a cache of this test's own."""
    cache = Cache(tmp_path)
    cache.prepare()
    return lambda **recipe: replace(context(**recipe), _cache=cache)


@pytest.fixture
def kill_after(monkeypatch):
    """Kills a training once it has finished that epoch. Returns the epochs that end from then on."""
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    save = checkpoints.Resumer.save_if_due
    ended = []

    def arrange(last_epoch):
        def save_and_die(self):
            save(self)
            ended.append(self._run.epoch)
            if len(ended) == last_epoch + 1:
                raise Killed

        monkeypatch.setattr(checkpoints.Resumer, "save_if_due", save_and_die)
        return ended

    return arrange


@pytest.mark.parametrize(
    "defense",
    [
        Undefended(training=RECIPE),
        Undefended(training=RECIPE | {"optimizer": "adam", "lr": 0.001}),
        RelaxLoss(training=RECIPE),
        MmdMixup(training=RECIPE, gap=0),
        Mist(training=RECIPE),
        DpSgd(
            training=RECIPE | {"momentum": 0.9, "lr": 0.1, "batch_size": 64}, average=0.9, accountant="rdp"
        ),
    ],
    ids=["sgd", "adam", "relaxloss", "mmd-mixup", "mist", "dp-sgd"],
)
@pytest.mark.parametrize(
    "hardware", [Hardware(), pytest.param(Hardware("cuda", "bfloat16"), marks=NEEDS_A_GPU)]
)
def test_a_resumed_training_ends_with_the_same_weights(defense, hardware, context, kill_after):
    def fit():
        ctx = replace(context(), _hardware=hardware)
        ctx.rows = ctx.rows[:200]
        return ctx, ctx.fit(defense)["network"]

    ctx, whole = fit()
    ctx._cache.clear()
    ended = kill_after(1)
    with pytest.raises(Killed):
        fit()
    ctx, resumed = fit()

    assert ended == [0, 1, 2, 3]
    assert resumed.facts == whole.facts
    for name, weights in whole.weights.items():
        np.testing.assert_array_equal(resumed.weights[name], weights)
    assert len(ctx._cache.entries()) == 1


class Counting(Objective):
    def end_epoch(self, run):
        run.kept["epochs"] = run.kept.get("epochs", 0) + 1
        run.facts["epochs"] = run.kept["epochs"]


def test_an_objective_with_state_of_its_own_begins_again(context, kill_after):
    ctx = context(epochs=3)
    kill_after(1)
    with pytest.raises(Killed):
        ctx.train(ctx.rows[:64], objective=Counting())
    assert ctx.train(ctx.rows[:64], objective=Counting()).facts == {"epochs": 3}


def test_a_secret_training_writes_no_checkpoint(context, kill_after, monkeypatch):
    monkeypatch.setattr(defender, "is_secret", lambda *seed: True)
    ctx = context(epochs=3)
    kill_after(1)
    with pytest.raises(Killed):
        ctx.train(ctx.rows[:64])
    assert ctx._cache.entries() == []

"""Clipping with noise, `miashield-noisy` and MIST. Each test fails if the part that defends is taken out."""

import copy

import numpy as np
import pytest
import torch
from opacus.accountants import RDPAccountant
from pydantic import ValidationError
from scipy.special import softmax
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector

import bench
from bench.api import Array, InputError, Recipe, Samples, Spec
from bench.plugins.defenses._private_training import ClippedTraining
from bench.plugins.defenses.dp_sgd import DpSgd
from bench.plugins.defenses.mist import Mist, PulledCopies
from bench.plugins.defenses.noisy import Noisy
from bench.plugins.models.mlp import Mlp
from bench.plugins.models.small_cnn import SmallCnn
from bench.protocol.target import ContractError
from bench.testing.privacy import check_reported_epsilon
from bench.training import Objective, Training
from bench.training.hardware import Hardware
from bench.training.layers import as_inputs, assemble
from helpers import blobs, contents

LINEAR = Mlp(hidden=())


@pytest.fixture
def on_a_table(context):
    """Random labels in many columns, so that all that a model can learn is its members."""
    rng = np.random.default_rng(0)
    rows = Samples(rng.normal(size=(120, 200)).astype("f4"), rng.integers(10, size=120))

    def make(defense, **recipe):
        ctx = context(defense, rows, LINEAR, **recipe)
        ctx.spare = rows[:0]
        return ctx

    return make


def weights_of(network):
    return parameters_to_vector(network.module().parameters()).detach()


def test_a_given_noise_reports_the_epsilon_that_results(on_a_table):
    defense = DpSgd(noise_multiplier=2, accountant="rdp", training={"epochs": 3, "batch_size": 30})
    defense.fit(ctx := on_a_table(defense))
    accountant = RDPAccountant()
    accountant.history = [(2, 1 / 4, 12)]
    assert ctx.facts["epsilon"] == pytest.approx(accountant.get_epsilon(1e-5))

    tighter = defense.model_copy(update={"accountant": "prv"})
    tighter.fit(by_prv := on_a_table(tighter))
    assert 0.8 * ctx.facts["epsilon"] < by_prv.facts["epsilon"] < ctx.facts["epsilon"]

    without_noise = DpSgd(noise_multiplier=0, training={"epochs": 1})
    without_noise.fit(ctx := on_a_table(without_noise))
    assert "epsilon" not in ctx.facts


@pytest.mark.parametrize("given", [{"epsilon": 3, "noise_multiplier": 1}, {"epsilon": None}])
def test_dp_sgd_takes_either_a_budget_or_its_noise(given):
    with pytest.raises(ValidationError, match="noise_multiplier"):
        DpSgd(**given)


def test_a_fit_with_a_given_noise_is_saved_with_its_epsilon():
    x, y = blobs(300)
    fitted = bench.fit({"use": "dp-sgd", "noise_multiplier": 3, "accountant": "rdp"}, x, y, classes=range(4))
    fitted.save("saved")
    assert 0 < bench.load("saved").facts["epsilon"] == fitted.facts["epsilon"] < 20
    with pytest.raises(InputError, match="delta"):
        bench.fit({"use": "dp-sgd", "noise_multiplier": 3, "accountant": "rdp", "delta": 0.05}, x, y)


def test_the_mean_of_a_records_views_is_clipped_once(fashion):
    torch.manual_seed(0)
    module = assemble(SmallCnn(width=4, hidden=8), Spec((28, 28, 1), 10), group_norm=True)
    for layer in module.modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 0
    untouched = copy.deepcopy(module)
    run = Training(module, fashion[:4], fashion[:0], Recipe(lr=1, momentum=0, batch_size=4), Hardware())
    objective = ClippedTraining(clip=0.01, noise_multiplier=0, views=2)
    objective.start(run)
    run.inputs = lambda x: torch.stack([as_inputs(x)[0], as_inputs(x)[1].flip(2)])
    objective.step(run, torch.arange(3))

    expected = 0
    for row in range(3):
        loss = cross_entropy(untouched(run.inputs(run.x[[row, row]])), run.y[[row, row]])
        gradient = parameters_to_vector(
            each.contiguous() for each in torch.autograd.grad(loss, list(untouched.parameters()))
        )
        expected += 0.01 * gradient / gradient.norm() / 4
    before, after = (torch.cat([each.flatten() for each in own.parameters()]) for own in (untouched, module))
    assert (before - after - expected).norm() < 0.01 * expected.norm()


def test_the_check_of_epsilon_refutes_views_that_are_clipped_one_by_one(monkeypatch):
    recipe = {"epochs": 1, "batch_size": 1000, "augment": {"rotation": 0.01}}
    defense = DpSgd(epsilon=1, views=8, accountant="rdp", training=recipe)
    assert check_reported_epsilon(defense, needs_images=False, needs_spare=False)
    monkeypatch.setattr(ClippedTraining, "_add_gradient_of_views", ClippedTraining._add_clipped_gradients)
    with pytest.raises(ContractError):
        check_reported_epsilon(defense, needs_images=False, needs_spare=False)


def test_the_released_weights_are_the_moving_average(on_a_table, monkeypatch):
    path = []
    real_step = ClippedTraining.step

    def step(objective, run, batch):
        def now():
            return parameters_to_vector(run.module.parameters()).detach().clone()

        if not path:
            path.append(now())
        real_step(objective, run, batch)
        path.append(now())

    monkeypatch.setattr(ClippedTraining, "step", step)
    defense = DpSgd(
        noise_multiplier=1, average=0.5, accountant="rdp", training={"epochs": 4, "batch_size": 30}
    )
    network = defense.fit(on_a_table(defense))["network"]
    mean = path[0]
    for number, weights in enumerate(path[1:]):
        decay = min(0.5, (1 + number) / (10 + number))
        mean = decay * mean + (1 - decay) * weights
    torch.testing.assert_close(weights_of(network), mean)
    assert not torch.allclose(mean, path[-1])


def test_on_public_axes_the_model_ignores_every_other_direction_and_learns_more(context):
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(1500, 4))
    axes = np.linalg.qr(rng.normal(size=(300, 4)))[0].T
    rows = Samples((hidden @ axes + 0.1 * rng.normal(size=(1500, 300))).astype("f4"), hidden.argmax(axis=1))

    def fitted(count):
        defense = DpSgd(epsilon=1, axes=count, accountant="rdp", training={"lr": 0.2})
        ctx = context(defense, rows[:500], LINEAR)
        ctx.spare = rows[500:1000]
        return defense.fit(ctx)["network"]

    on_axes, as_they_are = fitted(4), fitted(0)
    assert torch.linalg.matrix_rank(next(on_axes.module().parameters()), rtol=1e-4) == 4
    right = [(each.labels(rows.x[1000:]) == rows.y[1000:]).mean() for each in (on_axes, as_they_are)]
    assert right[0] > right[1] + 0.05


def trainings_of(defense, ctx):
    """The rows and the network of each, by name."""
    found = {}
    real = ctx.train_each

    def train_each(parts, **options):
        networks = real(parts, **options)
        found.update({name: (parts[name], network) for name, network in zip(parts, networks, strict=True)})
        return networks

    ctx.train_each = train_each
    defense.fit(ctx)
    return found


def test_the_noisy_student_learns_each_record_only_from_a_teacher_that_never_saw_it(on_a_table):
    defense = Noisy(noise_multiplier=0)
    trainings = trainings_of(defense, ctx := on_a_table(defense))
    labelled, student = trainings.pop("student")
    assert contents(labelled.x) == contents(ctx.rows.x)
    for x, label in zip(labelled.x, labelled.y, strict=True):
        (teacher,) = (network for rows, network in trainings.values() if x.tobytes() not in contents(rows.x))
        assert label == pytest.approx(softmax(teacher.logits(x[None])[0] / 2), abs=1e-5)
    for rows, teacher in trainings.values():
        assert (teacher.labels(rows.x) == rows.y).mean() > 0.9
    assert (student.labels(ctx.rows.x) == ctx.rows.y).mean() < 0.3


def test_every_network_of_the_noisy_defense_is_clipped_and_has_its_own_noise(on_a_table):
    def moves(**options):
        """In one step, beside a defense that hardly moves."""
        defenses = [
            Noisy(clip=0.5, training={"epochs": 1, "lr": lr, "schedule": "constant"}, **options)
            for lr in (1e-9, 1)
        ]
        start, end = (trainings_of(defense, on_a_table(defense)) for defense in defenses)
        return {name: weights_of(end[name][1]) - weights_of(start[name][1]) for name in end}

    assert all(0 < move.norm() <= 0.5 for move in moves(noise_multiplier=0).values())
    noisy = moves(noise_multiplier=60, teacher_noise=20)
    assert float(noisy["student"].std()) == pytest.approx(60 * 0.5 / 120, rel=0.1)
    assert float(noisy["all but shard 0"].std()) == pytest.approx(20 * 0.5 / 80, rel=0.1)


def test_the_pull_of_mist_makes_it_less_sure_of_its_members(on_a_table):
    def confidence(weight):
        defense = Mist(weight=weight)
        ctx = on_a_table(defense, epochs=6, lr=0.05, momentum=0)
        return defense.fit(ctx)["network"].probs(ctx.rows.x)[np.arange(120), ctx.rows.y].mean()

    assert confidence(8) < 0.8 * confidence(0)


def test_without_its_pull_one_epoch_of_mist_is_a_step_on_the_mean_gradient(on_a_table):
    rows = on_a_table(Mist()).rows
    module = assemble(LINEAR, Spec((200,), 10), group_norm=False)
    recipe = Recipe(lr=0.3, momentum=0, batch_size=120, schedule="constant")
    run = Training(module, rows, rows[:0], recipe, Hardware())
    gradients = torch.autograd.grad(cross_entropy(module(run.x), run.y), list(module.parameters()))
    expected = parameters_to_vector(module.parameters()) - 0.3 * parameters_to_vector(gradients)
    objective = PulledCopies(parts=3, weight=0)
    objective.start(run)
    objective.train_epoch(run)
    torch.testing.assert_close(parameters_to_vector(module.parameters()), expected)


class Weighted(Objective):
    weights: Array

    def step(self, run, batch):
        losses = cross_entropy(run.logits(run.inputs(run.x[batch])), run.y[batch], reduction="none")
        run.descend((losses * torch.from_numpy(self.weights)[batch]).mean())


def test_an_objective_may_hold_an_array_which_the_cache_sees(on_a_table):
    ctx = on_a_table(None, epochs=5)
    is_first = np.arange(120) < 60
    for counted in (is_first, ~is_first):
        network = ctx.train(ctx.rows, objective=Weighted(weights=counted.astype("f4")))
        is_right = network.labels(ctx.rows.x) == ctx.rows.y
        assert is_right[counted].mean() > 0.8 > 0.4 > is_right[~counted].mean()

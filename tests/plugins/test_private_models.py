"""DP-SGD's guarantee holds on the model in hand, or the model is refused before training."""

import tracemalloc

import numpy as np
import pytest
import torch
from opacus.accountants import PRVAccountant
from torch import nn
from torch.nn import functional

import bench
from bench.api import Model, NotApplicable, Recipe, Samples, Spec
from bench.plugins.defenses._accounting import least_noise
from bench.plugins.defenses._private_training import PrivateTraining
from bench.plugins.defenses._record_norms import quietly
from bench.plugins.defenses.dp_sgd import DpSgd
from bench.plugins.models.alexnet import AlexNet
from bench.plugins.models.mlp import Mlp
from bench.plugins.models.small_cnn import SmallCnn
from bench.plugins.models.timm_model import Timm
from bench.training import Training
from bench.training.hardware import Hardware
from bench.training.layers import as_inputs, assemble, to_device

SPEC = Spec((12, 10, 3), 4)
CLIP = 0.01
ROWS = Samples(
    np.random.default_rng(0).integers(256, size=(6, *SPEC.shape), dtype=np.uint8), np.arange(6) % 4
)


class Step(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Counting(nn.Module):
    """Keeps a statistic only once training is under way."""

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(()), persistent=False)

    def forward(self, x):
        if len(x) > 3:
            self.mean.copy_(x.mean().detach())
        return x


def applied_twice(layer):
    return around(layer, nn.Tanh(), layer)


def around(*layers):
    return nn.Sequential(
        nn.Conv2d(3, 4, 1), *layers, nn.Tanh(), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(16, 4)
    )


def shared_weights():
    one = nn.Conv2d(4, 4, 3, padding=1)
    other = nn.Conv2d(4, 4, 3, dilation=2, padding=2)
    other.weight = one.weight
    return around(one, nn.Tanh(), other)


CONVOLUTIONS = {
    "grouped": {"groups": 2},
    "depthwise": {"groups": 4, "stride": 2, "padding": 1},
    "dilated": {"dilation": (2, 1)},
    "same": {"padding": "same", "kernel_size": (2, 4)},
    "valid": {"padding": "valid"},
    **{mode: {"padding": (1, 2), "padding_mode": mode} for mode in ("reflect", "replicate", "circular")},
    "all": {"padding": "same", "padding_mode": "circular", "dilation": 2, "groups": 2, "bias": False},
}
OWN = {
    **{
        name: lambda how=how: around(nn.Conv2d(4, 4, **{"kernel_size": 3} | how))
        for name, how in CONVOLUTIONS.items()
    },
    "one axis": lambda: around(
        nn.Flatten(2),
        nn.Conv1d(4, 4, 3, padding=2, dilation=2, padding_mode="reflect"),
        nn.Unflatten(2, (12, 10)),
    ),
    "frozen": lambda: around(nn.Conv2d(4, 4, 3).requires_grad_(False)),
    "behind a frozen trunk": lambda: nn.Sequential(Step(torch.Tensor.detach), around()),
    "applied twice": lambda: applied_twice(nn.Conv2d(4, 4, 3, groups=2)),
    "shared weights": shared_weights,
}
SHIPPED = {
    "small-cnn": SmallCnn(width=4),
    "alexnet": AlexNet(),
    "mlp": Mlp(),
    **{
        name: Timm(architecture=name)
        for name in (
            "resnet18",
            "mobilenetv3_small_050",
            "tf_mobilenetv3_small_075",
            "test_convnext",
            "test_vit",
        )
    },
}


def started(module, rows=ROWS):
    run = Training(
        to_device(module, "cpu"), rows, rows[:0], Recipe(lr=1, momentum=0, batch_size=6), Hardware()
    )
    objective = PrivateTraining(epsilon=8, delta=1e-5, clip=CLIP, accountant="rdp")
    objective.start(run)
    return run, objective


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", [*OWN, *SHIPPED])
def test_one_record_moves_a_noiseless_step_by_its_clipped_gradient_and_no_more(name):
    torch.manual_seed(0)
    module = OWN[name]() if name in OWN else assemble(SHIPPED[name], SPEC, group_norm=True)
    for layer in module.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0
    trained = [weights for weights in module.parameters() if weights.requires_grad]
    loss = functional.cross_entropy(module(as_inputs(torch.tensor(ROWS.x[5:]))), torch.tensor(ROWS.y[5:]))
    own = torch.cat([part.flatten() for part in torch.autograd.grad(loss, trained)])
    run, objective = started(module)
    run.optimizer.noise_multiplier = run.optimizer.param_groups[0]["lr"] = 0

    def summed(*rows):
        objective.step(run, torch.tensor(rows))
        return torch.cat([weights.grad.flatten() for weights in trained]) * len(ROWS)

    without = summed(0, 1, 2)
    added = summed(0, 1, 2, 5)
    replaced = summed(0, 1, 2, 4)
    assert (added - without).norm() <= CLIP * 1.001
    assert (added - replaced).norm() <= 2 * CLIP * 1.001
    assert (added - without - CLIP * own / own.norm()).norm() < 0.01 * CLIP


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        (nn.InstanceNorm2d(4, track_running_stats=True), "changes running_mean as it trains"),
        (Step(lambda x: x - x.mean(dim=0).detach()), "depends on the rest of its batch"),
        (
            nn.Sequential(nn.Flatten(0, 1), nn.Linear(10, 10), nn.Unflatten(0, (-1, 4))),
            "cannot measure each record's gradient",
        ),
    ],
    ids=["running statistics", "mixes records", "folds the batch"],
)
def test_a_model_that_would_break_the_guarantee_is_refused(layer, cause):
    with pytest.raises(NotApplicable, match=cause):
        started(around(layer))


def test_a_gradient_that_the_hooks_would_mismeasure_is_caught():
    layer = nn.Conv2d(4, 4, 1)
    # Its rule reads the inputs as a plain convolution would, and so is 1% off.
    layer.forward = lambda x: functional.conv2d(1.01 * x, layer.weight, layer.bias)
    with pytest.raises(NotApplicable, match="differs from autograd's"):
        started(around(layer))


def test_swin_gets_a_reason_and_no_step(context, fashion, monkeypatch):
    monkeypatch.setattr(PrivateTraining, "step", None)
    options = {"img_size": 16, "embed_dim": 8, "depths": [1], "num_heads": [1], "window_size": 2}
    model = Timm(architecture="swin_tiny_patch4_window7_224", options=options)
    with pytest.raises(NotApplicable, match="cannot measure each record's gradient"):
        DpSgd().fit(context(DpSgd(), fashion[:8], model))


class Sneaking(Model):
    def build(self, spec):
        return nn.Sequential(Counting(), nn.Flatten(), nn.Linear(28 * 28, 10))


def test_a_buffer_that_changes_later_stops_the_training(context, fashion):
    with pytest.raises(NotApplicable, match=r"changes 0\.mean"):
        DpSgd().fit(context(DpSgd(), fashion[:40], Sneaking()))


@pytest.mark.parametrize("epsilon", [1, 100])
def test_the_tight_accountant_keeps_its_budget_in_little_memory(epsilon):
    tracemalloc.start()
    budget = least_noise.__wrapped__(epsilon, 1e-5, 1 / 40, 600, "prv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    assert budget.noise_multiplier < least_noise(epsilon, 1e-5, 1 / 40, 600, "rdp").noise_multiplier
    finer = PRVAccountant()
    finer.history = [(budget.noise_multiplier, 1 / 40, 600)]
    assert (
        0.98 * epsilon
        < finer.get_epsilon(1e-5, eps_error=epsilon / 1000 + 0.005)
        <= budget.epsilon
        <= epsilon
    )


@pytest.mark.parametrize("defense", ["dp-sgd", "pate"])
def test_noise_and_sampling_use_more_of_the_secret_than_the_initial_weights(defense, fashion, monkeypatch):
    """Two secrets that agree in every short seed made from them."""
    for module in ("bench.seeds", "bench.engine.defender"):
        monkeypatch.setattr(f"{module}.derived_seed", lambda *identity: 7)
    drawn = []
    real = PrivateTraining.batches

    def batches(objective, run):
        epoch = list(real(objective, run))
        drawn.extend(epoch)
        return epoch

    monkeypatch.setattr(PrivateTraining, "batches", batches)
    entry = {"use": defense, "training": {"epochs": 1, "batch_size": 20, "min_steps": 0}}
    entry |= {"teachers": 2, "student": {"min_steps": 5}} if defense == "pate" else {}
    x = fashion.x[:60]
    y = fashion.y[:60]
    spare = (fashion.x[60:80], fashion.y[60:80])
    one, other = (
        bench.fit(entry, x, y, model="mlp", spare=spare, classes=range(10), seed=2**127 + high).predict_proba(
            x
        )
        for high in (0, 2**100)
    )
    assert not np.allclose(one, other, atol=1e-3)
    assert defense == "pate" or drawn[0].tolist() != drawn[3].tolist()


def test_the_noise_is_not_drawn_from_torchs_stream():
    steps = []
    for secret, torch_seed in ((1, 0), (1, 1), (1 + 2**127, 0)):
        module = around()
        run, objective = started(module)
        run.optimizer.generator = np.random.default_rng(secret)
        torch.manual_seed(torch_seed)
        objective.step(run, torch.arange(0))
        steps.append(module[0].weight.grad.tolist())
    assert steps[0] == steps[1] != steps[2]


def test_a_very_small_budget_is_met():
    assert 0.045 < least_noise(0.05, 1e-5, 1 / 8, 120, "prv").epsilon <= 0.05


@pytest.mark.parametrize(("epsilon", "delta"), [(8, 1e-14), (0.4, 1e-14), (2, 1e-100)])
def test_a_tiny_delta_falls_back_to_rdp(epsilon, delta):
    budget = least_noise(epsilon, delta, 1 / 12, 24, "prv")
    assert budget == least_noise(epsilon, delta, 1 / 12, 24, "rdp")
    assert budget.accountant == "rdp"
    assert 0.98 * epsilon < budget.epsilon <= epsilon


def test_rdp_stands_in_wherever_the_tight_accountant_gives_up(monkeypatch):
    def give_up(*_, **__):
        raise RuntimeError("Cannot compute epsilon")

    monkeypatch.setattr(PRVAccountant, "get_epsilon", give_up)
    assert least_noise.__wrapped__(8, 1e-5, 1 / 12, 24, "prv").accountant == "rdp"


def test_the_accountant_that_was_used_is_the_one_reported():
    entry = {"use": "dp-sgd", "delta": 1e-14, "training": {"epochs": 1, "batch_size": 4}}
    fitted = bench.fit(entry, ROWS.x, ROWS.y, model="mlp", spare=0, classes=range(4))
    assert fitted.facts["accountant"] == "rdp"
    assert "δ = 1e-14, RDP accountant" in fitted.notes


TOKENS = Samples(
    np.array(
        [[0, 0, 1, 5], [2, 2, 2, 9], [3, 0, 9, 9], [0, 0, 0, 0], [1, 4, 6, 7], [0, 8, 8, 9]], np.float32
    ),
    np.arange(6) % 4,
)


def bag_of_words(table, *more):
    pool = nn.Identity() if isinstance(table, nn.EmbeddingBag) else Step(lambda x: x.mean(dim=1))
    return nn.Sequential(Step(torch.Tensor.long), table, pool, *more, nn.Linear(table.embedding_dim, 4))


def tied_to_a_dense_layer():
    table = nn.Embedding(10, 10, padding_idx=0)
    dense = nn.Linear(10, 10)
    dense.weight = table.weight
    return bag_of_words(table, dense)


PADDED = {
    "first row": lambda: bag_of_words(nn.Embedding(10, 3, padding_idx=0)),
    "last row": lambda: bag_of_words(nn.Embedding(10, 3, padding_idx=-1)),
    "bag": lambda: bag_of_words(nn.EmbeddingBag(10, 3, padding_idx=0)),
    "summed bag": lambda: bag_of_words(nn.EmbeddingBag(10, 3, mode="sum", padding_idx=9)),
    "tied": tied_to_a_dense_layer,
}


@pytest.mark.parametrize("name", PADDED)
def test_a_padded_embeddings_norms_agree_with_autograd(name):
    module = PADDED[name]()
    x = torch.tensor(TOKENS.x)
    y = torch.tensor(TOKENS.y)
    expected = []
    for loss in functional.cross_entropy(module(x), y, reduction="none"):
        gradients = torch.autograd.grad(loss, module.parameters(), retain_graph=True)
        expected.append(torch.stack([gradient.norm() for gradient in gradients]))
    run, _ = started(module, TOKENS)
    with quietly():
        _, norms = run.module.measure(x, y)
    torch.testing.assert_close(norms.T, torch.stack(expected))


@pytest.mark.parametrize("name", PADDED)
def test_a_padding_row_is_either_fixed_or_gets_its_noise(name):
    module = PADDED[name]()
    table = module[1]
    before = table.weight.detach().clone()
    run, objective = started(module, TOKENS)
    objective.step(run, torch.arange(0))
    is_fixed = (table.weight == before).all(dim=1)
    assert is_fixed.nonzero().flatten().tolist() == ([] if name == "tied" else [table.padding_idx])
    objective.step(run, torch.arange(6))
    assert torch.equal(table.weight[is_fixed], before[is_fixed])


def test_padding_does_not_hide_a_gradient_that_depends_on_the_batch():
    with pytest.raises(NotApplicable, match="scale_grad_by_freq"):
        started(bag_of_words(nn.Embedding(10, 3, padding_idx=0, scale_grad_by_freq=True)), TOKENS)


def test_padding_does_not_hide_a_mismeasured_gradient():
    table = nn.Embedding(10, 3, padding_idx=0)
    table.register_forward_hook(lambda layer, inputs, output: 2 * output)
    with pytest.raises(NotApplicable, match="differs from autograd's"):
        started(bag_of_words(table), TOKENS)


@pytest.mark.parametrize("kind", [nn.Embedding, nn.EmbeddingBag])
@pytest.mark.parametrize("trained", [True, False])
def test_max_norm_is_refused_although_no_row_has_reached_it(kind, trained):
    with pytest.raises(NotApplicable, match="writes to weight outside the noisy step"):
        started(bag_of_words(kind(10, 3, max_norm=1e6).requires_grad_(trained)), TOKENS)


class Writes(nn.Module):
    """Calls `write` on itself in each pass, forward or backward, of at least `least_rows` records."""

    def __init__(self, write, backward, least_rows):
        super().__init__()
        self.dense = nn.Linear(3, 3)
        self.write = write
        self.backward = backward
        self.least_rows = least_rows

    def forward(self, x):
        output = self.dense(x)
        if len(x) >= self.least_rows:
            if self.backward:
                output.register_hook(self.write_now)
            else:
                self.write_now()
        return output

    def write_now(self, gradient=None):
        with torch.no_grad():
            self.write(self.dense)


CHANGES = {
    "in place": lambda layer: layer.bias.add_(0.1),
    "through data": lambda layer: layer.bias.data[:1].add_(0.1),
    "through numpy": lambda layer: layer.bias.detach().numpy().fill(0.1),
    "new data": lambda layer: setattr(layer.bias, "data", layer.bias + 0.1),
    "new parameter": lambda layer: setattr(layer, "bias", nn.Parameter(layer.bias + 0.1)),
}
LIMITS = {
    "clamp": lambda layer: layer.bias.data.clamp_(-100, 100),
    "out": lambda layer: torch.clamp(layer.bias.data, -100, 100, out=layer.bias.data),
}


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("name", [*CHANGES, *LIMITS])
def test_a_layer_that_writes_to_its_weights_is_refused_before_training(name, backward):
    layer = Writes((CHANGES | LIMITS)[name], backward, least_rows=0)
    with pytest.raises(NotApplicable, match=r"writes to 3\.dense\.bias"):
        started(bag_of_words(nn.Embedding(10, 3), layer), TOKENS)


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("name", [name for name in CHANGES if name != "new parameter"])
def test_a_write_that_starts_later_stops_the_training(name, backward):
    layer = Writes(CHANGES[name], backward, least_rows=5)
    run, objective = started(bag_of_words(nn.Embedding(10, 3), layer), TOKENS)
    objective.step(run, torch.arange(4))
    with pytest.raises(NotApplicable, match=r"writes to 3\.dense\.bias"):
        objective.step(run, torch.arange(6))


def test_a_write_between_steps_stops_the_training():
    module = around()
    run, objective = started(module)
    objective.step(run, torch.arange(6))
    module[0].bias.data += 1
    with pytest.raises(NotApplicable, match=r"writes to 0\.bias"):
        objective.end_epoch(run)


def test_weights_that_diverged_are_not_taken_for_a_write():
    module = around()
    run, objective = started(module)
    run.optimizer.param_groups[0]["lr"] = float("nan")
    objective.step(run, torch.arange(6))
    objective.step(run, torch.arange(6))
    assert module[0].weight.isnan().all()

"""Every defense, model, attack and kind of audit on pretended accelerators, and on a GPU if there is one."""

import copy
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn

import bench
import language_models as tiny
from bench.api import InputError, Model, Samples, Spec, TokenAttack
from bench.engine import cluster
from bench.plugins.attacks.gradient_norm import log_gradient_norms
from bench.store.cache import Cache
from bench.training import Network
from bench.training.hardware import Hardware
from bench.training.layers import assemble
from helpers import NEEDS_A_GPU, SMALL_DEFENSES, blobs
from pretended_device import pretending

REAL_GPU = "cuda:0"
ON_EACH_DEVICE = pytest.mark.parametrize(
    "device", ["cuda:1", "mps:0", pytest.param(REAL_GPU, marks=NEEDS_A_GPU)]
)
RNG = np.random.default_rng(0)
IMAGES = RNG.integers(256, size=(160, 16, 16, 3), dtype=np.uint8)
LABELS = np.arange(160) % 2
SMALL_CNN = {"use": "small-cnn", "width": 4, "hidden": 8}


@contextmanager
def must_run_on(device):
    if device == REAL_GPU:
        allocations = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
        yield
        assert torch.cuda.memory_stats()["allocation.all.allocated"] > allocations
    else:
        with pretending() as rules:
            yield
        assert rules.operations.keys() - {"cpu"} == {device}


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: torch.ones(2, device="cuda") + torch.ones(2),
        lambda: torch.ones(2, device="cuda:1") * torch.ones(2).cuda(),
        lambda: nn.Linear(2, 2).to("cuda")(torch.ones(1, 2)),
        lambda: torch.ones(2).to("cuda").numpy(),
        lambda: torch.ones(2, device="mps").double(),
        lambda: nn.GRU(2, 2).to("cuda").eval()(torch.ones(1, 2, device="cuda"))[0].sum().backward(),
    ],
)
def test_the_pretence_refuses_what_a_real_device_would(mistake):
    with pretending(), pytest.raises((RuntimeError, TypeError), match=r"got tensors|NumPy|float64|cuDNN"):
        mistake()


def test_every_defense_is_covered(registry):
    assert set(registry.offers["defense"]) <= {entry["use"] for entry in SMALL_DEFENSES.values()}


@ON_EACH_DEVICE
@pytest.mark.parametrize("name", SMALL_DEFENSES)
def test_a_defense_fits_saves_and_answers(name, device):
    defense = SMALL_DEFENSES[name] | {"training": {"epochs": 1, "min_steps": 0}}
    options = {"spare": (IMAGES[100:], LABELS[100:]), "classes": [0, 1], "model": SMALL_CNN, "seed": 0}
    with must_run_on(device):
        fitted = bench.fit(defense, IMAGES[:100], LABELS[:100], device=device, **options)
        fitted.save("saved")
        answers = bench.load("saved", device=device).predict_proba(IMAGES[:8])
    assert answers == pytest.approx(bench.load("saved", device="cpu").predict_proba(IMAGES[:8]), abs=1e-4)


@ON_EACH_DEVICE
def test_every_model_trains_to_the_same_answers_twice(device, registry):
    save_file(timm.create_model("test_resnet").state_dict(), "weights.safetensors")
    pretrained = {"use": "timm", "architecture": "test_resnet", "weights": "weights.safetensors", "size": 32}
    models = [SMALL_CNN, {"use": "mlp"}, {"use": "scatter"}, {"use": "sklearn"}, {"use": "alexnet"}]
    models += [pretrained, pretrained | {"frozen": False}]
    assert {model["use"] for model in models} == set(registry.offers["model"])
    with must_run_on(device):
        for model in models:
            options = {"model": model, "training": {"epochs": 2}, "device": device, "seed": 0}
            first, second = (
                bench.fit("none", IMAGES[:4], LABELS[:4], **options).predict_proba(IMAGES[:2])
                for _ in range(2)
            )
            assert first.sum() == pytest.approx(2)
            np.testing.assert_array_equal(first, second, err_msg=str(model))


@ON_EACH_DEVICE
def test_every_attack_runs_in_a_suite(device, registry):
    np.savez("images.npz", x=RNG.integers(256, size=(400, 8, 8, 3), dtype=np.uint8), y=np.arange(400) % 2)
    names = [
        name
        for name in registry.offers["attack"]
        if not issubclass(registry.load("attack", name), TokenAttack)
    ]
    cheaper = {"mlp-attack": {"search": False}, "boundary": {"subset": 4}, "edge-walk": {"subset": 4}}
    suite = {
        "datasets": [{"use": "npz", "path": "images.npz"}],
        "model": SMALL_CNN,
        "training": {"epochs": 1},
        "references": 2,
        "defenses": ["none"],
        "attacks": [{"use": name} | cheaper.get(name, {}) for name in names if name != "unknown-value"],
    }
    with must_run_on(device):
        results = bench.run(suite, device=device, progress=False)
    assert set(results["status"]) == {"ok"}, results[results["status"] != "ok"]["reason"].tolist()


class WithItsSoftmax(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Flatten(), nn.Linear(3 * 16 * 16, 2))

    def forward(self, x):
        logits = self.layers(x)
        return logits, logits.softmax(dim=1)


@ON_EACH_DEVICE
@pytest.mark.parametrize("rows_are_there", [False, True])
def test_a_module_is_audited_where_it_is(device, rows_are_there):
    with must_run_on(device):
        x = (
            torch.tensor(IMAGES / 255, dtype=torch.float32)
            .permute(0, 3, 1, 2)
            .to(device if rows_are_there else "cpu")
        )
        y = torch.tensor(LABELS).to(x.device)
        sides = (x[:80], y[:80]), (x[80:], y[80:])
        audit = bench.audit(
            WithItsSoftmax().to(device), *sides, references=2, attacks=["lira", "nudge"], progress=False
        )
    assert set(audit.results["status"]) == {"ok"}


@ON_EACH_DEVICE
def test_a_language_model_is_audited_where_it_is(device):
    texts = tiny.sentences(40, seed=0)
    model = tiny.fine_tuned(texts[:20], epochs=1)
    with must_run_on(device):
        options = {
            "base": copy.deepcopy(tiny.base()).to(device),
            "tokenizer": tiny.tokenizer(),
            "progress": False,
        }
        audit = bench.audit(model.to(device), texts[:20], texts[20:], attacks=["base-ratio"], **options)
    assert set(audit.results["status"]) == {"ok"}


@pytest.mark.parametrize("device", ["cpu", "cuda:1"])
def test_a_fitted_defenses_references_stay_on_its_device(device):
    x, y = blobs(200)
    with pretending() as rules:
        fitted = bench.fit("none", x[:100], y[:100], training={"epochs": 1}, device=device)
        sides = (x[:100], y[:100]), (x[100:], y[100:])
        audit = bench.audit(fitted, *sides, references=2, attacks=["lira", "gradient-norm"], progress=False)
    assert set(audit.results["status"]) == {"ok"}
    assert rules.operations.keys() == {"cpu", device}


class LastState(nn.GRU):
    def forward(self, x):
        assert torch.backends.cudnn.conv.fp32_precision != "tf32" or x.is_cpu or not torch.is_grad_enabled()
        return super().forward(x[..., None])[0][:, -1]


class Recurrent(Model):
    def build(self, spec):
        return LastState(1, spec.classes, batch_first=True)


def test_gradients_pass_through_a_recurrent_layer_in_full_precision():
    x, y = blobs(6)
    spec = Spec((30,), 4)
    weights = {name: value.numpy() for name, value in assemble(Recurrent(), spec, False).state_dict().items()}
    expected = log_gradient_norms(Network(Recurrent(), spec, weights), Samples(x, y))
    with pretending():
        found = log_gradient_norms(Network(Recurrent(), spec, weights, device="cuda:0"), Samples(x, y))
    assert found == pytest.approx(expected, abs=1e-4)


def test_each_gpu_is_asked_for_its_own_precision():
    with pretending(gpus_with_bfloat16=(True, False)):
        assert [Hardware.choose(device).precision for device in ("auto", "cuda:1")] == ["bfloat16", "float32"]


def test_a_worker_without_a_gpu_says_so():
    with pretending(gpus_with_bfloat16=()), pytest.raises(InputError, match="no GPU"):
        cluster._local_worker(Cache(Path("cache")), Hardware("cuda", "bfloat16"), (), "run")

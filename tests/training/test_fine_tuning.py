"""A fine-tuned model can be attacked through its weights, and saved."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from torch import nn
from torch.nn import functional

import bench
from bench.api import InputError, Model, Samples
from bench.plugins.attacks import gradient_norm
from bench.training.hardware import differentiating

START = Path("start.safetensors")
TUNED = {"use": "timm", "architecture": "test_resnet", "weights": str(START), "size": 32}
BRIEFLY = {"epochs": 1, "lr": 0.001}


def store_start(architecture="test_resnet"):
    torch.manual_seed(0)
    safetensors.torch.save_file(timm.create_model(architecture).state_dict(), START)


def images(channels):
    x = np.random.default_rng(0).integers(256, size=(6, 12, 12, channels), dtype=np.uint8)
    return Samples(x, np.arange(6) % 3)


def by_autograd(network, rows):
    module = network.trained_part()
    norms = []
    for x, y in zip(network.inputs(rows.x), torch.tensor(rows.y, device=network.device), strict=True):
        with differentiating(network.device):
            loss = functional.cross_entropy(module(x[None])[0], y)
            gradients = torch.autograd.grad(loss, module.parameters())
        norms.append(torch.cat([gradient.flatten() for gradient in gradients]).norm().log().item())
    return norms


@pytest.mark.parametrize("channels", [1, 3])
def test_gradient_norm_takes_a_fine_tuned_network_in_batches(channels, monkeypatch):
    monkeypatch.delattr(gradient_norm, "_norms_one_by_one")
    store_start()
    rows = images(channels)
    network = bench.fit("none", rows.x, rows.y, model=TUNED, training=BRIEFLY).state["network"]
    found = gradient_norm.log_gradient_norms(network, rows)
    np.testing.assert_allclose(found, by_autograd(network, rows), atol=1e-3)


class Branches(nn.Module):
    def forward(self, x):
        return x if x.max() > 0 else -x


class Branching(Model):
    def build(self, spec):
        return nn.Sequential(Branches(), nn.Flatten(), nn.Linear(12 * 12, spec.classes))


def test_gradient_norm_takes_a_model_that_vmap_cannot_run(context):
    rows = images(1)
    network = context(rows=rows, model=Branching(), **BRIEFLY).train(rows)
    found = gradient_norm.log_gradient_norms(network, rows)
    np.testing.assert_allclose(found, by_autograd(network, rows), atol=1e-3)


@pytest.mark.parametrize(
    ("defense", "architecture"),
    [
        ("none", "test_resnet"),
        ("none", "test_vit"),
        ({"use": "dp-sgd", "accountant": "rdp", "training": BRIEFLY}, "test_resnet"),
    ],
)
def test_a_saved_defense_answers_without_its_starting_weights(defense, architecture):
    store_start(architecture)
    rows = images(1)
    model = TUNED | {"architecture": architecture}
    fitted = bench.fit(defense, rows.x, rows.y, model=model, training=BRIEFLY, classes=np.unique(rows.y))
    expected = fitted.predict_proba(rows.x)
    fitted.save("saved")
    START.unlink()
    bench.load("saved").save("saved again")
    assert np.array_equal(bench.load("saved again").predict_proba(rows.x), expected)


def test_a_saved_defense_does_not_ask_the_hub(monkeypatch):
    store_start()
    rows = images(3)
    monkeypatch.setattr("bench.plugins.models.timm_model.from_the_hub", lambda architecture: START)
    model = TUNED | {"weights": None, "pretrained": True}
    fitted = bench.fit("none", rows.x, rows.y, model=model, training=BRIEFLY)
    expected = fitted.predict_proba(rows.x)
    fitted.save("saved")
    monkeypatch.delattr("bench.plugins.models.timm_model.from_the_hub")
    assert np.array_equal(bench.load("saved").predict_proba(rows.x), expected)


def test_a_frozen_trunk_still_needs_its_file():
    store_start()
    rows = images(1)
    bench.fit("none", rows.x, rows.y, model=TUNED | {"frozen": True}, training=BRIEFLY).save("saved")
    START.unlink()
    with pytest.raises(InputError, match=r"cannot load .* there is no file .*start"):
        bench.load("saved")


def test_training_still_needs_the_starting_weights():
    rows = images(1)
    with pytest.raises(InputError, match=r"there is no file .*start"):
        bench.fit("none", rows.x, rows.y, model=TUNED, training=BRIEFLY)

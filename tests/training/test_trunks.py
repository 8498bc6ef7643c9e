"""Frozen trunks and pretrained models."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import timm
import torch
from scipy import ndimage
from torch import nn

import bench
from bench.api import InputError, Model, Spec
from bench.engine.memo import recent_answers
from bench.plugins.models._scattering import Scattering
from bench.plugins.models.scatter import Scatter
from bench.plugins.models.timm_model import Timm
from bench.training.trunk import Trunk, trunk_of
from helpers import SMALL_DEFENSES

SPEC = Spec((28, 28, 1), 10)
FROZEN = {
    "use": "timm",
    "architecture": "test_resnet",
    "weights": "weights.safetensors",
    "frozen": True,
    "size": 32,
}


def store_weights(seed=0):
    torch.manual_seed(seed)
    network = timm.create_model("test_resnet")
    network(torch.randn(16, 3, 32, 32))  # gives its BatchNorms statistics
    safetensors.torch.save_file(network.state_dict(), "weights.safetensors")
    return network.eval()


@pytest.fixture
def computed(monkeypatch):
    """Every image that a trunk has run on."""
    seen = []
    real = Trunk.compute

    def compute(trunk, x):
        seen.extend(row.tobytes() for row in x)
        return real(trunk, x)

    monkeypatch.setattr(Trunk, "compute", compute)
    return seen


def test_scattering_equals_plain_convolutions():
    image = np.random.default_rng(0).random((16, 12))
    down, across = np.mgrid[-14:15, -14:15]

    def modulus(maps, scale, index):
        turn = (3 - index) * np.pi / 8
        along = down * np.cos(turn) + across * np.sin(turn)
        aside = across * np.cos(turn) - down * np.sin(turn)
        bell = np.exp(-(along**2 + aside**2 / 4) / (1.28 * scale**2)) / (2.56 * np.pi * scale**2)
        wave = np.exp(0.75j * np.pi * along / scale)
        return abs(ndimage.convolve(maps, bell * (wave - (bell * wave).sum() / bell.sum()), mode="wrap"))

    padded = np.pad(image, 4, mode="reflect")
    found = Scattering(16, 12)(torch.tensor(image, dtype=torch.float32)[None, None])[0, 0]
    expected = {0: padded, 3: modulus(padded, 1, 2), 14: modulus(padded, 2, 5)}
    expected[17 + 8 * 2 + 5] = modulus(expected[3], 2, 5)
    for channel, maps in expected.items():
        step = 1 if channel < 9 else 2
        mean = ndimage.gaussian_filter(maps[::step, ::step], 1.6 / step, mode="wrap")[
            :: 4 // step, :: 4 // step
        ]
        np.testing.assert_allclose(found[channel], mean[1:-1, 1:-1], rtol=0.03)


SUITE = """
model: scatter
split: {train: 120}
references: 2
defenses: [none, {use: miashield, oracle: ese, shards: 2, training: {epochs: 2}}]
attacks: [threshold, calibrated, mirror, gradient-norm]
"""


def test_a_trunk_runs_once_for_each_input_and_sharing_changes_no_score(run, computed, monkeypatch, fashion):
    assert run(SUITE).results.test_accuracy[0] > 0.3  # guessing has 0.1
    shared = pd.read_parquet("out/scores.parquet")
    images = {row.tobytes() for row in fashion.x}
    images |= {row.tobytes() for row in fashion.x[:, :, ::-1]}
    real = [image for image in computed if image in images]
    assert len(real) == len(set(real)) > 320

    computed.clear()
    run(SUITE.replace("calibrated, mirror, gradient-norm", "gap"))  # as another process would, from the cache
    assert not images & set(computed)

    monkeypatch.setattr(
        Trunk, "__call__", lambda self, x: self.compute(x) if len(x) else np.empty((0, *self.spec.shape))
    )
    recent_answers.clear()
    run(SUITE, "--cache-dir", "other")
    rounding = 1e-3 if torch.cuda.is_available() else 0  # a GPU chooses its kernels by the size of the batch
    pd.testing.assert_frame_equal(pd.read_parquet("out/scores.parquet"), shared, rtol=0, atol=rounding)


def test_a_full_trunk_forgets_the_least_recently_used_input(fashion, computed):
    feature_bytes = 81 * 7 * 7 * 4
    trunk = Trunk(Scatter().trunk(SPEC), SPEC, "cpu", cache_bytes=int(10.5 * feature_bytes))
    first_ten = trunk(fashion.x[:10])
    trunk(fashion.x[:1])
    trunk(fashion.x[10:11])
    computed.clear()
    assert np.array_equal(trunk(fashion.x[:10]), first_ten)
    assert computed == [fashion.x[1].tobytes()]


@pytest.mark.filterwarnings("ignore:.*reveals who")
@pytest.mark.parametrize("name", SMALL_DEFENSES)
def test_every_defense_fits_a_frozen_model_and_reloads_it(name, fashion):
    x = fashion.x[:160, 6:22, 6:22]
    y = fashion.y[:160]
    defense = SMALL_DEFENSES[name] | {"model": "scatter"}
    fitted = bench.fit(defense, x[:120], y[:120], spare=(x[120:], y[120:]), classes=range(10), seed=0)
    fitted.save("saved")
    assert np.array_equal(bench.load("saved").predict_proba(x[:9]), fitted.predict_proba(x[:9]))
    assert isinstance(fitted.model, Scatter)


def test_a_frozen_network_gives_timms_own_features_and_a_whole_module(fashion, context):
    network = store_weights()
    model = Timm(**{key: FROZEN[key] for key in FROZEN if key != "use"})
    pixels = torch.tensor(fashion.x[:4]).permute(0, 3, 1, 2) / 255
    scaled = nn.functional.interpolate(
        pixels.expand(-1, 3, -1, -1), 32, mode=network.pretrained_cfg["interpolation"]
    )
    mean, deviation = (torch.tensor(network.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    expected = network.forward_head(network.forward_features((scaled - mean) / deviation), pre_logits=True)
    np.testing.assert_allclose(trunk_of(model, SPEC, "cpu")(fashion.x[:4]), expected.detach(), atol=1e-4)
    trained = context(model=model, epochs=1).train(fashion[:40])
    np.testing.assert_allclose(trained.module()(pixels).detach(), trained.logits(fashion.x[:4]), atol=1e-3)


def test_outside_data_is_marked_and_its_file_is_in_the_key(run):
    store_weights()
    suite = f"defenses: [none, {{use: none, label: own, model: {FROZEN}}}]"
    finished = run(suite)
    assert "timm test_resnet (outside data)" in finished.said
    assert "outside data is not audited" in finished.said
    store_weights(seed=1)
    assert run(suite).about["networks_trained"] == 1


def test_a_saved_defense_refuses_another_trunk(fashion):
    store_weights()
    bench.fit("none", fashion.x[:20], fashion.y[:20], model=FROZEN, training={"epochs": 1}).save("saved")
    store_weights(seed=1)
    with pytest.raises(InputError, match="not the ones that it was fitted on"):
        bench.load("saved")


def test_private_fine_tuning_starts_from_the_pretrained_function(fashion):
    stored = store_weights()
    tuned = FROZEN | {"frozen": False}
    private = {"use": "dp-sgd", "accountant": "rdp", "training": {"epochs": 1, "lr": 1e-9}}
    fitted = bench.fit(private, fashion.x[:20], fashion.y[:20], model=tuned, classes=range(10))
    assert "fixed statistics in place of BatchNorm" in fitted.notes
    x = torch.randn(2, 3, 32, 32)
    found = fitted.state["network"].module().cpu()[1][1].forward_features(x)
    torch.testing.assert_close(found, stored.forward_features(x), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"weights": None}, "need `pretrained: true`"),
        ({"weights": "absent"}, "there is no file"),
        ({"weights": "pickled.pt"}, "never loaded"),
        ({"architecture": "test_vit"}, "holds no weights of test_vit"),
    ],
)
def test_wrong_weights_are_refused(change, cause, fashion):
    torch.save(store_weights().state_dict(), Path("pickled.pt"))
    with pytest.raises(InputError, match=cause):
        bench.fit("none", fashion.x[:20], fashion.y[:20], model=FROZEN | change)


def test_a_trunk_that_mixes_records_is_refused():
    class Mixing(Model):
        def trunk(self, spec):
            return nn.BatchNorm2d(1, track_running_stats=False)

        def build(self, spec):
            return nn.Linear(spec.shape[0], spec.classes)

    with pytest.raises(InputError, match="nothing but that record"):
        trunk_of(Mixing(), SPEC, "cpu")


def test_dp_sgd_on_a_trunk_needs_no_settings_and_obeys_a_given_rate(fashion):
    x = fashion.x[:1000, ::2, ::2]
    y = fashion.y[:1000]
    unseen = fashion[1000:1300]
    entry = {"use": "dp-sgd", "model": "scatter", "accountant": "rdp"}
    chosen, given = (
        bench.fit(entry | more, x, y, spare=0.2, seed=0)
        for more in ({}, {"training": {"lr": 1e-9, "epochs": 1}})
    )
    assert (chosen.predict(unseen.x[:, ::2, ::2]) == unseen.y).mean() > 0.6
    assert ("lr" in chosen.facts, "lr" in given.facts) == (True, False)
    np.testing.assert_allclose(*given.predict_proba(x[:2]), atol=1e-5)  # it learned nothing from x

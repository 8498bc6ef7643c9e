"""Attacks' changed queries and formulas, each against an independent calculation."""

import math

import numpy as np
import pytest
from scipy import ndimage

from bench.plugins.attacks.entropy import modified_entropy
from bench.plugins.attacks.noise import Noise
from bench.plugins.attacks.rotation import rotated
from bench.plugins.attacks.translation import Translation


@pytest.mark.parametrize("sigma", [0.025, 2])
def test_noise_saturates_as_a_sum_in_floats_would(sigma):
    x = np.broadcast_to(np.arange(256, dtype=np.uint8)[:, None, None, None], (256, 8, 8, 3))
    (noisy,) = Noise(copies=1, sigma=sigma).variants(x, np.random.default_rng(0))
    noise = np.rint(np.random.default_rng(0).normal(0, 255 * sigma, (8, 8, 3)))
    assert np.array_equal(noisy, (x + noise).clip(0, 255))


def test_rotation_equals_scipy():
    x = np.random.default_rng(0).integers(256, size=(3, 12, 17, 3), dtype=np.uint8)
    expected = ndimage.rotate(x.astype(float), 9, axes=(1, 2), reshape=False, order=1, mode="grid-constant")
    np.testing.assert_allclose(rotated(x, 9), expected, atol=1e-3)


@pytest.mark.parametrize("distance", [1, 3])
def test_translation_makes_every_shift_at_its_distance(distance):
    x = np.zeros((1, 9, 9, 1), np.uint8)
    x[0, 4, 4] = 1
    landed = {
        tuple(np.argwhere(moved[0, ..., 0])[0] - 4)
        for moved in Translation(distance=distance).variants(x, None)
    }
    assert len(landed) == 4 * distance
    assert {abs(down) + abs(across) for down, across in landed} == {distance}


def test_offline_lira_is_one_sided(registry):
    lira = registry.create("attack", {"use": "lira", "mode": "offline"})
    outs = np.tile([[-(0.5**0.5)], [0.5**0.5], [9], [9]], 2)  # two references at N(0, 1), and two members
    assert lira.compare(np.array([3, -3]), outs, outs == 9) == pytest.approx([3, -3])


def test_modified_entropy_is_song_and_mittals():
    expected = -0.3 * math.log(0.7) - 0.2 * math.log(0.8) - 0.1 * math.log(0.9)
    assert modified_entropy(np.array([[0.2, 0.7, 0.1]]), np.array([1])) == pytest.approx(expected)

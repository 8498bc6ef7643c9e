"""Attacks' changed queries and formulas, each against an independent calculation."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from pydantic import ValidationError
from scipy import special
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier

from bench.api import Reference, Samples, Spec, floored_log_odds
from bench.calibration import true_class_log_odds
from bench.plugins.attacks._learned import network_scores
from bench.plugins.attacks.entropy import modified_entropy
from bench.plugins.attacks.lira import Lira
from bench.plugins.attacks.mlp_attack import MlpAttack
from bench.plugins.attacks.noise import Noise
from bench.plugins.attacks.rmia import Rmia
from bench.plugins.attacks.rotation import Rotation, rotated
from bench.plugins.attacks.translation import Translation


@pytest.mark.parametrize("sigma", [0.025, 2])
def test_noise_saturates_as_a_sum_in_floats_would(sigma):
    x = np.broadcast_to(np.arange(256, dtype=np.uint8)[:, None, None, None], (256, 8, 8, 3))
    (noisy,) = Noise(copies=1, sigma=sigma).variants(x, np.random.default_rng(0))
    noise = np.rint(np.random.default_rng(0).normal(0, 255 * sigma, (8, 8, 3)))
    assert np.array_equal(noisy, (x + noise).clip(0, 255))


@pytest.mark.parametrize("angle", [4, 30, 90])
def test_rotation_moves_a_dot_each_way_round_the_centre(angle):
    x = np.zeros((2, 25, 31, 3), np.uint8)
    x[1, 12, 15 + 10, 2] = 255  # 10 pixels right of the centre
    anticlockwise, clockwise = Rotation(angle=angle).variants(x, None)
    for turned, radians in ((anticlockwise, math.radians(angle)), (clockwise, -math.radians(angle))):
        dot = turned[1, :, :, 2]
        centre_of_mass = (np.indices(dot.shape) * dot).sum(axis=(1, 2)) / dot.sum()
        expected = [12 - 10 * math.sin(radians), 15 + 10 * math.cos(radians)]
        assert centre_of_mass == pytest.approx(expected, abs=0.1)
        assert np.count_nonzero(turned) == np.count_nonzero(dot)  # none in another image or channel


def test_rotation_blends_the_edges_into_black_corners():
    white = np.full((1, 9, 9, 1), 255, np.uint8)
    turned = rotated(white, 45)[0, :, :, 0]
    assert turned[0, 0] == 0
    assert turned[4, 4] == pytest.approx(255)
    # This pixel comes from 3·√2 pixels off the centre, and the last white one is 4 off.
    assert turned[1, 1] == pytest.approx(255 * (5 - 3 * math.sqrt(2)))


def test_rmia_refuses_a_gamma_that_online_mode_would_ignore():
    with pytest.raises(ValidationError, match=r"gamma.*online.*mode: offline"):
        Rmia(gamma=2)
    assert Rmia(gamma=2, mode="offline").gamma == 2
    assert Rmia(gamma=1).mode == "online"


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


def test_lira_gains_from_more_references_when_answers_are_exactly_0_or_1():
    """Ten trees vote, and those that saw a record are surer of it."""
    rng = np.random.default_rng(0)
    count = 2000
    ease = rng.normal(0.5, 1.5, count)
    y = np.zeros(count, dtype=int)

    def forest(members):
        share = rng.binomial(10, special.expit(ease + 2 * members)) / 10
        probs = np.c_[share, 1 - share]
        model = SimpleNamespace(probs=lambda x: probs, signal=lambda rows: true_class_log_odds(probs, y))
        return Reference(model, members)

    target = forest(rng.random(count) < 0.5)
    halves = rng.random((16, count)) < 0.5
    references = [forest(side) for half in halves for side in (half, ~half)]
    aucs = []
    for used in (4, 32):
        ctx = SimpleNamespace(spec=Spec((1,), 2), references=references[:used])
        aucs.append(roc_auc_score(target.members, Lira().score(target.model, Samples(y, y), ctx)))
    plain = roc_auc_score(target.members, target.model.probs(y)[:, 0])
    assert plain + 0.03 < aucs[0] < aucs[1]


def test_an_exact_answer_lies_just_past_the_references_furthest_other_one():
    answers = np.array([[[1, 0], [0, 1]], [[0.9, 0.1], [1, 0]], [[0.5, 0.5], [0.2, 0.8]]])
    odds = np.exp(floored_log_odds(answers, np.zeros(2, dtype=int)))
    np.testing.assert_allclose(odds, [[18, 1 / 18], [9, 18], [1, 0.25]])


def test_cross_validation_finds_the_one_design_that_can_learn():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 6))
    signal = x[:, 0] * x[:, 1]
    member = signal + rng.normal(0, 0.7, 3000) > 0
    # One hidden unit cannot learn a product, and neither can a network under a penalty of 1000.
    scores = network_scores([(1,), (32, 32)], [1000, 0.01], x[:1000], member[:1000], x[1000:], rng)
    best_possible = roc_auc_score(member[1000:], signal[1000:])
    assert roc_auc_score(member[1000:], scores) > best_possible - 0.04


def test_an_interrupted_attack_network_gives_no_scores(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(MLPClassifier, "_backprop", interrupt)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 4))
    with pytest.raises(KeyboardInterrupt):
        MlpAttack().learn(x, x[:, 0] > 0, x, rng)

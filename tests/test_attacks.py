"""Each attack against a control that it must catch, and one on which it must stay at chance."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from bench import metrics
from bench.api import Data, Defense, Samples
from bench.api.sizes import SplitSizes
from bench.plugins.attacks.rotation import rotated
from bench.plugins.attacks.translation import Translation
from bench.plugins.defenses.undefended import Undefended
from bench.protocol.audit import audit
from bench.protocol.pool import Pool
from bench.protocol.split import draw
from bench.protocol.target import Deployed

ATTACKS = ["threshold", "logistic", "mlp-attack", "gap", "rotation", "translation", "noise", "retouch"]


@pytest.fixture(scope="module")
def split(fashion):
    # With half of the labels wrong, a network can only fit its rows by memorising them.
    rng = np.random.default_rng(0)
    y = np.where(rng.random(4000) < 0.5, rng.integers(10, size=4000), fashion.y[4000:])
    sizes = SplitSizes(train=600, calibration=0, known=250, candidates=350)
    return draw(Pool.of(Data(Samples(fashion.x[4000:], y))), sizes, seed=0)


@pytest.fixture(scope="module")
def memoriser(split, context):
    return Deployed(
        Undefended(), Undefended().fit(context(rows=split.samples(split.train), epochs=30)), split.spec
    )


@pytest.fixture(scope="module")
def stranger(split, context):
    """As good at the task, but trained on other rows."""
    return Deployed(Undefended(), Undefended().fit(context()), split.spec)


@pytest.fixture
def attack(registry, split):
    def call(name, deployed, split=split, **parameters):
        plugin = registry.create("attack", {"use": name, **parameters})
        scores = audit(plugin, deployed, split, np.random.default_rng(0))
        assert scores.queries <= plugin.queries_per_record() * (len(split.known) + len(split.candidates))
        return scores

    return call


def auc(scores):
    return metrics.Roc.of(scores.score, scores.member).auc


@pytest.mark.parametrize("name", ATTACKS)
def test_it_catches_a_memoriser_and_not_a_stranger(name, attack, memoriser, stranger):
    assert auc(attack(name, memoriser)) > 0.75
    assert abs(auc(attack(name, stranger)) - 0.5) < metrics.chance_auc(350, len(ATTACKS))


@pytest.mark.parametrize("name", ATTACKS)
def test_each_record_keeps_its_score_when_the_order_is_reversed(name, attack, memoriser, split):
    forward, backward = (
        attack(name, memoriser, replace(split, candidates=split.candidates[:10][::step])) for step in (1, -1)
    )
    assert np.array_equal(forward.record, backward.record[::-1])
    np.testing.assert_allclose(forward.score, backward.score[::-1], atol=1e-4)


class Brittle(Defense):
    """Right on every record as it is. Once it is changed, right only on members."""

    def fit(self, ctx):
        return {}

    def probs(self, state, x):
        split = state["split"]
        rows, queries = (values.reshape(len(values), -1).astype(np.float64) for values in (split.x, x))
        distance = (queries**2).sum(axis=1)[:, None] - 2 * queries @ rows.T + (rows**2).sum(axis=1)
        nearest = distance.argmin(axis=1)
        right = (distance.min(axis=1) == 0) | split.is_member(nearest)
        return np.eye(10)[(split.y[nearest] + ~right) % 10]


@pytest.mark.parametrize("name", ["rotation", "translation", "noise"])
def test_changed_queries_find_what_the_gap_attack_cannot(name, attack, split):
    brittle = Deployed(Brittle(), {"split": split}, split.spec)
    assert auc(attack("gap", brittle)) == 0.5
    assert auc(attack(name, brittle)) > 0.8


def test_the_gap_attacks_auc_is_half_the_gap_above_chance(attack, memoriser, split):
    rows, member = split.samples(split.candidates), split.is_member(split.candidates)
    right = memoriser.labels(rows.x) == rows.y
    assert auc(attack("gap", memoriser)) == pytest.approx(
        0.5 + (right[member].mean() - right[~member].mean()) / 2
    )


def test_a_subset_is_balanced_and_the_same_for_every_attack(attack, memoriser):
    first, second = (attack(name, memoriser, subset=40) for name in ("gap", "threshold"))
    assert np.bincount(first.member).tolist() == [40, 40]
    assert np.array_equal(first.record, second.record)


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

"""The checks of rows."""

import numpy as np
import pytest

from bench.api import Samples
from bench.checks.blind import SHIFTED_ABOVE_Z, blind_check
from bench.checks.columns import are_amounts, identifier_columns
from bench.checks.splits import near_copies
from helpers import blobs


def test_the_blind_check_passes_random_sides_and_sees_a_softer_image(fashion):
    member = np.arange(300) < 200
    assert max(blind_check(Samples(*blobs(300, seed=seed)), member).z for seed in range(12)) < SHIFTED_ABOVE_Z
    rows = fashion[:300]
    assert blind_check(rows, member).z < SHIFTED_ABOVE_Z
    blurred = np.where(member[:, None, None, None], rows.x, rows.x // 2 + np.roll(rows.x, 1, axis=2) // 2)
    assert blind_check(Samples(blurred, rows.y), member).z > SHIFTED_ABOVE_Z


@pytest.mark.parametrize("columns", [1, 2, 5, 30])
def test_distinct_rows_are_no_near_copies_in_any_dimension(columns):
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(size=(1400, columns)), np.eye(40)[rng.integers(40, size=1400)]]
    for table in (x, x[:, :columns]):
        found = near_copies(table[:1000], table[1000:])
        assert found.share < max(0.1, 3 * found.share_by_chance)


def test_retouched_images_are_near_copies(fashion):
    assert near_copies(fashion.x[:1000], fashion.x[1000:1200]).share < 0.02
    assert near_copies(fashion.x[:1000], fashion.x[900:1100] ^ 1).share == pytest.approx(0.5, abs=0.02)


def test_ids_are_told_from_measurements():
    rng = np.random.default_rng(0)
    ids = [np.arange(500), rng.permutation(500) + 7000, rng.choice(10**6, 500, replace=False)]
    others = [rng.integers(18, 90, 500), rng.random(500), np.rint(rng.lognormal(14, 1, 500))]
    assert identifier_columns(np.column_stack([*ids, *others]).astype("f4")) == [0, 1, 2]


def test_amounts_are_told_from_many_classes():
    rng = np.random.default_rng(0)

    def judged(labels):
        names, y = np.unique(labels, return_inverse=True)
        return are_amounts(names.astype(str), y)

    assert judged(rng.poisson(20, 50_000)) and judged(rng.integers(18, 80, 5000))
    assert not judged(rng.integers(100, size=5000)) and not judged(rng.integers(5, 12, 500))


def test_the_blind_check_sees_sides_that_differ_only_in_a_group():
    x, y = blobs(600)
    member, rng = np.arange(600) < 300, np.random.default_rng(0)
    even, uneven = (rng.random((600, 1)) < 0.3 + tilt * member[:, None] for tilt in (0, 0.4))
    alike, unlike = (blind_check(Samples(x, y, groups=groups), member) for groups in (even, uneven))
    assert alike.z < SHIFTED_ABOVE_Z < unlike.z

from types import SimpleNamespace

import imagehash
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from bench.api import InputError, Queries, Samples, Shards, Spec
from bench.plugins._phash import phash
from bench.plugins.oracles.ase import ApproximateSignature
from bench.plugins.oracles.ese import ExactSignature


def reference_hash(image):
    return imagehash.phash(Image.fromarray(image[..., 0] if image.shape[2] == 1 else image))


def never(x):
    raise AssertionError("a hash oracle has no use for the models")


def fit(oracle, x, shard):
    ctx = SimpleNamespace(rows=Samples(x, shard), spec=Spec(x.shape[1:], 10))
    return oracle.fit(Shards(shard[:, None] == np.arange(shard.max() + 1), never), ctx)


@given(st.integers(1, 80), st.integers(1, 80), st.sampled_from([1, 2, 3, 4]), st.integers(0, 255))
def test_phash_equals_imagehash(height, width, channels, level):
    images = np.random.default_rng(level).integers(256, size=(5, height, width, channels), dtype=np.uint8)
    images[0] = level
    images[1] = images[1, :1]
    images[2] = images[2, :, :1]
    assert [f"{value:016x}" for value in phash(images)] == [str(reference_hash(image)) for image in images]


@given(st.integers(3, 300), st.integers(0, 1000))
def test_ese_excludes_exactly_the_shards_that_hold_the_query(count, seed):
    values = np.random.default_rng(seed).integers(200, size=count, dtype=np.uint8)
    shard = np.arange(count) % 3
    state = fit(ExactSignature(), values.reshape(-1, 1, 1, 1), shard)
    mask = ExactSignature().exclude(
        state, Queries(np.arange(256, dtype=np.uint8).reshape(-1, 1, 1, 1), never)
    )
    assert mask.tolist() == [[value in values[shard == index] for index in range(3)] for value in range(256)]


@pytest.mark.parametrize("rule", ["nearest", "first"])
def test_ase_equals_a_plain_scan_of_image_hashes(fashion, rule):
    oracle, shard = ApproximateSignature(radius=10, rule=rule), np.arange(200) % 4
    index, queries = [reference_hash(image) for image in fashion.x[:200]], fashion.x[150:300]
    expected = np.zeros((150, 4), dtype=bool)
    for row, query in enumerate(map(reference_hash, queries)):
        near = [
            (query - stored, home) for stored, home in zip(index, shard, strict=True) if query - stored <= 10
        ]
        for distance, home in near:
            expected[row, home] |= (
                distance == min(near)[0] if rule == "nearest" else home == min(h for _, h in near)
            )
    assert 0.4 < expected.any(axis=1).mean() < 0.95
    assert np.array_equal(
        oracle.exclude(fit(oracle, fashion.x[:200], shard), Queries(queries, never)), expected
    )


def test_ase_sees_through_a_change_that_ese_misses(fashion):
    x, shard = fashion.x[:200], np.arange(200) % 4
    changed = x.copy()
    changed[:, 14, 14] ^= 1
    for oracle, caught in ((ExactSignature(), 0), (ApproximateSignature(), 1)):
        mask = oracle.exclude(fit(oracle, x, shard), Queries(changed, never))
        assert mask[np.arange(200), shard].mean() == caught


def test_an_index_from_another_hash_function_is_refused(fashion):
    state = fit(ApproximateSignature(), fashion.x[:20], np.arange(20) % 2)
    with pytest.raises(InputError, match="Pillow"):
        ApproximateSignature().exclude(state | {"probe": state["probe"] ^ 1}, Queries(fashion.x[:1], never))

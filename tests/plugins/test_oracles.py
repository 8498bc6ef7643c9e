from types import SimpleNamespace

import imagehash
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image
from sklearn.decomposition import PCA

from bench.api import Data, Defense, InputError, Oracle, Queries, Samples, Shards, Spec
from bench.api.sizes import SplitSizes
from bench.plugins._phash import phash
from bench.plugins.defenses.miashield import MiaShield
from bench.plugins.oracles.ase import ApproximateSignature
from bench.plugins.oracles.cbe import ClassifierBased, principal_directions
from bench.plugins.oracles.coe import Chain
from bench.plugins.oracles.ese import ExactSignature
from bench.plugins.oracles.mce import MostConfident
from bench.protocol.drawing import draw
from bench.protocol.pool import Pool
from bench.protocol.target import Deployed
from bench.protocol.utility import measure_oracle


def reference_hash(image):
    return imagehash.phash(Image.fromarray(image[..., 0] if image.shape[2] == 1 else image))


def never(x):
    raise AssertionError("a hash oracle has no use for the models")


def fit(oracle, x, shard):
    ctx = SimpleNamespace(rows=Samples(x, shard), spec=Spec(x.shape[1:], 10))
    return oracle.fit(Shards(shard[:, None] == np.arange(shard.max() + 1), never), ctx)


@given(st.integers(1, 80), st.integers(1, 80), st.sampled_from([1, 2, 3, 4]), st.integers(0, 255))
@example(28, 28, 1, 0)
@example(5, 5, 3, 1)
@example(224, 224, 3, 2)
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
    oracle = ApproximateSignature(radius=10, rule=rule)
    shard = np.arange(200) % 4
    index = [reference_hash(image) for image in fashion.x[:200]]
    queries = fashion.x[150:300]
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
    x = fashion.x[:200]
    shard = np.arange(200) % 4
    changed = x.copy()
    changed[:, 14, 14] ^= 1
    for oracle, caught in ((ExactSignature(), 0), (ApproximateSignature(), 1)):
        mask = oracle.exclude(fit(oracle, x, shard), Queries(changed, never))
        assert mask[np.arange(200), shard].mean() == caught


def test_an_index_from_another_hash_function_is_refused(fashion):
    state = fit(ApproximateSignature(), fashion.x[:20], np.arange(20) % 2)
    with pytest.raises(InputError, match="Pillow"):
        ApproximateSignature().exclude(state | {"probe": state["probe"] ^ 1}, Queries(fashion.x[:1], never))


def test_mce_drops_the_most_confident_of_the_most_voted_label():
    # The third model is the most confident of all, but not in the label that wins the vote.
    probs = np.array([[[0.6, 0.4], [0.7, 0.3], [0.01, 0.99]]])
    assert MostConfident().exclude({}, Queries(np.zeros((1, 1)), lambda _: probs)).tolist() == [
        [False, True, False]
    ]


def test_cbes_directions_are_each_images_own_pca():
    images = np.random.default_rng(0).integers(256, size=(4, 32, 32, 3), dtype=np.uint8)
    images[3] = 9
    found = principal_directions(images, 3)
    expected = [PCA(3).fit(image.reshape(32, 96)).components_.ravel() for image in images[:3]]
    np.testing.assert_allclose(found[:3], expected, atol=1e-6)
    assert found.shape == (4, 288)
    assert not found[3].any()


@pytest.mark.parametrize(
    ("confidences", "telling"), [("shards", True), ("shards", False), ("full-model", True)]
)
def test_cbe_finds_unseen_members_only_where_confidence_gives_the_shard_away(confidences, telling, context):
    ctx = context(epochs=1)
    shard = np.arange(600) % 3
    home = {row.tobytes(): index for row, index in zip(ctx.rows.x, shard, strict=True)}

    def probs(x):
        own = np.array([home.get(row.tobytes(), -1) for row in x])[:, None] == np.arange(3)
        confidence = np.where(own & telling, 0.99, 0.6)
        return np.stack([confidence, 1 - confidence], axis=2)

    oracle = ClassifierBased(confidences=confidences, trees=40)
    state = oracle.fit(Shards(shard[:, None] == np.arange(3), probs), ctx)
    unseen, others = (oracle.exclude(state, Queries(x, probs)) for x in (ctx.rows.x[300:], ctx.spare.x[100:]))
    right = unseen[np.arange(300), shard[300:]].mean()
    assert right > 0.8 if telling and confidences == "shards" else right < 0.1
    assert others.any(axis=1).mean() < 0.15  # a threshold tuned on the forest's own rows would flag far more


class Fixed(Oracle):
    rows: list[list[bool]]

    def fit(self, shards, ctx):
        return {}

    def exclude(self, state, queries):
        return np.array(self.rows)


def test_the_first_link_with_a_hit_decides():
    chain = Chain(oracles=[Fixed(rows=[[1, 0], [0, 0], [0, 0]]), Fixed(rows=[[0, 1], [0, 1], [0, 0]])])
    mask = chain.exclude(chain.fit(None, None), Queries(np.zeros((3, 1)), never))
    assert mask.tolist() == [[True, False], [False, True], [False, False]]


@pytest.mark.parametrize(
    "oracle", [ExactSignature(), ApproximateSignature(radius=2), Chain()], ids=["ese", "ase", "coe"]
)
def test_a_record_in_several_shards_excludes_them_all_unless_that_is_every_shard(oracle, context, fashion):
    shield = MiaShield(oracle=oracle, shards=3, training={"epochs": 1})
    # Stratification deals a class out in turn, so these copies land in two shards, and in all three.
    copies = Samples(fashion.x[[5000] * 2 + [5001] * 3], np.array([8] * 2 + [9] * 3))
    state = shield.fit(context(shield, rows=fashion[:200][fashion.y[:200] < 8] + copies))
    twice = state["homes"][-5:-3].any(axis=0)
    everywhere = state["homes"][-3:].any(axis=0)
    assert (twice.sum(), everywhere.sum()) == (2, 3)
    x = fashion.x[5000:5002]
    each = shield.shard_probs(state, x)
    np.testing.assert_allclose(shield.probs(state, x), [each[0, ~twice][0], each[1].mean(axis=0)])


def test_the_oracles_mistakes_are_told_apart():
    class Scripted(Defense):
        def fit(self, ctx):
            return {}

        def probs(self, state, x):
            return np.full((len(x), 2), 0.5)

        def homes(self, state):
            return np.tile([True, False], (len(split.train), 1))

        def excluded(self, state, x):
            return np.array([script.get(value, [True, False]) for value in x[:, 0]])

    pool = Pool.of(Data(Samples(np.arange(200, dtype=np.float32)[:, None], np.arange(200) % 2)))
    split = draw(pool, SplitSizes(train=50, known=0, candidates=10), seed=0)
    members, others = (
        split.records.x[split.candidates[split.is_member(split.candidates) == side], 0] for side in (1, 0)
    )
    script = dict.fromkeys([*members[:3], *others[4:]], (False, False)) | dict.fromkeys(
        members[3:5], (False, True)
    )
    figures = measure_oracle(Deployed(Scripted(), {}, split.records.spec), split)
    assert {name: value for name, value in figures.items() if name.startswith("oracle")} == {
        "oracle_accuracy": (5 + 6) / 20,
        "oracle_member_right": 0.5,
        "oracle_member_wrong": 0.2,
        "oracle_member_missed": 0.3,
        "oracle_false_exclusion": 0.4,
        "oracle_calibration_right": 1,
    }


@pytest.mark.parametrize(
    ("name", "function"),
    [("ahash", imagehash.average_hash), ("dhash", imagehash.dhash), ("whash", imagehash.whash)],
)
def test_ase_takes_imagehashs_other_hashes(name, function, fashion):
    oracle = ApproximateSignature(hash=name, radius=6)
    shard = np.arange(60) % 3
    hashes = [function(Image.fromarray(image[..., 0])) for image in fashion.x[:120]]
    mask = oracle.exclude(fit(oracle, fashion.x[:60], shard), Queries(fashion.x[:120], never))
    assert mask[np.arange(60), shard].all()
    assert mask.any(axis=1).tolist() == [min(one - other for other in hashes[:60]) <= 6 for one in hashes]
    assert not mask.any(axis=1).all()

"""Oracle latency. Times are for a call; `per_query_us` in the JSON output divides by the batch."""

import time
import timeit
import tracemalloc

import imagehash
import numpy as np
import pytest
from PIL import Image
from threadpoolctl import threadpool_limits

from bench import metrics
from bench.api import NotApplicable, Queries, Samples, Shards
from bench.plugins.defenses.miashield import MiaShield
from bench.plugins.models.mlp import Mlp
from bench.plugins.models.small_cnn import SmallCnn
from bench.registry import Registry
from bench.testing import time_oracle
from bench.testing.timing import SHARDS, made_up_rows

BATCH = 256
ORACLES = list(Registry.discover().offers["oracle"])
HASH_ORACLES = ["ese", "ase"]


def per_query(benchmark, count):
    if benchmark.stats:
        benchmark.extra_info["per_query_us"] = benchmark.stats["median"] / count * 1e6


@pytest.mark.parametrize("queries", ["members", "strangers"])
@pytest.mark.parametrize("batch", [1, BATCH], ids=["single", "batch"])
@pytest.mark.parametrize("data", ["images", "table"])
@pytest.mark.parametrize("name", ORACLES)
def test_oracle(benchmark, timing, registry, name, data, batch, queries):
    if "images" in registry.create("oracle", {"use": name}).required() and data != "images":
        pytest.skip(f"{name} needs images")
    benchmark.group = f"every oracle, {data}, {batch} a call"
    try:
        mask = time_oracle(benchmark, name, 5000 if timing else 300, batch, data=data, queries=queries)
    except NotApplicable as reason:
        pytest.skip(f"{name} declines: {reason}")
    assert mask.shape == (batch, SHARDS)


@pytest.mark.parametrize("batch", [1, BATCH], ids=["single", "batch"])
@pytest.mark.parametrize("records", [50_000, 500_000])
@pytest.mark.parametrize("name", HASH_ORACLES)
def test_oracle_index(benchmark, timing, name, records, batch):
    benchmark.group = f"{records:,} records, {batch} a call"
    mask = time_oracle(benchmark, name, records if timing else 300, batch)
    members = np.arange(0, batch, 2)
    assert mask[members, members % SHARDS].all()
    assert name == "ase" or not mask[1::2].any()  # a large perceptual index matches strangers too


def test_oracle_ase_by_scanning_image_hash_objects(benchmark, timing):
    """The baseline: one query against 50,000 `ImageHash` objects, as the authors' notebook does it."""
    records = made_up_rows("images", 50_000 if timing else 300, 0).x
    stored = [imagehash.phash(Image.fromarray(image)) for image in records]

    def scan():
        query = imagehash.phash(Image.fromarray(records[-1]))
        return [position for position, other in enumerate(stored) if query - other < 14]

    benchmark.group = f"50,000 records, {BATCH} a call"
    assert len(records) - 1 in benchmark(scan)
    per_query(benchmark, 1)


@pytest.mark.parametrize("batch", [1, BATCH], ids=["single", "batch"])
@pytest.mark.parametrize("records", [5000, 50_000])
def test_table_lookup_beside_faiss(benchmark, timing, context, registry, say, records, batch):
    """On one thread. faiss's flat index is given rows that are already scaled, and finds only the nearest."""
    x = made_up_rows("table", records if timing else 300, 0).x
    shard = np.arange(len(x)) % SHARDS
    oracle = registry.create("oracle", {"use": "ase"})
    state = oracle.fit(Shards(shard[:, None] == np.arange(SHARDS), None), context(rows=Samples(x, shard)))
    queries = Queries(x[:batch], None)
    benchmark.group = f"a table of {records:,} rows, {batch} a call"
    with threadpool_limits(1):
        mask = benchmark(oracle.exclude, state, queries)
    per_query(benchmark, batch)
    assert (mask.argmax(axis=1) == shard[:batch]).all()

    tracemalloc.start()
    oracle.exclude(state, Queries(x[:4000], None))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 << 20
    if timing:
        faiss = pytest.importorskip("faiss")
        flat = faiss.IndexFlatL2(x.shape[1])
        flat.add(x)
        with threadpool_limits(1):
            theirs = np.median(timeit.repeat(lambda: flat.search(queries.x, 1), number=1, repeat=25))
        ours = benchmark.stats["median"]
        say(
            f"{benchmark.group}: {ours / batch * 1e6:.0f} µs a query, {ours / theirs:.2f} times faiss's; "
            f"4,000 queries need {peak / 1e6:.1f} MB"
        )


@pytest.mark.parametrize("data", ["images", "table"])
@pytest.mark.parametrize("name", HASH_ORACLES)
def test_oracle_timing_channel(benchmark, timing, context, registry, say, name, data):
    """The AUC of response time alone, over interleaved single queries to the whole defense."""
    each = 2000 if timing else 20
    members = made_up_rows(data, 5000 if timing else 300, 0)
    defense = MiaShield(oracle=registry.create("oracle", {"use": name}), training={"epochs": 1})
    ctx = context(defense, rows=members, model=SmallCnn(width=32) if data == "images" else Mlp())
    ctx.spare = made_up_rows(data, 200, 2)
    state = defense.fit(ctx)
    order = np.random.default_rng(0).permutation(2 * each)
    queries = np.concatenate([members.x[:each], made_up_rows(data, each, 1).x])[order]

    def response_times():
        defense.probs(state, queries[:1])
        ticks = [time.perf_counter_ns()]
        for query in queries:
            defense.probs(state, query[None])
            ticks.append(time.perf_counter_ns())
        return np.diff(ticks)

    benchmark.group = f"timing channel, {2 * each:,} queries a call"
    times = benchmark.pedantic(response_times, rounds=1)
    benchmark.extra_info["auc"] = auc = metrics.Roc.of(times, order < each).auc
    assert len(times) == 2 * each
    say(f"{name} on {data}: response time alone gives AUC {auc:.3f}")
    if timing:
        assert abs(auc - 0.5) < 0.05

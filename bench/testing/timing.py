"""Timing an oracle with pytest-benchmark."""

import tempfile
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy.special import softmax

from bench.api import Array, InputError, Oracle, Queries, Recipe, Samples, Schema, Shards, Spec
from bench.engine.defender import Defender
from bench.registry import Registry
from bench.store.cache import Cache
from bench.testing.world import Dense
from bench.training.hardware import Hardware

SHARDS = 5
_CLASSES = 10
_SPARE_ROWS = 500
_MOST_CALIBRATION_ROWS = 2000
_FEATURES_READ = 16


def time_oracle(
    benchmark: Any,
    oracle: Oracle | str,
    records: int = 50_000,
    batch: int = 256,
    *,
    data: Literal["images", "table"] = "images",
    queries: Literal["both", "members", "strangers"] = "both",
) -> Array:
    """Fit an oracle to made-up records in five shards, and time its `exclude` on one batch.

    MIAShield needs its models' answers anyway, so they are worked out beforehand and are not timed.

    Parameters
    ----------
    benchmark
        pytest-benchmark's fixture. Its `extra_info` gains `per_query_us`, the microseconds for one query.
    oracle
        With its parameters, such as `MyOracle(radius=4)`, or the name of an installed one.
    records
        The size of the training set.
    batch
        How many queries each call has.
    data
        Colour images of 32×32 pixels, or a table of 6 measurements and 8 categories.
    queries
        Whether they are training records, other records, or one of each in turn.

    Returns
    -------
    Array
        The [batch, shards] mask of the models that the oracle excluded. Member `n` is in shard `n % 5`.

    Examples
    --------
    ```py
    def test_speed(benchmark):
        bench.testing.time_oracle(benchmark, MyOracle())
    ```
    """
    timed = Registry.discover().create("oracle", {"use": oracle}) if isinstance(oracle, str) else oracle
    if not isinstance(timed, Oracle):
        raise InputError(f"expected an oracle with its parameters, such as MyOracle(), not {oracle!r}")
    if not 1 <= batch <= records or records < 2 * SHARDS:
        raise InputError(f"records must be at least {2 * SHARDS}, and batch from 1 to the number of records")
    if data not in ("images", "table") or queries not in ("both", "members", "strangers"):
        raise InputError('data is "images" or "table", and queries is "both", "members" or "strangers"')

    members = made_up_rows(data, records, seed=0)
    state = _fitted(timed, members, made_up_rows(data, _SPARE_ROWS, seed=1))
    asked = made_up_rows(data, batch, seed=2).x
    if queries != "strangers":
        step = 2 if queries == "both" else 1
        asked[::step] = members.x[:batch:step]
    answers = _answers_of_the_shards(asked)
    excluded = benchmark(lambda: timed.exclude(state, Queries(asked, lambda _: answers)))
    if benchmark.stats:  # there are none if benchmarks are switched off
        benchmark.extra_info["per_query_us"] = benchmark.stats["median"] / batch * 1e6
    return np.asarray(excluded)


def made_up_rows(data: str, count: int, seed: int) -> Samples:
    rng = np.random.default_rng(seed)
    y = rng.integers(_CLASSES, size=count)
    if data == "images":
        return Samples(rng.integers(256, size=(count, 32, 32, 3), dtype=np.uint8), y)
    categories = np.eye(12)[rng.integers(12, size=(count, 8))].reshape(count, -1)
    return Samples(np.hstack([rng.normal(size=(count, 6)), categories]).astype(np.float32), y)


def _fitted(oracle: Oracle, members: Samples, spare: Samples) -> dict[str, Any]:
    homes = np.arange(len(members))[:, None] % SHARDS == np.arange(SHARDS)
    spec = Spec(members.x.shape[1:], _CLASSES, schema=Schema.guess(members.x))
    calibration = np.arange(min(len(members) // 2, _MOST_CALIBRATION_ROWS))
    with tempfile.TemporaryDirectory() as folder:
        cache = Cache(Path(folder))
        cache.prepare()
        context = Defender(
            spec, members, calibration, spare, Recipe(epochs=1), Dense(), Hardware(), cache, (0,)
        )
        return oracle.fit(Shards(homes, _answers_of_the_shards), context)


def _answers_of_the_shards(x: Array) -> Array:
    """[rows, shards, classes], from linear models with random weights."""
    features = np.sin(x.reshape(len(x), -1)[:, :_FEATURES_READ].astype(np.float64))
    weights = np.random.default_rng(0).normal(size=(_FEATURES_READ, SHARDS, _CLASSES))
    return np.asarray(softmax(np.tensordot(features, weights, axes=1), axis=2))

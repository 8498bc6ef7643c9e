import numpy as np
import pytest

from bench.api import InputError, Oracle
from bench.testing import time_oracle


class Fixture:
    """Stands in for pytest-benchmark's, and says that a call took a millisecond."""

    stats = {"median": 0.001}

    def __init__(self):
        self.extra_info = {}

    def __call__(self, function):
        calls.append("timing starts")
        return function()


calls = []


class Logged(Oracle):
    def fit(self, shards, ctx):
        calls.append(("fit", len(ctx.rows), shards.count))
        return {}

    def exclude(self, state, queries):
        calls.append(("exclude", len(queries.x)))
        return queries.probs.max(axis=2) > 2


def test_only_the_queries_are_timed_and_the_time_is_for_one():
    calls.clear()
    fixture = Fixture()
    time_oracle(fixture, Logged(), records=100, batch=20)
    assert calls == [("fit", 100, 5), "timing starts", ("exclude", 20)]
    assert fixture.extra_info == {"per_query_us": pytest.approx(50)}


@pytest.mark.parametrize("data", ["images", "table"])
@pytest.mark.parametrize(
    ("queries", "are_members"),
    [("members", [1, 1, 1, 1]), ("strangers", [0, 0, 0, 0]), ("both", [1, 0, 1, 0])],
)
def test_the_exact_oracle_finds_just_the_members(benchmark, data, queries, are_members):
    excluded = time_oracle(benchmark, "ese", records=50, batch=4, data=data, queries=queries)
    np.testing.assert_array_equal(excluded, np.eye(4, 5) * np.array(are_members)[:, None])


@pytest.mark.parametrize("given", [{"oracle": Logged}, {"batch": 0}, {"records": 3}, {"data": "texts"}])
def test_bad_input_is_refused(given):
    with pytest.raises(InputError):
        time_oracle(Fixture(), **({"oracle": "ese", "records": 50, "batch": 2} | given))

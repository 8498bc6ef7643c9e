import threading
import time

import lightgbm  # noqa: F401  # its library must be loaded
import pytest
import threadpoolctl

from bench import cores


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(cores, "core_count", lambda: 2)
    with threadpoolctl.threadpool_limits({"blas": 2}):
        yield


def limit_of_lightgbm(_=None):
    (pool,) = threadpoolctl.ThreadpoolController().select(user_api="lightgbm").info()
    return pool["num_threads"]


@pytest.mark.parametrize("users_limit", [-1, 3])
def test_lightgbm_keeps_to_one_thread_side_by_side_and_then_has_its_own_limit_again(users_limit):
    with threadpoolctl.threadpool_limits({"lightgbm": users_limit}):
        assert list(cores.side_by_side(limit_of_lightgbm, range(3))) == [1, 1, 1]
        assert limit_of_lightgbm() == users_limit


def test_the_limit_stays_until_work_that_outlives_an_error_has_ended():
    has_started = threading.Event()
    may_end = threading.Event()

    def work(item):
        if item == "fails":
            has_started.wait()
            raise ValueError
        has_started.set()
        may_end.wait()

    try:
        with pytest.raises(ValueError):
            list(cores.side_by_side(work, ["fails", "goes on"]))
        assert limit_of_lightgbm() == 1
    finally:
        may_end.set()
    for _ in range(1000):
        if limit_of_lightgbm() != 1:
            break
        time.sleep(0.01)
    assert limit_of_lightgbm() == -1
    assert {
        pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"
    } == {2}

"""Workers, and runs that are interrupted, killed or out of disk."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from distributed import KilledWorker

from bench.engine.cluster import Seat, run_on
from bench.engine.jobs import FitJob
from bench.engine.outcome import Outcome
from bench.engine.worker import Worker
from bench.store.cache import Cache
from bench.training.hardware import Hardware
from helpers import SEVERAL

BENCH = [sys.executable, "-m", "bench", "run", "suite.yaml", "--out", "out"]
STALLING = """
import os, pathlib, time
from bench import hookimpl
from bench.api import Attack

class Stalling(Attack):
    def score(self, target, candidates, ctx):
        if not pathlib.Path("stalled").exists():
            pathlib.Path("draft").write_text(str(os.getpid()))
            pathlib.Path("draft").rename("stalled")
            time.sleep(600)
        return target.probs(candidates.x).max(axis=1)

@hookimpl
def bench_attacks():
    return {"stalling": Stalling}
"""


@contextmanager
def started(*command, **options):
    """In a process group of its own, as a shell starts a command."""
    process = subprocess.Popen(command, start_new_session=True, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def appeared(name, process):
    while not Path(name).exists():
        assert process.poll() is None
        time.sleep(0.05)
    return Path(name).read_text()


def figures(results):
    return results.sort_values(["defense", "attack"])[["auc", "test_accuracy"]].to_numpy().tolist()


def test_figures_depend_on_neither_position_nor_workers(run):
    suite = SEVERAL.replace("threshold,", "threshold, rmia,") + "panel: 4"
    inline = run(suite).results
    reordered = suite.replace("  - none\n", "").replace("attacks", "  - none\nattacks")
    spread = run(reordered, "--workers", 2, "--cache-dir", "other")
    assert spread.about["networks_trained"] == 4 * 4
    assert figures(spread.results) == figures(inline)


def test_workers_keep_to_the_plans_order(run):
    defenses = f"defenses: [{{use: none, grid: {{training.lr: {[n / 1000 for n in range(1, 13)]}}}}}]"
    jobs = run(defenses + "\ntraining: {epochs: 1}", "--workers", 2).about["jobs"]
    fits = [job["job"].startswith("fitting") for job in jobs]
    assert sum(fits) == 12
    # When the first other job ends, a fit can be left only in the other worker's hands.
    assert sum(fits[fits.index(False) :]) <= 3


def test_a_run_killed_at_random_moments_resumes_to_the_same_figures(run):
    unbroken = run(SEVERAL, "--cache-dir", "other").results
    for delay in np.random.default_rng(0).uniform(0, 0.3, 2):
        with started(*BENCH, stderr=subprocess.PIPE) as process:
            assert b": ok" in process.stderr.readline()
            time.sleep(delay)
    resumed = run(SEVERAL)
    assert resumed.about["networks_trained"] < 4
    assert figures(resumed.results) == figures(unbroken)


@pytest.mark.parametrize("workers", ["1", "2"])
def test_ctrl_c_ends_a_run_and_says_how_to_go_on(workers, run):
    Path("stalling.py").write_text(STALLING)
    Path("suite.yaml").write_text("extends: small.yaml\nattacks: [stalling]")
    options = {"stderr": subprocess.PIPE, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with started(*BENCH, "--plugin", "stalling.py", "--workers", workers, **options) as process:
        appeared("stalled", process)
        os.killpg(process.pid, signal.SIGINT)
        said = process.stderr.read().decode()
        assert process.wait() == 130
    assert "the same command goes on" in said
    assert "Traceback" not in said
    assert run("attacks: [stalling]", "--plugin", "stalling.py").about["networks_trained"] == 0


def test_a_separate_cluster_finishes_the_job_of_a_killed_worker(run):
    Path("stalling.py").write_text(STALLING)
    Path("suite.yaml").write_text("extends: small.yaml\nattacks: [stalling, gap]")
    dask, loopback = [sys.executable, "-m", "dask"], ["--host", "127.0.0.1", "--no-dashboard"]
    loopback += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", "cluster.json"]
    worker = [*dask, "worker", "--nthreads", "1", "--no-nanny", *loopback]
    with (
        started(*dask, "scheduler", "--port", "0", *loopback) as scheduler,
        started(*worker) as one,
        started(*worker) as other,
    ):
        while not (text := appeared("cluster.json", scheduler)):
            time.sleep(0.05)
        with started(
            *BENCH, "--plugin", "stalling.py", "--scheduler", json.loads(text)["address"]
        ) as process:
            {one.pid: one, other.pid: other}[int(appeared("stalled", process))].kill()
            assert process.wait() == 0
    on_cluster = pd.read_csv("out/results.csv")
    inline = run("attacks: [stalling, gap]", "--plugin", "stalling.py", "--cache-dir", "other")
    assert figures(on_cluster) == figures(inline.results)


def test_workers_on_one_machine_take_different_seats(tmp_path):
    first, second = Seat.take(tmp_path), Seat.take(tmp_path)
    first.lock.release()
    assert (first.number, second.number, Seat.take(tmp_path).number) == (0, 1, 0)


def test_without_dask_the_error_gives_the_install_command(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    finished = run("", "--workers", 2)
    assert finished.status == 2
    assert "pip install" in finished.stderr


def test_a_full_disk_is_named_and_leaves_no_half_written_entry(run, monkeypatch):
    real, written = Path.write_bytes, []

    def fill_up(path, data):
        written.append(path)
        real(path, data[: len(data) // 2] if len(written) > 1 else data)
        if len(written) > 1:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        finished = run()
    assert finished.status == 1
    assert "No space left" in finished.stderr
    assert [path.stem for path in Path("cache").glob("*/*") if path.suffix != ".lock"] == [
        written[0].name.partition(".")[0]
    ]
    assert run().status == 0


@pytest.mark.parametrize("moves", [2, 9])
def test_an_interrupted_write_leaves_the_earlier_results_whole(moves, run, monkeypatch):
    def files():
        return {path: path.read_bytes() for path in Path("out").glob("*.*")}

    def interrupted(path, target):
        if next(count) == moves:
            raise KeyboardInterrupt
        return real(path, target)

    run()
    before, real, count = files(), Path.rename, iter(range(100))
    monkeypatch.setattr(Path, "rename", interrupted)
    assert run("attacks: [gap]").status == 130
    assert files() == before


def test_a_reader_that_leaves_as_head_does_costs_no_results(run):
    expected = run("").results
    with started(*BENCH[:-1], "piped", stdout=subprocess.PIPE) as process:
        process.stdout.close()
        process.wait()
        process.stdout = None
    assert figures(pd.read_csv("piped/results.csv")) == figures(expected)


def test_two_runs_share_one_cache_and_train_each_network_once(run):
    Path("suite.yaml").write_text("extends: small.yaml\n" + SEVERAL)
    with started(*BENCH[:-1], "one") as one, started(*BENCH[:-1], "other") as other:
        assert (one.wait(), other.wait()) == (0, 0)
    assert (
        sum(json.loads(Path(name, "run.json").read_text())["networks_trained"] for name in ("one", "other"))
        == 4
    )
    assert figures(pd.read_csv("one/results.csv")) == figures(pd.read_csv("other/results.csv"))


def test_two_writers_whose_lock_does_not_hold_leave_one_whole_entry(tmp_path, monkeypatch):
    (cache := Cache(tmp_path)).prepare()
    real = Path.replace

    def overtaken(draft, target):
        monkeypatch.setattr(Path, "replace", real)
        cache.write("key", {"value": 1})
        return real(draft, target)

    monkeypatch.setattr(Path, "replace", overtaken)
    assert cache.fetch("key", lambda: {"value": 1}) == {"value": 1}


class CrashingCluster:
    """One worker with every job queued on it. Like Dask, it blames its deaths on them all."""

    loop = None

    def __init__(self, folder):
        self.folder, self.queue, self.killed = folder, [], []

    def submit(self, function, order, key, priority):
        self.queue.append(SimpleNamespace(key=key, order=order, result=Outcome))

    def add(self, future):
        pass

    def __next__(self):
        if not self.killed and (order := self.queue[0].order).job.key == "crashes":
            for death in range(4):
                (self.folder / f"{order.run}.crashes.{death}.draft").touch()
            self.killed, self.queue = self.queue, []
        if self.killed:
            return SimpleNamespace(
                key=self.killed.pop(0).key, result=Mock(side_effect=KilledWorker("", None, 3))
            )
        return self.queue.pop(0)


def test_a_job_that_kills_its_workers_does_not_fail_those_queued_behind_it(registry, tmp_path, monkeypatch):
    (cache := Cache(tmp_path)).prepare()
    client = CrashingCluster(cache.folder)
    monkeypatch.setattr("distributed.as_completed", lambda loop: client)
    jobs = [FitJob("", 0, None, {}, {}, {}, key=key) for key in ("crashes", "one", "other")]
    outcomes = {
        job.key: outcome.status for job, outcome in run_on(client, jobs, Worker(registry, cache, Hardware()))
    }
    assert outcomes == {"crashes": "failed", "one": "ok", "other": "ok"}
    assert list(cache.folder.iterdir()) == []

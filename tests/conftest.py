import importlib
import json
import os
import random
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import settings
from typer.testing import CliRunner

from bench.api import Recipe, Spec
from bench.cli import app
from bench.engine.defender import Defender
from bench.plugins.datasets.fashion_sample import FashionSample
from bench.plugins.models.small_cnn import SmallCnn
from bench.registry import Registry
from bench.store.cache import Cache
from bench.training.hardware import Hardware

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
# pytest-xdist's workers inherit this. Their idle threads would otherwise spin on each other's cores.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("BENCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("BENCH_DATA_DIR", str(tmp_path / "data"))


@pytest.fixture(autouse=True)
def same_draws_in_every_test_run(monkeypatch):
    """A fit without a seed still gets a new secret each time, but no test passes or fails by luck."""
    monkeypatch.setattr("secrets.randbits", random.Random(0).getrandbits)
    torch.manual_seed(0)
    np.random.seed(0)  # which scikit-learn draws from, where a test gives no `random_state`


@pytest.fixture(autouse=True)
def plots_only_where_marked(request, monkeypatch):
    """Drawing takes longer than a small run."""
    if not request.node.get_closest_marker("plots"):
        monkeypatch.setattr("bench.report.plots.plots", lambda dataset, number: [])


@pytest.fixture(scope="session")
def fashion():
    return FashionSample().load(Path()).train


@pytest.fixture(scope="session")
def registry():
    return Registry.discover()


@pytest.fixture(scope="session")
def context(fashion, tmp_path_factory):
    """Makes the host's real DefenseContext, on 600 images, with one cache for the whole test run."""
    cache = Cache(tmp_path_factory.mktemp("networks"))
    cache.prepare()

    def make(defense=None, rows=None, model=None, seed=0, **recipe):
        rows = fashion[:600] if rows is None else rows
        recipe = Recipe(**recipe).changed(defense.training) if defense else Recipe(**recipe)
        spec, calibration = Spec(rows.x.shape[1:], 10), np.arange(len(rows) // 2)
        model = model or SmallCnn(width=8, hidden=64)
        return Defender(
            spec, rows, calibration, fashion[1000:1400], recipe, model, Hardware(), cache, (seed,)
        )

    return make


@dataclass
class Finished:
    status: int
    stdout: str
    stderr: str

    @property
    def results(self):
        return pd.read_csv("out/results.csv", keep_default_na=False, na_values=[""])

    def table(self, name, folder="out"):
        return pd.read_csv(f"{folder}/{name}.csv", keep_default_na=False, na_values=[""])

    @property
    def said(self):
        """The output, without its line breaks."""
        return " ".join(self.stdout.split())

    @property
    def about(self):
        return json.loads(Path("out/run.json").read_text())


@pytest.fixture
def cli():
    def call(*arguments):
        result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
        return Finished(result.exit_code, result.stdout, result.stderr)

    return call


@pytest.fixture
def run(cli):
    """Runs a suite that extends a very small one."""
    Path("small.yaml").write_text(
        "model: {use: small-cnn, width: 4, hidden: 16}\ntraining: {epochs: 2}\nsplit: {train: 240}\n"
        "defenses: [none]\nattacks: [threshold]\n"
    )

    def call(suite="", *options):
        Path("suite.yaml").write_text("extends: small.yaml\n" + textwrap.dedent(suite), encoding="utf-8")
        return cli("run", "suite.yaml", "--out", "out", *options)

    return call


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a one-module distribution with an entry point on the path, as pip would."""
    site, names = tmp_path / "site-packages", []
    site.mkdir()
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget(name):
        sys.modules.pop(name, None)

    def add(name, source):
        header = "import numpy as np\nfrom bench import hookimpl\nfrom bench.api import *\n"
        (site / f"{name}.py").write_text(header + textwrap.dedent(source))
        (info := site / f"{name}-1.0.dist-info").mkdir(exist_ok=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[memberbench]\n{name} = {name}\n")
        names.append(name)
        forget(name)
        importlib.invalidate_caches()

    yield add
    for name in names:
        forget(name)

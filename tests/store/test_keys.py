"""A cached figure equals a fresh one, whatever has changed."""

import importlib
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bench
from bench.api import InputError
from bench.registry.files import import_file
from bench.store.codec import decode, encode
from bench.store.identity import contents_digest
from bench.store.sources import class_digest, look_again, source_digest
from bench.training import Objective
from helpers import MARGIN, ROOT, jobs_run

PLUGINS = """
import os
from pathlib import Path
import torch
from bench.training import Objective

OFFSET = 1.0

class Scaled(torch.nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        return x * self.factor * (1 if self.training else 1.5)

class Wrapped(Model):
    inner: Model
    factor_file: Path

    def build(self, spec):
        return torch.nn.Sequential(self.inner.build(spec), Scaled(float(self.factor_file.read_text())))

class Tilted(Objective):
    tilt: Path

    def loss(self, run, inputs, y):
        return super().loss(run, inputs, y) * float(self.tilt.read_text())

class Mine(Defense):
    tilt: Path

    def fit(self, ctx):
        return {"network": ctx.train(ctx.rows, objective=Tilted(tilt=self.tilt))}

    def probs(self, state, x):
        return state["network"].probs(x)

class Shifted(Attack):
    folders: list[Path]
    power: float = 1

    def depends_on(self):
        return [os.environ["SHIFT"]]

    def score(self, target, candidates, ctx):
        stored = float((self.folders[0] / "deep" / "shift").read_text())
        return target.probs(candidates.x)[:, 0] ** self.power + stored + float(os.environ["SHIFT"]) + OFFSET

@hookimpl
def bench_models():
    return {"wrapped": Wrapped}

@hookimpl
def bench_defenses():
    return {"mine": Mine}

@hookimpl
def bench_attacks():
    return {"shifted": Shifted}
"""
CHANGES = (
    "parameter nested-parameter recipe model-file objective-file folder declared code constant data seed"
)


def test_after_any_one_change_a_warm_cache_equals_a_cold_one(install, monkeypatch):
    rng = np.random.default_rng(0)
    Path("notes/deep").mkdir(parents=True)
    values = dict.fromkeys(CHANGES.split(), 1)

    def scores(cache):
        for name, path in {
            "model-file": "factor",
            "objective-file": "tilt",
            "folder": "notes/deep/shift",
        }.items():
            Path(path).write_text(str(values[name]))
        monkeypatch.setenv("SHIFT", str(values["declared"]))
        np.savez(
            "rows.npz", x=np.random.default_rng(values["data"]).normal(size=(64, 4)), y=np.arange(64) % 2
        )
        text = PLUGINS.replace("1.5)", f"{values['code']}.5)").replace("= 1.0", f"= {values['constant']}.0")
        # The process's memory of answers is part of the cache. It goes by the plugins' code, so a line
        # that is new for each cold run leaves that run nothing to remember.
        install("changing", f"{text}\nCACHE = {cache!r}")
        inner = {"use": "mlp", "hidden": [4], "dropout": values["nested-parameter"] / 10}
        suite = {
            "datasets": [{"use": "npz", "path": "rows.npz"}],
            "model": {"use": "wrapped", "inner": inner, "factor_file": "factor"},
            "training": {"epochs": values["recipe"], "lr": 0.01},
            "seeds": [values["seed"]],
            "defenses": [{"use": "mine", "tilt": "tilt"}],
            "attacks": [{"use": "shifted", "folders": ["notes"], "power": values["parameter"]}],
        }
        assert set(bench.run(suite, cache_dir=cache, out="out", progress=False).status) == {"ok"}
        return pd.read_parquet("out/scores.parquet").score.tolist()

    before = scores("warm")
    for step, name in enumerate([*rng.permutation(list(values)), *rng.permutation(list(values))[:5]]):
        values[name] = 3 - values[name]
        warm = scores("warm")
        assert warm == scores(f"cold-{step}"), name
        assert warm != before, name
        before = warm


def test_a_file_replaced_during_a_run_leaves_nothing_under_its_old_key(run, install):
    install(
        "swapping",
        """
        from pathlib import Path

        class Swapping(Attack):
            path: Path

            def score(self, target, candidates, ctx):
                self.path.write_text("another")
                return target.probs(candidates.x)[:, 0]

        @hookimpl
        def bench_attacks():
            return {"swapping": Swapping}
        """,
    )
    for expected in (["accuracy of none", "fitting none", "s on none"], ["s on none"]):
        Path("file").write_text("one")
        finished = run("attacks: [{use: swapping, path: file, label: s}]")
        assert (finished.status, jobs_run(finished)) == (0, expected)
        assert "changed during the run" in finished.stderr


def test_a_file_counts_by_its_contents_even_with_its_size_and_time_kept(monkeypatch):
    path = Path("weights")
    path.write_text("one")
    a_minute_later = time.time_ns() + 60 * 10**9  # only the digest of an older file is remembered
    monkeypatch.setattr(time, "time_ns", lambda: a_minute_later)
    first = contents_digest(path)
    about = path.stat()
    Path("other").write_text("two")
    os.utime("other", ns=(about.st_atime_ns, about.st_mtime_ns))
    Path("other").replace(path)
    assert len({first, contents_digest(path), contents_digest(Path("absent"))}) == 3


class Package:
    """The package `layered`, whose module `main` stands for a plugin."""

    def write(self, **texts):
        for name, text in texts.items():
            path = Path("layered", f"{name}.py")
            # A second after its last version, or Python could take that one's bytecode for current.
            modified = path.stat().st_mtime + 1 if path.exists() else time.time() - 60
            path.write_text(text)
            os.utime(path, (modified, modified))
        importlib.invalidate_caches()

    def load(self, name="main"):
        return importlib.import_module(f"layered.{name}")

    def forget(self):
        for name in [name for name in sys.modules if name.startswith("layered")]:
            del sys.modules[name]

    def digest(self):
        self.load()
        look_again()
        return source_digest("layered.main")


@pytest.fixture(params=["with bytecode", "without bytecode"])
def package(request, monkeypatch):
    Path("layered").mkdir()
    Path("layered/__init__.py").touch()
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", request.param == "without bytecode")
    yield Package()
    Package().forget()


def refused(file):
    return pytest.raises(InputError, match=rf"{file}\.py.*restart Python")


def test_a_helper_counts_alike_before_and_after_its_import_and_a_stranger_does_not(package):
    package.write(main="def f():\n from . import helper", helper="", other="")
    first = package.digest()
    package.write(other="value = 1")
    assert package.digest() == first
    package.write(helper="value = 1")
    edited = package.digest()
    assert edited != first
    package.load().f()
    assert package.digest() == edited


@pytest.mark.parametrize("edited", ["main", "helper"])
@pytest.mark.parametrize("has_run", [False, True])
def test_an_edit_after_the_import_is_refused_until_it_is_reverted(edited, has_run, package):
    texts = {"main": "from . import helper\nA = [1]", "helper": "A = [1]"}
    package.write(**texts)
    package.load()
    if has_run:
        package.digest()
    for text in (texts[edited].replace("1", "2"), "def half_saved("):
        package.write(**{edited: text})
        with refused(edited):
            package.digest()
    package.write(**texts)
    reverted = package.digest()
    package.forget()
    assert package.digest() == reverted


def test_comments_and_docstrings_may_change_with_or_without_a_reload(package):
    package.write(main="def f(p): return p[:1]")
    first = package.digest()
    package.write(main='# A comment.\ndef f(p):\n """A docstring."""\n return p[:1]')
    assert package.digest() == first
    importlib.reload(package.load())
    assert package.digest() == first


@pytest.mark.parametrize("reloaded", [["helper"], ["main"], ["helper", "main"]])
def test_a_reload_does_not_make_up_for_an_edit(reloaded, package):
    package.write(main="from .helper import f", helper="abs = str\ndef f(): return abs(-1)")
    package.digest()
    package.write(helper="def f(): return abs(-1)")
    for name in reloaded:
        importlib.reload(package.load(name))
    assert package.load().f() == "-1"  # a new process would answer 1
    with refused("helper"):
        package.digest()


def test_a_revert_does_not_make_up_for_a_reload(package):
    package.write(main="A = 1")
    package.digest()
    package.write(main="A = 2")
    importlib.reload(package.load())
    package.write(main="A = 1")
    with refused("main"):
        package.digest()


def test_a_helper_that_is_imported_anew_counts_once_all_its_importers_are(package):
    package.write(main="from .middle import A", middle="from .helper import A", helper="A = 1")
    first = package.digest()
    package.write(helper="A = 2")
    for name in ("helper", "middle"):
        del sys.modules[f"layered.{name}"]
        package.load(name)
        with refused(name):
            package.digest()
    del sys.modules["layered.main"]
    assert package.digest() != first


def test_an_import_that_failed_may_be_mended_and_tried_again(package):
    package.write(main="from .helper import A", helper="A = (")
    with pytest.raises(SyntaxError):
        package.load()
    package.write(helper="A = 1")
    assert package.digest()


def test_a_class_from_an_earlier_import_is_refused(package):
    package.write(main="class A:\n power = 1")
    old = package.load().A
    look_again()
    first = class_digest(old)
    package.write(main="class A:\n power = 2")
    package.forget()
    package.digest()
    assert class_digest(package.load().A) != first
    with refused("main"):
        class_digest(old)


def test_a_modules_own_running_state_does_not_count(package):
    package.write(main="calls = 0\nseen = []\ndef f():\n global calls\n calls += 1\n seen.append(1)")
    first = package.digest()
    package.load().f()
    assert package.digest() == first


def test_a_module_loaded_by_hand_and_then_edited_is_refused(package):
    package.write(main="A = 1")
    importlib.import_module("layered")
    spec = importlib.util.spec_from_file_location("layered.main", Path("layered/main.py").absolute())
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    Path("layered/main.py").write_text("A = 20")
    with refused("main"):
        package.digest()


def test_bytecode_that_python_mistakes_for_current_is_refused(package, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    Path("layered/main.py").write_text("A = 1")
    os.utime("layered/main.py", (1000.1, 1000.1))
    os.utime(package.load().__spec__.cached, (1000.2, 1000.2))
    Path("layered/main.py").write_text("A = 2")
    os.utime("layered/main.py", (1000.3, 1000.3))
    package.forget()
    assert package.load().A == 1
    with refused("main"):
        package.digest()


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_module_imported_before_bench_is_refused_only_if_edited(is_edited, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    lines = ["from pathlib import Path", "Path('early.py').write_text('A = 1')", "import early"]
    if is_edited:
        lines.append("Path('early.py').write_text('A = 20')")
    lines += ["from bench.store.sources import source_digest", "source_digest('early')"]
    finished = subprocess.run([sys.executable, "-c", "\n".join(lines)], capture_output=True, text=True)
    assert finished.returncode == int(is_edited)
    assert ("restart Python" in finished.stderr) == is_edited


def test_an_edit_between_runs_stops_the_second_and_its_revert_finds_the_cache(run, install):
    install("edited", MARGIN)
    assert run("attacks: [margin]").status == 0
    file = Path("site-packages/edited.py")
    original = file.read_text()
    file.write_text(original.replace("return (top", "return -(top"))
    finished = run("attacks: [margin]")
    assert finished.status == 2
    assert re.search(r"edited\.py.*restart\s+Python", finished.stderr, re.DOTALL)
    file.write_text(original + "\n# A comment.")
    finished = run("attacks: [margin]")
    assert (finished.status, jobs_run(finished)) == (0, [])


def test_a_worker_that_outlives_an_edit_stores_nothing_under_the_new_key(run, install, caplog):
    distributed = pytest.importorskip("distributed")
    install("lasting", MARGIN)
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        first = run("attacks: [margin]", "--scheduler", cluster.scheduler_address).results
        install("lasting", MARGIN.replace("return (top", "return -(top"))
        stale = run("attacks: [margin]", "--scheduler", cluster.scheduler_address).results
    assert list(stale.status) == ["failed"]
    assert re.search(r"lasting\.py.*restart Python", caplog.text)
    assert run("attacks: [margin]").results.auc[0] == pytest.approx(1 - first.auc[0])


SELF_EDITING = """
from pathlib import Path
from bench import hookimpl
from bench.api import Attack

class Editing(Attack):
    def score(self, target, candidates, ctx):
        Path(__file__).write_text("EDITED = True")
        return target.probs(candidates.x)[:, 0]

@hookimpl
def bench_attacks():
    return {"editing": Editing}
"""


def test_code_edited_during_a_run_is_reported_and_leaves_nothing_under_its_old_key(run):
    for expected in (["accuracy of none", "editing on none", "fitting none"], ["editing on none"]):
        Path("editing.py").write_text(SELF_EDITING)
        finished = run("attacks: [editing]", "--plugin", "editing.py")
        assert (finished.status, jobs_run(finished)) == (0, expected)
        assert "during the run" in finished.stderr


def test_a_copy_of_a_plugin_file_outlives_an_edit_of_the_original():
    original = Path("original.py").absolute()
    copy = Path("copy.py").absolute()
    for file in (original, copy):
        file.write_text("A = 1")
    first = source_digest(import_file(original).__name__)
    original.write_text("A = 2")
    look_again()
    assert source_digest(import_file(copy).__name__) == first
    assert source_digest(import_file(original).__name__) != first


def test_a_stored_module_gets_the_class_of_a_plugin_file_that_was_reverted():
    file = Path("layer.py").absolute()
    for power in (1, 2, 1):
        file.write_text(f"import torch\nclass Layer(torch.nn.Module):\n power = {power}")
        stored = encode({"layer": import_file(file).Layer()})
        assert decode(*stored, dict)["layer"].power == power


def test_a_lone_files_key_covers_its_helpers_and_not_its_comments(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def digest(helper, comment):
        Path("beside.py").write_text(helper)
        Path("lone.py").write_text(f"# {comment}\ndef f():\n import json, beside\n{MARGIN}")
        look_again()
        return source_digest(import_file(Path("lone.py").absolute()).__name__)

    assert digest("POWER = 1", "one") == digest("POWER = 1", "two") != digest("POWER = 2", "two")


def test_the_hosts_comments_and_its_calibration_retrain_nothing(run):
    run()
    shutil.copytree(ROOT / "bench", "copy/bench", ignore=shutil.ignore_patterns("__pycache__"))
    for path in Path("copy").rglob("*.py"):
        path.write_text("# A comment.\n" + re.sub(r'"""(?=[A-Z])', '"""Reworded. ', path.read_text()))

    def plan():
        command = [sys.executable, "-m", "bench", "plan", "../small.yaml"]
        return subprocess.run(command, cwd="copy", capture_output=True, text=True, check=True).stdout

    assert "1 cached" in plan()
    shrinkage = Path("copy/bench/calibration/shrinkage.py")
    shrinkage.write_text(shrinkage.read_text() + "\nUNUSED = 1\n")
    assert "1 to score" in plan()
    subprocess.run(
        [sys.executable, "-m", "bench", "run", "../small.yaml", "--out", "../out"], cwd="copy", check=True
    )
    assert json.loads(Path("out/run.json").read_text())["networks_trained"] == 0
    loop = Path("copy/bench/training/objective.py")
    loop.write_text(loop.read_text().replace("_WARM_UP = 0.25", "_WARM_UP = 0.3"))
    assert "1 to fit" in plan()


def test_an_objective_that_draws_from_numpy_and_encloses_a_value_is_cached_rightly(context):
    def after_training(scale):
        class Jittered(Objective):
            def loss(self, run, inputs, y):
                return super().loss(run, inputs, y) * scale * np.random.rand()

        np.random.seed(0)
        ctx = context(epochs=1)
        return ctx.train(ctx.rows[:20], objective=Jittered()).probs(ctx.rows.x[:1])[0, 0], np.random.rand()

    cold, warm, other = after_training(1), after_training(1), after_training(2)
    assert cold == warm != other

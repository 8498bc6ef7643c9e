"""`bench check`: every built-in plugin passes, and each kind of fault is caught."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bench.api import Attack, Defense, NotApplicable, Oracle
from bench.registry import Registry
from bench.suite.entries import Builder
from bench.suite.nodes import Node
from bench.testing import assert_contract, check, world
from helpers import SMALL_DEFENSES

BUILT_IN = [
    (kind, name)
    for kind, by_name in Registry.discover().offers.items()
    for name, (offer, *_) in by_name.items()
    if offer.package == "memberbench"
]
SMALL = SMALL_DEFENSES | {
    "boundary": {"queries": 60},
    "edge-walk": {"queries": 16},
    "timm": {"architecture": "test_resnet"},
    "npz": {"path": "data/cifar10.npz"},
    "table": {"path": "data/table.csv"},
    "image-folder": {"path": "data/images"},
}


def write_data():
    for number in range(4):
        Path(f"data/images/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), number).save(f"data/images/{number % 2}/{number}.png")
    Path("data/table.csv").write_text("size,label\n1,a\n2,b\n")
    for name in ("cifar10", "cifar100", "ch-mnist", "fashion-mnist"):
        np.savez(f"data/{name}.npz", x=np.arange(64).reshape(4, 4, 4), y=[0, 1, 0, 1])
    np.save("data/cifar10-resnet18.a1_in1k-128.npy", np.eye(4, dtype=np.float32))


@pytest.mark.parametrize(("kind", "name"), BUILT_IN)
def test_every_built_in_plugin_keeps_its_contract(kind, name, registry):
    if name in ("adult", "banking77", "location30"):
        pytest.skip("its checksum admits only the real file; test_tables.py serves a stand-in")
    write_data()
    entry = Node(None, name).holding({"use": name} | SMALL.get(name, {}))
    assert_contract(Builder(registry, {}).single(kind, entry))


calls = itertools.count()


class FaultyAttack(Attack):
    fault: str

    def score(self, target, candidates, ctx):
        score = target.probs(candidates.x).max(axis=1)
        match self.fault:
            case "nan":
                return score * np.nan
            case "unseeded":
                return score + next(calls)
            case "undeclared":
                return score + len(ctx.known)
            case "images":
                return score + candidates.x[:, 0, 0, 0]
            case "writes":
                candidates.x[:] = 0
            case "peeks":
                split = world.made_up(images=ctx.spec.is_image)
                return split.is_member(split.candidates)
            case "crashes":
                return {}["key"]
            case "declines":
                raise NotApplicable("never")
        return score


class FaultyDefense(Defense):
    fault: str

    def fit(self, ctx):
        if self.fault == "writes":
            ctx.rows.y[0] += 1
        return {
            "kept": object() if self.fault == "unstorable" else ctx.spare.y[0] if self.fault == "spare" else 0
        }

    def probs(self, state, x):
        return np.tile([0.7, 0.1, 0.1, 0.5 if self.fault == "sum" else 0.1], (len(x), 1))

    def labels(self, state, x):
        return np.full(len(x), self.fault == "labels")


class FaultyOracle(Oracle):
    fault: str

    def fit(self, shards, ctx):
        return {}

    def exclude(self, state, queries):
        confidence = queries.probs.max(axis=2)
        return confidence.argmax(axis=1) if self.fault == "index" else confidence > confidence.mean(axis=0)


@pytest.mark.parametrize(
    ("plugin", "advice"),
    [
        (FaultyAttack(fault="nan"), "NaN"),
        (FaultyAttack(fault="unseeded"), "ctx.rng"),
        (FaultyAttack(fault="undeclared"), 'add "known"'),
        (FaultyAttack(fault="images"), 'add "images"'),
        (FaultyAttack(fault="writes"), "candidates.x"),
        (FaultyAttack(fault="peeks"), "AUC 1.00"),
        (FaultyAttack(fault="crashes"), "test_contracts.py:"),
        (FaultyDefense(fault="sum"), "sum to 1"),
        (FaultyDefense(fault="labels"), "ranks first"),
        (FaultyDefense(fault="writes"), "ctx.rows.y"),
        (FaultyDefense(fault="spare"), 'add "spare"'),
        (FaultyDefense(fault="unstorable"), "kept is a object"),
        (FaultyOracle(fault="index"), "bool mask"),
        (FaultyOracle(fault="batch"), "rest of its batch"),
    ],
    ids=lambda value: getattr(value, "fault", ""),
)
def test_a_fault_breaks_just_its_rule_and_the_advice_names_it(plugin, advice):
    (failed,) = [finding for finding in check(plugin) if finding.status != "ok"]
    assert failed.status == "failed"
    assert advice in failed.advice


def test_an_attack_that_gives_every_record_one_score_is_told_so():
    class Constant(Attack):
        def score(self, target, candidates, ctx):
            return np.zeros(len(candidates))

    assert [bool(check(attack)[0].advice) for attack in (Constant(), FaultyAttack(fault=""))] == [True, False]


def test_a_plugin_that_never_runs_does_not_pass():
    with pytest.raises(AssertionError, match="never"):
        assert_contract(FaultyAttack(fault="declines"))


def test_the_command_exits_by_its_findings(cli, install):
    source = """
        class Short(Attack):
            def score(self, target, candidates, ctx):
                return [1.0]

        @hookimpl
        def bench_attacks():
            return {"short": Short}
    """
    install("short", source)
    assert [cli("check", name).status for name in ("Threshold", "short", "shrot", "npz")] == [0, 1, 2, 2]

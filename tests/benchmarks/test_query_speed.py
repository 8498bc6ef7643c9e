"""Attacks' queries a second, as a share of the rate of the model's bare forward pass."""

import time

import numpy as np
import pytest
import torch

from bench.plugins.attacks.boundary import Boundary
from bench.plugins.attacks.noise import Noise
from bench.plugins.defenses.undefended import Undefended
from bench.plugins.models.small_cnn import SmallCnn
from bench.protocol.attack import Attacker
from bench.protocol.split import Split
from bench.protocol.target import Deployed, MeteredTarget


@pytest.fixture(scope="module")
def deployed(context, cifar_shaped):
    ctx = context(rows=cifar_shaped[:1500], model=SmallCnn(width=32), epochs=3)
    return Deployed(Undefended(), Undefended().fit(ctx), ctx.spec)


def rate_of(work):
    started = time.perf_counter()
    return work() / (time.perf_counter() - started)


def bare_rate(module, x, repeats):
    """On ready tensors, at whichever batch size is fastest."""
    inputs = torch.tensor(x).permute(0, 3, 1, 2) / 255

    def forward(size):
        with torch.inference_mode():
            return sum(len(module(batch)) for _ in range(repeats) for batch in inputs.split(size))

    return max(rate_of(lambda size=size: forward(size)) for size in (32, 64, 128, 256))


def compare(benchmark, say, name, attack, network, x, repeats):
    """Against the module that really answers, and against the same weights with BatchNorm not folded."""
    rates = []

    def in_turn():
        rates.append(
            [rate_of(attack), *(bare_rate(m, x, repeats) for m in (network.frozen, network.module()))]
        )

    benchmark.group = "queries, with bare passes in each call"
    benchmark.pedantic(in_turn, rounds=3)
    own, folded, plain = np.median(rates, axis=0)
    benchmark.extra_info |= {"queries_per_second": own, "share": own / folded}
    say(f"{name}: {own:,.0f} queries/s, {own / folded:.0%} of the bare rate, {own / plain:.0%} if unfolded")


def run_attack(attack, deployed, rows):
    target = MeteredTarget(deployed, attack.needs)
    split = Split.for_fitting(rows, rows[:0], deployed.spec.classes, seed=0)
    ctx = Attacker(np.random.default_rng(0), None, attack.needs, split, None, ())
    return attack.score(target, rows, ctx), target.queries


@pytest.mark.parametrize("name", ["noise", "boundary"])
def test_attack_queries(benchmark, timing, say, deployed, cifar_shaped, name):
    attack = {
        "noise": Noise(copies=100 if timing else 2),
        "boundary": Boundary(queries=300 if timing else 40),
    }[name]
    rows, counts = cifar_shaped[2000 : 3024 if timing else 2016], []

    def run():
        counts.append(run_attack(attack, deployed, rows)[1])
        return counts[-1]

    compare(benchmark, say, name, run, deployed.state["network"], rows.x, 10 if timing else 1)
    assert len(rows) < counts[0] <= len(rows) * attack.queries_per_record()


class Counted(torch.nn.Module):
    """Not a hook, since the Toolbox calls a Sequential layer by layer. It sends some queries in float64."""

    def __init__(self, inner):
        super().__init__()
        self.inner, self.batches = inner, []

    def forward(self, x):
        self.batches.append(len(x))
        return self.inner(x.float())


def test_the_toolbox_at_equal_queries(benchmark, timing, say, deployed, cifar_shaped):
    pytest.importorskip("art", reason="the `benchmarks` extra has the Adversarial Robustness Toolbox")
    from art.attacks.evasion import HopSkipJump
    from art.estimators.classification import PyTorchClassifier

    network, rows = deployed.state["network"], cifar_shaped[2000 : 2040 if timing else 2004]
    rows = rows[network.labels(rows.x) == rows.y]
    module = Counted(network.module())
    batches, distances = module.batches, []
    classifier = PyTorchClassifier(module, None, (3, 32, 32), 10, clip_values=(0, 1), device_type="cpu")
    steps = {"max_iter": 7 if timing else 1, "init_eval": 30}
    toolbox, x = (
        HopSkipJump(classifier, verbose=False, **steps),
        np.float32(rows.x.transpose(0, 3, 1, 2) / 255),
    )

    def run():
        batches.clear()
        np.random.seed(0)
        distances[:] = np.linalg.norm((toolbox.generate(x) - x).reshape(len(x), -1), axis=1)
        return sum(batches)

    compare(
        benchmark, say, "the Toolbox's HopSkipJump", run, network, cifar_shaped.x[:1024], 10 if timing else 1
    )
    each = sum(batches) // len(x)
    ours, queries = run_attack(Boundary(queries=each), deployed, rows)
    say(f"median L2 at {each} queries: boundary {np.median(ours):.2f}, Toolbox {np.median(distances):.2f}")
    assert 0 < queries <= sum(batches)

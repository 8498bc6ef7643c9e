"""Each attack against a control that it must catch, and one on which it must stay at chance."""

import math
import statistics
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from bench import metrics
from bench.api import Data, Defense, NotApplicable, Samples, TokenAttack
from bench.api.sizes import SplitSizes
from bench.plugins.defenses.miashield import MiaShield
from bench.plugins.defenses.undefended import Undefended
from bench.plugins.oracles.ase import ApproximateSignature
from bench.plugins.oracles.ese import ExactSignature
from bench.protocol.attack import run_attack
from bench.protocol.drawing import draw
from bench.protocol.pool import Pool
from bench.protocol.subject import TrainedReference
from bench.protocol.target import Deployed

ATTACKS = ["threshold", "logistic", "mlp-attack", "gap", "rotation", "translation", "noise", "retouch"]
ATTACKS += ["entropy", "shadow", "lira", "rmia", "boundary", "calibrated", "quantile", "gradient-norm"]
ATTACKS += ["calibrated-labels", "bands"]
ADAPTIVE = ["nudge", "mirror", "edge-walk"]
SMALL = {"boundary": {"queries": 120}, "edge-walk": {"queries": 61}}


@pytest.fixture(scope="module")
def split(fashion):
    # With half of the labels wrong, a network can only fit its rows by memorising them.
    rng = np.random.default_rng(0)
    y = np.where(rng.random(4000) < 0.5, rng.integers(10, size=4000), fashion.y[4000:])
    sizes = SplitSizes(train=600, calibration=0, known=250, candidates=350)
    return draw(Pool.of(Data(Samples(fashion.x[4000:], y))), sizes, seed=0)


@pytest.fixture(scope="module")
def memoriser(split, context):
    return Deployed(
        Undefended(),
        Undefended().fit(context(rows=split.records.samples(split.train), epochs=30)),
        split.records.spec,
    )


@pytest.fixture(scope="module")
def stranger(split, context):
    """As good at the task, but trained on other rows."""
    return Deployed(Undefended(), Undefended().fit(context()), split.records.spec)


@pytest.fixture(scope="module")
def references(split, context):
    worlds = [split.reference(0, index) for index in range(4)]
    states = [
        Undefended().fit(context(rows=world.records.samples(world.train), epochs=30)) for world in worlds
    ]
    return [
        (Deployed(Undefended(), state, split.records.spec), world)
        for state, world in zip(states, worlds, strict=True)
    ]


@pytest.fixture
def attack(registry, split, request, context):
    def call(name, deployed, split=split, budget=None, **parameters):
        plugin = registry.create("attack", {"use": name} | SMALL.get(name, {}) | parameters)
        reruns = request.getfixturevalue("references") if "references" in plugin.required() else ()
        trained = [
            TrainedReference(model, world.train, index // 2) for index, (model, world) in enumerate(reruns)
        ]
        scores = run_attack(plugin, deployed, split, trained, budget=budget, own_training=context())
        records = len(split.candidates) + len(split.known) * ("known" in plugin.required())
        records += len(split.spare) * ("spare" in plugin.required())
        assert scores.queries <= plugin.queries_per_record() * records
        return scores

    return call


def auc(scores):
    return metrics.Roc.of(scores.score, scores.member).auc


def test_no_built_in_attack_is_left_out(registry):
    assert {
        name
        for name, (offer, *_) in registry.offers["attack"].items()
        if offer.package == "memberbench"
        and not issubclass(registry.load("attack", name), TokenAttack)  # tested on language models
    } == {*ATTACKS, *ADAPTIVE, "unknown-value"}  # the last is tested on audited encoders


@pytest.mark.parametrize("name", ATTACKS)
def test_it_catches_a_memoriser(name, attack, memoriser):
    assert auc(attack(name, memoriser)) > 0.75


@pytest.mark.parametrize("name", ATTACKS + ADAPTIVE)
def test_it_stays_at_chance_on_a_model_of_other_data(name, attack, stranger):
    assert abs(auc(attack(name, stranger)) - 0.5) < metrics.chance_auc(350, len(ATTACKS + ADAPTIVE))


# `shadow` trains on the candidates in their order, and on a plain network `nudge` scores only rounding.
@pytest.mark.parametrize("name", [name for name in ATTACKS + ADAPTIVE if name not in ("shadow", "nudge")])
def test_each_record_keeps_its_score_when_the_order_is_reversed(name, attack, memoriser, split):
    forward, backward = (
        attack(name, memoriser, replace(split, candidates=split.candidates[:10][::step])) for step in (1, -1)
    )
    assert np.array_equal(forward.record, backward.record[::-1])
    np.testing.assert_allclose(forward.score, backward.score[::-1], atol=1e-4)


class Brittle(Defense):
    """Right on every record as it is. Once it is changed, right only on members."""

    def fit(self, ctx):
        return {}

    def probs(self, state, x):
        split = state["split"]
        rows, queries = (
            values.reshape(len(values), -1).astype(np.float64) for values in (split.records.x, x)
        )
        distance = (queries**2).sum(axis=1)[:, None] - 2 * queries @ rows.T + (rows**2).sum(axis=1)
        nearest = distance.argmin(axis=1)
        right = (distance.min(axis=1) == 0) | split.is_member(nearest)
        return np.eye(10)[(split.records.y[nearest] + ~right) % 10]


@pytest.mark.parametrize("name", ["rotation", "translation", "noise"])
def test_changed_queries_find_what_the_gap_attack_cannot(name, attack, split):
    brittle = Deployed(Brittle(), {"split": split}, split.records.spec)
    assert auc(attack("gap", brittle)) == 0.5
    assert auc(attack(name, brittle)) > 0.8


def test_the_gap_attacks_auc_is_half_the_gap_above_chance(attack, memoriser, split):
    rows, member = split.records.samples(split.candidates), split.is_member(split.candidates)
    right = memoriser.labels(rows.x) == rows.y
    assert auc(attack("gap", memoriser)) == pytest.approx(
        0.5 + (right[member].mean() - right[~member].mean()) / 2
    )


def test_a_subset_is_balanced_and_the_same_for_every_attack(attack, memoriser):
    first, second = (attack(name, memoriser, subset=40) for name in ("gap", "threshold"))
    assert np.bincount(first.member).tolist() == [40, 40]
    assert np.array_equal(first.record, second.record)


@pytest.mark.parametrize(
    ("name", "oracle", "parameters", "least"),
    [
        ("nudge", ExactSignature(), {}, 0.99),
        ("nudge", ExactSignature(), {"answers": "labels"}, 0.6),
        ("mirror", ExactSignature(), {}, 0.7),
        ("edge-walk", ApproximateSignature(radius=4), {}, 0.8),
    ],
)
def test_adaptive_attacks_break_exclusion_that_stops_the_threshold_attack(
    name, oracle, parameters, least, attack, split, context
):
    shield = MiaShield(
        oracle=oracle,
        shards=3,
        training={"epochs": 80, "augment": {"flip": True, "shift": 0, "rotation": 0, "zoom": 0}},
    )
    deployed = Deployed(
        shield, shield.fit(context(shield, rows=split.records.samples(split.train))), split.records.spec
    )
    assert abs(auc(attack("threshold", deployed)) - 0.5) < metrics.chance_auc(350, 2)
    assert auc(attack(name, deployed, **parameters)) > least


def plain_likelihoods(deployed, references, rows):
    """For each record: the target's probability of its class, and the references' with and without it."""
    for row in rows:
        world = references[0][1]
        ask = lambda model, row=row, world=world: model.probs(world.records.x[[row]])[0]  # noqa: E731
        inside = [ask(model) for model, other in references if row in other.train]
        outside = [ask(model) for model, other in references if row not in other.train]
        yield world.records.y[row], ask(deployed), inside, outside


@pytest.mark.parametrize("variance", ["pooled", "per-record"])
@pytest.mark.parametrize("mode", ["online", "offline"])
def test_lira_equals_a_plain_calculation(mode, variance, attack, memoriser, references, split):
    def phi(probs, y):
        return math.log(probs[y]) - math.log(math.fsum(np.delete(probs, y)))

    records = [
        (phi(own, y), [phi(p, y) for p in inside], [phi(p, y) for p in outside])
        for y, own, inside, outside in plain_likelihoods(
            memoriser, references, split.balanced(split.candidates, 15)
        )
    ]
    expected = []
    for record in records:
        pool = records if variance == "pooled" else [record]
        member, other = (
            stats.norm(
                statistics.mean(record[side]),
                math.sqrt(statistics.mean(statistics.variance(r[side]) for r in pool)),
            )
            for side in (1, 2)
        )
        online = member.logpdf(record[0]) - other.logpdf(record[0])
        expected.append(online if mode == "online" else (record[0] - other.mean()) / other.std())
    found = attack("lira", memoriser, subset=15, mode=mode, variance=variance, mirrored=False)
    np.testing.assert_allclose(found.score, expected, rtol=5e-3, atol=1e-3)


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_rmia_equals_a_plain_calculation(mode, attack, memoriser, references, split):
    def ratio(y, own, inside, outside):
        without = statistics.mean(p[y] for p in outside)
        within = statistics.mean(p[y] for p in inside) if inside and mode == "online" else 0.3 * without + 0.7
        return own[y] / ((within + without) / 2)

    known, candidates = (split.balanced(part, 20) for part in (split.known, split.candidates))
    population = [ratio(*z) for z in plain_likelihoods(memoriser, references, known[~split.is_member(known)])]
    expected = [
        sum(ratio(*x) / z > 1.1 for z in population) / 20
        for x in plain_likelihoods(memoriser, references, candidates)
    ]
    found = attack("rmia", memoriser, subset=20, mode=mode, gamma=1.1 if mode == "offline" else 1).score
    if mode == "online":  # the same order, with no population
        assert (np.diff(np.array(expected)[np.argsort(found)]) >= 0).all()
    else:
        assert np.floor(found * 20 + 1e-9) / 20 == pytest.approx(expected)
    assert len(set(found)) == len(found) > len(set(expected))  # the ratio breaks the ties


class Ruled(Defense):
    """Labels by a given function."""

    def fit(self, ctx):
        return {}

    def probs(self, state, x):
        return np.eye(10)[state["rule"](x)]


def test_boundary_finds_the_distance_to_a_known_plane(attack):
    x = np.random.default_rng(0).integers(60, 196, size=(80, 8, 8, 1), dtype=np.uint8)
    normal = np.kron(np.random.default_rng(1).normal(size=(4, 4)), np.ones((2, 2))).ravel()

    def margin(x):
        return (x.reshape(len(x), -1) - 128.0) @ normal / np.linalg.norm(normal)

    y = (margin(x) > 0).astype(int)
    split = draw(Pool.of(Data(Samples(x, y))), SplitSizes(), seed=0)
    split = replace(split, records=replace(split.records, spec=replace(split.records.spec, classes=10)))
    plane = Deployed(Ruled(), {"rule": lambda x: (margin(x) > 0).astype(int)}, split.records.spec)
    found, true = (
        attack("boundary", plane, split, queries=1500).score * 255,
        abs(margin(split.records.x[split.candidates])),
    )
    assert (found >= true).all()
    assert np.median(found / true) < 1.15


@pytest.mark.parametrize("kind", ["constant", "noisy"])
def test_boundary_ends_within_budget_on_awkward_models(kind, attack, split):
    rng = np.random.default_rng(0)
    rule = {"constant": lambda x: np.zeros(len(x), int), "noisy": lambda x: rng.integers(10, size=len(x))}[
        kind
    ]
    scores = attack("boundary", Deployed(Ruled(), {"rule": rule}, split.records.spec), budget=60)
    assert scores.queries <= 60 * len(scores.score)
    if kind == "constant":
        assert np.array_equal(scores.score == 0, split.records.y[split.candidates] != 0)


def test_an_attack_past_the_budget_is_stopped_and_one_that_can_adapts(attack, stranger):
    with pytest.raises(NotApplicable, match="budget of 15"):
        attack("noise", stranger, budget=15)
    assert attack("edge-walk", stranger, budget=20, subset=10).queries == 16 * 40

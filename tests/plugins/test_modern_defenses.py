"""The distilled defense, SELENA, RelaxLoss and HAMP against their invariants."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import roc_auc_score
from torch.nn.functional import cross_entropy

from bench.api import Recipe, Samples, Spec
from bench.plugins.defenses._duplicates import near_duplicates
from bench.plugins.defenses.distilled import Distilled, FollowTeachers
from bench.plugins.defenses.hamp import Hamp, RewardEntropy, soft_labels
from bench.plugins.defenses.relaxloss import RelaxedLoss, RelaxLoss
from bench.plugins.defenses.selena import Selena
from bench.plugins.defenses.subsample import Subsample
from bench.plugins.defenses.undefended import Undefended
from bench.plugins.models.small_cnn import SmallCnn
from bench.training import Objective, loop
from bench.training.hardware import Hardware
from helpers import contents, spy_on_training

PLAIN = {"epochs": 20, "batch_size": 64, "augment": "none"}


@pytest.fixture(scope="module")
def noisy(fashion):
    """A third of the labels are random, so plain training memorises."""
    rng = np.random.default_rng(0)
    return Samples(
        fashion.x[:1200], np.where(rng.random(1200) < 1 / 3, rng.integers(10, size=1200), fashion.y[:1200])
    )


@pytest.mark.parametrize(
    ("defense", "least", "most"),
    [
        (Undefended(), 0.7, 1),
        (Distilled(training=PLAIN), 0.45, 0.56),
        (Selena(models=4, withheld=2), 0.45, 0.56),
        (RelaxLoss(alpha=1.6), 0.45, 0.62),
        (Hamp(), 0.45, 0.7),
    ],
    ids=["none", "distilled", "selena", "relaxloss", "hamp"],
)
def test_each_learns_the_task_and_leaks_less_than_plain_training(
    defense, least, most, context, noisy, fashion
):
    state = defense.fit(context(defense, rows=noisy[:600]))
    confidence = defense.probs(state, noisy.x)[np.arange(1200), noisy.y]
    assert least < roc_auc_score(np.arange(1200) < 600, confidence) < most
    assert (defense.labels(state, fashion.x[2000:2500]) == fashion.y[2000:2500]).mean() > 0.5


@pytest.mark.parametrize("table", [False, True], ids=["images", "table"])
def test_no_teacher_saw_a_record_that_it_labels_or_a_copy_of_it(table, context, fashion):
    originals = fashion[:120]
    brighter = np.minimum(originals.x[40:80], 251) + 4
    rows = (
        originals
        + Samples(originals.x[:40], (originals.y[:40] + 1) % 10)
        + Samples(brighter, originals.y[:40])
    )
    picture = np.r_[:120, :40, 40:80]
    if table:
        rows = Samples(rows.x[:160].reshape(160, -1).astype(np.float32), rows.y[:160])
        picture = picture[:160]
    picture_of = {x.tobytes(): number for x, number in zip(rows.x, picture, strict=True)}
    ctx = context(rows=rows)
    calls = {}
    ctx.train_each = lambda parts, **options: calls.update(options, **parts) or list(parts)
    Distilled(shards=4, temperature=0.5).fit(ctx)

    assert calls["objective"].temperature == 0.5
    student = calls["student"]
    assert len(student) == len(contents(student.x)) == len(contents(rows.x))
    for index, teacher in enumerate(calls["teachers"]):
        labelled, seen = (
            {picture_of[x] for x in contents(part.x)}
            for part in (student[student.y == index], calls[teacher])
        )
        assert not labelled & seen
        assert len(labelled | seen) > 110


@pytest.mark.parametrize("temperature", [1, 0.001], ids=["soft", "hard"])
def test_each_view_is_labelled_by_its_own_teacher_alone(temperature):
    torch.manual_seed(0)
    views = torch.randn(12, 5)
    logits = torch.randn(12, 5)
    shard = torch.arange(12) % 3
    teachers = [lambda x, turn=turn: x.roll(turn, dims=1) for turn in range(3)]
    run = SimpleNamespace(teachers=teachers, hardware=Hardware(), logits=lambda _: logits)
    answers = torch.stack([view.roll(int(turn)) for view, turn in zip(views, shard, strict=True)])
    expected = cross_entropy(logits, answers.softmax(dim=1) if temperature == 1 else answers.argmax(dim=1))
    torch.testing.assert_close(FollowTeachers(temperature=temperature).loss(run, views, shard), expected)


def test_a_students_cache_entry_depends_on_its_teachers(context, fashion):
    ctx = context(rows=fashion[:40], epochs=1)
    rows = Samples(ctx.rows.x, np.zeros(40, dtype=int))
    teachers = [ctx.train(ctx.rows, name=name) for name in "aba"]
    one, other, again = (
        ctx.train(rows, objective=FollowTeachers(), teachers=[teacher]).logits(rows.x) for teacher in teachers
    )
    assert np.array_equal(one, again)
    assert not np.array_equal(one, other)


def test_near_duplicates_are_retouched_copies_and_not_look_alikes(fashion):
    x = np.concatenate([fashion.x[:300], fashion.x[:20] // 2])
    pairs = set(zip(*(side.tolist() for side in near_duplicates(x)), strict=True))
    planted = {pair for row in range(20) for pair in ((row, 300 + row), (300 + row, row))}
    assert planted <= pairs
    assert len(pairs - planted) < 10


def test_selena_labels_a_record_by_the_mean_of_the_models_that_never_saw_it(context, fashion):
    selena = Selena(models=5, withheld=2)
    ctx = context(selena, rows=fashion[:100], epochs=2)
    seen = spy_on_training(ctx)
    assert list(selena.fit(ctx)) == ["network"]
    student = seen.pop("student")
    parts = dict(seen)
    answers = np.array([network.probs(student.x) for network in ctx.train_each(parts)])
    unseen = np.array([[x.tobytes() not in contents(part.x) for x in student.x] for part in parts.values()])
    assert (unseen.sum(axis=0) == 2).all()
    np.testing.assert_allclose(student.y, answers.mean(axis=0, where=unseen[..., None]), atol=1e-5)


def test_relaxloss_at_zero_is_plain_training(fashion):
    def trained(objective):
        arguments = (
            Spec((28, 28, 1), 10),
            fashion[:100],
            fashion[:0],
            Recipe(epochs=2),
            objective,
            Hardware(),
        )
        return loop.train(SmallCnn(width=4), *arguments, seed=0).logits(fashion.x[:20])

    assert np.array_equal(trained(RelaxedLoss(alpha=0)), trained(Objective()))
    assert not np.array_equal(trained(RelaxedLoss(alpha=3)), trained(Objective()))


@pytest.mark.parametrize("alpha", [0.6, 1.2])
def test_relaxloss_holds_the_training_loss_near_alpha(alpha, context):
    ctx = context()
    network = RelaxLoss(alpha=alpha).fit(ctx)["network"]
    loss = -np.log(network.probs(ctx.rows.x)[np.arange(600), ctx.rows.y]).mean()
    assert loss == pytest.approx(alpha, abs=0.2)


def test_relaxloss_flattens_only_the_misclassified_rows():
    probs = torch.tensor([[0.7, 0.2, 0.1], [0.2, 0.7, 0.1]])
    run = SimpleNamespace(epoch=1, logits=lambda inputs: inputs)
    loss = RelaxedLoss(alpha=5).loss(run, probs.log(), torch.tensor([0, 0]))
    flattening = -(0.2 * math.log(0.2) + 0.4 * math.log(0.7) + 0.4 * math.log(0.1))
    assert float(loss) == pytest.approx((flattening + math.log(0.7) + math.log(0.2)) / 2, abs=1e-6)


@pytest.mark.parametrize(("classes", "gamma"), [(2, 0.3), (10, 0.95), (100, 0.5), (10, 0)])
def test_hamps_labels_have_the_entropy_asked_for(classes, gamma):
    labels = soft_labels(classes, gamma)
    assert stats.entropy(labels, axis=1) == pytest.approx(gamma * math.log(classes), abs=1e-8)
    assert labels.sum(axis=1) == pytest.approx(1)
    assert list(labels.argmax(axis=1)) == list(range(classes))


def test_hamps_loss_is_the_divergence_less_the_entropy():
    probs = np.array([[0.7, 0.2, 0.1]])
    label = soft_labels(3, 0.5)[:1]
    run = SimpleNamespace(logits=torch.log)
    loss = RewardEntropy(alpha=0.1).loss(run, torch.tensor(probs), torch.tensor(label))
    assert float(loss) == pytest.approx(stats.entropy(label[0], probs[0]) - 0.1 * stats.entropy(probs[0]))


def test_hamp_releases_the_order_of_an_answer_and_not_its_values(context, fashion):
    state = Hamp().fit(context(Hamp()))
    x = fashion.x[300:900]
    released = Hamp().probs(state, x)
    plain = state["network"].probs(x)
    assert np.array_equal(released.argsort(axis=1), plain.argsort(axis=1))
    assert abs(stats.spearmanr(released.max(axis=1), plain.max(axis=1)).statistic) < 0.15
    np.testing.assert_allclose(Hamp().probs(state, x[::-1])[::-1], released, atol=1e-5)


def test_subsample_trains_on_whole_persons_that_the_seed_draws(context, fashion):
    rows = replace(fashion[:300], unit=np.arange(300) // 3)
    drawn = []
    for seed in (0, 1):
        ctx = context(rows=rows, seed=seed, epochs=1)
        train = ctx.train
        ctx.train = lambda given, train=train: drawn.append(given.unit) or train(given)
        Subsample(share=0.2).fit(ctx)
    for unit in drawn:
        assert list(np.unique(unit, return_counts=True)[1]) == [3] * 20
    assert set(drawn[0]) != set(drawn[1])

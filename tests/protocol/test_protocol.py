import itertools

import numpy as np
import pytest

from bench.api import Attack, Data, Defense, InputError, Samples, Spec
from bench.api.sizes import Canaries, SplitSizes
from bench.protocol.attack import run_attack
from bench.protocol.drawing import Planted, canary_sizes, draw, plant, resolve_sizes
from bench.protocol.pool import Pool
from bench.protocol.target import ContractError, Deployed, MeteredTarget


def numbered(count, start=0):
    return Samples(np.arange(start, start + count, dtype=np.float32)[:, None], np.arange(count) % 4)


def test_the_embedded_sample_gets_the_quick_sizes(fashion):
    sizes = resolve_sizes(SplitSizes(), Pool.of(Data(fashion)))
    assert list(sizes.values()) == [3000, 750, 2000, 750, 750, 1500]


def test_parts_overlap_neither_by_index_nor_by_content():
    split = draw(Pool.of(Data(numbered(320) + numbered(200))), SplitSizes(), seed=0)
    assert (len(np.unique(split.records.x)), len(split.records.x)) == (320, 520)
    inside = split.is_member(np.arange(520))
    assert not set(split.records.x[inside, 0]) & set(split.records.x[~inside, 0])
    for first, second in itertools.combinations(
        [split.calibration, split.spare, split.known, split.candidates], 2
    ):
        assert not set(first) & set(second)
    assert split.is_member(split.calibration).all()
    assert not split.is_member(split.spare).any()
    assert split.is_member(split.known).mean() == split.is_member(split.candidates).mean() == 0.5


def test_order_and_origin_say_nothing_about_membership():
    split = draw(Pool.of(Data(numbered(6000), numbered(2000, 6000))), SplitSizes(), seed=0)
    member = split.is_member(split.candidates)
    for clue in (np.arange(len(member)), split.records.number[split.candidates]):
        assert abs(np.corrcoef(clue, member)[0, 1]) < 0.06


def test_the_official_boundary_is_kept_and_a_repeat_across_it_is_no_non_member():
    split = draw(Pool.of(Data(numbered(500), numbered(110, 490))), SplitSizes(boundary="official"), seed=0)
    assert sorted(split.records.x[split.train, 0]) == list(range(500))
    assert (split.records.x[~split.is_member(np.arange(len(split.records.x)))] >= 500).all()


def test_tuning_sees_the_same_training_set_and_no_evaluated_row():
    pool = Pool.of(Data(numbered(800)))
    real, tuning = (draw(pool, SplitSizes(evaluate=rows), seed=0) for rows in ("candidates", "validation"))
    assert np.array_equal(real.train, tuning.train)
    assert not set(tuning.measured) & set(real.measured)
    assert not set(tuning.candidates) & set(real.spare)


@pytest.mark.parametrize("sizes", [{"train": 900}, {"train": 100, "candidates": 101}, {"spare": 800}])
def test_sizes_that_cannot_be_filled_are_refused(sizes):
    with pytest.raises(InputError, match="split"):
        resolve_sizes(SplitSizes(**sizes), Pool.of(Data(numbered(800))))


@pytest.mark.parametrize("seed", [0, 1])
def test_each_candidate_is_in_half_of_the_references(seed):
    split = draw(Pool.of(Data(numbered(800))), SplitSizes(), seed)
    worlds = [split.reference(seed, index) for index in range(6)]
    inside = np.array([world.is_member(split.candidates) for world in worlds])
    assert (inside.sum(axis=0) == 3).all()
    assert len(np.unique(inside, axis=0)) == 6
    assert {len(world.train) for world in worlds} == {len(split.train)}


class Echo(Defense):
    def fit(self, ctx):
        return {}

    def probs(self, state, x):
        state["seen"] = x.copy()
        x[:] = 0
        return np.full((len(x), 4), 0.25)


def test_the_target_rounds_clips_counts_and_copies():
    state = {}
    target = MeteredTarget(Deployed(Echo(), state, Spec((1, 4, 1), 4)), {"probs"})
    target.probs(np.array([-3, 0.4, 7.6, 300]).reshape(1, 1, 4, 1))
    assert state["seen"].dtype == np.uint8
    assert state["seen"].ravel().tolist() == [0, 0, 8, 255]
    target.labels(ones := np.ones((5, 1, 4, 1), np.uint8))
    assert ones.all()
    assert target.queries == 6


@pytest.mark.parametrize("need", ["probs", "signal", "known", "references", "spare"])
def test_an_undeclared_need_is_refused(need):
    class Greedy(Attack):
        needs = {"labels"}

        def score(self, target, candidates, ctx):
            if need == "signal":
                return target.signal(candidates)
            return target.probs(candidates.x) if need == "probs" else getattr(ctx, need)

    split = draw(Pool.of(Data(numbered(80))), SplitSizes(), seed=0)
    with pytest.raises(ContractError, match=f'add "{need}"'):
        run_attack(Greedy(), Deployed(Echo(), {}, split.records.spec), split)


@pytest.mark.parametrize("kind", ["mislabelled", "duplicate"])
def test_canary_members_and_non_members_are_made_alike(kind):
    pool = Pool.of(Data(numbered(800)))
    sizes = canary_sizes(Canaries(kind=kind, count=30), resolve_sizes(SplitSizes(), pool))
    split = plant(draw(pool, SplitSizes(), seed=0), sizes, seed=0)
    wrong = split.records.y != pool.records.y[split.records.number]
    assert set(np.flatnonzero(wrong)) == {*split.canaries, *split.known_canaries}
    assert not wrong[np.r_[split.measured, split.candidates, split.known]].any()
    assert np.bincount(split.is_member(split.canaries)).tolist() == [30, 30]
    assert np.bincount(split.is_member(split.known_canaries)).tolist() == [15, 15]

    worlds = [split.reference(0, index) for index in range(4)]
    assert (sum(world.is_member(split.canaries) for world in worlds) == 2).all()
    for world in (split, *worlds):
        rightly_labelled = world.records.x[world.train[~wrong[world.train]], 0]
        assert set(np.isin(split.records.x[split.canaries, 0], rightly_labelled)) == {kind == "duplicate"}


@pytest.mark.parametrize("cut", ["subset", "canaries", "beside canaries"])
def test_the_order_of_a_part_that_was_cut_says_nothing_about_membership(cut):
    pool, alarms = Pool.of(Data(numbered(800))), 0
    for seed in range(200):
        split = draw(pool, SplitSizes(), seed)
        planted = plant(split, Planted(("mislabelled",), candidates=100, known=10), seed)
        part = {"canaries": planted.canaries, "beside canaries": planted.candidates}.get(cut)
        member = split.is_member(split.balanced(split.candidates, 50) if part is None else part)
        alarms += member[:4].sum() in (0, 4)
        alarms += member[-4:].sum() in (0, 4)
    assert alarms < 70  # one end in eight is all of one side by chance: 50


def test_tuning_scores_no_row_that_a_defense_was_calibrated_on():
    pool = Pool.of(Data(numbered(800)))
    real, tuning = (draw(pool, SplitSizes(evaluate=rows), seed=0) for rows in ("candidates", "validation"))
    assert len(tuning.calibration) == len(real.calibration)
    assert tuning.is_member(tuning.calibration).all()
    assert not set(tuning.calibration) & {*tuning.candidates, *tuning.known}


def test_an_attack_that_declares_spare_gets_non_members_that_are_not_scored():
    class Population(Attack):
        needs = {"spare"}

        def score(self, target, candidates, ctx):
            seen.extend(ctx.spare.x[:, 0])
            return candidates.y

    seen, split = [], draw(Pool.of(Data(numbered(80))), SplitSizes(), seed=0)
    run_attack(Population(), Deployed(Echo(), {}, split.records.spec), split)
    assert len(seen) == 20
    assert not set(seen) & set(split.records.x[np.r_[split.train, split.candidates], 0])


def test_a_row_that_many_have_joins_nobody_and_leaves_a_person_entered_twice_joined():
    rows, person = numbered(900), np.arange(900) // 3
    rows.x[1:150:3] = rows.x[1]  # a stock row of the first fifty persons
    rows.x[3] = rows.x[0]  # the second person is the first again
    rows.x[302:360:3] = rows.x[303:361:3]  # a chain through twenty-one strangers
    unit = Pool.of(Data(rows, persons=person)).records.unit
    assert np.array_equal(unit, 3 * np.where(person == 1, 0, person))


def test_a_persons_rows_move_together_in_the_split_and_in_every_reference():
    rows, person = numbered(900), np.arange(900) // 3
    rows.x[3] = rows.x[0]  # which joins the first two persons
    split = draw(Pool.of(Data(rows, persons=person)), SplitSizes(), seed=0)
    owner = person[split.records.number].clip(1)
    assert len(set(owner[split.candidates])) == len(split.candidates)
    assert len(split.train) >= 3 * 112
    for world in (split, split.reference(0, 0), split.reference(0, 1)):
        inside = world.is_member(np.arange(len(split.records.x)))
        assert not set(owner[inside]) & set(owner[~inside])


def test_the_unit_travels_with_the_rows_and_does_not_tell_their_side():
    person = np.arange(3000) // 3
    data = Data(numbered(1800), numbered(1200, 1800), persons=person, groups={"half": person % 2})
    split = draw(Pool.of(data), SplitSizes(boundary="official", train=300), seed=0)
    rows, owner = split.records.samples(split.train), person[split.records.number[split.train]]
    assert np.array_equal(rows.unit[:, None] == rows.unit, owner[:, None] == owner)
    assert np.array_equal(rows.groups[:, 0], owner % 2)
    assert np.array_equal((rows[:5] + rows[5:]).unit, rows.unit)
    assert len(set((rows + numbered(7)).unit)) == 300 + 7
    scored = split.records.samples(split.candidates)
    assert abs(np.corrcoef(scored.unit, split.is_member(split.candidates))[0, 1]) < 0.2


def test_the_signal_is_the_true_classes_log_odds():
    class Fixed(Echo):
        def probs(self, state, x):
            return np.tile([0.5, 0.3, 0.2, 0], (len(x), 1))

    signal = Deployed(Fixed(), {}, Spec((1,), 4)).signal(numbered(4))
    np.testing.assert_allclose(signal[:3], np.log([1, 3 / 7, 1 / 4]), atol=1e-12)
    assert -np.inf < signal[3] < -100

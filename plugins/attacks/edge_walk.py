import itertools

import numpy as np
from pydantic import Field

from bench.api import Array, AttackContext, NotApplicable, Samples, Target
from bench.plugins.attacks._learned import LearnedAttack
from bench.plugins.attacks._paths import Path, reversing_faint_waves, side_by_side, towards_mirror
from bench.plugins.attacks._signals import log, log_odds, true_class

_STEPS, _HALVINGS = 10, 5
_PER_WALK = _STEPS + _HALVINGS
_WALKS_AT_ONCE = 2048
_TINY = 1e-9


class EdgeWalk(LearnedAttack):
    """Walk away from the record, and find the jump in the answer where an oracle lets go of it."""

    needs = {"probs", "known", "images"}
    adaptive = True

    queries: int = Field(default=256, ge=1 + _PER_WALK)
    """For each record, or the suite's budget if that is less. A walk takes 15."""

    def features(self, target: Target, rows: Samples, ctx: AttackContext) -> Array:
        walks = (min(self.queries, ctx.budget or self.queries) - 1) // _PER_WALK
        if not walks:
            raise NotApplicable(
                f"one walk takes {1 + _PER_WALK} queries a record, and the budget is {ctx.budget}"
            )
        seed, size = int(ctx.rng.integers(2**63)), max(1, _WALKS_AT_ONCE // walks)
        batches = (rows[start : start + size] for start in range(0, len(rows), size))
        return np.concatenate(
            [_survey(target, batch, walks, np.random.default_rng(seed)) for batch in batches]
        )

    def learn(self, known: Array, member: Array, unknown: Array, rng: np.random.Generator) -> Array:
        from sklearn.ensemble import ExtraTreesClassifier

        forest = ExtraTreesClassifier(
            200, min_samples_leaf=3, max_features=0.3, random_state=int(rng.integers(2**31))
        )
        return np.asarray(forest.fit(known, member).predict_proba(unknown)[:, 1])

    def queries_per_record(self) -> int:
        return self.queries


def _survey(target: Target, rows: Samples, walks: int, rng: np.random.Generator) -> Array:
    """A member's walks all end one exclusion: like jumps, at like distances, as the same model returns."""
    probs = target.probs(rows.x)
    start, columns = log(probs), [log_odds(probs, rows.y)[:, None]]
    mirrored = walks >= 4  # one walk that assumes nothing about the hash
    kinds = [towards_mirror] * mirrored + [reversing_faint_waves] * (walks - mirrored)
    # All in the same few queries, since some defenses are slow to answer a small batch.
    path = side_by_side([kind(rows.x, rng) for kind in kinds])
    found = _walk(target, path, np.tile(start, (walks, 1)), np.tile(rows.y, walks))
    signals, jumps = (values.reshape(walks, len(rows), -1) for values in found)
    columns += [signals[0]] * mirrored
    signals, jumps = signals[mirrored:], jumps[mirrored:]
    directions = jumps / (np.linalg.norm(jumps, axis=2, keepdims=True) + _TINY)
    agreement = np.linalg.norm(directions.mean(axis=0), axis=1, keepdims=True)
    quantiles = np.quantile(signals, [0, 0.25, 0.5, 0.75, 1], axis=0)
    return np.hstack([*columns, agreement, *quantiles, signals.mean(axis=0), signals.std(axis=0)])


def _walk(target: Target, path: Path, start: Array, y: Array) -> tuple[Array, Array]:
    """What the sharpest change along a path looks like, and that change in log-probabilities."""
    rows = np.arange(len(y))
    positions = np.linspace(0, 1, _STEPS + 1)
    images = np.array([path(np.full(len(y), at)) for at in positions])
    asked = target.probs(images[1:].reshape(-1, *images.shape[2:]))
    answers = np.array([start, *log(asked).reshape(_STEPS, len(y), -1)])
    sizes = _size(np.diff(answers, axis=0))
    # For each step's length in pixels, or a long smooth step would be taken for the jump.
    moves = (np.subtract(*pair, dtype=np.float32).reshape(len(y), -1) for pair in itertools.pairwise(images))
    lengths = np.sqrt([np.vecdot(move, move) for move in moves])
    step = (sizes / (lengths + 1)).argmax(axis=0)
    near, far, before, after = (
        positions[step],
        positions[step + 1],
        answers[step, rows],
        answers[step + 1, rows],
    )

    # A smooth change halves with its interval. A jump stays whole.
    for _ in range(_HALVINGS):
        middle = (near + far) / 2
        answer = log(target.probs(path(middle)))
        early = _size(answer - before) >= _size(after - answer)
        near, far = np.where(early, near, middle), np.where(early, middle, far)
        before, after = np.where(early[:, None], before, answer), np.where(early[:, None], answer, after)

    jump = after - before
    size = _size(jump)
    signals = [
        near,
        np.log(size),
        np.log(size / np.median(sizes, axis=0)),
        size / sizes.max(axis=0),
        # A model that joins a mean can raise a class without limit, but lower one only by its share.
        jump.min(axis=1).clip(-2, 2),
        jump.max(axis=1).clip(-2, 2),
        true_class(jump, y).clip(-2, 2),
        true_class(np.exp(after) - np.exp(before), y),
    ]
    return np.column_stack(signals), jump


def _size(change: Array) -> Array:
    return np.asarray(np.abs(change).sum(axis=-1) + _TINY)

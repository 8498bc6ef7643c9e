import math

import numpy as np
from pydantic import Field

from bench.api import Array, Attack, AttackContext, NotApplicable, Samples, Target
from bench.plugins._papers import LABEL_ONLY
from bench.plugins.attacks._table_search import distances_in_a_table

_RANDOM_STARTS, _BISECTIONS, _HALVINGS, _FIRST_PROBES = 4, 8, 4, 30
_LEAST_QUERIES = 1 + _RANDOM_STARTS + _BISECTIONS
_ROWS_AT_ONCE = 512


class Boundary(Attack):
    """Members lie further from the decision boundary. HopSkipJump measures how far, from labels alone."""

    needs = {"labels"}
    paper = LABEL_ONLY

    queries: int = Field(default=2500, ge=_LEAST_QUERIES)
    """For each record, or the suite's budget if that is less."""

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        budget = min(self.queries, ctx.budget or self.queries)
        if budget < _LEAST_QUERIES:
            raise NotApplicable(f"it takes {_LEAST_QUERIES} queries a record, and the budget is {budget}")
        predicted, seed = target.labels(candidates.x), int(ctx.rng.integers(2**63))
        if not ctx.spec.is_image:
            return distances_in_a_table(target, candidates, predicted, budget - 1, ctx.rng)
        distance = np.zeros(len(candidates))  # a misclassified record is already past the boundary
        correct = np.flatnonzero(predicted == candidates.y)
        for start in range(0, len(correct), _ROWS_AT_ONCE):
            rows = correct[start : start + _ROWS_AT_ONCE]
            search = _Search(target, candidates[rows], np.random.default_rng(seed))
            search.start_from(candidates.x, predicted)
            search.run(budget - 1 - _RANDOM_STARTS)
            distance[rows] = search.distance / 255
        return distance

    def queries_per_record(self) -> int:
        return self.queries


class _Search:
    """HopSkipJump for many records in step. Every point is on the pixel grid, and they share their probes."""

    def __init__(self, target: Target, rows: Samples, rng: np.random.Generator) -> None:
        self.target, self.y, self.rng = target, rows.y, rng
        self.shape = rows.x.shape[1:]
        self.x = rows.x.reshape(len(rows), -1).astype(np.float32)
        self.point = self.x.copy()
        """The misclassified image that the search goes on from."""
        self.distance = np.full(len(rows), 255 * math.sqrt(self.x.shape[1]))
        """To the nearest misclassified image seen. It stays at the largest possible if there is none."""

    def start_from(self, images: Array, predicted: Array) -> None:
        """The nearest other candidate that is labelled differently costs no query; failing that, noise."""
        others = images.reshape(len(images), -1).astype(np.float32)
        squares = (others**2).sum(axis=1) - 2 * self.x @ others.T
        squares[self.y[:, None] == predicted] = np.inf
        found = np.isfinite(squares.min(axis=1))
        self.point[found] = others[squares.argmin(axis=1)[found]]
        for noise in self.rng.integers(256, size=(_RANDOM_STARTS, self.x.shape[1])):
            lost = np.flatnonzero(~found)
            self.point[lost] = noise
            found[lost] = self._wrong(self.point[lost], lost)
        self._note(self.point, found)

    def run(self, budget: int) -> None:
        self._bisect()
        budget -= _BISECTIONS
        for round_number in range(1, budget):
            probes = min(int(_FIRST_PROBES * math.sqrt(round_number)), budget - _HALVINGS - _BISECTIONS)
            if probes < 8:
                break
            self._jump(self._normal(probes), 1 / math.sqrt(round_number))
            self._bisect()
            budget -= probes + _HALVINGS + _BISECTIONS

    def _wrong(self, points: Array, rows: Array | slice = slice(None)) -> Array:
        images = points.astype(np.uint8, copy=False).reshape(len(points), *self.shape)
        return np.asarray(self.target.labels(images) != self.y[rows])

    def _note(self, points: Array, wrong: Array) -> None:
        self.distance = np.minimum(self.distance, np.where(wrong, _length(points - self.x)[:, 0], np.inf))

    def _bisect(self) -> None:
        near, far = np.zeros((len(self.x), 1), np.float32), np.ones((len(self.x), 1), np.float32)
        span = self.point - self.x
        dithered = self.x + self.rng.uniform(0.001, 0.999, self.x.shape[1]).astype(np.float32)
        for _ in range(_BISECTIONS):
            middle = (near + far) / 2
            trial = np.floor(dithered + middle * span)
            wrong = self._wrong(trial)
            self.point[wrong], far[wrong], near[~wrong] = trial[wrong], middle[wrong], middle[~wrong]
            self._note(trial, wrong)

    def _normal(self, probes: int) -> Array:
        """The boundary's normal, from which side of it random probes fall on."""
        height, width, channels = self.shape
        # Probes in 2×2 blocks have a quarter of the dimensions, so few of them say more.
        blocks = self.rng.choice([-1, 1], (probes, -(-height // 2), -(-width // 2), channels))
        signs = (
            blocks.repeat(2, axis=1)
            .repeat(2, axis=2)[:, :height, :width]
            .reshape(probes, -1)
            .astype(np.float32)
        )
        radius = np.rint(0.2 * _length(self.point - self.x) / math.sqrt(self.x.shape[1])).clip(1)
        low, high = ((self.point + side * radius).clip(0, 255).astype(np.uint8) for side in (-1, 1))
        span = high - low
        sides = np.column_stack([self._wrong(low + span * up) for up in (signs > 0).view(np.uint8)])
        outcomes = 2 * sides.astype(np.float32) - 1
        mean = outcomes.mean(axis=1, keepdims=True)
        normal = (outcomes - np.where(abs(mean) == 1, 0, mean)) @ signs
        return np.asarray(normal / np.maximum(_length(normal), 1e-9))

    def _jump(self, normal: Array, share: float) -> None:
        step, waiting = share * _length(self.point - self.x) * normal, np.arange(len(self.x))
        for _ in range(_HALVINGS):
            trial = np.rint(self.point[waiting] + step[waiting]).clip(0, 255)
            wrong = self._wrong(trial, waiting)
            self.point[waiting[wrong]] = trial[wrong]
            waiting, step = waiting[~wrong], step / 2


def _length(vectors: Array) -> Array:
    return np.asarray(np.linalg.norm(vectors, axis=1, keepdims=True))

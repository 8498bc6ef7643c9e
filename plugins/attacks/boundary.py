import math

import numpy as np
from pydantic import Field

from bench.api import Array, Attack, AttackContext, NotApplicable, Samples, Target
from bench.plugins._papers import LABEL_ONLY
from bench.plugins.attacks._table_search import distances_in_a_table

_RANDOM_STARTS = 4
_BISECTIONS = 8
_HALVINGS = 4
_FIRST_PROBES = 30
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
        predicted = target.labels(candidates.x)
        seed = int(ctx.rng.integers(2**63))
        if not ctx.spec.is_image:
            return distances_in_a_table(target, candidates, ctx.spec.schema, predicted, budget - 1, ctx.rng)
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
    """HopSkipJump for many records at once. Every point is on the pixel grid, and they share their probes."""

    def __init__(self, target: Target, rows: Samples, rng: np.random.Generator) -> None:
        self.target = target
        self.y = rows.y
        self.rng = rng
        self.shape = rows.x.shape[1:]
        self.x = rows.x.reshape(len(rows), -1).astype(np.float32)
        self.point = self.x.copy()
        """The misclassified image that the search goes on from."""
        self.distance = np.full(len(rows), 255 * math.sqrt(self.x.shape[1]))
        """To the nearest misclassified image seen. It stays at the largest possible if there is none."""

    def start_from(self, images: Array, predicted: Array) -> None:
        """Start at the nearest image that is labelled differently, which costs no query, or else at noise."""
        others = images.reshape(len(images), -1).astype(np.float32)
        # Squared distances, less a constant for each row.
        distances = (others**2).sum(axis=1) - 2 * self.x @ others.T
        distances[self.y[:, None] == predicted] = np.inf
        found = np.isfinite(distances.min(axis=1))
        self.point[found] = others[distances.argmin(axis=1)[found]]
        for noise in self.rng.integers(256, size=(_RANDOM_STARTS, self.x.shape[1])):
            without_start = np.flatnonzero(~found)
            self.point[without_start] = noise
            found[without_start] = self._misclassified(self.point[without_start], without_start)
        self._update_distance(self.point, found)

    def run(self, budget: int) -> None:
        """Estimate the boundary's normal, step along it and bisect back, until the queries are spent."""
        self._bisect()
        budget -= _BISECTIONS
        for round_number in range(1, budget):
            probes = min(int(_FIRST_PROBES * math.sqrt(round_number)), budget - _HALVINGS - _BISECTIONS)
            if probes < 8:
                break
            self._jump(self._normal(probes), 1 / math.sqrt(round_number))
            self._bisect()
            budget -= probes + _HALVINGS + _BISECTIONS

    def _misclassified(self, points: Array, rows: Array | slice = slice(None)) -> Array:
        images = points.astype(np.uint8, copy=False).reshape(len(points), *self.shape)
        return np.asarray(self.target.labels(images) != self.y[rows])

    def _update_distance(self, points: Array, wrong: Array) -> None:
        self.distance = np.minimum(self.distance, np.where(wrong, _length(points - self.x)[:, 0], np.inf))

    def _bisect(self) -> None:
        """Move each point towards its record, as far as it stays misclassified."""
        near = np.zeros((len(self.x), 1), np.float32)
        far = np.ones((len(self.x), 1), np.float32)
        span = self.point - self.x
        dithered = self.x + self.rng.uniform(0.001, 0.999, self.x.shape[1]).astype(np.float32)
        for _ in range(_BISECTIONS):
            middle = (near + far) / 2
            trial = np.floor(dithered + middle * span)
            wrong = self._misclassified(trial)
            self.point[wrong] = trial[wrong]
            far[wrong] = middle[wrong]
            near[~wrong] = middle[~wrong]
            self._update_distance(trial, wrong)

    def _normal(self, probes: int) -> Array:
        """The boundary's normal, from which side of it random probes fall on."""
        height, width, channels = self.shape
        # Probes in 2×2 blocks have a quarter of the dimensions, so few of them say more.
        blocks = self.rng.choice([-1, 1], (probes, math.ceil(height / 2), math.ceil(width / 2), channels))
        pixel_signs = blocks.repeat(2, axis=1).repeat(2, axis=2)[:, :height, :width]
        signs = pixel_signs.reshape(probes, -1).astype(np.float32)
        radius = np.rint(0.2 * _length(self.point - self.x) / math.sqrt(self.x.shape[1])).clip(1)
        low = (self.point - radius).clip(0, 255).astype(np.uint8)
        high = (self.point + radius).clip(0, 255).astype(np.uint8)
        span = high - low
        goes_up = (signs > 0).view(np.uint8)
        wrong = np.column_stack([self._misclassified(low + span * up) for up in goes_up])
        outcomes = 2 * wrong.astype(np.float32) - 1
        mean = outcomes.mean(axis=1, keepdims=True)
        baseline = np.where(abs(mean) == 1, 0, mean)  # if all probes agree, their mean would cancel them
        normal = (outcomes - baseline) @ signs
        return np.asarray(normal / np.maximum(_length(normal), 1e-9))

    def _jump(self, normal: Array, share: float) -> None:
        """Step along the normal, halving each step until it lands on a misclassified point."""
        step = share * _length(self.point - self.x) * normal
        waiting = np.arange(len(self.x))
        for _ in range(_HALVINGS):
            trial = np.rint(self.point[waiting] + step[waiting]).clip(0, 255)
            wrong = self._misclassified(trial, waiting)
            self.point[waiting[wrong]] = trial[wrong]
            waiting = waiting[~wrong]
            step = step / 2


def _length(vectors: Array) -> Array:
    return np.asarray(np.linalg.norm(vectors, axis=1, keepdims=True))

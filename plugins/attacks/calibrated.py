from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from bench.api import (
    Array,
    AttackContext,
    NotApplicable,
    ReferenceAttack,
    Samples,
    Target,
    calibrate,
    comparable_signals,
)
from bench.plugins.attacks._signals import log


class _View(NamedTuple):
    """An image, shifted by a pixel or mirrored."""

    down: int = 0
    across: int = 0
    mirrored: bool = False

    def of(self, x: Array) -> Array:
        if self == _View():
            return x
        height, width = x.shape[1:3]
        padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), mode="edge")
        top = 1 + self.down
        left = 1 + self.across
        shifted = padded[:, top : top + height, left : left + width]
        return shifted[:, :, ::-1] if self.mirrored else shifted


_VIEWS = [
    _View(),
    _View(mirrored=True),
    _View(across=1),
    _View(across=-1),
    _View(down=1),
    _View(down=-1),
    _View(1, 1, mirrored=True),
    _View(-1, -1, mirrored=True),
]
_TABLE_VIEWS = 8
_TABLE_VIEWS_FROM_LABELS = 32
_SHARE_SWAPPED = 0.3
_LEAST_GAIN_FROM_VIEWS = 1.01
_VALUES_OF_A_SMALL_VIEW = 1 << 20
_MOST_CLASSES_READ = 256  # past this, a class has too few records to learn from so many probabilities


class Calibrated(ReferenceAttack):
    """Compare the target with references, which play the target in turn to learn what gives a member away."""

    needs = {"references"}
    may_use = {"signal", "probs", "labels"}
    libraries = ("scikit-learn", "scipy")

    table_views: NonNegativeInt | None = None
    """Changed copies of each row of a table to ask about. By default 8, or 32 from labels alone."""
    pilot_views: PositiveInt | None = None
    """Stop after so many of those, unless the references show that they help. Labels always need them all."""

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        models = [target, *(reference.model for reference in ctx.references)]
        views = _VIEWS[: ctx.budget] if ctx.spec.is_image else _VIEWS[:1]
        if ctx.has_trunk and ctx.has("signal"):  # each view would cost more than all the references
            views = views[:2]
        # The references' probabilities say which records are alike. Saved losses come without any.
        log_probs = None
        if (ctx.has("probs") or ctx.spec.signal == "log-odds") and ctx.spec.classes <= _MOST_CLASSES_READ:
            log_probs = np.zeros((len(models) - 1, len(candidates), ctx.spec.classes), dtype=np.float32)

        signals = []
        for view in views:
            rows = replace(candidates, x=view.of(candidates.x))
            signals.append(_signals(models, rows, ctx))
            if log_probs is not None:
                log_probs += log(np.array([model.probs(rows.x) for model in models[1:]])) / len(views)
            del rows  # or two changed copies of every image would be held at once
        members = np.array([reference.members for reference in ctx.references])
        if not ctx.spec.is_image:
            signals = self._with_table_views(signals[0], models, members, candidates, ctx)
        return calibrate(np.stack(signals, axis=2), members, candidates.y, log_probs)

    def _with_table_views(
        self, own: Array, models: list[Target], members: Array, rows: Samples, ctx: AttackContext
    ) -> list[Array]:
        """The [models, records] signals on the rows themselves, and their mean over the views."""
        count = _TABLE_VIEWS if ctx.has("signal") else _TABLE_VIEWS_FROM_LABELS
        count = count if self.table_views is None else self.table_views
        count = min(count, ctx.budget - 1) if ctx.budget else count
        if not count or ctx.spec.schema.part_count < 2:
            return [own]
        asked = min(count, self.pilot_views or count) if ctx.has("signal") else count
        rng = np.random.default_rng(0)  # from labels or not, the views are the same
        try:
            total = _sum_over_views(asked, models, rows, ctx, rng)
            if asked < count and not _views_may_help(own[1:], total[1:], members):
                ctx.note(
                    f"it stopped after {asked} of {count} views, since they hardly helped on the references"
                )
                return [own, total / asked]
            total += _sum_over_views(count - asked, models, rows, ctx, rng)
        except NotApplicable as reason:
            ctx.note(f"it asked only about the rows as they are, since {reason}")
            return [own]
        if ctx.has("signal"):
            return [own, total / count]
        # One label says little, so the log-odds of the share that stay right come first.
        right = total + own
        return [np.log((right + 0.5) / (count + 1.5 - right)), own]

    def queries_per_record(self) -> int:
        usual = _TABLE_VIEWS if "signal" in self.may_use else _TABLE_VIEWS_FROM_LABELS
        return max(len(_VIEWS), 1 + (usual if self.table_views is None else self.table_views))


class CalibratedLabels(Calibrated):
    """`calibrated` on the target's labels alone, which no change to its probabilities can blunt."""

    needs = {"labels", "references"}
    may_use = set[str]()


def _sum_over_views(
    count: int, models: list[Target], rows: Samples, ctx: AttackContext, rng: np.random.Generator
) -> Array:
    """[models, records]: the sum of the signals on `count` changed copies of each row of a table."""
    # A forest takes as long to start answering as it does for thousands of rows.
    is_small = len(rows) * max(rows.x.shape[1], ctx.spec.classes) <= _VALUES_OF_A_SMALL_VIEW
    at_once = _TABLE_VIEWS if is_small else 1
    total = np.zeros((len(models), len(rows)))
    for start in range(0, count, at_once):
        views = [
            ctx.spec.schema.view(rows.x, _SHARE_SWAPPED, rng) for _ in range(min(at_once, count - start))
        ]
        copies = replace(rows[np.tile(np.arange(len(rows)), len(views))], x=np.concatenate(views))
        total += _signals(models, copies, ctx).reshape(len(models), len(views), -1).sum(axis=1)
    return total


def _views_may_help(own: Array, on_views: Array, members: Array) -> bool:
    """Whether the references' members stand out more with the views. Each array is [references, records]."""
    # Where most members get one answer, as from a nearest neighbour, views break ties. A line misses that.
    ties = np.unique(own[members].round(6), return_counts=True)[1]
    if ties.max() > members.sum() / 2:
        return True
    return _separation([own, on_views], members) > _LEAST_GAIN_FROM_VIEWS * _separation([own], members)


def _separation(readings: list[Array], members: Array) -> float:
    """The signal-to-noise ratio of a linear regression of membership on the readings, within each record."""
    features = np.column_stack([(each - each.mean(axis=0)).ravel() for each in readings])
    membership = (members - members.mean(axis=0)).ravel()
    explained = features @ np.linalg.lstsq(features, membership)[0]
    return float(np.linalg.norm(explained) / (np.linalg.norm(membership - explained) + 1e-12))


def _signals(models: list[Target], rows: Samples, ctx: AttackContext) -> Array:
    """[models, records]: each model's confidence, or else whether its label is right."""
    if ctx.has("signal"):
        return comparable_signals(np.array([model.signal(rows) for model in models]), ctx.spec)
    return np.asarray(np.array([model.labels(rows.x) for model in models]) == rows.y)

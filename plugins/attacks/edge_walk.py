import math

import numpy as np
from pydantic import Field

from bench.api import Array, AttackContext, NotApplicable, Samples, Target
from bench.plugins.attacks._image_jumps import QUERIES_OF_AN_IMAGE_WALK, image_walk_features
from bench.plugins.attacks._learned import LearnedAttack
from bench.plugins.attacks._table_jumps import QUERIES_OF_A_TABLE_WALK, table_walk_features
from bench.plugins.attacks._table_walks import Terrain

_WALKS_AT_ONCE = 2048
_VALUES_AT_ONCE = _WALKS_AT_ONCE * 32 * 32 * 3
_VALUES_OF_A_TABLE_AT_ONCE = 1 << 21
_COPIES_OF_AN_ANSWER = 8  # that a walk holds for each copy of a row
_MOST_WALKS_IN_A_TABLE = 4  # further ones find the same edge
_MOST_KNOWN_FOR_A_SMALL_FOREST = 200  # so few rows are far noisier than the trees
_INVALID_ROWS = (
    "the data has too few continuous columns, so its queries held fractions of categories, counts or words, "
    "which a service that checks its input would refuse"
)


class EdgeWalk(LearnedAttack):
    """Walk away from the record, and find the jump in the answer where an oracle lets go of it."""

    needs = {"probs", "known"}
    adaptive = True
    walks = True

    queries: int = Field(default=256, ge=1 + QUERIES_OF_AN_IMAGE_WALK)
    """For each record, or the suite's budget if less. A walk takes 15 on images, and 18 on a table."""

    def features(self, target: Target, rows: Samples, ctx: AttackContext) -> Array:
        per_walk = QUERIES_OF_AN_IMAGE_WALK if ctx.spec.is_image else QUERIES_OF_A_TABLE_WALK
        allowed = min(self.queries, ctx.budget or self.queries)
        walks = (allowed - 1) // per_walk
        if not walks:
            raise NotApplicable(
                f"one walk takes {1 + per_walk} queries a record, and the budget is {allowed}"
            )
        if ctx.spec.is_image:
            return _on_images(target, rows, walks, ctx)
        # The known rows set the terrain, so that they and the candidates are walked alike.
        terrain = Terrain.of(ctx.known[0].x, ctx.spec.schema, np.random.default_rng(0))
        if not terrain.fine_columns_suffice:
            ctx.note(_INVALID_ROWS)
        walks = min(walks, _MOST_WALKS_IN_A_TABLE)
        values = len(rows) * max(rows.x.shape[1], _COPIES_OF_AN_ANSWER * ctx.spec.classes)
        batches = np.array_split(np.arange(len(rows)), math.ceil(values / _VALUES_OF_A_TABLE_AT_ONCE))
        return np.concatenate(
            [table_walk_features(target, rows[batch], terrain, walks, ctx.rng) for batch in batches]
        )

    def learn(self, known: Array, member: Array, unknown: Array, rng: np.random.Generator) -> Array:
        from sklearn.ensemble import ExtraTreesClassifier

        trees = 200 if len(known) > _MOST_KNOWN_FOR_A_SMALL_FOREST else 60
        forest = ExtraTreesClassifier(
            trees, min_samples_leaf=3, max_features=0.3, random_state=int(rng.integers(2**31))
        )
        return np.asarray(forest.fit(known, member).predict_proba(unknown)[:, 1])

    def queries_per_record(self) -> int:
        return self.queries


def _on_images(target: Target, rows: Samples, walks: int, ctx: AttackContext) -> Array:
    seed = int(ctx.rng.integers(2**63))
    walks_at_once = min(_WALKS_AT_ONCE, _VALUES_AT_ONCE // math.prod(ctx.spec.shape))
    batch_size = max(1, walks_at_once // walks)
    features = []
    for start in range(0, len(rows), batch_size):
        batch = rows[start : start + batch_size]
        features.append(image_walk_features(target, batch, walks, np.random.default_rng(seed)))
    return np.concatenate(features)

"""Made-up rows and stand-in models, small enough to check a plugin in seconds."""

import math
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import softmax
from torch import nn

from bench.api import (
    Array,
    Data,
    Defense,
    DefenseContext,
    Model,
    Rows,
    Samples,
    ScoredText,
    Spec,
    State,
    Tokens,
)
from bench.api.sizes import SplitSizes
from bench.protocol.drawing import draw
from bench.protocol.pool import Pool
from bench.protocol.split import Split
from bench.protocol.subject import Subject
from bench.protocol.target import Deployed
from bench.tables import Encoding, Notation
from bench.tables.frames import describe_fault, encoded
from bench.training import Network

CLASSES = 4
_SIZES = SplitSizes(train=400, calibration=100, spare=200, validation=0, known=100, candidates=200)


@cache
def made_up(*, images: bool, with_cells: bool = False) -> Split:
    """Noisy copies of one pattern for each class: 16×16 colour images, or a table of 24 columns."""
    rng = np.random.default_rng(0)
    shape = (16, 16, 3) if images else (24,)
    y = rng.integers(CLASSES, size=900)
    patterns = rng.normal(size=(CLASSES, *shape)) * 2 / math.sqrt(math.prod(shape))
    x = patterns[y] + rng.normal(size=(len(y), *shape))
    x = (128 + 40 * x).clip(0, 255).astype(np.uint8) if images else x.astype(np.float32)
    data = Data(Samples(x, y))
    if with_cells and not images:
        common_words = rng.integers(50, size=(len(y), 5))
        words = [
            " ".join([*(f"word{number}" for number in common), f"rare{row // 2}"])
            for row, common in enumerate(common_words)
        ]
        cells = pd.DataFrame(x).add_prefix("x").assign(town=rng.choice(["Lima", "Oslo"], len(y)), text=words)
        encoding = Encoding.fit(cells, Notation(), describe_fault, text=["text"])
        data = Data(Samples(encoded(cells, encoding, "x"), y), schema=encoding.schema(), cells=cells)
    return draw(Pool.of(data), _SIZES, seed=0)


class Dense(Model):
    def build(self, spec: Spec) -> nn.Module:
        hidden = [nn.Linear(math.prod(spec.shape), 16), nn.ReLU()]
        return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(16, spec.classes))


class NearestMean(Defense):
    def fit(self, ctx: DefenseContext) -> State:
        return self.of(ctx.rows, ctx.spec).state

    def probs(self, state: State, x: Array) -> Array:
        scaled = (x.reshape(len(x), -1).astype(np.float32) - state["centre"]) / state["spread"]
        return np.asarray(softmax((scaled @ state["means"].T).astype(np.float64) / 2, axis=1))

    @classmethod
    def of(cls, rows: Samples, spec: Spec) -> Deployed:
        x = rows.x.reshape(len(rows), -1).astype(np.float32)
        centre = x.mean(axis=0)
        spread = x.std()
        means = np.array([(x[rows.y == label].mean(axis=0) - centre) / spread for label in range(CLASSES)])
        return Deployed(cls(), {"centre": centre, "spread": spread, "means": means}, spec)


class OneNetwork(Defense):
    def fit(self, ctx: DefenseContext) -> State:
        return {"network": ctx.train(ctx.rows)}

    def probs(self, state: State, x: Array) -> Array:
        return self.released_network(state).probs(x)

    def released_network(self, state: State) -> Network:
        network: Network = state["network"]
        return network


class MadeUpLanguageModel(Subject):
    """Its tokens are drawn at random from each row's values, so they tell nothing of who is a member."""

    def signal(self, rows: Samples, changed: "Rows | None" = None) -> Array:
        return np.array([text.target.log_probs.mean() for text in self.texts(rows, "answers")])

    def texts(self, rows: Samples, turns: str) -> list[ScoredText]:
        return [
            _made_up_text(np.random.default_rng(np.frombuffer(row.tobytes(), np.uint8))) for row in rows.x
        ]


def _made_up_text(rng: np.random.Generator) -> ScoredText:
    """Some have a single token, and some are certain of every token."""
    ids = rng.integers(30, size=rng.integers(1, 24))
    is_certain = rng.random() < 0.05

    def tokens(scale: float) -> Tokens:
        log_probs, mean, spread = scale * rng.exponential(size=(3, len(ids)))
        return Tokens(ids, -log_probs, log_probs < 0.7, -mean, spread)

    return ScoredText(" ".join(map(str, ids)), tokens(0 if is_certain else 2), tokens(3))

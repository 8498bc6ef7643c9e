"""What a model is worth beside its accuracy: its error, its oracle and its speed, as result columns."""

import time
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bench.api import Array, Attack
from bench.protocol.split import Split
from bench.protocol.target import Deployed

_TIMED_ROWS = 256
_WARM_UP_ROWS = 16
_LARGEST_LOSS = 1e30


@dataclass(frozen=True, eq=False)
class ErrorMeasure:
    """How the losses of a model without classes are summed up."""

    name: Literal["RMSE", "mean loss", "perplexity"]
    losses: Array
    """Each record's, under the model."""
    baseline: Array | None
    """Each record's loss under a model that ignores its input, or under a language model's base."""
    weights: Array | None = None
    """For a perplexity, each record's number of tokens."""

    def figures(self, split: Split) -> dict[str, float]:
        """As for `Subject.utility`."""
        rows = split.scored_rows(split.measured)
        member = split.is_member(rows)
        figures = {
            "test_error": self._over(rows[~member], self.losses),
            "member_error": self._over(rows[member], self.losses),
        }
        if self.baseline is not None:
            figures["baseline_error"] = self._over(rows[~member], self.baseline)
        return figures

    def _over(self, rows: Array, losses: Array) -> float:
        if self.weights is not None:
            return float(np.exp(losses[rows] @ self.weights[rows] / max(1, self.weights[rows].sum())))
        return float(np.sqrt(np.mean(losses[rows] ** 2)) if self.name == "RMSE" else np.mean(losses[rows]))


def bounded_losses(losses: Array, *, like: Array) -> Array:
    """An infinite loss, as from a true class of probability 0, ranks past `like` and swamps no mean."""
    beyond = 2 * np.abs(like).max(initial=1, where=np.abs(like) < _LARGEST_LOSS)
    return np.where(np.abs(losses) < _LARGEST_LOSS, losses, np.sign(losses) * beyond)


def measure_oracle(deployed: Deployed, split: Split) -> dict[str, float]:
    """How well the defense's oracle excludes the right shard. Empty if it has none."""
    rows = split.scored_rows(split.measured)
    figures = _oracle_on(deployed, split, rows, split.records.x[rows])
    if figures and len(split.calibration):
        # Apart from the rest, because an oracle that was fitted on these rows remembers them.
        excluded = deployed.excluded(split.records.x[split.calibration])
        is_caught = _is_own_shard_excluded(deployed, split, split.calibration, excluded)
        figures["oracle_calibration_right"] = float(is_caught.mean())
    return figures


def time_queries(model: Deployed, split: Split) -> float:
    """Microseconds for one query of a batch. A first batch, of other rows, warms the model up."""
    rng = np.random.default_rng()
    x = split.records.x[rng.permutation(split.train)[: _TIMED_ROWS + _WARM_UP_ROWS]]
    # Random lowest bits make queries that were never sent before, which no memo of a defense's can answer.
    bits = x.view(f"u{x.itemsize}")
    bits ^= rng.integers(2, size=x.shape, dtype=bits.dtype)
    warm_up_rows = min(_WARM_UP_ROWS, len(x) // 2)
    model.probs(x[:warm_up_rows])
    started = time.perf_counter()
    answers = model.probs(x[warm_up_rows:])
    return (time.perf_counter() - started) / len(answers) * 1e6


def measure_changed_queries(
    attack: Attack, deployed: Deployed, split: Split, rng: np.random.Generator
) -> dict[str, float]:
    """Accuracy and the oracle's figures, averaged over the changed copies that an attack asks about."""
    part = split.scored_rows(split.balanced(split.candidates, attack.subset))
    by_copy = [
        _accuracy_on(deployed.labels(x), split, part) | _oracle_on(deployed, split, part, x)
        for x in attack.variants_for(split.records.x[part], deployed.spec, rng)
    ]
    if not by_copy:
        return {}
    return {f"changed_{name}": float(np.mean([copy[name] for copy in by_copy])) for name in by_copy[0]}


def _accuracy_on(labels: Array, split: Split, rows: Array) -> dict[str, float]:
    """On each side, from a model's labels for changed copies of those rows."""
    member = split.is_member(rows)
    is_right = labels == split.records.y[rows]
    return {
        "member_accuracy": float(is_right[member].mean()),
        "test_accuracy": float(is_right[~member].mean()),
    }


def _oracle_on(deployed: Deployed, split: Split, part: Array, x: Array) -> dict[str, float]:
    if deployed.homes is None:
        return {}
    member = split.is_member(part)
    excluded = deployed.excluded(x)
    is_caught = _is_own_shard_excluded(deployed, split, part[member], excluded[member])
    is_flagged = np.asarray(excluded.any(axis=1))
    outcomes = {
        "oracle_accuracy": np.r_[is_caught, ~is_flagged[~member]],
        "oracle_member_right": is_caught,
        "oracle_member_wrong": is_flagged[member] & ~is_caught,
        "oracle_member_missed": ~is_flagged[member],
        "oracle_false_exclusion": is_flagged[~member],
    }
    return {name: float(outcome.mean()) for name, outcome in outcomes.items()}


def _is_own_shard_excluded(deployed: Deployed, split: Split, members: Array, excluded: Array) -> Array:
    own_shards = np.asarray(deployed.homes)[split.training_positions(members)]
    return np.asarray((excluded >= own_shards).all(axis=1))

"""What a deployed defense is worth: its accuracy, its oracle's, and its speed."""

import time

import numpy as np

from bench.api import Array, Attack
from bench.protocol.split import Split
from bench.protocol.target import Deployed

_TIMED_ROWS, _WARMING_ROWS = 256, 16


def measure(deployed: Deployed, split: Split) -> dict[str, float]:
    figures = _measure_on(deployed, split, split.measured, split.x[split.measured])
    figures["generalization_gap"] = figures["member_accuracy"] - figures["test_accuracy"]
    tested = split.y[split.measured[~split.is_member(split.measured)]]
    figures["baseline_accuracy"] = float(np.bincount(tested).max() / len(tested))
    homes = deployed.defense.homes(deployed.state)
    if homes is not None and len(split.calibration):
        # Apart from the rest, because an oracle that was fitted on these rows remembers them.
        own = homes[split.training_positions(split.calibration)]
        caught = _caught(deployed.excluded(split.x[split.calibration]), own)
        figures["oracle_calibration_right"] = float(caught.mean())
    return figures


def time_queries(deployed: Deployed, split: Split) -> float:
    """Microseconds for one query of a batch. A first batch, of other rows, warms the defense up."""
    # Queries never sent before, in any job, so that no memo of a defense's own can answer them.
    rng = np.random.default_rng()
    x = split.x[rng.permutation(split.train)[: _TIMED_ROWS + _WARMING_ROWS]]
    bits = x.view(f"u{x.itemsize}")
    bits ^= rng.integers(2, size=x.shape, dtype=bits.dtype)
    deployed.probs(x[: (warming := min(_WARMING_ROWS, len(x) // 2))])
    started = time.perf_counter()
    answers = deployed.probs(x[warming:])
    return (time.perf_counter() - started) / len(answers) * 1e6


def measure_variants(
    attack: Attack, deployed: Deployed, split: Split, rng: np.random.Generator
) -> dict[str, float]:
    """The same figures, averaged over the changed copies that an attack asks about."""
    part = split.balanced(split.candidates, attack.subset)
    each = [_measure_on(deployed, split, part, x) for x in attack.variants(split.x[part], rng)]
    return {
        f"changed_{name}": float(np.mean([one[name] for one in each])) for name in (each[0] if each else ())
    }


def _measure_on(deployed: Deployed, split: Split, part: Array, x: Array) -> dict[str, float]:
    member, right = split.is_member(part), deployed.labels(x) == split.y[part]
    shares = {"member_accuracy": right[member], "test_accuracy": right[~member]}
    if (homes := deployed.defense.homes(deployed.state)) is not None:
        excluded = deployed.excluded(x)
        caught, flagged = (
            _caught(excluded[member], homes[split.training_positions(part[member])]),
            np.asarray(excluded.any(axis=1)),
        )
        shares |= {
            "oracle_accuracy": np.r_[caught, ~flagged[~member]],
            "oracle_member_right": caught,
            "oracle_member_wrong": flagged[member] & ~caught,
            "oracle_member_missed": ~flagged[member],
            "oracle_false_exclusion": flagged[~member],
        }
    return {name: float(share.mean()) for name, share in shares.items()}


def _caught(excluded: Array, own: Array) -> Array:
    return np.asarray((excluded >= own).all(axis=1))

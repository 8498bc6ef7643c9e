"""What a deployed defense is worth: its accuracy, and its oracle's."""

import numpy as np

from bench.api import Array
from bench.protocol.split import Split
from bench.protocol.target import Deployed


def measure(deployed: Deployed, split: Split) -> dict[str, float]:
    rows, member = split.samples(split.measured), split.is_member(split.measured)
    right = deployed.labels(rows.x) == rows.y
    inside, outside = float(right[member].mean()), float(right[~member].mean())
    figures = {"member_accuracy": inside, "test_accuracy": outside, "generalization_gap": inside - outside}
    return figures | _grade_oracle(deployed, split, split.measured, rows.x)


def _grade_oracle(deployed: Deployed, split: Split, part: Array, x: Array) -> dict[str, float]:
    homes = deployed.defense.homes(deployed.state)
    if homes is None:
        return {}
    member = split.is_member(part)
    excluded = np.asarray(deployed.defense.excluded(deployed.state, x))
    own = homes[split.training_positions(part[member])]
    right = np.r_[(excluded[member] >= own).all(axis=1), ~excluded[~member].any(axis=1)]
    return {"oracle_accuracy": float(right.mean())}

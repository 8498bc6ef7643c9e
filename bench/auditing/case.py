"""What an audit is given, whichever door it came through."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from bench.api import Array, InputError

MOST_RECORDS = 5_000_000


@dataclass(frozen=True, eq=False)
class Rerun:
    """A reference's answers for every record, and the records that it was trained on."""

    probs: Array
    trained_on: Array


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    form: Literal["probabilities", "predictions", "losses"]
    member: Array
    y: Array
    classes: list[str]
    """Empty if the records have no labels."""
    answers: Array
    """[records, classes] probabilities, or one prediction or loss for each."""
    record: Array
    ids: Array | None = None
    groups: dict[str, Array] = field(default_factory=dict)
    features: Array | None = None
    """For the blind check."""
    reruns: list[Rerun] | str = ""
    """Or why there are none."""
    reruns_broke: bool = False
    """Their attacks then count as failed, so that no gate passes on the weaker ones."""
    facts: dict[str, Any] = field(default_factory=dict)
    """What was checked of the data."""
    remarks: list[str] = field(default_factory=list)
    next_step: str = ""


def check_sides(members: int, others: int, where: str) -> None:
    if not (members and others):
        raise InputError(
            f"{where} holds no {'non-members' if members else 'members'}; an audit needs both sides"
        )
    if members + others > MOST_RECORDS:
        raise InputError(
            f"{members + others:,} records are past the limit of {MOST_RECORDS:,}; audit a sample"
        )


def one_row_for_each(ids: Array, member: Array, where: str) -> tuple[Array, list[str]]:
    """The rows to keep. An id on both sides was trained on, and one id's rows are not separate evidence."""
    names = pd.Series(ids).astype("string").str.strip().fillna("")
    shared = ~member & names.isin(names[member & (names != "")]).to_numpy()
    again = (names.duplicated() & (names != "")).to_numpy() & ~shared
    again[member] = (names[member].duplicated() & (names[member] != "")).to_numpy()
    check_sides(member.sum(), (~member & ~shared).sum(), f"{where}, without the ids that are on both sides,")
    remarks = {
        f"{shared.sum():,} non-members have a member's id, and were left out.": shared,
        f"{again.sum():,} rows repeat an id, and only its first was kept.": again,
    }
    return ~(shared | again), [remark for remark, rows in remarks.items() if rows.any()]


def as_probabilities(probs: Array, where: str, place: Any = "row {}".format) -> Array:
    """Rows that sum to exactly 1, from rows that do so within their rounding."""
    if (gaps := ~np.isfinite(probs).all(axis=1)).any():
        raise InputError(f"{where} has a missing or infinite value, first at {place(int(gaps.argmax()))}")
    sums, low, high = probs.sum(axis=1), probs.min(), probs.max()
    if low < -1e-6 or high > 1 + 1e-6:
        are_percentages = low >= 0 and np.allclose(sums, 100, atol=0.5 * probs.shape[1])
        advice = "percentages; divide them by 100" if are_percentages else "logits or scores; apply a softmax"
        raise InputError(
            f"{where} spans {low:g} to {high:g}, so these are not probabilities. They look like {advice}"
        )
    decimals = next(
        (count for count in (2, 3) if np.allclose(probs, probs.round(count), rtol=0, atol=1e-7)), 4
    )
    if (off := np.abs(sums - 1) > min(0.5, 0.005 + probs.shape[1] * 0.5 * 10.0**-decimals)).any():
        row = int(off.argmax())
        raise InputError(
            f"{where} sums to {sums[row]:.4g}, not 1, at {place(row)}. Is a class's column missing?"
        )
    return np.asarray(probs.clip(0) / probs.clip(0).sum(axis=1, keepdims=True))


def seems_misordered(probs: Array, y: Array) -> bool:
    """Whether the model is far more accurate with its columns in another order."""
    from scipy.optimize import linear_sum_assignment

    predicted, confusion = probs.argmax(axis=1), np.zeros((probs.shape[1],) * 2)
    np.add.at(confusion, (predicted[::2], y[::2]), 1)
    reordered = linear_sum_assignment(confusion + 1e-3 * np.eye(len(confusion)), maximize=True)[1][predicted]
    moved, kept = reordered[1::2] == y[1::2], predicted[1::2] == y[1::2]
    above_a_constant = moved.mean() > np.bincount(y).max() / len(y) + 0.05 if len(moved) else False
    return bool(
        above_a_constant
        and moved.sum() - kept.sum() > max(0.15 * len(moved), 4 * np.sqrt((moved != kept).sum()))
    )

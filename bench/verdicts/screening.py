"""Signs in the data itself that a measurement on it may mislead."""

from collections.abc import Sequence

import numpy as np

from bench.api import Array

_FEWEST_FOR_AN_ID, _FEWEST_AMOUNTS = 50, 20
_ASKED, _NEAR, _FAR = 400, 20, 60
_VALUES_AT_ONCE = 1 << 23


def identifier_columns(x: Array) -> list[int]:
    """Whole numbers that never repeat, and are in order or evenly spread."""
    if x.ndim != 2 or len(x) < _FEWEST_FOR_AN_ID:
        return []
    found = []
    for index in np.flatnonzero((x[:_FEWEST_FOR_AN_ID] % 1 == 0).all(axis=0)):
        column = x[:, index].astype(np.float64)
        if (column % 1).any() or len(values := np.unique(column)) < 0.999 * len(column):
            continue
        steps, even = np.diff(column), np.linspace(values[0], values[-1], len(values))
        if (steps >= 0).all() or (steps <= 0).all() or np.abs(values - even).max() < 0.1 * np.ptp(values):
            found.append(int(index))
    return found


def are_amounts(names: Sequence[str], y: Array) -> bool:
    """Many labels that are numbers, with few rows to each, or counts that rise and fall like a histogram."""
    try:
        values = np.array(names, dtype=float)
    except ValueError:
        return False
    counts = np.bincount(y, minlength=len(values))[np.argsort(values)]
    if (counts > 0).sum() < _FEWEST_AMOUNTS:
        return False
    is_smooth = counts.max() > 5 * counts.min() and np.corrcoef(counts[1:], counts[:-1])[0, 1] > 0.7
    is_a_range = values.min() > 1 and np.ptp(values) < 2 * len(values)  # such as ages; codes start at 0 or 1
    return bool(np.median(counts[counts > 0]) < 5 or is_smooth or is_a_range)


def near_copies(train: Array, others: Array) -> dict[str, float]:
    """The share of the others with a near copy in `train`, and the share that distinct records would have."""
    if len(train) <= _FAR:
        return {}
    rng = np.random.default_rng(0)
    others = others[rng.permutation(len(others))[:_ASKED]]
    if train.ndim != 2:
        return {"near_copies": _share_copied(train, others), "near_copies_by_chance": 0}
    spread = train.std(axis=0, dtype=np.float64)
    spread[(spread == 0) | np.isin(np.arange(len(spread)), identifier_columns(train))] = np.inf
    # In a table of few values, strangers are alike too. Shuffling its measurements shows how often.
    levels = np.array([len(np.unique(column)) for column in others.T])
    fine = levels > _NEAR if (levels > _NEAR).sum() > 1 else levels > 2
    strangers = np.where(fine, rng.permuted(others, axis=0), others)
    centre = train.mean(axis=0, dtype=np.float64)
    train, others, strangers = (
        ((part - centre) / spread).astype(np.float32) for part in (train, others, strangers)
    )
    return {
        "near_copies": _share_copied(train, others),
        "near_copies_by_chance": _share_copied(train, strangers),
    }


def _share_copied(train: Array, others: Array) -> float:
    """A copy is far nearer than the spacing of a row's other neighbours predicts."""
    asked = others.reshape(len(others), -1).astype(np.float32)
    nearest = np.empty((len(asked), 0), dtype=np.float32)
    step = max(_FAR, _VALUES_AT_ONCE // max(asked.shape))
    for start in range(0, len(train), step):
        block = train[start : start + step].reshape(-1, asked.shape[1]).astype(np.float32)
        squares = np.hstack([nearest, np.einsum("ij,ij->i", block, block) - 2 * asked @ block.T])
        nearest = np.partition(squares, _FAR - 1, axis=1)[:, :_FAR]
    squares = np.sort(nearest, axis=1).astype(np.float64) + np.einsum("ij,ij->i", asked, asked)[:, None]
    first, near, far = np.sqrt(squares[:, [0, _NEAR - 1, _FAR - 1]].clip(1e-12)).T
    dimension = np.log(_FAR / _NEAR) / np.log(far / near).clip(1e-3)
    return float(((first < 0.2 * near) & (_NEAR * (first / near) ** dimension < 0.01)).mean())

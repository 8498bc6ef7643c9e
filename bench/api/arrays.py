"""Users' arrays, brought to the one form that plugins see."""

from dataclasses import replace

import numpy as np

from bench.api.data import Data, Samples
from bench.api.errors import InputError
from bench.api.schema import Array

MAX_SIDE = 512
"""The most pixels along a side of an image."""
MAX_DATA_BYTES = 8 << 30
"""The most that a dataset's rows may take in memory."""


def as_inputs(x: Array, where: str, *, surely_images: bool = False) -> Array:
    """Bring a user's inputs to the form that plugins see, or raise `InputError`.

    Parameters
    ----------
    x
        N×H×W, N×H×W×C or N×D numbers.
    where
        What errors call them.
    surely_images
        Whether N×H×W is known to be images. Otherwise it is refused if it may be series.

    Returns
    -------
    Array
        Images as uint8 N×H×W×C, or a table as float32 N×D.
    """
    if x.dtype.kind not in "buif":
        raise InputError(f"{where} must hold numbers, not {x.dtype}")
    if x.ndim not in (2, 3, 4) or x.size == 0:
        raise InputError(f"{where} has shape {x.shape}; expected N×H×W, N×H×W×C or N×D")
    if x.dtype.kind == "f" and not np.isfinite(x).all():
        raise InputError(f"{where} holds NaN or infinity")
    if x.ndim == 2:
        if np.abs(x).max() > np.finfo(np.float32).max:
            raise InputError(f"{where} holds numbers too large for float32")
        return x.astype(np.float32)
    if x.ndim == 3 and not surely_images and _may_be_series(x):
        raise InputError(
            f"{where} has shape {x.shape}, so it may hold series, which would be spoiled as 8-bit images. "
            "Set `layout: table` or `layout: images`; in Python, pass N×D or N×H×W×1"
        )
    x = x[..., None] if x.ndim == 3 else x
    if x.shape[3] > 4:
        hint = "; for N×C×H×W, save x.transpose(0, 2, 3, 1)" if x.shape[1] <= 4 else ""
        raise InputError(f"{where} has shape {x.shape}, but images are N×H×W×C with at most 4 channels{hint}")
    if max(x.shape[1:3]) > MAX_SIDE:
        raise InputError(f"{where} has shape {x.shape}; the limit is {MAX_SIDE} pixels a side")
    low = x.min()
    high = x.max()
    if x.dtype.kind in "bf" and low >= 0 and high <= 1:
        return np.rint(x.astype(np.float32) * 255).astype(np.uint8)
    if low < 0 or high > 255 or (x.dtype.kind == "f" and (x % 1).any()):
        raise InputError(
            f"{where} spans {low:g} to {high:g}; pixels must be whole numbers in 0..255 or floats in 0..1. "
            "For other numbers, set `layout: table`"
        )
    return x.astype(np.uint8, copy=False)


def _may_be_series(x: Array) -> bool:
    """Whether N×A×B is long and thin, or has a varying column that rounding to 8 bits would flatten."""
    if x.dtype.kind == "b" or x.dtype == np.uint8:
        return False
    short_side, long_side = sorted(x.shape[1:])
    if short_side < 8 and long_side > 2 * short_side:
        return True
    if x.dtype.kind != "f":
        return False
    low = x.min(axis=(0, 1))
    high = x.max(axis=(0, 1))
    return bool(((high - low > 1e-6) & (np.rint(low * 255) == np.rint(high * 255))).any())


def as_labels(y: Array, rows: int, where: str) -> Array:
    """Bring a user's labels to one for each row, or raise `InputError`.

    Parameters
    ----------
    y
        A vector, a column or one-hot rows.
    rows
        How many there must be.
    where
        What errors call them.

    Returns
    -------
    Array
        The labels, as numbers or text.
    """
    if y.dtype.kind == "O":  # as pandas keeps text
        if any(label is None or label != label for label in y.flat):
            raise InputError(f"{where} has missing labels")
        y = np.array(y.tolist())
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and y.dtype.kind in "buif" and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        y = y.argmax(axis=1)
    if y.shape != (rows,):
        raise InputError(f"{where} has shape {y.shape}; expected one label for each of {rows} rows")
    if y.dtype.kind == "f" and not (np.isfinite(y) & (y == np.rint(y))).all():
        raise InputError(f"{where} holds fractions or NaN; labels must be classes")
    return y.astype(str) if y.dtype.kind == "S" else y


def numbered(train: Samples, test: Samples | None = None) -> Data:
    """Replace labels by their rank among all labels.

    Parameters
    ----------
    train, test
        Rows whose labels are numbers or text.

    Returns
    -------
    Data
        The labels are kept as the names of its classes.
    """
    classes = np.unique(train.y if test is None else np.concatenate([train.y, test.y]))

    def renumber(part: Samples) -> Samples:
        return replace(part, y=np.searchsorted(classes, part.y))

    names = [
        str(int(name) if isinstance(name, float) and name % 1 == 0 else name) for name in classes.tolist()
    ]
    return Data(renumber(train), None if test is None else renumber(test), names)

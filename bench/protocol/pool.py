"""A dataset's rows, checked and pooled."""

import hashlib
from dataclasses import dataclass

import numpy as np

from bench.api import Array, Data, InputError, Samples, Spec
from bench.protocol.seeds import digest


@dataclass(frozen=True, eq=False)
class Pool:
    rows: Samples
    """The training part, then the test part. A record's number is its position here."""
    spec: Spec
    first_test: int | None
    distinct: Array
    """The first record of each distinct input. A repeat could be a member and a non-member at once."""
    digest: str

    @classmethod
    def of(cls, data: Data) -> "Pool":
        if not isinstance(data, Data):
            raise InputError(f"the dataset must return bench.api.Data, not {type(data).__name__}")
        rows = data.train if data.test is None else data.train + data.test
        x, y = rows.x, rows.y
        if (x.ndim, x.dtype.name) not in ((4, "uint8"), (2, "float32")):
            raise InputError(f"inputs must be uint8 N×H×W×C or float32 N×D, not {x.dtype} {x.shape}")
        if x.ndim == 2 and not np.isfinite(x).all():
            raise InputError("the inputs hold NaN or infinity")
        if y.dtype.kind not in "iu" or y.shape != x.shape[:1] or (y < 0).any():
            raise InputError("labels must be one whole number from 0 for each row")
        if len(np.unique(y)) < 2:
            raise InputError("the data has fewer than two classes")
        first: dict[bytes, int] = {}
        for record, row in enumerate(x + 0.0 if x.ndim == 2 else x):  # -0.0 and 0.0 are one value
            first.setdefault(hashlib.sha256(row.tobytes()).digest(), record)
        first_test = None if data.test is None else len(data.train)
        rows = Samples(x, y.astype(np.int64))
        spec = Spec(x.shape[1:], int(y.max()) + 1)
        return cls(rows, spec, first_test, np.array(list(first.values())), digest(x, rows.y, first_test))

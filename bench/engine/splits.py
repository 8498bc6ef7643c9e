"""What a run keeps about its rows: the checks of each split, and the scored records' names and pictures."""

import io
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from bench.api import State
from bench.engine.planner import Plan
from bench.engine.worker import read_split
from bench.protocol.seeds import digest
from bench.protocol.split import Split
from bench.results.run import Place, named_rows, no_rows
from bench.store.cache import Cache
from bench.store.identity import library_version
from bench.store.sources import source_digest
from bench.verdicts import blind, screening

_PICTURE_SIDE = 96


def describe_splits(plan: Plan, cache: Cache) -> tuple[pd.DataFrame, dict[str, dict[str, Any]]]:
    """The scored rows, and `plan.data` with the checks."""
    code = [source_digest(module.__name__) for module in (blind, screening)], library_version("scikit-learn")
    rows, data = [], {name: about | {"splits": dict[str, State]()} for name, about in plan.data.items()}
    for (dataset, seed), drawn in plan.splits.items():
        split, names = read_split(cache, drawn.key), drawn.names
        checks = partial(_checks, split, drawn.sides_given)
        data[dataset]["splits"][str(seed)] = cache.fetch(digest("checks", drawn.key, code), checks)
        part = split.canaries if drawn.on_canaries else split.candidates
        record = split.record[part]
        ids, labels = None if names.ids is None else names.ids[record], np.array(names.classes, dtype=object)
        groups = {name: values[record] for name, values in names.groups.items()}
        rows.append(named_rows(dataset, seed, record, ids, labels[split.y[part]], groups))
    return pd.concat(rows, ignore_index=True) if rows else no_rows(), data


def _checks(split: Split, sides_given: bool) -> State:
    scored, member = split.samples(split.candidates), split.is_member(split.candidates)
    found = screening.near_copies(split.x[np.setdiff1d(split.train, split.followers[0])], scored.x[~member])
    return found | (blind.blind_check(scored.x, scored.y, member) if sides_given else {})


def pictures(plan: Plan, cache: Cache) -> Callable[[Place], bytes | None]:
    split_at = lru_cache(maxsize=1)(partial(read_split, cache))

    @lru_cache(maxsize=4096)
    def picture(place: Place) -> bytes | None:
        dataset, seed, record = place
        if len(plan.data[dataset]["shape"]) != 3:
            return None
        split = split_at(plan.splits[dataset, seed].key)
        pixels = split.x[np.argmax(split.record == record)]
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] < 3 else pixels[..., :3])
        image.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
        image.save(buffer := io.BytesIO(), "PNG")
        return buffer.getvalue()

    return picture

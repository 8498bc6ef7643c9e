"""Records made to stand out, so that the attacks meet a worst case and not the average one."""

from dataclasses import replace

import numpy as np

from bench.api import InputError
from bench.api.sizes import Canaries
from bench.protocol.split import Split, shuffled_subset
from bench.seeds import stream


def canary_sizes(canaries: Canaries, sizes: dict[str, int]) -> dict[str, int]:
    """Canaries of each side among the candidates and the known rows, and twins added to the training set."""
    count = max(1, sizes["candidates"] // 10) if canaries.count is None else canaries.count
    if count >= sizes["candidates"]:
        raise InputError(
            f"canaries.count is {count:,}, and must be below the {sizes['candidates']:,} candidates"
        )
    known = sizes["known"] * count // sizes["candidates"]
    twins = 2 * (count + known) if canaries.kind == "duplicate" else 0
    return {"candidates": count, "known": known, "twins": twins}


def plant(split: Split, sizes: dict[str, int], seed: int) -> Split:
    """Mislabel some candidates and known rows, members and non-members alike."""
    rng = stream(seed, "canaries")
    scored = split.balanced(split.candidates, sizes["candidates"])
    known = split.balanced(split.known, sizes["known"])
    planted = np.concatenate([scored, known])
    changed = split.scored_rows(planted)
    classes = split.records.spec.classes
    # A duplicate's rightly labelled twin is always trained on; only the copy's membership was drawn.
    twins = changed if sizes["twins"] else changed[:0]
    twin_positions = len(split.records) + np.arange(len(twins))
    records = split.records[np.r_[: len(split.records), twins]]
    records.y[changed] = (records.y[changed] + rng.integers(1, classes, len(changed))) % classes
    if records.unit is not None:  # a twin is another person
        records.unit[twin_positions] += records.unit.max() + 1
    return replace(
        split,
        records=records,
        representative=np.concatenate([split.representative, twin_positions]),
        train=rng.permutation(np.concatenate([split.train, twin_positions])),
        canaries=scored,
        known_canaries=known,
        candidates=shuffled_subset(split.candidates, ~np.isin(split.candidates, planted)),
        known=shuffled_subset(split.known, ~np.isin(split.known, planted)),
        measured=split.measured[~np.isin(split.measured, planted)],
    )

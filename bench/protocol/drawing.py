"""Drawing every part at random, so that members and non-members differ in nothing but membership.

Some candidates may then be made canaries, so that the attacks meet a worst case and not the average one.
"""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from bench.api import Array, InputError
from bench.api.sizes import Canaries, CanaryKind, SplitSizes
from bench.protocol.pool import Pool
from bench.protocol.split import Split, anonymous, shuffled_subset
from bench.seeds import stream

_SHARES = {"train": 12, "calibration": 3, "spare": 8, "validation": 3, "known": 3, "candidates": 6}
_INSIDE = ("candidates", "known", "calibration")
_OUTSIDE = ("candidates", "known", "validation", "spare")


def resolve_sizes(asked: SplitSizes, pool: Pool) -> dict[str, int]:
    """Fill in the sizes left out, and refuse those that the data cannot fill."""
    given = {name: size for name in _SHARES if (size := getattr(asked, name)) is not None}
    inside, outside = _sources(asked, pool)
    limits: list[tuple[tuple[str, ...], int, str]]
    if outside is None:
        limits = [(("train", *_OUTSIDE), len(inside), "distinct rows")]
    else:
        limits = [
            (("train",), len(inside), "distinct training rows"),
            (_OUTSIDE, len(outside), "distinct test rows"),
        ]
        given.setdefault("train", len(inside))
    if "train" in given:
        limits.append((_INSIDE, given["train"], "rows in split.train"))

    scales = [Fraction(given["train"], _SHARES["train"])] if "train" in given else []
    for names, room, _ in limits:
        if shares := sum(_SHARES[name] for name in names if name not in given):
            scales.append(Fraction(max(0, room - sum(given.get(name, 0) for name in names)), shares))
    sizes = {name: given.get(name, int(min(scales) * share)) for name, share in _SHARES.items()}

    for names, room, what in [*limits, (_INSIDE, sizes["train"], "training rows")]:
        if (needed := sum(sizes[name] for name in names)) > room:
            terms = " + ".join(f"{name} {sizes[name]:,}" for name in names if sizes[name])
            raise InputError(f"the split needs {needed:,} rows ({terms}), but there are {room:,} {what}")
    scored = ("validation", "calibration") if asked.evaluate == "validation" else ("candidates",)
    if sizes["train"] < 2 or not all(sizes[name] for name in scored):
        raise InputError(
            f"of {len(pool.distinct):,} distinct rows, the split leaves none to train on or to score"
        )
    return sizes


def draw(pool: Pool, asked: SplitSizes, seed: int) -> Split:
    sizes = resolve_sizes(asked, pool)
    rng = stream(seed, "split")
    inside, outside = _sources(asked, pool)
    drawn = rng.permutation(inside)
    members = drawn[: sizes["train"]]
    others = drawn[sizes["train"] :] if outside is None else rng.permutation(outside)
    record = np.concatenate([members, others[: sum(sizes[name] for name in _OUTSIDE)]])

    def parts(names: tuple[str, ...], start: int) -> dict[str, Array]:
        ends = start + np.cumsum([sizes[name] for name in names])
        return {name: np.arange(end - sizes[name], end) for name, end in zip(names, ends, strict=True)}

    member = parts(_INSIDE, 0)
    other = parts(_OUTSIDE, len(members))
    train = rng.permutation(len(members))
    known = rng.permutation(np.r_[member["known"], other["known"]])
    candidates = rng.permutation(np.r_[member["candidates"], other["candidates"]])
    measured = np.concatenate([known, candidates])
    calibration = member["calibration"]
    unused = other["validation"]
    if asked.evaluate == "validation":
        each = min(sizes["calibration"], sizes["validation"])
        measured = candidates = rng.permutation(
            np.r_[member["calibration"][:each], other["validation"][:each]]
        )
        # A defense answers otherwise for the rows that it was calibrated on, so it gets unscored ones.
        unscored = np.setdiff1d(train, np.r_[member["known"], calibration[:each]])
        calibration = unscored[::-1][: len(calibration)]
        unused = unused[each:]
    # The further rows of each person or repeated input come last, on the side of the one that was drawn.
    further, their_representatives = _further_rows(asked, pool, record)
    records = pool.records[np.concatenate([record, further])]
    split = Split(
        replace(records, unit=anonymous(records.unit, stream(seed, "units"))),
        train,
        representative=np.r_[: len(record), their_representatives],
        calibration=calibration,
        spare=other["spare"],
        known=known,
        candidates=candidates,
        measured=measured,
        unused=unused,
        validation=other["validation"],
    )
    if records.unit is None and not len(further):
        return split
    return replace(
        split, train=rng.permutation(split.all_rows_of(train)), spare=split.all_rows_of(split.spare)
    )


def _further_rows(asked: SplitSizes, pool: Pool, drawn: Array) -> tuple[Array, Array]:
    """The records that those drawn stand for, and the position of each one's representative among those."""
    record = np.arange(len(pool.records))
    position = np.full(len(record), -1)
    position[drawn] = np.arange(len(drawn))
    is_further = (pool.representative != record) & (position[pool.representative] >= 0)
    if asked.boundary == "official":  # a test row is never trained on, so one that repeats a member is unused
        is_further &= (record < (pool.first_test or 0)) == (pool.representative < (pool.first_test or 0))
    return record[is_further], position[pool.representative[is_further]]


def _sources(asked: SplitSizes, pool: Pool) -> tuple[Array, Array | None]:
    """Where members come from, and where non-members do if that is somewhere else."""
    if asked.boundary == "pooled":
        return pool.distinct, None
    if pool.first_test is None:
        raise InputError("split.boundary is official, but the data has no test part")
    return pool.distinct[pool.distinct < pool.first_test], pool.distinct[pool.distinct >= pool.first_test]


@dataclass(frozen=True)
class Planted:
    """How many canaries of each kind there are, on each side."""

    kinds: tuple[CanaryKind, ...]
    candidates: int
    known: int

    @property
    def twins(self) -> int:
        """The rows that are added to the training set."""
        return 2 * (self.candidates + self.known) if "duplicate" in self.kinds else 0


def canary_sizes(canaries: Canaries, sizes: dict[str, int]) -> Planted:
    count = max(1, sizes["candidates"] // 10) if canaries.count is None else canaries.count
    if count * len(canaries.kind) >= sizes["candidates"]:
        subject = "and" if len(canaries.kind) == 1 else "of each kind, and their sum"
        raise InputError(
            f"canaries.count is {count:,}, {subject} must be below the {sizes['candidates']:,} candidates"
        )
    return Planted(canaries.kind, count, sizes["known"] * count // sizes["candidates"])


def plant(split: Split, sizes: Planted, seed: int) -> Split:
    """Mislabel some candidates and known rows, members and non-members alike."""
    rng = stream(seed, "canaries")
    scored = split.balanced(split.candidates, sizes.candidates * len(sizes.kinds))
    known = split.balanced(split.known, sizes.known * len(sizes.kinds))
    planted = np.concatenate([scored, known])
    changed = split.scored_rows(planted)
    classes = split.records.spec.classes
    # A duplicate's rightly labelled twin is always trained on; only the copy's membership was drawn.
    duplicates = np.r_[split.balanced(scored, sizes.candidates), split.balanced(known, sizes.known)]
    duplicates = duplicates if sizes.twins else duplicates[:0]
    twins = split.scored_rows(duplicates)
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
        duplicates=duplicates,
        candidates=shuffled_subset(split.candidates, ~np.isin(split.candidates, planted)),
        known=shuffled_subset(split.known, ~np.isin(split.known, planted)),
        measured=split.measured[~np.isin(split.measured, planted)],
    )

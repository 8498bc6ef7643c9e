"""Training an audit's references, on complementary halves of the records."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bench.process import seeded, state_of_generators
from bench.progress import tracked
from bench.protocol.split import Split, shuffled_subset
from bench.protocol.subject import TrainedReference, Trainer
from bench.seeds import derived_seed, stream

_ROWS_THAT_A_CLASS_MAY_NEED = 5


class ReferenceTrainer(Trainer):
    """One way to make references."""

    description: str
    """What they are, as in "its references are ..."."""
    known_problem = ""
    """Why they cannot clear a model, even if they pass the check."""
    spare_non_members = 0
    """How many to keep out of every half, for `Split.spare`."""
    device = "cpu"
    is_known_to_suit_threads = False
    """Otherwise the first reference is trained alone, to find that out."""


def reference_pool(split: Split, spare: int = 0) -> Split:
    """Its candidates, which are halved, are every member and at most as many non-members.

    So a half is no larger than the audited model's own rows.
    """
    member = split.is_member(split.candidates)
    non_members = min(member.sum(), (~member).sum() - spare)
    pool = shuffled_subset(split.candidates, member | ((~member).cumsum() <= non_members))
    the_rest = np.setdiff1d(np.arange(len(split.records)), split.all_rows_of(pool))
    return replace(split, candidates=pool, spare=the_rest if spare else the_rest[:0])


def train_references(
    trainer: ReferenceTrainer, split: Split, numbers: Sequence[int], *, progress: bool
) -> list[TrainedReference]:
    """References 0 and 1 are a complementary pair, as are 2 and 3, and so on.

    Some learners refuse a half with too few rows of a class. The halves are then drawn again, with one more.
    """
    pool = reference_pool(split, trainer.spare_non_members)
    halves = [pool.reference(0, number) for number in numbers]
    while True:
        try:
            trained = _trained(trainer, halves, numbers)
            return list(tracked(trained, "Training references", len(halves), show=progress))
        except Exception:
            least = _fewest_of_a_class(split, halves) + 1
            redrawn = [_half_with_every_class(pool, least, number) for number in numbers]
            if least > _ROWS_THAT_A_CLASS_MAY_NEED or _fewest_of_a_class(split, redrawn) < least:
                raise
            halves = redrawn


def _trained(
    trainer: ReferenceTrainer, halves: Sequence[Split], numbers: Sequence[int]
) -> Iterator[TrainedReference]:
    """Side by side in threads, where that gives the same models as one after another does."""
    from joblib import Parallel, delayed

    def train(half: Split, seed: int) -> TrainedReference:
        return TrainedReference(trainer.train(half, seed), half.train)

    waiting = [
        (half, derived_seed("reference", number) % 2**31)
        for half, number in zip(halves, numbers, strict=True)
    ]
    suits_threads = trainer.is_known_to_suit_threads
    while waiting and not suits_threads:
        half, seed = waiting.pop(0)
        with seeded(seed, trainer.device):
            before = state_of_generators()
            reference = train(half, seed)
            suits_threads = reference.model.trains_alike_in_threads and state_of_generators() == before
        yield reference
    # In threads, the user's function is never pickled, and learners release the interpreter's lock.
    yield from Parallel(-1, backend="threading", return_as="generator")(
        delayed(train)(*each) for each in waiting
    )


def _fewest_of_a_class(split: Split, halves: Sequence[Split]) -> int:
    """The fewest rows that a half has of any class of which the model had more."""
    y = split.records.y
    classes = len(split.records.names.classes)
    if not classes:
        return _ROWS_THAT_A_CLASS_MAY_NEED
    counts = np.array([np.bincount(y[half.train], minlength=classes) for half in halves])
    is_short = counts < np.bincount(y[split.train], minlength=classes)
    return int(counts.min(where=is_short, initial=_ROWS_THAT_A_CLASS_MAY_NEED))


def _half_with_every_class(pool: Split, least: int, number: int) -> Split:
    """Each class is halved by itself. If that gives under `least`, as few records as can be are in both halves.

    Those are the same for every pair, so that all the other records stay in exactly half of the references.
    """
    rows = pool.all_rows_of(pool.candidates)
    labelled = pd.DataFrame({"unit": pool.representative[rows], "label": pool.records.y[rows]})
    labelled = labelled.drop_duplicates()
    labelled["of_class"] = labelled.groupby("label")["unit"].transform("size")
    is_needed = labelled["label"].isin(pool.records.y[pool.train])
    in_both = labelled["unit"][
        is_needed & (labelled.groupby("label").cumcount() < 2 * least - labelled["of_class"])
    ]
    # A person counts for the rarest class that they have.
    others = (
        labelled[~labelled["unit"].isin(in_both)]
        .sort_values("of_class", kind="stable")
        .drop_duplicates("unit")
    )
    rng = stream("even halves", number // 2)
    in_turn = others.sample(frac=1, random_state=rng).sort_values("label", kind="stable")["unit"]
    units = np.r_[in_both.unique(), in_turn.to_numpy()[number % 2 :: 2]]
    return replace(pool, train=rng.permutation(pool.all_rows_of(units)))

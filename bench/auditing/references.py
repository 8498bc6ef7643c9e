"""An audit's reference models: training them on complementary halves of the records, and choosing among them.

With `train=`, the user's own are checked, and never replaced. Otherwise the audit takes the first that pass
the check, of those that the kind of model can make. Where none passes, the closest are used, and the audit
has the caution `unlike-references`.
"""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bench.api import NotApplicable
from bench.checks.references import ReferenceCheck, check_references
from bench.process import seeded, state_of_generators
from bench.progress import tracked
from bench.protocol.attack import in_half_of
from bench.protocol.split import Split, shuffled_subset
from bench.protocol.subject import Subject, TrainedReference, Trainer
from bench.results.manifest import AuditedReferences
from bench.seeds import derived_seed, stream

_ROWS_THAT_A_CLASS_MAY_NEED = 5
_UNCHECKED = ReferenceCheck(None, "there are none")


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
    """Its candidates are the records that references train on: every member, and at most as many others.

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
    """Each class is halved by itself. If that gives under `least`, the fewest possible are in both halves.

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


@dataclass(frozen=True, eq=False)
class References:
    """An audit's reference models, in complementary pairs."""

    models: Sequence[TrainedReference] = ()
    source: str = ""
    """As in `AuditedReferences`."""
    check: ReferenceCheck = _UNCHECKED
    unavailable_because: str = ""
    remarks: Sequence[str] = ()

    @property
    def description(self) -> AuditedReferences | None:
        if not self.models:
            return None
        return AuditedReferences(
            source=self.source,
            count=len(self.models),
            distance_ratio=self.check.distance_ratio,
            problem=self.check.problem,
        )


def shareable_cause(error: Exception) -> str:
    """A model's own message may quote a record, so outputs that others read get only the error's type."""
    return str(error) if isinstance(error, NotApplicable) else type(error).__name__


def checked_references(
    trainer: ReferenceTrainer, subject: Subject, split: Split, count: int, *, progress: bool
) -> References:
    """From one trainer. Any fault of its own reaches the caller."""
    models = train_references(trainer, split, range(count), progress=progress)
    check = check_references(subject, models, split)
    check = replace(check, problem=check.problem or trainer.known_problem)

    remarks = []
    units = "rows" if split.records.unit is None else "persons"
    rows = int(np.isin(split.candidates, models[0].train).sum())
    members = int(split.is_member(split.candidates).sum())
    if rows < members:
        remarks.append(
            f"References have {rows:,} {units}, and the model had {members:,}, which weakens them. "
            "More non-members would cure that."
        )
    pool = reference_pool(split, trainer.spare_non_members).candidates
    if in_all := len(pool) - len(in_half_of(models, pool)):
        remarks.append(
            f"The learner needs every class, so {in_all:,} {units} of the rarest were in every reference. "
            "Only the attacks without references scored those."
        )
    return References(models, trainer.description, check, remarks=remarks)


def closest_references(
    ways: Iterable[Callable[[], ReferenceTrainer | None]],
    subject: Subject,
    split: Split,
    count: int,
    *,
    progress: bool,
) -> References:
    """Each of the `ways` gives a trainer if it applies, and is only tried if those before it fell short."""
    attempts: list[References] = []
    failures: list[str] = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the convergence of models that the user never asked for
        for find_trainer in ways:
            trainer = None
            try:
                trainer = find_trainer()
                if trainer is None:
                    continue
                attempts.append(checked_references(trainer, subject, split, count, progress=progress))
            except Exception as error:
                cause = shareable_cause(error)
                failures.append(f"{trainer.description if trainer else 'they'} could not be made ({cause})")
                continue
            if attempts[-1].check.sides_are_wrong:  # other references could only hide that
                return attempts[-1]
            if not attempts[-1].check.problem:
                break
    if not attempts:
        cause = "; ".join(failures) or "the model cannot be trained again"
        return References(unavailable_because=f"{cause}; pass train=")
    best = min(attempts, key=lambda each: _distrust(each.check))
    failures += [
        f"{each.source} were set aside, since {each.check.problem}" for each in attempts if each is not best
    ]
    return replace(best, remarks=[*(f"As references, {failure}." for failure in failures), *best.remarks])


def _distrust(check: ReferenceCheck) -> list[float]:
    """A sort key that puts the most trustworthy references first."""
    distance_from_ideal = abs(math.log(check.distance_ratio)) if check.distance_ratio else math.inf
    return [bool(check.problem), check.have_seen_members, distance_from_ideal]

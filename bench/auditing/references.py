"""An audit's reference models: training them on folds of the records, and choosing among them.

With `train=`, the user's own are checked, and never replaced. Otherwise the audit takes the first that pass
the check, of those that the kind of model can make. Where none passes, the closest are used, and the audit
has the caution `unlike-references`.
"""

import logging
import math
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bench.api import InputError, NotApplicable
from bench.auditing.trainers import PortableTrainer, ReferenceTrainer
from bench.checks.blind import BlindCheck
from bench.checks.references import ReferenceCheck, check_references, is_reproduced_by
from bench.cores import core_count, side_by_side
from bench.process import seeded, state_of_generators
from bench.progress import tracked
from bench.protocol.panel import Panel
from bench.protocol.split import HALVES, Folds, Split, shuffled_subset
from bench.protocol.subject import Subject, TrainedReference
from bench.results.manifest import AuditedReferences
from bench.seeds import derived_seed, stream

USUAL_REFERENCES = 8
_MOST_FOLDS = 10
_NEARLY_THE_SAME_SIZE = 0.98
_LEAST_SIZE_TO_CLEAR = 0.89
_ROWS_THAT_A_CLASS_MAY_NEED = 5
_REPLICAS = (-1, -2)  # numbers that no reference has
_UNCHECKED = ReferenceCheck(None, "there are none")


def reference_pool(split: Split, spare: int = 0) -> Split:
    """Its candidates are the records that references train on: every member, and at most as many others."""
    member = split.is_member(split.candidates)
    non_members = min(member.sum(), (~member).sum() - spare)
    pool = shuffled_subset(split.candidates, member | ((~member).cumsum() <= non_members))
    the_rest = np.delete(np.arange(len(split.records)), split.all_rows_of(pool))
    return replace(split, candidates=pool, spare=the_rest if spare else the_rest[:0])


def folds_of(pool: Split, count: int | None = None) -> Folds:
    """The fewest that give each reference the audited model's size, as five do for a split of 80 to 20.

    If `count` references are no whole number of such rounds, they make two rounds or more of another size.
    """
    share_inside = pool.is_member(pool.candidates).mean()
    fewest = math.ceil(1 / (1 - _NEARLY_THE_SAME_SIZE * share_inside))
    fewest = min(max(2, fewest), _MOST_FOLDS)
    size = fewest
    if count and count % fewest:
        if count % 2:
            raise InputError(
                f"references is {count}; expected an even number"
                + (f", or a multiple of {fewest}" if fewest % 2 else "")
            )
        larger_sizes = (size for size in range(fewest, count // 2) if count % size == 0)
        size = next(larger_sizes, max(2, count // 2))
    return Folds(size, 1 - share_inside)


def train_references(
    trainer: ReferenceTrainer, split: Split, folds: Folds, numbers: Sequence[int], title: str = ""
) -> list[TrainedReference]:
    """The references of these numbers. With a `title`, a progress bar shows the time that is left.

    Some learners refuse too few rows of a class. The folds are then drawn again, with one more.
    """
    pool = reference_pool(split, trainer.spare_non_members)
    splits = [pool.reference(0, number, folds) for number in numbers]
    while True:
        try:
            trained = _trained(trainer, splits, numbers, folds)
            return list(tracked(trained, title, len(splits), show=bool(title)))
        except Exception:
            least = _fewest_of_a_class(split, splits) + 1
            redrawn = [_with_every_class(pool, folds, least, number) for number in numbers]
            if least > _ROWS_THAT_A_CLASS_MAY_NEED or _fewest_of_a_class(split, redrawn) < least:
                raise
            splits = redrawn


def _trained(
    trainer: ReferenceTrainer, splits: Sequence[Split], numbers: Sequence[int], folds: Folds
) -> Iterator[TrainedReference]:
    """On a cluster if there is one, or in threads where that gives the same models as one thread does."""

    def seed_of(number: int) -> int:
        return derived_seed("reference", number) % 2**31

    def train(split: Split, number: int) -> TrainedReference:
        return TrainedReference(trainer.train(split, seed_of(number)), split.train, folds.round_of(number))

    waiting = list(zip(splits, numbers, strict=True))
    if isinstance(trainer, PortableTrainer) and trainer.scheduler:
        subjects = trainer.train_on_the_cluster(splits, list(map(seed_of, numbers)))
        for (split, number), subject in zip(waiting, subjects, strict=True):
            yield TrainedReference(subject, split.train, folds.round_of(number))
        return
    suits_threads = False
    if trainer.is_safe_in_threads:
        with seeded(0):
            before = state_of_generators()
            first = list(side_by_side(lambda each: train(*each), waiting[: core_count()]))
            suits_threads = state_of_generators() == before
        if suits_threads:  # otherwise they took each other's draws, and are trained again in turn
            yield from first
            del waiting[: len(first)]
    while waiting and not suits_threads:
        split, number = waiting.pop(0)
        with seeded(seed_of(number), trainer.device):
            before = state_of_generators()
            reference = train(split, number)
            suits_threads = reference.model.trains_alike_in_threads and state_of_generators() == before
        yield reference
    yield from side_by_side(lambda each: train(*each), waiting)


def _fewest_of_a_class(split: Split, splits: Sequence[Split]) -> int:
    """The fewest rows that a reference has of any class of which the model had more."""
    y = split.records.y
    classes = len(split.records.names.classes)
    if not classes:
        return _ROWS_THAT_A_CLASS_MAY_NEED
    counts = np.array([np.bincount(y[each.train], minlength=classes) for each in splits])
    is_short = counts < np.bincount(y[split.train], minlength=classes)
    return int(counts.min(where=is_short, initial=_ROWS_THAT_A_CLASS_MAY_NEED))


def _with_every_class(pool: Split, folds: Folds, least: int, number: int) -> Split:
    """Each class is dealt out among the folds. If that leaves under `least`, the fewest are never left out.

    Those are the same in every round, so that every round compares the same records.
    """
    rows = pool.all_rows_of(pool.candidates)
    labelled = pd.DataFrame({"unit": pool.representative[rows], "label": pool.records.y[rows]})
    labelled = labelled.drop_duplicates()
    labelled["of_class"] = labelled.groupby("label")["unit"].transform("size")
    is_needed = labelled["label"].isin(pool.records.y[pool.train])
    folds_left_out = max(1, math.ceil(folds.share_left_out * folds.count - 1e-9))
    may_be_dealt = (labelled["of_class"] - least) // folds_left_out * folds.count
    in_all = labelled["unit"][
        is_needed & (labelled.groupby("label").cumcount() < labelled["of_class"] - may_be_dealt)
    ]
    # A person counts for the rarest class that they have.
    others = (
        labelled[~labelled["unit"].isin(in_all)]
        .sort_values("of_class", kind="stable")
        .drop_duplicates("unit")
    )
    rng = stream("even folds", folds.round_of(number))
    by_class = others.sample(frac=1, random_state=rng).sort_values("label", kind="stable")["unit"].to_numpy()
    dealt = [rng.permutation(by_class[fold :: folds.count]) for fold in range(folds.count)]
    # Filled from the start, the first folds are the longest. `kept_by` cuts its order evenly.
    edges = np.ceil(np.arange(folds.count + 1) * len(by_class) / folds.count).astype(int)
    place = np.argsort(np.argsort(-np.diff(edges), kind="stable"))
    kept = folds.kept_by(number, np.concatenate([dealt[fold] for fold in place]))
    return replace(pool, train=rng.permutation(pool.all_rows_of(np.r_[in_all.unique(), kept])))


@dataclass(frozen=True, eq=False)
class References:
    """An audit's reference models, in whole rounds."""

    models: Sequence[TrainedReference] = ()
    source: str = ""
    """As in `AuditedReferences`."""
    check: ReferenceCheck = _UNCHECKED
    unavailable_because: str = ""
    remarks: Sequence[str] = ()
    can_clear: bool = False
    """As in `AuditedPanel`."""
    train_more: Callable[[Sequence[int], str], list[TrainedReference]] | None = None
    """From their numbers, and the title of a progress bar."""

    def first(self, count: int | None) -> Sequence[TrainedReference]:
        """That many, rounded up to whole rounds. None stands for all."""
        if count is None or count >= len(self.models):
            return self.models
        return [each for each in self.models if count and each.round <= self.models[count - 1].round]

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
    """For outputs that others read. A message may quote a record, unless it stands as such in the code."""
    if isinstance(error, NotApplicable):
        return str(error)
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_a_fixed_text = bool(frames) and str(error) in frames[-1].f_code.co_consts
    return f"{type(error).__name__}: {str(error).rstrip('.')}" if is_a_fixed_text else type(error).__name__


def checked_references(
    trainer: ReferenceTrainer,
    subject: Subject,
    split: Split,
    count: int | None,
    shift: BlindCheck | None,
    *,
    progress: bool,
) -> References:
    """From one trainer. Any fault of its own reaches the caller."""
    pool = reference_pool(split, trainer.spare_non_members)
    folds = HALVES if trainer.prefers_halves and not (count or 0) % 2 else folds_of(pool, count)

    def train(numbers: Sequence[int], title: str) -> list[TrainedReference]:
        return train_references(trainer, split, folds, numbers, title if progress else "")

    usual_count = folds.count * max(2, round(USUAL_REFERENCES / folds.count))
    panel = Panel(train(range(count or usual_count), "Training references"), split)
    check = check_references(subject, panel, are_of_its_kind=trainer.follows_the_recipe, shift=shift)
    remarks = []
    # Across a shift, the model is rightly unlike references of both sides. So test its recipe directly.
    is_in_doubt = (check.problem or check.model_leaks_more) and not check.have_seen_members
    if shift and trainer.follows_the_recipe and is_in_doubt:
        replicas = [each.model for each in _trained(trainer, [split, split], _REPLICAS, folds)]
        if is_reproduced_by(replicas, subject, panel):
            check = ReferenceCheck(check.distance_ratio, "")
            remarks.append("On the members alone, the references' recipe gives the model's answers.")
    check = replace(check, problem=check.problem or trainer.known_problem)

    if in_all := len(pool.candidates) - len(panel.candidates):
        units = "rows" if split.records.unit is None else "persons"
        remarks.append(
            f"The learner needs every class, so {in_all:,} {units} of the rarest were in every reference. "
            "Only the attacks without references scored those."
        )
    members = split.is_member(split.candidates).sum()
    have_its_size = np.isin(split.candidates, panel.models[0].train).sum() >= _LEAST_SIZE_TO_CLEAR * members
    can_clear = trainer.follows_the_recipe and have_its_size and not check.model_leaks_more
    return References(
        panel.models, trainer.description, check, remarks=remarks, can_clear=bool(can_clear), train_more=train
    )


def closest_references(
    ways: Iterable[Callable[[], ReferenceTrainer | None]],
    subject: Subject,
    split: Split,
    count: int | None,
    shift: BlindCheck | None,
    *,
    progress: bool,
) -> References:
    """Each of the `ways` gives a trainer if it applies, and is only tried if those before it fell short."""
    folds_of(reference_pool(split), count)  # a number that it refuses is no trainer's failure
    attempts: list[References] = []
    failures: list[str] = []
    with warnings.catch_warnings(record=True):
        warnings.simplefilter("ignore")  # about the convergence of models that the user never asked for
        for find_trainer in ways:
            trainer = None
            try:
                trainer = find_trainer()
                if trainer is None:
                    continue
                attempts.append(checked_references(trainer, subject, split, count, shift, progress=progress))
            except Exception as error:
                failure = f"{trainer.description if trainer else 'they'} could not be made"
                failures.append(f"{failure} ({shareable_cause(error)})")
                if not isinstance(error, NotApplicable):
                    logging.getLogger("bench").warning("As references, %s: %s", failure, error)
                continue
            if attempts[-1].check.model_leaks_less:  # other references could only hide that
                return attempts[-1]
            if not attempts[-1].check.problem:
                break
    if not attempts:
        cause = "; ".join(failures) or "the model cannot be trained again"
        return References(unavailable_because=f"{cause}; pass train=")
    best = min(attempts, key=lambda each: _distrust(each.check))
    failures = [f"{failure}; pass train= for references like the model" for failure in failures]
    failures += [
        f"{each.source} were set aside, since {each.check.problem}" for each in attempts if each is not best
    ]
    return replace(best, remarks=[*(f"As references, {failure}." for failure in failures), *best.remarks])


def _distrust(check: ReferenceCheck) -> list[float]:
    """A sort key that puts the most trustworthy references first."""
    distance_from_ideal = abs(math.log(check.distance_ratio)) if check.distance_ratio else math.inf
    return [bool(check.problem), check.have_seen_members, distance_from_ideal]

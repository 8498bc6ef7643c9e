"""Which references an audit gets.

1. With `train=`, the user's own. They are checked, and never replaced.
2. Otherwise, the first that pass the check, of those that the kind of model can make.

Where none passes, the closest are used, and the audit has the caution `unlike-references`.
"""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bench.api import NotApplicable
from bench.auditing.reference_training import ReferenceTrainer, reference_pool, train_references
from bench.checks.references import ReferenceCheck, check_references
from bench.protocol.attack import in_half_of
from bench.protocol.split import Split
from bench.protocol.subject import Subject, TrainedReference
from bench.results.manifest import AuditedReferences

_UNCHECKED = ReferenceCheck(None, "there are none")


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
            f"The learner needs every class, so {in_all:,} {units} of the rarest ones were in every reference. "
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

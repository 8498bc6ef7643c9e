"""Whether references can stand for the target: do they behave like it, and have they not seen its members?"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bench import metrics
from bench.api import Array, Samples
from bench.metrics.intervals import auc_spread
from bench.protocol.attack import in_half_of
from bench.protocol.split import Split
from bench.protocol.subject import Subject, TrainedReference

_HIGHEST_RATIO = 1.2
_LOWEST_RATIO = 0.8
_LEAST_TOLERANCE_WITH_FEW = 0.1
_FEW_REFERENCES = 4
_CONTAMINATED_ABOVE_Z = 3.5  # sound references exceed it, either way, one time in two thousand
_MOST_COMPARED = 8
_LEAST_LIFT_TO_TELL = 0.1
_MOST_NON_MEMBERS_TRAINED_ON = 0.2
_RELATED_ABOVE_Z = 3


@dataclass(frozen=True)
class ReferenceCheck:
    distance_ratio: float | None
    """The target's distance from the references, over their distance from one another. 1 is ideal.

    None if the references do not differ from one another.
    """
    problem: str
    """Why they cannot be trusted. Empty if they can."""
    have_seen_members: bool = False
    sides_are_wrong: bool = False
    """They resemble the model, and show that it was trained on records given as non-members."""


def check_references(
    target: Subject,
    references: Sequence[TrainedReference],
    split: Split,
    *,
    unpaired: Sequence[Subject] = (),
) -> ReferenceCheck:
    """The references come in complementary pairs. Without probabilities, their signals are compared.

    Where the pairs were put together from `unpaired` models, record by record, those models are compared.
    """
    candidates = in_half_of(references, split.candidates)
    rows = split.records.samples(candidates)
    references = references[:_MOST_COMPARED]
    paired = [reference.model for reference in references]

    answers_of = comparable_answers(target, rows)
    target_answers = answers_of(target)
    answers = [answers_of(model) for model in unpaired[:_MOST_COMPARED] or paired]
    from_target = float(np.mean([distance(target_answers, own) for own in answers]))
    from_the_others = _distances_among(answers, are_paired=not unpaired)
    among = float(from_the_others.mean())
    distance_ratio = from_target / among if among > 0 else None

    signals = np.array([model.signal(rows) for model in paired])
    trained_on = np.array([np.isin(candidates, reference.train) for reference in references])
    member = split.is_member(candidates)
    if _know_the_members(signals, trained_on, member):
        problem = (
            "references that never trained on a record can tell whether the model did, so they start from "
            "its weights, or the sides differ"
        )
        return ReferenceCheck(distance_ratio, problem, have_seen_members=True)
    if distance_ratio is None:
        return ReferenceCheck(None, "the references all answer alike, so they did not learn from their rows")

    share_of_rows = len(references[0].train) / len(split.train)
    if problem := _problem_of_distance(distance_ratio, from_the_others, len(answers), share_of_rows):
        return ReferenceCheck(distance_ratio, problem)
    share = _share_of_non_members_trained_on(target.signal(rows), signals, trained_on, member)
    if share > _MOST_NON_MEMBERS_TRAINED_ON:
        problem = (
            f"the model answers as if it had been trained on {min(share, 1):.0%} of the non-members, which "
            "hides leaks. Check that the sides are those of its real training, and that it was not fitted "
            "again on all the rows"
        )
        return ReferenceCheck(distance_ratio, problem, sides_are_wrong=True)
    return ReferenceCheck(distance_ratio, "")


def comparable_answers(target: Subject, rows: Samples) -> Callable[[Subject], Array]:
    """Gives any model's answers on the rows, in the form in which their `distance` is taken."""
    if "probs" in target.offers or "signal" not in target.offers:  # labels alone count as sure probabilities
        return lambda model: model.probs(rows.x)
    usual_loss = float(np.quantile(np.abs(target.signal(rows)), 0.9)) or 1
    # A few large losses must not decide the distance.
    return lambda model: np.arcsinh(model.signal(rows) / usual_loss)


def distance(first: Array, second: Array) -> float:
    """Between two models' answers for the same records."""
    return float(np.abs(first - second).mean())


def _distances_among(answers: Sequence[Array], *, are_paired: bool) -> Array:
    """Each reference's mean distance from those that share half of its rows, as the target does."""
    if are_paired and len(answers) == 2:  # these two share no row, which doubles the variance between them
        return np.array([distance(*answers) / math.sqrt(2)])
    distances = np.full((len(answers), len(answers)), np.nan)
    for first, second in itertools.combinations(range(len(answers)), 2):
        if not are_paired or first // 2 != second // 2:
            distances[first, second] = distances[second, first] = distance(answers[first], answers[second])
    return np.asarray(np.nanmean(distances, axis=1))


def _problem_of_distance(ratio: float, distances: Array, references: int, share_of_rows: float) -> str:
    """Empty if the target is about as far from the references as they are from one another."""
    tolerance = _tolerance(distances)
    if ratio > _HIGHEST_RATIO + tolerance:
        return f"the model is {ratio:.1f} times as far from the references as they are from one another"
    # A target with more rows than the references varies less, and so lies nearer to them.
    expected = math.sqrt(min(1, share_of_rows))
    if references > 2 and ratio < expected * (_LOWEST_RATIO - tolerance):
        return (
            f"the model is only {ratio:.1f} times as far from the references as they are from one "
            "another, so they start from its weights, or are far noisier than it"
        )
    return ""


def _tolerance(distances: Array) -> float:
    """How much nearer or further a model lands by chance, as the references themselves show."""
    spread = 2 * float(distances.std(ddof=1) / distances.mean()) if len(distances) > 1 else 0.0
    if len(distances) <= _FEW_REFERENCES:  # too few to show their own spread
        return max(spread, _LEAST_TOLERANCE_WITH_FEW)
    return spread


def _know_the_members(signals: Array, trained_on: Array, member: Array) -> bool:
    """Whether the signals of the references that lacked a record tell if the target was trained on it."""
    without_the_record = signals.mean(axis=0, where=~trained_on)
    auc = metrics.Roc.of(without_the_record, member).auc
    return abs(auc - 0.5) / auc_spread(member.sum(), (~member).sum()) > _CONTAMINATED_ABOVE_Z


def _share_of_non_members_trained_on(
    target: Array, signals: Array, trained_on: Array, member: Array
) -> float:
    """A cautious estimate, from how much training on a record lifts a signal. 0 where it lifts too little.

    A model may be surer than its references of every record. So the non-members must also look as much like
    its members as that share implies.
    """
    first_is_inside = trained_on[0::2]
    inside = np.where(first_is_inside, signals[0::2], signals[1::2])
    outside = np.where(first_is_inside, signals[1::2], signals[0::2])

    def lift(signal: Array, records: Array) -> float:
        """How often it is above that of a reference which lacked the record, less one half."""
        return float((signal > outside)[:, records].mean() - (signal < outside)[:, records].mean()) / 2

    by_training = lift(inside, ~member)
    if by_training < _LEAST_LIFT_TO_TELL:
        return 0
    of_non_members = lift(target, ~member)
    missing_from_members = by_training - (lift(target, member) - of_non_members)
    chance = math.sqrt(1 / member.sum() + 1 / (~member).sum())  # two standard errors
    # If a share s of the non-members was trained on, they are lifted by s × `by_training`, and the members'
    # lead over them falls short by as much. Each gives an estimate of s, and the smaller one is taken.
    return (min(of_non_members, missing_from_members) - chance) / by_training


def are_unrelated(first: Subject, second: Subject, rows: Samples, memberships: Sequence[Array]) -> bool:
    """Models of one task find the same records hard. Answers that were shuffled do not show that.

    Records are ranked among those of their class and of their side in each model, since files that are
    sorted by these would agree in them anyway.
    """
    signals = pd.DataFrame({"first": first.signal(rows), "second": second.signal(rows)})
    alike = [rows.y, *memberships]
    ranks = signals.groupby(alike).rank(pct=True)
    centred = ranks - ranks.groupby(alike).transform("mean")
    products = centred["first"] * centred["second"]
    spread = math.sqrt((products**2).sum())
    return spread > 1e-9 and bool(products.sum() / spread < _RELATED_ABOVE_Z)

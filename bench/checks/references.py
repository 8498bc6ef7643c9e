"""Whether references can stand for the target: do they answer and leak like it, without its members?"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bench import metrics
from bench.api import Array, Samples
from bench.checks.blind import BlindCheck
from bench.checks.leaks import share_of_the_references_leak
from bench.metrics.intervals import auc_spread
from bench.protocol.panel import Panel
from bench.protocol.subject import Subject

_HIGHEST_RATIO = 1.2
_LOWEST_RATIO = 0.8
_LEAST_TOLERANCE_WITH_FEW = 0.1
_FEW_REFERENCES = 4
_LUCK_IN_ONE_DIRECTION = 1.6
_CONTAMINATED_ABOVE_Z = 3.5  # sound references exceed it, either way, one time in two thousand
_FEWEST_ROWS_COMPARED = 1000
_MOST_ANSWERS_COMPARED = 500_000
_ROUNDS_COMPARED = 4
_RELATED_ABOVE_Z = 3
_LEAST_SHARE_OF_THE_LEAK = 0.85
_LEAST_SHARE_OF_A_DISTANT_LEAK = 0.6
_MOST_SHARE_OF_THE_LEAK = 1.25
_LEAKS_LESS = (
    "the model leaks clearly less than its references, so the sides are probably not those of its training. "
    "It may have been fitted again on all the rows, or on another split; the members may be a sample of its "
    "training set; its answers may be out-of-bag; or it stopped early, and the references did not"
)


@dataclass(frozen=True)
class ReferenceCheck:
    distance_ratio: float | None
    """The target's distance from the references, over their distance from one another. 1 is ideal.

    None if the references do not differ from one another.
    """
    problem: str
    """Why they cannot be trusted. Empty if they can."""
    have_seen_members: bool = False
    model_leaks_less: bool = False
    model_leaks_more: bool = False


def check_references(
    target: Subject,
    references: Panel,
    *,
    are_of_its_kind: bool,
    unpaired: Sequence[Subject] = (),
    shift: BlindCheck | None = None,
) -> ReferenceCheck:
    """Without probabilities, their signals are compared.

    Where the rounds were put together from `unpaired` models, record by record, those models are compared.
    """
    compared = [each for each in references.models if each.round < _ROUNDS_COMPARED]
    panel = replace(references, models=compared)
    split = panel.split
    answers_of = comparable_answers(target, split.records.samples(panel.candidates))
    target_answers = answers_of(target)
    answers = [
        answers_of(model) for model in unpaired[: 2 * _ROUNDS_COMPARED] or [each.model for each in compared]
    ]
    from_target = float(np.mean([distance(target_answers, own) for own in answers]))
    from_the_others = _distances_among(
        answers, range(len(answers)) if unpaired else [each.round for each in compared]
    )
    among = float(from_the_others.mean())
    distance_ratio = from_target / among if among > 0 else None

    signals = panel.signals(target)
    member = split.is_member(panel.candidates)
    auc_of_a_shift = shift.auc if shift else 0.5
    if _know_the_members(panel, member, auc_of_a_shift):
        problem = (
            "references that never trained on a record can tell whether the model did, so they start from "
            "its weights, or the sides differ"
        )
        return ReferenceCheck(distance_ratio, problem, have_seen_members=True)
    if distance_ratio is None:
        return ReferenceCheck(None, "the references all answer alike, so they did not learn from their rows")

    share_of_rows = min(1, len(compared[0].train) / len(split.train))
    by_luck = (
        _distance_by_luck(answers, len(compared) // panel.rounds) if are_of_its_kind and not unpaired else 0
    )
    problem = _problem_of_distance(distance_ratio, from_the_others, share_of_rows, by_luck)
    is_distant = bool(problem) and distance_ratio > 1
    share_of_leak = share_of_the_references_leak(signals, panel.members, member, are_distant=is_distant)
    # References of another kind may well leak somewhat more, and then closer ones are sought.
    least_share = _LEAST_SHARE_OF_A_DISTANT_LEAK if is_distant else _LEAST_SHARE_OF_THE_LEAK
    # A model with more rows than its references rests less on each.
    if share_of_leak < least_share * share_of_rows:
        return ReferenceCheck(distance_ratio, _LEAKS_LESS, model_leaks_less=True)
    return ReferenceCheck(distance_ratio, problem, model_leaks_more=share_of_leak > _MOST_SHARE_OF_THE_LEAK)


def is_reproduced_by(replicas: Sequence[Subject], target: Subject, references: Panel) -> bool:
    """Whether two new models of its own members answer as the target does, and so share its recipe."""
    answers_of = comparable_answers(target, references.split.records.samples(references.candidates))
    own, first, second, reference = map(answers_of, [target, *replicas, references.models[0].model])
    from_the_replicas = (distance(own, first) + distance(own, second)) / 2
    allowed = _HIGHEST_RATIO * distance(first, second) + _LEAST_TOLERANCE_WITH_FEW * distance(
        first, reference
    )
    return from_the_replicas <= allowed


def comparable_answers(target: Subject, rows: Samples) -> Callable[[Subject], Array]:
    """Gives any model's answers on the rows, in the form in which their `distance` is taken.

    The rows come in a random order, and only so many are read as a mean needs.
    """
    rows = rows[: max(_FEWEST_ROWS_COMPARED, _MOST_ANSWERS_COMPARED // (int(rows.y.max()) + 1))]
    if "probs" in target.offers or "signal" not in target.offers:  # labels alone count as sure probabilities
        return lambda model: model.probs(rows.x)
    usual_loss = float(np.quantile(np.abs(target.signal(rows)), 0.9)) or 1
    # A few large losses must not decide the distance.
    return lambda model: np.arcsinh(model.signal(rows) / usual_loss)


def distance(first: Array, second: Array) -> float:
    """Between two models' answers for the same records."""
    return float(np.abs(first - second).mean())


def _distances_among(answers: Sequence[Array], rounds: Sequence[int]) -> Array:
    """Each reference's mean distance from those of other rounds, which share as many rows as the target."""
    is_one_round = len(set(rounds)) == 1
    distances = np.full((len(answers), len(answers)), np.nan)
    for first, second in itertools.combinations(range(len(answers)), 2):
        if is_one_round or rounds[first] != rounds[second]:
            distances[first, second] = distances[second, first] = distance(answers[first], answers[second])
    # The k models of one round share fewer rows, which multiplies the variance between them by k / (k − 1).
    return np.asarray(
        np.nanmean(distances, axis=1) * (math.sqrt(1 - 1 / len(answers)) if is_one_round else 1)
    )


def _problem_of_distance(ratio: float, distances: Array, share_of_rows: float, by_luck: float) -> str:
    """Empty if the target is about as far from the references as they are from one another."""
    tolerance = _tolerance(distances)
    if ratio > _HIGHEST_RATIO + max(tolerance, by_luck):
        return f"the model is {ratio:.1f} times as far from the references as they are from one another"
    # A target with more rows than the references varies less, and so lies nearer to them.
    expected = math.sqrt(share_of_rows)
    if len(distances) > 2 and ratio < expected * (_LOWEST_RATIO - tolerance):
        return (
            f"the model is only {ratio:.1f} times as far from the references as they are from one "
            "another, so they start from its weights, or are far noisier than it"
        )
    return ""


def _distance_by_luck(answers: Sequence[Array], round_size: int) -> float:
    """How much further one model may land, if models differ in only a few directions, as linear ones do.

    With d directions, the differences within two rounds have a squared cosine of 1 / d on average.
    """
    by_round = np.reshape(answers, (len(answers) // round_size, round_size, -1))
    differences = np.diff(by_round, axis=1)
    differences /= np.linalg.norm(differences, axis=2, keepdims=True) + 1e-300
    cosines = [first @ second.T for first, second in itertools.combinations(differences, 2)]
    return _LUCK_IN_ONE_DIRECTION * math.sqrt(np.mean(np.square(cosines))) if cosines else 0


def _tolerance(distances: Array) -> float:
    """How much nearer or further a model lands by chance, as the references themselves show."""
    spread = 2 * float(distances.std(ddof=1) / distances.mean()) if len(distances) > 1 else 0.0
    if len(distances) <= _FEW_REFERENCES:  # too few to show their own spread
        return max(spread, _LEAST_TOLERANCE_WITH_FEW)
    return spread


def _know_the_members(panel: Panel, member: Array, auc_of_a_shift: float) -> bool:
    """Whether the signals of the references that lacked a record tell if the target was trained on it."""
    # One row of each person, since the number of a person's rows may tell their side.
    rows = panel.split.records.samples(panel.candidates)
    signals = np.array([each.model.signal(rows) for each in panel.models])
    auc = metrics.Roc.of(signals.mean(axis=0, where=~panel.members), member).auc
    return (max(auc, 1 - auc) - auc_of_a_shift) / auc_spread(
        member.sum(), (~member).sum()
    ) > _CONTAMINATED_ABOVE_Z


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

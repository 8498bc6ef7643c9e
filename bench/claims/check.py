"""From trials to a lower bound on ε, and to how large a fault that bound could have missed."""

import math
from dataclasses import dataclass
from typing import Literal

from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from bench import metrics
from bench.claims.trials import Guesses, Trials
from bench.metrics.gaussian import gaussian_epsilon
from bench.metrics.guesses import any_mechanism_bound, gaussian_bound
from bench.metrics.intervals import auc_spread

CLAIM_EXCEEDED = "claim-exceeded"
NOT_REFUTED = "not-refuted"
INCONCLUSIVE = "inconclusive"

Mechanism = Literal["any", "gaussian"]

_NORMS = (1, 4, 16, 64)
_SHARES_GUESSED = (0.005, 0.02, 0.08, 0.3)
"""At each end of the order. They are fixed beforehand, and share the level."""
_POWER = 0.9
_CLEAR_Z = 3
_LARGEST_MU = 12
_DECLARE_GAUSSIAN_NOISE = (
    'If the noise is Gaussian, as in DP-SGD, pass mechanism="gaussian", or in a plugin set '
    "noise_is_gaussian. Otherwise check the code at a smaller epsilon."
)


@dataclass(frozen=True)
class Claim:
    epsilon: float
    delta: float
    mechanism: Mechanism


@dataclass(frozen=True)
class Effort:
    """How many trainings choose the rows' norm, for each that is tried, and how many then test the claim."""

    pilots: int
    trials: int


@dataclass(frozen=True, repr=False)
class EpsilonCheck:
    """What `bench.audit_epsilon` gives. Printed, it is the summary."""

    claim: Claim
    """Its `epsilon`, `delta` and `mechanism`."""
    lower: float
    """The measured lower bound on ε, with 95% confidence."""
    could_miss: float
    """The least true ε that the check catches nine times in ten.

    That assumes Gaussian noise, and a model whose answers reveal as much as its training allows.
    """
    auc: float
    """How well the rows that were trained on were told from the others."""
    rows: int
    """How many made-up rows the trials had in all."""

    @property
    def verdict(self) -> str:
        """`claim-exceeded`, `not-refuted`, or `inconclusive` if the check could not have refuted it."""
        if self.lower > self.claim.epsilon:
            return CLAIM_EXCEEDED
        return INCONCLUSIVE if self._why_powerless() else NOT_REFUTED

    def _why_powerless(self) -> str:
        """Empty if a false claim could have been refuted."""
        if self.auc < 0.5 + _CLEAR_Z * auc_spread(self.rows / 2, self.rows / 2):
            return (
                "The model showed no trace of its training rows, so the claim was not tested. Try a linear "
                "model, large batches and a higher learning rate."
            )
        if not math.isinf(self.could_miss):
            return ""
        reason = "This check cannot refute so large a claim, even for training with no privacy at all."
        if self.claim.mechanism == "any":
            return f"{reason} {_DECLARE_GAUSSIAN_NOISE}"
        return f"{reason} Check the code at a smaller epsilon."

    def __str__(self) -> str:
        claim = f"epsilon = {self.claim.epsilon:.3g} for one record, at delta = {self.claim.delta:g}"
        measured = f"With 95% confidence, epsilon is at least {self.lower:.2f}."
        lines = [f"{self.verdict}: the claim is {claim}. {measured}"]
        if self.claim.mechanism == "gaussian":
            lines.append("That bound holds only if the noise is Gaussian.")
        if self.verdict == CLAIM_EXCEEDED:
            lines.append(
                "Check the noise, the clipping of each record, and the steps that the accountant counts."
            )
        elif self.verdict == INCONCLUSIVE:
            lines.append(self._why_powerless())
        else:
            lines.append(
                f"This does not prove the claim. The check could have missed a true epsilon of up to "
                f"{self.could_miss:.1f}, or more if the model is deep or its batches are small."
            )
        return "\n".join(lines)

    __repr__ = __str__


def check_claim(trials: Trials, claim: Claim, effort: Effort) -> EpsilonCheck:
    """The best norm depends on the unknown clip. Pilots choose it, and other trials test the claim."""
    pilots = {
        norm: Guesses.pooled([trials.run(f"pilot {number}", norm) for number in range(effort.pilots)])
        for norm in _NORMS
    }
    norm = max(pilots, key=lambda each: _strength(pilots[each]))
    guesses = Guesses.pooled([trials.run(f"trial {number}", norm) for number in range(effort.trials)])
    if _z(pilots[norm]) < -_CLEAR_Z:
        guesses = Guesses(-guesses.score, guesses.member)
    rows = len(guesses.member)
    lower = max(
        _bound(claim, rows, each_way, guesses.right_of(each_way)) for each_way in _guess_counts(claim, rows)
    )
    auc = metrics.Roc.of(guesses.score, guesses.member).auc
    return EpsilonCheck(claim, lower, _smallest_fault_caught(claim, rows), auc, rows)


def _z(guesses: Guesses) -> float:
    members = int(guesses.member.sum())
    if not 0 < members < len(guesses.member):
        return 0
    return (metrics.Roc.of(guesses.score, guesses.member).auc - 0.5) / auc_spread(
        members, len(guesses.member) - members
    )


def _strength(guesses: Guesses) -> float:
    """A model that is clearly less sure of its own rows gives them away too."""
    z = _z(guesses)
    return -z if z < -_CLEAR_Z else z


def _guess_counts(claim: Claim, rows: int) -> list[int]:
    if claim.mechanism == "gaussian":
        return [rows // 2]
    return [max(1, round(share * rows)) for share in _SHARES_GUESSED]


def _bound(claim: Claim, rows: int, each_way: int, right: int) -> float:
    if claim.mechanism == "gaussian":
        return gaussian_bound(2 * each_way, right, claim.delta, metrics.LEVEL)
    return any_mechanism_bound(rows, 2 * each_way, right, claim.delta, metrics.LEVEL / len(_SHARES_GUESSED))


def _smallest_fault_caught(claim: Claim, rows: int) -> float:
    """Found by bisection over the μ of scores that are normal on both sides."""
    if not _is_caught(_LARGEST_MU, claim, rows):
        return math.inf
    missed = 0.0
    caught = float(_LARGEST_MU)
    for _ in range(10):
        mu = (missed + caught) / 2
        if _is_caught(mu, claim, rows):
            caught = mu
        else:
            missed = mu
    return gaussian_epsilon(caught, claim.delta or 1e-5)


def _is_caught(mu: float, claim: Claim, rows: int) -> bool:
    for each_way in _guess_counts(claim, rows):
        share = each_way / rows
        cut = brentq(lambda cut, share=share: (ndtr(-cut) + ndtr(mu - cut)) / 2 - share, -10, mu + 10)
        accuracy = min(1, ndtr(mu - cut) / 2 / share)
        luck = ndtri(_POWER) * math.sqrt(2 * each_way * accuracy * (1 - accuracy))
        if _bound(claim, rows, each_way, max(0, round(2 * each_way * accuracy - luck))) > claim.epsilon:
            return True
    return False

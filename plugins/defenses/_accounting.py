"""The least noise that keeps DP-SGD within its budget, by Opacus's accountants."""

import math
import warnings
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from opacus.accountants import RDPAccountant, create_accountant
from opacus.accountants.utils import get_noise_multiplier

from bench.api import NotApplicable

_PRV_LIMIT = 100  # past this the PRV accountant overflows
# PRV's rounding errors add about 1e-16 to δ for each step. Near that it can understate ε without raising.
_PRV_LEAST_DELTA_PER_STEP = 1e-13
_TOLERANCE = 1 / 200
_BISECTIONS = 12


class Budget(NamedTuple):
    """A noise multiplier, the ε that it spends, and the accountant that certified that."""

    noise_multiplier: float
    epsilon: float
    accountant: str


@cache
def least_noise(
    epsilon: float, delta: float, rate: float, steps: int, accountant: str, earlier_mu: float = 0
) -> Budget:
    """The least noise with which `steps` steps, each sampling rows at `rate`, stay within (ε, δ).

    `earlier_mu` is that of a Gaussian mechanism which has already read the rows, and which ε includes.
    Where the PRV accountant cannot certify less noise than RDP, the budget is RDP's and says so.
    """
    orders = list(RDPAccountant.DEFAULT_ALPHAS)
    # Opacus's own Rényi orders cannot certify an ε below about 0.1 at δ = 1e-5. That grows with log(1/δ).
    if epsilon < 0.3 * max(1, math.log(delta) / math.log(1e-5)):
        orders += [2**power for power in range(7, 13)]

    def spent(noise: float, mechanism: str) -> Budget:
        history = [(noise, rate, steps), *([(1 / earlier_mu, 1.0, 1)] if earlier_mu else [])]
        return Budget(noise, _bound(history, delta, mechanism, epsilon, orders), mechanism)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about noise levels that the search only passes through
        enough = get_noise_multiplier(
            target_epsilon=epsilon,
            target_delta=delta,
            sample_rate=rate,
            steps=steps,
            accountant="rdp",
            epsilon_tolerance=epsilon * _TOLERANCE,
            alphas=orders,
        )
        if earlier_mu:  # Opacus's search knows of no history
            enough = _least_from(enough, lambda noise: spent(noise, "rdp").epsilon <= epsilon)
        best = spent(enough, "rdp")
        if not _prv_applies(accountant, epsilon, delta, steps):
            return best
        # Search just below RDP's noise. Far less noise would need a grid of gigabytes.
        low = 0.7 * enough
        high = enough
        for _ in range(_BISECTIONS):
            try:
                tried = spent(math.sqrt(low * high), "prv")
            except (ValueError, RuntimeError):  # Opacus distrusts its own grid
                break
            if 0 <= tried.epsilon <= epsilon:
                best = tried
                high = tried.noise_multiplier
                if tried.epsilon >= epsilon * (1 - _TOLERANCE):
                    break
            else:
                low = tried.noise_multiplier
        return best


@cache
def spent_by(noise: float, delta: float, rate: float, steps: int, accountant: str) -> Budget:
    """The ε that this much noise gives, by whichever accountant certifies less."""
    history = [(noise, rate, steps)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that other Rényi orders might certify less
        by_rdp = Budget(noise, _bound(history, delta, "rdp", 0, RDPAccountant.DEFAULT_ALPHAS), "rdp")
        if not _prv_applies(accountant, by_rdp.epsilon, delta, steps):
            return by_rdp
        try:
            by_prv = _bound(history, delta, "prv", by_rdp.epsilon, [])
        except (ValueError, RuntimeError):  # Opacus distrusts its own grid
            return by_rdp
    return Budget(noise, by_prv, "prv") if 0 <= by_prv < by_rdp.epsilon else by_rdp


def _prv_applies(accountant: str, epsilon: float, delta: float, steps: int) -> bool:
    return accountant == "prv" and epsilon <= _PRV_LIMIT and delta >= steps * _PRV_LEAST_DELTA_PER_STEP


def _bound(
    history: list[tuple[float, float, int]],
    delta: float,
    mechanism: str,
    expected: float,
    orders: list[float],
) -> float:
    """`history` has the noise, the sampling rate and the steps of each mechanism that read the rows."""
    counter = create_accountant(mechanism)
    counter.history = history
    if mechanism == "rdp":
        return float(counter.get_epsilon(delta, alphas=orders))
    # PRV's grid has ε / eps_error points, and its bound includes that error.
    return float(counter.get_epsilon(delta, eps_error=max(0.01, expected * _TOLERANCE / 4)))


def _least_from(too_little: float, is_enough: Callable[[float], bool]) -> float:
    enough = 1.6 * too_little
    while not is_enough(enough):
        if enough > 100 * too_little:
            raise NotApplicable(
                "the budget is too small to pay for the preparation; pass classes= and spare="
            )
        enough *= 2
    while enough > too_little * (1 + _TOLERANCE):
        middle = math.sqrt(too_little * enough)
        if is_enough(middle):
            enough = middle
        else:
            too_little = middle
    return enough

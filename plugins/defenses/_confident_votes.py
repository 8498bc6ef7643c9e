"""Confident-GNMax, and its data-dependent cost in Rényi privacy (Papernot et al. 2018)."""

import math

import numpy as np
from scipy.special import log_ndtr, logsumexp

from bench.api import Array


def log_chance_of_upset(votes: Array, sigma: float) -> float:
    """A bound on the chance that the noisy vote is not the plain one."""
    losing = np.delete(votes, votes.argmax())
    return min(
        math.log(1 - 1 / len(votes)),
        float(logsumexp(log_ndtr((losing - votes.max()) / (math.sqrt(2) * sigma)))),
    )


def dependent_cost(log_q: float, sigma: float, orders: Array) -> Array:
    """At each order. Where the theorem's conditions fail, it is the data-independent cost."""
    plain, second = orders / sigma**2, sigma * math.sqrt(-log_q)
    first = second + 1
    cost_first, cost_second = first / sigma**2, second / sigma**2
    if second <= 1 or log_q + cost_second >= 0:
        return plain
    if log_q > (second - 1) * cost_second - second * math.log(first * second / ((first - 1) * (second - 1))):
        return plain
    log_stay = math.log1p(-math.exp(log_q))
    log_a = log_stay - math.log1p(-math.exp((log_q + cost_second) * (1 - 1 / second)))
    log_b = cost_first - log_q / (first - 1)
    bound = np.logaddexp(log_stay + (orders - 1) * log_a, log_q + (orders - 1) * log_b) / (orders - 1)
    return np.where(orders < first, np.minimum(plain, bound), plain)


def threshold_cost(votes: Array, threshold: float, sigma: float, orders: Array) -> Array:
    """Only the top count is tested, so the sensitivity is 1, and not the √2 of a whole vote."""
    log_q = float(log_ndtr(-abs(votes.max() - threshold) / sigma))
    return dependent_cost(log_q, math.sqrt(2) * sigma, orders)


def answer_cost(votes: Array, sigma: float, orders: Array) -> Array:
    return dependent_cost(log_chance_of_upset(votes, sigma), sigma, orders)

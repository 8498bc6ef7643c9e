"""The terms of differential privacy that a defense and the host share."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PrivacyBudget:
    """What a private defense may spend in all."""

    epsilon: float
    """The most that the whole fit may spend."""
    delta: float
    """The δ that goes with it."""
    replaces: bool = False
    """Whether ε is for replacing a record. Otherwise it is for adding or removing one."""


@dataclass(frozen=True)
class Preparation:
    """What `bench.fit` spends on the private rows' classes, categories and scales, and on calibration."""

    mu: float = 0
    """It counts as one Gaussian mechanism whose noise is 1 / `mu` times its sensitivity."""
    delta: float = 0
    """The chance that it named a value which only one record has. This comes off the budget's δ."""

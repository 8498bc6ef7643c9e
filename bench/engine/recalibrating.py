"""Choosing the answers that a fitted defense is calibrated on, which must be like those for new records."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bench.api import Learner, NotApplicable, PrivacyBudget
from bench.calibration.probabilities import Recalibration
from bench.engine.defender import DefenseTrainer
from bench.metrics.gaussian import gaussian_mu
from bench.protocol.split import Split
from bench.protocol.target import Deployed
from bench.seeds import stream

_SMOOTHING_OF_A_LEARNER = 1e-3
_SMOOTHING_OF_A_NETWORK = 1e-100
_SHARE_HELD_OUT_IN_A_TRIAL = 0.25
_FEWEST_ROWS = 200
_MOST_ROWS_WITHOUT_NOISE = 20_000
_NOISE_WANTED_FOR_EACH_UNIT = 1 / 500
_LEAST_SHARE_OF_THE_BUDGET = 0.01
_MOST_SHARE_OF_THE_BUDGET = 0.15


def noise_for(budget: PrivacyBudget, units: int) -> float:
    """On each count of a private calibration's histogram."""
    whole = gaussian_mu(budget.epsilon, budget.delta)
    most, least = (
        _sensitivity(budget) / (whole * math.sqrt(share))
        for share in (_LEAST_SHARE_OF_THE_BUDGET, _MOST_SHARE_OF_THE_BUDGET)
    )
    return float(np.clip(_NOISE_WANTED_FOR_EACH_UNIT * units, least, most))


def mu_of(noise: float, budget: PrivacyBudget) -> float:
    return _sensitivity(budget) / noise


def _sensitivity(budget: PrivacyBudget) -> float:
    return math.sqrt(2) if budget.replaces else 1


@dataclass(frozen=True, eq=False)
class Recalibrator:
    trainer: DefenseTrainer
    split: Split
    seed: int

    def of(self, deployed: Deployed) -> Recalibration | None:
        """None if its answers are to stay as they are."""
        defense = self.trainer.defense
        units = np.unique(self.split.records.samples(self.split.train).unit_numbers())
        if defense.hides_confidence:
            return None
        if budget := defense.privacy_budget():
            return self._privately(deployed, noise_for(budget, len(units)))
        # No ε would cover it. And a few rows would tell less than the model already knows.
        if "epsilon" in deployed.facts or len(units) < _FEWEST_ROWS:
            return None
        if defense.answers_members_alike:
            rows = stream(self.seed, "recalibration").permutation(self.split.train)[:_MOST_ROWS_WITHOUT_NOISE]
            return Recalibration.fit(
                deployed.probs(self.split.records.x[rows]), self.split.records.y[rows], self._smoothing
            )
        return self._from_a_trial()

    @property
    def _smoothing(self) -> float:
        return _SMOOTHING_OF_A_LEARNER if isinstance(self.trainer.model, Learner) else _SMOOTHING_OF_A_NETWORK

    def _privately(self, deployed: Deployed, noise: float) -> Recalibration:
        """From one random row of each person."""
        rng = stream(
            self.seed,
            "recalibration",
            repr(self.trainer.defense),
            repr(self.trainer.model),
            repr(self.trainer.recipe),
        )
        rows = self.split.records.samples(rng.permutation(self.split.train))
        rows = rows[np.unique(rows.unit_numbers(), return_index=True)[1]]
        return Recalibration.fit(deployed.probs(rows.x), rows.y, self._smoothing, noise=noise, rng=rng)

    def _from_a_trial(self) -> Recalibration | None:
        """A model is too sure of its own rows. So a second is fitted without some, and asked about those."""
        split = self.split
        unit = split.records.samples(split.train).unit_numbers()
        order = stream(self.seed, "recalibration").permutation(unit.max() + 1)
        is_held_out = order[unit] < _SHARE_HELD_OUT_IN_A_TRIAL * len(order)
        try:
            trial = self.trainer.train(replace(split, train=split.train[~is_held_out]), self.seed)
        except NotApplicable:  # too few rows are left for it
            return None
        rows = split.records.samples(split.train[is_held_out])
        # The classes' shares are known more exactly from all the rows.
        in_all = np.bincount(split.records.y[split.train])[rows.y]
        weights = _SHARE_HELD_OUT_IN_A_TRIAL * in_all / np.bincount(rows.y)[rows.y]
        return Recalibration.fit(trial.probs(rows.x), rows.y, self._smoothing, weights=weights)

"""The check of a defense's reported ε, on a linear model of made-up rows."""

from dataclasses import replace

import numpy as np
from torch import Tensor, nn

from bench.api import Array, Augmentation, Defense, Model, NotApplicable, Recipe, Samples, Spec
from bench.claims.check import CLAIM_EXCEEDED, INCONCLUSIVE, Claim, Effort, Mechanism, check_claim
from bench.claims.trials import Trials, made_up_rows
from bench.engine.defender import DefenseTrainer
from bench.process import seeded
from bench.protocol.split import Split
from bench.protocol.target import ContractError, Deployed
from bench.seeds import derived_seed, stream
from bench.training.hardware import Hardware

_SPEC = Spec((256,), 50)
_IMAGE_SPEC = Spec((16, 16, 1), 50)
_PIXELS_IN_A_UNIT = 8
_RECIPE = Recipe(epochs=10, batch_size=300, lr=0.1, optimizer="sgd", momentum=0, weight_decay=0, min_steps=0)
_EFFORT = Effort(pilots=2, trials=12)


class Linear(Model):
    def build(self, spec: Spec) -> nn.Module:
        layer = nn.Linear(_SPEC.shape[0], spec.classes)
        nn.init.zeros_(layer.weight)
        return nn.Sequential(_FromPixels() if spec.is_image else nn.Identity(), layer)


class _FromPixels(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return (images.flatten(1) * 255 - 128) / _PIXELS_IN_A_UNIT


def check_reported_epsilon(defense: Defense, *, needs_images: bool, needs_spare: bool) -> str:
    """What the check showed. Raises `ContractError` if it refutes the claim, `NotApplicable` if it cannot."""
    # A table is never augmented, so it would not show what the views of one record spend.
    needs_images |= defense.training.augment not in (None, Augmentation())
    spec = _IMAGE_SPEC if needs_images else _SPEC

    def as_given(x: Array) -> Array:
        return spec.as_queries(128 + _PIXELS_IN_A_UNIT * x.reshape(-1, *spec.shape)) if needs_images else x

    def fit(rows: Samples, seed: int) -> Deployed:
        spare = (
            made_up_rows(_SPEC.shape[0], spec.classes, 16, stream(seed, "spare")) if needs_spare else rows[:0]
        )
        rows, spare = (replace(part, x=as_given(part.x)) for part in (rows, spare))
        split = Split.for_fitting(rows, spare, spec.classes, seed)
        with seeded(derived_seed("check of ε", seed)):
            return DefenseTrainer(defense, Linear(), _RECIPE, Hardware()).train(split, seed)

    reports = []

    def train_and_ask(rows: Samples, seed: int, queries: Array) -> Array:
        fitted = fit(rows, seed)
        if "epsilon" not in fitted.facts:
            raise NotApplicable("it reports no ε on the check's rows")
        reports.append(fitted.facts)
        return np.log(fitted.probs(as_given(queries)) + 1e-300)

    trials = Trials(train_and_ask, _SPEC.shape[0], spec.classes, seed=0)
    trials.run("first", 1)
    mechanism: Mechanism = "gaussian" if defense.noise_is_gaussian else "any"
    claim = Claim(float(reports[0]["epsilon"]), float(reports[0].get("delta", 0)), mechanism)
    if claim.delta == 0:
        claim = replace(claim, mechanism="any")
    found = check_claim(trials, claim, _EFFORT)
    # The reported ε may vary with the number of rows, and the pooled trials are held to the largest.
    largest = max(float(report["epsilon"]) for report in reports)
    found = replace(found, claim=replace(claim, epsilon=largest))
    summary = " ".join(str(found).split())
    if found.verdict == CLAIM_EXCEEDED:
        raise ContractError(summary)
    if found.verdict == INCONCLUSIVE:
        raise NotApplicable(summary)
    return summary.removeprefix(f"{found.verdict}: ")

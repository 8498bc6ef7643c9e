from dataclasses import replace
from typing import Literal

import numpy as np

from bench.api import Array, AttackContext, ReferenceAttack, Samples, Target, comparable_signals

_ENOUGH_FOR_OWN_VARIANCE = 64
_LEAST_DEVIATION = 1e-6


class Lira(ReferenceAttack):
    """LiRA: is the record's log-odds likelier among references that trained on it than among the others?"""

    needs = {"signal", "references"}
    paper = "Carlini et al., Membership Inference Attacks From First Principles, IEEE S&P 2022"

    mode: Literal["online", "offline"] = "online"
    """`offline` is the paper's one-sided test, against only the references without the record."""
    variance: Literal["auto", "pooled", "per-record"] = "auto"
    """`auto` pools it over records when there are fewer than 64 references."""
    mirrored: bool = True
    """Also ask about each image's mirror image."""

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        inside = np.array([reference.members for reference in ctx.references])
        views = [candidates]
        if self.mirrored and ctx.spec.is_image:
            views.append(replace(candidates, x=candidates.x[:, :, ::-1]))
        models = [target, *(reference.model for reference in ctx.references)]
        scores = []
        for rows in views:
            signals = comparable_signals(np.array([model.signal(rows) for model in models]), ctx.spec)
            scores.append(self.compare(signals[0], signals[1:], inside))
        return np.asarray(np.mean(scores, axis=0))

    def compare(self, signal: Array, references: Array, inside: Array) -> Array:
        """Score the target's signals against [references, records] signals."""
        z_out, deviation_out = self._standardise(signal, references, ~inside)
        if self.mode == "offline":
            return z_out
        z_in, deviation_in = self._standardise(signal, references, inside)
        return np.asarray((z_out**2 - z_in**2) / 2 + np.log(deviation_out / deviation_in))

    def _standardise(self, signal: Array, references: Array, side: Array) -> tuple[Array, Array]:
        mean = references.mean(axis=0, where=side)
        if len(references) == 2:  # one model a side has no spread, and any common deviation ranks alike
            return signal - mean, np.ones_like(mean)
        squares = ((references - mean) ** 2).sum(axis=0, where=side)
        degrees = side.sum(axis=0) - 1
        if not degrees.any():  # one round of folds, whose other side must stand in
            _, deviation = self._standardise(signal, references, ~side)
            return (signal - mean) / deviation, deviation
        variance = np.full_like(mean, squares.sum() / degrees.sum())
        if self.variance == "per-record" or (
            self.variance == "auto" and len(references) >= _ENOUGH_FOR_OWN_VARIANCE
        ):
            variance = np.where(degrees > 0, squares / degrees.clip(1), variance)
        deviation = np.maximum(np.sqrt(variance), _LEAST_DEVIATION)
        return (signal - mean) / deviation, deviation

    def queries_per_record(self) -> int:
        return 2 if self.mirrored else 1

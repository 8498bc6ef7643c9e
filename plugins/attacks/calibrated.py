import numpy as np

from bench.api import Array, AttackContext, ReferenceAttack, Samples, Target, calibrate, floored_log_odds
from bench.plugins.attacks._signals import log

_VIEWS = [(0, 0, False), (0, 0, True), (0, 1, False), (0, -1, False), (1, 0, False), (-1, 0, False)]
_VIEWS += [(1, 1, True), (-1, -1, True)]
"""Rows down, columns across, and whether mirrored."""


class Calibrated(ReferenceAttack):
    """Compare the target with references, which play the target in turn to learn what gives a member away."""

    needs = {"labels", "references"}
    may_use = {"probs"}
    libraries = ("scikit-learn", "scipy")

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        y, models = candidates.y, [reference.model for reference in ctx.references]
        views = _VIEWS[: ctx.budget] if ctx.spec.is_image else _VIEWS[:1]
        if ctx.has_trunk and ctx.has("probs"):  # each view would cost more than all the references
            views = views[:2]
        signals, log_probs = [], np.zeros((len(models), len(y), ctx.spec.classes), dtype=np.float32)
        for view in views:
            x = _moved(candidates.x, *view) if ctx.spec.is_image else candidates.x
            answers = [model.probs(x) for model in models]
            log_probs += log(np.array(answers)) / len(views)
            if ctx.has("probs"):
                signals.append(floored_log_odds([target.probs(x), *answers], y))
            else:
                signals.append(np.array([target.labels(x), *(each.argmax(axis=1) for each in answers)]) == y)
        members = np.array([reference.members for reference in ctx.references])
        return calibrate(np.stack(signals, axis=2), members, y, log_probs)

    def queries_per_record(self) -> int:
        return len(_VIEWS)


class CalibratedLabels(Calibrated):
    """`calibrated` on the target's labels alone, which no change to its probabilities can blunt."""

    may_use = set[str]()


def _moved(x: Array, down: int, across: int, mirrored: bool) -> Array:
    height, width = x.shape[1:3]
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), mode="edge")
    return padded[:, 1 + down : 1 + down + height, 1 + across : 1 + across + width][
        :, :, :: -1 if mirrored else 1
    ]

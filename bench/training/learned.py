"""A fitted `Learner`, which answers as a network does."""

from dataclasses import dataclass, field
from typing import cast

import numpy as np

from bench.api import Array, Learner, Model, Samples, Spec, State
from bench.training.hardware import seeded
from bench.training.network import Network
from bench.training.trunk import trunk_of

_LEAST = 1e-6


@dataclass(eq=False)
class Learned(Network):
    learned: State = field(default_factory=dict)
    """The learner's own `state`, and the `classes` that its rows held."""

    def probs(self, x: Array) -> Array:
        classes, probs = self.learned["classes"], np.zeros((len(x), self.spec.classes))
        if len(classes) > 1 and len(x):
            answer = cast(Learner, self.model).probs(
                self.learned["state"], _as_table(self.model, self.spec, self.device, x)
            )
            if np.shape(answer) != (len(x), len(classes)):
                raise ValueError(
                    f"the learner's probs must have shape {(len(x), len(classes))}, not {np.shape(answer)}"
                )
            probs[:, classes] = answer
        else:
            probs[:, classes] = 1
        return probs

    def logits(self, x: Array) -> Array:
        """Finite, and with a tie broken as `labels` breaks it."""
        logits = np.log(self.probs(x) + _LEAST)
        logits[np.arange(len(x)), logits.argmax(axis=1)] += _LEAST
        return np.asarray(logits)

    def labels(self, x: Array) -> Array:
        return np.asarray(self.probs(x).argmax(axis=1))


def learn(model: Learner, spec: Spec, rows: Samples, device: str, seed: int) -> Learned:
    y = rows.y
    if y.ndim == 2:  # a learner takes no soft label, so each row draws a hard one from its own
        y = (
            y.cumsum(axis=1) > np.random.default_rng(seed).random((len(y), 1)) * y.sum(axis=1, keepdims=True)
        ).argmax(axis=1)
    classes, y = np.unique(y, return_inverse=True)
    with seeded(seed, "cpu"):
        state = model.fit(_as_table(model, spec, device, rows.x), y, seed % 2**31) if len(classes) > 1 else {}
    return Learned(model, spec, {}, device=device, learned={"state": state, "classes": classes})


def _as_table(model: Model, spec: Spec, device: str, x: Array) -> Array:
    if trunk := trunk_of(model, spec, device):
        return trunk(x)
    return x.reshape(len(x), -1).astype(np.float32) / (255 if spec.is_image else 1)


def restored(
    parts: State, model: Model, spec: Spec, device: str = "cpu", kind: type[Network] = Network
) -> Network:
    """From what the codec keeps of either kind."""
    return (Learned if "learned" in parts else kind)(model, spec, device=device, **parts)

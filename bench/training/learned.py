"""A fitted `Learner`, which answers as a network does."""

from dataclasses import dataclass, field
from typing import cast

import numpy as np

from bench.api import Array, Learner, Model, Samples, Spec, State
from bench.process import seeded
from bench.training.network import Network
from bench.training.trunk import trunk_of

_SMALL_PROBABILITY = 1e-6


@dataclass(eq=False)
class Learned(Network):
    """A fitted `Learner` with the interface of a `Network`."""

    learned: State = field(default_factory=dict)
    """The learner's own `state`, and the `classes` that its rows held."""

    def probs(self, x: Array) -> Array:
        classes = self.learned["classes"]
        probs = np.zeros((len(x), self.spec.classes))
        if len(classes) <= 1 or len(x) == 0:
            probs[:, classes] = 1
            return probs
        features = _as_table(self.model, self.spec, self.device, x)
        answer = cast(Learner, self.model).probs(self.learned["state"], features)
        expected_shape = (len(x), len(classes))
        if np.shape(answer) != expected_shape:
            raise ValueError(f"the learner's probs must have shape {expected_shape}, not {np.shape(answer)}")
        probs[:, classes] = answer
        return probs

    def logits(self, x: Array) -> Array:
        """[rows, classes] log-probabilities, kept finite. A tie is broken as `labels` breaks it."""
        logits = np.log(self.probs(x) + _SMALL_PROBABILITY)
        logits[np.arange(len(x)), logits.argmax(axis=1)] += _SMALL_PROBABILITY
        return np.asarray(logits)

    def labels(self, x: Array) -> Array:
        return np.asarray(self.probs(x).argmax(axis=1))


def learn(model: Learner, spec: Spec, rows: Samples, device: str, seed: int) -> Learned:
    """Fit a learner. It sees only the classes that the rows hold, numbered from 0."""
    labels = _draw_hard_labels(rows.y, seed) if rows.y.ndim == 2 else rows.y
    classes, labels = np.unique(labels, return_inverse=True)
    state: State = {}
    if len(classes) > 1:
        with seeded(seed, "cpu"):
            state = model.fit(_as_table(model, spec, device, rows.x), labels, seed % 2**31)
    return Learned(model, spec, {}, device=device, learned={"state": state, "classes": classes})


def _draw_hard_labels(soft_labels: Array, seed: int) -> Array:
    """Draw one class from each row of [rows, classes] soft labels, which a learner cannot take."""
    uniform = np.random.default_rng(seed).random((len(soft_labels), 1))
    draws = uniform * soft_labels.sum(axis=1, keepdims=True)
    return np.asarray((soft_labels.cumsum(axis=1) > draws).argmax(axis=1))


def _as_table(model: Model, spec: Spec, device: str, x: Array) -> Array:
    """[rows, features]: the trunk's output if the model has one, or else the flattened rows."""
    trunk = trunk_of(model, spec, device)
    if trunk is not None:
        return trunk(x)
    return x.reshape(len(x), -1).astype(np.float32) / (255 if spec.is_image else 1)


def restored(
    parts: State, model: Model, spec: Spec, device: str = "cpu", kind: type[Network] = Network
) -> Network:
    """Rebuild a network, or a fitted learner, from the fields that the store saved."""
    if "learned" in parts:
        return Learned(model, spec, device=device, **parts)
    return kind(model, spec, device=device, **parts)

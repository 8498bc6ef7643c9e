"""`bench.audit_epsilon`: does this training keep the ε that it claims?"""

import math
from numbers import Integral, Real

import numpy as np

from bench.api import Array, InputError, Samples
from bench.auditing.live.model import Conventions, LiveModel, live_model
from bench.auditing.live.outputs import ClassReader
from bench.auditing.request import Train
from bench.claims.check import Claim, Effort, EpsilonCheck, Mechanism, check_claim
from bench.claims.trials import Trials
from bench.process import left_as_found

_EFFORT = Effort(pilots=4, trials=44)
_MOST_FEATURES = 20_000
_MOST_CLASSES = 1000
_LEAST_PROBABILITY = 1e-300


@left_as_found()
def audit_epsilon(
    train: Train,
    epsilon: float,
    delta: float = 1e-5,
    mechanism: Mechanism = "any",
    features: int = 256,
    classes: int = 50,
    *,
    seed: int = 0,
) -> EpsilonCheck:
    """Test a training function against its claim of differential privacy, on made-up rows.

    Parameters
    ----------
    train
        `train(x, y, seed)`, which gets float32 rows and whole-number labels, and gives a model as for
        `bench.audit`. It is called sixty times.
    epsilon, delta
        The claim, for one record.
    mechanism
        `"gaussian"` states that the noise is Gaussian, as in DP-SGD, and gives a much tighter bound than
        `"any"`.
    features, classes
        How many the made-up rows have.
    seed
        It fixes the rows, and the seeds that `train` gets.

    Returns
    -------
    EpsilonCheck
        Its `verdict`, and the measured lower bound on ε.

    Examples
    --------
    ```py
    check = bench.audit_epsilon(train, epsilon=2, mechanism="gaussian")
    assert check.verdict == "not-refuted"
    ```
    """
    if not callable(train):
        raise InputError("train must be a function train(x, y, seed) that gives a fitted model")
    claim = _checked_claim(epsilon, delta, mechanism)
    _check_count("features", features, 1, _MOST_FEATURES)
    _check_count("classes", classes, 2, _MOST_CLASSES)
    conventions = Conventions(output_widths=frozenset([classes, *([1] if classes == 2 else [])]))

    def train_and_ask(rows: Samples, training_seed: int, queries: Array) -> Array:
        trained_on = np.unique(rows.y)
        model = live_model(train(rows.x, rows.y, training_seed), "the model that train gave", conventions)
        return _log_answers(model, queries, classes, trained_on)

    return check_claim(Trials(train_and_ask, int(features), int(classes), int(seed)), claim, _EFFORT)


def _log_answers(model: LiveModel, queries: Array, classes: int, trained_on: Array) -> Array:
    """[queries, classes]. A class that the model lacks gets the mean of the others."""
    outputs = model.outputs(queries)
    reader = ClassReader.of(model, outputs, np.arange(classes), None)
    probs = reader.probs(outputs)
    # A softmax would round away the smaller logits.
    has_every_logit = reader.kind == "logits" and outputs.shape == probs.shape
    known = outputs.astype(np.float64) if has_every_logit else np.log(probs + _LEAST_PROBABILITY)
    columns = reader.codes or (range(classes) if known.shape[1] == classes else trained_on)
    if len(columns) != known.shape[1] or not set(columns) <= set(range(classes)):
        raise InputError(
            f"{model.what} has {known.shape[1]} columns, but the rows have {classes} classes. Build it for "
            "that many, or pass classes="
        )
    answers = np.repeat(known.mean(axis=1, keepdims=True), classes, axis=1)
    answers[:, np.array(columns, dtype=int)] = known
    return answers


def _checked_claim(epsilon: object, delta: object, mechanism: Mechanism) -> Claim:
    if isinstance(epsilon, bool) or not isinstance(epsilon, Real) or not 0 < float(epsilon) < math.inf:
        raise InputError(f"epsilon is {epsilon!r}; expected a number above 0")
    if isinstance(delta, bool) or not isinstance(delta, Real) or not 0 <= float(delta) < 1:
        raise InputError(f"delta is {delta!r}; expected a number from 0 to under 1, such as 1e-5")
    if mechanism not in ("any", "gaussian"):
        raise InputError(f"mechanism is {mechanism!r}; expected 'any' or 'gaussian'")
    if mechanism == "gaussian" and delta == 0:
        raise InputError("Gaussian noise cannot give a delta of 0; pass the delta that you claim")
    return Claim(float(epsilon), float(delta), mechanism)


def _check_count(name: str, count: object, least: int, most: int) -> None:
    if isinstance(count, bool) or not isinstance(count, Integral) or not least <= int(count) <= most:
        raise InputError(f"{name} is {count!r}; expected a whole number from {least} to {most:,}")

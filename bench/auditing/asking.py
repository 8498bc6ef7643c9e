"""A user's model, asked for probabilities and left as it was; and references trained like it."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bench.api import Array, InputError
from bench.auditing.case import Rerun, as_probabilities, seems_misordered
from bench.auditing.rows import as_array, count, is_torchs, taken
from bench.protocol.seeds import derived_seed, stream

Train = Callable[[Any, Any, int], Any]
_BATCH = 256


def answers(model: Any, x: Any, where: str) -> tuple[Array, list[Any] | None]:
    """Its probabilities, and the class of each column if it says."""
    from sklearn.exceptions import NotFittedError

    if isinstance(model, type):
        raise InputError(f"{where} is the class {model.__name__}; pass a fitted one")
    try:
        if hasattr(model, "predict_proba"):
            found = model.predict_proba(taken(x, np.arange(count(x))))
        elif is_torchs(model, "module"):
            found = _ask_torch(model, x)
        elif callable(model):
            found = model(taken(x, np.arange(count(x))))
        else:
            raise InputError(
                f"{where} has no predict_proba, and is no torch module or function. Pass a function that "
                "gives probabilities, or save losses or predictions for `bench audit FILE`"
            )
    except NotFittedError as error:
        raise InputError(
            f"{where} was never fitted; audit the one that was trained on the members"
        ) from error
    listed = found.columns if isinstance(found, pd.DataFrame) else getattr(model, "classes_", None)
    probs = as_array(found)
    if probs.dtype.kind not in "biuf" or probs.ndim not in (1, 2) or len(probs) != count(x):
        raise InputError(
            f"{where} must give one row of probabilities for each record, not {probs.dtype} {probs.shape}"
        )
    probs = probs.reshape(len(probs), -1).astype(np.float64)
    if probs.shape[1] == 1 and (listed is None or len(listed) == 2):
        probs = np.hstack([1 - probs, probs])
    is_named = listed is not None and not isinstance(listed, pd.RangeIndex) and len(listed) == probs.shape[1]
    return as_probabilities(probs, f"the answer of {where}"), np.asarray(
        listed
    ).tolist() if is_named else None


def _ask_torch(module: Any, x: Any) -> Array:
    torch, modes = sys.modules["torch"], {layer: layer.training for layer in module.modules()}
    like = next(
        (each for each in (*module.parameters(), *module.buffers()) if each.is_floating_point()),
        torch.zeros(()),
    )
    parts = []
    try:
        module.eval()
        with torch.no_grad():
            for start in range(0, count(x), _BATCH):
                batch = taken(x, np.arange(start, min(start + _BATCH, count(x))))
                if not (isinstance(batch, list) and isinstance(batch[0], str)):
                    batch = batch if isinstance(batch, torch.Tensor) else torch.tensor(np.asarray(batch))
                    batch = batch.to(like.device, like.dtype if batch.is_floating_point() else None)
                output = module(batch)
                parts.append(getattr(output, "logits", output).reshape(len(batch), -1).cpu().double())
    finally:
        for layer, training in modes.items():
            layer.training = training
    logits = torch.cat(parts)
    if logits.shape[1] == 1:
        if logits.min() >= 0 and logits.max() <= 1:  # it ends in a sigmoid
            return np.asarray(logits)
        logits = torch.cat([0 * logits, logits], dim=1)
    elif logits.min() >= 0 and (logits.sum(dim=1) - 1).abs().max() < 1e-4:  # it ends in a softmax
        return np.asarray(logits)
    return np.asarray(logits.softmax(dim=1))


def columns_of(
    probs: Array, listed: Sequence[Any] | None, trained_on: Array, every: Array, where: str
) -> list[Any]:
    """The class of each column: as listed; or by number; or in sorted order."""
    width = probs.shape[1]
    if listed is not None:
        if len(listed) != width or len(set(listed)) < width:
            raise InputError(f"classes must name each of the {width} columns that {where} gives")
        if strays := set(np.unique(trained_on).tolist()) - set(listed):
            raise InputError(
                f"members has the label {min(strays)!r}, but {where} has the classes "
                f"{list(listed)[:10]}; pass classes="
            )
        return list(listed)
    if trained_on.dtype.kind in "biuf" and trained_on.min() >= 0 and trained_on.max() < width:
        return list(range(width))
    for labels in (trained_on, every):
        if len(found := np.unique(labels)) == width:
            return list(found.tolist())
    raise InputError(
        f"{where} gives {width} columns for {len(np.unique(every))} classes; pass classes=, in their order"
    )


def in_order_of(classes: list[Any], probs: Array, columns: list[Any]) -> Array:
    """A class that the model lacks gets probability 0."""
    places, ordered = (
        {label: place for place, label in enumerate(classes)},
        np.zeros((len(probs), len(classes))),
    )
    ordered[:, [places[label] for label in columns]] = probs
    return ordered


def check_order(probs: Array, y: Array) -> None:
    if seems_misordered(probs, y):
        raise InputError(
            "model is far more accurate with its columns in another order; pass classes=, in their order"
        )


def cloning(model: Any) -> Train | None:
    from sklearn.base import clone

    if not (hasattr(model, "get_params") and hasattr(model, "fit")):
        return None

    def train(x: Any, y: Any, seed: int) -> Any:
        fresh = clone(model)
        if fresh is model or any(
            type(part).__name__ == "FrozenEstimator" for part in fresh.get_params().values()
        ):
            raise InputError("it would keep the fitted model, which has seen the members")
        seeds = [name for name in fresh.get_params() if name.rpartition("__")[2] == "random_state"]
        return fresh.set_params(**dict.fromkeys(seeds, seed)).fit(x, y)

    return train


def halves(member: Array, references: int) -> list[Array]:
    """Complementary pairs. With more non-members than members, a sample of them keeps the target's size."""
    others = stream("audit sample").permutation(np.flatnonzero(~member))[: member.sum()]
    pool = np.concatenate([np.flatnonzero(member), others])
    return [
        half
        for pair in range(references // 2)
        for half in np.array_split(stream("audit pair", pair).permutation(pool), 2)
    ]


def reruns(
    train: Train, x: Any, y: Any, parts: list[Array], ask: Callable[[Any, Array], Array], jobs: int
) -> Iterator[Rerun]:
    """In threads: the user's function is never pickled, and learners release the interpreter's lock."""
    from joblib import Parallel, delayed

    def rerun(index: int, rows: Array) -> Rerun:
        return Rerun(
            ask(train(taken(x, rows), taken(y, rows), derived_seed("audit", index) % 2**31), rows), rows
        )

    yield from Parallel(jobs, backend="threading", return_as="generator")(
        delayed(rerun)(*each) for each in enumerate(parts)
    )

"""scikit-learn estimators as bytes, through skops. A file can name no code but scikit-learn's own."""

import pkgutil
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn
import skops.io

from bench.api import Array
from bench.store.array_classifiers import ArrayClassifier, as_arrays
from bench.store.packed_attributes import Packed, attributes_of

# The functions that estimators hold as parameters. Others, such as the dataset loaders, reach the disk.
_FUNCTION_MODULES = ("sklearn.feature_selection.", "sklearn.metrics.")
_ROWS_VERIFIED = 64


def pack(estimator: Any, where: str) -> bytes:
    """An estimator as bytes. Raises `TypeError` for one that `unpack` would refuse."""
    packed: bytes = skops.io.dumps(estimator)
    foreign = [name for name in skops.io.get_untrusted_types(data=packed) if not _is_trusted(name)]
    if foreign:
        raise TypeError(f"{where} holds {foreign[0]}, which cannot be stored: it is no part of an estimator")
    return packed


def as_verified_arrays(estimator: Any, packed: bytes) -> ArrayClassifier | None:
    """None unless the arrays answer as the estimator does, which a later version's attributes may prevent."""
    arrays = as_arrays(attributes_of(packed))
    if arrays is None:
        return None
    rng = np.random.default_rng(0)
    x = rng.normal(size=(_ROWS_VERIFIED, estimator.n_features_in_))
    if arrays.trees:  # values near their thresholds reach both sides of a split
        splits = np.flatnonzero(arrays.trees.vote_of < 0)
        for row in x if len(splits) else ():
            chosen = rng.choice(splits, min(len(splits), 4 * len(row)))
            row[arrays.trees.feature[chosen]] = arrays.trees.threshold[chosen] * rng.uniform(
                0.9, 1.1, len(chosen)
            )
    x = x.astype(np.float32).astype(float)
    method = "predict_proba" if hasattr(estimator, "predict_proba") else "decision_function"
    is_alike = np.allclose(getattr(arrays, method)(x), getattr(estimator, method)(x), atol=1e-6)
    return arrays if is_alike else None


def unpack(packed: bytes, *, only_predicts: bool = False) -> Any:
    """The inverse of `pack`. The bytes may come from anyone, and from any version of scikit-learn."""
    stored = attributes_of(packed)
    saved_by = stored.attributes.get("_sklearn_version") if isinstance(stored, Packed) else None
    if saved_by in (None, sklearn.__version__):
        return _as_an_estimator(packed)
    arrays = as_arrays(stored)
    if arrays and only_predicts:
        return arrays
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the version, which the trial and the probes test
            estimator = _as_an_estimator(packed)
            _try_out(estimator)
    except (TypeError, AttributeError, ImportError, KeyError, ValueError) as error:
        if arrays:
            return arrays
        raise ValueError(
            f"scikit-learn {sklearn.__version__} cannot read its {stored.class_name} ({error}). "
            f"Install scikit-learn=={saved_by}"
        ) from error
    return estimator


def _try_out(estimator: Any) -> None:
    """Another version may load an estimator, and only then miss an attribute."""
    for method in ("predict_proba", "predict", "transform"):
        if hasattr(estimator, method) and hasattr(estimator, "n_features_in_"):
            with suppress(ValueError):  # it may well refuse a made-up row
                getattr(estimator, method)(np.ones((1, estimator.n_features_in_)))


def _as_an_estimator(packed: bytes) -> Any:
    untrusted = skops.io.get_untrusted_types(data=packed)
    estimator = skops.io.loads(packed, trusted=list(filter(_is_trusted, untrusted)))
    # scikit-learn follows a tree's indices without checking them, so a crafted one could crash the process.
    for part in _parts(estimator, None, set()):
        kind = type(part.value).__name__
        if kind in _CHECKS and not _CHECKS[kind](part.value, part.features or 0):
            raise ValueError(f"a stored {kind} has indices that lead outside it")
    return estimator


def _is_trusted(name: str) -> bool:
    """Whether scikit-learn defines it. Its modules also import things that a file must not reach."""
    if not name.startswith("sklearn."):
        return False
    found = pkgutil.resolve_name(name)
    home = getattr(found, "__module__", None) or ""
    return home.startswith("sklearn." if isinstance(found, type) else _FUNCTION_MODULES)


@dataclass(frozen=True, eq=False)
class _Part:
    """An object inside an estimator."""

    value: Any
    features: int | None
    """The number of features that its input is checked to have."""


def _parts(value: Any, features: int | None, seen: set[Any]) -> Iterator[_Part]:
    """A value, and every object inside it."""
    if (id(value), features) in seen:
        return
    seen.add((id(value), features))
    yield _Part(value, features)
    inner: Any = ()
    if isinstance(value, dict):
        inner = value.values()
    elif isinstance(value, list | tuple | set):
        inner = value
    elif isinstance(value, np.ndarray):
        inner = value.flat if value.dtype == object else ()
    elif hasattr(value, "__dict__") and not callable(value):
        inner = vars(value).values()
        features = vars(value).get("n_features_in_", features)
        if type(value).__name__.startswith("GradientBoosting"):  # it reads its trees past their own checks
            stages = np.ravel(vars(value).get("estimators_", []))
            yield from (_Part(stage.tree_, features) for stage in stages)
    for item in inner:
        yield from _parts(item, features, seen)


def _leads_down(splits: Array, count: int, *children: Array) -> bool:
    """Whether all children come after their parents and inside the tree, so that every walk ends."""
    return count > 0 and all(((child[splits] > splits) & (child[splits] < count)).all() for child in children)


def _within(indices: Array, count: int) -> bool:
    return bool(((indices >= 0) & (indices < count)).all())


def _is_sound_decision_tree(tree: Any, features: int) -> bool:
    if not 0 < tree.node_count <= tree.capacity:
        return False
    splits = np.flatnonzero(tree.children_left != -1)
    leads_down = _leads_down(splits, tree.node_count, tree.children_left, tree.children_right)
    return leads_down and _within(tree.feature[splits], features)


def _is_sound_boosting_tree(tree: Any, features: int) -> bool:
    nodes = tree.nodes
    splits = np.flatnonzero(nodes["is_leaf"] == 0)
    bitsets = nodes["bitset_idx"][splits][nodes["is_categorical"][splits] != 0]
    return (
        _leads_down(splits, len(nodes), nodes["left"], nodes["right"])
        and _within(nodes["feature_idx"][splits], features)
        and _within(bitsets, min(len(tree.raw_left_cat_bitsets), len(tree.binned_left_cat_bitsets)))
    )


def _is_sound_neighbour_tree(tree: Any, features: int) -> bool:
    rows, order, nodes, bounds = tree.get_arrays()
    splits = np.flatnonzero(nodes["is_leaf"] == 0)
    return (
        _within(order, len(rows))
        and _within(np.r_[nodes["idx_start"], nodes["idx_end"]], len(order) + 1)
        and _within(np.r_[0, 2 * splits + 2], len(nodes))
        and bounds.shape[1:] == (len(nodes), rows.shape[1])
    )


_CHECKS = {
    "Tree": _is_sound_decision_tree,
    "TreePredictor": _is_sound_boosting_tree,
    "KDTree": _is_sound_neighbour_tree,
    "BallTree": _is_sound_neighbour_tree,
}

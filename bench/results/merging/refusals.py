"""What must agree before two runs on one dataset may share a table."""

import itertools
from collections.abc import Sequence
from typing import Any

from bench.api import InputError
from bench.results.manifest import AttackEntry, DefenseEntry
from bench.results.merging.parts import Part
from bench.results.run import CELL


def refuse_if_misleading(parts: Sequence[Part]) -> None:
    for earlier, later in itertools.combinations(parts, 2):
        _check_terms(earlier, later)
        _check_labels(earlier, later)
        _check_repeated_cells(earlier, later)


def _check_terms(earlier: Part, later: Part) -> None:
    terms = [_terms(earlier), _terms(later)]
    if None not in (earlier.experiment.limit, later.experiment.limit):  # each chose its settings by its own
        terms[0]["limit"] = earlier.experiment.limit
        terms[1]["limit"] = later.experiment.limit
    if difference := _first_difference(terms[0], terms[1]):
        raise InputError(
            f"cannot merge {earlier.source} and {later.source}: on {later.experiment.name} they differ in "
            f"{difference}, so their figures do not compare. To show them apart, give one dataset another "
            "`label`"
        )


def _terms(part: Part) -> dict[str, Any]:
    """What makes one contest: the rows, their parts, and what attackers may do."""
    experiment = part.experiment
    return {
        "the data's digest": part.data.digest[:12],
        "the unit": part.data.unit,
        "canaries": " and ".join(experiment.canaries.kinds) if experiment.canaries else "none",
        "panel": experiment.panel or "none",
        "split": part.data.sizes.model_dump() | experiment.split.model_dump(),
        "release": experiment.release,
        "budget": experiment.budget,
    }


def _check_labels(earlier: Part, later: Part) -> None:
    pairs: list[tuple[Any, Any]] = [
        *itertools.product(earlier.experiment.defenses, later.experiment.defenses),
        *itertools.product(earlier.experiment.attacks, later.experiment.attacks),
    ]
    for first, second in pairs:
        if first.label == second.label and (difference := _first_difference(_method(first), _method(second))):
            raise InputError(
                f"cannot merge {earlier.source} and {later.source}: {first.label!r} is not the same in both. "
                f"They differ in {difference}. Give one another `label`"
            )


def _method(entry: DefenseEntry | AttackEntry) -> dict[str, Any]:
    """All that was recorded of what an entry does."""
    method = dict(entry.plugin)
    recorded: dict[str, Any] = {"files": entry.files}
    if isinstance(entry, AttackEntry):
        recorded["references"] = entry.references
    else:
        own_changes = {key: value for key, value in method.get("training", {}).items() if value is not None}
        recorded |= {"model": entry.model, "tune": entry.tune, "training": entry.training | own_changes}
    return method | {key: value for key, value in recorded.items() if value is not None}


def _check_repeated_cells(earlier: Part, later: Part) -> None:
    """Equal settings can hide other code."""
    both = earlier.results.merge(later.results, on=CELL)
    are_far_apart = (both["auc_low_x"] > both["auc_high_y"]) | (both["auc_low_y"] > both["auc_high_x"])
    if are_far_apart.any():
        cell = both[are_far_apart].iloc[0]
        raise InputError(
            f"cannot merge: on {cell.dataset}, {cell.attack} against {cell.defense} has AUC {cell.auc_x:.3f} "
            f"in {earlier.source} and {cell.auc_y:.3f} in {later.source}, so they are not one method. "
            "Give one another `label`"
        )


def _first_difference(one: Any, other: Any, path: str = "") -> str:
    """Between two JSON values, as "path (one and other)". Empty if they agree."""
    if isinstance(one, dict) and isinstance(other, dict):
        keys = list(one | other)
        # A setting that only a later release has is no difference.
        if "use" in one or path.rpartition(".")[2] in ("", "training", "student"):
            keys = [key for key in keys if key in one and key in other]
        inner = [_first_difference(one.get(key), other.get(key), f"{path}.{key}".lstrip(".")) for key in keys]
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        inner = [_first_difference(mine, theirs, path) for mine, theirs in zip(one, other, strict=True)]
    else:
        return "" if one == other else f"{path} ({one} and {other})"
    return next(filter(None, inner), "")

"""`bench.audit`: does this model leak?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import track

from bench.api import Array, InputError, as_labels
from bench.auditing import asking, rows
from bench.auditing.attacking import run_case
from bench.auditing.case import Case, Rerun, check_sides, one_row_for_each
from bench.auditing.outcome import Audit
from bench.auditing.suggestion import suggested
from bench.results.folder import check_writable
from bench.tables import ColumnError, Notation, group_names
from bench.verdicts import Findings, screening

Side = tuple[Any, Any]


def audit(
    model: Any,
    members: Side,
    non_members: Side,
    references: int = 8,
    train: asking.Train | None = None,
    groups: Sequence[str] | Mapping[str, Side] = (),
    out: str | Path | None = None,
    *,
    ids: str | Side | None = None,
    classes: Sequence[Any] | None = None,
    progress: bool = True,
) -> Audit:
    """Attack a fitted model: anything with `predict_proba`, a torch module or a function.

    Each side is (x, y), as the model takes them. References are clones, or come from
    `train(x, y, seed)`. `groups` and `ids` name columns of a DataFrame, or give a pair of values for the
    two sides. `classes` orders the model's columns, if it has no `classes_`.
    """
    if (
        isinstance(references, bool)
        or not isinstance(references, int | np.integer)
        or references % 2
        or not 0 <= references <= 1024
    ):
        raise InputError(f"references is {references!r}; expected an even number from 0 to 1024")
    if train is not None and not callable(train):
        raise InputError("train must be a function train(x, y, seed) that gives a fitted model")
    if folder := Path(out).expanduser() if out else None:
        check_writable(folder, "out")
    x, given_y, member = _both_sides(members, non_members)
    labels, table = as_labels(rows.as_array(given_y), len(member), "y"), rows.as_table(x)
    named = {str(name): _groups(name, values, table, member) for name, values in _as_mapping(groups).items()}
    index = x.index.to_numpy() if isinstance(x, pd.DataFrame | pd.Series) and x.index.is_unique else None
    names = index if ids is None else _beside(ids, table, member, "ids").to_numpy()

    probs, listed = asking.answers(model, x, "model")
    columns = asking.columns_of(
        probs, listed if classes is None else list(classes), labels[member], labels, "model"
    )
    every = list(dict.fromkeys([*columns, *np.unique(labels).tolist()]))
    y, probs = (
        pd.Index(every, dtype=object).get_indexer(labels.astype(object)),
        asking.in_order_of(every, probs, columns),
    )
    if listed is None and classes is None:
        asking.check_order(probs, y)

    features, feature_names = rows.as_features(x, table)
    kept, remarks = _without_shared(rows.fingerprints(features, table, y), member)
    if ids is not None and names is not None:
        first, said = one_row_for_each(names[kept], member[kept], "non_members")
        kept, remarks = kept[first], remarks + said
    facts = {
        "checks": screening.near_copies(features[member], features[~member]) if features.size else {},
        "identifiers": [
            repr(feature_names[place])
            for place in screening.identifier_columns(features[kept])
            if feature_names
        ],
        "labels_are_amounts": screening.are_amounts(list(map(str, every)), y),
    }

    def ask(reference: Any, trained_on: Array) -> Array:
        if reference is model:
            raise InputError("train gave the audited model itself; it must fit a new one")
        found, own = asking.answers(reference, x, "a reference")
        taught = labels[kept[trained_on]]
        seen = set(taught.tolist())
        if own is None:  # the model's order, less any class that this one never saw
            orders = columns, [label for label in columns if label in seen]
            own = next((order for order in orders if len(order) == found.shape[1]), None)
        elif listed is not None and not set(own) <= set(every):  # coded as the model's are
            own = [dict(zip(listed, columns, strict=True)).get(code, code) for code in own]
        return asking.in_order_of(
            every,
            found,
            asking.columns_of(found, own, taught[: 1 if own else None], labels, "a reference"),
        )[kept]

    parts = asking.halves(member[kept], references)
    own_x, own_y = rows.taken(x, kept), rows.taken(given_y, kept)
    jobs = 1 if rows.is_torchs(model, "module") else -1  # torch takes every core itself
    reruns = _references(
        train, model, lambda fit: asking.reruns(fit, own_x, own_y, parts, ask, jobs), len(parts), progress
    )
    if not isinstance(reruns, str):
        if all(np.array_equal(rerun.probs, probs[kept]) for rerun in reruns):
            reruns = (
                "the references answer just as the model does, so they were not trained anew; pass train="
            )
        elif len(parts[0]) < member.sum():
            remarks.append(
                f"References have {len(parts[0]):,} rows, and the model had {member.sum():,}, "
                "which weakens them. More non-members would cure that."
            )
    case = Case(
        getattr(model, "__name__", type(model).__name__).strip("<>"),
        "probabilities",
        member[kept],
        y[kept],
        [str(int(label) if isinstance(label, float) else label) for label in every],
        probs[kept],
        kept,
        ids=None if names is None else names[kept],
        groups={name: values[kept] for name, values in named.items()},
        features=features[kept],
        reruns=reruns,
        reruns_broke=isinstance(reruns, str) and bool(references and (train or asking.cloning(model))),
        facts=facts,
        remarks=remarks,
    )
    suite = suggested(model, None if table is None else table.iloc[kept], labels[kept], list(named))
    result = Audit(
        Findings(run_case(replace(case, next_step=_next_step(reruns, suite is not None, folder)))), suite
    )
    if folder:
        result.save(folder)
    return result


def _both_sides(members: Side, non_members: Side) -> tuple[Any, Any, Array]:
    for name, side in (("members", members), ("non_members", non_members)):
        if not (
            isinstance(side, tuple | list)
            and len(side) == 2
            and all(hasattr(part, "__len__") for part in side)
        ):
            raise InputError(f"{name} must be a pair (x, y)")
        if rows.count(side[0]) != rows.count(side[1]):
            raise InputError(f"{name} has {rows.count(side[0]):,} rows and {rows.count(side[1]):,} labels")
    inside, outside = rows.count(members[0]), rows.count(non_members[0])
    check_sides(inside, outside, "non_members" if inside else "members")
    x, y = (rows.joined(members[part], non_members[part], name) for part, name in enumerate("xy"))
    return x, y, np.arange(inside + outside) < inside


def _as_mapping(groups: Any) -> Mapping[Any, Any]:
    return (
        groups
        if isinstance(groups, Mapping)
        else {name: name for name in ([groups] if isinstance(groups, str) else groups or ())}
    )


def _beside(given: Any, table: pd.DataFrame | None, member: Array, where: str) -> "pd.Series[Any]":
    """A column by its name, or from its values on each side."""
    if isinstance(given, str | int):
        if table is None or str(given) not in table.columns:
            raise InputError(f"{where} names {given!r}, which is not a column of x")
        return table[str(given)]
    if len(given) != 2 or [len(side) for side in given] != [member.sum(), (~member).sum()]:
        raise InputError(f"{where} must give a pair: a value for each member, and one for each non-member")
    return pd.Series([value for side in given for value in rows.as_array(side).tolist()])


def _groups(name: Any, given: Any, table: pd.DataFrame | None, member: Array) -> Array:
    try:
        return group_names(_beside(given, table, member, "groups"), Notation())
    except ColumnError as error:
        raise InputError(f"groups: {name!r} {error}") from error


def _without_shared(prints: Array, member: Array) -> tuple[Array, list[str]]:
    """The positions to audit. A row on both sides was trained on, unless strangers often agree anyway."""
    shared = ~member & np.isin(prints, prints[member])
    if not shared.any():
        return np.arange(len(member)), []
    said = f"{shared.sum():,} non-members equal a member, so are on both sides"
    if shared[~member].mean() <= 2 * pd.Series(prints[member]).duplicated(keep=False).mean():
        return np.arange(len(member)), [f"{said}. Members repeat about as often, so they were kept."]
    check_sides(
        member.sum(), (~member & ~shared).sum(), "non_members, without the rows that are also members,"
    )
    return np.flatnonzero(~shared), [f"{said}, and were left out."]


def _references(
    train: asking.Train | None, model: Any, run: Any, count: int, progress: bool
) -> list[Rerun] | str:
    """Or why there are none. A fault in the user's own function is theirs to see."""
    if not count:
        return "it needs references, and none was asked for"
    if (fit := train or asking.cloning(model)) is None:
        return "it needs references, and the model cannot be cloned; pass train="
    console = Console(stderr=True, quiet=not progress)
    try:
        return list(
            track(run(fit), "Training references", total=count, console=console, disable=not progress)
        )
    except Exception as error:
        if train is not None:
            raise
        return f"a clone of the model failed ({' '.join(str(error).split())[:200]}); pass train="


def _next_step(reruns: list[Rerun] | str, has_suite: bool, folder: Path | None) -> str:
    if isinstance(reruns, str):
        return "pass train= and references=8 to bench.audit, for the reference attacks"
    if not has_suite:
        return "compare defenses on this data with a suite, as docs/data.md shows"
    where = Path(folder.name) if folder and folder.is_absolute() else folder or "DIR"
    return (
        "audit.save(DIR), then " * (not folder)
        + f"bench run {where}/suite.yaml, which compares defenses on this data"
    )

"""The two sides of a live model's audit, as the user gave them."""

import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bench.api import Array, InputError
from bench.auditing.request import AuditRequest
from bench.auditing.sides import Sides, check_sides, named_groups
from bench.protocol.split import Split
from bench.records import fingerprints_of
from bench.records.containers import as_array, count, joined
from bench.records.forms import records_of_rows
from bench.records.tables import as_frame
from bench.tables.frames import column_names, named


@dataclass(frozen=True, eq=False)
class UserRows:
    split: Split
    all_truths: Array
    """The true answers as an array, also of the rows that were left out."""
    remarks: list[str]

    @classmethod
    def of(cls, request: AuditRequest, feature_names: list[str] | None) -> "UserRows":
        """`feature_names` are the columns that the model was fitted on, if it says."""
        members = _as_pair(request.members, "members")
        non_members = _as_pair(request.non_members, "non_members")
        member = np.repeat([True, False], [count(members[0]), count(non_members[0])])
        check_sides(member, "non_members" if member.any() else "members")
        x = joined(members[0], non_members[0], "x")
        x = list(x) if isinstance(x, tuple) else x
        y = joined(members[1], non_members[1], "y")

        def column(name: str) -> "pd.Series[Any] | None":
            is_a_table = len(getattr(x, "shape", ())) <= 2
            return named(as_frame(x), None, "x").get(name) if is_a_table else None

        sides = Sides.of_arguments(request, member, column)
        sides.find_persons("non_members")
        if request.ids is None and isinstance(x, pd.DataFrame | pd.Series) and x.index.is_unique:
            index = x.index.map(str) if x.index.nlevels > 1 else x.index
            sides.names = replace(sides.names, ids=index.to_numpy())

        describing = [request.ids, request.persons, *named_groups(request.groups).values()]
        inputs = _as_the_model_takes_them(
            x, feature_names, [each for each in describing if isinstance(each, str)]
        )
        records = records_of_rows(inputs)
        truths = _as_truths(y)
        _leave_out_copies_of_members(sides, records.fingerprints, truths)
        return cls(sides.split(replace(records, given_y=y)), truths, sides.remarks)


def _as_pair(side: Any, name: str) -> tuple[Any, Any]:
    torch_data = sys.modules.get("torch.utils.data")
    if torch_data and isinstance(side, torch_data.Dataset | torch_data.DataLoader):
        from bench.auditing.live.loaders import as_side

        side = as_side(side, name)
    is_pair = isinstance(side, tuple | list) and len(side) == 2
    if not is_pair or not all(hasattr(part, "__len__") or hasattr(part, "shape") for part in side):
        raise InputError(f"{name} must be a pair (x, y), or a torch Dataset or DataLoader")
    if isinstance(side[0], dict):
        raise InputError(f"the x of {name} is a dict; give a DataFrame, or a list with a dict for each row")
    rows, labels = map(count, side)
    if rows != labels:
        raise InputError(f"{name} has {rows:,} rows and {labels:,} labels")
    return side[0], side[1]


def _as_the_model_takes_them(x: Any, feature_names: list[str] | None, describing: list[str]) -> Any:
    """With the model's columns in its own order, and without those that only describe the rows.

    Some libraries read columns by position whatever their names, and LightGBM writes a space as `_`.
    """
    own_names = column_names(x)
    if feature_names is None or own_names is None:
        return x
    spellings = {name.replace(" ", "_"): name for name in own_names} | {name: name for name in own_names}
    features = [spellings.get(name) for name in feature_names]
    if len(own_names) > len(features):
        own_names = [name for name in own_names if name in features or name not in describing]
    found_in_order = [name for name in own_names if name in features]
    if None not in features and found_in_order != features:
        own_names = [*map(str, features), *(name for name in own_names if name not in features)]
    elif len(own_names) == len(features) and any(
        name not in (None, own) for name, own in zip(features, own_names, strict=True)
    ):
        raise InputError(
            f"x lacks the model's column {feature_names[features.index(None)]!r}, and has its other columns "
            "in another order. Give them as they were in training"
        )
    return x if own_names == column_names(x) else x[own_names]


def _as_truths(y: Any) -> Array:
    try:
        truths = as_array(y)
    except ValueError:  # they are of unequal lengths, which only a `loss` can read
        truths = np.array([repr(truth) for truth in y], dtype=object)
    return truths


def _leave_out_copies_of_members(sides: Sides, fingerprints: Array, y: Array) -> None:
    """A row on both sides was trained on, unless strangers often have equal rows anyway."""
    truths = [repr(truth) for truth in y.tolist()] if y.dtype.hasobject else fingerprints_of(y)
    record = pd.DataFrame({"x": fingerprints, "y": truths}).groupby(["x", "y"]).ngroup().to_numpy()
    non_member = ~sides.member & sides.is_kept
    is_copy = non_member & np.isin(record, record[sides.member])
    found = "non-members equal a member, so are on both sides"
    share_among_members = pd.Series(record[sides.member]).duplicated(keep=False).mean()
    if is_copy[non_member].mean() > 2 * share_among_members:
        sides.leave_out(is_copy, found, "non_members, without the rows that are also members,")
    elif is_copy.any():
        sides.remarks.append(f"{is_copy.sum():,} {found}. Members repeat about as often, so they were kept.")

"""Who is a member of an audited model, whose each row is, and which rows count."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bench.api import Array, InputError
from bench.auditing.request import AuditRequest
from bench.protocol.split import Split
from bench.records import Names, Records
from bench.records.containers import as_array
from bench.tables import ColumnError, Notation, group_names
from bench.tables.frames import is_polars, owner_names

MOST_RECORDS = 5_000_000

ColumnByName = Callable[[str], "pd.Series[Any] | None"]


@dataclass(eq=False)
class Sides:
    """What the user says of each row. `find_persons` comes first, then any `leave_out`, and last `split`."""

    member: Array
    names: Names
    remarks: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.is_kept = np.ones(len(self.member), dtype=bool)

    @classmethod
    def of_arguments(
        cls, request: AuditRequest, member: Array, column: ColumnByName = lambda name: None
    ) -> "Sides":
        """From the `ids`, `persons` and `groups` of `bench.audit`."""

        def owners(given: Any, argument: str) -> Array | None:
            return None if given is None else _values(given, argument, member, column).to_numpy()

        groups = {}
        for name, given in named_groups(request.groups).items():
            try:
                groups[name] = group_names(
                    _values(given, "groups", member, column).infer_objects(), Notation()
                )
            except ColumnError as error:
                raise InputError(f"groups: {name!r} {error}") from error
        return cls(member, Names([], owners(request.ids, "ids"), owners(request.persons, "persons"), groups))

    def find_persons(self, what: str) -> None:
        """Without persons, rows that share an id are one person. Whoever is on both sides was trained on."""
        are_named = self.names.persons is not None
        owners = self.names.persons if are_named else self.names.ids
        if owners is None:
            return
        names = owner_names(owners)
        if are_named and names.str.startswith("(row ").mean() > 0.5:
            raise InputError(f"{what}: most rows have no person. Name the person in each of their rows")
        owner = "person" if are_named else "id"
        self.leave_out(
            ~self.member & names.isin(names[self.member]).to_numpy(),
            f"non-members have a member's {owner}",
            f"{what}, without the {owner}s that are on both sides,",
        )
        if are_named or not names[self.is_kept].is_unique:
            self.names = replace(self.names, persons=names.to_numpy(object))

    def leave_out(self, rows: Array, because: str, the_rest: str) -> None:
        """`because` follows their number in a remark, and `the_rest` names what is left in an error."""
        if count := int((rows & self.is_kept).sum()):
            self.is_kept &= ~rows
            check_sides(self.member[self.is_kept], the_rest)
            self.remarks.append(f"{count:,} {because}, and were left out.")

    def split(self, records: Records) -> Split:
        """Of the rows that count. `records` has all of them."""
        persons = self.names.persons
        unit = None if persons is None else pd.factorize(persons, use_na_sentinel=False)[0]
        names = replace(self.names, features=records.names.features)
        records = replace(records, unit=unit).with_names(names)
        if not self.is_kept.all():  # otherwise the images need no copy
            records = records[np.flatnonzero(self.is_kept)]
        return Split.given(records, self.member[self.is_kept])


def check_sides(member: Array, what: str) -> None:
    if member.all() or not member.any():
        raise InputError(
            f"{what} holds no {'non-members' if member.any() else 'members'}; an audit needs both sides"
        )
    check_count(len(member))


def check_count(records: int) -> None:
    if records > MOST_RECORDS:
        raise InputError(f"{records:,} records are past the limit of {MOST_RECORDS:,}; audit a sample")


def named_groups(given: Any) -> dict[str, Any]:
    """For each group's name, its column or its values."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        return {str(name): values for name, values in given.items()}
    names = [given] if isinstance(given, str) else list(given)
    if not all(map(np.isscalar, names)):
        raise InputError('groups must name columns of x, or name each pair, as in groups={"sex": (a, b)}')
    return {str(name): name for name in names}


def _values(given: Any, argument: str, member: Array, column: ColumnByName) -> "pd.Series[Any]":
    """By its name in x, or from its values on each side."""
    if isinstance(given, str | int):
        found = column(str(given))
        if found is None:
            raise InputError(f"{argument} names {given!r}, which is not a column of x")
        return found
    sizes = [member.sum(), (~member).sum()]
    if len(given) != 2 or [len(side) if hasattr(side, "__len__") else 0 for side in given] != sizes:
        raise InputError(f"{argument} must give a pair: a value for each member, and one for each non-member")
    # As objects, so that a missing value turns no long id into a float.
    return pd.Series([value for side in given for value in _as_list(side)], dtype=object)


def _as_list(values: Any) -> list[Any]:
    if isinstance(values, list | tuple | pd.Series | pd.Index) or is_polars(values):
        return list(values)
    return list(as_array(values).tolist())

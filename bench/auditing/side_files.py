"""The files that `bench audit` is given: which role each column has, and who is a member."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from bench.api import Array, InputError
from bench.auditing.sides import Sides, check_count
from bench.records import Names
from bench.tables import ColumnError, Notation, Sheet, group_names, identifiers, plain, read_table
from bench.tables.cells import Levels
from bench.tables.reading import read_lines
from bench.tables.source import Source

T = TypeVar("T")

TRUTH_VALUES = dict.fromkeys(["1", "true", "yes"], 1) | dict.fromkeys(["0", "false", "no"], 0)
_SIDES = (
    TRUTH_VALUES
    | dict.fromkeys(["train", "training"], 1)
    | dict.fromkeys(["test", "testing", "validation"], 0)
)
_ROLES = ("member", "label", "prediction", "probability", "loss", "text")


@dataclass(frozen=True)
class SideFiles:
    """An audit's files, and how they are written."""

    path: Path
    non_members: Path | None = None
    """With this, `path` holds only the members."""
    references: Sequence[Path] = ()
    notation: Notation = field(default_factory=Notation)
    encoding: str | None = None
    worksheet: str | None = None
    roles: Mapping[str, str] = field(default_factory=dict)
    """The file's own name for a column such as `label`."""
    id_column: str | None = None
    person_column: str | None = None
    groups: Sequence[str] = ()


def parse_roles(options: Sequence[str]) -> dict[str, str]:
    """From the values of `--column`."""
    roles: dict[str, str] = {}
    for option in options:
        role, _, name = (part.strip() for part in option.partition("="))
        role = role if role.startswith("p_") else plain(role)
        if not name or not (role in _ROLES or role.startswith("p_")):
            raise InputError(
                f"--column is {option!r}; expected ROLE=NAME, where ROLE is {', '.join(_ROLES)} or p_CLASS"
            )
        if role in roles or plain(name) in map(plain, roles.values()):
            raise InputError(f"--column {option} repeats a role or a name")
        roles[role] = name
    return roles


@dataclass(eq=False)
class ColumnReader:
    """A sheet, which remembers the columns that were read."""

    sheet: Sheet
    used: set[str] = field(default_factory=set)

    def has(self, name: str) -> bool:
        return name in map(plain, self.sheet.frame.columns)

    def read(
        self, column: str, reader: Callable[["pd.Series[Any]", Notation], T], purpose: str = "to audit"
    ) -> T:
        if column in _ROLES and not self.has(column):
            raise InputError(f"{self.sheet.path} has no column {column!r}. {self.advice(column)}")
        name = self.sheet.name(column, purpose)
        self.used.add(name)
        try:
            return reader(self.sheet.frame[name], self.sheet.notation)
        except ColumnError as error:
            raise InputError(self.sheet.fault(name, error)) from error

    def advice(self, role: str) -> str:
        names = ", ".join(self.sheet.frame.columns)[:200]
        return f"Its columns are {names}. Give one a role with --column ROLE=NAME, as in --column {role}=NAME"

    def sides(self, files: SideFiles) -> Sides:
        if not self.has("member"):
            raise InputError(
                f"{self.sheet.path} has no column 'member'. {self.advice('member')}; or give the others with "
                "--non-members FILE"
            )

        def owners(column: str | None, option: str) -> Array | None:
            return None if column is None else self.read(column, identifiers, f"for {option}")

        groups = {self.sheet.name(name, "for --group"): self.read(name, group_names) for name in files.groups}
        member = self.read("member", _sides)
        return Sides(
            member,
            Names([], owners(files.id_column, "--id"), owners(files.person_column, "--person"), groups),
        )

    @property
    def unused(self) -> list[str]:
        return [
            name for name in self.sheet.frame.columns if name not in {*self.used, *self.sheet.row_numbers}
        ]


def read_sides(
    files: SideFiles,
    *,
    anchors: Sequence[str],
    verbatim: Sequence[str],
    holds_texts: bool = False,
) -> Sheet:
    """One table, whose columns are named by their roles."""
    owners = [name for name in (files.id_column, files.person_column) if name]

    def read(path: Path) -> Sheet:
        if holds_texts and Source(path).unpacked_name.suffix.lower() == ".txt":
            return read_lines(path, files.encoding)
        sheet = read_table(
            path,
            files.notation,
            anchors=[*anchors, *files.roles.values()],
            verbatim=[*owners, *(files.roles.get(role, role) for role in verbatim)],
            narrowest=1,
            encoding=files.encoding,
            worksheet=files.worksheet,
        )
        check_count(len(sheet.frame))
        for name in (*owners, *files.groups):  # or one side would have no values there
            sheet.name(name, "for --id, --person or --group")
        return _with_roles(sheet, files.roles)

    return (
        read(files.path) if files.non_members is None else _joined(read(files.path), read(files.non_members))
    )


def _with_roles(sheet: Sheet, roles: Mapping[str, str]) -> Sheet:
    """A column that only happens to have a role's name makes way."""
    renamed = {name: f"{name} (the file's own)" for name in sheet.names_among(list(roles))}
    renamed |= {sheet.name(name, f"for --column {role}"): role for role, name in roles.items()}
    return replace(sheet, frame=sheet.frame.rename(columns=renamed))


def _joined(members: Sheet, others: Sheet) -> Sheet:
    spelled = {plain(name): name for name in members.frame.columns}
    if "member" in {*spelled, *map(plain, others.frame.columns)}:
        raise InputError("with --non-members, the files say who is a member; leave the column 'member' out")
    if members.notation.decimal and others.notation.decimal not in (None, members.notation.decimal):
        raise InputError(f"{members.path} and {others.path} write their decimals differently")
    renamed = others.frame.rename(columns=lambda name: spelled.get(plain(name), name))
    frame = pd.concat([members.frame.assign(member="1"), renamed.assign(member="0")], ignore_index=True)
    count = len(members.frame)
    return replace(
        members,
        frame=frame,
        has_dropped_totals=members.has_dropped_totals or others.has_dropped_totals,
        place=lambda row: members.place(row) if row < count else others.place(row - count),
    )


def without_gaps(values: Array, is_missing: Array) -> Array:
    if is_missing.any():
        message = f"is empty here, and in {is_missing.sum():,} of {len(is_missing):,} rows"
        raise ColumnError(message, int(is_missing.argmax()))
    return values


def _sides(column: "pd.Series[Any]", notation: Notation) -> Array:
    levels = Levels.of(column, notation)
    if invalid := [level for level, name in enumerate(levels.names) if name not in _SIDES]:
        raise levels.error(
            invalid[0], "but must be 1/0, true/false, yes/no, train/test or training/testing/validation"
        )
    return without_gaps(levels.spread([_SIDES[name] for name in levels.names]) == 1, levels.codes < 0)

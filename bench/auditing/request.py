"""What a user asks an audit to do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.api import InputError
from bench.auditing.attack_list import AttackList
from bench.suite.grids import MAX_LABEL

MOST_REFERENCES = 1024

Train = Callable[[Any, Any, int], Any]
"""train(x, y, seed) gives a new model, from rows in the user's own form."""
Loss = Callable[[Any, Any, Any], Any]
"""loss(model, x, y) gives one number for each row."""
Values = tuple[Any, Any]
"""A value for each member, and one for each non-member."""


@dataclass(frozen=True, eq=False)
class AuditRequest:
    """The arguments of `bench.audit`. The command gives `SideFiles` as the `members`, which hold both sides."""

    model: Any
    members: Any
    non_members: Any
    attacks: AttackList
    name: str | None
    references: int
    started: float
    """By `time.perf_counter`."""
    train: Train | None = None
    loss: Loss | None = None
    ids: str | Values | None = None
    persons: str | Values | None = None
    groups: Sequence[str] | Mapping[str, str | Values] = ()
    base: Any = None
    tokenizer: Any = None
    classes: Sequence[Any] | None = None
    folder: Path | None = None
    progress: bool = True


def checked_name(name: object, option: str) -> str:
    """An audited model's label."""
    label = " ".join(name.split()) if isinstance(name, str) else ""
    if not 0 < len(label) <= MAX_LABEL:
        raise InputError(f"{option} is {repr(name)[:60]}; expected a text of 1 to {MAX_LABEL} characters")
    return label

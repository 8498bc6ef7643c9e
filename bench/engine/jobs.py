"""The three kinds of job. Each is a plain description that any process can run."""

from dataclasses import dataclass
from typing import Any

from bench.registry import Description


@dataclass(frozen=True, eq=False)
class Fit:
    """Fit a defense to a split, or to one of its references."""

    split: str
    """The cache key of the rows."""
    seed: int
    reference: int | None
    defense: Description
    model: Description
    recipe: dict[str, Any]
    outside: str = ""
    """A digest of the files and other things that its plugins depend on, as they were when planned."""
    key: str = ""

    @property
    def fits(self) -> tuple["Fit", ...]:
        return ()


@dataclass(frozen=True, eq=False)
class Measure:
    """Measure a fitted defense's accuracy."""

    fit: Fit
    for_tuning: bool = False
    """On the validation rows alone."""
    key: str = ""

    @property
    def fits(self) -> tuple[Fit, ...]:
        return (self.fit,)


@dataclass(frozen=True, eq=False)
class Audit:
    """Score the candidates with one attack."""

    fit: Fit
    attack: Description
    references: tuple[Fit, ...]
    measure_changed: bool
    budget: int | None
    on_canaries: bool
    needs: tuple[str, ...]
    """What the attack is granted."""
    outside: str = ""
    key: str = ""

    @property
    def fits(self) -> tuple[Fit, ...]:
        return (self.fit, *self.references)


Job = Fit | Measure | Audit


@dataclass(frozen=True)
class Outcome:
    status: str = "ok"
    reason: str = ""
    trained: int = 0
    seconds: float = 0
    traceback: str = ""

"""The four kinds of job. Each is a plain description that any process can run."""

from dataclasses import dataclass
from typing import Any

from bench.api.sizes import CanaryKind
from bench.protocol.metric import Metric
from bench.registry import Description


@dataclass(frozen=True, eq=False)
class FitJob:
    """Fit a defense to a split, or to one of its references."""

    split: str
    """The cache key of the rows."""
    seed: int
    reference: int | None
    """The number of a reference or of a panel's model, or None for a lone target."""
    defense: Description
    model: Description
    recipe: dict[str, Any]
    outside: str = ""
    """A digest of the files and other things that its plugins depend on, as they were when planned."""
    key: str = ""

    @property
    def fits(self) -> tuple["FitJob", ...]:
        return ()


@dataclass(frozen=True, eq=False)
class UtilityJob:
    """Measure a fitted defense's metric, and the other figures of its utility."""

    fit: FitJob
    metric: Metric
    from_labels: bool
    for_tuning: bool = False
    """On the validation rows alone."""
    key: str = ""

    @property
    def fits(self) -> tuple[FitJob, ...]:
        return (self.fit,)


@dataclass(frozen=True, eq=False)
class AttackJob:
    """Score the candidates with one attack."""

    fit: FitJob
    attack: Description
    references: tuple[FitJob, ...]
    measure_changed: bool
    budget: int | None
    canaries: CanaryKind | None
    needs: tuple[str, ...]
    """What the attack is granted."""
    outside: str = ""
    key: str = ""

    @property
    def fits(self) -> tuple[FitJob, ...]:
        return (self.fit, *self.references)


@dataclass(frozen=True, eq=False)
class RiskJob:
    """Find each candidate's risk, from a target's references or from a panel."""

    fits: tuple[FitJob, ...]
    are_a_panel: bool
    canaries: CanaryKind | None
    from_labels: bool
    key: str = ""

    @property
    def fit(self) -> FitJob:
        return self.fits[0]


Measurement = UtilityJob | AttackJob | RiskJob
Job = FitJob | Measurement

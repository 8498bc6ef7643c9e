"""How many rows play each part."""

from typing import Literal, get_args

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from bench.api.settings import Settings

CanaryKind = Literal["mislabelled", "duplicate"]


class SplitSizes(Settings):
    """A size that is left out takes its usual share of the rows that there are."""

    train: int | None = Field(default=None, ge=2)
    calibration: NonNegativeInt | None = None
    """Training rows that defenses may calibrate on."""
    spare: NonNegativeInt | None = None
    """Non-members that defenses may use."""
    validation: NonNegativeInt | None = None
    """Non-members for tuning."""
    known: NonNegativeInt | None = None
    """Members, and as many non-members, whose membership attacks are told."""
    candidates: PositiveInt | None = None
    """Members, and as many non-members, that attacks score."""
    boundary: Literal["pooled", "official"] = "pooled"
    """`official` draws members from the dataset's training part and non-members from its test part."""
    evaluate: Literal["candidates", "validation"] = "candidates"
    """`validation` is for tuning: it scores validation rows against calibration members."""


class Canaries(Settings):
    """Candidates and known rows that are replaced by records made to stand out."""

    kind: tuple[CanaryKind, ...] = Field(default=("mislabelled",), min_length=1)
    """One or both. A `duplicate` is a mislabelled copy of a record that is always trained on."""
    count: PositiveInt | None = None
    """Members, and as many non-members, of each kind among the candidates. A tenth of them by default."""

    @field_validator("kind", mode="before")
    @classmethod
    def _one_or_more(cls, kind: object) -> object:
        return kind if isinstance(kind, list | tuple) else [kind]

    @field_validator("kind")
    @classmethod
    def _each_once(cls, kinds: tuple[CanaryKind, ...]) -> tuple[CanaryKind, ...]:
        return tuple(kind for kind in get_args(CanaryKind) if kind in kinds)

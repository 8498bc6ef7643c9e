"""How many rows play each part."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from bench.api.settings import Settings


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

    kind: Literal["mislabelled", "duplicate"] = "mislabelled"
    """A `duplicate` is a mislabelled copy of a record that is always trained on."""
    count: PositiveInt | None = None
    """Members, and as many non-members, among the candidates. A tenth of them by default."""

"""`defense.json`: all of a saved defense but its arrays."""

from typing import Any

from pydantic import BaseModel

from bench.api import InputError, Preparation, Recipe
from bench.calibration.probabilities import Recalibration
from bench.store.probes import Probes
from bench.tables.encoding import Encoding
from bench.tables.text import EncoderRecord

FORMAT = 4


class DefenseManifest(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    """A field with a default is one that an older format may lack. The others are as in `Fitted`."""

    warning: str = ""
    format: int = FORMAT
    memberbench: str
    libraries: dict[str, str] = {}
    defense: dict[str, Any]
    model: dict[str, Any]
    """Both as entries of a suite."""
    training: Recipe | None = None
    trunk_files: list[str | None] = []
    shape: tuple[int, ...]
    classes: list[Any]
    columns: list[str] | None = None
    encoding: Encoding | None = None
    encoder: EncoderRecord | None = None
    preparation: Preparation = Preparation()
    recalibration: Recalibration | None = None
    knows_persons: bool = False
    facts: dict[str, float | str]
    notes: list[str]
    probes: Probes | None = None
    sha256: str
    """Of the file of arrays."""
    state: Any
    """As `codec.encode` gives it."""

    @classmethod
    def of_any_format(cls, stored: dict[str, Any]) -> "DefenseManifest":
        if (found := stored["format"]) > FORMAT:
            raise InputError(f"its format is {found}, and this MemberBench reads up to {FORMAT}; upgrade it")
        encoding = Encoding.from_json(stored["encoding"]) if stored.get("encoding") else None
        return cls.model_validate(stored | {"encoding": encoding})

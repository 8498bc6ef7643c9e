"""The base of everything that a suite can configure."""

from collections.abc import Iterable
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator, model_validator


def _alternatives(annotation: Any) -> list[Any]:
    """A type and every type or literal value inside it."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [annotation, *(inner for part in get_args(annotation) for inner in _alternatives(part))]


class Settings(BaseModel):
    """Frozen, typed parameters. One declaration gives validation, help text and cache identity."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    def depends_on(self) -> Iterable[Any]:
        """What else its results depend on, for the cache: a `Path` for its contents, arrays, JSON values."""
        return ()

    @model_validator(mode="before")
    @classmethod
    def _match_keys_in_any_case(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        names = {name.lower(): name for name in cls.model_fields}
        return {
            key if key in cls.model_fields else names.get(str(key).lower(), key): value
            for key, value in given.items()
        }

    @field_validator("*", mode="before")
    @classmethod
    def _read_as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        field = cls.model_fields[str(info.field_name)]
        allowed = _alternatives(field.annotation)
        if isinstance(value, bool) and bool not in allowed and (int in allowed or float in allowed):
            raise ValueError("expected a number, not true or false")
        if isinstance(value, str):
            return next((word for word in allowed if isinstance(word, str) and word == value.lower()), value)
        if isinstance(value, dict) and isinstance(field.default, Settings):
            # Setting one key of a group keeps the plugin's own defaults for the others.
            return field.default.model_dump(exclude_unset=True) | value
        return value

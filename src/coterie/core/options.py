"""Options are declared once, beside their code; validation, help and docs read them there."""

import difflib
import itertools
import os
import reprlib
from collections.abc import Generator, Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from coterie.core.catalogue import IN_PYTHON, import_path
from coterie.core.errors import UserError, suggestion


def _plain_number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError("should be a number, such as 1000, 1e6 or 0.5") from None


def _listed(value: Any) -> Any:
    """`64` and `64,64` are what people type for `[64]` and `[64, 64]`."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return [value] if isinstance(value, int | float) else value


Listed = BeforeValidator(_listed)
Number = Annotated[float, BeforeValidator(_plain_number)]
Whole = Annotated[int, BeforeValidator(_plain_number)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Index = Annotated[Whole, Field(ge=0)]
Seed = Annotated[Whole, Field(ge=0, lt=2**32)]
Count = Annotated[Whole, Field(ge=1, le=2**24)]
Steps = Annotated[Whole, Field(ge=1, le=10**15)]
Device = Literal["auto", "cpu", "gpu"]
Widths = Annotated[tuple[Count, ...], Field(max_length=32), Listed]


def _rising(points: Any) -> Any:
    if any(a[0] >= b[0] for a, b in itertools.pairwise(points)):
        raise ValueError("should be [step, value] pairs whose steps rise")
    return points


Points = Annotated[tuple[tuple[NonNegative, NonNegative], ...], AfterValidator(_rising)]


class Options(BaseModel):
    """Immutable, validated settings. A string under a field documents it."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
        ser_json_inf_nan="constants",
    )

    def __iter__(self) -> Generator[tuple[str, Any], None, None]:
        """Pydantic's own would also give the values of cached properties."""
        yield from ((name, getattr(self, name)) for name in type(self).model_fields)

    def __eq__(self, other: object) -> bool:
        """Likewise: it would compare cached arrays, and fail."""
        return type(other) is type(self) and [*self] == [*other]

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                details = {"key": str(key), "known": list(cls.model_fields)}
                raise PydanticCustomError("unknown_key", "unknown option {key}", details)
        return values


SomeOptions = TypeVar("SomeOptions", bound=Options)


def parse(
    kind: type[SomeOptions],
    values: Mapping[str, Any],
    section: str = "",
    elsewhere: tuple[str, ...] = (),
) -> SomeOptions:
    """Validate one section of a config. `elsewhere` lists dotted keys of the other sections."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise UserError(_explain(error.errors()[0], section, elsewhere)) from None


def described(value: Any) -> Any:
    """Options as plain data for a config file. A function or the like is only named."""
    if isinstance(value, Mapping | Options):
        return {str(key): described(item) for key, item in dict(value).items()}
    if isinstance(value, list | tuple):
        return [described(item) for item in value]
    if hasattr(value, "tolist"):
        return described(value.tolist())
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, str | int | float):
        return value
    return IN_PYTHON + import_path(value)


def _explain(error: ErrorDetails, section: str, elsewhere: tuple[str, ...]) -> str:
    path = [section] * bool(section) + [str(part) for part in error["loc"]]
    where = ".".join(path)
    if error["type"] == "unknown_key":
        key, known = error["ctx"]["key"], error["ctx"]["known"]
        homes = [dotted for dotted in elsewhere if dotted.endswith(f".{key}")]
        near = [".".join([*path, name]) for name in difflib.get_close_matches(key, known, n=1)]
        hint = f"Did you mean {(homes + near)[0]}?" if homes or near else suggestion(key, known)
        return f"Unknown option {'.'.join([*path, key])}. {hint}"
    if error["type"] == "missing":
        return f"{where} is required."
    message = error["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
    if error["type"] == "value_error" and isinstance(error["input"], Mapping):
        return f"{where}: {message}." if where else f"{message}."  # a rule across several keys
    message = message.replace("valid tuple", "whole list, such as [a, b]").split(" or instance of")[
        0
    ]
    return f"{where}={reprlib.repr(error['input'])}: {message[0].lower()}{message[1:]}."

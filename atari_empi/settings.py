"""The base class and the value types of every group of settings."""

import ast
import contextlib
import re
import reprlib
from decimal import Decimal
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
)

from atari_empi.errors import UserError

_COUNT = re.compile(r"(\d{1,3}(?:,\d{3}){1,9}|\d{1,30}(?:\.\d{0,30})?(?:e\+?\d{1,2})?) ?([kmb]?)")
_SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}


def parse_count(value: Any) -> Any:
    """Read 10M, 300k, 1e7, 10_000_000 and 10,000,000 as whole numbers."""
    if not isinstance(value, str):
        return value
    match = _COUNT.fullmatch(value.strip().lower().replace("_", ""))
    if match:
        number = Decimal(match[1].replace(",", "")) * _SUFFIXES[match[2]]
        if number == int(number):
            return int(number)
    raise ValueError(
        f"expected a positive whole number such as 500000, 500k or 1e7, got {reprlib.repr(value)}"
    )


def _split_commas(value: Any) -> Any:
    if value is None:
        return ()
    if isinstance(value, str) and value.lstrip().startswith("["):
        # `wandb agent` writes a list as Python prints it.
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(value.strip())
        raise ValueError(f"expected a,b or ['a', 'b'], got {reprlib.repr(value)}")
    if isinstance(value, str):
        return [word.strip() for word in value.split(",") if word.strip()]
    return value


def _positive_or_auto(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """One message, where pydantic would give one for each side of the union."""
    try:
        return validate(value)
    except ValidationError:
        raise ValueError(f"expected auto or a positive number, got {reprlib.repr(value)}") from None


Count = Annotated[int, Field(ge=1, le=10**12), BeforeValidator(parse_count)]
Positive = Annotated[float, Field(gt=0)]
PositiveOrAuto = Annotated[Positive | Literal["auto"], WrapValidator(_positive_or_auto)]
NonNegative = Annotated[float, Field(ge=0)]
Words = Annotated[tuple[str, ...], BeforeValidator(_split_commas)]


def read_count(name: str, value: int | str) -> int:
    """A count that is given to a function, read as a setting's would be."""
    try:
        return TypeAdapter(Count).validate_python(value)
    except ValidationError:
        raise UserError(f"{name}: expected a positive whole number, got {value!r}") from None


class Settings(BaseModel):
    """Typed, immutable settings. A field's docstring is its `--help` text."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _read_as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        field = cls.model_fields[str(info.field_name)]
        if isinstance(value, bool) and bool not in (field.annotation, *get_args(field.annotation)):
            raise ValueError(f"{str(value).lower()} is not a value that this setting takes")
        # `wandb agent` passes an unset value as this word.
        return field.default if value == "None" and field.default in (None, ()) else value

    def resolve(self, **defaults: Any) -> None:
        """For validators: fill in defaults that depend on other settings."""
        self.__dict__.update(defaults)

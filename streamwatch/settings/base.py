"""What all sections of the configuration share."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from streamwatch.times import Millis, format_duration, parse_duration

_T = TypeVar("_T")


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
    )


def _duration(value: object) -> Millis:
    return 0 if value == 0 else parse_duration(str(value))


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


# Written with a unit ("5m"), held in milliseconds.
Duration = Annotated[Millis, BeforeValidator(_duration), PlainSerializer(format_duration)]
Share = Annotated[float, Field(ge=0, le=1)]
OneOrMore = Annotated[list[_T], BeforeValidator(_listed), Field(min_length=1)]

"""What all sections of the configuration share."""

from typing import Annotated, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    PlainSerializer,
    model_validator,
)

from streamwatch.series import canonical
from streamwatch.times import Millis, format_duration, parse_duration

_T = TypeVar("_T")


class SettingsSection(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
    )


class Certified(SettingsSection):
    cert_file: FilePath | None = Field(None, description="The certificate that streamwatch presents, in PEM.")
    key_file: FilePath | None = Field(None, description="Its private key.")

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("cert_file and key_file go together")
        return self


def duration(value: object) -> Millis:
    return 0 if value == 0 else parse_duration(str(value))


def listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _by_canonical_name(sections: dict[str, _T]) -> dict[str, _T]:
    named: dict[str, _T] = {}
    for name, section in sections.items():
        if canonical(name) in named:
            raise ValueError(f"{name} is there twice, in spellings that look the same")
        named[canonical(name)] = section
    return named


# Written with a unit ("5m"), held in milliseconds.
Duration = Annotated[Millis, BeforeValidator(duration), PlainSerializer(format_duration)]
Share = Annotated[float, Field(ge=0, le=1)]
OneOrMore = Annotated[list[_T], BeforeValidator(listed), Field(min_length=1)]
ByName = Annotated[dict[str, _T], AfterValidator(_by_canonical_name)]  # Of an experiment or a metric

"""Where the fields of an event are in a record, and how they are spelt."""

from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from streamwatch.settings.base import OneOrMore, Section
from streamwatch.settings.time_format import usable

ScoreField: TypeAlias = Literal["score_a", "score_b", "score", "uplift_score"]
TextField: TypeAlias = Literal[
    "experiment", "metric", "version", "id", "unit", "arm", "treatment", "context_hash"
]
NumberField: TypeAlias = Literal[
    ScoreField,
    "clicks_a",
    "impressions_a",
    "clicks_b",
    "impressions_b",
    "outcome",
    "propensity",
    "predicted_control",
    "predicted_treated",
]

# YAML reads true, yes and on as booleans; records spell them "true".
Word = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]


class MinMax(Section):
    min: float
    max: float

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min >= self.max:
            raise ValueError("expected min below max")
        return self


class Extraction(Section):
    fields: dict[str, str | None] = Field(
        {},
        description="Event or segment field to its path: `a.b`, `$key` or `$header.NAME`; null ignores it.",
    )
    constants: dict[str, Word] = Field({}, description="Event or segment field to a fixed value.")
    scale: dict[ScoreField, Literal["sigmoid"] | MinMax] = Field(
        {}, description="Score field to `sigmoid` or `{min, max}`, which map it to [0, 1]."
    )


class Mapping(Extraction):
    match: OneOrMore[str] = Field(
        ["*"], description="Topics or file names that it applies to; `*` matches any text."
    )
    where: dict[str, OneOrMore[Word]] = Field(
        {}, description="Path to its wanted values; other records are skipped."
    )
    each: list[Extraction] = Field(
        [], description="One event per entry, for several metrics or models in a record."
    )
    arm_a: OneOrMore[Word] = Field(["a", "control", "incumbent"], description="Values of `arm` that mean A.")
    arm_b: OneOrMore[Word] = Field(
        ["b", "treatment", "candidate"], description="Values of `arm` that mean B."
    )
    treated: OneOrMore[Word] = Field(
        ["1", "true", "t", "yes", "treated", "treatment"],
        description="Values of `treatment` that mean treated.",
    )
    control: OneOrMore[Word] = Field(
        ["0", "false", "c", "no", "control"], description="Values of `treatment` that mean control."
    )
    time_unit: Literal["auto", "s", "ms", "us", "ns"] = Field(
        "auto", description="Unit of numeric timestamps."
    )
    time_format: Annotated[str, AfterValidator(usable)] | None = Field(
        None, description="A strftime pattern for timestamps, such as `%d/%m/%Y %H:%M`."
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="Decimal mark in CSV files; detected if unset."
    )

    def applies_to(self, origin: str) -> bool:
        names = (origin, PurePath(origin).name)
        return any(fnmatchcase(name, pattern) for name in names for pattern in self.match)

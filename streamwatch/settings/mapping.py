"""Where the fields of an event are in a record, and how they are spelt."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import PurePath
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from streamwatch.settings.base import OneOrMore, SettingsSection, listed
from streamwatch.settings.time_format import usable

PredictionField: TypeAlias = Literal["prediction_a", "prediction_b", "prediction"]
ScoreField: TypeAlias = Literal["score_a", "score_b", "score", "uplift_score", PredictionField]
TextField: TypeAlias = Literal[
    "experiment", "metric", "version", "challenger", "id", "unit", "arm", "treatment", "context_hash"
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
    "label",
]

# YAML reads true, yes and on as booleans; records spell them "true".
Word = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]


BLANKS = "space"  # The separator that stands for any run of spaces and tabs


def _separator(text: str) -> str:
    text = {"tab": "\t", r"\t": "\t", "whitespace": BLANKS}.get(text, text)
    if text != BLANKS and (len(text) != 1 or not text.isascii() or text.isalnum() or text in '"\r\n\0'):
        raise ValueError("expected one ASCII character that is no letter, digit or quote; or tab, or space")
    return text


class MinMax(SettingsSection):
    min: float
    max: float

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min >= self.max:
            raise ValueError("expected min below max")
        return self


class Extraction(SettingsSection):
    fields: dict[str, str | None] = Field(
        {},
        description="Where each field is in the record: `a.b`, `list.0`, `$key` or `$header.NAME`. Null ignores it.",
    )
    constants: dict[str, Word] = Field({}, description="Fixed values for fields that the records lack.")
    scale: dict[ScoreField, Literal["sigmoid"] | MinMax] = Field(
        {}, description="How to bring a score field into [0, 1]: `sigmoid`, or `{min, max}`."
    )


class Mapping(Extraction):
    match: OneOrMore[str] = Field(
        ["*"], description="Topics or file names that it applies to; `*` matches any text."
    )
    where: dict[str, OneOrMore[Word]] = Field(
        {},
        description="The values that a record must have. Others go to the next mapping, or are skipped.",
    )
    each: list[Extraction] = Field(
        [], description="One event per entry, for several metrics or models in a record."
    )
    arm_a: OneOrMore[Word] = Field(["a", "control", "incumbent"], description="Values of `arm` that mean A.")
    arm_b: OneOrMore[Word] = Field(
        ["b", "treatment", "candidate"],
        description="Values of `arm` that mean the one B. With `arm_a` and `arm_b` both set, other arms are skipped.",
    )
    challengers: Annotated[list[Word], BeforeValidator(listed)] = Field(
        [], description="Values of `arm` that are each compared with A, in a series of their own."
    )
    positive: Annotated[list[Word], BeforeValidator(listed)] = Field(
        [], description="Labels and predicted classes that mean 1, such as `fraud`; all others then mean 0."
    )
    treated: OneOrMore[Word] = Field(
        ["1", "true", "t", "yes", "treated", "treatment"],
        description="Values of `treatment` that mean treated.",
    )
    control: OneOrMore[Word] = Field(
        ["0", "false", "c", "no", "control"],
        description="Values of `treatment` that mean control. With `treated` set too, others are skipped.",
    )
    delayed_outcomes: bool = Field(
        False,
        description="Read each record with an `outcome` as a delayed outcome, even if it repeats the `treatment`.",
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
    separator: Annotated[str, AfterValidator(_separator)] | None = Field(
        None,
        description="Separator in CSV files: a character, `tab`, or `space` for any blanks; detected if unset.",
    )
    columns: list[str] = Field(
        [], description="Names of all columns of CSV files, in order, in place of a header."
    )

    @model_validator(mode="after")
    def _challengers_are_not_a(self) -> Self:
        names = [name.lower() for name in self.challengers]
        if len({*names}) < len(names) or "" in names:
            raise ValueError(
                "challengers: expected names that are not empty, and differ in more than their case"
            )
        if "arm_a" in self.model_fields_set and (both := {*names} & {name.lower() for name in self.arm_a}):
            raise ValueError(f"challengers: {min(both)} is also in arm_a")
        return self

    def patterns_for(self, origin: str) -> set[str]:
        """Return the patterns under `match` that fit a topic or file."""
        return {
            one for one in self.match if fnmatchcase(origin, one) or fnmatchcase(PurePath(origin).name, one)
        }

    def covers(self, other: "Mapping") -> bool:
        """Tell whether every record that passes the other's `where` passes this one's."""
        return all(
            path in other.where and {*other.where[path]} <= {*values} for path, values in self.where.items()
        )

    def overlaps(self, other: "Mapping") -> bool:
        """Tell whether a record could pass the `where` of both."""
        return all({*values} & {*other.where.get(path, values)} for path, values in self.where.items())


def applying(mappings: Sequence[Mapping], origin: str) -> list[Mapping]:
    """Choose the mappings of a topic or file. A record is read by the first of them whose `where` it passes.

    They are the first that matches, and later ones with the same pattern or the very name. A wider pattern
    further down is for other inputs, and does not pick up what a `where` has passed over.
    """
    matching = [(one, patterns) for one in mappings if (patterns := one.patterns_for(origin))]
    names = {origin, PurePath(origin).name}.union(*(patterns for _, patterns in matching[:1]))
    chosen: list[Mapping] = []
    for one, patterns in matching:
        if patterns & names and not any(earlier.covers(one) for earlier in chosen):
            chosen.append(one)
    return chosen or [Mapping()]


def unshadowed(mappings: list[Mapping]) -> list[Mapping]:
    """Refuse a mapping that would lose records to an earlier one, unless that is a special case of it."""
    for (first, earlier), (second, later) in combinations(enumerate(mappings), 2):
        is_special_case = later.covers(earlier) and not earlier.covers(later)
        if {*later.match} <= {*earlier.match} and earlier.overlaps(later) and not is_special_case:
            raise ValueError(
                f"{first} and {second} both match {later.match[0]}, and {first} would take records that {second} "
                "is meant for. Give them a `where` with different values of one path, or put the narrower first; "
                "for several events from one record, use one mapping with `each`"
            )
    return mappings

"""Maps the paths of a record to the fields of an event, as typed columns."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import polars as pl

from streamwatch.events.batch import SEGMENT
from streamwatch.events.losses import class_codes
from streamwatch.events.timestamps import milliseconds
from streamwatch.settings.mapping import Extraction, Mapping, MinMax, NumberField, PredictionField, applying
from streamwatch.settings.root import EVENT_FIELDS, Settings
from streamwatch.sources.table import Wanted
from streamwatch.sources.values import MISSING, NEVER_A_LABEL, as_text, plain, without_missing

NUMBERS: tuple[str, ...] = get_args(NumberField)
MAY_BE_CLASSES = (*get_args(PredictionField), "label")
UNREADABLE = "unreadable."  # Prefix of a Boolean column: the field has a value, but none of its type.
NAN = "nan."  # Prefix of a Boolean column: the number field held NaN, and is null in its place.

ARM_NAME = "arm_name"  # The challenger that a row's `arm` names

# The settings that list how a two-valued field spells true and false.
SPELLINGS = {"arm": ("arm_b", "arm_a"), "treatment": ("treated", "control")}

_TYPES = dict.fromkeys(NUMBERS, pl.Float64) | {
    "timestamp": pl.Int64,
    "arm": pl.Boolean,
    "treatment": pl.Boolean,
}


@dataclass(frozen=True)
class Plan:
    """How to take one event from each record."""

    mapping: Mapping
    paths: dict[str, str]
    constants: dict[str, str]
    scale: dict[str, Literal["sigmoid"] | MinMax]
    # The `id` column is mapped to `unit`. It then serves joins alone, since a user's events are no duplicates.
    id_only_joins: bool = False
    segments: tuple[str, ...] = ()
    # Each value of `arm` that is held against A, in lower case, with the name of its challenger
    challengers: dict[str, str] = field(default_factory=dict)

    def raw(self, records: pl.DataFrame) -> dict[str, pl.Series]:
        """Return each field that the records have, as they spell it."""
        found = {name: records[path] for name, path in self.paths.items() if path in records.columns}
        fixed = {name: pl.repeat(value, records.height, eager=True) for name, value in self.constants.items()}
        return found | fixed

    def fields(self, records: pl.DataFrame) -> pl.DataFrame:
        """Return the fields that the records have. Segments get their prefix; `timestamp` is in milliseconds."""
        columns = []
        for field_name, found in self.raw(records).items():
            name = SEGMENT + field_name if field_name in self.segments else field_name
            values = plain(found)
            if name not in NUMBERS or values.dtype == pl.String:
                values = without_missing(values, self._missing_words(name))
            if values.null_count() == len(values):
                continue
            typed = self._typed(name, values)
            if typed.null_count() > values.null_count():
                columns.append((typed.is_null() & values.is_not_null()).alias(UNREADABLE + name))
            if name in NUMBERS and (is_nan := typed.is_nan()).any():
                typed = typed.fill_nan(None)
                columns.append(is_nan.fill_null(False).alias(NAN + name))
            columns.append(typed.alias(name))
            if name == "arm" and self.challengers:
                columns.append(_meanings(values, self.challengers, pl.String).alias(ARM_NAME))
        fields = pl.DataFrame(columns)
        return (
            _as_delayed(fields) if self.mapping.delayed_outcomes and "outcome" in fields.columns else fields
        )

    def _missing_words(self, name: str) -> frozenset[str]:
        """Return the text that stands for a missing value of a field. What the user has named never does."""
        if name == "experiment" or name.removeprefix(SEGMENT) in self.constants:
            return frozenset({""})
        if name in NUMBERS:
            return MISSING - {"NaN", "nan"}  # These are read as numbers first.
        if spellings := SPELLINGS.get(name):
            named = {word.lower() for setting in spellings for word in getattr(self.mapping, setting)}
            named.update(self.challengers)
            return frozenset(word for word in MISSING if not word or word.lower() not in named)
        return MISSING if name in EVENT_FIELDS else NEVER_A_LABEL

    def _typed(self, name: str, values: pl.Series) -> pl.Series:
        if values.dtype.is_nested() or values.dtype == pl.Object:
            return pl.repeat(None, len(values), dtype=_TYPES.get(name, pl.String), eager=True)
        if name in MAY_BE_CLASSES:
            return _scaled(self._numbers_or_classes(name, values), self.scale.get(name))
        if name in NUMBERS:
            return _scaled(_numbers(values), self.scale.get(name))
        if name == "timestamp":
            return milliseconds(values, self.mapping)
        if name in SPELLINGS:
            yes, no = (getattr(self.mapping, setting) for setting in SPELLINGS[name])
            if name == "arm" and self.challengers:
                yes = self.challengers
            meanings = {word.lower(): False for word in no} | {word.lower(): True for word in yes}
            return _meanings(values, meanings, pl.Boolean)
        return as_text(values)

    def _numbers_or_classes(self, name: str, values: pl.Series) -> pl.Series:
        numbers = _numbers(values)
        is_name = numbers.is_null() & values.is_not_null()
        if positive := self.mapping.positive:
            is_positive = _meanings(
                values, {word.lower(): True for word in positive}, pl.Boolean
            ).is_not_null()
            is_class = is_name | (name == "label") & numbers.is_not_nan().fill_null(False)
            return is_positive.cast(pl.Float64).zip_with(is_class, numbers)
        if not is_name.any() or values.dtype != pl.String or name in self.scale:
            return numbers
        return class_codes(values).zip_with(is_name, numbers)


def plans(settings: Settings, origin: str) -> list[Plan]:
    """List the plans of a topic or file, mapping by mapping."""
    return [plan for mapping in applying(settings.mappings, origin) for plan in _plans(mapping, settings)]


def _challengers(mapping: Mapping, settings: Settings) -> dict[str, str]:
    """A mapping for one arm alone, as for A's own topic, takes the challengers of the others of its experiment."""
    experiment = mapping.constants.get("experiment")
    is_shared = "arm" in mapping.constants and not mapping.challengers
    sources = (
        [one for one in settings.mappings if one.constants.get("experiment") == experiment]
        if is_shared
        else [mapping]
    )
    named = {name.lower(): name for one in sources for name in one.challengers}
    of_b = [word.lower() for one in sources if "arm_b" in one.model_fields_set for word in one.arm_b]
    return named and dict.fromkeys(of_b, "") | named


def _plans(mapping: Mapping, settings: Settings) -> list[Plan]:
    segments = settings.segments
    entries = mapping.each or [Extraction()]
    mapped = [path for layer in (mapping, *entries) for path in layer.fields.values() if path]
    # A field is found under its own name, unless the mapping has given that name, or a part of it, to another.
    # A column called `challenger` more often holds a score than a name.
    taken = {"challenger", *(path.split(".")[0] for path in mapped)}
    if (
        not settings.has_losses
    ):  # Beside scores they may hold anything, such as a list, which would be rejected.
        taken.update(MAY_BE_CLASSES)
    usual = {name: name for name in EVENT_FIELDS if name not in taken} | {name: name for name in segments}
    result = []
    for entry in entries:
        constants = {name: value for name, value in mapping.constants.items() if name not in entry.fields}
        constants |= entry.constants
        paths = usual | mapping.fields | entry.fields
        id_only_joins = paths.get("unit") == "id" and "id" not in paths | constants
        if id_only_joins:
            paths["id"] = "id"
        result.append(
            Plan(
                mapping,
                {name: path for name, path in paths.items() if path and name not in constants},
                constants,
                {str(name): scale for name, scale in (mapping.scale | entry.scale).items()},
                id_only_joins,
                tuple(segments),
                _challengers(mapping, settings),
            )
        )
    return result


def wanted(settings: Settings, origin: str) -> Wanted:
    """Return the paths that a source has to read from this topic or file."""
    paths: dict[str, Literal["text", "number", "time"]] = {}
    for plan in plans(settings, origin):
        for name, path in plan.paths.items():
            if paths.get(path) != "text":  # Text loses nothing, should two fields share a path.
                paths[path] = (
                    "number"
                    if name in NUMBERS and name not in plan.segments
                    else "time"
                    if name == "timestamp"
                    else "text"
                )
    return paths | {path: "text" for mapping in applying(settings.mappings, origin) for path in mapping.where}


def selected(records: pl.DataFrame, mapping: Mapping) -> pl.Series:
    """Tell which records pass the mapping's `where`."""
    keep = pl.repeat(True, records.height, eager=True)
    for path, values in mapping.where.items():
        keep &= (
            as_text(plain(records[path])).is_in(values).fill_null(False) if path in records.columns else False
        )
    return keep


def _as_delayed(fields: pl.DataFrame) -> pl.DataFrame:
    """Take from the rows with an outcome what would make them complete events."""
    is_exposure = pl.col("outcome").is_null()
    for name in ("treatment", "uplift_score"):
        if name in fields.columns:
            fields = fields.with_columns(pl.when(is_exposure).then(name))
        if UNREADABLE + name in fields.columns:
            fields = fields.with_columns(pl.col(UNREADABLE + name) & is_exposure)
    return fields


def _numbers(values: pl.Series) -> pl.Series:
    numbers = values.cast(pl.Float64, strict=False)
    if values.dtype == pl.String and numbers.null_count() > values.null_count():
        rows = numbers.is_null().arg_true()
        words = values.gather(rows).str.strip_chars().str.to_lowercase().replace({"true": "1", "false": "0"})
        return numbers.scatter(rows, words.cast(pl.Float64, strict=False))
    return numbers


def _scaled(values: pl.Series, scale: Literal["sigmoid"] | MinMax | None) -> pl.Series:
    if scale is None:
        return values
    if isinstance(scale, MinMax):
        return (values - scale.min) / (scale.max - scale.min)
    return (1 / (1 + (-values).exp())).zip_with(values.is_finite(), values)


def _meanings(values: pl.Series, meanings: dict[str, Any], dtype: type[pl.DataType]) -> pl.Series:
    """Look each value up by its spelling in lower case, with null for those that are not there."""
    spellings = values.drop_nulls().unique()
    read = [meanings.get(str(word).strip().lower().removesuffix(".0")) for word in spellings]
    known = pl.Series(read, dtype=dtype)
    if dtype != pl.Boolean:
        return values.replace_strict(spellings, known, default=None, return_dtype=dtype)
    chosen = values.is_in(spellings.filter(known).implode())
    if not known.has_nulls():
        return chosen
    return chosen.set(values.is_in(spellings.filter(known.is_null()).implode()).fill_null(False), None)

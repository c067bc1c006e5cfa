"""Timestamps as records spell them, to milliseconds since the epoch."""

import re
from typing import cast

import polars as pl

from streamwatch.events.batch import constant
from streamwatch.settings.mapping import Mapping
from streamwatch.settings.time_format import layouts
from streamwatch.sources.files.dates import COMPACT_DAYS, DAY_NUMBERS
from streamwatch.sources.values import as_text

_END_OF_TIME = 253_370_764_800_000  # The year 9999
_ISO_8601 = (
    "%Y-%m-%dT%H:%M:%S%.f%#z",
    "%Y-%m-%dT%H:%M%#z",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%dT%H:%M",
    "%Y-%m-%d",
    "%Y%m%dT%H%M%S%.f%#z",
    "%Y%m%dT%H%M%S%.f",
)
_LOCAL_TIME = r"^\s*\d{4}-\d\d?-\d\d?(?:[Tt ][\d:. ]*)?$|^20\d{6}(?:T?\d{6}|\d{4})?(?:\.0)?$"
_ZONE_DIRECTIVE = r"%[#:]*[zZs+]|Z$"
_PER_MILLISECOND = {"ms": 1, "us": 1_000, "ns": 1_000_000}
# A number under the limit is in that unit. Seconds then reach from 1970, the others from 1973, to 5138.
_UNIT_LIMITS = {"s": 10**11, "ms": 10**14, "us": 10**17}


def milliseconds(values: pl.Series, mapping: Mapping) -> pl.Series:
    """Null where a value is no time. One without a zone is UTC."""
    if values.dtype in (pl.Datetime, pl.Date):
        millis = values.dt.epoch("ms")
    elif mapping.time_format:
        millis = _from_pattern(as_text(values).str.strip_chars(), mapping.time_format)
    elif values.dtype == pl.String:
        millis = _from_text(values, mapping.time_unit)
    else:
        millis = _from_epoch(values, mapping.time_unit)
    impossible = (millis < 0) | (millis > _END_OF_TIME)
    return millis.set(impossible.fill_null(False), None) if impossible.any() else millis


def may_count_days(millis: pl.Series, mapping: Mapping) -> pl.Series:
    """Tell which times were read from a number that is likelier a count of days than of seconds."""
    is_guessed = mapping.time_unit == "auto" and not mapping.time_format
    if not is_guessed:
        return constant(False, pl.Boolean, len(millis))
    return (millis >= 1000 * DAY_NUMBERS[0]) & (millis <= 1000 * DAY_NUMBERS[1])


def lacks_zone(values: pl.Series, mapping: Mapping) -> pl.Series:
    """Tell which values are readings of a local clock or calendar, and so name no instant."""
    if values.dtype in (pl.Datetime, pl.Date):
        is_local = getattr(values.dtype, "time_zone", None) is None
    elif mapping.time_format:
        is_local = not re.search(_ZONE_DIRECTIVE, mapping.time_format)
    else:
        return values.cast(pl.String).str.contains(_LOCAL_TIME)
    return pl.repeat(is_local, len(values), eager=True)


def _from_pattern(values: pl.Series, time_format: str) -> pl.Series:
    (first, *others), suffix = layouts(time_format)
    if suffix:
        values = values + suffix
    millis = _parsed(values, first)
    for pattern in others:
        if millis.null_count() > values.null_count():
            millis = millis.fill_null(_parsed(values, pattern))
    return millis


def _from_text(values: pl.Series, unit: str) -> pl.Series:
    # One pass reads nearly all values; only the rest pay for every spelling.
    is_clock_time = ":" in str(values.first(ignore_nulls=True))
    millis = _parsed(values, _ISO_8601[0]) if is_clock_time else _from_epoch(values, unit)
    if millis.null_count() == values.null_count():
        return millis
    rows = (millis.is_null() & values.is_not_null()).arg_true()
    rest = values.gather(rows).str.strip_chars().str.to_uppercase()
    tidy = rest.str.replace(r"\s*UTC$", "Z").str.replace(r"^(\S+) (\d)", "${1}T${2}").str.replace_all(" ", "")
    readings = [_from_epoch(rest, unit), *(_parsed(tidy, layout) for layout in _ISO_8601)]
    return millis.scatter(rows, pl.select(pl.coalesce(readings)).to_series())


def _parsed(values: pl.Series, layout: str) -> pl.Series:
    return values.str.to_datetime(layout, time_unit="ms", strict=False, cache=False).dt.epoch("ms")


def _from_epoch(values: pl.Series, unit: str) -> pl.Series:
    whole = values.cast(pl.Int64, strict=False)
    if values.dtype.is_float() or whole.null_count() > values.null_count():
        numbers = values.cast(pl.Float64, strict=False)
    else:
        numbers = whole
    if unit != "auto":
        return _converted(numbers, unit)
    smaller = []  # The units that some values are too large for, and which of the values fit each
    for unit, limit in _UNIT_LIMITS.items():
        if (fits := numbers < limit).all():
            break
        smaller.append((unit, fits))
    else:
        unit = "ns"
    millis = _converted(numbers, unit)
    for unit, fits in reversed(smaller):
        if fits.any():
            millis = _converted(numbers, unit).zip_with(fits, millis)
    return _with_compact_dates(numbers, millis)


def _with_compact_dates(numbers: pl.Series, millis: pl.Series) -> pl.Series:
    """Read digits such as 20240131, 202401311200 and 20240131120000 as the dates that they spell.

    As epoch times they would be before 1977 or after 2500.
    """
    low, high = cast("tuple[float | None, float]", (numbers.min(), numbers.max()))
    for scale in (1, 10**4, 10**6):
        first, end = COMPACT_DAYS[0] * scale, (COMPACT_DAYS[1] + 1) * scale
        if low is not None and low < end and high >= first:
            rows = numbers.is_between(first, end, closed="left").arg_true()
            digits = numbers.gather(rows).cast(pl.Int64) * (10**6 // scale)
            millis = millis.clone().scatter(rows, _parsed(digits.cast(pl.String), "%Y%m%d%H%M%S"))
    return millis


def _converted(numbers: pl.Series, unit: str) -> pl.Series:
    if unit == "ms" and numbers.dtype == pl.Int64:
        return numbers
    if unit != "s":
        return (numbers // _PER_MILLISECOND[unit]).cast(pl.Int64, strict=False)
    # As a float, 0.001 s can fall just short of its millisecond.
    return (numbers.cast(pl.Float64) * 1000 + 0.001).floor().cast(pl.Int64, strict=False)

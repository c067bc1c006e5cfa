"""Timestamps as records spell them, to milliseconds since the epoch."""

import re

import polars as pl

from streamwatch.settings.mapping import Mapping
from streamwatch.settings.time_format import layouts

_END_OF_TIME = 253_370_764_800_000  # The year 9999
_ISO_8601 = (
    "%Y-%m-%dT%H:%M:%S%.f%#z",
    "%Y-%m-%dT%H:%M%#z",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%dT%H:%M",
    "%Y-%m-%d",
)
_LOCAL_TIME = r"^\s*\d{4}-\d\d?-\d\d?(?:[Tt ][\d:. ]*)?$"
_ZONE_DIRECTIVE = r"%[#:]*[zZs+]|Z$"
_PER_MILLISECOND = {"ms": 1, "us": 1_000, "ns": 1_000_000}
# A number under the limit is in that unit. Seconds then reach from 1970, the others from 1973, to 5138.
_UNIT_LIMITS = {"s": 10**11, "ms": 10**14, "us": 10**17}


def milliseconds(values: pl.Series, mapping: Mapping) -> pl.Series:
    """Null where a value is no time. One without a zone is UTC."""
    if values.dtype in (pl.Datetime, pl.Date):
        millis = values.dt.epoch("ms")
    elif mapping.time_format:
        millis = _from_pattern(values.cast(pl.String).str.strip_chars(), mapping.time_format)
    elif values.dtype == pl.String:
        millis = _from_text(values, mapping.time_unit)
    else:
        millis = _from_epoch(values, mapping.time_unit)
    impossible = ~millis.is_between(0, _END_OF_TIME)
    return millis.scatter(impossible.arg_true(), None) if impossible.any() else millis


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
    return millis


def _converted(numbers: pl.Series, unit: str) -> pl.Series:
    if unit != "s":
        return (numbers // _PER_MILLISECOND[unit]).cast(pl.Int64, strict=False)
    # As a float, 0.001 s can fall just short of its millisecond.
    return (numbers.cast(pl.Float64) * 1000 + 0.001).floor().cast(pl.Int64, strict=False)

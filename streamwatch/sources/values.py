"""Decides, for every format, whether a single value is missing and how it reads as text."""

from functools import reduce
from operator import or_
from typing import cast

import polars as pl

# How databases, R, pandas and spreadsheets write a missing value. A label such as a country can well be `NA`.
NEVER_A_LABEL = frozenset({"", r"\N", "NULL", "null", "NaN", "nan", "<NA>", "NaT", "#N/A"})
MISSING = NEVER_A_LABEL | {"NA", "N/A", "n/a", "None"}


def plain(column: pl.Series) -> pl.Series:
    """Return the column in a type that does not depend on its storage. Categories and bytes become text.

    Durations become seconds, or two columns would each count in a unit of their own.
    """
    if isinstance(column.dtype, pl.BaseExtension):
        column = column.ext.storage()
    if column.dtype in (pl.Categorical, pl.Enum):
        return column.cast(pl.String)
    if column.dtype == pl.Binary:
        return _decoded(column)
    return column.dt.total_seconds(fractional=True) if column.dtype == pl.Duration else column


def _decoded(column: pl.Series) -> pl.Series:
    """Decode the values that are text. Others, such as UUIDs and packed numbers, are spelt in hex."""
    try:
        text = column.cast(pl.String)
    except pl.exceptions.ComputeError:
        text = pl.Series(
            column.name, [one if one is None else one.decode(errors="replace") for one in column], pl.String
        )
    is_data = text.str.contains(r"[\x00-\x08\x0e-\x1f\x{fffd}]").fill_null(False)
    return column.bin.encode("hex").zip_with(is_data, text) if is_data.any() else text


def without_missing(column: pl.Series, words: frozenset[str] = MISSING) -> pl.Series:
    """Replace NaN, and text that is one of `words`, with null."""
    if column.dtype.is_float():
        return column.fill_nan(None) if column.is_nan().any() else column
    if column.dtype != pl.String:
        return column
    # Lengths are far quicker to look at than text, and rule out most columns.
    lengths = column.str.len_bytes()
    shortest, longest = (cast("int | None", each) or 0 for each in (lengths.min(), lengths.max()))
    if not (possible := [word for word in words if shortest <= len(word) <= longest]):
        return column
    missing = reduce(or_, (column == word for word in possible))  # For so few, `is_in` is slower.
    return column.set(missing.fill_null(False), None) if missing.any() else column


def as_text(column: pl.Series) -> pl.Series:
    """Spell the values as text, with whole floats as integers."""
    if not column.dtype.is_float():
        return column.cast(pl.String)
    # A data frame holds whole numbers as floats once one is missing; id 7 has to stay "7".
    column = column.fill_nan(None)
    is_whole = ((column == column.round()) & (column.abs() < 2**53)).fill_null(True)
    whole = column.cast(pl.Int64, strict=False).cast(pl.String)
    return whole if is_whole.all() else whole.zip_with(is_whole, column.cast(pl.String))

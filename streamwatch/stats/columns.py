"""Turns a caller's arrays or data frame into checked columns, in the form that events have."""

import math
from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from streamwatch.errors import InputError
from streamwatch.events.batch import SEGMENT
from streamwatch.events.hashing import hash_text
from streamwatch.events.validate import FIELD_CHECKS, NUMBER_CHECKS, Check, is_moderate
from streamwatch.sources.values import MISSING, NEVER_A_LABEL, as_text, plain, without_missing

# A list, a NumPy array, or a pandas or Polars series; in first place also a data frame.
Column: TypeAlias = Any
# Records spell a treatment as their mapping says, but arrays hold numbers.
_CHECKS = FIELD_CHECKS | {"treatment": (Check("", "0, 1, False or True", lambda x: (x == 0) | (x == 1)),)}


def is_frame(data: object) -> bool:
    return isinstance(data, Mapping | pl.DataFrame | pl.LazyFrame) or hasattr(data, "columns")


def names_of(frame: Any) -> list[Any]:
    if isinstance(frame, pl.LazyFrame):
        raise InputError("expected a data frame, not a LazyFrame; call collect() on it first")
    return list(frame if isinstance(frame, Mapping) else frame.columns)


def series_of(name: str, values: Column) -> pl.Series:
    """Durations become seconds, whatever unit they are stored in, and objects their text."""
    column = values.alias(name) if isinstance(values, pl.Series) else _converted(name, values)
    if column.dtype == pl.Object:  # Such as UUIDs, or the bins of pandas.cut
        return pl.Series(name, [None if value is None else str(value) for value in column], pl.String)
    return plain(column)


def _converted(name: str, values: Column) -> pl.Series:
    """Convert a column without pyarrow, which Polars would need for most pandas columns."""
    if isinstance(values, np.ma.MaskedArray) and values.ndim == 1:
        return _converted(name, values.data).set(pl.Series(np.ma.getmaskarray(values)), None)
    if hasattr(values, "isna") and values.ndim == 1:  # pandas
        if getattr(values.dtype, "tz", None):
            return _converted(name, values.dt.tz_convert(None)).dt.replace_time_zone("UTC")
        if not isinstance(values.dtype, np.dtype) or values.dtype == object:
            return pl.Series(name, values.to_numpy(object, na_value=None).tolist(), strict=False)
    if isinstance(values, list | tuple | range):
        return pl.Series(name, values, strict=False)
    array = np.asarray(values)
    if array.ndim != 1:
        raise InputError(f"{name}: expected one value per row, not an array of shape {array.shape}")
    if array.dtype.kind == "M":
        array = array.astype("datetime64[ms]")
    elif array.dtype.kind == "m":
        array = array.astype("timedelta64[ns]")
    return pl.Series(name, array.tolist() if array.dtype == object else array, strict=False)


def side_by_side(columns: Collection[pl.Series]) -> pl.DataFrame:
    if len({len(column) for column in columns}) > 1:
        raise InputError(f"the lengths differ: {', '.join(f'{c.name} has {len(c):,}' for c in columns)}")
    return pl.DataFrame(list(columns))


def checked(required: Mapping[str, Column], optional: Mapping[str, Column] | None = None) -> pl.DataFrame:
    """If the first column is a data frame, it supplies by name all that are None."""
    given = {**required, **(optional or {})}
    first = next(iter(given))
    if is_frame(frame := given[first]):
        given[first], present = None, names_of(frame)
        for name, values in given.items():
            if values is None and name.removeprefix(SEGMENT) in present:
                given[name] = frame[name.removeprefix(SEGMENT)]
    if missing := [
        name for name in (*required, *given) if given[name] is None and (name in required or SEGMENT in name)
    ]:
        raise InputError(f"{missing[0].removeprefix(SEGMENT)} is missing")
    rows = side_by_side([series_of(name, values) for name, values in given.items() if values is not None])
    if not rows.height:
        raise InputError("there are no rows")
    return pl.DataFrame([_typed(column) for column in rows])


def _typed(column: pl.Series) -> pl.Series:
    name = column.name
    if column.dtype.is_nested():
        raise InputError(f"{name}: expected one plain value per row")
    if name == "unit" or name.startswith(SEGMENT):
        labels = as_text(without_missing(column, MISSING if name == "unit" else NEVER_A_LABEL))
        return labels.to_frame().select(hash_text(pl.col(name))).to_series() if name == "unit" else labels
    numbers = column.cast(pl.Float64, strict=False)
    is_sound = is_moderate(numbers) and not (numbers.has_nulls() or math.isnan(numbers.sum()))
    for check in (*_CHECKS.get(name, ()), *(() if is_sound else NUMBER_CHECKS)):
        if len(bad := (~check.passes(numbers).fill_null(False)).arg_true()):
            raise InputError(f"{name}: expected {check.expected}, but row {bad[0]} has {column[bad[0]]!r}")
    return numbers.cast(pl.Boolean) if name == "treatment" else numbers

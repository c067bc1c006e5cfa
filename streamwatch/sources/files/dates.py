"""Dates as people and spreadsheets write them, respelt as ISO 8601.

The time of day is split off in columns. What is left takes few distinct values, which `strptime` reads.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

import polars as pl

from streamwatch.errors import InputError
from streamwatch.sources.files.convention import Convention, example
from streamwatch.sources.table import OFFSET

_STANDARD = (
    r"^(?:\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?)?|-?\d+(?:\.\d+)?|)$"
)
_CLOCK = (
    r"(?i)^(?<before>.*?)(?:T|\s|^)(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?"
    r"(?:\s*(?<half>[ap])\.?m\.?)?\s*(?<utc>Z|UTC|GMT)?\s*(?<zone>[+-]\d\d(?::?\d\d)?)?(?<after>\s.*)?$"
)
_FILLER = re.compile(
    r"(?i)\b(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|at|of|utc|gmt)\b|(?<=\d)(?:st|nd|rd|th)\b|(?<=sep)t\b"
)
_COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-2]\d|3[01])(?:T?(\d\d)(\d\d)(\d\d)(Z?))?$"
_NAMED = ("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_CERTAIN = ("%Y %m %d", *_NAMED, *(layout.replace("%b", "%B") for layout in _NAMED))
_ORDERS = {"day": ("%d %m %Y", "%d %m %y"), "month": ("%m %d %Y", "%m %d %y"), "year": ("%y %m %d",)}
_SERIAL_DAYS = (25_569, 73_051)  # 1970 to 2100, as spreadsheets count


class Dates:
    """`guess_unit` says that the user has not declared numeric times to be epoch times."""

    def __init__(
        self, origin: str, column: str, guess_unit: bool, reread: Callable[[], Iterator[pl.DataFrame]]
    ) -> None:
        self._origin = origin
        self._column = column
        self._reread = reread
        self._compact: bool | None = None if guess_unit else False
        remedy = "set `time_format` in the mapping, or pass --time-format, such as '%d/%m/%Y %H:%M'"
        self._order = Convention(origin, "the order of day, month and year", remedy)

    def convert(self, frame: pl.DataFrame) -> pl.DataFrame:
        if frame.schema.get(self._column) != pl.String:
            return frame
        if self._compact is None:
            self._compact = self._is_compact(frame)
        if self._compact:
            text = pl.col(self._column).str.replace(_COMPACT, "$1-$2-${3}T$4:$5:$6$7").str.strip_suffix("T::")
            frame = frame.with_columns(text)
        values = frame[self._column]
        if (epochs := values.cast(pl.Int64, strict=False)).null_count() == values.null_count():
            return frame.with_columns(epochs)
        if values.str.contains(_STANDARD).all():
            return frame
        parts, doubtful = self._survey(frame)
        if doubtful and not self._order.choice:
            self._order.look_ahead(self._reread(), self._survey)
            if not self._order.choice:
                raise self._order.unsettled(doubtful)
        days = {text: _day(text, self._order.choice) for text in parts["date"].drop_nulls().unique()}
        day = pl.col("date").replace_strict(days, default=None, return_dtype=pl.String)
        return frame.with_columns(parts.select(pl.coalesce(day + _time(), "text").alias(self._column)))

    def _is_compact(self, frame: pl.DataFrame) -> bool | None:
        """Whether digits such as 20240131 are dates. Refuses others that would pass for epoch times."""
        values = frame[self._column]
        if (rounded := values.head(1000).str.contains(r"^[0-9][.,][0-9]{1,5}E\+[0-9]+$")).any():
            raise InputError(
                f"{self._origin}: {example(values, frame[OFFSET], rounded)} has lost its last digits; "
                "export the column again as whole numbers or as dates"
            )
        numbers = values.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        serial = numbers.is_between(*_SERIAL_DAYS)
        if serial.any() and serial.all():
            raise InputError(
                f"{self._origin}: {example(values, frame[OFFSET], serial)} may be a spreadsheet's day number; "
                "format the column as dates, or set `time_unit: s` if these are seconds"
            )
        filled = values.filter(values != "")
        return None if filled.is_empty() else 2 * filled.str.contains(_COMPACT).sum() > filled.len()

    def _survey(self, frame: pl.DataFrame) -> tuple[pl.DataFrame, str | None]:
        """Count the evidence. Return each value's parts, and one value that could be read two ways."""
        values = frame.get_column(self._column, default=pl.Series(self._column, [None] * frame.height))
        values = values.cast(pl.String)
        parts = values.str.strip_chars().str.extract_groups(_CLOCK).struct.unnest().with_columns(text=values)
        date = pl.coalesce(pl.col("before") + pl.col("after").fill_null(""), "text")
        parts = parts.with_columns(date=pl.when(~pl.col("text").str.contains(_STANDARD)).then(date))
        readings = {text: _readings(text) for text in parts["date"].drop_nulls().unique()}
        for order in _ORDERS:
            telling = [text for text, days in readings.items() if list(days) == [order]]
            self._order.count(order, values, frame[OFFSET], parts["date"].is_in(telling))
        self._order.decide()
        unclear = parts["date"].is_in(
            [text for text, days in readings.items() if len(set(days.values())) > 1]
        )
        return parts, example(values, frame[OFFSET], unclear) if unclear.any() else None


def _time() -> pl.Expr:
    hour, half = pl.col("hour").cast(pl.Int32, strict=False), pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null() | (hour > 12)).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    second = pl.col("second").fill_null("00").str.replace(",", ".", literal=True)
    clock = pl.format("T{}:{}:{}", hour.cast(pl.String).str.zfill(2), "minute", second)
    zone = pl.coalesce("zone", pl.when(pl.col("utc").is_not_null()).then(pl.lit("Z")), pl.lit(""))
    return (clock + zone).fill_null("T00:00:00")


def _day(text: str, order: str | None) -> str | None:
    days = _readings(text)
    return days.get("any") or days.get(order) if order else next(iter(days.values()), None)


@lru_cache(maxsize=1 << 16)
def _readings(text: str) -> dict[str, str]:
    """The ISO date under each order in which the text is a date; under "any" if order is no question."""
    words = re.findall(r"[^\s,./\-\u5e74\u6708\u65e5]+", _FILLER.sub(" ", text[:80]))
    if len(words) != 3:
        return {}
    tidy = " ".join(words)
    if day := _parsed(tidy, _CERTAIN):
        return {"any": day}
    # Those who put a short year first pad each part, and do not write dots.
    year_first = re.fullmatch(r"\s*\d\d[-/]\d\d[-/]\d\d\s*", text)
    orders = {order: layouts for order, layouts in _ORDERS.items() if year_first or order != "year"}
    return {order: day for order, layouts in orders.items() if (day := _parsed(tidy, layouts))}


def _parsed(text: str, layouts: tuple[str, ...]) -> str | None:
    for layout in layouts:
        with suppress(ValueError):
            return datetime.strptime(text, layout).date().isoformat()  # noqa: DTZ007
    return None

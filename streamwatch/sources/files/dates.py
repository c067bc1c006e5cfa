"""Respells dates, as people and spreadsheets write them, in ISO 8601.

The time of day is split off in columns. What is left takes few distinct values, which `strptime` reads.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import NoReturn

import polars as pl

from streamwatch.errors import InputError
from streamwatch.settings.mapping import Mapping
from streamwatch.sources.files.convention import Convention, example
from streamwatch.sources.table import OFFSET, Wanted
from streamwatch.sources.values import without_missing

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
_NAMED = ("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_CERTAIN = ("%Y %m %d", *_NAMED, *(layout.replace("%b", "%B") for layout in _NAMED))
_ORDERS = {"day": ("%d %m %Y", "%d %m %y"), "month": ("%m %d %Y", "%m %d %y"), "year": ("%y %m %d",)}
# From 2000 as R and Parquet count days, to 2100 as spreadsheets do.
DAY_NUMBERS = (10_957, 73_051)
COMPACT_DAYS = (19_700_101, 20_991_231)


class Dates:
    """This respells one column. `guess_unit` says that the user has not declared numeric times to be epoch times."""

    def __init__(
        self, origin: str, column: str, guess_unit: bool, reread: Callable[[], Iterator[pl.DataFrame]]
    ) -> None:
        self._origin = origin
        self._column = column
        self._reread = reread
        self._guess_unit = guess_unit
        self._is_first = True
        remedy = "set `time_format` in the mapping, or pass --time-format, such as '%d/%m/%Y %H:%M'"
        self._order = Convention(origin, "the order of day, month and year", remedy)

    def convert(self, frame: pl.DataFrame) -> pl.DataFrame:
        dtype = frame.schema.get(self._column)
        if dtype is None or not (dtype == pl.String or dtype.is_numeric()):
            return frame
        values = without_missing(frame[self._column])
        frame = frame.with_columns(values)
        if self._guess_unit and self._is_first and values.count():
            self._is_first = False
            self._check_numbers(values, frame[OFFSET])
        if dtype != pl.String:
            return frame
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

    def _check_numbers(self, values: pl.Series, lines: pl.Series) -> None:
        """Refuse numbers that would pass for epoch times or dates, but may well be neither."""

        def refuse(flagged: pl.Series, cause: str) -> NoReturn:
            raise InputError(f"{self._origin}: {example(values, lines, flagged)} {cause}")

        numbers = values
        if values.dtype == pl.String:
            if (rounded := values.head(1000).str.contains(r"^[0-9][.,][0-9]{1,5}E\+[0-9]+$")).any():
                refuse(
                    rounded, "has lost its last digits; export the column again as whole numbers or as dates"
                )
            numbers = values.str.replace(",", ".", literal=True)
        numbers = numbers.cast(pl.Float64, strict=False)
        days = numbers.is_between(*DAY_NUMBERS)
        if 2 * days.sum() > values.count() and (days | (numbers <= 0)).all():
            refuse(
                days,
                "may be a count of days since 1970, or a spreadsheet's day number; "
                "format the column as dates, or set `time_unit: s` if these are seconds",
            )
        compact = numbers.is_between(*COMPACT_DAYS)
        if compact.any() and 2 * compact.sum() < numbers.is_between(1, 10**8).sum():
            refuse(
                compact,
                "may be a date, or a count of seconds like those around it; set `time_unit` or `time_format`",
            )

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


def time_columns(wanted: Wanted, mappings: Sequence[Mapping]) -> list[tuple[str, bool]]:
    """List the columns of times that have no declared format, each with whether its unit is to be guessed."""
    if any(mapping.time_format for mapping in mappings):
        return []
    guess_unit = all(mapping.time_unit == "auto" for mapping in mappings)
    return [(path, guess_unit) for path, kind in wanted.items() if kind == "time"]


def respelt(origin: str, values: pl.Series, guess_unit: bool = True) -> pl.Series:
    """Treat a column of times that is all in memory as that of a file is treated."""
    frame = values.to_frame().with_row_index(OFFSET, 1)
    return Dates(origin, values.name, guess_unit, lambda: iter(())).convert(frame)[values.name]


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
    """Map each order of day, month and year that fits the text to its ISO date; "any" if it is unambiguous."""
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

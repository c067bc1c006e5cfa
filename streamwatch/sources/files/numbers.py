"""Reads numbers as spreadsheets write them: decimal commas, thousands separators, percent and currency signs."""

from collections.abc import Callable, Iterator

import polars as pl

from streamwatch.sources.files.convention import Convention, example
from streamwatch.sources.table import OFFSET

_SPACE = r"[\s'\x{2019}]"
_OTHER = {".": ",", ",": "."}
_AMBIGUOUS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}(e-2)?$"


def _pattern(decimal: str) -> str:
    """Build the pattern of a number. Digits are grouped in threes, or in India in twos before the last three."""
    mark = f"(?:[{_OTHER[decimal]}]|{_SPACE})"
    grouped = f"[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    if decimal == ",":
        grouped = grouped.rpartition("|[1-9]")[0]
    return f"^[+-]?(?:(?:{grouped}|[0-9]+)(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?$"


class Numbers:
    """Turns the text columns `columns` into numbers, or into plain spellings if some value is no number."""

    def __init__(
        self,
        origin: str,
        columns: list[str],
        decimal: str | None,
        points_usual: bool,
        reread: Callable[[], Iterator[pl.DataFrame]],
    ) -> None:
        self._columns = columns
        self._given = decimal is not None
        self._points_usual = points_usual
        self._reread = reread
        remedy = "set `decimal` in the mapping, or pass --decimal . or --decimal ,"
        self._mark = Convention(origin, "the decimal mark", remedy, decimal)

    def convert(self, frame: pl.DataFrame) -> pl.DataFrame:
        columns = [frame[name] for name in self._columns if name in frame.columns]
        plain = [column.cast(pl.Float64, strict=False) for column in columns]
        odd = [text.is_not_null() & numbers.is_null() for text, numbers in zip(columns, plain, strict=True)]
        if not self._given and self._mark.choice != ".":
            self._settle(frame, all_plain=not any(rows.any() for rows in odd))
        elif not self._given and any(_has_comma(*pair) for pair in zip(columns, odd, strict=True)):
            self._survey(frame)
        if self._mark.choice == ",":
            return frame.with_columns(_respell(column, ",") for column in columns)
        return frame.with_columns(
            _patched(column, rows.arg_true()) if rows.any() else numbers
            for column, numbers, rows in zip(columns, plain, odd, strict=True)
        )

    def _settle(self, frame: pl.DataFrame, all_plain: bool) -> None:
        doubtful = self._survey(frame.head(1000) if all_plain else frame)
        if all_plain and not self._mark.choice:
            doubtful = self._survey(frame)
        if doubtful and not self._mark.choice:
            self._mark.look_ahead(self._reread(), self._survey)
        if doubtful and not self._mark.choice:
            if not self._points_usual or "," in doubtful:
                raise self._mark.unsettled(doubtful.get(",") or doubtful["."])
            self._mark.choice = "."

    def _survey(self, frame: pl.DataFrame) -> dict[str, str]:
        """Count the evidence, and return for each mark a value with it that could be read either way."""
        doubtful: dict[str, str] = {}
        for column in (frame[name] for name in self._columns if name in frame.columns):
            bare = _bare(column)
            fits = {mark: bare.str.contains(_pattern(mark)) for mark in _OTHER}
            either = bare.str.contains(_AMBIGUOUS)
            for mark, other in _OTHER.items():
                self._mark.count(mark, column, frame[OFFSET], fits[mark] & ~fits[other])
                if either.any() and (flagged := either & bare.str.contains(mark, literal=True)).any():
                    doubtful.setdefault(mark, example(column, frame[OFFSET], flagged))
        self._mark.decide()
        return doubtful


def _has_comma(column: pl.Series, odd: pl.Series) -> bool:
    return column.filter(odd).str.contains(",", literal=True).any()


def _patched(column: pl.Series, odd: pl.Series) -> pl.Series:
    """Read a column with decimal points, of which only the rows `odd` need respelling."""
    respelt = _respell(column.gather(odd), ".")
    if respelt.dtype == pl.String:
        return column.clone().scatter(odd, respelt)
    return column.cast(pl.Float64, strict=False).scatter(odd, respelt)


def _respell(column: pl.Series, decimal: str) -> pl.Series:
    """Respell numbers plainly. What is no number under this decimal mark stays text, and is rejected later."""
    bare = _bare(column)
    fits = bare.str.contains(_pattern(decimal))
    plain = bare.str.replace_all(f"[{_OTHER[decimal]}]|{_SPACE}", "").str.replace(",", ".", literal=True)
    if not fits.all():
        # With decimal commas, 1.5 is a mistake, and must not pass for a number further on.
        misfit = column if decimal == "." else column.str.replace(r"^(.*\..*)$", "'$1'")
        return plain.zip_with(fits.fill_null(False), misfit)
    return plain.cast(pl.Float64, strict=False)


def _bare(column: pl.Series) -> pl.Series:
    """Strip the symbols around the digits."""
    odd = column.str.contains(r"[^0-9.,eE+\-]|-$").arg_true()
    if odd.is_empty():
        return column
    text = pl.first().str.replace_all(r"[\x{2212}\x{2013}]", "-").str.replace(r"\s*\p{Sc}\s*", "")
    text = text.str.replace(r"^\(([^+-].*)\)$", "-$1").str.replace(r"\s*%$", "e-2").str.strip_prefix("'")
    text = text.str.replace(r"^([0-9.,]+)-$", "-$1")
    text = text.str.replace("(?i)^true$", "1").str.replace("(?i)^false$", "0")
    return column.clone().scatter(odd, column.gather(odd).to_frame().select(text).to_series())

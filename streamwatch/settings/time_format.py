"""A strftime pattern as Python spells it, in the terms of Polars' parser."""

import re
from typing import NamedTuple

_DIRECTIVE = re.compile(r"(%(?:\.?[369]?f|(?:#|:{1,3})z|[-_0]?.?))", re.DOTALL)
_KNOWN = frozenset("aAbBcCdDeFfgGhHIjklmMnpPrRsStTuUvVwWxXyYzZ+%")
_WITH_YEAR = frozenset("cDFgGsvxyY+")
_HOURS, _TWELVE_HOURS, _MERIDIEM = frozenset("HIkl"), frozenset("Il"), frozenset("pP")
_FRACTIONS = ("%6f", "%3f", "%9f")  # Polars' own %f is a number of nanoseconds, however few its digits.


class Layouts(NamedTuple):
    patterns: list[str]  # The first that fits a value reads it
    suffix: str  # To append to each value


def layouts(time_format: str) -> Layouts:
    """Raises `ValueError` for a pattern that cannot tell a time."""
    pieces = _DIRECTIVE.split(time_format)  # Text and directives, in turn
    letters = _checked(pieces[1::2])
    for at in range(1, len(pieces), 2):
        if pieces[at] == "%f" and pieces[at - 1].endswith("."):
            pieces[at - 1 : at + 1] = pieces[at - 1][:-1], "%.f"
        elif pieces[at] == "%z":
            pieces[at] = "%#z"  # Which takes Z too
    lacks_minutes = bool(letters & _HOURS) and "M" not in letters  # Polars wants both or neither.
    # Polars passes over a zone's name, which is safe only beside an offset.
    zones = ("%Z",) if "z" in letters else ("UTC", "GMT", "Z")
    patterns = [
        "".join({"%f": fraction, "%Z": zone}.get(piece, piece) for piece in pieces) + "|%M" * lacks_minutes
        for fraction in _FRACTIONS
        for zone in zones
    ]
    return Layouts(list(dict.fromkeys(patterns)), "|00" * lacks_minutes)


def _checked(directives: list[str]) -> set[str]:
    """Their letters."""
    for directive in directives:
        if len(directive) == 1 or directive[-1] not in _KNOWN:
            raise ValueError(f"{directive} is no strftime directive")
    letters = {directive[-1] for directive in directives}
    if not letters & _WITH_YEAR:
        raise ValueError("expected a strftime pattern with a year, such as %d/%m/%Y %H:%M")
    if bool(letters & _TWELVE_HOURS) != bool(letters & _MERIDIEM):
        raise ValueError("%I and %p go together; for a 24-hour clock, use %H alone")
    return letters


def usable(time_format: str) -> str:
    """Polars has the last word, and would else give it only when the first record comes."""
    import polars as pl

    try:
        for pattern in layouts(time_format).patterns if time_format else ():
            pl.Series(["0"]).str.to_datetime(pattern, strict=False)
    except pl.exceptions.PolarsError as error:
        raise ValueError(str(error).partition("\n")[0]) from None
    return time_format

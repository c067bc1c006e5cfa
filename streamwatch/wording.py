"""Numbers, names and times as people read them."""

import math
from collections.abc import Iterable
from datetime import datetime

from streamwatch.results import Estimate
from streamwatch.times import DAY, HOUR, MINUTE, SECOND, Millis

UNKNOWN = "n/a"

_DIGITS = 3
_MOST_DIGITS = 6


def number(value: float | None, sign: str = "", digits: int = _DIGITS) -> str:
    if value is None:
        return UNKNOWN
    if value == 0:
        return "0"
    if not 1e-6 <= abs(value) < 1e15:
        return f"{value:{sign}.{digits - 1}e}"
    magnitude = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return f"{value:{sign},.{max(0, digits - 1 - magnitude)}f}"


def brief(value: float, sign: str = "", digits: int = _DIGITS) -> str:
    """Format a number without trailing zeros, for a sentence or a narrow column."""
    return number(value, sign, 1) if 1000 <= abs(value) < 1e12 else f"{value + 0.0:{sign}.{digits}g}"


def signed(value: float | None, digits: int = _DIGITS) -> str:
    return number(value, "+", digits)


def point(estimate: Estimate | None, sign: str = "+") -> str:
    return number(estimate.value, sign, _digits(estimate)) if estimate else UNKNOWN


def interval(estimate: Estimate | None, sign: str = "+") -> str:
    if estimate is None:
        return ""
    low, high = (number(side, sign, _digits(estimate)) for side in (estimate.low, estimate.high))
    if estimate.low is None:
        return "unbounded" if estimate.high is None else f"at most {high}"
    return f"at least {low}" if estimate.high is None else f"{low} to {high}"


def with_interval(estimate: Estimate | None, sign: str = "+") -> str:
    return f"{point(estimate, sign)} ({interval(estimate, sign)})" if estimate else UNKNOWN


def _digits(estimate: Estimate) -> int:
    """Count the digits that it takes to tell the ends of a narrow interval apart."""
    if estimate.low is None or estimate.high is None or estimate.high <= estimate.low or not estimate.value:
        return _DIGITS
    ratio = abs(estimate.value) / (estimate.high - estimate.low)
    return min(_MOST_DIGITS, max(_DIGITS, math.ceil(math.log10(max(ratio, 1))) + 1))


def percent(share: float | None) -> str:
    """Format a share, without rounding some to none or most to all."""
    if share is None:
        return UNKNOWN
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{100 * share:,.1f}".removesuffix(".0") + "%"


def level(share: float) -> str:
    """Format a chosen level, such as a confidence, exactly."""
    return f"{100 * share:.10g}%"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def listing(items: Iterable[str], joint: str = "and") -> str:
    *others, last = items
    return f"{', '.join(others)} {joint} {last}" if others else last


def segment_name(field: str, value: str | None) -> str:
    return f"{field} = {'(none)' if value is None else value}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def sentence(text: str) -> str:
    return capital(text) + ("" if text.endswith(".") else ".")


def moment(time: datetime) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC" if time.second else "%Y-%m-%d %H:%M UTC")


def span(duration: float) -> str:
    """Round milliseconds to a whole number of days, hours, minutes or seconds."""
    units: list[tuple[Millis, str]] = [(DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")]
    unit, name = next(
        ((unit, name) for unit, name in units if duration >= 2 * unit or duration == unit), (SECOND, "second")
    )
    return count(max(0, round(duration / unit)), name)

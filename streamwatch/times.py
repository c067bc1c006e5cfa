"""Instants and durations are both whole milliseconds inside the program; instants count from the epoch."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TypeAlias

Millis: TypeAlias = int

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
END_OF_TIME = 2**62

_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}
_PART = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|[wdhms])\s*")
DURATION_PATTERN = f"(?:{_PART.pattern})+"
_LONGEST = 36_525 * DAY
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_duration(text: str) -> Millis:
    """Read a duration such as `500ms`, `5m` or `1h30m`."""
    if not re.fullmatch(DURATION_PATTERN, text.strip()):
        raise ValueError("expected a duration with a unit, such as 500ms, 30s, 5m, 1h or 7d")
    duration = sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))
    if duration > _LONGEST:
        raise ValueError("expected a duration of at most 100 years")
    return round(duration)


def format_duration(duration: Millis) -> str:
    """Write a duration exactly, in the form that `parse_duration` reads."""
    parts = []
    for unit in ("d", "h", "m", "s", "ms"):
        count, duration = divmod(duration, _UNITS[unit])
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"


@lru_cache(maxsize=256)  # All series end their windows at the same times.
def to_datetime(instant: Millis) -> datetime:
    return _EPOCH + timedelta(milliseconds=instant)


def to_millis(moment: datetime) -> Millis:
    """Convert a time to milliseconds since the epoch. One without a zone is taken as UTC."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - _EPOCH) // timedelta(milliseconds=1)


def wall_clock() -> Millis:
    return to_millis(datetime.now(UTC))


def parse_instant(text: str) -> Millis:
    """Read `now`, or a date or time in ISO 8601."""
    return wall_clock() if text == "now" else to_millis(datetime.fromisoformat(text))


def rfc3339(instant: Millis) -> str:
    precision = "milliseconds" if instant % SECOND else "seconds"
    return to_datetime(instant).isoformat(timespec=precision).replace("+00:00", "Z")

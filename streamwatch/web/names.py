"""How people compare names: whatever their case and accents, and with numbers by their value."""

import re
from functools import lru_cache
from unicodedata import combining, normalize

from streamwatch.series import SeriesKey

_CACHED = 1 << 16


def folded(text: str) -> str:
    """Drop case and accents. The Turkish dotless i is a letter of its own, which neither step would reach."""
    letters = normalize("NFKD", text).casefold().replace("\N{LATIN SMALL LETTER DOTLESS I}", "i")
    return "".join(letter for letter in letters if not combining(letter))


@lru_cache(_CACHED)
def searchable(key: SeriesKey) -> str:
    return folded(f"{key} {key.metric}")


@lru_cache(_CACHED)
def natural_order(key: SeriesKey) -> list[list[str | int]]:
    """Return a sort key that puts exp-2 before exp-100. Text and numbers alternate in it, so they never meet."""
    return [
        [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", folded(name)))]
        for name in key
    ]

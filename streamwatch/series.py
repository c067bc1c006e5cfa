"""The identity of a series, and which series a person means by its names."""

import difflib
import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple
from unicodedata import normalize

DEFAULT_METRIC = "score"


def canonical(name: str) -> str:
    """Names that look the same are the same: some systems write an accent as a character of its own."""
    return normalize("NFC", name)


class SeriesKey(NamedTuple):
    """The names of a series. The catalog and the store's columns derive from these fields."""

    experiment: str
    metric: str = DEFAULT_METRIC
    version: str = ""

    @classmethod
    def of(cls, *names: str) -> "SeriesKey":
        """Make a key from names as a record or a person spells them."""
        return cls(*map(canonical, names))

    @classmethod
    def named_in(cls, record: Mapping[Any, Any]) -> "SeriesKey":
        """Take the key from a row or record that has its fields among others."""
        return cls(**{name: record[name] for name in cls._fields if name in record})

    @property
    def family(self) -> "SeriesKey":
        """The key without its version. Within a family, one version hands over to the next."""
        return self._replace(version="")

    @property
    def id(self) -> int:
        """A positive 63-bit number that every process derives alike, so none has to hand them out."""
        digest = hashlib.blake2b(json.dumps(self).encode(), digest_size=8).digest()
        return int.from_bytes(digest) >> 1

    def __str__(self) -> str:
        name = self.experiment if self.metric == DEFAULT_METRIC else f"{self.experiment}/{self.metric}"
        return f"{name}@{self.version}" if self.version else name


def fitting(
    known: Iterable[SeriesKey], experiment: str | None, metric: str | None = None, version: str | None = None
) -> list[SeriesKey]:
    """List the series that fit, in order. None fits any name, and an empty one the events that name none."""
    wishes = experiment, DEFAULT_METRIC if metric == "" else metric, version
    given = [(at, canonical(wish)) for at, wish in enumerate(wishes) if wish is not None]
    return sorted(key for key in known if all(key[at] == wish for at, wish in given))


def find_all_series(
    known: Collection[SeriesKey], experiment: str, metric: str | None = None, version: str | None = None
) -> list[SeriesKey]:
    """List the series that fit. Where none does, raise `LookupError` with similar names."""
    if found := fitting(known, experiment, metric, version):
        return found
    asked = _asked(experiment, metric, version)
    similar = difflib.get_close_matches(str(asked)[:200], list(map(str, known)), n=3)
    raise LookupError(
        f"No series {asked} is known." + (f" Similar: {', '.join(similar)}." if similar else "")
    )


def find_series(
    known: Collection[SeriesKey], experiment: str, metric: str | None = None, version: str | None = None
) -> SeriesKey:
    """Return the series meant. Metric and version may be left out where only one fits; else raise `LookupError`."""
    found = find_all_series(known, experiment, metric, version)
    if len(found) == 1:
        return found[0]
    asked = _asked(experiment, metric, version)
    if asked in found and version is not None:
        return asked
    raise LookupError(f"Name the metric and version: {asked} could be {', '.join(map(str, found[:10]))}.")


def _asked(experiment: str, metric: str | None, version: str | None) -> SeriesKey:
    return SeriesKey.of(experiment, metric or DEFAULT_METRIC, version or "")

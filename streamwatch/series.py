"""The identity of a series, and which series a person means by its names."""

import difflib
import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias, get_args
from unicodedata import normalize

DEFAULT_METRIC = "score"
# Predictions make a series for each loss, and one for how far B is from A. These are their metrics.
Loss: TypeAlias = Literal["log_loss", "brier", "accuracy", "absolute_error", "squared_error"]
DISAGREEMENT = "disagreement"
_LOSSES = get_args(Loss)


def canonical(name: str) -> str:
    """Names that look the same are the same: some systems write an accent as a character of its own."""
    return normalize("NFC", name)


class SeriesKey(NamedTuple):
    """The names of a series. The catalog and the store's columns derive from these fields."""

    experiment: str
    metric: str = DEFAULT_METRIC
    version: str = ""
    challenger: str = ""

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
        return SeriesKey(self.experiment, self.metric, "", self.challenger)

    @property
    def model(self) -> "SeriesKey":
        """The key without its metric. A model's metrics share their incidents, trigger and overall verdict."""
        return self._replace(metric=DEFAULT_METRIC)

    @property
    def target(self) -> str:
        """The metric that a prediction's record named, which comes before the dot in `click.log_loss`."""
        return self.metric.rpartition(".")[0] or DEFAULT_METRIC

    @property
    def loss(self) -> str | None:
        """The loss that the metric names, if any."""
        name = self.metric.rpartition(".")[2]
        return name if name in _LOSSES else None

    @property
    def is_disagreement(self) -> bool:
        return self.metric.rpartition(".")[2] == DISAGREEMENT

    @property
    def disagreement(self) -> "SeriesKey":
        """The series of B's distance from A, for the same predictions as this loss."""
        return self.sibling(DISAGREEMENT)

    def sibling(self, name: str) -> "SeriesKey":
        """Return the series of the same predictions that has this loss, or their disagreement."""
        return _sibling(self, name)

    @property
    def names(self) -> dict[str, str]:
        """The fields for ids, labels and links. Without a challenger, these are as they were in stored ids."""
        return {field: name for field, name in self._asdict().items() if name or field != "challenger"}

    @property
    def id(self) -> int:
        """A positive 63-bit number that every process derives alike, so none has to hand them out."""
        return _id(self)

    def __str__(self) -> str:
        name = self.experiment if self.metric == DEFAULT_METRIC else f"{self.experiment}/{self.metric}"
        return name + f"@{self.version}" * bool(self.version) + f"#{self.challenger}" * bool(self.challenger)


@lru_cache(maxsize=1 << 16)
def _sibling(key: SeriesKey, name: str) -> SeriesKey:
    return key._replace(metric=name if key.target == DEFAULT_METRIC else f"{key.target}.{name}")


@lru_cache(maxsize=1 << 16)
def _id(key: SeriesKey) -> int:
    digest = hashlib.blake2b(json.dumps([*key.names.values()]).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def fitting(
    known: Iterable[SeriesKey],
    experiment: str | None,
    metric: str | None = None,
    version: str | None = None,
    challenger: str | None = None,
) -> list[SeriesKey]:
    """List the series that fit, in order. None fits any name, and an empty one the events that name none."""
    wishes = experiment, DEFAULT_METRIC if metric == "" else metric, version, challenger
    given = [(at, canonical(wish)) for at, wish in enumerate(wishes) if wish is not None]
    return sorted(key for key in known if all(key[at] == wish for at, wish in given))


def find_all_series(
    known: Collection[SeriesKey],
    experiment: str,
    metric: str | None = None,
    version: str | None = None,
    challenger: str | None = None,
) -> list[SeriesKey]:
    """List the series that fit. Where none does, raise `LookupError` with similar names."""
    if found := fitting(known, experiment, metric, version, challenger):
        # The early warning has no verdict, so it is meant only if it is named or alone.
        return [key for key in found if not key.is_disagreement] or found
    raise _unknown(known, _asked(experiment, metric, version, challenger))


def fits_pattern(name: str, pattern: str) -> bool:
    """Match as a shell does. A name fits itself, whatever characters it has."""
    pattern = canonical(pattern)
    return name == pattern or fnmatchcase(name, pattern)


def select_series(
    known: Collection[SeriesKey],
    pattern: str,
    metric: str | None = None,
    version: str | None = None,
    challenger: str | None = None,
) -> list[SeriesKey]:
    """List the series of the experiment with this name, or else of those with this pattern, or raise `LookupError`."""
    named = fitting(known, pattern) or [key for key in known if fits_pattern(key.experiment, pattern)]
    if found := fitting(named, None, metric, version, challenger):
        return found
    raise _unknown(known, _asked(pattern, metric, version, challenger))


def find_metrics(
    known: Collection[SeriesKey], experiment: str, version: str | None, challenger: str | None
) -> list[SeriesKey]:
    """List the series of the one model meant, or raise `LookupError`."""
    found = find_all_series(known, experiment, None, version, challenger)
    models, asked = sorted({key.model for key in found}), _asked(experiment, None, version, challenger)
    if len(models) == 1:
        return found
    if asked in models and version is not None:
        return [key for key in found if key.model == asked]
    raise _ambiguous(asked, models)


def find_series(
    known: Collection[SeriesKey],
    experiment: str,
    metric: str | None = None,
    version: str | None = None,
    challenger: str | None = None,
) -> SeriesKey:
    """Return the series meant. Names may be left out where only one fits; else raise `LookupError`."""
    found = find_all_series(known, experiment, metric, version, challenger)
    if len(found) == 1:
        return found[0]
    asked = _asked(experiment, metric, version, challenger)
    if asked in found and version is not None:
        return asked
    raise _ambiguous(asked, found)


def _ambiguous(asked: SeriesKey, found: list[SeriesKey]) -> LookupError:
    columns = zip(SeriesKey._fields, zip(*found, strict=True), strict=True)
    names = " and the ".join(name for name, values in columns if len(set(values)) > 1)
    return LookupError(f"Name the {names}: {asked} could be {', '.join(map(str, found[:10]))}.")


def _unknown(known: Collection[SeriesKey], asked: SeriesKey) -> LookupError:
    if own := fitting(known, asked.experiment):
        return LookupError(f"No series {asked} is known. The experiment has {', '.join(map(str, own[:10]))}.")
    similar = difflib.get_close_matches(str(asked)[:200], list(map(str, known)), n=3)
    return LookupError(
        f"No series {asked} is known." + (f" Similar: {', '.join(similar)}." if similar else "")
    )


def _asked(experiment: str, metric: str | None, version: str | None, challenger: str | None) -> SeriesKey:
    return SeriesKey.of(experiment, metric or DEFAULT_METRIC, version or "", challenger or "")

"""The series found in a stream, within the limits on their number."""

from collections import Counter
from collections.abc import Mapping
from functools import reduce
from operator import xor
from typing import NamedTuple

import numpy as np
import polars as pl

from streamwatch.events.batch import constant
from streamwatch.events.grouping import factorize
from streamwatch.series import DISAGREEMENT, SeriesKey
from streamwatch.settings.root import Settings

_DEFAULTS = SeriesKey("")._asdict()
MAX_NAME_BYTES = 256


class Identified(NamedTuple):
    series: pl.Series  # Of each row, or null
    names: dict[int, SeriesKey]
    refusals: dict[str, pl.Series]  # The rows that have no series, by the reason


class Catalog:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._limits = settings, settings.limits
        self._ids: dict[SeriesKey, int] = {}
        self._per_experiment: Counter[str] = Counter()
        # By the hash of the fields that named the series
        self._admitted: dict[int, tuple[SeriesKey, int]] = {}

    def learn(self, known: Mapping[int, SeriesKey]) -> None:
        """Count just these series against the limits from now on."""
        ids = {key: series for series, key in known.items()}
        if not self._ids.keys() <= ids.keys():
            self._admitted = {}
        self._ids, self._per_experiment = ids, Counter(key.experiment for key in ids)

    def identify(self, fields: pl.DataFrame, may_predict: pl.Series | None = None) -> Identified:
        """Find the series of each row.

        Rows that `may_predict` belong to the series of their disagreement, if a loss is configured for them.
        """
        given = [fields[name].hash(seed) for seed, name in enumerate(_DEFAULTS) if name in fields.columns]
        if may_predict is not None:
            given.append(may_predict.hash(len(_DEFAULTS)))
        group = (reduce(xor, given) if given else constant(0, pl.UInt64, fields.height)).to_numpy()
        firsts, codes = factorize(group)
        hashes = group[firsts].tolist()
        new = {}
        # Near a limit, the series that comes first is admitted.
        if rows := sorted(row for row, one in zip(firsts, hashes, strict=True) if one not in self._admitted):
            keys = self._keys(fields, pl.Series(np.array(rows)), may_predict)
            new = {one: (key, self._admit(key)) for one, key in zip(group[rows].tolist(), keys, strict=True)}
            self._admitted |= {one: (key, id) for one, (key, id) in new.items() if isinstance(id, int)}
        found = [self._admitted.get(one) or new[one] for one in hashes]
        ids = np.array([id if isinstance(id, int) else 0 for _, id in found], np.int64)
        refusals = {
            reason: pl.Series(np.array([verdict == reason for _, verdict in found]).take(codes))
            for reason in {verdict for _, verdict in new.values() if isinstance(verdict, str)}
        }
        series = pl.Series("series", ids.take(codes))
        for refused in refusals.values():
            series = series.set(refused, None)
        names = (found[at] for at in firsts.argsort().tolist())
        return Identified(series, {id: key for key, id in names if isinstance(id, int)}, refusals)

    def _keys(self, fields: pl.DataFrame, rows: pl.Series, may_predict: pl.Series | None) -> list[SeriesKey]:
        columns = (
            fields[name].gather(rows).fill_null(default) if name in fields.columns else [default] * len(rows)
            for name, default in _DEFAULTS.items()
        )
        keys = [SeriesKey.of(*names) for names in zip(*columns, strict=True)]
        if may_predict is None:
            return keys
        return [
            self._of_predictions(key) if may else key
            for key, may in zip(keys, may_predict[rows], strict=True)
        ]

    def _of_predictions(self, key: SeriesKey) -> SeriesKey:
        owner = SeriesKey(
            key.experiment, f"{key.metric}.{DISAGREEMENT}", key.version, key.challenger
        ).disagreement
        return owner if self._settings.losses(owner) else key

    def _admit(self, key: SeriesKey) -> int | str:
        for verdict in map(self._admit, self._settings.losses(key)):
            if isinstance(verdict, str):
                return verdict
        if key in self._ids:
            return self._ids[key]
        if not key.experiment:
            return "missing_experiment"
        # PostgreSQL cannot hold a NUL in text.
        if any(len(name.encode()) > MAX_NAME_BYTES or "\0" in name for name in key):
            return "invalid_name"
        if len(self._ids) >= self._limits.series:
            return "limit_series"
        if self._per_experiment[key.experiment] >= self._limits.series_per_experiment:
            return "limit_series_per_experiment"
        self._per_experiment[key.experiment] += 1
        return self._ids.setdefault(key, key.id)

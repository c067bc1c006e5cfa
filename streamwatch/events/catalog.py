"""The series found in a stream, within the limits on their number."""

from collections import Counter
from collections.abc import Mapping
from functools import reduce
from operator import xor

import numpy as np
import numpy.typing as npt
import polars as pl

from streamwatch.series import DISAGREEMENT, SeriesKey
from streamwatch.settings.root import Settings

_DEFAULTS = SeriesKey("")._asdict()
MAX_NAME_BYTES = 256


class Catalog:
    def __init__(self, settings: Settings, known: Mapping[int, SeriesKey]) -> None:
        self._settings, self._limits = settings, settings.limits
        self._ids = {key: series for series, key in known.items()}
        self._per_experiment = Counter(key.experiment for key in self._ids)
        self._admitted: dict[
            int, tuple[SeriesKey, int]
        ] = {}  # By the hash of the fields that named the series

    def identify(
        self, fields: pl.DataFrame, may_predict: pl.Series | None = None
    ) -> tuple[pl.DataFrame, dict[int, SeriesKey]]:
        """Return each row's `series`, or the `refusal` that says why it has none, and the names of those series.

        Rows that `may_predict` belong to the series of their disagreement, if a loss is configured for them.
        """
        given = [fields[name].hash(seed) for seed, name in enumerate(_DEFAULTS) if name in fields.columns]
        if may_predict is not None:
            given.append(may_predict.hash(len(_DEFAULTS)))
        group = reduce(xor, given) if given else pl.zeros(fields.height, pl.UInt64, eager=True)
        first = group.arg_unique()
        hashes = group[first].to_list()
        which = _places(group.to_numpy(), group[first].to_numpy())
        rows = first.filter(pl.Series([one not in self._admitted for one in hashes], dtype=pl.Boolean))
        new = {
            one: (key, self._admit(key))
            for one, key in zip(group[rows], self._keys(fields, rows, may_predict), strict=True)
        }
        self._admitted |= {one: (key, id) for one, (key, id) in new.items() if isinstance(id, int)}
        found = [self._admitted.get(one) or new[one] for one in hashes]
        verdicts = [verdict for _, verdict in found]
        ids = pl.Series(
            [verdict if isinstance(verdict, int) else None for verdict in verdicts], dtype=pl.Int64
        )
        columns = [ids.gather(which).alias("series")]
        if ids.has_nulls():
            refusals = pl.Series([v if isinstance(v, str) else None for v in verdicts], dtype=pl.String)
            columns.append(refusals.gather(which).alias("refusal"))
        return pl.DataFrame(columns), {id: key for key, id in found if isinstance(id, int)}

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


def _places(hashes: npt.NDArray[np.uint64], distinct: npt.NDArray[np.uint64]) -> pl.Series:
    """Find each hash among the distinct ones. A table by their last bits places most, and a search the rest."""
    table = np.zeros(16 << len(distinct).bit_length(), np.uint32)
    table[distinct.view(np.int64) & (len(table) - 1)] = np.arange(len(distinct))
    places = table.take(hashes.view(np.int64) & (len(table) - 1))
    missed, order = np.flatnonzero(distinct.take(places) != hashes), distinct.argsort()
    places[missed] = order[distinct[order].searchsorted(hashes[missed])]
    return pl.Series(places)

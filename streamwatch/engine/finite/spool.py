"""Keeps the pairs of thin intervals in files, as they are, until the round that evaluates them.

A summary of a few pairs is larger than they are, and to store and load it takes longer than to fold them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from streamwatch.errors import StreamwatchError
from streamwatch.events.batch import SEGMENT, Events, stack
from streamwatch.series import SeriesKey
from streamwatch.summary import Summary, fold
from streamwatch.times import END_OF_TIME, Millis

_THIN = 100  # Pairs in an interval, on average
_FILE_ROWS = 1 << 15
_FOLDED = "series", "time", "score_a", "score_b", "unit"


class _File(NamedTuple):
    path: Path
    first: Millis  # The start of the first interval that it has rows of, and of the last
    last: Millis


@dataclass
class Spool:
    folder: Path
    every: Millis
    names: dict[int, SeriesKey] = field(default_factory=dict)  # Of the series that it has pairs of
    _files: list[_File] = field(default_factory=list)
    _counts: list[pl.DataFrame] = field(default_factory=list)

    def take_thin(self, events: Events) -> Events:
        """Keep the pairs if their intervals are thin, and return the events that are left."""
        if not (pairs := events.pairs).height:
            return events
        start = (pl.col("time") // self.every * self.every).alias("start")
        counts = pairs.group_by("series", start).agg(n=pl.len().cast(pl.Int64))
        names = {id: events.names[id] for id in counts["series"].unique()}
        # The join of labels looks in the store for how far the series of predictions have got.
        if pairs.height > _THIN * counts.height or any(
            key.loss or key.is_disagreement for key in names.values()
        ):
            return events
        self.names |= names
        self._counts.append(counts)
        columns = [name for name in pairs.columns if name in _FOLDED or name.startswith(SEGMENT)]
        for rows in pairs.select(*columns, start).sort("start", maintain_order=True).iter_slices(_FILE_ROWS):
            self._write(rows)
        return replace(events, pairs=pl.DataFrame())

    def census(self) -> pl.DataFrame:
        """Count the pairs by `series` and `start`, as `n`."""
        none = pl.DataFrame(schema=dict.fromkeys(("series", "start", "n"), pl.Int64))
        return pl.concat([none, *self._counts]).group_by("series", "start").sum()

    def of(self, ids: Collection[int]) -> "Spool":
        """Give the same spool with the census of only these series."""
        return replace(self, _counts=[one.filter(pl.col("series").is_in(ids)) for one in self._counts])

    def summaries(
        self, ids: Collection[int], first: Millis, last: Millis
    ) -> dict[int, dict[Millis, Summary]]:
        """Fold the intervals of these series that start from `first` to `last`."""
        is_wanted = pl.col("series").is_in(ids) & pl.col("start").is_between(first, last)
        pairs = stack(rows.filter(is_wanted) for rows in self._read(first, last))
        found = defaultdict[int, dict[Millis, Summary]](dict)
        for series, start, summary in fold(Events(pairs=pairs), self.every, reservoir=0):
            found[series][start] = summary
        return found

    def drain(self) -> Iterator[Events]:
        """Give all pairs back, some at a time."""
        yield from (Events(self.names, pairs=rows) for rows in self._read(-END_OF_TIME, END_OF_TIME))
        self._files, self._counts = [], []

    def _write(self, rows: pl.DataFrame) -> None:
        path = self.folder / f"pairs-{len(self._files)}.arrow"
        try:
            path.write_bytes(rows.write_ipc(None, compression="lz4").getbuffer())
        except OSError as error:
            raise StreamwatchError(
                f"{path} cannot be written ({error.strerror}); set TMPDIR to another folder"
            ) from None
        self._files.append(_File(path, rows["start"][0], rows["start"][-1]))

    def _read(self, first: Millis, last: Millis) -> Iterator[pl.DataFrame]:
        return (pl.read_ipc(one.path) for one in self._files if one.first <= last and first <= one.last)

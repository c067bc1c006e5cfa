"""Valid events in columns, one frame per kind.

Every frame that has rows has these columns:

    series  Int64   `SeriesKey.id`
    time    Int64   milliseconds; null only for a file without timestamps
    key     UInt64  a stable hash of the id alone, else of the source position

These are there only if some event carries them, and may hold nulls:

    id              String
    unit            UInt64  a stable hash
    segment.<name>  String
    copy            Boolean  true where another row already counts the record
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields

import numpy as np
import polars as pl

from streamwatch.events.grouping import factorize
from streamwatch.events.kinds import KINDS, Kind
from streamwatch.series import SeriesKey
from streamwatch.sources.table import stacked
from streamwatch.threads import on_two_cores
from streamwatch.times import Millis

SEGMENT = "segment."


@dataclass(frozen=True)
class Events:
    """A frame without rows may have no columns either."""

    names: dict[int, SeriesKey] = field(default_factory=dict)

    # score_a, score_b: Float64
    pairs: pl.DataFrame = field(default_factory=pl.DataFrame)
    # clicks_a, impressions_a, clicks_b, impressions_b: Float64, whole numbers
    counts: pl.DataFrame = field(default_factory=pl.DataFrame)
    # uplift_score: Float64, null in a plain randomised test; treatment: Boolean; outcome: Float64
    # Optional: propensity, predicted_control, predicted_treated: Float64
    #           repeat: Boolean, true where the record is also in `pairs` or `counts` and so adds nothing to n
    uplift: pl.DataFrame = field(default_factory=pl.DataFrame)
    # No events, but one row for each pair of predictions, in a series of their own.
    # score_a: Float64, A's prediction; distance: Float64, from that to B's
    disagreements: pl.DataFrame = field(default_factory=pl.DataFrame)
    # What happened to records that gave no event. Only series, time and
    # tally: String ("matched", "unmatched_a", "unmatched_b" or a rejection reason); count: Int64
    tallies: pl.DataFrame = field(default_factory=pl.DataFrame)

    # Until they are judged, predictions belong to the series of their disagreement, as halves too.
    # prediction_a, prediction_b, label: Float64, with class names as by `losses.class_codes`
    labelled: pl.DataFrame = field(default_factory=pl.DataFrame)

    # The kinds that wait for a join, and that summaries ignore.
    # arm: Boolean, true for B; score: Float64. Optional: context_hash: UInt64
    halves: pl.DataFrame = field(default_factory=pl.DataFrame)
    # As `uplift`, without the outcome
    exposures: pl.DataFrame = field(default_factory=pl.DataFrame)
    # No series, but scope: Int64 (see `attribution.scope_of`); outcome: Float64
    outcomes: pl.DataFrame = field(default_factory=pl.DataFrame)
    # As `labelled`, without the label
    predictions: pl.DataFrame = field(default_factory=pl.DataFrame)
    # As `outcomes`, with label: Float64
    labels: pl.DataFrame = field(default_factory=pl.DataFrame)

    @classmethod
    def concat(cls, batches: Iterable["Events"]) -> "Events":
        batches = list(batches)
        names = {series: key for batch in batches for series, key in batch.names.items()}
        return cls(names, **{kind: stack(getattr(batch, kind) for batch in batches) for kind in FRAMES})

    def rechunked(self) -> "Events":
        """Return these events with each column in one piece, which NumPy can then read without a copy."""
        return Events(self.names, **{kind: _rechunked(getattr(self, kind)) for kind in FRAMES})

    def of(self, kinds: Iterable[Kind] = KINDS) -> Iterator[tuple[Kind, pl.DataFrame]]:
        """Yield those of the kinds that have rows, each with its frame."""
        return ((kind, rows) for kind in kinds if (rows := getattr(self, kind.name)).height)


FRAMES = tuple(kind.name for kind in fields(Events) if kind.name != "names")


def _rechunked(rows: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame(on_two_cores(pl.Series.rechunk, rows.get_columns())) if rows.height else rows


def stack(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate frames whose columns may differ, and of which any or all may be empty."""
    filled = [frame for frame in frames if frame.height]
    return stacked(filled) if filled else pl.DataFrame()


def constant(value: object, dtype: type[pl.DataType], length: int) -> pl.Series:
    """Repeat a value. `pl.repeat` would plan a query, which takes forty times as long."""
    return pl.Series([value], dtype=dtype).new_from_index(0, length)


def per_series(series: pl.Series, values: Mapping[int, int]) -> pl.Series:
    """Give each row the value of its series, or null. This is four times as fast as `replace_strict`."""
    ids = series.to_numpy()
    examples, codes = factorize(ids.view(np.uint64), first=False)
    own = pl.Series(series.name, [*map(values.get, ids[examples].tolist())], pl.Int64)
    return own[pl.Series(codes)]


def by_interval(rows: pl.DataFrame, every: Millis, **aggregates: pl.Expr) -> pl.DataFrame:
    """Aggregate the rows of each `series` and interval, whose start is given as `time`."""
    # Polars groups by one hash twice as fast as by two columns.
    number = pl.col("time") // every
    groups = rows.group_by(
        group=pl.col("series").hash() ^ number.fill_null(-1).cast(pl.UInt64, wrap_numerical=True)
    )
    found = groups.agg(pl.first("series", "time"), **aggregates)
    return found.select("series", number * every, *aggregates)


def tally(rows: pl.DataFrame, name: pl.Expr, every: Millis) -> pl.DataFrame:
    """Count the rows per series and interval, in the form of `Events.tallies`."""
    keys = rows.select("series", time=pl.col("time") // every * every).with_columns(
        rows.with_columns(tally=name)["tally"]
    )
    return keys.group_by("series", "time", "tally").agg(count=pl.len().cast(pl.Int64))


def counted(tallies: pl.DataFrame) -> Counter[str]:
    """Add up tallies by their name."""
    if not tallies.height:
        return Counter()
    return Counter(dict(tallies.group_by("tally").agg(pl.sum("count")).iter_rows()))


def originals(rows: pl.DataFrame) -> pl.DataFrame:
    """Leave out the rows whose record is counted by another, as that of A is for all but one challenger."""
    marks = [pl.col(name).fill_null(False) for name in ("repeat", "copy") if name in rows.columns]
    return rows.filter(~pl.any_horizontal(marks)) if marks else rows


def event_count(events: Events) -> int:
    """Count the events of every kind. A record that is both a pair and an uplift event counts once."""
    return sum(originals(rows).height for _, rows in events.of())


def label_counts(events: Events) -> tuple[int, int]:
    """Count the labels that have records of their own, and all labels."""
    return originals(events.labels).height, events.labels.height + events.labelled.height

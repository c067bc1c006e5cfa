"""Cuts events, or stored intervals, into equal lengths of time from the first of them."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple, TypeAlias

import polars as pl

from streamwatch.events.batch import Events
from streamwatch.stats.undefined import UndefinedError
from streamwatch.summary import Summary, merge, summarize
from streamwatch.times import DAY, HOUR, MINUTE, SECOND, Millis, format_duration

Interval: TypeAlias = tuple[Millis, Millis, Summary]  # with its start and end

_USUAL, _MOST = 24, 500  # slices
_EVENTS = 200  # in a slice, on average, where its length is left to us
_LENGTHS = [
    *(count * unit for unit in (SECOND, MINUTE) for count in (1, 2, 5, 10, 15, 30)),
    *(count * HOUR for count in (1, 2, 3, 6, 12)),
    *(count * DAY for count in (1, 2, 3)),
]


class TimeSlice(NamedTuple):
    start: Millis
    centre: float  # the mean time of its events
    summary: Summary


def slice_rows(rows: pl.DataFrame, kind: str, every: Millis | None) -> list[TimeSlice]:
    """Cut one frame of `Events` into time slices. Rows without a time are left out."""
    rows = rows.drop_nulls("time")
    if not rows.height:
        raise UndefinedError("the events have no timestamps")
    times = rows["time"].to_numpy()
    first = int(times.min())
    every = _length(int(times.max()) - first + 1, rows.height, every, 1)
    groups = rows.with_columns(slice=(pl.col("time") - first) // every).partition_by("slice", as_dict=True)
    return [
        TimeSlice(
            first + number * every,
            first + float((group["time"].to_numpy() - first).mean()),
            summarize(Events({}, **{kind: group}), exact=True, reservoir=0),
        )
        for (number,), group in sorted(groups.items())
    ]


def slice_intervals(intervals: Sequence[Interval], every: Millis | None) -> list[TimeSlice]:
    """Merge intervals, aligned to the epoch, into slices whose length is a multiple of the longest one's."""
    filled = sorted((each for each in intervals if each[2].n), key=lambda each: each[0])
    if not filled:
        raise UndefinedError("the events were not summarised by interval")
    step = max(end - start for start, end, _ in filled)
    first = filled[0][0] // step * step
    every = _length(filled[-1][1] - first, sum(each.n for _, _, each in filled), every, step)
    slices = []
    for number, group in groupby(filled, lambda each: (each[0] - first) // every):
        members = list(group)
        whole = merge(each for _, _, each in members)
        centre = sum((start + end) * each.n for start, end, each in members) / (2 * whole.n)
        slices.append(TimeSlice(first + number * every, centre, whole))
    return slices


def _length(span: Millis, n: int, every: Millis | None, step: Millis) -> Millis:
    if every is None:
        least = span / min(max(n // _EVENTS, 2), _USUAL)
        weeks = math.ceil(least / (7 * DAY)) * 7 * DAY
        every = next((length for length in _LENGTHS if length >= least), weeks)
    every = math.ceil(every / step) * step
    if span <= every:
        raise UndefinedError(f"the events fit in one time slice of {format_duration(every)}")
    if span > _MOST * every:
        raise UndefinedError(f"there would be over {_MOST} time slices of {format_duration(every)}")
    return every

"""Selects a series' latest events, since a long good history can hide a recent loss."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate

import polars as pl

from streamwatch.events.batch import Events
from streamwatch.stats.slices import Interval
from streamwatch.summary import Summary, fold, merge
from streamwatch.summary.whole import SAMPLED
from streamwatch.times import Millis

LONGEST_STRETCH = 512  # Events. Thin traffic is searched this far back, however many windows that takes.


def latest_intervals(events: Events, every: Millis, window: Millis) -> dict[int, list[Interval]]:
    """Summarise, by series id, the last intervals that have events: as many as a window holds, or as
    hold `LONGEST_STRETCH` events.

    The results for several shards of an input can be merged interval by interval, for `latest_stretches`.
    """
    frames, series, interval = {}, pl.col("series"), pl.col("time") // every
    for kind in SAMPLED:
        if (rows := getattr(events, kind)).height:
            # Only the first row of each run is hashed, and most files are in the order of time.
            is_new = interval.ne_missing(interval.shift()) | series.ne_missing(series.shift())
            filled = rows.lazy().filter(is_new).select("series", interval).drop_nulls().unique()
            firsts = filled.group_by("series").agg(pl.col("time").top_k(window // every).min()).collect()
            if firsts.height:
                recent = rows.filter(interval >= firsts["time"].min())
                frames[kind] = _lengthened(recent.filter(interval >= _by_series(firsts)), rows, every)
    found = defaultdict(list)
    for id, start, summary in fold(Events(events.names, **frames), every, reservoir=0):
        found[id].append((start, start + every, summary))
    return dict(found)


def _lengthened(recent: pl.DataFrame, rows: pl.DataFrame, every: Millis) -> pl.DataFrame:
    """Reach further back for the series that have few recent rows."""
    counts = recent["series"].value_counts()
    thin = pl.col("series").is_in(counts.filter(pl.col("count") < LONGEST_STRETCH)["series"].implode())
    if not recent.select(thin.any()).item():
        return recent
    interval, own = pl.col("time") // every, rows.filter(thin)
    first = interval.top_k(LONGEST_STRETCH).min().over("series")
    return pl.concat([recent.filter(~thin), own.filter(interval >= first)])


def _by_series(found: pl.DataFrame) -> pl.Expr:
    return pl.col("series").replace_strict(found["series"], found["time"], default=None)


def latest_stretches(
    intervals: Iterable[Interval], every: Millis, window: Millis
) -> Iterator[tuple[str, Summary]]:
    """Yield the last window and the last interval, each with its name.

    Where some of the window is empty, a stretch reaches back for as many intervals with events, and where those
    hold few events, longer ones follow. So neither thin traffic nor a straggler at the very end hides a loss.
    """
    filled = sorted((one for one in intervals if one[2].n), key=lambda one: one[0])
    if not filled:
        return
    in_window = sum(end > filled[-1][1] - window for _, end, _ in filled)
    full = min(window // every, len(filled))
    names = {full: f"{full} intervals with events", 1: "interval", in_window: "window"}
    totals = list(accumulate(summary.n for _, _, summary in reversed(filled)))
    for size in (LONGEST_STRETCH // 16, LONGEST_STRETCH // 4, LONGEST_STRETCH):
        if full <= (at := bisect_left(totals, size)) < len(totals):
            names[at + 1] = f"{totals[at]:,} events"
    for count, name in sorted(names.items(), key=lambda item: item[0] != in_window):
        yield f"the last {name}", merge(summary for _, _, summary in filled[-count:])

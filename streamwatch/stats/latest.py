"""The end of a series' events, in which a loss has to be sought whatever came before."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import polars as pl

from streamwatch.events.batch import Events
from streamwatch.stats.slices import Interval
from streamwatch.summary import Summary, fold, merge
from streamwatch.summary.whole import SAMPLED
from streamwatch.times import Millis


def latest_intervals(events: Events, every: Millis, window: Millis) -> dict[int, list[Interval]]:
    """Summarise, by series id, the last intervals that have events: as many as a window holds.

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
                first = series.replace_strict(firsts["series"], firsts["time"], default=None)
                frames[kind] = recent.filter(interval >= first)
    found = defaultdict(list)
    for id, start, summary in fold(Events(events.names, **frames), every, reservoir=0):
        found[id].append((start, start + every, summary))
    return dict(found)


def latest_stretches(
    intervals: Iterable[Interval], every: Millis, window: Millis
) -> Iterator[tuple[str, Summary]]:
    """Yield the last window and the last interval, each with its name.

    Where some of the window is empty, a stretch reaches back for as many intervals with events. So neither
    thin traffic nor a straggler at the very end hides a loss.
    """
    filled = sorted((one for one in intervals if one[2].n), key=lambda one: one[0])
    filled = filled[-(window // every) :]
    if not filled:
        return
    in_window = sum(end > filled[-1][1] - window for _, end, _ in filled)
    names = {len(filled): f"{len(filled)} intervals with events", 1: "interval", in_window: "window"}
    for count, name in sorted(names.items(), key=lambda item: item[0] != in_window):
        yield f"the last {name}", merge(summary for _, _, summary in filled[-count:])

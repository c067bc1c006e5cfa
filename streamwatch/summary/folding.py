"""Folds columns of events into summaries."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl
from msgspec import structs
from numpy.typing import NDArray

from streamwatch.errors import InputError
from streamwatch.events.batch import SEGMENT, Events
from streamwatch.summary.breakdown import Labels
from streamwatch.summary.counts import COLUMNS, Counts
from streamwatch.summary.differences import Differences
from streamwatch.summary.histogram import Integers
from streamwatch.summary.moments import Moments
from streamwatch.summary.reservoir import RESERVOIR, smallest, trimmed
from streamwatch.summary.units import buckets_of
from streamwatch.summary.uplift import Uplift
from streamwatch.summary.whole import FOLDED, SAMPLED, Summary
from streamwatch.times import Millis

_Group: TypeAlias = tuple[int, Millis]
_Columns: TypeAlias = dict[str, NDArray[Any]]


class _Members(NamedTuple):
    rows: Integers | slice
    last: Millis  # the time of the last of them


_Groups: TypeAlias = dict[_Group, _Members]

_NUMBERS = {
    "pairs": ("score_a", "score_b"),
    "counts": COLUMNS,
    "uplift": ("uplift_score", "outcome", "propensity"),
    "disagreements": ("score_a", "distance"),
}
_OTHERS = {"pairs": (), "counts": ("key",), "uplift": ("treatment", "repeat"), "disagreements": ()}


def fold(
    events: Events, every: Millis | None, reservoir: int = RESERVOIR
) -> Iterator[tuple[int, Millis, Summary]]:
    """Yield (series id, interval start, summary) for each interval with events or tallies, in that order.

    With `every` None, all of a series' events are one interval that starts at 0.
    """
    for series, start, summary, _ in fold_with_times(events, every, reservoir):
        yield series, start, summary


def fold_with_times(
    events: Events, every: Millis | None, reservoir: int
) -> Iterator[tuple[int, Millis, Summary, Millis | None]]:
    """Add to what `fold` yields the time of the interval's last event, or None if it has only tallies."""
    for group, summary, last in _summaries(events, lambda rows: _grouped(rows, every), False, reservoir):
        yield *group, summary, last


def summarize(events: Events, exact: bool = False, reservoir: int = RESERVOIR) -> Summary:
    """Fold all rows into one summary, whatever their series and time. `exact` lifts the limit on bins.

    An exact summary has no breakdown by segments, since whoever asks for one has all the rows.
    """
    for _, summary, _ in _summaries(events, lambda _: {(0, 0): _Members(slice(None), 0)}, exact, reservoir):
        return summary
    return Summary()


def without_context(events: Events) -> Events:
    """Keep only the columns that `summarize` reads when it keeps no rows: a third of the bytes."""
    frames = {
        kind: rows.select(
            name for name in rows.columns if name in ("series", "unit", *_NUMBERS[kind], *_OTHERS[kind])
        )
        for kind in SAMPLED
        for rows in [getattr(events, kind)]
    }
    return Events(events.names, tallies=events.tallies, **frames)


def _grouped(rows: pl.DataFrame, every: Millis | None) -> _Groups:
    """Find the rows of each series and interval, and the time of the last."""
    if every is None:
        rows, every = rows.select("series", time=pl.lit(0)), 1
    elif rows["time"].has_nulls():
        raise InputError("events without a timestamp cannot be put into intervals")
    groups = (
        rows.select("series", pl.col("time") // every, last="time")
        .with_row_index("row")
        .group_by("series", "time")
        .agg("row", pl.max("last"))
    )
    order = groups["row"].explode().to_numpy().astype(np.int64)
    sizes = groups["row"].list.len()
    return {
        (series, interval * every): _Members(order[end - size : end], last)
        for series, interval, last, size, end in zip(
            groups["series"], groups["time"], groups["last"], sizes, sizes.cum_sum(), strict=True
        )
    }


def _summaries(
    events: Events, grouping: Callable[[pl.DataFrame], _Groups], exact: bool, reservoir: int
) -> Iterator[tuple[_Group, Summary, Millis | None]]:
    frames: dict[str, pl.DataFrame] = {
        kind: rows for kind in FOLDED if (rows := getattr(events, kind)).height
    }
    if reservoir:  # Gathering its rows from several pieces takes ten times as long.
        frames = {kind: rows.rechunk() for kind, rows in frames.items()}
    groups = {kind: grouping(rows) for kind, rows in frames.items()}
    columns = {kind: _columns(kind, rows) for kind, rows in frames.items()}
    samples = {
        kind: _samples(frames[kind], groups[kind], reservoir)
        for kind in SAMPLED
        if reservoir and kind in frames
    }
    labels = {
        kind: _labels(rows)
        for kind, rows in frames.items()
        if not exact and _is_broken_down(kind, columns[kind])
    }
    tallies = _tallies(events.tallies, grouping(events.tallies)) if events.tallies.height else {}
    for group in sorted(set(tallies).union(*groups.values())):
        taken, own_labels, rows_kept, last = {}, {}, {}, None
        for kind, of_kind in groups.items():
            if members := of_kind.get(group):
                taken[kind] = {name: column[members.rows] for name, column in columns[kind].items()}
                last = members.last if last is None else max(last, members.last)
                if fields := labels.get(kind):
                    own_labels[kind] = {field: one.taken(members.rows) for field, one in fields.items()}
                if kind in samples:
                    rows_kept[kind] = samples[kind][group]
        yield group, _summary(taken, own_labels, tallies.get(group, {}), exact, reservoir, rows_kept), last


def _summary(
    taken: dict[str, _Columns],
    labels: dict[str, dict[str, Labels]],
    tallies: dict[str, int],
    exact: bool,
    size: int,
    rows: dict[str, pl.DataFrame],
) -> Summary:
    n, pairs, counts, uplift, apart = 0, None, None, None, None
    if of := taken.get("pairs"):
        pairs = Differences.of(of["score_a"], of["score_b"], of.get("bucket"), exact, labels.get("pairs"))
        n += pairs.n
    if of := taken.get("counts"):
        table = np.stack([of[name] for name in COLUMNS])
        counts = Counts.of(table, of["key"], of.get("bucket"), exact, labels.get("counts"))
        n += counts.n
    if of := taken.get("uplift"):
        uplift = Uplift.of(
            of["uplift_score"],
            of["treatment"],
            of["outcome"],
            of.get("propensity"),
            of.get("bucket"),
            exact,
            labels.get("uplift"),
        )
        n += uplift.n - int(np.count_nonzero(of.get("repeat", False)))
    if of := taken.get("disagreements"):
        apart = Differences.of(np.zeros(len(of["distance"])), of["distance"], of.get("bucket"), exact)
        apart = structs.replace(apart, a=Moments.of(of["score_a"]))
        n += apart.n
    if not taken:
        return Summary(tallies=tallies)
    return Summary(n, pairs, counts, uplift, tallies, exact, size, rows, apart)


def _columns(kind: str, rows: pl.DataFrame) -> _Columns:
    columns = {name: rows[name].cast(pl.Float64).to_numpy() for name in _NUMBERS[kind] if name in rows}
    if "unit" in rows and rows["unit"].count():
        columns["bucket"] = buckets_of(rows["unit"])
    return columns | {
        name: rows[name].fill_null(strategy="zero").to_numpy() for name in _OTHERS[kind] if name in rows
    }


def _is_broken_down(kind: str, columns: _Columns) -> bool:
    """Of uplift events, only those of a plain test are: a gain curve for each segment would be too large."""
    return bool(np.isnan(columns["uplift_score"]).any()) if kind == "uplift" else kind in SAMPLED


def _labels(rows: pl.DataFrame) -> dict[str, Labels]:
    fields = sorted(name for name in rows.columns if name.startswith(SEGMENT))
    return {name.removeprefix(SEGMENT): Labels.of(rows[name]) for name in fields}


def _samples(rows: pl.DataFrame, groups: _Groups, size: int) -> dict[_Group, pl.DataFrame]:
    """Sample each group's rows in one gather, since each call into Polars costs as much as a thousand rows."""
    keys = rows["key"].to_numpy()
    chosen = []
    for members, _ in groups.values():
        if isinstance(members, slice):
            chosen.append(smallest(keys, size))
        else:
            chosen.append(members if len(members) <= size else members[smallest(keys[members], size)])
    gathered = rows[np.concatenate(chosen)]
    samples, start = {}, 0
    for group, kept in zip(groups, chosen, strict=True):
        samples[group] = trimmed(gathered.slice(start, len(kept)), size)
        start += len(kept)
    return samples


def _tallies(rows: pl.DataFrame, groups: _Groups) -> dict[_Group, dict[str, int]]:
    owners = np.empty(rows.height, np.int64)
    for number, (members, _) in enumerate(groups.values()):
        owners[members] = number
    totals = rows.with_columns(owner=owners).group_by("owner", "tally").agg(pl.col("count").sum())
    names = list(groups)
    tallies: dict[_Group, dict[str, int]] = defaultdict(dict)
    for owner, tally, count in totals.sort("tally").iter_rows():
        tallies[names[owner]][tally] = count
    return tallies

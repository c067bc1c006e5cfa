"""Folds columns of events into summaries."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl
from msgspec import structs
from numpy.typing import NDArray

from streamwatch.errors import InputError
from streamwatch.events.batch import SEGMENT, Events
from streamwatch.events.grouping import Groups, slices
from streamwatch.sources.table import by_column
from streamwatch.summary.breakdown import Labels
from streamwatch.summary.counts import COLUMNS, Counts
from streamwatch.summary.differences import Differences
from streamwatch.summary.histogram import Integers
from streamwatch.summary.moments import Moments
from streamwatch.summary.reservoir import RESERVOIR, smallest, trimmed
from streamwatch.summary.units import buckets_of
from streamwatch.summary.uplift import Uplift
from streamwatch.summary.whole import FOLDED, SAMPLED, Summary
from streamwatch.threads import started
from streamwatch.times import Millis

_Group: TypeAlias = tuple[int, Millis]
_Columns: TypeAlias = dict[str, NDArray[Any]]


class _Grouped(NamedTuple):
    groups: Groups
    lasts: dict[_Group, Millis]  # The time of each group's last row, in the order of the groups


_NUMBERS = {
    "pairs": ("score_a", "score_b"),
    "counts": COLUMNS,
    "uplift": ("uplift_score", "outcome", "propensity"),
    "disagreements": ("score_a", "distance"),
}
_OTHERS = {"pairs": (), "counts": ("key",), "uplift": ("treatment", "repeat"), "disagreements": ()}
_FIELDS = {kind: kind for kind in SAMPLED} | {"disagreements": "disagreement"}  # Of `Summary`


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
    for _, summary, _ in _summaries(events, _as_one, exact, reservoir):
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


def _as_one(rows: pl.DataFrame) -> _Grouped:
    return _Grouped(Groups.single(rows.height), {(0, 0): 0})


def _grouped(rows: pl.DataFrame, every: Millis | None) -> _Grouped:
    """Find the rows of each series and interval, and the time of the last."""
    if every is not None and rows["time"].has_nulls():
        raise InputError("events without a timestamp cannot be put into intervals")
    series = rows["series"].cast(pl.Int64).to_numpy()
    times, every = (rows["time"].cast(pl.Int64).to_numpy(), every) if every else (np.zeros_like(series), 1)
    groups = Groups.by(series, times // every)
    lasts = np.concatenate([np.maximum.reduceat(times[run.rows], run.edges[:-1]) for run in groups.runs()])
    owners = series[groups.positions[groups.edges[:-1]]]
    names = zip(owners.tolist(), (lasts // every * every).tolist(), strict=True)
    return _Grouped(groups, dict(zip(names, lasts.tolist(), strict=True)))


def _summaries(
    events: Events, grouping: Callable[[pl.DataFrame], _Grouped], exact: bool, reservoir: int
) -> Iterator[tuple[_Group, Summary, Millis | None]]:
    lasts, parts, samples = {}, {}, {}
    for kind in FOLDED:
        if (rows := getattr(events, kind)).height:
            if reservoir:  # Gathering its rows from several pieces takes ten times as long.
                rows = rows.rechunk()
            columns = _columns(kind, rows)
            labels = _labels(rows) if not exact and _is_broken_down(kind, columns) else ()
            groups, lasts[kind] = grouping(rows)
            parts[kind] = _parts(kind, columns, labels, groups, exact)
            if reservoir and kind in SAMPLED:
                samples[kind] = _samples(rows, groups, reservoir)
    tallies = _tallies(events.tallies, grouping(events.tallies)) if events.tallies.height else {}
    for group in sorted(set(tallies).union(*lasts.values())):
        n, own, kept, times = 0, {}, {}, []
        for kind, of_kind in lasts.items():
            if group in of_kind:
                if kind in samples:
                    kept[kind] = next(samples[kind])
                own[_FIELDS[kind]], count = next(parts[kind])
                n += count
                times.append(of_kind[group])
        if own:
            summary = Summary(
                n, tallies=tallies.get(group, {}), exact=exact, reservoir=reservoir, rows=kept, **own
            )
            yield group, summary, max(times)
        else:
            yield group, Summary(tallies=tallies[group]), None


def _parts(
    kind: str, columns: _Columns, segments: Iterable[tuple[str, Labels]], groups: Groups, exact: bool
) -> Iterator[tuple[Any, int]]:
    """Yield each group's summary of this kind, and how many events that adds to the whole."""
    labels = dict(segments)
    for run in groups.runs():
        of, own_labels = _taken(columns, labels, run.rows)
        if kind == "pairs":
            pairs = Differences.of_each(
                of["score_a"], of["score_b"], run.edges, of.get("bucket"), exact, own_labels
            )
            yield from ((one, one.n) for one in pairs)
        elif kind == "disagreements":
            distance = of["distance"]
            apart = Differences.of_each(np.zeros(len(distance)), distance, run.edges, of.get("bucket"), exact)
            for one, a in zip(apart, Moments.of_each(of["score_a"], run.edges), strict=True):
                yield structs.replace(one, a=a), one.n
        else:
            fold_one = _counts if kind == "counts" else _uplift
            yield from (fold_one(*_taken(of, own_labels, part), exact) for part in slices(run.edges))


def _taken(
    columns: _Columns, labels: dict[str, Labels], rows: Integers | slice
) -> tuple[_Columns, dict[str, Labels]]:
    return (
        {name: column[rows] for name, column in columns.items()},
        {field: one.taken(rows) for field, one in labels.items()},
    )


def _counts(of: _Columns, labels: dict[str, Labels], exact: bool) -> tuple[Counts, int]:
    counts = Counts.of(np.stack([of[name] for name in COLUMNS]), of["key"], of.get("bucket"), exact, labels)
    return counts, counts.n


def _uplift(of: _Columns, labels: dict[str, Labels], exact: bool) -> tuple[Uplift, int]:
    uplift = Uplift.of(
        of["uplift_score"],
        of["treatment"],
        of["outcome"],
        of.get("propensity"),
        of.get("bucket"),
        exact,
        labels,
    )
    return uplift, uplift.n - int(np.count_nonzero(of.get("repeat", False)))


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


def _labels(rows: pl.DataFrame) -> Iterator[tuple[str, Labels]]:
    """Number the values of each segment field. The work starts at once, on another thread."""
    fields = sorted(name for name in rows.columns if name.startswith(SEGMENT))
    return started(
        lambda column: (column.name.removeprefix(SEGMENT), Labels.of(column)), map(rows.get_column, fields)
    )


def _samples(rows: pl.DataFrame, groups: Groups, size: int) -> Iterator[pl.DataFrame]:
    """Sample several groups in one gather, since each call into Polars costs as much as a thousand rows."""
    keys = rows["key"].to_numpy()
    for run in groups.runs():
        chosen = [
            members if len(members) <= size else members[smallest(keys[members], size)]
            for members in map(run.positions.__getitem__, slices(run.edges))
        ]
        places = pl.Series(np.concatenate(chosen, dtype=np.uint32, casting="unsafe"))
        gathered, start = by_column(rows, itemgetter(places)), 0
        for kept in chosen:
            yield trimmed(gathered.slice(start, len(kept)), size)
            start += len(kept)


def _tallies(rows: pl.DataFrame, grouped: _Grouped) -> dict[_Group, dict[str, int]]:
    owners, names = np.empty(rows.height, np.int64), list(grouped.lasts)
    owners[grouped.groups.rows] = np.arange(len(names)).repeat(np.diff(grouped.groups.edges))
    totals = rows.with_columns(owner=owners).group_by("owner", "tally").agg(pl.col("count").sum())
    tallies: dict[_Group, dict[str, int]] = defaultdict(dict)
    for owner, tally, count in totals.sort("tally").iter_rows():
        tallies[names[owner]][tally] = count
    return tallies

"""Stores summaries. Workers only append them, so they never contend; the leader merges them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

import sqlalchemy as sql
from sqlalchemy import Connection

from streamwatch import summary as summaries
from streamwatch.errors import StreamwatchError
from streamwatch.store.database import batches, delete_ids, insert_rows
from streamwatch.store.errors import DamagedStoreError
from streamwatch.store.schema import summaries as table
from streamwatch.summary import Summary
from streamwatch.summary.encoding import decode_all, encode_all
from streamwatch.threads import one_ahead
from streamwatch.times import END_OF_TIME, Millis

_ENCODED_AT_ONCE, _EVENTS_AT_ONCE = 256, 200_000  # Summaries, unless their events are more
_DECODED_AT_ONCE = 64


class StoredSummary(NamedTuple):
    series: int
    start: Millis
    span: Millis
    n: int
    body: bytes
    sample: bytes | None
    closed: bool = False  # Whether it has been evaluated
    least_delay: Millis | None = None  # See `Delay`; for joined rows, that of their slowest flow
    most_delay: Millis | None = None
    stream_delay: Millis | None = None
    judged: Millis | None = None  # Set if it came late: the end of the window that it entered
    id: int | None = None

    def holding(self, summary: Summary) -> "StoredSummary":
        body, sample = summaries.encode(summary)
        return self._replace(n=summary.n, body=body, sample=sample)

    def delayed(self, delay: "Delay") -> "StoredSummary":
        return self._replace(least_delay=delay.least, most_delay=delay.most, stream_delay=delay.in_stream)


class Delay(NamedTuple):
    """A delay is the time from an event to its arrival. Its bounds are seconds apart, except in a backlog."""

    least: Millis
    most: Millis
    in_stream: Millis  # How far the event was behind the other events of its partitions

    def given(self, usual: Millis) -> "Delay":
        """Raise the lower bound towards the series' usual delay."""
        return self._replace(least=min(max(usual, self.least), self.most))


class NewSummary(NamedTuple):
    series: int
    start: Millis
    span: Millis
    summary: Summary
    delay: Delay | None = None


class OpenInterval(NamedTuple):
    series: int
    start: Millis
    n: int
    stored: int  # How many stored summaries it has
    delay: Delay | None  # The mean over its events


class Group(NamedTuple):
    """These stored summaries of one series are to become a single one, of this span."""

    stored: Sequence[StoredSummary]
    start: Millis
    span: Millis


_DELAY_FIELDS = "least_delay", "most_delay", "stream_delay"
_ALL = [table.c[name] for name in StoredSummary._fields]
_WITHOUT_SAMPLE: list[Any] = [sql.null() if column.name == "sample" else column for column in _ALL]
_IS_OPEN, _IS_CLOSED = table.c.closed == sql.false(), table.c.closed == sql.true()
_SINCE, _UNTIL = (sql.bindparam(name, type_=sql.BigInteger) for name in ("since", "until"))
# Naming both values of `closed` lets the query use the index.
_EITHER = table.c.closed.in_([sql.false(), sql.true()])
_OF_SERIES = _EITHER & (table.c.series == sql.bindparam("of"))


def encoded(new: Iterable[NewSummary], *, compress: bool = False) -> Iterator[StoredSummary]:
    """Encode summaries for the store, a bounded number at a time."""

    def stored(batch: list[NewSummary]) -> list[StoredSummary]:
        blobs = encode_all([one.summary for one in batch], compress=compress)
        return [
            StoredSummary(series, start, span, summary.n, body, sample, False, *(delay or ()))
            for (series, start, span, summary, delay), (body, sample) in zip(batch, blobs, strict=True)
        ]

    remaining = iter(new)
    return chain.from_iterable(one_ahead(stored, iter(lambda: list(_leading(remaining)), [])))


def _leading(new: Iterator[NewSummary]) -> Iterator[NewSummary]:
    events = 0
    for one in islice(new, _ENCODED_AT_ONCE):
        yield one
        if (events := events + one.summary.n) >= _EVENTS_AT_ONCE:
            return


def combined(stored: Iterable[StoredSummary]) -> Summary:
    try:
        return summaries.merge(summaries.decode(one.body, one.sample) for one in stored)
    except (StreamwatchError, ValueError) as error:
        raise DamagedStoreError(error) from error


def each_combined(groups: Sequence[Sequence[StoredSummary]]) -> Iterator[Summary]:
    """Do as `combined` for each group, which is far quicker than one by one if they have samples."""
    return _in_groups(((one.body, one.sample) for group in groups for one in group), map(len, groups))


def _in_groups(blobs: Iterator[tuple[bytes, bytes | None]], sizes: Iterable[int]) -> Iterator[Summary]:
    """Decode bodies and samples, a bounded number at a time, and merge each run of so many."""
    decoded = chain.from_iterable(iter(lambda: decode_all(islice(blobs, _DECODED_AT_ONCE)), []))
    try:
        yield from (summaries.merge(islice(decoded, size)) for size in sizes)
    except (StreamwatchError, ValueError) as error:
        raise DamagedStoreError(error) from error


def append(db: Connection, new: Iterable[StoredSummary]) -> None:
    insert_rows(db, table, StoredSummary._fields[:-1], [one[:-1] for one in new])


def _mean(delay: sql.Column[int]) -> sql.ColumnElement[Any]:
    weight = sql.cast(sql.case((delay.is_not(None), table.c.n)), sql.Double)
    return sql.func.sum(weight * delay) / sql.func.nullif(sql.func.sum(weight), 0)


_INTERVAL = table.c.series, table.c.start
_DELAYS = [_mean(table.c[name]) for name in _DELAY_FIELDS]
_OPEN_INTERVALS = (
    sql.select(*_INTERVAL, sql.func.sum(table.c.n), sql.func.count(), *_DELAYS)
    .where(_IS_OPEN)
    .group_by(*_INTERVAL)
    .order_by(*_INTERVAL)
)


def open_intervals(db: Connection) -> list[OpenInterval]:
    return [
        OpenInterval(series, start, int(n), count, None if delay[0] is None else Delay(*map(int, delay)))
        for series, start, n, count, *delay in db.execute(_OPEN_INTERVALS).all()
    ]


def open_by_series(db: Connection) -> dict[int, list[OpenInterval]]:
    return {series: list(own) for series, own in groupby(open_intervals(db), lambda one: one.series)}


def open_events(db: Connection) -> Counter[int]:
    """Count the events in each series' open intervals."""
    query = sql.select(table.c.series, sql.func.sum(table.c.n)).where(_IS_OPEN).group_by(table.c.series)
    return Counter({series: int(n) for series, n in db.execute(query)})


def open_counts(db: Connection) -> Counter[int]:
    """Count the open intervals of each series."""
    query = sql.select(table.c.series, sql.func.count(table.c.start.distinct())).where(_IS_OPEN)
    return Counter({row[0]: row[1] for row in db.execute(query.group_by(table.c.series))})


def _range(columns: Sequence[Any], *conditions: sql.ColumnElement[bool]) -> sql.Select[*tuple[Any, ...]]:
    return sql.select(*columns).where(*conditions, table.c.start < _UNTIL).order_by(table.c.start, table.c.id)


_BODIES, _WHOLE = (
    _range(columns, _OF_SERIES, table.c.start >= _SINCE) for columns in (_WITHOUT_SAMPLE, _ALL)
)
_AMONG = table.c.series.in_(sql.bindparam("among", expanding=True))
_WINDOWS = _range(_WITHOUT_SAMPLE, _EITHER, _AMONG, (table.c.start >= _SINCE) | (table.c.judged > _SINCE))


def load(
    db: Connection, series: int, since: Millis, until: Millis, query: Any = _BODIES
) -> list[StoredSummary]:
    """Load the summaries of a series that start in a range, in order and without their samples."""
    return [
        *map(StoredSummary._make, db.execute(query, {"of": series, "since": since, "until": until}).all())
    ]


def in_windows(db: Connection, ranges: Mapping[int, tuple[Millis, Millis]]) -> dict[int, list[StoredSummary]]:
    """Load a range of each series as `load` does, with the earlier summaries that came late and entered it."""
    alike, found = defaultdict(list), defaultdict(list)
    for series, limits in ranges.items():
        alike[limits].append(series)
    for (since, until), among in alike.items():
        for row in db.execute(_WINDOWS, {"among": among, "since": since, "until": until}).all():
            found[row[0]].append(StoredSummary._make(row))
    return found


def age(db: Connection, series: int, by: Millis) -> None:
    """Bring a series' late summaries nearer to leaving the window, by that much time."""
    late = table.update().where(_IS_CLOSED, table.c.series == series, table.c.judged.is_not(None))
    db.execute(late.values(judged=table.c.judged - by))


_OF_IDS = table.c.id.in_(sql.bindparam("ids", expanding=True))
_CLOSE = table.update().where(_OF_IDS).values(closed=True)
_BLOBS = sql.select(table.c.id, table.c.body, table.c.sample).where(_OF_IDS)


def close(db: Connection, stored: Iterable[StoredSummary]) -> None:
    by_judged = defaultdict(list)
    for one in stored:
        by_judged[one.judged].append(one)
    for judged, alike in by_judged.items():
        for batch in batches(_ids(alike)):
            db.execute(_CLOSE, {"ids": batch, "judged": judged})


def merged(db: Connection, stored: Sequence[StoredSummary], start: Millis, span: Millis) -> StoredSummary:
    return all_merged(db, [Group(stored, start, span)])[0]


def all_merged(db: Connection, groups: Sequence[Group], *, compress: bool = False) -> list[StoredSummary]:
    """Merge each group, with its samples, into a summary that is closed and judged as its first is. Write nothing."""
    blobs = _blobs(db, [id for group in groups for id in sorted(_ids(group.stored))])
    wholes = _in_groups(blobs, (len(group.stored) for group in groups))
    new = (
        NewSummary(stored[0].series, start, span, whole, _mean_delay(stored))
        for (stored, start, span), whole in zip(groups, wholes, strict=True)
    )
    return [
        one._replace(closed=group.stored[0].closed, judged=group.stored[0].judged)
        for one, group in zip(encoded(new, compress=compress), groups, strict=True)
    ]


def _blobs(db: Connection, ids: Sequence[int]) -> Iterator[tuple[bytes, bytes | None]]:
    for start in range(0, len(ids), _DECODED_AT_ONCE):
        batch = ids[start : start + _DECODED_AT_ONCE]
        found = {id: (body, sample) for id, body, sample in db.execute(_BLOBS, {"ids": batch}).all()}
        yield from (found[id] for id in batch)


def _mean_delay(stored: Sequence[StoredSummary]) -> Delay | None:
    timed = [one for one in stored if one.least_delay is not None]
    if n := sum(one.n for one in timed):
        return Delay(*(sum(one.n * getattr(one, name) for one in timed) // n for name in _DELAY_FIELDS))
    return None


def replace(db: Connection, old: Sequence[StoredSummary], new: Iterable[StoredSummary]) -> None:
    delete_ids(db, table, _ids(old))
    append(db, new)


def _ids(stored: Sequence[StoredSummary]) -> list[int]:
    return [one.id for one in stored if one.id is not None]


def drop_damaged(db: Connection, series: int) -> int:
    """Delete the summaries of a series that cannot be read, and return how many events they held."""
    damaged = []
    for row in db.execute(
        sql.select(*_ALL).where(_OF_SERIES).execution_options(yield_per=64), {"of": series}
    ):
        try:
            combined([one := StoredSummary(*row)])
        except DamagedStoreError:
            damaged.append(one)
    replace(db, damaged, [])
    return sum(one.n for one in damaged)


def overlapping(
    db: Connection, series: int, since: Millis, until: Millis, *, samples: bool
) -> list[StoredSummary]:
    """Load the summaries that overlap a range, and any late ones that lie within those, in order."""
    end = table.c.start + table.c.span
    query = sql.select(sql.func.min(table.c.start), sql.func.max(end)).where(_OF_SERIES)
    first, last = db.execute(query.where(table.c.start < until, end > since), {"of": series}).one()
    return [] if first is None else load(db, series, first, last, _WHOLE if samples else _BODIES)


_CLOSED_BEFORE = _IS_CLOSED, table.c.series == sql.bindparam("series"), table.c.start < _UNTIL
_DROP_BEFORE = table.delete().where(*_CLOSED_BEFORE, sql.func.coalesce(table.c.judged, 0) <= _UNTIL)
_BLOCK_START = (table.c.start - table.c.start % sql.bindparam("block", type_=sql.BigInteger)).label("first")
_SCATTERED = (
    sql.select(table.c.series, _BLOCK_START)
    .where(_IS_CLOSED, _AMONG, table.c.start < _UNTIL)
    .group_by(table.c.series, "first")
    .having(sql.func.count() > 1)
)
_WITHOUT_BLOBS: list[Any] = [sql.null() if one.name in ("body", "sample") else one for one in _ALL]
_LISTED = _range(_WITHOUT_BLOBS, _IS_CLOSED, _AMONG, table.c.start >= _SINCE)


def scattered(db: Connection, among: Sequence[int], before: Millis, block: Millis) -> list[Group]:
    """Group the closed summaries of some series by spans of length `block`, where one that ends by a time has several.

    Late ones that were judged after that time are left out. The summaries come without their bodies.
    """
    bounds = {"among": among, "until": before - before % block}
    spans: dict[tuple[int, Millis], list[StoredSummary]] = {
        (series, start): [] for series, start in db.execute(_SCATTERED, {**bounds, "block": block})
    }
    if spans:
        for row in db.execute(_LISTED, {**bounds, "since": min(start for _, start in spans)}).all():
            one = StoredSummary._make(row)
            if (span := (one.series, one.start - one.start % block)) in spans and (one.judged or 0) <= before:
                spans[span].append(one._replace(judged=None) if one.judged else one)
    return [Group(stored, start, block) for (_, start), stored in spans.items() if len(stored) > 1]


def drop_before(db: Connection, times: Mapping[int, Millis]) -> None:
    """Delete the closed summaries of each series from before its time, unless they were judged after it."""
    if times:
        db.execute(_DROP_BEFORE, [{"series": series, "until": time} for series, time in times.items()])


def drop_from(db: Connection, series: int, time: Millis) -> None:
    db.execute(table.delete().where(_OF_SERIES, table.c.start >= time), {"of": series})


def drop_all(db: Connection, series: int, before: Millis = END_OF_TIME) -> None:
    """Delete the summaries of a series from before a time, whether they were evaluated or not."""
    db.execute(table.delete().where(_OF_SERIES, table.c.start < before), {"of": series})

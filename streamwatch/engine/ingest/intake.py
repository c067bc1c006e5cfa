"""What a worker has read and not yet saved."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import cast

import polars as pl
from sqlalchemy import Connection

from streamwatch.engine.flows import batches_of, with_tiers
from streamwatch.engine.progress import Arrival
from streamwatch.events.ambiguous import Earlier, without_ambiguous
from streamwatch.events.batch import Events, event_count, label_counts
from streamwatch.events.duplicates import Archive, Memory, SeenIds, distinct
from streamwatch.events.kinds import KINDS, WAITING, WAITING_IN_SERIES, Kind
from streamwatch.events.lanes import Reach
from streamwatch.events.losses import route_predictions
from streamwatch.events.parse import DeadLetter, Parsed, Parser, Room
from streamwatch.monitor.stream import StreamCount
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.sources.table import RecordTable
from streamwatch.store import (
    dead_letters,
    flows,
    monitors,
    partitions,
    pending,
    seen_ids,
    stream_counts,
    summaries,
)
from streamwatch.store.flows import FlowBatch
from streamwatch.store.pending import Chunk, PendingKind
from streamwatch.store.summaries import NewSummary, StoredSummary
from streamwatch.summary.folding import fold_with_times
from streamwatch.threads import started
from streamwatch.times import Millis

_FULL_ROWS = 1_000_000  # Events are folded many at a time, since each series and interval has a fixed cost.
CHUNK_ROWS = 50_000
_ARRIVAL_STEPS = 10  # Per interval. Late rows that arrive in the same step are joined together.


@dataclass(frozen=True)
class Work:
    """A batch, ready to be saved in one transaction."""

    events: Events  # Without repeats, and not yet folded
    arrival: Arrival | None
    names: dict[int, SeriesKey]
    summaries: list[StoredSummary]
    chunks: Iterator[Chunk]  # Some are still being encoded, on another thread.
    batches: list[FlowBatch]
    seen_ids: SeenIds
    dead_letters: list[DeadLetter]
    stream_counts: list[StreamCount]
    accepted: int
    rejected: Counter[str]
    skipped: int
    labels: tuple[int, int]  # Those in records of their own, and all

    def save_events(self, db: Connection, now: Millis) -> None:
        monitors.register(db, self.names, now)
        summaries.append(db, self.summaries)
        pending.append(db, self.chunks)


class Intake:
    def __init__(
        self,
        settings: Settings,
        *,
        reservoir: int | None = None,
        archive: Archive | None = None,
        divert: Callable[[Events], Events] = lambda events: events,
    ) -> None:
        """`divert` may take charge of some accepted events, and returns those that are left to be saved."""
        self.parser = Parser(settings)
        self.rows = 0
        self._settings, self._divert = settings, divert
        self._reservoir = settings.reservoir if reservoir is None else reservoir
        self._memory = Memory(settings, archive)
        self._seen_until: int | None = None  # Its position in the store's log of seen ids
        self._parsed = Parsed()
        self._known: dict[int, SeriesKey] = {}  # The series that remembered ids may belong to

    def learn(self, room: Room) -> None:
        self.parser.learn(room)
        self._known = dict(room.known)

    @property
    def is_full(self) -> bool:
        return self.rows >= _FULL_ROWS or any(
            sum(getattr(events, kind.name).height for events in self._parsed.events) >= kind.batch_rows
            for kind in WAITING
            if kind.batch_rows
        )

    def add(self, table: RecordTable, now: Millis | None = None) -> list[Reach]:
        """Parse a table, and return how far event time has got in each lane of the table."""
        self.parser.parse(table, self._parsed, now)
        self.rows += table.frame.height
        reached, self._parsed.reached = self._parsed.reached, []
        return reached

    def flush(self, arrival: Arrival | None = None) -> Work:
        """If the result is not saved, drop this intake too: it remembers the events as seen."""
        parsed, self._parsed, self.rows = self._parsed, Parsed(), 0
        events = Events.concat(parsed.events)
        parsed.events.clear()
        events = events.rechunked()
        events = with_tiers(events, arrival) if arrival else events
        flowed = started(
            list, [batches_of(events, arrival, self._settings.evaluate_every)] if arrival else []
        )
        self._known |= events.names
        earlier = Earlier(self._memory.kinds, self._known, self._memory.recall)
        events, ambiguous = without_ambiguous(events, self._settings, earlier)
        events, repeats, seen = self._memory.filter(events)
        accepted, rejected = event_count(events), parsed.rejected + ambiguous + repeats
        names, folded, chunks = self._prepare(self._divert(events), arrival)
        limits = [
            StreamCount("limit", count, reason)
            for reason, count in rejected.items()
            if reason.startswith("limit_")
        ]
        if lost := rejected["limit_outcomes"]:  # Their exposures will be scored as if they had none.
            limits.append(StreamCount("gap", lost, "Outcomes or labels were dropped at `limits.pending`."))
        return Work(
            events=events,
            arrival=arrival,
            names=names,
            summaries=folded,
            chunks=chunks,
            batches=list(chain.from_iterable(flowed)),
            seen_ids=seen,
            dead_letters=parsed.dead_letters,
            stream_counts=[
                StreamCount("records", accepted + rejected.total()),
                StreamCount("nameless", parsed.nameless),
                *limits,
            ],
            accepted=accepted,
            rejected=rejected,
            skipped=parsed.skipped,
            labels=label_counts(events),
        )

    def catch_up(self, db: Connection) -> list[SeenIds]:
        """Remember and return the ids that workers have saved since this one last looked."""
        blocks = dict(seen_ids.load(db, self._seen_until))
        self._seen_until = max(blocks, default=self._seen_until or 0)
        if blocks:
            self._memory.capacity = self._settings.duplicates.remember * partitions.count_owners(db)
        for block in blocks.values():
            self._memory.remember(block)
        return list(blocks.values())

    def save(self, db: Connection, work: Work, now: Millis) -> Work:
        """Save and return the work, less the copies of events that another replica has saved first."""
        if len(work.seen_ids):
            seen_ids.lock(db)
            if of_others := self.catch_up(db):
                work = self._without(work, of_others)
            self._seen_until = seen_ids.append(db, work.seen_ids, self._seen_until or 0)
            seen_ids.trim(db, self._settings.duplicates.remember * partitions.count_owners(db))
        work.save_events(db, now)
        flows.append(db, work.batches)
        dead_letters.append(db, work.dead_letters, now)
        stream_counts.append(db, work.stream_counts, now)
        return work

    def _without(self, work: Work, seen: list[SeenIds]) -> Work:
        earlier = Earlier(KINDS, self._known, lambda *_: seen)
        events, ambiguous = without_ambiguous(work.events, self._settings, earlier)
        events, repeats = distinct(events, self._settings, seen)
        if all(rows.height == getattr(events, kind.name).height for kind, rows in work.events.of()):
            return work
        names, folded, chunks = self._prepare(events, work.arrival)
        work = replace(work, events=events, names=names, summaries=folded, chunks=chunks)
        return replace(work, accepted=event_count(events), rejected=work.rejected + ambiguous + repeats)

    def _prepare(
        self, events: Events, arrival: Arrival | None
    ) -> tuple[dict[int, SeriesKey], list[StoredSummary], Iterator[Chunk]]:
        """Return the series that the events need, their summaries, and the chunks of those that wait for a join."""
        settings = self._settings
        events, held = route_predictions(events, settings)
        folded = fold_intervals(events, settings, self._reservoir, arrival)
        used = {one.series for one in folded}
        used.update(*(rows["series"].unique() for _, rows in events.of(WAITING_IN_SERIES)))
        used.update(held["series"].unique() if held.height else ())
        used.update([loss.id for id in used for loss in settings.losses(events.names[id])])
        chunks = [
            _chunks_of(kind, rows, events.names, settings, arrival) for kind, rows in events.of(WAITING)
        ]
        return (
            {id: events.names[id] for id in used},
            folded,
            chain(*chunks, whole(pending.HELD_TALLIES, held)),
        )


def fold_intervals(
    events: Events, settings: Settings, reservoir: int, arrival: Arrival | None = None
) -> list[StoredSummary]:
    """With an `arrival`, each summary gets the delay of its last event."""
    every = settings.evaluate_every
    new = (
        NewSummary(
            series, start, every, summary, arrival.delay(last) if arrival and last is not None else None
        )
        for series, start, summary, last in fold_with_times(events, every, reservoir)
    )
    return list(summaries.encoded(new))


def _chunks_of(
    kind: Kind,
    rows: pl.DataFrame,
    names: dict[int, SeriesKey],
    settings: Settings,
    arrival: Arrival | None,
) -> Iterable[Chunk]:
    """Split rows that wait for a join by interval, and by the stream's time at which their wait is over.

    Rows that come late still wait for a partner that is written just after them.
    """
    if not kind.wait:
        return whole(kind.name, rows)
    every = settings.evaluate_every
    wait, least = map(pl.lit, kind.wait(settings, settings.defaults))
    if kind in WAITING_IN_SERIES and settings.experiments:
        waits = (kind.wait(settings, settings.rules(key)) for key in names.values())
        wait, least = (pl.col("series").replace_strict(list(names), one) for one in zip(*waits, strict=True))
    step = every // _ARRIVAL_STEPS
    arrived = -((settings.grace - arrival.stream_time) // step) * step if arrival else 0
    due = pl.max_horizontal(pl.col("time") // every * every + every + wait, least.cast(pl.Int64) + arrived)
    return list(chunked(kind.name, rows, rows.select(due).to_series(), every))


def whole(kind: PendingKind, rows: pl.DataFrame, due: Millis = 0) -> Iterator[Chunk]:
    """Make chunks of rows in their order, whatever their intervals. The work starts at once, on another thread."""
    return started(
        lambda some: Chunk.of(kind, cast("Millis | None", some["time"].min()) or 0, due, some),
        rows.iter_slices(CHUNK_ROWS),
    )


def chunked(kind: PendingKind, rows: pl.DataFrame, due: pl.Series, every: Millis) -> Iterator[Chunk]:
    """Make a chunk of the rows of each interval that are due together."""
    if not rows.height:
        return
    keys = rows.select(start=pl.col("time") // every * every, due=due)
    if (first := keys.min().row(0)) == keys.max().row(0):  # As is usual, and then nothing has to be copied
        yield Chunk.of(kind, first[0], first[1], rows)
        return
    yield from Chunk.all_of(
        kind, rows.hstack(keys).partition_by("start", "due", as_dict=True, include_key=False)
    )

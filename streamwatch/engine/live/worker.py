"""Each replica has one worker, which reads, saves, takes a turn as leader and publishes a snapshot."""

import logging
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

from streamwatch.engine.evaluate.journal import log_decisions
from streamwatch.engine.evaluate.leader import Leader, Turn
from streamwatch.engine.evaluate.observer import Observer
from streamwatch.engine.ingest.intake import Intake, Work
from streamwatch.engine.ingest.lease import Lease, register
from streamwatch.engine.intervals import fix_intervals
from streamwatch.errors import UnavailableError
from streamwatch.events.kinds import WAITING
from streamwatch.monitor.status import Progress, Snapshot
from streamwatch.settings.root import Settings
from streamwatch.sources.stream import Extent, Partition, ReassignedError, Stream
from streamwatch.store import Store, heartbeats, partitions, rewinds, stream_counts
from streamwatch.store.partitions import FencedError
from streamwatch.times import SECOND, Millis

log = logging.getLogger(__name__)

_SHORTEST_PAUSE, _IDLE_PAUSE, _LONGEST_PAUSE = 0.5, 2.0, 10.0  # Seconds between saves
_PAUSE_PER_COST = 8  # Saves then take no more than an eighth of the time, however many series there are.
_BACKLOG_ROWS, _ROWS_A_SERIES = 200_000, 10_000
_LONGEST_LEAD = 5.0  # Seconds, after which the consumer has to be polled again
_HEARTBEAT_EVERY = 5 * SECOND


class Worker:
    """A worker is driven by one thread. Other threads may read only its `snapshot`.

    Whenever the outcome of anything is in doubt, the worker drops what it has not saved, leases its partitions
    anew and goes on from the positions in the store.
    """

    def __init__(self, settings: Settings, store: Store, stream: Stream, clock: Callable[[], Millis]) -> None:
        self.snapshot = Snapshot()
        self.on_turn: Callable[[Turn], None] = lambda turn: log_decisions(turn.decisions)
        self._settings, self._store, self._stream, self._clock = settings, store, stream, clock
        self._leader = Leader(store, clock())
        self._observer = Observer(store)
        self._held: tuple[Lease, Intake] | None = None
        self._extents: Mapping[Partition, Extent] = {}
        self._progress = Progress(rejected=Counter())
        self._seconds: dict[str, float] = defaultdict(float)
        self._is_drained = False
        self._has_more_to_lead = self._has_rows_to_join = False
        self._cycled_at = self._cycle_cost = 0.0
        self._led_at, self._unled = time.monotonic(), 0  # The last turn, and the events saved since
        self._backlog = 0  # Rows read since the worker last caught up with the topics
        self._id = uuid.uuid4().hex
        self._was_ready, self._beat_at = False, 0  # What its last heartbeat said, and when

    def start(self) -> None:
        """Check that the store fits the settings, and show what it holds."""
        with self._store.lead() as db:
            assert db
            fix_intervals(db, self._settings)
        self.snapshot = replace(self._observer.snapshot(self._settings), unready=self.snapshot.unready)

    def configure(self, settings: Settings) -> None:
        """Switch to new settings. What was read and not saved is read again under them."""
        self._settings, self._held = settings, None

    def read(self, timeout: float) -> None:
        lease, intake = self._held or self._acquire()
        if intake.is_full:
            return
        try:
            with self._timed("read"):
                tables = self._stream.poll(timeout)
        except ReassignedError:
            try:
                self.save()
            finally:
                self._held = None
            return
        ends = {name: extent.end for name, extent in self._extents.items()}
        self._is_drained = not tables or self._stream.positions.items() <= ends.items()
        self._backlog += sum(table.frame.height for table in tables)
        with self._timed("parse"):
            for table in tables:
                now = self._clock()
                lease.hear(intake.add(table, now), now)

    def _acquire(self) -> tuple[Lease, Intake]:
        lease = Lease(self._store, self._stream, self._settings.grace, self._clock())
        intake = Intake(self._settings)
        if lease.cursors:
            with self._store.transaction() as db:
                intake.catch_up(db)
        intake.learn(self._observer.room(self._settings))
        if lease.cursors:
            log.info("Reading %s", ", ".join(f"{t}[{n}] from {at}" for (t, n), at in lease.positions.items()))
        self._held = lease, intake
        return self._held

    def is_due(self) -> bool:
        """Tell whether it is time to call `cycle`."""
        waited = time.monotonic() - self._cycled_at
        rows = self._held[1].rows if self._held else 0
        has_ended_backlog = self._is_drained and self._backlog >= _BACKLOG_ROWS
        if (self._held and self._held[1].is_full) or has_ended_backlog or self._has_more_to_lead:
            return True
        if rows and not self._is_drained:
            pause = min(max(_SHORTEST_PAUSE, _PAUSE_PER_COST * self._cycle_cost), _LONGEST_PAUSE)
        else:
            pause = _SHORTEST_PAUSE if rows else _IDLE_PAUSE
        return waited >= pause or (waited >= _SHORTEST_PAUSE and self._closes_an_interval())

    def _closes_an_interval(self) -> bool:
        """Tell whether unsaved live traffic ends an interval. A backlog does not count, since it always does."""
        cursors = self._held[0].cursors.values() if self._held else ()
        now, every = self._clock(), self._settings.evaluate_every
        saved = min((cursor.progress.watermark or 0 for cursor in cursors), default=0)
        reached = min((cursor.watermark(now) or 0 for cursor in cursors), default=0)
        return reached // every > saved // every and now - self._settings.grace - reached < every

    def cycle(self, last_write: Callable[[], None] = lambda: None) -> None:
        """Save, lead and publish. The worker leads even while Kafka is away, so that the lag raises an alert.

        `last_write` is for what the caller would else write just after, and so have to wait for the store's checkpoint.
        """
        began = time.monotonic()
        if self._is_drained:
            self._backlog = 0
        try:
            try:
                self.save()
            finally:
                if not self._may_put_off_leading():
                    self._lead()
                self._beat(self._was_ready)
                last_write()
                self._store.checkpoint()
                self._publish()
        finally:
            self._cycled_at = time.monotonic()
            self._cycle_cost = self._cycled_at - began

    def _may_put_off_leading(self) -> bool:
        """Tell whether a backlog has brought too few events for the cost that a turn has for each series.

        Rows that wait for a join do not wait for this too, since their number has a limit.
        """
        return (
            self._held is not None
            and not (self._has_more_to_lead or self._has_rows_to_join)
            and sum(self._progress.lag.values()) >= _BACKLOG_ROWS
            and self._unled < _ROWS_A_SERIES * len(self.snapshot.series)
            and time.monotonic() - self._led_at < _LONGEST_PAUSE
        )

    def save(self) -> None:
        """Save summaries, pending rows and offsets in one transaction, if the worker still holds its lease."""
        surveyed_at = self._clock()
        extents = self._stream.survey()
        if extents.keys() != self._extents.keys():
            register(self._store, self._stream, extents)
        self._extents = extents
        held, self._held = self._held, None
        if held is None or held[0].is_outdated(extents):
            return
        lease, intake = held
        with self._timed("fold"):
            work = intake.flush(lease.arrival(surveyed_at)) if intake.rows else None
        before = lease.positions
        for name, cursor in lease.cursors.items():
            cursor.advance(self._stream.positions[name], extents[name].end, surveyed_at)
        try:
            with self._timed("save"), self._store.transaction(write=True) as db:
                reached = [cursor.progress for cursor in lease.cursors.values()]
                lease.owner = partitions.advance(db, lease.owner, reached)
                stream_counts.append(db, lease.gaps, surveyed_at)
                if lease.unnoted:
                    rewinds.note_mappings(db, lease.unnoted, self._settings.mappings_text)
                if work:
                    work = intake.save(db, work, surveyed_at)
        except FencedError:
            log.info("Another worker has taken over a partition; what was not saved will be read again")
            return
        lease.gaps, lease.unnoted = [], []
        self._held = held
        self._count(work, lease, surveyed_at)
        if lease.positions != before:
            self._stream.commit(lease.positions)

    def finish(self) -> None:
        self._beat(is_ready=False)
        if self._held:
            self.save()

    def _count(self, work: Work | None, lease: Lease, now: Millis) -> None:
        lag = {name: max(0, self._extents[name].end - position) for name, position in lease.positions.items()}
        self._progress = replace(self._progress, lag=lag, saved_at=now)
        if work:
            self._add(accepted=work.accepted, rejected=work.rejected, skipped=work.skipped)
            self._unled += work.accepted
            self._has_rows_to_join |= any(work.events.of(WAITING))

    def _add(self, **counts: int | Counter[str]) -> None:
        totals = {name: getattr(self._progress, name) + count for name, count in counts.items()}
        self._progress = replace(self._progress, **totals)

    def _lead(self) -> None:
        deadline = time.monotonic() + _LONGEST_LEAD
        self._has_more_to_lead = self._has_rows_to_join = False
        self._led_at, self._unled = time.monotonic(), 0
        while True:
            with self._timed("evaluate"):
                turn = self._leader.take_turn(self._settings, self._expected(), self._clock())
            decided = turn.decisions
            self._add(late=decided.late, rejected=decided.rejected, evaluations=len(decided.evaluations))
            self.on_turn(turn)
            if turn.is_done or time.monotonic() > deadline:
                self._has_more_to_lead = not turn.is_done
                return

    def _expected(self) -> list[Partition]:
        if self._extents:
            return list(self._extents)
        # Kafka has not answered yet. A partition that stands for the unknown ones keeps every interval open.
        topics = self._settings.source.kafka.topics if self._settings.source else []
        return [(topic, -1) for topic in topics]

    def _publish(self) -> None:
        snapshot = self._observer.snapshot(self._settings)
        progress = replace(self._progress, seconds=dict(self._seconds))
        self.snapshot = replace(snapshot, progress=progress, unready=self.snapshot.unready)
        if self._held and not self._held[1].rows:
            self._held[1].learn(self._observer.room(self._settings))

    def report(self, trouble: UnavailableError | None) -> None:
        if trouble:  # The lag is unknown until the next save.
            self._progress = replace(self._progress, lag={})
            self.snapshot = replace(self.snapshot, progress=replace(self.snapshot.progress, lag={}))
        self.snapshot = replace(self.snapshot, unready=str(trouble) if trouble else None)
        self._beat(is_ready=not trouble)

    def _beat(self, is_ready: bool) -> None:
        """Renew the worker's heartbeat if that is due, or withdraw it once. Without the store, it expires."""
        now = self._clock()
        if is_ready != self._was_ready or (is_ready and abs(now - self._beat_at) >= _HEARTBEAT_EVERY):
            self._was_ready, self._beat_at = is_ready, now
            with suppress(UnavailableError), self._store.transaction(write=True) as db:
                heartbeats.record(db, self._id, is_ready, now)

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self._seconds[stage] += time.perf_counter() - began

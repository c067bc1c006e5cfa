"""A worker's hold on its partitions: where it stands in each, and how far event time has got there."""

import logging
import math
import uuid
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import replace

from streamwatch.engine.progress import Arrival
from streamwatch.events.hashing import lanes
from streamwatch.events.lanes import SETTLED_ROWS, Reach
from streamwatch.monitor.stream import StreamCount
from streamwatch.sources.stream import Extent, Partition, Stream
from streamwatch.store import Store, partitions
from streamwatch.store.partitions import PartitionProgress
from streamwatch.times import SECOND, Millis

log = logging.getLogger(__name__)

_MAX_TARGETS = 1000
_SURVEY_GAP = 15 * SECOND  # Surveys of a working daemon are closer together than this.


class Cursor:
    """Where a worker stands in one partition."""

    def __init__(self, progress: PartitionProgress, end: int, grace: Millis, now: Millis) -> None:
        """`end` is that of the partition now, so that even the first save can show it read up to a time."""
        self.progress = progress
        self.lane = int(lanes(progress.topic, [progress.number])[0])
        self._grace = grace
        self._moved_at = 0 if progress.is_silent(grace) else now  # When its event time last advanced
        self._settled: Millis | None = None  # The event time that nearly all of its last rows have reached
        self._lowest, self._rows = math.inf, 0  # The same of the rows since, until they are enough
        self.heard_after: Millis | None = None  # Its event time before the events that are not yet saved
        self._written_after = 0  # It is known to have been written to after this wall time
        self._surveyed = end, now
        self._targets = deque([self._surveyed])  # Ends not yet reached, and when each was seen

    def hear(self, reach: Reach, now: Millis) -> None:
        if self.heard_after is None:
            self.heard_after = self.progress.event_time or 0
        # Capped, or a producer whose clock is a little ahead would make all the others late.
        if (reached := min(reach.latest, now)) > (self.progress.event_time or 0):
            self.progress.event_time, self._moved_at = reached, now
        self._lowest, self._rows = min(self._lowest, reach.settled, now), self._rows + reach.rows
        if self._rows >= SETTLED_ROWS:
            self._settled, self._lowest, self._rows = int(self._lowest), math.inf, 0

    def advance(self, position: int, end: int, surveyed_at: Millis) -> None:
        progress = self.progress
        progress.position, self.heard_after = position, None
        if end > self._surveyed[0]:
            self._written_after = self._surveyed[1]
        self._surveyed = end, surveyed_at
        if len(self._targets) == _MAX_TARGETS:
            self._targets.pop()
        self._targets.append((end, surveyed_at))
        while self._targets and self._targets[0][0] <= position:
            progress.complete_at = self._targets.popleft()[1]
        progress.watermark = self.watermark(progress.complete_at)
        # `live_at` releases held messages, so it moves only if the partition is silent or was written to just now.
        # A backlog that ends long ago is neither: silence may yet close more intervals, and end their incidents.
        alive_at = max(self._written_after, progress.event_time or 0) + self._grace + _SURVEY_GAP
        if progress.complete_at and (
            self._is_silent(progress.complete_at) or alive_at >= progress.complete_at
        ):
            progress.live_at = progress.complete_at

    def watermark(self, complete_at: Millis | None) -> Millis | None:
        """Events move it; so does the wall clock, once the partition is read to its end and silent.

        In a backlog no clock shows that a single event's time is sound, so there it takes many events.
        """
        reached = self._settled or 0
        if complete_at is not None:
            latest = complete_at if self._is_silent(complete_at) else self.progress.event_time or 0
            reached = max(reached, min(latest, complete_at))
        return reached - self._grace if reached else None

    def _is_silent(self, complete_at: Millis) -> bool:
        """A producer whose clock is stuck counts as silent too, or it would hold every interval open."""
        return complete_at - self._moved_at > self._grace


class Lease:
    """Takes over the partitions assigned to a stream, and seeks to where the store says that they stand."""

    def __init__(self, store: Store, stream: Stream, grace: Millis, now: Millis) -> None:
        self.owner = uuid.uuid4().hex
        self.gaps: list[StreamCount] = []
        register(store, stream, stream.survey())
        with store.transaction(write=True) as db:
            saved = partitions.acquire(db, self.owner, list(stream.assignment))
        # Surveyed after the lease is taken, so that no earlier owner can have saved a position beyond these ends.
        extents = stream.survey()
        self.cursors = {}
        for progress in (progress for progress in saved if progress.partition in extents):
            if gap := _reconcile(progress, extents[progress.partition]):
                log.error("%s", gap)
                self.gaps.append(StreamCount("gap", 1, gap))
            self.cursors[progress.partition] = Cursor(progress, extents[progress.partition].end, grace, now)
        self.unnoted = [replace(cursor.progress) for cursor in self.cursors.values()]  # Where it began
        stream.seek(self.positions)

    @property
    def positions(self) -> dict[Partition, int]:
        return {name: cursor.progress.position for name, cursor in self.cursors.items()}

    def is_outdated(self, extents: Mapping[Partition, Extent]) -> bool:
        """Tell whether a topic is no longer the one that was leased."""
        return any(
            name not in extents or extents[name].topic_id != cursor.progress.topic_id
            for name, cursor in self.cursors.items()
        )

    def arrival(self, now: Millis) -> Arrival:
        """Say when the records came that have been read and not yet saved."""
        heard = [cursor for cursor in self.cursors.values() if cursor.heard_after is not None]
        after = min((cursor.progress.complete_at or 0 for cursor in heard), default=0)
        return Arrival(after, now, min((cursor.heard_after or 0 for cursor in heard), default=0))

    def hear(self, reached: Iterable[Reach], now: Millis) -> None:
        by_lane = {cursor.lane: cursor for cursor in self.cursors.values()}
        for reach in reached:
            if cursor := by_lane.get(reach.lane):
                cursor.hear(reach, now)


def register(store: Store, stream: Stream, extents: Mapping[Partition, Extent]) -> None:
    """Note where each new partition starts. One added to a known topic is read whole, whatever `start_from` is."""
    with store.transaction() as db:
        known = {progress.partition for progress in partitions.load(db)}
    if new := {name: extent for name, extent in extents.items() if name not in known}:
        topics = {topic for topic, _ in known}
        starts = stream.starts(new) | {
            name: extent.first for name, extent in new.items() if name[0] in topics
        }
        with store.transaction(write=True) as db:
            partitions.register(
                db, [PartitionProgress(*name, extent.topic_id, starts[name]) for name, extent in new.items()]
            )


def _reconcile(progress: PartitionProgress, extent: Extent) -> str | None:
    """Move a position into what the partition now holds, and say what that skips."""
    name, was = f"{progress.topic}[{progress.number}]", progress.position
    is_new = progress.topic_id != extent.topic_id and progress.topic_id and extent.topic_id
    progress.topic_id = extent.topic_id
    if is_new:
        progress.position = extent.first
        progress.event_time = progress.watermark = progress.complete_at = progress.live_at = None
        return f"{name} was deleted and created again. Anything after its old offset {was} is lost."
    if was < extent.first:
        progress.position = extent.first
        return (
            f"Offsets {was} to {extent.first - 1} of {name} were deleted unread. Raise the topic's retention."
        )
    if was > extent.end:
        progress.position = extent.end
        return f"{name} was cut back from offset {was} to {extent.end}. What replaced its end is skipped."
    return None

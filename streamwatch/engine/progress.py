"""How far event time has got, for the stream and for each series, and so which intervals can close.

A series' clock is the stream's less the delay with which its own events arrive. An interval closes when that clock
has passed it and every partition has too, but it waits for other partitions no longer than `limits.lag`.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from streamwatch.settings.root import Settings
from streamwatch.store.parts import Delay, OpenInterval
from streamwatch.times import Millis

# Rows that are fewer than this share of their neighbours are taken for strays, such as those of one fast clock.
STRAY_SHARE = 0.05


class Arrival(NamedTuple):
    """The wall times between which a batch of records reached the topics."""

    after: Millis
    by: Millis

    def delay(self, event_time: Millis) -> Delay:
        return Delay(max(self.after - event_time, 0), max(self.by - event_time, 0))


@dataclass(frozen=True)
class StreamTime:
    """The progress of the slowest partition. A finite input has only a watermark."""

    watermark: Millis | None
    complete_at: Millis | None = None  # All that the topics held at this wall time has been read.
    is_silent: bool = False  # No partition has had a newer event for `grace`.

    def bounded(self, settings: Settings) -> Millis | None:
        """The watermark, or where it would be if no producer were more than `limits.lag` behind."""
        if self.complete_at is None:
            return self.watermark
        return max(self.watermark or 0, self.complete_at - max(settings.limits.lag, settings.grace))

    def has_passed(self, end: Millis, delay: Millis, passed_at: Millis, settings: Settings) -> bool:
        """Whether no more events from before `end` are expected of a series that is `delay` behind.

        The wait for other partitions counts from `passed_at`, the wall time by which its own events had got there.
        """
        watermark, complete_at = self.watermark or 0, self.complete_at or 0
        if end > watermark and passed_at + settings.limits.lag > complete_at:
            return False
        return end + (0 if self.is_silent else delay) <= max(watermark, complete_at - settings.grace)


def closing(
    intervals: Sequence[OpenInterval], usual: Millis, stream: StreamTime, settings: Settings
) -> Iterator[tuple[OpenInterval, Millis]]:
    """Yield those of a series' open intervals, given in order, that can close, each with the series' delay then.

    `usual` is its delay so far, which stands wherever the arrivals do not contradict it, as in a backlog.
    """
    every = settings.evaluate_every
    delays = [usual if one.delay is None else one.delay.nearest(usual) for one in intervals]
    passed = [one.start + every + (one.delay.most if one.delay else usual) for one in intervals]
    by_delay = sorted((delay, at) for at, delay in enumerate(delays) if intervals[at].delay)
    for at, one in enumerate(intervals):
        # A later interval that came sooner shows that the series has caught up, unless it holds only strays.
        sooner = (later for _, later in by_delay[: bisect_left(by_delay, (delays[at], 0))])
        front = next(
            (later for later in sooner if later > at and intervals[later].n >= STRAY_SHARE * one.n), at
        )
        if not stream.has_passed(one.start + every, delays[front], min(passed[at], passed[front]), settings):
            return
        yield one, delays[front]

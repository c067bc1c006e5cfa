"""Tracks how far event time has got, for the stream and for each series, to decide which intervals can close.

A series' clock is the wall clock less the delay with which its events arrive. An interval closes when that clock has
passed it and every partition has too, but it waits for other partitions no longer than `limits.lag`. In a backlog or a
backfill, time runs faster than the wall clock, so a series also keeps pace with the events of its partitions.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from streamwatch.settings.root import Settings
from streamwatch.store.monitors import Entry
from streamwatch.store.summaries import Delay, OpenInterval
from streamwatch.times import END_OF_TIME, Millis

# Rows that are fewer than this share of their neighbours are taken for strays, such as those of one fast clock.
STRAY_SHARE = 0.05


class Arrival(NamedTuple):
    """An arrival bounds the time at which a batch of records reached the topics."""

    after: Millis  # By the wall clock, as is `by`
    by: Millis
    stream_time: Millis  # The event time that its partitions had reached before it

    def delay(self, event_time: Millis) -> Delay:
        return Delay(*(max(time - event_time, 0) for time in self))


@dataclass(frozen=True)
class StreamTime:
    """Stream time is the progress of the slowest partition. A finite input has only a watermark."""

    watermark: Millis | None
    complete_at: Millis | None = None  # All that the topics held at this wall time has been read.
    is_silent: bool = False  # No partition has had a newer event for `grace`.

    def bounded(self, settings: Settings) -> Millis | None:
        """Return the watermark, or where it would be if no producer were more than `limits.lag` behind."""
        if self.complete_at is None:
            return self.watermark
        return max(self.watermark or 0, self.complete_at - max(settings.limits.lag, settings.grace))

    def has_passed(
        self, end: Millis, delay: Delay, passed_at: Millis, settings: Settings, due: Millis
    ) -> bool:
        """Tell whether a series with this delay can expect no more events from before `end`.

        Other partitions are waited for until they reach the event time `due`. That wait counts from `passed_at`, the
        wall time by which the series' own events had got there.
        """
        watermark, complete_at = self.watermark or 0, self.complete_at or 0
        if end + (0 if self.is_silent else delay.in_stream) <= watermark:
            return True
        has_waited = due <= watermark or passed_at + settings.limits.lag <= complete_at
        return has_waited and end + delay.least + settings.grace <= complete_at


def closing(
    intervals: Sequence[OpenInterval], entry: Entry, stream: StreamTime, settings: Settings
) -> Iterator[tuple[OpenInterval, Millis]]:
    """Yield the open intervals of a series that can close, oldest first, each with the series' delay at that time.

    Its delay so far stands wherever the arrivals do not contradict it, as in a backlog, or only strays do.
    A new disagreement is taken to be as far behind as it may be, like the losses that are joined from its predictions.
    """
    every, usual = settings.evaluate_every, entry.delay or 0
    strays = STRAY_SHARE * (entry.last_n or 0)
    unknown = Delay(usual, usual, usual)
    if entry.delay is None and entry.key.is_disagreement:
        usual = END_OF_TIME

    def delay_of(one: OpenInterval) -> Delay:
        return one.delay.given(usual) if one.delay and one.n >= strays else unknown

    by_delay: list[tuple[Millis, int]] = []
    for at, one in enumerate(intervals):
        delay = delay_of(one)
        due = end = one.start + every
        passed = end + delay.most
        if delay.least and not by_delay:  # A replay, whose intervals are many, has no delays.
            by_delay = sorted([(delay_of(each).least, at) for at, each in enumerate(intervals) if each.delay])
        # A later interval that came sooner shows that the series has caught up, unless it holds only strays.
        for _, later in by_delay[: bisect_left(by_delay, (delay.least, 0))]:
            if later > at and (front := intervals[later]).n >= STRAY_SHARE * one.n:
                delay = delay_of(front)
                passed = min(passed, front.start + every + delay.most)
                due += delay.in_stream  # It may have come from a partition that has been read further.
                break
        if not stream.has_passed(end, delay, passed, settings, due):
            return
        yield one, delay.least

"""How long a series may be silent, learnt from the gaps that it has had."""

import math
from collections.abc import Sequence
from statistics import median

from msgspec import Struct

from streamwatch.times import DAY, HOUR, MINUTE, Millis

_RECENT = 12  # Intervals with data that show the present pace
_LEAST = 5 * MINUTE
_MISSED_EVENTS = 20  # Chance alone leaves out so many less than once in 100 million tries.
_BURSTS = 3  # Times a gap that has come twice lately, as between the batches of a job
_MEMORY, _MOST_PAUSES = 22 * DAY, 128
_SAME_TIME = 3 * HOUR  # Pauses that begin this close in the day or week are of one kind.
_PERIODS = DAY, 7 * DAY
_LEEWAY = 1.5  # Times the length of a habitual pause


class Rhythm(Struct, dict=True):
    since: Millis | None = None
    counts: list[int] = []  # The records of each recent interval that had any
    gaps: list[Millis] = []  # From the end of one such interval to the end of the next
    pauses: list[tuple[Millis, Millis]] = []  # The start and length of gaps that were long for their pace

    def __post_init__(self) -> None:
        self._usual: dict[
            Millis, float
        ] = {}  # By the start of a silence; asked for several times an evaluation

    def add(self, previous: Millis | None, end: Millis, count: int) -> None:
        """Take in an interval with `count` records. The one before it with any ended at `previous`."""
        self._usual.clear()
        self.since = self.since or end
        if previous is not None:
            gap = end - previous
            if self.gaps and gap > min(self.gaps) and 2 * gap > self._at_pace():
                kept = [pause for pause in self.pauses if pause[0] > end - _MEMORY]
                self.pauses = [*kept, (previous, gap)][-_MOST_PAUSES:]
            self.gaps.append(gap)
        self.counts.append(count)
        del self.gaps[:-_RECENT], self.counts[:-_RECENT]

    def patience(self, start: Millis, every: Millis, window: Millis) -> Millis:
        """The length of a silence from `start` that is no longer usual, in whole intervals."""
        if len(self.gaps) < 2:
            return window
        if start not in self._usual:
            habits = (self._by_habit(start, period) for period in _PERIODS)
            self._usual[start] = max(self._at_pace(), _BURSTS * (sorted(self.gaps)[-2] - every), *habits)
        return every * math.ceil(max(self._usual[start], min(_LEAST, window), every) / every)

    def _at_pace(self) -> float:
        return _MISSED_EVENTS * median(self.gaps) / median(self.counts)

    def _by_habit(self, start: Millis, period: Millis) -> float:
        """A pause is a habit if it came at this time in half of the periods, as a night does and an outage does not."""
        alike = sorted(
            length
            for began, length in self.pauses
            if period / 2 < start - began < _MEMORY
            and (start - began + _SAME_TIME) % period <= 2 * _SAME_TIME
        )
        needed = max(math.ceil(min(start - (self.since or 0), _MEMORY) // period / 2), 1)
        return _LEEWAY * alike[-needed] if len(alike) >= needed else 0.0


def batching(spreads: Sequence[Millis]) -> Millis:
    """Say how much longer a series is silent by the wall clock, because its producer delivers in batches.

    `spreads` are how far the delays of the intervals that came together lay apart, in each of the last deliveries.
    """
    usual = sorted([0, *spreads])[-2 if len(spreads) > 2 else -1]  # One may be the end of an outage.
    return round(_LEEWAY * usual)

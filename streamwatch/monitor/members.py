"""Chooses the values of a segment field that are watched, and learns the level of each."""

import math
from collections.abc import Iterator

from msgspec import Struct

from streamwatch.monitor.baseline import PINNED_AT
from streamwatch.monitor.level import Level
from streamwatch.monitor.readings import WARM_UP_INTERVALS
from streamwatch.summary.breakdown import Breakdown, Value
from streamwatch.times import DAY, Millis

MOST_WATCHED = 64  # values of one field
FEWEST_EVENTS = 10  # With fewer, a value may be one person's, and its figures close to single events.

_LEAST_SHARE = 0.001
_MOST_COUNTED = 256  # values that are counted while they wait for a place
_MEMORY = 7 * DAY  # the time constant with which events are forgotten, where only their number matters
_DISPLACES = 2.0  # times the events of the rarest member, so that two values never take turns
_WARM_UP_EVENTS = 30


class Member(Struct):
    """A value that is watched."""

    value: Value
    recent: float  # events, fading
    age: Millis = 0  # the time that it has seen outside incidents
    held: list[tuple[float, float, float, float, float]] = []  # of the warm-up: what `learn` was given
    level: Level | None = None
    mean_a: float = 0.0
    variance_a: float = 0.0
    warm_at: Millis | None = None  # None if the series' own levels were pinned by then

    def learn(
        self, weight: float, mean: float, variance: float, mean_a: float, square_a: float, rounding: float
    ) -> None:
        """Learn one healthy interval's events. `square_a` is their mean square about A's level in the series."""
        if self.level is None:
            self.held.append((weight, mean, variance, mean_a, square_a))
            total = sum(each[0] for each in self.held)
            is_enough = total >= _WARM_UP_EVENTS or len(self.held) >= 2 * _WARM_UP_EVENTS
            if is_enough and len(self.held) >= WARM_UP_INTERVALS:
                self.level = Level.of([each[:3] for each in self.held])
                self.mean_a, self.variance_a = (
                    sum(each[0] * each[at] for each in self.held) / total for at in (3, 4)
                )
                self.held = []
        elif self.age < PINNED_AT:
            before = self.level.weight
            self.level.add(weight, mean, variance, rounding)
            share = 1 - before / self.level.weight
            self.mean_a += (mean_a - self.mean_a) * share
            self.variance_a += (square_a - self.variance_a) * share


class Roster(Struct):
    """The members are the commonest values of late. Each keeps its place, which is its row in every table."""

    members: list[Member] = []
    waiting: list[tuple[Value, float]] = []  # with their events, fading
    recent: float = 0.0  # all events, fading

    def count(self, breakdown: Breakdown, n: int, span: Millis, is_kept: set[int]) -> Iterator[int]:
        """Count an interval's `n` events, and yield the places that go to new values. Those in `is_kept` stay."""
        kept = math.exp(-span / _MEMORY)
        counts = dict(zip(breakdown.values, breakdown.cells.n.tolist(), strict=True))
        self.recent = kept * self.recent + n
        for member in self.members:
            member.recent = kept * member.recent + counts.pop(member.value, 0.0)
        for value, events in self.waiting:
            counts[value] = counts.get(value, 0.0) + kept * events
        waiting = sorted(counts.items(), key=lambda each: -each[1])[:_MOST_COUNTED]
        while waiting and waiting[0][1] >= max(FEWEST_EVENTS, _LEAST_SHARE * self.recent):
            if (place := self._place_for(waiting[0][1], is_kept)) is None:
                break
            self.members[place : place + 1] = [Member(*waiting.pop(0))]
            yield place
        self.waiting = waiting

    def _place_for(self, events: float, is_kept: set[int]) -> int | None:
        if len(self.members) < MOST_WATCHED:
            return len(self.members)
        free = ((member.recent, place) for place, member in enumerate(self.members) if place not in is_kept)
        fewest, place = min(free, default=(math.inf, 0))
        return place if events > _DISPLACES * fewest else None

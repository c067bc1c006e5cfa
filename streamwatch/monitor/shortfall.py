"""Finds a B that is worse than A. The detector cannot, if B has been so from its first event."""

import math

from msgspec import Struct
from scipy.special import ndtr, stdtrit

from streamwatch.monitor.confidence_sequence import Bounds
from streamwatch.monitor.incidents import Notice
from streamwatch.monitor.spread import Spread
from streamwatch.results import Estimate
from streamwatch.settings.experiment import Rules
from streamwatch.summary.moments import Moments
from streamwatch.times import HOUR, Millis
from streamwatch.watched import STATISTICS, AlertName, Statistic
from streamwatch.wording import brief, level

WORSE: AlertName = "WorseThanA"

_INTERVALS = 12  # On real traffic a better model can lose for its first hours.
_SIGMAS = 3.5  # Of the lift, going by how its hours differ


class Hours(Struct):
    """The hourly means of a statistic show how far time moves it, which no number of events averages out."""

    ends: Millis  # The hour that is under way
    past: Spread = Spread()

    def note(self, end: Millis, events: Moments) -> None:
        """Take in all `events` up to `end`."""
        if end >= self.ends:
            self.past, self.ends = self._with(events), end + HOUR

    def reach(self, events: Moments) -> float:
        """Give how far off the mean of all `events` can be: a t bound on batch means, with their lag-1 covariance."""
        hours = self._with(events)
        if (gaps := hours.intervals - 1) < 1:
            return math.inf
        variance = (hours.squares + 2 * max(hours.products, 0.0)) / gaps / hours.n
        return -float(stdtrit(gaps, ndtr(-_SIGMAS))) * math.sqrt(variance)

    def _with(self, events: Moments) -> Spread:
        new = events.n - self.past.n
        return (
            self.past.plus(new, (events.n * events.mean - self.past.total) / new, 0.0) if new else self.past
        )


class Shortfall(Struct):
    """A shortfall is a run of intervals after which the gate's bounds have all been under A."""

    intervals: int = 0
    is_accepted: bool = False  # An operator has answered an alert by taking the level as normal.
    hours: dict[Statistic, Hours] = {}

    def note(self, end: Millis, totals: dict[Statistic, Moments]) -> None:
        """Follow the gate's totals after each interval, whether or not B is behind."""
        for name, events in totals.items():
            if name not in self.hours:
                self.hours[name] = Hours(end + HOUR)
            self.hours[name].note(end, events)

    def update(self, name: Statistic, lift: Bounds, rules: Rules) -> None:
        self.intervals = self.intervals + 1 if lift.high < _bar(name, rules) else 0

    def is_shown(self, name: Statistic, events: Moments, rules: Rules) -> bool:
        """Tell whether the run has lasted, and the loss is more than a bad stretch of hours."""
        if self.intervals < _INTERVALS or self.is_accepted:
            return False
        return events.mean + self.hours[name].reach(events) < _bar(name, rules)


def is_made_up(name: Statistic, lift: Bounds, rules: Rules) -> bool:
    """Tell whether the estimate itself is back, so that an alert does not flap with its upper bound."""
    return lift.value >= _bar(name, rules)


def shortfall_notice(name: Statistic, lift: Bounds, n: int, rules: Rules) -> Notice:
    phrase = STATISTICS[name].phrase
    finding = "The ranking is worse than a random one" if name == "qini" else "B is worse than A"
    return Notice(
        f"{finding}: {phrase} is {brief(lift.value)}.",
        f"Over all {n:,} events since this version began or was reset, {phrase} is {brief(lift.value)} "
        f"({level(rules.confidence)} bounds: {brief(lift.low)} to {brief(lift.high)}). The gate fails.",
        name,
        current=Estimate(value=lift.value, low=lift.low, high=lift.high),
        n=n,
    )


def _bar(name: Statistic, rules: Rules) -> float:
    """A B that is ahead of A is not worse, whatever the gate asks. One within a negative `min_lift` is accepted."""
    return 0.0 if name == "qini" else min(rules.gate.min_lift, 0.0)

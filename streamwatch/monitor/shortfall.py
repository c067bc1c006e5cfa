"""Finds a B that is worse than A. The detector cannot, if B has been so from its first event."""

from msgspec import Struct

from streamwatch.monitor.confidence_sequence import Bounds
from streamwatch.monitor.incidents import Notice
from streamwatch.results import Estimate
from streamwatch.settings.experiment import Rules
from streamwatch.watched import STATISTICS, AlertName, Statistic
from streamwatch.wording import brief, level

WORSE: AlertName = "WorseThanA"

_INTERVALS = 12  # On real traffic a better model can lose for its first hours.


class Shortfall(Struct):
    """A shortfall is a run of intervals after which the gate's bounds have all been under A."""

    intervals: int = 0
    is_accepted: bool = False  # An operator has answered an alert by taking the level as normal.

    def update(self, name: Statistic, lift: Bounds, rules: Rules) -> None:
        self.intervals = self.intervals + 1 if lift.high < _bar(name, rules) else 0

    @property
    def has_lasted(self) -> bool:
        return self.intervals >= _INTERVALS and not self.is_accepted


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

"""The search for a loss in the most recent data, which a long good past would otherwise outweigh."""

import math
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from msgspec import Struct

from streamwatch.results import Figures
from streamwatch.settings.experiment import Rules
from streamwatch.stats import wild
from streamwatch.stats.auuc import areas
from streamwatch.stats.effect import advantage
from streamwatch.stats.latest import LONGEST_STRETCH
from streamwatch.stats.mean import mean_lift
from streamwatch.stats.variance import Measured, critical
from streamwatch.summary import Summary, Uplift
from streamwatch.summary.moments import Moments
from streamwatch.verdict import Finding
from streamwatch.watched import STATISTICS, Statistic
from streamwatch.wording import brief

Recent: TypeAlias = Iterator[
    tuple[float, float, str]
]  # A value, the upper end of its interval, and its stretch

_FEWEST = 3  # Events in a stretch
_STEADY_WINDOWS = 12  # A series is taken to be steady until more than these show otherwise.
_SWINGS = 3.0  # Standard deviations
_STEADYING = 1 / 4  # Real traffic swings for days, so a longer stretch is steadier only by this power.
_RARER = 10  # The daemon looks again after a false alarm. A report cannot, so it allows fewer.
CURVE_EVENTS = 100  # The Qini of fewer is too biased to be held against that of the whole.


def recent_loss(name: Statistic, recent: Recent, least: float, overall_low: float) -> Iterator[Finding]:
    """Yield a finding for the first stretch that shows a loss. `overall_low` bounds the lift of all events."""
    for value, high, where in recent:
        # A loss that is within chance still counts, if the lift that came before it is not.
        if value < least and high < max(least, overall_low):
            reason = f"In {where} {STATISTICS[name].phrase} is {brief(value)}, under {brief(least)}."
            yield Finding("recent_loss", reason)
            return


def in_window(name: Statistic, window: Summary, found: Figures, swing: float, rules: Rules) -> Recent:
    """Yield the statistic over the last window, also without any wild values, which could hide a loss.

    The upper end of each interval is raised by the `swing` that the series has by itself.
    """
    rest = None if found.wild_value is None else tame(name, window, rules)
    for one, where in (
        (getattr(found, name), "the last window"),
        (rest and rest.interval(rules.confidence), "the last window, wild values aside,"),
    ):
        if one and one.high is not None:
            yield one.value, one.value + math.hypot(one.high - one.value, swing), where


class RecentEvents(Struct):
    """What the daemon's gate remembers, to tell a loss of late from the series' usual ups and downs."""

    # The events that came on time, without wild gains. The newest block is first, and older ones are larger.
    blocks: list[Moments] = []
    # Of the stretches that were above the lift of all events: their number, and their squared distance from it beyond
    # sampling. Those under it are left out, so that a decline cannot pass for the usual.
    ups: int = 0
    excess: float = 0.0

    def add(self, latest: Moments) -> None:
        kept, newer = [], 0
        for block in self.blocks:
            if latest.n + block.n <= newer:
                latest = Moments.merge([latest, block])
            else:
                newer += latest.n
                kept.append(latest)
                latest = block
        self.blocks = [*kept, latest]

    def learn(self, window_n: int, overall: Moments) -> None:
        """Learn from the last window, or from enough events for their sampling noise to hide little."""
        n, total, enough = 0, 0.0, max(window_n, LONGEST_STRETCH)
        for block in self.blocks:
            n, total = n + block.n, total + block.n * block.mean
            if n >= enough:
                # A stretch of all events differs from them only by rounding, which varies with the order of merging.
                if n < overall.n and (distance := total / n - overall.mean) > 0:
                    self.ups += 1
                    self.excess += distance * distance - (overall.variance or 0.0) / n
                return

    def swing(self, n: int, window_n: int) -> float:
        """Say how far a stretch of `n` events strays by itself."""
        deviation = math.sqrt(max(self.excess, 0.0) / (self.ups + _STEADY_WINDOWS))
        return _SWINGS * deviation * math.pow(max(window_n, LONGEST_STRETCH) / max(n, 1), _STEADYING)

    def stretches(self, window_n: int, overall: Moments, least: float, rules: Rules) -> Recent:
        """Yield the statistic over stretches of growing length, up to one that shows a gain.

        They show a loss that is too thinly spread for one window, or that late events from better times would hide.
        """
        stretch, z = None, critical(_rarer(rules.confidence), math.inf)
        usual, swing_of_one = overall.variance or 0.0, self.swing(1, window_n)
        for block in self.blocks:
            stretch = Moments.merge([stretch, block]) if stretch else block
            error = z * math.sqrt(max(stretch.variance or 0.0, usual) / stretch.n)
            reach = math.hypot(error, swing_of_one / stretch.n**_STEADYING)
            if stretch.mean - reach > least:
                return
            if stretch.n >= _FEWEST and stretch.mean < least:
                yield stretch.mean, stretch.mean + reach, f"the last {stretch.n:,} events that came on time"


def in_stretches(
    name: Statistic, stretches: Iterable[tuple[str, Summary]], whole: Figures, rules: Rules
) -> Recent:
    """Yield the statistic over each stretch at the end of the `whole`, with and without wild values."""
    for where, summary in stretches:
        seen = summary.differences(rules.higher_is_better)
        plain, least_variance = None, 0.0
        if name == "mean" and seen:
            plain = mean_lift(seen)
            # A short stretch may lack the rare large wins, and would then look both bad and certain.
            if whole.std and whole.wild_value is None:
                least_variance = whole.std * whole.std / seen.n
        elif name != "mean" and summary.uplift and summary.uplift.n >= CURVE_EVENTS:
            plain = of_uplift(name, summary.uplift, rules)
        if plain is None:
            continue
        for measured, aside in ((plain, ""), (tame(name, summary, rules), ", wild values aside,")):
            if measured and measured.variance is not None:
                widened = measured._replace(variance=max(measured.variance, least_variance))
                if (one := widened.interval(_rarer(rules.confidence))) and one.high is not None:
                    yield one.value, one.high, where + aside


def strict(rules: Rules) -> Rules:
    """Raise the confidence to that at which a stretch is judged in a fixed sample."""
    return rules.model_copy(update={"confidence": _rarer(rules.confidence)})


def _rarer(confidence: float) -> float:
    return 1 - (1 - confidence) / _RARER


def tame(name: Statistic, summary: Summary, rules: Rules) -> Measured | None:
    """Measure the statistic without the wild values. None if there are none."""
    if name == "mean" and (seen := summary.differences(rules.higher_is_better)):
        limit = wild.difference_limit(seen)
        return mean_lift(rest) if limit and (rest := wild.within(seen, -limit, limit)) else None
    if summary.uplift and (uplift := wild.without_wild_outcomes(summary.uplift)):
        return of_uplift(name, uplift, rules)
    return None


def of_uplift(name: Statistic, uplift: Uplift, rules: Rules) -> Measured | None:
    """Measure the average effect or Qini."""
    if name == "ate":
        return advantage(uplift, rules.higher_is_better)
    return area.qini if (area := areas(uplift)) else None

"""The figures of an alert: estimates since the fall began, or those of a window."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from streamwatch.monitor.readings import level_of
from streamwatch.monitor.signals import SIGNALS, Chart
from streamwatch.monitor.stretch import RESOLUTION, Stretch
from streamwatch.monitor.tracker import Tracker
from streamwatch.monitor.variation import scale_of
from streamwatch.results import Estimate, Figures
from streamwatch.settings.experiment import Rules
from streamwatch.stats.variance import estimate
from streamwatch.times import Millis
from streamwatch.watched import QUANTILES, STATISTICS

# The stretch was picked for being low, as the worst of about this many, and its interval allows for that.
PICKED_FROM = 50


class Move(NamedTuple):
    """A mean in the baseline and now. Higher is better."""

    before: float
    after: float
    reach: float  # the most that chance and the series' own variation would move it

    @property
    def fell(self) -> bool:
        return self.after < self.before - self.reach

    @property
    def rose(self) -> bool:
        return self.after > self.before + self.reach


class View(NamedTuple):
    """The figures of the last `length` of event time."""

    n: int
    length: Millis
    confidence: float
    estimates: dict[str, Estimate]  # by statistic
    moves: dict[str, Move]  # by signal; a rare one's is of the share that is free of it


def of_window(figures: Figures, length: Millis) -> View:
    estimates: dict[str, Estimate] = {name: one for name in STATISTICS if (one := getattr(figures, name))}
    return View(figures.n, length, figures.confidence, estimates, {})


def of_stretch(tracker: Tracker, chart: Chart, stretch: Stretch, end: Millis, rules: Rules) -> View:
    signals, limits, length = SIGNALS[tracker.baseline.kind], chart.limits, end - stretch.start
    scale = scale_of(length)
    critical = -float(ndtri((1 - rules.confidence) / 2 / PICKED_FROM))
    ordinary = -float(ndtri((1 - rules.confidence) / 2))
    variation = tracker.baseline.variation.variances(len(signals), with_tails=False)[:, scale]
    deviations = chart.observe(stretch).deviations
    estimates: dict[str, Estimate | None] = {}
    moves = {}
    for row, (name, _, form) in enumerate(signals):
        level, own_variation = limits.levels[row], ordinary * math.sqrt(variation[row])
        if form == "mean":
            mean = stretch.means[row]
            noise = max(stretch.variances[row], limits.variances[row]) / stretch.weight
            reach = math.hypot(critical * math.sqrt(noise), own_variation)
            estimates[name] = estimate(mean, mean - reach, mean + reach)
            moves[name] = Move(level, mean, critical * math.sqrt(noise + limits.by_scale[row, scale]))
        elif form == "rare":
            moves[name] = Move(level, level + deviations[row], 0.0)
    for name in QUANTILES if len(stretch.values) else ():
        level = 1 - level_of(name, rules.alpha)
        estimates[name] = _quantile(stretch, level, critical, ordinary * math.sqrt(variation[0]))
    found = {name: one for name, one in estimates.items() if one}
    return View(stretch.n, length, rules.confidence, found, moves)


def _quantile(stretch: Stretch, level: float, critical: float, shift: float) -> Estimate:
    """Bound a quantile by two others, each moved out by `shift`. A side that so few events cannot bound is open."""
    reach = critical * math.sqrt(level * (1 - level) / stretch.weight) + RESOLUTION * min(level, 1 - level)
    low, value, high = stretch.quantiles(np.array([level - reach, level, level + reach]).clip(0, 1)).tolist()
    return Estimate(
        value=value,
        low=low - shift if level > reach else None,
        high=high + shift if level + reach < 1 else None,
    )

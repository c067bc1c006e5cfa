"""Detects falls in a stream of observations: a control chart of moving averages at several time scales.

It knows nothing of what its signals measure. A signal has fallen when one of its averages is under the baseline by
more than the margin plus `critical` standard deviations, of sampling and of the signal's own variation together.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Literal, TypeAlias

import numpy as np
from msgspec import Struct, field
from scipy.special import ndtri

from streamwatch.monitor.variation import SCALES, Averages, Deviations, MovingSums, fading, restarted
from streamwatch.summary.histogram import Floats
from streamwatch.times import HOUR

# A `rare` signal is the share of events that are free of something which healthy traffic seldom has.
Form: TypeAlias = Literal["mean", "share", "rare"]

_TESTS = 12  # independent tests that the signals and scales of a series are worth together
# Where between its line and its value a rare share's variance is taken: there it matches the likelihood ratio.
_RARE_STEP = 1 / 8
# Rare events come in clumps, such as the requests of one storm, so an hour is worth at most 16 events.
PER_CLUMP = HOUR / 16
# Fewer rare events than this, if nearly all are in one interval, may be a single clump, such as a night's few requests.
_ONE_CLUMP, _MOST_OF_IT = 3.5, 0.75
MOST_UNREST = 6.0  # the largest factor by which the control widens a variance

# Depths beyond the margin, as multiples of the depth that fires.
_SUSPICIOUS, _BACK, _EASED, _UNMISTAKABLE = 0.25, 0.3, 0.8, 2.0
_RISEN = 0.6  # and how far above its fallen level a signal is once it has clearly left that
# Chance must not end an alarm that it could raise again, so a fall has eased only by this share of sampling variance.
_LEFT = 0.15
_IN_A_ROW = 3  # observations that have to show a recovery


@lru_cache
def critical_value(false_alarm_every: int) -> float:
    return -float(ndtri(1 / (_TESTS * false_alarm_every)))


class ControlLimits(Struct, frozen=True, dict=True):
    """What is normal for each signal."""

    forms: list[Form]
    levels: list[float]
    margins: Floats  # falls that do not matter; infinite for a signal that never fires
    variances: Floats  # of one event
    variation: Floats  # for each signal and scale, the variance that more events would not reduce
    control: int | None  # While this signal varies more than usual, so may the others.
    per_clump: float = PER_CLUMP  # the least time that is worth one event, for a rare signal

    @cached_property
    def by_scale(self) -> Floats:
        return self.variation.reshape(-1, len(SCALES))

    @cached_property
    def of_one(self) -> Floats:
        """The `variances` in a table like `by_scale`."""
        return self.variances.repeat(len(SCALES)).reshape(-1, len(SCALES))

    def variance_at(self, row: int, beyond: Floats) -> Floats:
        """Give one event's variance when a share is this far over its line: the largest on the way there."""
        line = self.levels[row] - self.margins[row]
        step = _RARE_STEP if self.forms[row] == "rare" else 1.0
        widest = np.minimum(np.maximum(line + step * beyond, 0.5), line)
        return np.asarray(np.maximum(widest * (1 - widest), self.variances[row] / 4))

    def errors(self, row: int, beyond: Floats, averages: Averages, sampling: float = 1.0) -> Floats:
        """Give the standard deviation of a signal's average at each scale, with a share of its sampling variance."""
        variance, variation, per_event = self.variances[row], self.by_scale[row], averages.per_event[row]
        if self.control is not None:
            unrest = averages.noise[self.control] / per_event / self.variances[self.control]
            variation = variation * unrest.clip(1, MOST_UNREST)
        if self.forms[row] == "mean":
            # With the events' own noise, no single one can move an average by more than one deviation.
            squares = sampling * np.maximum(averages.noise[row], variance * per_event) + variation
        else:
            length = np.maximum(2 * SCALES, min(max(averages.span, self.per_clump), HOUR))
            least = self.per_clump / length if self.forms[row] == "rare" else 0.0
            of_one = self.variance_at(row, beyond)
            squares = of_one * (sampling * np.maximum(per_event, least) + variation / variance)
            if self.forms[row] == "rare":
                excess = (
                    -beyond * averages.weights[row]
                )  # of rare events; the first is of the latest interval
                squares[(excess < _ONE_CLUMP) & (excess[0] > _MOST_OF_IT * excess)] = np.inf
        return np.asarray(np.sqrt(squares))


class Alarm(Struct):
    """A signal that has fallen and not yet recovered."""

    depth: float  # the average deviation that fired
    variance: float  # of one event in the fall
    since: MovingSums = field(default_factory=MovingSums)  # of this signal alone, from after it fired
    good: int = 0  # observations in a row that show a recovery
    is_low: bool = True  # on average since it fired, by half of its depth
    is_unmistakable: bool = False


class Detector(Struct):
    windows: MovingSums = field(default_factory=MovingSums)
    # Like the windows' sums, but from the line of baseline less margin. As in a CUSUM, they are never carried over
    # from above that line, so good times do not delay an alarm.
    sums: Floats = field(default_factory=lambda: np.zeros(0))
    alarms: dict[int, Alarm] = {}  # by the signal's row
    is_suspicious: bool = False  # a fall may have begun

    def judge(self, seen: Deviations, averages: Averages, limits: ControlLimits, critical: float) -> None:
        """Raise and end alarms. `averages` is what `windows.add(seen)` has returned."""
        sums = ((limits.margins + seen.deviations) * seen.weight).repeat(len(SCALES))
        if len(self.sums):
            sums += np.minimum(self.sums, 0.0) * fading(seen.span, len(seen.deviations))
        self.sums, beyond = sums, sums.reshape(-1, len(SCALES)) / averages.weights
        # These errors are quick to find, and never more than twice the true ones.
        errors = np.sqrt(limits.of_one * averages.per_event + limits.by_scale)
        worst = np.minimum.reduce((beyond / errors)[:, : self.windows.filled], axis=1).tolist()
        self.is_suspicious = bool(self.alarms) or min(worst) < (
            0 if self.is_suspicious else -_SUSPICIOUS * critical
        )
        for row, lowest in enumerate(worst if self.is_suspicious else ()):
            if row in self.alarms:
                self._follow(row, seen, beyond[row], averages, limits, critical)
            elif lowest < -critical / 2:
                self._test(row, beyond[row], averages, limits, critical)

    def dismiss(self, row: int) -> None:
        """End an alarm, and drop its evidence. With the last alarm, that of the other signals goes too."""
        del self.alarms[row]
        self.clear([row] if self.alarms else range(len(self.sums) // len(SCALES)))

    def clear(self, rows: Sequence[int]) -> None:
        """Make it as if these signals had been at their baselines all along."""
        self.windows.clear(rows)
        if len(self.sums):
            self.sums = restarted(self.sums, 1, rows, len(self.sums) // len(SCALES))

    def restart(self, rows: Sequence[int], signals: int) -> None:
        """Make room for so many signals, and clear these rows for new ones."""
        self.windows.restart(rows, signals)
        if len(self.sums):
            self.sums = restarted(self.sums, 1, rows, signals)

    def _test(
        self, row: int, beyond: Floats, averages: Averages, limits: ControlLimits, critical: float
    ) -> None:
        depths = (-beyond / limits.errors(row, beyond, averages))[: self.windows.filled] / critical
        scale = int(depths.argmax())
        if depths[scale] > 1:
            depth = float(beyond[scale] - limits.margins[row])
            variance = float(averages.noise[row, scale] / averages.per_event[row, scale]) - depth * depth
            if limits.forms[row] != "mean":
                variance = (share := limits.levels[row] + depth) * (1 - share)
            self.alarms[row] = Alarm(depth, variance, is_unmistakable=bool(depths[scale] > _UNMISTAKABLE))

    def _follow(
        self,
        row: int,
        seen: Deviations,
        beyond: Floats,
        averages: Averages,
        limits: ControlLimits,
        critical: float,
    ) -> None:
        """A shallow fall is over when the averages have eased. After a deep one that would take weeks."""
        alarm, margin = self.alarms[row], float(limits.margins[row])
        if margin == np.inf:
            self.dismiss(row)
            return

        def deepest(sampling: float) -> float:
            errors = limits.errors(row, beyond, averages, sampling)
            return float((-beyond / errors)[: self.windows.filled].max()) / critical

        since = alarm.since.add(Deviations(seen.span, seen.weight, [seen.deviations[row]], [0.0]))
        recent = since.deviations[0]
        fallen = min(alarm.depth, float(recent[-1]), -margin)
        variance = max(alarm.variance, float(limits.variances[row]))
        reach = critical * np.sqrt(variance * since.per_event[0] + limits.by_scale[row])
        is_back = recent > np.maximum(-margin - _BACK * reach, fallen + _RISEN * reach)
        has_recovered = deepest(_LEFT) < _EASED or is_back[: alarm.since.filled].any()
        alarm.good = alarm.good + 1 if has_recovered and seen.deviations[row] > fallen else 0
        alarm.is_low = bool(recent[-1] < alarm.depth / 2) and not alarm.good
        alarm.is_unmistakable = not alarm.good and deepest(1.0) > _UNMISTAKABLE
        if alarm.good >= _IN_A_ROW:
            self.dismiss(row)

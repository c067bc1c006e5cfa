"""Follows one kind of event in a series: reads it against a baseline, learns from it, and dates its falls."""

import math
from itertools import accumulate

import numpy as np
from msgspec import Struct, field, structs

from streamwatch.monitor.baseline import LearntBaseline
from streamwatch.monitor.detector import Detector, critical_value
from streamwatch.monitor.readings import Reading
from streamwatch.monitor.signals import SIGNALS, Chart
from streamwatch.monitor.stretch import Stretch
from streamwatch.monitor.variation import Averages, Deviations
from streamwatch.results import Reference
from streamwatch.settings.experiment import Rules
from streamwatch.times import DAY, HOUR, Millis
from streamwatch.watched import Statistic

_TRAIL = 12  # stretches; the older are the longer
_YOUNG = _WEEK = 7 * DAY
_SAME_TIME = 2 * HOUR  # how far apart two onsets may be, in a day or a week, to be one cycle's
_REMEMBERED = 16  # incidents


class Step(Struct, frozen=True):
    """A stretch in which a fall may have been under way."""

    stretch: Stretch
    totals: list[float]  # of each signal's deviations, weighted


class Read(Struct, frozen=True):
    """An interval as it was held against a chart."""

    chart: Chart
    seen: Deviations
    averages: Averages
    is_surge: bool


class Tracker(Struct):
    baseline: LearntBaseline
    detector: Detector = field(default_factory=Detector)
    trail: list[Step] = []  # since the detector became suspicious
    onsets: dict[int, Millis] = {}  # of the alarms
    ended: list[
        tuple[Millis, Millis]
    ] = []  # the onset and length of the latest incidents that ended by themselves
    last: Millis | None = None  # the end of the latest reading

    def references(self, rules: Rules) -> dict[Statistic, Reference]:
        """Give the references of the statistics that are configured or have warmed up."""
        chart = self.baseline.chart(rules)
        return chart.references if chart else {}

    def firing(self) -> dict[Statistic, int]:
        """Give each statistic that has fallen, with the row of the signal that showed it first."""
        signals = SIGNALS[self.baseline.kind]
        return {name: row for row in reversed(self.onsets) if (name := signals[row].statistic)}

    def stretch(self, reading: Reading, end: Millis, rules: Rules) -> Stretch:
        """A reading stands for the time since the one before, but a long outage shows nothing of the cycles."""
        length = end - reading.start
        span = length if self.last is None else min(max(end - self.last, 0), max(length, DAY))
        self.last = end
        return Stretch.of(reading, span, rules.higher_is_better)

    def read(self, stretch: Stretch, rules: Rules) -> Read | None:
        """Add an interval to the moving averages. None if there is no chart yet."""
        if (chart := self.baseline.chart(rules)) is None:
            return None
        seen, limits = chart.observe(stretch), chart.limits
        # An outage of A looks like a huge gain. It would hide a later fall, and learning it would widen the range.
        gain = seen.deviations[0] - limits.margins.item(0)
        is_surge = gain > 0 and gain > critical_value(rules.decay.false_alarm_every) * math.sqrt(
            max(seen.squares[0], limits.variances.item(0)) / seen.weight + limits.variation.item(0)
        )
        if is_surge:
            seen = structs.replace(seen, deviations=[min(deviation, 0.0) for deviation in seen.deviations])
        return Read(chart, seen, self.detector.windows.add(seen), is_surge)

    def judge(self, stretch: Stretch, read: Read, rules: Rules) -> list[int]:
        """Return the rows of the signals that have just fallen."""
        detector, seen = self.detector, read.seen
        detector.judge(seen, read.averages, read.chart.limits, critical_value(rules.decay.false_alarm_every))
        if self.onsets and not detector.alarms:
            onset = min(self.onsets.values())
            self.ended = [*self.ended, (onset, stretch.start - onset)][-_REMEMBERED:]
        if not detector.is_suspicious:
            self.trail = []
            return []
        self._extend_trail(Step(stretch.thinned(), [seen.weight * each for each in seen.deviations]))
        if not (detector.alarms or self.onsets):
            return []
        fallen = [row for row in detector.alarms if row not in self.onsets]
        self.onsets = {row: self.onsets[row] for row in detector.alarms if row in self.onsets}
        self.onsets |= {row: self._onset(row) for row in fallen}
        if fallen and self.baseline.age < _YOUNG and not self.is_recurring(stretch):
            # In a short history, the run-up to one incident would be enough to hide the next.
            self.baseline.variation.discard()
        return fallen

    def is_recurring(self, stretch: Stretch) -> bool:
        """Whether the open incident repeats, so far, one of a day or a week earlier that ended by itself."""
        onset = min(self.onsets.values(), default=None)
        return onset is not None and any(
            abs(onset - earlier - period) <= _SAME_TIME and stretch.start - onset <= length
            for earlier, length in self.ended
            for period in (DAY, _WEEK)
        )

    def learn(self, stretch: Stretch, read: Read) -> None:
        if read.is_surge:
            self.baseline.grow(stretch.span)
        else:
            self.baseline.learn(stretch, read.chart, read.seen, read.averages)

    def dismiss(self, row: int) -> None:
        self.detector.dismiss(row)
        del self.onsets[row]

    def since(self, onset: Millis) -> Stretch | None:
        """Merge what has come since an onset. None if the trail does not reach back to it."""
        parts = [step.stretch for step in self.trail if step.stretch.start >= onset]
        return Stretch.merge(parts) if parts else None

    def _onset(self, row: int) -> Millis:
        """Find the most likely start of a step down."""
        totals = np.cumsum([step.totals[row] for step in reversed(self.trail)])
        weights = np.cumsum([step.stretch.weight for step in reversed(self.trail)])
        return self.trail[-1 - int((totals / np.sqrt(weights)).argmin())].stretch.start

    def _extend_trail(self, step: Step) -> None:
        trail = self.trail
        trail.append(step)
        if len(trail) > _TRAIL:
            at = least_pair([each.stretch.weight for each in trail])
            first, second = trail[at : at + 2]
            totals = [one + other for one, other in zip(first.totals, second.totals, strict=True)]
            trail[at : at + 2] = [Step(Stretch.merge([first.stretch, second.stretch]).thinned(), totals)]


def least_pair(weights: list[float]) -> int:
    """Find the two neighbours in a trail that are the smallest part of all that has come since they began."""
    since = [*accumulate(reversed(weights))][::-1]
    parts = [(weights[at] + weights[at + 1]) / since[at] for at in range(len(weights) - 1)]
    return parts.index(min(parts))

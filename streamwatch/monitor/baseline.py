"""What is normal for one kind of event in a series: its levels, its distribution and its variation."""

from msgspec import Struct, field

from streamwatch.monitor.level import Level
from streamwatch.monitor.readings import WARM_UP_EVENTS, WARM_UP_INTERVALS, Kind
from streamwatch.monitor.signals import Chart, Evidence, draw
from streamwatch.monitor.sketch import Sketch
from streamwatch.monitor.stretch import Stretch
from streamwatch.monitor.variation import Averages, Deviations, MovingSums, Variation
from streamwatch.settings.experiment import Rules
from streamwatch.times import DAY, Millis

# Margins stay wide until a whole week has been seen, and narrow while the second shows what repeats.
_WIDE_UNTIL, EARNED_AT = 7 * DAY, 13 * DAY
PINNED_AT = 28 * DAY  # Levels that went on learning would follow a slow decline down.


def unearned_at(age: Millis) -> float:
    """Give the share of its first, wide margins that a baseline of this age still has."""
    return min(max((EARNED_AT - age) / (EARNED_AT - _WIDE_UNTIL), 0.0), 1.0)


class LearntBaseline(Struct):
    kind: Kind
    age: Millis = 0  # the time that it has seen outside incidents
    intervals: int = 0  # in its levels
    design_effect: float = 1.0  # the mean factor by which repeated units raise an interval's variance
    held: list[Stretch] = []  # Those of the warm-up, since only all of them together show which are wild.
    levels: list[Level] = []
    sketch: Sketch | None = None
    variation: Variation = field(default_factory=Variation)
    is_pinned: bool = False  # The variation is learnt all the same.
    drawn: Chart | None = None  # kept, since drawing takes many times as long as an evaluation

    @property
    def is_warm(self) -> bool:
        return bool(self.levels)

    @property
    def progress(self) -> float:
        """The share of the warm-up that is done."""
        if self.is_warm:
            return 1.0
        return min(self.intervals / WARM_UP_INTERVALS, sum(each.n for each in self.held) / WARM_UP_EVENTS)

    def chart(self, rules: Rules) -> Chart | None:
        """None while there is nothing to hold an interval against. Set `drawn` to None when rules change."""
        if self.drawn is None and (self.is_warm or (self.held and rules.decay.baseline.given)):
            unearned = unearned_at(self.age)
            levels, sketch = self.levels or self._held_levels(), self.sketch and self.sketch.settled()
            self.drawn = draw(
                self.kind, Evidence(levels, sketch, self.variation, unearned, self.is_warm), rules
            )
        return self.drawn

    def warm_up(self, stretch: Stretch, rules: Rules) -> None:
        """Take an interval of the warm-up for normal, whatever it holds."""
        self.held.append(stretch.thinned())
        self._count(stretch)
        self.age, self.drawn = self.age + stretch.span, None
        if self.progress < 1:
            return
        self.levels, windows = self._held_levels(), MovingSums()
        if chart := self.chart(rules):
            for seen in map(chart.observe, self.held):
                self.variation.add(seen, windows.add(seen), chart.limits.of_one)
        self.held = []
        self.settle()

    def learn(self, stretch: Stretch, chart: Chart, seen: Deviations, averages: Averages) -> None:
        """Learn a healthy interval after the warm-up, given how it was read against the chart."""
        self.variation.add(seen, averages, chart.limits.of_one)
        if not self.is_pinned:
            self._count(stretch)
            for level, mean, variance in zip(self.levels, stretch.means, stretch.variances, strict=True):
                level.add(stretch.weight, mean, variance, chart.rounding)
        if self.variation.is_due:
            self.variation.advance()
            self.drawn = None
        self.grow(stretch.span)

    def grow(self, span: Millis) -> None:
        """Count the time of an interval that was no incident."""
        before, self.age = self.age, self.age + span
        self.is_pinned = self.is_pinned or self.age >= PINNED_AT
        if self.age > _WIDE_UNTIL and before < EARNED_AT and before * 4 // DAY != self.age * 4 // DAY:
            self.drawn = None

    def settle(self) -> None:
        """Let all that has been learnt count at once."""
        self.variation.settle()
        self.drawn = None

    def _count(self, stretch: Stretch) -> None:
        self.intervals += 1
        self.design_effect += (stretch.n / stretch.weight - self.design_effect) / self.intervals
        if len(stretch.values):
            values = stretch.values, stretch.counts
            self.sketch = self.sketch.plus(*values, stretch.n) if self.sketch else Sketch.of(*values)

    def _held_levels(self) -> list[Level]:
        return [
            Level.of([(each.weight, each.means[row], each.variances[row]) for each in self.held])
            for row in range(len(self.held[0].means))
        ]

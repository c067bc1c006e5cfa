"""What is normal for one kind of event in a series, and the lines that its intervals are held against."""

import math
from typing import NamedTuple

from msgspec import Struct, structs

from streamwatch.monitor.cusum import Look
from streamwatch.monitor.persistence import Persistence
from streamwatch.monitor.readings import TAILS, Reading, level_of
from streamwatch.monitor.sketch import Sketch
from streamwatch.monitor.spread import WARM_UP_EVENTS, Spread
from streamwatch.results import Statistic
from streamwatch.stats.quantiles import share_above, tail_design
from streamwatch.summary import Differences
from streamwatch.summary.moments import Moments
from streamwatch.times import DAY, Millis

# Default margins, in standard deviations of one event. Between these two, a mean may lose a share of itself.
_WIDEST, _NARROWEST = 0.08, 0.005
_OF_LIFT = 0.25
_OF_TAIL = 0.15  # what the widest margin does to the tail of a normal distribution, as a share of alpha
_ROUNDING = 1e-9  # of the scores' size
# An interval is not learnt if it is above the baseline by this many standard deviations of one event, and then
# by this many of one interval.
_SURGE, _SURGE_ERRORS = 0.25, 4.0
# The most that a mild baseline swings: in standard deviations of one event, and as a share of the lift.
_MILD, _MILD_OF_LIFT = 0.25, 0.5
_MILD_TAIL = 0.12  # what such a swing does to the share in the tail of a normal distribution
_IN_TAIL = 10  # events that a tail needs to warm up


class Line(NamedTuple):
    """A statistic's reference, and the same on the scale on which it is tested."""

    value: float
    margin: float
    usual: float
    edge: float
    per_event: float
    between: float

    def look(self, name: Statistic, reading: Reading) -> Look:
        """The sampling variance is the interval's own or what the baseline suggests, whichever is larger."""
        n = reading.n
        if name in TAILS and reading.differences:
            share, effect = _share(reading.differences, self.value - self.margin, self.usual)
            return Look(share, self.edge, self.usual, max(effect, self.per_event) / n + self.between, True)
        value, variance, freedom = reading.measured[name]
        # Taken about the edge, so that a few events that happen to agree do not look certain.
        own = (variance or 0.0) + (value - self.edge) ** 2 / (freedom + 1)
        return Look(value, self.edge, self.usual, max(own, self.per_event / n, 1e-300) + self.between)


class Norm(Struct, frozen=True):
    span: Millis = 0
    spreads: dict[Statistic, Spread] = {}  # a tail's is of its share, in standard deviations of one event
    sketch: Sketch | None = None
    scores: tuple[Moments, Moments, Moments] | None = None  # a, b and d
    persistence: Persistence | None = None  # where events name their units

    @property
    def intervals(self) -> int:
        return max((spread.intervals for spread in self.spreads.values()), default=0)

    def progress(self, name: Statistic, alpha: float) -> float:
        """Of the warm-up, from 0 to 1."""
        spread = self.spreads.get(name)
        events = max(_IN_TAIL / alpha, WARM_UP_EVENTS) if name in TAILS else WARM_UP_EVENTS
        return spread.progress(events) if spread else 0.0

    def complete(self, alpha: float) -> bool:
        """A baseline of less than a day would take a daily cycle for decay."""
        return self.span >= DAY and self._warm(alpha)

    @property
    def mild(self) -> bool:
        """Whether margins that cover its swings would still show a fall that matters."""
        for name, spread in self.spreads.items():
            deviation = math.sqrt(spread.per_event)
            most = min(_MILD * deviation, _MILD_OF_LIFT * abs(spread.mean))
            if spread.swing > (_MILD_TAIL * deviation if name in TAILS else most):
                return False
        return True

    def plus(self, reading: Reading, alpha: float) -> "Norm":
        if self._surges(reading) and self._warm(alpha):
            return structs.replace(self, span=self.span + reading.span)
        spreads = {
            name: self.spreads.get(name, Spread()).plus(reading.n, value, variance)
            for name, (value, variance, _) in reading.measured.items()
        }
        sketch, scores = None, None
        if seen := reading.differences:
            scores = (seen.a, seen.b, seen.d)
            if self.scores:
                a, b, d = map(Moments.merge, zip(self.scores, scores, strict=True))
                scores = (a, b, d)
            if reading.kind == "pairs":
                sketch = self.sketch.plus(seen.histogram) if self.sketch else Sketch.of(seen.histogram)
                for name in TAILS:
                    spreads[name] = self._tail_plus(name, seen, self.sketch or sketch, alpha)
        buckets = reading.buckets
        persistence = Persistence.after(self.persistence, buckets) if buckets else self.persistence
        return Norm(self.span + reading.span, spreads, sketch, scores, persistence)

    def line(self, name: Statistic, alpha: float, known: float | None, margin: float | None) -> Line:
        """`known` and `margin` are what the user has set, if anything."""
        spread = self.spreads[name]
        between, doubt = spread.beyond_sampling(
            self.span, self.persistence.share if self.persistence else 0.0
        )
        if name in TAILS and self.sketch:
            level = level_of(name, alpha)
            value = self.sketch.quantile(1 - level) if known is None else known
            # With ties, a quantile jumps a whole step when its share crosses alpha by a hair.
            slack = max(doubt * math.sqrt(level * (1 - level)), _OF_TAIL * alpha if margin is None else 0.0)
            margin = max(_WIDEST * self._deviation(name) if margin is None else margin, self._rounding())
            if known is None:
                usual = self.sketch.share_from(value - margin)
                edge = max(min(level, usual - slack), 0.0)
            else:
                usual, edge = level + _OF_TAIL * alpha, level
            return Line(value, margin, usual, edge, spread.per_event, between)
        value = spread.mean if known is None else known
        if margin is None:
            deviation = self._deviation(name)
            margin = min(max(_OF_LIFT * abs(value), _NARROWEST * deviation), _WIDEST * deviation)
        margin = max(margin, doubt if known is None else 0.0, self._rounding())
        return Line(value, margin, value, value - margin, spread.per_event, between)

    def _warm(self, alpha: float) -> bool:
        return all(self.progress(name, alpha) == 1 for name in self.spreads)

    def _surges(self, reading: Reading) -> bool:
        """An outage of A looks like a huge gain. Learning it would widen the margins for good."""
        for name, (value, variance, _) in reading.measured.items():
            if spread := self.spreads.get(name):
                excess = value - spread.mean - _SURGE * math.sqrt(spread.per_event)
                if excess > 0:
                    between, _ = spread.beyond_sampling(self.span)
                    error = math.sqrt(max(variance or 0.0, spread.per_event / reading.n) + between)
                    if excess > _SURGE_ERRORS * error:
                        return True
        return False

    def _deviation(self, name: Statistic) -> float:
        """The standard deviation of one event. A few wild values are not allowed to set it."""
        if self.scores is None:
            return math.sqrt(self.spreads[name].per_event)
        deviation = math.sqrt(self.scores[2].variance or 0.0)
        bulk = self.sketch and (self.sketch.quantile(0.995) - self.sketch.quantile(0.005)) / 2
        return min(deviation, bulk) if bulk else deviation

    def _rounding(self) -> float:
        return _ROUNDING * max(abs(self.scores[0].mean), abs(self.scores[1].mean)) if self.scores else 0.0

    def _tail_plus(self, name: Statistic, seen: Differences, before: Sketch, alpha: float) -> Spread:
        threshold = before.quantile(1 - level_of(name, alpha)) - self._rounding()
        expected = before.share_from(threshold)
        share, effect = _share(seen, threshold, expected)
        middle = min(max(expected, alpha), 1 - alpha)
        surprise = (share - expected) / math.sqrt(middle * (1 - middle))
        return self.spreads.get(name, Spread()).plus(seen.n, surprise, effect / seen.n, expected=0.0)


def _share(differences: Differences, threshold: float, usual: float) -> tuple[float, float]:
    """The share of d at or above the threshold, and the factor by which units raise its variance."""
    return share_above(differences, threshold).value, tail_design(differences, usual).effect

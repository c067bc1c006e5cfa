"""Sequential tests: evidence of a fall is added up until it convinces, and then evidence of recovery."""

import math
from typing import NamedTuple

from msgspec import Struct, field

from streamwatch.settings.experiment import Rules
from streamwatch.times import Millis

SHIFTS = (0.5, 1.0, 2.0)  # in standard deviations of one interval; each has a CUSUM of its own
_CALM = 2.0  # a log-likelihood ratio that healthy intervals mostly stay under
_NEARLY = 1e-9  # keeps a share off 0 and 1


def evidence_limit(rules: Rules) -> float:
    """A CUSUM with limit h goes at least e^h observations between false alarms, in practice several times that."""
    return math.log(rules.decay.false_alarm_every)


class Measurement(NamedTuple):
    """One interval's value of something for which higher is better."""

    value: float
    edge: float  # the lowest true value that is still healthy
    usual: float
    variance: float  # of a share: 1 over the number of independent events that it is worth
    share: bool = False

    def evidence(self, null: float, direction: int) -> list[float]:
        """For each shift, the log-likelihood ratio of the truth being that far beyond `null`, against `null`.

        A share has the binomial likelihood, which holds for a handful of events too.
        """
        if not self.share:
            z = direction * (self.value - null) / math.sqrt(self.variance)
            return [shift * (z - shift / 2) for shift in SHIFTS]
        null = min(max(null, _NEARLY), 1 - _NEARLY)
        hits, misses = self.value / self.variance, (1 - self.value) / self.variance
        ratios = []
        for shift in SHIFTS:
            moved = self.moved(null, direction * shift)
            # No alternative is so extreme that one event against it wipes out all evidence.
            other = max(moved, null / 10) if direction < 0 else min(moved, 0.9 + null / 10)
            ratios.append(hits * math.log(other / null) + misses * math.log((1 - other) / (1 - null)))
        return ratios

    def moved(self, start: float, deviations: float) -> float:
        step = deviations * math.sqrt(self.variance)
        if not self.share:
            return start + step
        angle = math.asin(math.sqrt(start)) + step / 2  # on this scale the spread is the same at any share
        return 0.0 if angle <= 0 else 1.0 if angle >= math.pi / 2 else math.sin(angle) ** 2


class Cusum(Struct):
    """Page's CUSUM at several shifts. Once it fires it starts afresh and tests for recovery instead."""

    firing: bool = False
    onset: Millis = 0  # the start of the run that has the most evidence of a fall
    sums: list[float] = field(default_factory=lambda: [0.0] * len(SHIFTS))
    starts: list[Millis] = field(default_factory=lambda: [0] * len(SHIFTS))
    depth: float = 0.0  # the mean value while firing
    observations: int = 0  # in that mean

    @property
    def suspicion(self) -> float:
        return max(self.sums)

    @property
    def calm(self) -> bool:
        return max(self.sums) < _CALM

    def update(self, seen: Measurement, start: Millis, limit: float, may_fire: bool = True) -> None:
        """Take in the interval that begins at `start`. `limit` is the log-likelihood ratio that fires."""
        if self.firing:
            self._recover(seen, limit / 2)
            return
        sums = self.sums
        if seen.value >= seen.edge and not any(sums):
            return
        for index, ratio in enumerate(seen.evidence(seen.edge, -1)):
            if not sums[index]:
                self.starts[index] = start
            sums[index] = max(sums[index] + ratio, 0.0)
        if may_fire and max(sums) > limit:
            self.onset = self.starts[sums.index(max(sums))]
            self.forget()
            self.firing, self.depth, self.observations = True, seen.value, 1

    def forget(self) -> None:
        """Drop the evidence so far. What is firing goes on firing."""
        self.sums, self.observations = [0.0] * len(SHIFTS), 0

    def _recover(self, seen: Measurement, limit: float) -> None:
        # In thin traffic the edge is too close to the usual value to tell them apart soon. After a deep fall
        # it is then enough to be clearly back within one interval's noise of the usual value.
        line = seen.edge
        if self.observations:
            line = min(line, max(self.depth, seen.moved(seen.usual, -1)))
        self.observations += 1
        self.depth += (seen.value - self.depth) / self.observations
        most = 0.75 * limit  # one good interval alone ends nothing
        self.sums = [
            max(total + min(ratio, most), 0.0)
            for total, ratio in zip(self.sums, seen.evidence(line, +1), strict=True)
        ]
        if self.suspicion > limit:
            self.forget()
            self.firing = False

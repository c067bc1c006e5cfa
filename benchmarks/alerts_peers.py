"""The four rules that people commonly use instead. Each says of every interval whether it would alert."""

import statistics
from collections import deque

import numpy as np

from benchmarks.alerts_scenarios import Exposures, Pairs
from streamwatch.stats.auuc import areas
from streamwatch.stats.quantiles import quantile
from streamwatch.summary import Summary, merge

BASELINE = WINDOW = 12
ALPHA = 0.05
PEERS = {"rolling": "Rolling", "drops": "3 drops", "sigma": "3 s.d.", "adwin": "ADWIN"}


def statistic(summary: Summary) -> float:
    """The UE of pairs, or the Qini of uplift events."""
    return quantile(summary.pairs, 1 - ALPHA) if summary.pairs else areas(summary.uplift).qini.value


class PlainRules:
    """Against the first 12 intervals: the last 12 under 90% of them, three single intervals in a row under
    90%, and one interval under their mean less three standard deviations."""

    def __init__(self):
        self.first, self.recent, self.in_a_row = [], deque(maxlen=WINDOW), 0

    def alerts(self, summary: Summary) -> dict[str, bool]:
        if len(self.first) < BASELINE:
            self.first.append(summary)
            if len(self.first) == BASELINE:
                baseline, values = statistic(merge(self.first)), [statistic(each) for each in self.first]
                self.line = baseline - 0.1 * abs(baseline)
                self.lowest = statistics.fmean(values) - 3 * statistics.pstdev(values)
                self.recent.extend(map(self._surplus, self.first, values))
            return {}
        value = statistic(summary)
        self.recent.append(self._surplus(summary, value))
        self.in_a_row = self.in_a_row + 1 if value < self.line else 0
        return {"rolling": sum(self.recent) <= 0, "drops": self.in_a_row >= 3, "sigma": value < self.lowest}

    def _surplus(self, summary: Summary, value: float) -> float:
        """Adds up to 0 or less over a window whose UE, or mean Qini, is under the line."""
        if summary.pairs is None:
            return value - self.line
        histogram = summary.pairs.histogram
        return histogram.sums[0, histogram.low.searchsorted(self.line) :].sum() - ALPHA * summary.n


class Adwin:
    """river's ADWIN with its defaults, fed every event: d, or an uplift event's part in Qini."""

    def __init__(self):
        from river.drift import ADWIN

        self.detector, self.intervals = ADWIN(), 0

    def alerts(self, events: Pairs | Exposures, summary: Summary) -> dict[str, bool]:
        if isinstance(events, Pairs):
            values = events.d
        else:
            centred = events.outcome - summary.uplift.outcome.mean
            values = np.where(events.treatment, 2.0, -2.0) * centred * (events.score - 0.5)
        detector, drifted = self.detector, False
        for value in values.tolist():
            detector.update(value)
            drifted = drifted or detector.drift_detected
        self.intervals += 1
        return {"adwin": drifted and self.intervals > BASELINE}

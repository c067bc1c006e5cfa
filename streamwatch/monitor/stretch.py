"""What the decay detector keeps of one interval, or of several in a row."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, structs
from scipy.special import expit

from streamwatch.monitor.readings import Reading
from streamwatch.stats.auuc import areas, average_effect
from streamwatch.stats.mean import mean_design
from streamwatch.stats.wild import difference_limit, within, without_wild_outcomes
from streamwatch.summary import Differences, Uplift
from streamwatch.summary.histogram import Floats
from streamwatch.summary.uplift import ArmSums
from streamwatch.times import Millis

_NONE = np.zeros(0)
_EDGES = np.concatenate(
    [[0.0], expit(np.linspace(-6, 6, 63)), [1.0]]
)  # of the shares that one value stands for
_MIDDLES, _SHARES = (_EDGES[:-1] + _EDGES[1:]) / 2, np.diff(_EDGES)
RESOLUTION = 0.2  # of a tail's share: the most that one value of a thinned stretch stands for


class Stretch(Struct, frozen=True):
    start: Millis
    span: Millis
    n: int
    weight: float  # the number of independent events that it is worth
    means: list[float]  # of its kind's first `SIGNALS`, such as d, A and B
    variances: list[float]  # of one event about each of those
    values: Floats  # of d in pairs, ascending
    counts: Floats  # of each value

    @classmethod
    def of(cls, reading: Reading, span: Millis, higher_is_better: bool) -> "Stretch":
        """Wild values are left out of the first two means, and stay among the values. A higher arm is better."""
        n, seen = reading.n, reading.differences
        sign = 1 if higher_is_better or reading.kind == "predictions" else -1
        if reading.kind == "unpaired" and reading.uplift:
            return cls(
                reading.start, span, n, float(n), *_of_arms(reading, reading.uplift, sign), _NONE, _NONE
            )
        if seen is None:
            tamed = reading.uplift and without_wild_outcomes(reading.uplift)
            auuc, qini = (tamed and areas(tamed)) or (reading.measured["auuc"], reading.measured["qini"])
            of_auuc, of_qini = n * (auuc.variance or 0.0), n * (qini.variance or 0.0)
            # AUUC is Qini plus half of the effect, and those two are nearly independent.
            means = [auuc.value, qini.value, 2 * (auuc.value - qini.value)]
            variances = [of_auuc, of_qini, 4 * max(of_auuc - of_qini, of_qini)]
            return cls(reading.start, span, n, float(n), means, variances, _NONE, _NONE)
        d = _tamed(seen).d
        values, counts = (
            (_NONE, _NONE) if reading.kind == "counts" else (seen.histogram.low, seen.histogram.sums[0])
        )
        means = [d.mean, sign * seen.a.mean, sign * seen.b.mean]
        variances = [d.squares / d.n, seen.a.squares / n, seen.b.squares / n]
        if reading.kind == "predictions":
            means[2], variances[2] = -means[0], variances[0]
        return cls(reading.start, span, n, n / mean_design(seen).effect, means, variances, values, counts)

    @classmethod
    def merge(cls, stretches: Sequence["Stretch"]) -> "Stretch":
        """Merge stretches that follow one another, oldest first."""
        n, span, weight, means = 0, 0, 0.0, [0.0] * len(stretches[0].means)
        variances = means.copy()
        for one in stretches:
            n, span, weight = n + one.n, span + one.span, weight + one.weight
            share = one.n / n
            for row, mean in enumerate(one.means):
                step = mean - means[row]
                means[row] += share * step
                variances[row] = (1 - share) * (variances[row] + share * step * step) + share * one.variances[
                    row
                ]
        values = np.concatenate([one.values for one in stretches])
        order = values.argsort()
        counts = np.concatenate([one.counts for one in stretches])[order]
        return cls(stretches[0].start, span, n, weight, means, variances, values[order], counts)

    def thinned(self) -> "Stretch":
        """Keep at most 64 values, most of them in the tails."""
        if len(self.values) <= len(_SHARES):
            return self
        return structs.replace(self, values=self.quantiles(_MIDDLES), counts=self.n * _SHARES)

    def quantiles(self, levels: Floats) -> Floats:
        ends = self.counts.cumsum()
        return np.asarray(self.values[ends.searchsorted(levels * ends[-1])])

    def shares_from(self, thresholds: Sequence[float]) -> list[float]:
        """Give the share of d at or above each threshold."""
        under: list[int] = self.values.searchsorted(thresholds).tolist()
        if len(self.values) != self.n or len(self.values) == len(_SHARES):  # Else each value counts once.
            under = np.append(0.0, self.counts.cumsum())[under].tolist()
        return [1 - count / self.n for count in under]


def _of_arms(reading: Reading, unpaired: Uplift, sign: int) -> tuple[list[float], list[float]]:
    """Give the means and variances of a plain test: of its effect, its control arm and its treated arm."""
    tamed = without_wild_outcomes(unpaired)
    effect = tamed and average_effect(tamed)
    if not (tamed and effect and effect.variance is not None):
        tamed, effect = unpaired, reading.measured["ate"]
    sums, outcome = ArmSums.of(tamed.histogram.sums[:, 0]), tamed.outcome
    control, treated = (sign * sums.wy / sums.w).tolist()
    of_arms = (outcome.squares / sums.n).tolist()
    return [treated - control, control, treated], [outcome.n * (effect.variance or 0.0), *of_arms]


def _tamed(differences: Differences) -> Differences:
    d = differences.d
    largest = max(d.high - d.mean, d.mean - d.low)
    # Wild values are at most a hundredth of all and hold most of the squares, which is quick to rule out.
    if largest * largest * (2 + d.n / 100) > d.squares / 2 and (limit := difference_limit(differences)):
        return within(differences, -limit, limit) or differences
    return differences

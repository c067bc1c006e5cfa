"""The distribution of d in a baseline, in about 3 kB: exact for few values, and finest in the tails."""

import numpy as np
from msgspec import Struct
from scipy.special import expit

from streamwatch.summary.histogram import Floats

_LEVELS = np.concatenate([[0.0], expit(np.linspace(-7, 7, 126)), [1.0]])


class Sketch(Struct, frozen=True):
    """How many values lie under, and up to, each cut. Between cuts they are spread evenly."""

    cuts: Floats
    under: Floats
    upto: Floats
    placed_at: float  # how many values there were when the cuts were chosen
    exact: bool  # every value is a cut

    @classmethod
    def of(cls, values: Floats, counts: Floats) -> "Sketch":
        """Sketch values that are distinct and ascending."""
        return _thinned(values, *_counts(values, counts, values), exact=True)

    @property
    def n(self) -> float:
        return float(self.upto[-1])

    def plus(self, values: Floats, counts: Floats) -> "Sketch":
        """Add values. Cuts move only when they have to, since each move interpolates the counts."""
        under, upto = _counts(values, counts, self.cuts)
        if self.exact:
            fits = (upto - under).sum() == counts.sum()
        else:
            inside = self.cuts[0] <= values[0] and values[-1] <= self.cuts[-1]
            fits = inside and self.n + upto[-1] < 2 * self.placed_at
        if fits:
            return Sketch(self.cuts, self.under + under, self.upto + upto, self.placed_at, self.exact)
        cuts = np.union1d(self.cuts, values)
        under, upto = _counts(values, counts, cuts)
        old_under, old_upto = self._counts_at(cuts)
        return _thinned(cuts, under + old_under, upto + old_upto, self.exact)

    def quantile(self, level: float) -> float:
        rank = level * self.n
        at = int(self.upto.searchsorted(rank))
        if not at or rank > self.under[at]:
            return float(self.cuts[at])
        low, high = self.cuts[at - 1 : at + 1].tolist()
        before = float(self.upto[at - 1])
        return float(low + (high - low) * (rank - before) / (float(self.under[at]) - before))

    def share_from(self, threshold: float) -> float:
        """Return the share of values at or above the threshold."""
        at = int(self.cuts.searchsorted(threshold))
        if at in (0, len(self.cuts)):
            return 0.0 if at else 1.0
        low, high = self.cuts[at - 1 : at + 1].tolist()
        before = float(self.upto[at - 1])
        under = before + (float(self.under[at]) - before) * (threshold - low) / (high - low)
        return min(max(float(1 - under / self.n), 0.0), 1.0)

    def _counts_at(self, cuts: Floats) -> tuple[Floats, Floats]:
        """Interpolate the counts at cuts that include this sketch's own."""
        on_cuts = (self.upto - self.under).cumsum()
        between = np.interp(cuts, self.cuts, self.upto - on_cuts)
        on_cuts = np.append(0.0, on_cuts)
        return (
            between + on_cuts[self.cuts.searchsorted(cuts)],
            between + on_cuts[self.cuts.searchsorted(cuts, "right")],
        )


def _counts(values: Floats, counts: Floats, cuts: Floats) -> tuple[Floats, Floats]:
    totals = np.zeros(len(values) + 1)
    counts.cumsum(out=totals[1:])
    return totals[values.searchsorted(cuts)], totals[values.searchsorted(cuts, "right")]


def _thinned(cuts: Floats, under: Floats, upto: Floats, exact: bool) -> Sketch:
    n = float(upto[-1])
    if len(cuts) <= len(_LEVELS):
        return Sketch(cuts, under, upto, n, exact)
    kept = np.unique(upto.searchsorted(_LEVELS * n))
    return Sketch(cuts[kept], under[kept], upto[kept], n, False)

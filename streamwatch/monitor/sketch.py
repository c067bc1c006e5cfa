"""The distribution of d in a baseline, in about 3 kB: exact for few values, and finest in the tails."""

from typing import Literal

import numpy as np
from msgspec import Struct, structs
from scipy.special import expit

from streamwatch.summary.histogram import Floats, Integers

_LEVELS = np.concatenate([[0.0], expit(np.linspace(-7, 7, 126)), [1.0]])
_MOST_WAITING = 128


class Sketch(Struct, frozen=True):
    """How many values lie under, and up to, each cut. Between cuts they are spread evenly."""

    cuts: Floats
    under: Floats
    upto: Floats
    placed_at: float  # how many values there were when the cuts were chosen
    exact: bool  # every value is a cut
    waiting: list[
        float
    ] = []  # Values of thin intervals, to be counted together. Read only a `settled` sketch.

    @classmethod
    def of(cls, values: Floats, counts: Floats) -> "Sketch":
        """Sketch values that are distinct and ascending."""
        upto = counts.cumsum()
        kept = _kept(upto)
        return cls(
            values[kept], (upto - counts)[kept], upto[kept], upto.item(-1), len(values) <= len(_LEVELS)
        )

    @property
    def n(self) -> float:
        return self.upto.item(-1)

    def plus(self, values: Floats, counts: Floats, n: int) -> "Sketch":
        """Add `n` values. Cuts move only when they have to, since each move interpolates the counts."""
        added = len(self.waiting) + n
        if len(values) == n and added <= _MOST_WAITING and not self.exact and self._has_room(values, added):
            return structs.replace(self, waiting=self.waiting + values.tolist())
        return self.settled()._counting(values, counts)

    def settled(self) -> "Sketch":
        """Count the values that wait."""
        if not self.waiting:
            return self
        return structs.replace(self, waiting=[])._counting(np.sort(self.waiting), np.ones(len(self.waiting)))

    def _has_room(self, values: Floats, n: float) -> bool:
        """Tell whether the cuts still serve with `n` more values, which lie between the first and last of these."""
        is_inside = self.cuts.item(0) <= values.item(0) and values.item(-1) <= self.cuts.item(-1)
        return is_inside and self.n + n < 2 * self.placed_at

    def _counting(self, values: Floats, counts: Floats) -> "Sketch":
        totals = np.zeros(len(values) + 1)  # of the values before each
        np.add.accumulate(counts, out=totals[1:])
        under, upto = totals[values.searchsorted(self.cuts)], totals[values.searchsorted(self.cuts, "right")]
        n = totals.item(-1)
        if (upto - under).sum() == n if self.exact else self._has_room(values, n):
            return Sketch(self.cuts, self.under + under, self.upto + upto, self.placed_at, self.exact)
        cuts = np.union1d(self.cuts, values)
        upto = totals[values.searchsorted(cuts, "right")] + self._counts_at(cuts, "right")
        is_exact = self.exact and len(cuts) <= len(_LEVELS)
        cuts, upto = cuts[kept := _kept(upto)], upto[kept]
        under = totals[values.searchsorted(cuts)] + self._counts_at(cuts, "left")
        return Sketch(cuts, under, upto, upto.item(-1), is_exact)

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

    def _counts_at(self, cuts: Floats, side: Literal["left", "right"]) -> Floats:
        """Interpolate how many values lie under other cuts or, on the right side, up to them."""
        on_cuts = np.zeros(len(self.cuts) + 1)
        np.add.accumulate(self.upto - self.under, out=on_cuts[1:])
        between = np.interp(cuts, self.cuts, self.upto - on_cuts[1:])
        return np.asarray(between + on_cuts[self.cuts.searchsorted(cuts, side)])


def _kept(upto: Floats) -> Integers | slice:
    """Choose the cuts that stay, given how many values lie up to each."""
    return slice(None) if len(upto) <= len(_LEVELS) else np.unique(upto.searchsorted(_LEVELS * upto[-1]))

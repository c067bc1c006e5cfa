"""Measures the deciles and the top of an uplift ranking. Equal scores are never split."""

import math
from collections.abc import Callable
from itertools import combinations, pairwise

import numpy as np
from msgspec import structs

from streamwatch.results import Estimate
from streamwatch.stats.auuc import areas, average_effect
from streamwatch.stats.gain import checked_curve
from streamwatch.stats.records.uplift import Balance, Decile, Deciles, Truncated
from streamwatch.stats.undefined import UndefinedError
from streamwatch.stats.variance import INDEPENDENT, Design, Measured, critical, design
from streamwatch.summary import Uplift
from streamwatch.summary.histogram import Floats, Histogram
from streamwatch.summary.moments import Moments
from streamwatch.summary.uplift import ArmSums, UnitSums

_IMBALANCE = 0.05


def deciles_and_balance(uplift: Uplift, confidence: float) -> tuple[Deciles, Balance]:
    """Measure each decile's uplift and treated share. Noise alone trips a check with chance 1 - `confidence`."""
    rows = checked_curve(uplift).targeted
    cuts = sorted({0, *(_nearest_step(rows, tenth / 10) for tenth in range(1, 11))})
    by_decile = [_subset(uplift, start, stop) for start, stop in pairwise(cuts)]
    overall = _treated_share(_subset(uplift, 0, cuts[-1])).value
    effects = [_with_units(uplift, decile, average_effect) for decile in by_decile]
    bins = []
    for number, (decile, effect) in enumerate(zip(by_decile, effects, strict=True), 1):
        share = _with_units(uplift, decile, lambda some: _treated_share(some, overall))
        assert share
        gap = abs(share.value - overall)
        bins.append(
            Decile(
                number=number,
                n=decile.n,
                score_low=decile.histogram.low[0],
                score_high=decile.histogram.high[-1],
                uplift=effect.interval(confidence) if effect else None,
                treated_share=share.value,
                imbalanced=gap > _IMBALANCE
                and _beyond_chance(gap, [share], (1 - confidence) / 2 / len(by_decile)),
            )
        )
    known = [(number, effect) for number, effect in enumerate(effects, 1) if effect and effect.variance]
    pairs = list(combinations(known, 2))
    inversions = [
        (i, j)
        for (i, higher), (j, lower) in pairs
        if _beyond_chance(lower.value - higher.value, [higher, lower], (1 - confidence) / len(pairs))
    ]
    imbalanced = [each.number for each in bins if each.imbalanced]
    return (
        Deciles(bins=bins, inversions=inversions, reading=_on_order(inversions, len(known))),
        Balance(
            treated_share=overall, imbalanced=imbalanced, reading=_on_balance(imbalanced, overall, uplift)
        ),
    )


def truncated(uplift: Uplift, share: float, confidence: float) -> Truncated:
    rows = checked_curve(uplift).targeted
    stop = _nearest_step(rows, share)
    top, share = _subset(uplift, 0, stop), rows[stop] / rows[-1]
    auuc = _with_units(uplift, top, lambda some: (found := areas(some)) and found.auuc)
    qini = _with_units(uplift, top, lambda some: (found := areas(some)) and found.qini)
    own = _with_units(uplift, top, average_effect)
    whole = _with_units(uplift, _subset(uplift, 0, len(rows) - 1), average_effect)
    if not (auuc and qini and own and whole):
        raise UndefinedError(f"the top {share:.0%} of the ranking lacks an arm")
    variance = None
    if auuc.variance and qini.variance and own.variance and whole.variance:
        # The top's Qini is its AUUC less half its effect, which gives the covariance of those two.
        covariance = share * (auuc.variance + own.variance / 4 - qini.variance)
        variance = max(auuc.variance + whole.variance / 4 - covariance, 0.0)
    over_random = Measured(auuc.value - whole.value / 2, variance, auuc.freedom)

    def of_all(area: Measured) -> Estimate | None:
        scaled = Measured(area.value * share**2, area.variance and area.variance * share**4, area.freedom)
        return scaled.interval(confidence)

    return Truncated.model_validate({"share": share, "auuc": of_all(auuc), "qini": of_all(over_random)})


def _nearest_step(rows: Floats, share: float) -> int:
    """Find how many steps, one at least, come closest to that share of the rows."""
    wanted = share * rows[-1]
    after = min(int(rows.searchsorted(wanted)), len(rows) - 1)
    return after - 1 if after > 1 and wanted - rows[after - 1] < rows[after] - wanted else after


def _bins(histogram: Histogram, start: int, stop: int) -> Histogram:
    top = None if histogram.top is None else histogram.top[start:stop]
    return Histogram(histogram.low[start:stop], top, histogram.sums[:, start:stop], histogram.shift)


def _subset(uplift: Uplift, start: int, stop: int) -> Uplift:
    """Keep the steps from `start` to `stop`, counted from the highest score, as if no unit were repeated."""
    steps, outcome = len(uplift.histogram.low), uplift.outcome
    histogram = _bins(uplift.histogram, steps - stop, steps - start)
    control, treated = map(int, ArmSums.of(histogram.sums).n.sum(axis=1))
    n = control + treated
    # The outcome's moments only say how rare it is, which all events together estimate best.
    moments = Moments(n, outcome.mean, outcome.squares * n / outcome.n, outcome.low, outcome.high)
    return Uplift(treated, moments, histogram, None)


def _with_units(
    whole: Uplift, subset: Uplift, statistic: Callable[[Uplift], Measured | None]
) -> Measured | None:
    """Measure a statistic of a subset, with the design effect of the units' coarser bins that cover it."""
    found, coarse, fine = statistic(subset), whole.units, whole.histogram
    if found is None or coarse is None:
        return found
    first = int(coarse.high.searchsorted(subset.histogram.low[0]))
    last = int(coarse.low.searchsorted(subset.histogram.high[-1], "right"))
    if first >= last:
        return found
    start = int(fine.high.searchsorted(min(coarse.low[first], subset.histogram.low[0])))
    stop = int(fine.low.searchsorted(max(coarse.high[last - 1], subset.histogram.high[-1]), "right"))
    cover = _subset(whole, len(fine.low) - stop, len(fine.low) - start)
    plain, clustered = statistic(cover), statistic(structs.replace(cover, units=_bins(coarse, first, last)))
    if not (plain and plain.variance and clustered and clustered.variance):
        return found._replace(variance=None)
    return Design(clustered.variance / plain.variance, clustered.freedom).measured(*found)


def _treated_share(uplift: Uplift, expected: float = 0.5) -> Measured:
    """Measure the weighted share of treated events, with its variance if the true share is `expected`."""
    sums = ArmSums.of(uplift.histogram.sums)
    weights, squares = sums.w.sum(axis=1), sums.ww.sum(axis=1)
    total, gaps = weights.sum(), np.array([-expected, 1 - expected])
    # Weights differ by arm, so their expected squares are unknown; the larger estimate is the safer.
    spread = max(expected * (1 - expected) * squares.sum(), gaps**2 @ squares if uplift.weighted else 0.0)
    units = INDEPENDENT
    if uplift.units:
        buckets = UnitSums.of(uplift.units.sums)
        units = design(gaps @ buckets.w.sum(axis=2), buckets.n.sum(axis=1), spread / uplift.n, uplift.n)
    return units.measured(float(weights[1] / total), float(spread / total**2), max(uplift.n - 1, 1))


def _beyond_chance(gap: float, terms: list[Measured], chance: float) -> bool:
    """Test, one-sided at the level `chance`, whether a gap exceeds the noise of these independent terms."""
    if not all(term.variance for term in terms):
        return False
    error = math.sqrt(sum(term.variance or 0.0 for term in terms))
    return gap > error * critical(1 - 2 * chance, min(term.freedom for term in terms))


def _on_order(inversions: list[tuple[int, int]], measured: int) -> str:
    if measured < 2:
        return "Fewer than two deciles have an uplift with an interval, so their order cannot be checked."
    if not inversions:
        return "No decile gains more than a higher-ranked one, beyond chance."
    higher, lower = max(inversions, key=lambda pair: pair[1] - pair[0])
    others = f" In all, {len(inversions)} pairs of deciles are out of order." if len(inversions) > 1 else ""
    return f"Decile {lower} gains more than the higher-ranked decile {higher}, beyond chance.{others}"


def _on_balance(imbalanced: list[int], overall: float, uplift: Uplift) -> str:
    share = "weighted treated share" if uplift.weighted else "treated share"
    away = f"over {100 * _IMBALANCE:g} points from the overall {overall:.1%}, beyond chance"
    if not imbalanced:
        return f"In no decile is the {share} {away}."
    where = f"decile{'s' * (len(imbalanced) > 1)} {', '.join(map(str, imbalanced))}"
    cause = (
        "the propensities do not match the assignment"
        if uplift.weighted
        else "assignment depends on the score"
    )
    return f"In {where} the {share} is {away}: {cause}, which can bias the AUUC."

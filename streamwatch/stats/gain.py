"""Reads off the gain curve the points to plot, other libraries' normalisations, and the best cut-off."""

from collections.abc import Sequence

import numpy as np

from streamwatch.stats.auuc import GainCurve, gain_curve, score_steps, why_no_curve
from streamwatch.stats.records.uplift import Choice, Cutoff, Gain, Normalisations
from streamwatch.stats.undefined import UndefinedError
from streamwatch.summary import Uplift
from streamwatch.summary.histogram import Floats

_POINTS = 200
_ROUNDING = 1e-12


def checked_curve(uplift: Uplift) -> GainCurve:
    if reason := why_no_curve(uplift):
        raise UndefinedError(reason)
    return gain_curve(uplift)


def thinned_curves(uplift: Uplift) -> Gain:
    rows, gain, _ = checked_curve(uplift)
    shown = np.arange(len(rows))
    if len(rows) > _POINTS:
        after = rows.searchsorted(np.linspace(0, rows[-1], _POINTS))
        # The start of a long step is a corner of the curve.
        corners = after[1:][np.diff(rows)[after[1:] - 1] > 2 * rows[-1] / _POINTS] - 1
        shown = np.union1d(after, corners)
    return Gain(
        rows=rows[shown].tolist(),
        share=(rows[shown] / rows[-1]).tolist(),
        gain=gain[shown].tolist(),
        qini=_radcliffe(uplift)[shown].tolist(),
    )


def normalisations(uplift: Uplift) -> Normalisations:
    rows, gain, _ = checked_curve(uplift)
    n, area, outcome = rows[-1], float(np.trapezoid(gain, rows)), uplift.outcome
    absent: dict[str, str] = {}

    def ratio(name: str, value: float, scale: float, otherwise: str) -> dict[str, float | None]:
        if scale > _ROUNDING * n * n * max(abs(outcome.low), abs(outcome.high)):
            return {name: value / scale}
        absent[name] = otherwise
        return {name: None}

    sums = score_steps(uplift)[1]
    binary = outcome.low >= 0 and outcome.high <= 1 and np.array_equal(sums.wy, sums.wwyy)
    best, best_qini, why = 0.0, 0.0, "the perfect curve is defined for unweighted 0/1 outcomes only"
    if binary and not uplift.weighted:
        best, best_qini = _perfect(sums.n.sum(axis=1), sums.wy.sum(axis=1))
        why = "the perfect curve is no higher than the random line"
    found = ratio("against_perfect", _over_random(rows, gain), best, why)
    found |= ratio("against_final_gain", area, n * abs(gain[-1]), "the final gain is 0")
    found |= ratio("qini_against_perfect", _over_random(rows, _radcliffe(uplift)), best_qini, why)
    return Normalisations(
        area=area,
        area_per_row=area / n,
        area_over_random=_over_random(rows, gain),
        auuc=area / n / n,
        absent=absent,
        **found,
    )


def cutoffs(uplift: Uplift, revenue: float, costs: Sequence[float] | None, budget: float | None) -> Cutoff:
    """Find the cut-off with the highest profit at each cost; of equal ones, the cheapest.

    Without costs, takes some around that at which treating everyone breaks even.
    """
    rows, gain, scores = checked_curve(uplift)
    if costs is None:
        even = revenue * max(gain[-1], gain.max() / 2, 0.0) / rows[-1]
        costs = [float(f"{even * factor:.2g}") for factor in (0, 0.5, 1, 1.5, 2)]
    choices = []
    for cost in sorted(set(costs)):
        spent = rows * cost
        profit = gain * revenue - spent
        if budget is not None:
            profit[spent > budget * (1 + _ROUNDING)] = -np.inf
        best = int((profit >= profit.max() * (1 - _ROUNDING)).argmax())
        choices.append(
            Choice(
                cost=cost,
                rows=int(rows[best]),
                share=rows[best] / rows[-1],
                min_score=scores[best - 1] if best else None,
                profit=profit[best],
            )
        )
    return Cutoff(revenue=revenue, budget=budget, choices=choices)


def _over_random(rows: Floats, gain: Floats) -> float:
    return float(np.trapezoid(gain, rows) - rows[-1] * gain[-1] / 2)


def _mean_gaps(outcomes: Floats, weights: Floats) -> Floats:
    """Compute the treated mean less the control mean up to each step of [arm, step], from the origin.

    As in scikit-uplift, the mean of a missing arm is 0.
    """
    total = weights.cumsum(axis=1)
    control, treated = outcomes.cumsum(axis=1) / np.where(total > 0, total, 1.0)
    return np.append(0.0, treated - control)


def _radcliffe(uplift: Uplift) -> Floats:
    sums = score_steps(uplift)[1]
    curve: Floats = _mean_gaps(sums.wy, sums.w) * np.append(0.0, sums.n[1].cumsum())
    return curve


def _perfect(sizes: Floats, responders: Floats) -> tuple[float, float]:
    """Compute the areas over random of scikit-uplift's perfect uplift curve and perfect Qini curve."""
    (control_1, treated_1), (control_0, treated_0) = responders, sizes - responders
    # Steps of (control events, treated events, control responders, treated responders)
    helped, unharmed = (0, treated_1, 0, treated_1), (control_0, 0, 0, 0)
    unhelped, harmed = (0, treated_0, 0, 0), (control_1, 0, control_1, 0)
    last = (harmed, unhelped) if control_1 > treated_0 else (unhelped, harmed)
    areas = []
    for order, arms in (
        ([helped, unharmed, *last], slice(0, 2)),
        ([helped, (control_0, treated_0, 0, 0), harmed], slice(1, 2)),
    ):
        steps = np.array(order, np.float64).T
        rows, counted = (np.append(0.0, steps[which].sum(axis=0).cumsum()) for which in (slice(0, 2), arms))
        areas.append(_over_random(rows, _mean_gaps(steps[2:], steps[:2]) * counted))
    return areas[0], areas[1]

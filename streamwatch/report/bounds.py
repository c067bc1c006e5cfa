"""Tells the ends of intervals that the data give from those that only the range of the scores gives."""

from streamwatch.results import Estimate, Figures
from streamwatch.watched import QUANTILES, Statistic


def within(estimate: Estimate, least: float, most: float) -> Estimate:
    """Open each side of an interval that reaches the end of what is possible, since it rules nothing out.

    An interval that is a single point stays, as on 0/1 scores of which B wins many.
    """
    low, high = estimate.low, estimate.high
    if low == high:
        return estimate
    if low is not None and low <= least:
        estimate = estimate.model_copy(update={"low": None})
    if high is not None and most <= high:
        estimate = estimate.model_copy(update={"high": None})
    return estimate


def as_bounded(tail: Estimate, figures: Figures) -> Estimate:
    """Return a UE or floor with only the ends that its pairs bound."""
    low, high = figures.observed_range or (0, 0)
    return within(tail, low - high, high - low)


def shown(name: Statistic, figures: Figures) -> Estimate | None:
    """Return a statistic as pages show it."""
    estimate: Estimate | None = getattr(figures, name)
    return as_bounded(estimate, figures) if estimate and name in QUANTILES else estimate

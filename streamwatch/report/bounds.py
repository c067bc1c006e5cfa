"""Tells the ends of intervals that the data give from those that only the range of the scores gives."""

from streamwatch.results import Estimate, Figures


def within(estimate: Estimate, least: float, most: float) -> Estimate:
    """Open each side of an interval that reaches the end of what is possible, since it rules nothing out."""
    value, low, high = estimate.value, estimate.low, estimate.high
    return Estimate(
        value=value,
        low=None if low is not None and low <= least < value else low,
        high=None if high is not None and value < most <= high else high,
    )


def as_bounded(tail: Estimate, figures: Figures) -> Estimate:
    """Return a UE or floor with only the ends that its pairs bound."""
    low, high = figures.observed_range or (0, 0)
    return within(tail, low - high, high - low)

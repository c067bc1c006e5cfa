"""Words and numbers for the reasons and alerts that people read."""

from typing import NamedTuple

from streamwatch.results import Estimate, Reference, Statistic

NAMES: dict[Statistic, str] = {
    "ue": "the UE",
    "floor": "the floor",
    "mean": "the mean lift",
    "auuc": "AUUC",
    "qini": "Qini",
}


class Notice(NamedTuple):
    """What an alert says, under the names of its fields."""

    summary: str
    description: str = ""
    statistic: Statistic | None = None
    baseline: Reference | None = None
    current: Estimate | None = None
    n: int | None = None


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value + 0.0:.3g}"


def with_interval(estimate: Estimate) -> str:
    if estimate.low is None or estimate.high is None:
        return number(estimate.value)
    return f"{number(estimate.value)} ({number(estimate.low)} to {number(estimate.high)})"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]

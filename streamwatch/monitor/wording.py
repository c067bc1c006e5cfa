"""Words and numbers for the reasons and alerts that people read."""

from typing import Any, NamedTuple

from streamwatch.results import Estimate, Reference, Statistic
from streamwatch.series import SeriesKey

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

    def about(self, key: SeriesKey) -> dict[str, Any]:
        """The description names the series, since a pager may show nothing else."""
        return {**self._asdict(), "description": f"{naming(key)} {self.description}".rstrip()}


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value + 0.0:.3g}"


def with_interval(estimate: Estimate, confidence: float) -> str:
    if estimate.low is None or estimate.high is None:
        return number(estimate.value)
    ends = f"{number(estimate.low)} to {number(estimate.high)}"
    return f"{number(estimate.value)} ({confidence * 100:g}% interval: {ends})"


def naming(key: SeriesKey) -> str:
    version = f", version {key.version}" if key.version else ""
    return f"Experiment {key.experiment}, metric {key.metric}{version}."


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]

"""Tracks the UE over time since launch, and fits its decay where it falls."""

import math
from collections.abc import Sequence

import numpy as np

from streamwatch.results import Estimate
from streamwatch.settings.experiment import Rules
from streamwatch.stats.figures import figures
from streamwatch.stats.records.pairs import Temporal, TimePoint
from streamwatch.stats.slices import TimeSlice
from streamwatch.stats.undefined import UndefinedError
from streamwatch.stats.variance import critical
from streamwatch.summary.histogram import Floats
from streamwatch.times import DAY, HOUR, MINUTE, SECOND, to_datetime

_IN_TAIL = 4  # pairs that a slice needs beyond its UE
_FOR_TREND = 5  # slices


class _Trend:
    """A trend is a least-squares fit of the UE against time, which runs from 0 to 1."""

    def __init__(self, points: Sequence[TimePoint], confidence: float) -> None:
        self.seconds = points[-1].elapsed
        self.time = np.array([point.elapsed for point in points]) / self.seconds
        ue, low, high = np.array([(p.ue.value, p.ue.low, p.ue.high) for p in points], np.float64).T
        self.ue = ue
        self.errors = np.nan_to_num(high - low) / (2 * critical(confidence, math.inf))
        # Weights from the errors themselves would favour the slices that happen to be low.
        self.weights = np.sqrt([point.n for point in points])
        self.reach = critical(confidence, len(points) - 2)

    def falls(self) -> bool:
        columns = np.column_stack([np.ones_like(self.time), self.time])
        line = np.linalg.lstsq(columns * self.weights[:, None], self.ue * self.weights)[0]
        error = math.sqrt(self.covariance(columns, columns @ line)[1, 1])
        return bool(self.ue[-1] < self.ue[0] and line[1] + self.reach * error < -1e-9 * np.abs(self.ue).max())

    def exponential(self) -> tuple[float, float, Floats] | None:
        """Fit UE = exp(c - rate * time). Return c, rate and their covariance, or None if it does not fit."""
        from scipy.optimize import least_squares

        if (self.ue[: _FOR_TREND - 1] <= 0).any():
            return None
        scale = self.weights / (self.weights.mean() * self.ue.max())
        c, rate = least_squares(
            lambda at: scale * (np.exp(at[0] - at[1] * self.time) - self.ue), [math.log(self.ue[0]), 1.0]
        ).x
        fitted = np.exp(c - rate * self.time)
        misfit, noise, total = (
            float(np.square(scale * each).sum())
            for each in (self.ue - fitted, self.errors, self.ue - np.average(self.ue, weights=scale**2))
        )
        covariance = self.covariance(np.column_stack([fitted, -self.time * fitted]), fitted)
        # A step or a rebound leaves more than a tenth of the variation, beyond what noise leaves.
        fits = misfit < 0.1 * total + 1.5 * noise and rate > self.reach * math.sqrt(covariance[1, 1])
        return (c, rate, covariance) if fits else None

    def covariance(self, gradients: Floats, fitted: Floats) -> Floats:
        """Estimate a fit's covariance from the slices' own errors or from their residuals, whichever is larger.

        Slices that stray together, as in a slow cycle, are worth fewer.
        """
        effects = np.linalg.pinv(gradients * self.weights[:, None])
        residuals = self.weights * (self.ue - fitted)
        count, squares = len(residuals), float(residuals @ residuals)
        lagged = float(residuals[1:] @ residuals[:-1]) / squares if squares else 0.0
        lagged = min(max(lagged + (2 + 4 * lagged) / count, 0.0), 0.9)  # a fitted line hides that much of it
        sampling: Floats = (effects * (self.weights * self.errors) ** 2) @ effects.T
        scatter: Floats = effects @ effects.T * squares / (count - 2) * (1 + lagged) / (1 - lagged)
        return scatter if scatter[1, 1] > sampling[1, 1] else sampling


def over_time(slices: Sequence[TimeSlice], rules: Rules, threshold: float | None = None) -> Temporal:
    points = _points(slices, rules)
    first, last = points[0], points[-1]
    course = (
        f"From the first time slice to the last, "
        f"the UE went from {first.ue.value:.3g} to {last.ue.value:.3g}, "
        f"the floor from {first.floor.value:.3g} to {last.floor.value:.3g} "
        f"and the mean lift from {first.mean.value:.3g} to {last.mean.value:.3g}."
    )
    lowest = min(points, key=lambda point: point.ue.value)
    if (top := lowest.ue.high) is not None and all(top < (end.ue.low or top) for end in (first, last)):
        course += f" In between, the UE was as low as {lowest.ue.value:.3g}."
    trend = _Trend(points, rules.confidence) if len(points) >= _FOR_TREND else None
    declining = bool(trend and trend.falls())
    half_life = crossing = None
    if not trend:
        verdict = f"A trend takes {_FOR_TREND} slices to judge, and there are {len(points)}."
    elif not declining:
        verdict = "No steady decline of the UE stands out from its variation between slices."
    elif not (fit := trend.exponential()):
        verdict = "The UE falls beyond chance, but no exponential decay describes it, so it has no half-life."
    else:
        c, rate, covariance = fit
        half_life = _time_to_fall(math.log(2), rate, covariance * [[0, 0], [0, 1]], trend)
        verdict = f"The UE falls beyond chance, with a half-life of {_spoken(half_life)}."
        if threshold and c > math.log(threshold):
            crossing = _time_to_fall(c - math.log(threshold), rate, covariance, trend)
            verdict += f" On that curve it is at {threshold:g} after {_spoken(crossing)} from the start."
        elif threshold:
            verdict += f" That curve is under {threshold:g} from the start."
    return Temporal(
        points=points,
        declining=declining,
        half_life=half_life,
        threshold=threshold,
        time_to_threshold=crossing,
        reading=f"{course} {verdict}",
    )


def _points(slices: Sequence[TimeSlice], rules: Rules) -> list[TimePoint]:
    fewest = math.ceil(_IN_TAIL / rules.alpha)
    points: list[TimePoint] = []
    for start, centre, summary in slices:
        if not summary.pairs or summary.counted or summary.pairs.n < fewest:
            continue
        found = figures(summary, rules)
        if found.ue and found.floor and found.mean:
            if not points:
                origin, initial = start, found.ue.value
            points.append(
                TimePoint(
                    time=to_datetime(start),
                    elapsed=(centre - origin) / SECOND,
                    n=summary.pairs.n,
                    ue=found.ue,
                    floor=found.floor,
                    mean=found.mean,
                    retained=found.ue.value / initial if initial > 0 else None,
                )
            )
    if len(points) < 2:
        raise UndefinedError(f"fewer than two time slices have the {fewest} pairs that a UE needs")
    return points


def _time_to_fall(drop: float, rate: float, covariance: Floats, trend: _Trend) -> Estimate:
    """Estimate drop / rate in seconds, with Fieller's interval: the times at which the fit's band has that value."""
    (of_drop, both), (_, of_rate) = covariance * trend.reach**2
    square, middle = rate * rate - of_rate, drop * rate - both
    spread = math.sqrt(max(middle * middle - square * (drop * drop - of_drop), 0.0))
    low, high = (max((middle + side * spread) / square, 0.0) * trend.seconds for side in (-1, 1))
    return Estimate(value=drop / rate * trend.seconds, low=low, high=high)


def _spoken(seconds: Estimate) -> str:
    units = {"days": DAY, "hours": HOUR, "minutes": MINUTE}
    name = next((name for name, unit in units.items() if seconds.value * SECOND >= 2 * unit), "seconds")
    value, low, high = (
        f"{(each or 0) * SECOND / units.get(name, SECOND):,.1f}"
        for each in (seconds.value, seconds.low, seconds.high)
    )
    return f"{value} {name} ({low} to {high})"

"""The envelope curve is a high quantile of B's score, and the matching low one, along A's score."""

import math

import numpy as np
import polars as pl

from streamwatch.events.batch import SEGMENT
from streamwatch.results import Estimate
from streamwatch.settings.envelope import EnvelopeSettings
from streamwatch.settings.experiment import Rules
from streamwatch.stats.makeup import Field, Makeup
from streamwatch.stats.quantiles import quantile_interval, rank_of
from streamwatch.stats.readings import CurveEvidence, readings
from streamwatch.stats.records.pairs import Envelope, EnvelopePoint, Scatter, SegmentCurve, SegmentCurves
from streamwatch.stats.rows import summarised, unit_buckets
from streamwatch.stats.undefined import UndefinedError
from streamwatch.summary.histogram import Floats, Integers

FEWEST_PAIRS = 50
_NEAREST = 5
_AT_AN_END = 10  # pairs, at least
_POINTS = 61
_SCATTER = 2000
_DRAWS = 21
_SEGMENT_CURVES = 8


class _Windows:
    """Windows are the ranges of A's score in which the curve's points are estimated."""

    def __init__(self, a: Floats, bounds: tuple[float, float], options: EnvelopeSettings) -> None:
        low, high = bounds
        self._edges = None
        if options.bins:
            width = options.bins * (high - low)
            edges = np.append(low + width * np.arange(math.ceil(1 / options.bins - 1e-9)), high)
            self.x, self.half_width = (edges[:-1] + edges[1:]) / 2, width / 2
            self._edges = np.append(edges[:-1] - width * 1e-9, np.inf)  # U is in the last bin
        else:
            distinct = a[np.append(True, a[1:] != a[:-1])]
            self.x = distinct if len(distinct) <= _POINTS else np.linspace(a[0], a[-1], _POINTS)
            self.half_width = options.bandwidth or (high - low) * math.sqrt(math.log(len(a)) / len(a))
            self._reach = options.bandwidth or np.minimum(self.half_width, _even_reach(a, self.x))

    def own(self, a: Floats) -> list[slice]:
        """Find the rows of each window, given A's scores in ascending order."""
        if self._edges is None:
            reach = self._reach * (1 + 1e-9)
            starts, stops = a.searchsorted(self.x - reach), a.searchsorted(self.x + reach, "right")
        else:
            starts, stops = a.searchsorted(self._edges[:-1]), a.searchsorted(self._edges[1:])
        return [slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True)]

    def filled(self, a: Floats) -> list[slice]:
        """Find the rows of each window. A thin one takes its nearest pairs, and any that tie with those."""
        windows = self.own(a)
        for index, (x, rows) in enumerate(zip(self.x, windows, strict=True)):
            if rows.stop - rows.start < _NEAREST:
                near = a[max(rows.start - _NEAREST, 0) : rows.stop + _NEAREST]
                near = near[np.abs(near - x) <= np.sort(np.abs(near - x))[_NEAREST - 1]]
                windows[index] = slice(int(a.searchsorted(near[0])), int(a.searchsorted(near[-1], "right")))
        return windows


def _even_reach(a: Floats, points: Floats) -> Floats:
    """Measure how far each point's window can reach to both sides, or else has to for enough pairs.

    A window that ran over an end of A's scores would have all its pairs on one side, and show their B scores.
    """
    enough = max(_AT_AN_END, math.isqrt(len(a)))
    needed = [
        np.sort(np.abs(a[max(at - enough, 0) : at + enough] - x))[enough - 1]
        for x, at in zip(points, a.searchsorted(points), strict=True)
    ]
    reach: Floats = np.maximum(np.minimum(points - a[0], a[-1] - points), needed)
    return reach


def envelope_of(pairs: pl.DataFrame, rules: Rules, options: EnvelopeSettings, seed: int = 0) -> Envelope:
    """Estimate the curve from rows with `score_a`, `score_b` and perhaps `unit` and segments."""
    if pairs.height < FEWEST_PAIRS:
        raise UndefinedError(f"a curve needs {FEWEST_PAIRS} pairs, and there are {pairs.height}")
    context = sorted(name for name in pairs.columns if name == "unit" or name.startswith(SEGMENT))
    pairs = pairs.select("score_a", "score_b", *context).sort("score_a", "score_b", *{"unit"} & set(context))
    a, b, buckets = pairs["score_a"].to_numpy(), pairs["score_b"].to_numpy(), unit_buckets(pairs)
    if a[0] == a[-1]:
        raise UndefinedError("A has the same score in every pair")
    ends = (a[0], a[-1], b.min(), b.max(), *(rules.bounds or ()))
    bounds = float(min(ends)), float(max(ends))
    windows = _Windows(a, bounds, options)
    level, joint = options.envelope_quantile, 1 - (1 - rules.confidence) / len(windows.x)
    wanted = [(side, confidence) for confidence in (rules.confidence, joint) for side in (level, 1 - level)]
    if error := options.score_a_error:
        rng, draws = np.random.default_rng(seed), []
        for _ in range(_DRAWS):
            drawn = rng.uniform(np.maximum(a - error, bounds[0]), np.minimum(a + error, bounds[1]))
            order = drawn.argsort()
            units = None if buckets is None else buckets[order]
            draws.append(_bands(b[order], units, windows.filled(drawn[order]), wanted, bounds))
        bands = np.median(draws, axis=0)
    else:
        bands = _bands(b, buckets, windows.filled(a), wanted, bounds)

    makeup, filled = Makeup(pairs), windows.filled(a)
    sizes = np.array([rows.stop - rows.start for rows in windows.own(a)])
    points = [
        EnvelopePoint(
            x=x, n=n, upper=_band(upper), lower=_band(lower), thin=n < _NEAREST, makeup=makeup.main(rows)
        )
        for x, n, upper, lower, rows in zip(windows.x, sizes.tolist(), *bands[:2], filled, strict=True)
    ]
    # A drawn score can be `error` from the given one, which is as far again from the true one.
    reach = np.array([(a[rows.start] - 2 * error, a[rows.stop - 1] + 2 * error) for rows in filled])
    evidence = CurveEvidence(
        windows.x, sizes >= _NEAREST, filled, reach[:, 0], reach[:, 1], bands[2], bands[3]
    )
    shown = ((np.arange(min(len(a), _SCATTER)) + 0.5) * max(len(a) / _SCATTER, 1)).astype(int)
    return Envelope(
        n=len(a),
        quantile=level,
        method="bins" if options.bins else "window",
        half_width=windows.half_width,
        bounds=bounds,
        points=points,
        readings=readings(evidence, makeup, level, rules),
        scatter=Scatter(score_a=a[shown].tolist(), score_b=b[shown].tolist()),
        by_segment=[
            _by_segment(field, a, b, windows, level) for field in makeup.fields if options.segment_curves
        ],
    )


def _bands(
    b: Floats,
    buckets: Integers | None,
    windows: list[slice],
    wanted: list[tuple[float, float]],
    bounds: tuple[float, float],
) -> Floats:
    """Estimate quantiles as [entry of `wanted`, window, (value, low, high)]. An open side is at its bound."""
    bands = np.empty((len(wanted), len(windows), 3))
    for point, rows in enumerate(windows):
        scores = summarised(b[rows], None if buckets is None else buckets[rows])
        for index, (level, confidence) in enumerate(wanted):
            found = quantile_interval(scores, level, confidence, span=0.0)
            assert found  # scores are finite
            low, high = found.low, found.high
            bands[index, point] = (
                found.value,
                bounds[0] if low is None else low,
                bounds[1] if high is None else high,
            )
    return bands


def _band(band: Floats) -> Estimate:
    return Estimate(value=band[0], low=band[1], high=band[2])


def _by_segment(field: Field, a: Floats, b: Floats, windows: _Windows, level: float) -> SegmentCurves:
    def upper(scores: Floats) -> float | None:
        return float(np.sort(scores)[rank_of(len(scores), level) - 1]) if len(scores) >= _NEAREST else None

    curves = []
    for code, value in enumerate(field.values[:_SEGMENT_CURVES]):
        scores = b[members := field.codes == code]
        values = [upper(scores[rows]) for rows in windows.own(a[members])]
        curves.append(SegmentCurve(value=value, n=len(scores), upper=values))
    across = [
        [value for value in point if value is not None]
        for point in zip(*(curve.upper for curve in curves), strict=True)
    ]
    return SegmentCurves(
        field=field.name,
        curves=curves,
        mean=[float(np.mean(values)) if values else None for values in across],
        spread=[float(np.std(values, ddof=1)) if len(values) > 1 else None for values in across],
    )

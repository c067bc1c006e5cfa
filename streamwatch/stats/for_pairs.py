"""The statistics of paired scores and counts, from arrays or a data frame.

Keywords are the rules of a series, such as `alpha`, `confidence`, `higher_is_better` and `bounds`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from streamwatch.errors import InputError
from streamwatch.events.batch import SEGMENT, Events
from streamwatch.events.timestamps import milliseconds
from streamwatch.results import Figures
from streamwatch.settings.envelope import EnvelopeSettings
from streamwatch.settings.experiment import Rules
from streamwatch.settings.faults import validated
from streamwatch.settings.mapping import Mapping as FieldMapping
from streamwatch.sources.files.dates import respelt
from streamwatch.stats import counts
from streamwatch.stats.columns import Column, checked, is_frame, names_of, series_of, side_by_side
from streamwatch.stats.envelope import envelope_of
from streamwatch.stats.figures import figures
from streamwatch.stats.joint import joint_bounds
from streamwatch.stats.records.pairs import Bootstrap, Envelope, Joint, Tails, Temporal
from streamwatch.stats.resampling import resampled_tails
from streamwatch.stats.slices import slice_rows
from streamwatch.stats.tails import at_other_alphas
from streamwatch.stats.temporal import over_time
from streamwatch.summary import Summary, summarize
from streamwatch.summary.counts import COLUMNS
from streamwatch.times import parse_duration


def pair_figures(score_a: Column, score_b: Column = None, *, unit: Column = None, **rules: Any) -> Figures:
    """Estimate the UE and floor (sample quantiles of B - A) and the mean lift, with confidence intervals.

    >>> found = pair_figures([0] * 100, range(1, 101))
    >>> found.floor.value, found.mean.value, found.ue.value
    (5.0, 50.5, 95.0)
    """
    return figures(*_summary(score_a, score_b, unit, rules))


def bootstrap(
    score_a: Column,
    score_b: Column = None,
    *,
    unit: Column = None,
    values: int = 0,
    seed: int = 0,
    **rules: Any,
) -> Bootstrap:
    """Compute the exact percentile bootstrap of the UE and floor, and list `values` draws from each.

    >>> ue = bootstrap([0] * 100, range(1, 101)).ue
    >>> ue.low, ue.median, ue.high
    (89.0, 95.0, 98.0)
    """
    if min(values, seed) < 0:
        raise InputError("values and seed cannot be negative")
    summary, chosen = _summary(score_a, score_b, unit, rules)
    differences = summary.differences(chosen.higher_is_better)
    assert differences  # there is a row
    return resampled_tails(differences, chosen.alpha, chosen.confidence, values, seed)


def sensitivity(score_a: Column, score_b: Column = None, *, unit: Column = None, **rules: Any) -> list[Tails]:
    """Estimate the UE and floor at alpha 0.01, 0.05, 0.10 and 0.20: a sensitivity analysis.

    >>> [tails.ue.value for tails in sensitivity([0] * 100, range(1, 101))]
    [99.0, 95.0, 90.0, 80.0]
    """
    return at_other_alphas(*_summary(score_a, score_b, unit, rules))


def envelope_curve(
    score_a: Column,
    score_b: Column = None,
    *,
    unit: Column = None,
    segments: Mapping[str, Column] | Sequence[str] = (),
    seed: int = 0,
    **options: Any,
) -> Envelope:
    """Estimate a high and a low quantile of B's score given A's, by local quantile regression.

    `segments` are labels by field, or names of the frame's columns. Keywords also take `EnvelopeSettings`.

    >>> curve = envelope_curve(range(1000), [score + 500 for score in range(1000)])
    >>> all(point.lower.value > point.x for point in curve.points)
    True
    """
    drawing = {name: options.pop(name) for name in EnvelopeSettings.model_fields if name in options}
    rules = validated(Rules, options)
    segments = [segments] if isinstance(segments, str) else segments
    labels = segments if isinstance(segments, Mapping) else dict.fromkeys(segments)
    rows = _pairs(score_a, score_b, rules, {"unit": unit} | {SEGMENT + k: v for k, v in labels.items()})
    return envelope_of(rows, rules, validated(EnvelopeSettings, drawing), seed)


def temporal_envelope(
    score_a: Column,
    score_b: Column = None,
    timestamp: Column = None,
    *,
    unit: Column = None,
    slice_every: str | None = None,
    threshold: float | None = None,
    **rules: Any,
) -> Temporal:
    """Track the UE and floor over slices of time, and fit an exponential decay where the UE declines.

    >>> days = ["2026-01-01"] * 100 + ["2026-01-02"] * 100
    >>> trend = temporal_envelope([0] * 200, [8] * 100 + [4] * 100, days, slice_every="1d")
    >>> [point.ue.value for point in trend.points]
    [8.0, 4.0]
    """
    chosen = validated(Rules, rules)
    rows = _pairs(score_a, score_b, chosen, {"unit": unit})
    if timestamp is None:
        if not (is_frame(score_a) and "timestamp" in names_of(score_a)):
            raise InputError("timestamp is missing")
        timestamp = score_a["timestamp"]
    times = milliseconds(respelt("frame", series_of("timestamp", timestamp)), FieldMapping()).alias("time")
    if times.has_nulls():
        raise InputError(f"timestamp: row {times.is_null().arg_max()} is no date and no epoch time")
    try:
        every = parse_duration(str(slice_every)) if slice_every else None
    except ValueError as error:
        raise InputError(f"slice_every: {error}") from None
    if every == 0 or (threshold is not None and not threshold > 0):
        raise InputError("slice_every and threshold have to be above 0")
    return over_time(slice_rows(side_by_side([*rows, times]), "pairs", every), chosen, threshold)


def joint_envelope(differences: Mapping[str, Column] | Any, alpha: float = 0.05) -> Joint:
    """Find simultaneous quantile bounds from a column of differences per metric, where positive favours B.

    >>> joint = joint_envelope({"quality": range(1, 101), "speed": range(100, 0, -1)}, alpha=0.1)
    >>> joint.bounds[0].marginal_ue, joint.bounds[0].ue
    (90.0, 95.0)
    """
    if not is_frame(differences) or not (names := names_of(differences)):
        raise InputError("expected a data frame or a dict, with a column of differences per metric")
    rows = checked({f"differences in {name}": differences[name] for name in names})
    columns = {str(name): column.to_numpy() for name, column in zip(names, rows, strict=True)}
    return joint_bounds(columns, validated(Rules, {"alpha": alpha}).alpha)


def beta_binomial(
    clicks_a: Column,
    impressions_a: Column = None,
    clicks_b: Column = None,
    impressions_b: Column = None,
    alpha: float = 0.05,
    prior: tuple[float, float] | None = None,
) -> counts.BetaBinomial:
    """Estimate the UE and floor of B's click rate minus A's by a beta-binomial model, from one row per unit.

    The prior is fitted by empirical Bayes unless it is given.

    >>> round(beta_binomial([0], [10], [1], [10], prior=(1, 1)).ue, 3)
    0.305
    """
    rules = validated(Rules, {"alpha": alpha, "prior": prior})
    rows = checked(dict(zip(COLUMNS, (clicks_a, impressions_a, clicks_b, impressions_b), strict=True)))
    for arm in "ab":
        if (over := rows[f"clicks_{arm}"] > rows[f"impressions_{arm}"]).any():
            raise InputError(f"clicks_{arm}: row {over.arg_max()} has more clicks than impressions")
    first, second, third, fourth = (column.to_numpy() for column in rows)
    return counts.beta_binomial(first, second, third, fourth, rules.alpha, rules.prior)


def _pairs(score_a: Column, score_b: Column, rules: Rules, context: Mapping[str, Column]) -> pl.DataFrame:
    rows = checked({"score_a": score_a, "score_b": score_b}, context)
    for name in ("score_a", "score_b"):
        if rules.bounds and (outside := ~rows[name].is_between(*rules.bounds)).any():
            raise InputError(f"{name}: row {outside.arg_max()} is outside the bounds {list(rules.bounds)}")
    return rows


def _summary(
    score_a: Column, score_b: Column, unit: Column, given: Mapping[str, Any]
) -> tuple[Summary, Rules]:
    rules = validated(Rules, given)
    rows = _pairs(score_a, score_b, rules, {"unit": unit})
    return summarize(Events(pairs=rows), exact=True, reservoir=0), rules

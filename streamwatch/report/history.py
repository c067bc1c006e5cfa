"""A series' evaluations as plots, each with its baseline, its normal range and its incidents."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from streamwatch.report.blocks import Plot
from streamwatch.report.bounds import shown
from streamwatch.report.drawing import (
    axis,
    banded,
    colour,
    figure,
    fitted,
    guide,
    instant,
    off_scale,
    time_axis,
)
from streamwatch.results import Baseline, Estimate, Evaluation, Incident, Range, Reference
from streamwatch.times import Millis
from streamwatch.watched import STATISTICS, Statistic
from streamwatch.wording import number, signed


def history_plots(
    evaluations: Sequence[Evaluation], incidents: Sequence[Incident], every: Millis, baseline: Baseline | None
) -> Iterator[Plot]:
    """Yield a plot for each statistic that the series has had."""
    times, points = _with_gaps(evaluations, timedelta(milliseconds=every))
    counts = [point.n if point else 0 for point in points]
    is_wild = any(one.wild_value is not None for one in evaluations)
    for name, statistic in STATISTICS.items():
        estimates = [shown(name, point) if point else None for point in points]
        if not any(estimates):
            continue
        references = [point.baseline.references.get(name) if point else None for point in points]
        normal = [_band(point.normal.get(name)) if point else None for point in points]
        traces = [
            *_normal(times, normal),
            *banded(statistic.label, times, estimates, statistic.stroke[0], "solid", hoverinfo="x+text"),
            *_limits(times, references),
        ]
        shapes = list(_shading(name, incidents, evaluations[0].time, evaluations[-1].time))
        levels = [level for one in references if one for level in (one.value, one.value - one.margin)]
        y = axis(**fitted([estimates, normal], counts, has_wild_value=is_wild, levels=levels))
        plot = figure(traces, time_axis(), y, shapes=shapes, hovermode="x unified", showlegend=False)
        plot["layout"]["margin"]["t"] = 8
        now = baseline.references.get(name) if baseline else None
        caption = f"Baseline {signed(now.value)}, margin {number(now.margin)}." if now else "No baseline."
        yield Plot(statistic.label, plot, caption + off_scale(plot))


def _with_gaps(
    evaluations: Sequence[Evaluation], every: timedelta
) -> tuple[list[str], list[Evaluation | None]]:
    """No line is drawn across a silence."""
    times: list[datetime] = []
    points: list[Evaluation | None] = []
    for evaluation in evaluations:
        if times and evaluation.time - times[-1] > every:
            times.append(times[-1] + every)
            points.append(None)
        times.append(evaluation.time)
        points.append(evaluation)
    return list(map(instant, times)), points


def _band(normal: Range | None) -> Estimate | None:
    return Estimate(value=normal.low, low=normal.low, high=normal.high) if normal else None


def _normal(times: list[str], ranges: list[Estimate | None]) -> list[dict[str, Any]]:
    if not any(ranges):
        return []
    texts = [one and f"Normal: {signed(one.low)} to {signed(one.high)}" for one in ranges]
    band, edge = banded("Normal range", times, ranges, "muted", "solid", hoverinfo="text", text=texts)
    return [
        band | {"fillcolor": colour("bars"), "opacity": 0.22},
        edge | {"mode": "lines", "line": {"width": 0}},
    ]


def _limits(times: list[str], references: list[Reference | None]) -> Iterator[dict[str, Any]]:
    if not any(references):
        return
    levels = {
        ("Baseline", "muted", "dash"): [one.value if one else None for one in references],
        ("Baseline less margin", "bad", "dot"): [
            one.value - one.margin if one else None for one in references
        ],
    }
    for (name, hue, dash), values in levels.items():
        # A baseline is mostly a straight line, of which the ends will do.
        last = len(values) - 1
        kept = [at for at in range(last + 1) if at in (0, last) or len(set(values[at - 1 : at + 2])) > 1]
        yield guide(name, [times[at] for at in kept], [values[at] for at in kept], hue, dash)


def _shading(
    name: Statistic, incidents: Sequence[Incident], first: datetime, last: datetime
) -> Iterator[dict[str, Any]]:
    for incident in incidents:
        start, end = incident.firing.time, incident.resolved.time if incident.resolved else last
        if incident.firing.statistic == name and start <= last and end >= first:
            yield {
                "type": "rect",
                "yref": "paper",
                "x0": instant(max(start, first)),
                "x1": instant(min(end, last)),
                "y0": 0,
                "y1": 1,
                "layer": "below",
                "fillcolor": colour("incident"),
                "line": {"color": colour("incident-edge"), "width": 1},
            }

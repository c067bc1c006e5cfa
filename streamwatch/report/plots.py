"""The plots of an analysis."""

from collections.abc import Sequence
from itertools import cycle, pairwise

from streamwatch.report.blocks import Figure, Plot
from streamwatch.report.bounds import within
from streamwatch.report.drawing import (
    axis,
    banded,
    colour,
    figure,
    fitted,
    guide,
    instant,
    line,
    off_scale,
    plain,
    time_axis,
)
from streamwatch.results import Estimate, Figures
from streamwatch.stats.records.pairs import Distribution, Envelope, EnvelopePoint, SegmentCurves, TimePoint
from streamwatch.stats.records.uplift import Deciles, Gain, UpliftSlice
from streamwatch.watched import STATISTICS, Statistic
from streamwatch.wording import count, number, percent, point, signed, with_interval

_SEGMENT_STROKES = [
    (hue, dash) for dash in ("solid", "dash", "dot") for hue in ("ue", "floor", "mean", "uplift")
]


def distribution(histogram: Distribution, figures: Figures, higher_is_better: bool) -> Figure:
    bins = list(pairwise(histogram.edges))
    bars = {
        "type": "bar",
        "x": [(low + high) / 2 for low, high in bins],
        "y": histogram.counts,
        "width": [0.92 * (high - low) for low, high in bins],
        "marker": {"color": colour("bars")},
        "hovertext": [
            f"{signed(low)} to {signed(high)}: {n:,}"
            for (low, high), n in zip(bins, histogram.counts, strict=True)
        ],
        "hoverinfo": "text",
        "showlegend": False,
    }
    top = 1.05 * max(histogram.counts, default=1)
    # The UE and floor of count events are of shrunk rates, and so not quantiles of this histogram.
    marked: list[Statistic] = ["mean"] if figures.method == "beta-binomial" else ["floor", "mean", "ue"]
    marks = [
        line(
            f"{STATISTICS[name].label} {point(estimate)}",
            [estimate.value] * 2,
            [0, top],
            *STATISTICS[name].stroke,
        )
        for name in marked
        if (estimate := getattr(figures, name))
    ]
    # A wild value can put the mean far from all other pairs.
    drawn = {} if figures.wild_value is None else {"range": [histogram.edges[0], histogram.edges[-1]]}
    difference = "B minus A" if higher_is_better else "A minus B"
    return figure(
        [bars, *marks],
        axis(f"{difference} (right of 0 favours B)", **drawn),
        axis("Pairs"),
        showlegend=True,
        hovermode="x",
    )


def envelope(curve: Envelope) -> Figure:
    x = [spot.x for spot in curve.points]
    pairs = {
        "type": "scatter",
        "mode": "markers",
        "name": "Pairs",
        "x": curve.scatter.score_a,
        "y": curve.scatter.score_b,
        "marker": {"color": colour("dots"), "size": 4 if curve.n > 300 else 7},
        "hoverinfo": "skip",
    }
    upper = [within(spot.upper, *curve.bounds) for spot in curve.points]
    lower = [within(spot.lower, *curve.bounds) for spot in curve.points]
    texts = list(map(_describe, curve.points, upper, lower))
    thin = [spot for spot in curve.points if spot.thin]
    borrowed = {
        "type": "scatter",
        "mode": "markers",
        "name": "Few pairs here",
        "x": [spot.x for spot in thin] * 2,
        "y": [spot.upper.value for spot in thin] + [spot.lower.value for spot in thin],
        "marker": {"symbol": "circle-open", "size": 7, "color": colour("muted")},
        "hoverinfo": "skip",
    }
    traces = [
        *([pairs] if curve.scatter.score_a else []),
        guide("y = x", curve.bounds, curve.bounds, "text", "dash"),
        *banded("Upper curve", x, upper, "ue", "solid", text=texts),
        *banded("Lower curve", x, lower, "floor", "dot", text=texts),
        *([borrowed] if thin else []),
    ]
    return figure(traces, axis("A's score"), axis("B's score"), hoverdistance=60)


def _describe(spot: EnvelopePoint, upper: Estimate, lower: Estimate) -> str:
    return "<br>".join(
        [
            f"A near {number(spot.x)}: {count(spot.n, 'pair')}{', so neighbours are borrowed' * spot.thin}",
            f"Upper curve: {with_interval(upper, '')}",
            f"Lower curve: {with_interval(lower, '')}",
            *(
                f"{plain(one.field)} = {plain(one.value)}: {percent(one.share)} ({percent(one.overall)} overall)"
                for one in spot.makeup
            ),
        ]
    )


def segment_curves(curve: Envelope, segments: SegmentCurves) -> Figure:
    x = [spot.x for spot in curve.points]
    traces = [
        line(
            plain(one.value),
            x,
            one.upper,
            *stroke,
            text=[f"{plain(one.value)}: {number(y)}" for y in one.upper],
        )
        for one, stroke in zip(segments.curves, cycle(_SEGMENT_STROKES), strict=False)
    ]
    spread = [
        f"Mean {number(mean)}, standard deviation {number(spread)}"
        for mean, spread in zip(segments.mean, segments.spread, strict=True)
    ]
    average = guide("Their mean", x, segments.mean, "text", "dashdot", text=spread)
    return figure(
        [*traces, average], axis("A's score"), axis("Upper curve of B's score"), hovermode="x unified"
    )


def gain(curve: Gain) -> Figure:
    text = [
        f"Top {percent(share)} ({rows:,.0f} people): {signed(gained)}"
        for share, rows, gained in zip(curve.share, curve.rows, curve.gain, strict=True)
    ]
    traces = [
        line("By uplift score", curve.share, curve.gain, "uplift", "solid", text=text),
        guide("At random", [0, 1], [0, curve.gain[-1]], "text", "dash"),
    ]
    return figure(
        traces, axis("Share of people treated", tickformat=".0%"), axis("Extra outcomes"), hovermode="x"
    )


def deciles(found: Deciles, average: Estimate | None) -> Figure:
    known = [(decile, decile.uplift) for decile in found.bins if decile.uplift]
    bars = {
        "type": "bar",
        "name": "Uplift",
        "x": [decile.number for decile, _ in known],
        "y": [uplift.value for _, uplift in known],
        "marker": {"color": colour("uplift-band"), "line": {"color": colour("uplift"), "width": 1}},
        "error_y": {
            "array": [None if uplift.high is None else uplift.high - uplift.value for _, uplift in known],
            "arrayminus": [None if uplift.low is None else uplift.value - uplift.low for _, uplift in known],
            "color": colour("uplift"),
            "thickness": 1.5,
        },
        "hovertext": [f"{with_interval(uplift)}<br>{decile.n:,} people" for decile, uplift in known],
        "hoverinfo": "text",
    }
    ends = [found.bins[0].number - 0.5, found.bins[-1].number + 0.5]
    guides = [guide("Average effect", ends, [average.value] * 2, "text", "dash")] if average else []
    return figure(
        [bars, *guides], axis("Decile (1 has the highest scores)", dtick=1), axis("Uplift per person")
    )


def slices(
    name: str, points: Sequence[TimePoint | UpliftSlice], statistics: Sequence[Statistic], whole: Figures
) -> Plot:
    x = [instant(spot.time) for spot in points]
    curves = {STATISTICS[one]: [getattr(spot, one) for spot in points] for one in statistics}
    traces = [
        trace
        for statistic, estimates in curves.items()
        for trace in banded(statistic.label, x, estimates, *statistic.stroke, hoverinfo="x+text")
    ]
    y = fitted(curves.values(), [spot.n for spot in points], has_wild_value=whole.wild_value is not None)
    plot = figure(traces, time_axis(), axis(**y), hovermode="x unified")
    caption = "Each slice of time by itself, drawn at its start (UTC), with intervals."
    return Plot(name, plot, caption + off_scale(plot))

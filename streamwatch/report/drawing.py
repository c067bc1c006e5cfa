"""The parts of every plot, as the plain dictionaries that plotly.js reads. Colours name CSS variables."""

import html
import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from statistics import median_low
from typing import Any, TypeAlias

from streamwatch.escapes import visible
from streamwatch.report.blocks import Figure
from streamwatch.results import Estimate
from streamwatch.wording import with_interval

Trace: TypeAlias = dict[str, Any]

_BLOWN_UP = 4  # times the median width of an interval


def colour(name: str) -> str:
    return f"var(--{name})"


def plain(text: str) -> str:
    """Users' text for Plotly, which reads links and other tags in any label."""
    return html.escape(visible(text), quote=False)


def instant(time: datetime) -> str:
    """Plotly knows no zones, so all its times are UTC."""
    return time.strftime("%Y-%m-%d %H:%M:%S")


def axis(title: str = "", **more: Any) -> dict[str, Any]:
    return {
        "title": {"text": title, "standoff": 8} if title else {},
        "ticklabelstandoff": 4,
        "tickangle": 0,  # Labels that turn change the margin, which turns them back, without end.
        "gridcolor": colour("grid"),
        "zerolinecolor": colour("line"),
        "exponentformat": "power",
        "minexponent": 6,
        **more,
    }


def fitted(
    curves: Iterable[Sequence[Estimate | None]],
    counts: Sequence[int],
    *,
    has_wild_value: bool,
    levels: Iterable[float] = (),
) -> dict[str, Any]:
    """Choose an axis' range that leaves out the intervals that few events or a wild value have blown up.

    `counts` are the events behind each point. The range takes in the `levels`, and some part of every interval.
    """
    few = math.inf if has_wild_value else median_low([n for n in counts if n] or [0]) / 2
    kept, blown_up = list(levels), []
    for curve in curves:
        points = [(n, one, _width(one)) for n, one in zip(counts, curve, strict=True) if one]
        usual = median_low([width for *_, width in points if width] or [math.inf])
        for n, one, width in points:
            if n < few and width > _BLOWN_UP * usual:
                blown_up.append(one)
            else:
                kept += _drawn(one)
    if not blown_up:
        return {}
    bottom = min(kept + [one.high for one in blown_up if one.high is not None])
    top = max(kept + [one.low for one in blown_up if one.low is not None])
    bottom, top = bottom - (top - bottom) / 10, top + (top - bottom) / 10
    return (
        {} if all(bottom <= y <= top for one in blown_up for y in _drawn(one)) else {"range": [bottom, top]}
    )


def _width(estimate: Estimate) -> float:
    return math.inf if estimate.low is None or estimate.high is None else estimate.high - estimate.low


def _drawn(estimate: Estimate) -> list[float]:
    return [y for y in (estimate.low, estimate.value, estimate.high) if y is not None]


def off_scale(plot: Figure) -> str:
    """Return the sentence for the caption of a plot whose axis `fitted` has cut, and else nothing."""
    return " The least certain points run off the scale." * ("range" in plot["layout"]["yaxis"])


def figure(traces: Sequence[Trace], x: dict[str, Any], y: dict[str, Any], **layout: Any) -> Figure:
    return {
        "data": list(traces),
        "layout": {
            # An axis widens only the margin that it stands in. At its ends it would move its own ticks, which
            # would change the margin again.
            "xaxis": {"automargin": "bottom", **x},
            "yaxis": {"automargin": "left", **y},
            "font": {"size": 12, "color": colour("muted")},
            "paper_bgcolor": colour("card"),
            "plot_bgcolor": colour("card"),
            "margin": {"l": 52, "r": 16, "t": 28, "b": 42},
            "legend": {
                "orientation": "h",
                "x": 0,
                "y": 1,
                "yanchor": "bottom",
                "traceorder": "normal",
                "uirevision": "kept",  # New data leave alone the lines that the reader has hidden.
            },
            "hoverlabel": {
                "bgcolor": colour("card"),
                "bordercolor": colour("line"),
                "font": {"color": colour("text")},
                "align": "left",
            },
            "modebar": {"color": colour("bars"), "activecolor": colour("text")},
            **layout,
        },
    }


def line(name: str, x: Sequence[Any], y: Sequence[float | None], hue: str, dash: str, **more: Any) -> Trace:
    return {
        "type": "scatter",
        "mode": "lines",
        "name": name,
        "x": list(x),
        "y": list(y),
        "line": {"color": colour(hue), "dash": dash, "width": 2},
        "hoverinfo": "text" if "text" in more else "skip",
        **more,
    }


def guide(name: str, x: Sequence[Any], y: Sequence[float | None], hue: str, dash: str, **more: Any) -> Trace:
    """A thin line to compare with."""
    return line(name, x, y, hue, dash, **more) | {"line": {"color": colour(hue), "dash": dash, "width": 1.2}}


def banded(
    name: str, x: Sequence[Any], estimates: Sequence[Estimate | None], hue: str, dash: str, **more: Any
) -> list[Trace]:
    """A line over its confidence band. Both break where a value is unknown."""
    outline: list[tuple[Any, float | None]] = []
    run: list[tuple[Any, float, float]] = []
    for at, estimate in [*zip(x, estimates, strict=True), (None, None)]:
        if estimate and estimate.low is not None and estimate.high is not None:
            run.append((at, estimate.low, estimate.high))
        elif run:
            outline += [*((at, low) for at, low, _ in run), *((at, high) for at, _, high in reversed(run))]
            outline.append((None, None))
            run = []
    band = {
        "type": "scatter",
        "mode": "none",
        "x": [at for at, _ in outline],
        "y": [side for _, side in outline],
        "fill": "toself",
        "fillcolor": colour(f"{hue}-band"),
        "hoverinfo": "skip",
        "showlegend": False,
        "legendgroup": name,
    }
    # A value between two gaps has no line to lie on.
    padded = [None, *estimates, None]
    alone = [not (before or after) for before, after in zip(padded, padded[2:], strict=False)]
    if any(lone and estimate for lone, estimate in zip(alone, estimates, strict=True)):
        more |= {"mode": "lines+markers", "marker": {"size": [6 * lone for lone in alone], "opacity": 1}}
    more.setdefault("text", [f"{name}: {with_interval(estimate)}" for estimate in estimates])
    values = [estimate.value if estimate else None for estimate in estimates]
    return [band, line(name, x, values, hue, dash, legendgroup=name, **more)]


def time_axis() -> dict[str, Any]:
    """Its labels fit the fixed margin. With an automatic one, Plotly can redraw without end."""
    return axis(type="date", hoverformat="%Y-%m-%d %H:%M UTC", automargin=False)

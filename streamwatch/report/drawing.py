"""The parts of every plot, as the plain dictionaries that plotly.js reads. Colours name CSS variables."""

import html
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, TypeAlias

from streamwatch.escapes import visible
from streamwatch.report.blocks import Figure
from streamwatch.results import Estimate
from streamwatch.wording import with_interval

Trace: TypeAlias = dict[str, Any]

_BLOWN_UP = 10  # times the median width of an interval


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
        "gridcolor": colour("grid"),
        "zerolinecolor": colour("line"),
        "automargin": True,
        "exponentformat": "power",
        "minexponent": 6,
        **more,
    }


def fitted(estimates: Iterable[Estimate | None]) -> dict[str, Any]:
    """Choose an axis' range that leaves out the estimates whose interval a wild value has blown up."""
    ends = [
        [one.value, *(side for side in (one.low, one.high) if side is not None)] for one in estimates if one
    ]
    widths = sorted(width for each in ends if (width := max(each) - min(each)))
    if not widths:
        return {}
    most = _BLOWN_UP * widths[(len(widths) - 1) // 2]
    kept = [end for each in ends if max(each) - min(each) <= most for end in each]
    room = (max(kept) - min(kept)) / 10
    return {"range": [min(kept) - room, max(kept) + room]} if widths[-1] > most else {}


def figure(traces: Sequence[Trace], x: dict[str, Any], y: dict[str, Any], **layout: Any) -> Figure:
    return {
        "data": list(traces),
        "layout": {
            "xaxis": x,
            "yaxis": y,
            "font": {"size": 12, "color": colour("muted")},
            "paper_bgcolor": colour("card"),
            "plot_bgcolor": colour("card"),
            "margin": {"l": 52, "r": 16, "t": 28, "b": 42},
            "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
            "hoverlabel": {
                "bgcolor": colour("card"),
                "bordercolor": colour("line"),
                "font": {"color": colour("text")},
                "align": "left",
            },
            "modebar": {"color": colour("bars"), "activecolor": colour("text")},
            "uirevision": "kept",  # New data leave the reader's zoom alone.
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
    return axis(type="date", hoverformat="%Y-%m-%d %H:%M UTC", automargin=False, tickangle=0)

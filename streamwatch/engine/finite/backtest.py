"""The result of a replay, for Python and for a page."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from streamwatch.report.backtest import BacktestPage
from streamwatch.report.notebook import framed
from streamwatch.report.timeline import Timeline
from streamwatch.results import Alert, Evaluation, Message, Trigger
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.watched import STATISTICS
from streamwatch.wording import count

_AT_ONCE = 10_000  # Rows that are held as Python objects
_SUFFIXES = ("", "_low", "_high", "_normal_low", "_normal_high", "_baseline", "_margin")
_FIGURES = [name + suffix for name in STATISTICS for suffix in _SUFFIXES]
_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(SeriesKey._fields, pl.String),
    "time": pl.Datetime("ms", "UTC"),
    "n": pl.Int64,
    "verdict": pl.String,
    "cause": pl.String,
    "alerts": pl.List(pl.String),
    **dict.fromkeys(_FIGURES, pl.Float64),
}


class Backtest:
    """A backtest holds what the daemon would have decided about some events.

    `alerts` has each alert that fired or ended, and `triggers` the retraining triggers, in order of time.
    `evaluations` is a Polars data frame with a row for each, and `rejected` counts the rows set aside, by reason.
    """

    def __init__(
        self,
        decisions: Iterable[Evaluation | Message],
        settings: Settings,
        rejected: Mapping[str, int],
        source: str,
        *,
        keeps_evaluations: bool = True,
    ) -> None:
        self.alerts: list[Alert] = []
        self.triggers: list[Trigger] = []
        timelines: dict[SeriesKey, Timeline] = {}
        frames, rows = [], []
        for one in decisions:
            if isinstance(one, Alert):
                self.alerts.append(one)
            elif isinstance(one, Trigger):
                self.triggers.append(one)
            else:
                if (key := one.key) not in timelines:
                    timelines[key] = Timeline(one, settings.evaluate_every)
                timelines[key].add(one)
                if keeps_evaluations:
                    rows.append(_row(one))
                if len(rows) == _AT_ONCE:
                    frames.append(pl.DataFrame(rows, _SCHEMA, orient="row"))
                    rows = []
        for alert in self.alerts:
            if alert.key in timelines:
                timelines[alert.key].note(alert)
        whole = pl.concat([*frames, pl.DataFrame(rows, _SCHEMA, orient="row")])
        absent = [name for name in STATISTICS if not whole[name].count()]
        self.evaluations = whole.drop(name + suffix for name in absent for suffix in _SUFFIXES)
        self.rejected = {reason: n for reason, n in rejected.items() if n}
        self._page = BacktestPage(list(timelines.values()), self.triggers, self.rejected, settings, source)

    def to_html(self) -> str:
        """Return the page that `streamwatch replay -o FILE.html` writes."""
        return self._page.render(self._page.compose())

    def save(self, path: str | Path) -> None:
        """Write that page to a file."""
        Path(path).write_text(self.to_html(), "utf-8")

    def __repr__(self) -> str:
        fired = count(sum(alert.state == "firing" for alert in self.alerts), "alert")
        return f"<Backtest of {len(self._page.timelines):,} series: {fired}, {count(len(self.triggers), 'trigger')}>"

    def _repr_html_(self) -> str:
        return framed(self._page.compose(), "`save(path)` writes a page with all of them.", self._page.render)


def _row(one: Evaluation) -> list[Any]:
    row: list[Any] = [*one.key, one.time, one.n, one.gate.verdict, one.gate.cause, one.alerts]
    for name in STATISTICS:
        found, normal, held = getattr(one, name), one.normal.get(name), one.baseline.references.get(name)
        row += (found.value, found.low, found.high) if found else (None,) * 3
        row += (normal.low, normal.high) if normal else (None,) * 2
        row += (held.value, held.margin) if held else (None,) * 2
    return row

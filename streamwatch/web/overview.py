"""The list of all series: searched, ordered and cut into pages, so that its cost hardly grows with them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from streamwatch.monitor.status import SeriesView, Snapshot, Status
from streamwatch.results import Estimate, Reference
from streamwatch.times import Millis
from streamwatch.watched import COLUMNS, STATISTICS, Statistic
from streamwatch.web.names import folded, natural_order, searchable
from streamwatch.web.states import BADGES, cause, state_of

PAGE_ROWS = 50
if TYPE_CHECKING:
    Order: TypeAlias = str
else:
    Order = Literal["attention", "name", "gate", "n", *COLUMNS]

_WIDTH, _HEIGHT = 70, 22  # Of a sparkline, as in its template
_FEWEST_PLACES = 12
_URGENCY = {state: rank for rank, state in enumerate(BADGES)}
_CALM = _URGENCY["collecting"]
_WORST_FIRST = ("fail", "inconclusive", "pass")


class Sparkline(NamedTuple):
    path: str
    limit: float | None  # The height of the baseline less its margin


@dataclass(frozen=True)
class Row:
    view: SeriesView
    status: Status
    state: str

    def sparkline(self, name: Statistic) -> Sparkline | None:
        baseline, trend = self.status.baseline, self.view.standing.trend.get(name, [])
        return sparkline(
            trend, getattr(self.status, name), baseline.references.get(name) if baseline else None
        )

    def has_fallen(self, name: Statistic) -> bool:
        return any(
            one.statistic and STATISTICS[one.statistic].alert == STATISTICS[name].alert
            for one in self.view.standing.firing
        )


class Listing(NamedTuple):
    rows: Sequence[Row]  # Of this page
    counts: dict[str, int]  # By state, among those that the search finds
    found: int
    first: int  # The place of the first row, from 1
    page: int
    pages: int


def listing(
    snapshot: Snapshot,
    now: Millis,
    search: str,
    state: str | None,
    order: Order,
    page: int,
    reverse: bool = False,
) -> Listing:
    words = folded(search).split()
    rows = [
        Row(view, status, state_of(view, status))
        for view, status in zip(snapshot.series, snapshot.results(now), strict=True)
    ]
    rows = [row for row in rows if all(_fits(row, word) for word in words)]
    counts = Counter(row.state for row in rows)
    rows = _ordered([row for row in rows if state in (None, row.state)], order, reverse)
    pages = max(1, math.ceil(len(rows) / PAGE_ROWS))
    page = min(page, pages)
    start = (page - 1) * PAGE_ROWS
    by_state = {name: counts[name] for name in BADGES if counts[name] or name == state}
    return Listing(rows[start : start + PAGE_ROWS], by_state, len(rows), start + 1, page, pages)


def _fits(row: Row, word: str) -> bool:
    """A word may be anywhere in a name or an alert. Those for states and verdicts must begin with it."""
    status = row.status
    if word in searchable(row.view.key) or any(word in alert.lower() for alert in status.alerts):
        return True
    terms = row.state, BADGES[row.state].word, status.gate.verdict, status.gate.cause, cause(status)
    return f" {word}" in f" {' '.join(terms)}".lower()


def _ordered(rows: list[Row], order: Order, reverse: bool) -> list[Row]:
    """Ties are in the order of their names, and rows that lack the figure come last either way."""
    rows = sorted(rows, key=lambda row: natural_order(row.view.key), reverse=reverse and order == "name")
    if order == "name":
        return rows
    ranked = [(_rank(row, order), row) for row in rows]
    known = sorted((one for one in ranked if one[0]), key=itemgetter(0), reverse=reverse)
    return [row for _, row in known] + [row for rank, row in ranked if not rank]


def _rank(row: Row, order: Order) -> tuple[float, ...]:
    gate = row.status.gate
    if order == "attention":  # A series that is steadily worse has no alert, and still needs a look.
        urgency = _URGENCY[row.state]
        return min(urgency, _CALM), gate.verdict != "fail", urgency
    if order == "gate":
        return () if gate.cause == "not_gated" else (_WORST_FIRST.index(gate.verdict),)
    if order == "n":
        return (-row.status.n,) if row.status.n else ()
    estimate = getattr(row.status, row.status.listed(order))
    return (estimate.value,) if estimate else ()


def sparkline(
    values: Sequence[float | None], latest: Estimate, reference: Reference | None
) -> Sparkline | None:
    """The scale takes in the interval and the margin, so that mere noise looks as small as it is."""
    known = [value for value in values if value is not None]
    if not known:
        return None
    known += [2 * side - latest.value for side in (latest.low, latest.high) if side is not None]
    if reference:
        known += [reference.value - reference.margin, reference.value + reference.margin]
    low, extent = min(known), max(known) - min(known)

    def height(value: float) -> float:
        return round(_HEIGHT * (1 - (value - low) / extent if 0 < extent < math.inf else 0.5), 1)

    steps, pen_down = [], False
    places = max(len(values), _FEWEST_PLACES)
    for place, value in enumerate(values, places - len(values)):
        if value is not None:
            spot = f"{round(_WIDTH * place / (places - 1), 1):g} {height(value):g}"
            steps.append(f"L{spot}" if pen_down else f"M{spot}h0")  # h0 shows a lone value as a dot.
        pen_down = value is not None
    return Sparkline("".join(steps), height(reference.value - reference.margin) if reference else None)

"""Gives the segments of pairs and of plain tests in one form. The lift of a plain test is its average effect."""

import math
from collections.abc import Collection
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec import structs

from streamwatch.monitor.readings import Kind, Reading
from streamwatch.monitor.trail import Lifts
from streamwatch.stats.auuc import average_effect
from streamwatch.stats.effect import advantage
from streamwatch.stats.mean import mean_design
from streamwatch.stats.segments import segment_effects, segment_lift
from streamwatch.stats.variance import Measured
from streamwatch.stats.wild import difference_limit, outcome_limit
from streamwatch.summary import Differences, Summary, Uplift
from streamwatch.summary.breakdown import Breakdown, Cells, Value


class FieldLifts(NamedTuple):
    """The lifts of one field's values, and the moments of all the events that have a lift."""

    breakdown: Breakdown
    n: float
    mean: float
    squares: float
    mean_a: float
    design_effect: float  # by which its events count for less
    wild_from: float  # the size beyond which a value is wild

    def of_members(self, values: list[Value]) -> tuple[Cells, Lifts]:
        """Give the cells and lifts of these values. The last lift is that of all other events together."""
        # The column after the last is empty, for the values without events.
        at = {value: at for at, value in enumerate(self.breakdown.values)}
        table = np.concatenate([self.breakdown.table, np.zeros((len(Cells._fields), 1))], axis=1)
        cells = Cells(*table[:, [*(at.get(value, -1) for value in values), -1]])
        n, means, squares = cells.n.copy(), cells.mean.copy(), cells.squares.copy()
        if (others := self.n - n.sum()) > 0:
            means[-1] = self.mean + float(n @ (self.mean - means)) / others
            n[-1] = others
            squares[-1] = max(self.squares - squares.sum() - float(n @ np.square(means - self.mean)), 0.0)
        return cells, Lifts(n / self.design_effect, means, squares / np.maximum(n, 1))


class PairedSegments:
    def __init__(self, differences: Differences) -> None:
        self._differences, self.n = differences, differences.n
        self._effect = mean_design(differences).effect

    def lifts(self, field: str) -> FieldLifts:
        seen, d = self._differences, self._differences.d
        wild_from = difference_limit(seen) or math.inf
        return FieldLifts(seen.breakdown(field), d.n, d.mean, d.squares, seen.a.mean, self._effect, wild_from)

    def measured(self, field: str, values: Collection[Value]) -> dict[Value, tuple[int, Measured | None]]:
        """Give the number of events and the lift of each of these values that has events."""
        breakdown = self._differences.breakdown(field)
        return {
            value: (int(n), segment_lift(breakdown, at, self._effect))
            for at, (value, n) in enumerate(zip(breakdown.values, breakdown.sizes, strict=True))
            if value in values
        }


class PlainSegments:
    def __init__(self, uplift: Uplift, higher_is_better: bool) -> None:
        self._uplift, self._higher_is_better, self.n = uplift, higher_is_better, uplift.n

    def lifts(self, field: str) -> FieldLifts:
        """Repeated units raise the variance of one event, as they do in the baseline of the whole series."""
        breakdown = segment_effects(self._uplift, field, self._higher_is_better)
        cells = breakdown.cells._replace(squares=breakdown.cells.squares * self._design_effect())
        n = float(cells.n.sum())
        mean, mean_a = (float(cells.n @ each) / max(n, 1) for each in (cells.mean, cells.mean_a))
        squares = float(cells.squares.sum() + cells.n @ np.square(cells.mean - mean))
        wild_from = outcome_limit(self._uplift) or math.inf
        return FieldLifts(
            structs.replace(breakdown, table=np.array(cells)), n, mean, squares, mean_a, 1.0, wild_from
        )

    def measured(self, field: str, values: Collection[Value]) -> dict[Value, tuple[int, Measured | None]]:
        arms = self._uplift.breakdown(field)
        own = {
            value: self._uplift.segment(arms, at) for at, value in enumerate(arms.values) if value in values
        }
        return {value: (one.n, advantage(one, self._higher_is_better)) for value, one in own.items()}

    def _design_effect(self) -> float:
        if not self._uplift.units:
            return 1.0
        both = (average_effect(one) for one in (self._uplift, structs.replace(self._uplift, units=None)))
        clustered, independent = (one.variance if one else None for one in both)
        return clustered / independent if clustered and independent else 1.0


Segmented: TypeAlias = PairedSegments | PlainSegments


def fields_of(reading: Reading) -> Collection[str]:
    seen = reading.differences or reading.uplift
    return seen.segments if seen else ()


def of_reading(reading: Reading, higher_is_better: bool) -> Segmented:
    if reading.uplift:
        return PlainSegments(reading.uplift, higher_is_better)
    assert reading.differences
    return PairedSegments(reading.differences)


def of_window(window: Summary, kind: Kind | None, higher_is_better: bool) -> Segmented | None:
    if kind == "unpaired":
        uplift = window.uplift
        return PlainSegments(uplift, higher_is_better) if uplift and uplift.is_unpaired else None
    seen = window.differences(higher_is_better)
    return PairedSegments(seen) if seen else None

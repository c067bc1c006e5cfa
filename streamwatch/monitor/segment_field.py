"""Watches the mean lift, or the effect of a plain test, in each value of one segment field.

All values are rows of one detector. A row is the value's deviation from its own level less that of the other values,
so what moves them all cancels, and is left to the alerts of the whole series. A row that fires is then put to a
detector of its own, on its own events alone. That shows that the value fell rather than that the others rose, and it
cannot take an absence for a recovery.
"""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field, structs

from streamwatch.monitor.baseline import unearned_at
from streamwatch.monitor.detector import MOST_UNREST, ControlLimits, Detector
from streamwatch.monitor.members import Roster
from streamwatch.monitor.segment_lifts import FieldLifts
from streamwatch.monitor.signals import Chart, mean_margin
from streamwatch.monitor.trail import Levels, Lifts, Trail, merged
from streamwatch.monitor.variation import MEMORY, SCALES, Averages, Deviations, MovingSums, Variation
from streamwatch.summary.histogram import Flags, Floats
from streamwatch.times import DAY, Millis

CONCENTRATED = 2.0  # A segment stands out if it fell this many times as far as the rest.

_PRIOR = 30  # events; the weight of the series' variance in a segment's, whose few events may all be alike
_CONFIRMING = 0.75  # of the critical value; the first test has already allowed for the number of segments
_LEAST_MARGIN = 0.15  # standard deviations of one event; real segments drift that far apart with the seasons
# A fall matters once it costs the whole series this many standard deviations of one event, or is one of those deep.
_LEAST_COST = 0.01
# The spread of a plain test's event is mostly the toss of its arm, so a margin is at most this share of the effect.
_OF_EFFECT = 0.5
_MOST_OF_A = 0.5  # of a segment's fall; where A moves less, the fall is mostly B's
_GONE_AFTER = 7 * DAY  # without events
_TINY = 1e-300


class Interval(NamedTuple):
    """One interval of the whole series, and how the series stands."""

    start: Millis
    span: Millis
    n: int
    chart: Chart | None  # None while the series warms up
    sign: int  # turns A's scores so that higher is better
    is_healthy: bool
    is_pinned: bool


class SegmentFall(Struct):
    """A segment that has fallen and not yet recovered."""

    onset: Millis
    detector: Detector
    limits: ControlLimits
    quiet: Millis = 0  # since its last events


class FieldWatch(Struct):
    roster: Roster = field(default_factory=Roster)
    trail: Trail = field(default_factory=Trail)
    detector: Detector = field(default_factory=Detector)
    control: MovingSums = field(
        default_factory=MovingSums
    )  # each value's share, and how hard A found its events
    moves_a: MovingSums = field(default_factory=MovingSums)  # A's scores, as the detector has the lifts
    variation: Variation = field(default_factory=Variation)
    learnt: Floats = field(
        default_factory=lambda: np.zeros(0)
    )  # the variances of `variation`, which are slow to find
    falls: dict[int, SegmentFall] = {}  # by the member's place

    def update(
        self, seen: FieldLifts, interval: Interval, margin: float | None, critical: float | None
    ) -> None:
        """Judge an interval unless `critical` is None, and learn from it where it is healthy."""
        chart, roster = interval.chart, self.roster
        if places := list(roster.count(seen.breakdown, interval.n, interval.span, set(self.falls))):
            self._restart(places)
        if not (roster.members and seen.n):
            return
        cells, lifts = seen.of_members([member.value for member in roster.members])
        is_wild = cells.largest > seen.wild_from
        level_a = interval.sign * chart.centres[1] if chart else seen.mean_a
        of_a = Lifts(
            lifts.weights,
            cells.mean_a,
            cells.squares_a / np.maximum(cells.n, 1) + np.square(cells.mean_a - level_a),
        )
        if chart:
            levels = self.levels(chart, margin)
            off, squares = levels.shrunk(lifts)
            tame = (lifts.weights, levels.means + off, np.maximum(squares - off * off, 0.0))
            self.trail.add(
                interval.start,
                interval.span,
                Lifts(*np.where(is_wild, tame, lifts)) if is_wild.any() else lifts,
            )
            self._follow(interval.span, lifts.weights, off, squares, critical)
            self._screen(interval, chart, levels, Lifts(lifts.weights, off, squares), of_a, critical)
        if interval.is_healthy:
            self._learn(interval, lifts, of_a, is_wild)

    def levels(self, chart: Chart, margin: float | None) -> Levels:
        """Give each member's level, and last that of the series. `margin` is one that is configured."""
        variance, rows = float(chart.limits.variances[0]), []
        whole = chart.centres[0], variance, float(chart.limits.margins[0]), chart.largest[0], False
        for member in self.roster.members:
            if level := member.level:
                own = (level.weight * level.variance + _PRIOR * variance) / (level.weight + _PRIOR)
                deviation = math.sqrt(own)
                found = (
                    mean_margin(level.mean, deviation, unearned_at(member.age)) if margin is None else margin
                )
                if margin is None:
                    share = max(member.recent / self.roster.recent, _LEAST_COST)
                    found = max(found, _LEAST_MARGIN * deviation, _LEAST_COST / share * math.sqrt(variance))
                    if "ate" in chart.lines:
                        most = _OF_EFFECT * max(abs(level.mean), abs(chart.centres[0]))
                        found = max(min(found, most), mean_margin(level.mean, deviation, 0.0))
                found = max(found, chart.rounding)
                rows.append((level.mean, own, found, max(level.most, 3 * deviation, 10 * found), True))
            else:
                rows.append(whole)
        means, variances, margins, largest, is_warm = np.array([*rows, whole]).T
        return Levels(means, variances, margins, largest, is_warm > 0)

    def _restart(self, places: list[int]) -> None:
        size = len(self.roster.members)
        for part in (self.trail, self.detector, self.control, self.moves_a, self.variation):
            part.restart(places, size)
        self.learnt = np.zeros(0)

    def _follow(
        self, span: Millis, weights: Floats, off: Floats, squares: Floats, critical: float | None
    ) -> None:
        for place, fall in list(self.falls.items()):
            fall.quiet += span
            if weights[place] and critical:
                _observe(fall, weights[place], off[place], squares[place], critical)
            if not (critical and fall.detector.alarms) or fall.quiet > _GONE_AFTER:
                del self.falls[place]

    def _screen(
        self,
        interval: Interval,
        chart: Chart,
        levels: Levels,
        seen: Lifts,
        of_a: Lifts,
        critical: float | None,
    ) -> None:
        """Hold each member against the others. `seen` has deviations; it and `of_a` have mean squares of those."""
        members, weight = self.roster.members, float(seen.weights.sum())
        is_active = levels.is_warm[:-1].copy()
        is_active[list(self.falls)] = False
        usual = np.array([max(member.recent / self.roster.recent, 1e-9) for member in members])
        shares = seen.weights[:-1] / weight * is_active
        part = usual * is_active / max(float(usual @ is_active), _TINY)
        rest = (1 - part) * is_active

        def contrast_squares(own: Floats) -> Floats:
            return np.asarray((rest * rest * own + part * part * (own.sum() - own)) / (usual * usual))

        def contrasts(deviations: Floats) -> list[float]:
            totals = shares * deviations
            found: list[float] = ((totals - part * totals.sum()) / usual).tolist()
            return found

        squares = contrast_squares(shares * seen.variances[:-1]).tolist()
        row = Deviations(interval.span, weight, contrasts(seen.means[:-1]), squares)
        off_a = of_a.means[:-1] - [member.mean_a for member in members]
        moves_a = self.moves_a.add(structs.replace(row, deviations=contrasts(off_a))).deviations
        variances = np.maximum(contrast_squares(usual * is_active * levels.variances[:-1]), _TINY)
        averages = self.detector.windows.add(row)
        hardness = (
            shares * of_a.variances[:-1] / np.array([member.variance_a or math.inf for member in members])
        )
        control = self.control.add(Deviations(interval.span, weight, shares.tolist(), hardness.tolist()))
        limits = None
        if critical:
            variation = self._variation(chart, levels)
            unrest = (control.noise / control.per_event / np.maximum(control.deviations, 1e-9)).clip(
                1, MOST_UNREST
            )
            crowding = np.maximum(control.deviations / usual[:, None], 1.0)
            margins = levels.margins[:-1] * rest * shares / usual
            widened = (variation * unrest * crowding * crowding).ravel()
            limits = ControlLimits(["mean"] * len(members), [], margins, variances, widened, None)
            self.detector.judge(row, averages, limits, critical)
            suspects, self.detector.alarms = list(self.detector.alarms), {}
            for place in suspects:
                if is_active[place] and shares[place]:
                    self._confirm(place, levels, variation[place], critical)
        if interval.is_healthy:
            self.variation.add(row, averages, variances[:, None])
            if self.variation.is_due:
                doubtful = self._doubtful(averages, moves_a, limits, critical) if limits and critical else []
                self.variation.forget_latest([*doubtful, *self.falls])
                self.variation.advance()
                self.learnt = np.zeros(0)

    def _doubtful(
        self, averages: Averages, moves_a: Floats, limits: ControlLimits, critical: float
    ) -> list[int]:
        """Find the members that are half way to an alarm by their usual noise, while A has stayed as it was.

        A thin segment needs longer than the delay of `Variation` to prove a fall, which would then widen its own
        range. Real segments also drift with the seasons, which has to be learnt, but that moves A's scores too.
        """
        beyond = self.detector.sums.reshape(-1, len(SCALES)) / averages.weights
        errors = np.sqrt(limits.of_one * averages.per_event + limits.by_scale)
        is_low = (beyond < -critical / 2 * errors) & (np.abs(moves_a) < -_MOST_OF_A * averages.deviations)
        return [int(place) for place in np.flatnonzero(is_low[:, : self.detector.windows.filled].any(axis=1))]

    def _variation(self, chart: Chart, levels: Levels) -> Floats:
        """Give the variance beyond sampling of each member at each scale, with the error of its level."""
        members = self.roster.members
        if not len(self.learnt):
            self.learnt = self.variation.variances(len(members), with_tails=True).ravel()
        ages, weights, unearned = np.array(
            [(one.age, one.level.weight if one.level else 1.0, unearned_at(one.age)) for one in members]
        ).T[:, :, None]
        # A row was at rest before its value came, which has diluted what was learnt of it.
        diluted = np.maximum(min(self.detector.windows.age, MEMORY) / np.maximum(ages, 1), 1.0)
        of_series = chart.limits.by_scale[0] / chart.limits.variances[0]
        variances = levels.variances[:-1, None]
        learnt = self.learnt.reshape(-1, len(SCALES)) * diluted
        return np.asarray(np.maximum(learnt, unearned * of_series * variances) + variances / weights)

    def _confirm(self, place: int, levels: Levels, variation: Floats, critical: float) -> None:
        """Raise a fall if the member's own events show one, and one that is far deeper than the others'."""
        steps, own = self.trail.steps, slice(place, place + 1)
        weights = np.array([step.lifts.weights[place] for step in steps])
        offs, squares = np.array([levels.shrunk(step.lifts) for step in steps])[:, :, place].T
        later = np.cumsum(weights[::-1])
        first = -1 - int((np.cumsum((weights * offs)[::-1]) / np.sqrt(np.maximum(later, _TINY))).argmin())
        since = merged(steps[first:])
        totals = since.weights * (since.means - levels.means)
        others = (totals.sum() - totals[place]) / max(since.weights.sum() - since.weights[place], _TINY)
        if since.means[place] - levels.means[place] >= CONCENTRATED * min(others, 0.0):
            return
        limits = ControlLimits(
            ["mean"], levels.means[own].tolist(), levels.margins[own], levels.variances[own], variation, None
        )
        fall = SegmentFall(steps[first].start, Detector(), limits)
        for step, *seen in zip(steps, weights, offs, squares, strict=True):
            fall.quiet += step.span
            if seen[0]:
                _observe(fall, seen[0], seen[1], seen[2], critical)
        if fall.detector.alarms:
            self.falls[place] = fall
            self.detector.clear([place])
            self.variation.forget_latest([place])

    def _learn(self, interval: Interval, lifts: Lifts, of_a: Lifts, is_wild: Flags) -> None:
        rounding = interval.chart.rounding if interval.chart else 0.0
        rows = np.array([*lifts, of_a.means, of_a.variances, is_wild]).T.tolist()
        for place, member in enumerate(self.roster.members):
            if place in self.falls:
                continue
            weight, mean, variance, mean_a, square_a, has_wild = rows[place]
            if member.level:
                member.age += interval.span
            if weight and not has_wild:
                was_warm = member.level is not None
                member.learn(weight, mean, variance, mean_a, square_a, rounding)
                if member.level and not (was_warm or interval.is_pinned):
                    member.warm_at = interval.start


def _observe(fall: SegmentFall, weight: float, off: float, square: float, critical: float) -> None:
    seen, detector = Deviations(fall.quiet, float(weight), [float(off)], [float(square)]), fall.detector
    detector.judge(seen, detector.windows.add(seen), fall.limits, _CONFIRMING * critical)
    fall.quiet = 0

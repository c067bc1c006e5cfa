"""Finds where a fall of the whole series lies: in some segments, in all of them, or in their mix."""

import math
from typing import NamedTuple

import numpy as np

from streamwatch.monitor.segment_field import CONCENTRATED, FieldWatch
from streamwatch.monitor.signals import Chart
from streamwatch.monitor.trail import Levels, Lifts, merged
from streamwatch.monitor.variation import scale_of
from streamwatch.results import Scope, SegmentMove, Where
from streamwatch.summary.histogram import Floats
from streamwatch.times import Millis
from streamwatch.watched import QUANTILES, Statistic

MOST_NAMED = 5

_CLEAR = 3.0  # standard errors
_ORDINARY = 2.0  # standard deviations of the series' own variation; a move within that is no part of a fall
_MOST = 0.5  # of a fall, or of the events
_FEWEST_FOR_SPREAD = 100  # events; the variance of fewer rests on one or two of them
_KURTOSIS = 9.0  # assumed, since the fourth moments are not kept
_SPREAD_MARGIN = 0.1  # of the variance; it moves the floor and the UE by about their margins
_TINY = 1e-300


class _Change(NamedTuple):
    """How a measure has moved within each segment, and by the mix alone. Lower is worse."""

    weights: Floats
    moves: Floats
    squares: Floats  # the mean square of one event's move
    usual: Floats  # and that in the baseline
    mixes: Floats  # each segment's level less that of the series
    margin: float
    variation: float  # of the series' own level over such a time

    @property
    def within(self) -> float:
        return float(self.weights @ self.moves / self.weights.sum())

    @property
    def mix(self) -> float:
        return float(self.weights @ self.mixes / self.weights.sum())

    @property
    def error(self) -> float:
        return math.sqrt(self.weights @ np.maximum(self.squares, self.usual)) / float(self.weights.sum())

    @property
    def swing(self) -> float:
        """How far all segments move together in healthy times."""
        return _ORDINARY * math.sqrt(self.variation)

    def without(self, places: list[int]) -> "_Change":
        weights = self.weights.copy()
        weights[places] = 0.0
        return self._replace(weights=weights)

    @property
    def got_worse(self) -> bool:
        return self.within < -self.margin - _CLEAR * math.sqrt(self.error**2 + self.variation)


class Located(NamedTuple):
    where: Where
    strength: float  # Of two fields that say the same, the stronger says it better.


def locate(name: str, watch: FieldWatch, chart: Chart, statistic: Statistic, onset: Millis) -> Located | None:
    """Split what has changed since the onset. None if most events are of values that are not watched."""
    steps, members = watch.trail.since(onset) if watch.trail.steps else [], watch.roster.members
    if not steps or np.count_nonzero((lifts := merged(steps)).weights) == 0:
        return None
    if sum(member.recent for member in members) < _MOST * watch.roster.recent:
        return None
    levels = _levels_before(watch, chart, onset)
    variation = float(chart.limits.by_scale[0, scale_of(sum(step.span for step in steps))])
    change = _of_lift(lifts, levels, variation)
    scope, places, strength = _judge(change)
    if statistic in QUANTILES and scope == "unclear" and change.within + change.mix > -change.margin:
        change = _of_spread(lifts, levels, 1 if statistic == "ue" else -1)
        scope, places, strength = _judge(change)
    # A long shift of the mix must not hide a decay that has come on top of it.
    later = (_of_lift(merged(steps[at:]), levels, variation) for at in range(len(steps)))
    if scope == "mix" and any(one.got_worse for one in later if one.weights.any()):
        scope, places = "unclear", []
    moves = [segment_move(name, watch, place, lifts, levels) for place in places[:MOST_NAMED]]
    return Located(Where(scope=scope, field=name, segments=moves), strength)


def segment_move(name: str, watch: FieldWatch, place: int, lifts: Lifts, levels: Levels) -> SegmentMove:
    is_rest = place == len(watch.roster.members)
    return SegmentMove(
        field=name,
        value=None if is_rest else watch.roster.members[place].value,
        is_rest=is_rest,
        share=lifts.weights[place] / lifts.weights.sum(),
        before=levels.means[place] if levels.is_warm[place] else None,
        after=lifts.means[place],
    )


def _levels_before(watch: FieldWatch, chart: Chart, onset: Millis) -> Levels:
    """A value that is newer than the fall or the series' baseline cannot excuse it, so it has the series' level."""
    levels = watch.levels(chart, None)
    is_older = [one.warm_at is not None and one.warm_at <= onset for one in watch.roster.members]
    is_warm = np.array([*is_older, False])
    means, variances = (np.where(is_warm, each, each[-1]) for each in (levels.means, levels.variances))
    return levels._replace(means=means, variances=variances, is_warm=is_warm)


def _of_lift(lifts: Lifts, levels: Levels, variation: float) -> _Change:
    moves, mixes = lifts.means - levels.means, levels.means - levels.means[-1]
    squares = lifts.variances + moves * moves
    return _Change(lifts.weights, moves, squares, levels.variances, mixes, levels.margins[-1], variation)


def _of_spread(lifts: Lifts, levels: Levels, sign: int) -> _Change:
    """A floor falls where the spread grows, and a UE where it shrinks. Variances are in units of the series'."""
    now, usual = lifts.variances / levels.variances[-1], levels.variances / levels.variances[-1]
    now = np.where(lifts.weights < _FEWEST_FOR_SPREAD, usual, now)
    mixes = usual + np.square(levels.means - levels.means[-1]) / levels.variances[-1] - 1
    squares, usual_squares = ((_KURTOSIS - 1) * each * each for each in (now, usual))
    moves = sign * (now - usual)
    return _Change(
        lifts.weights, moves, squares + moves * moves, usual_squares, sign * mixes, _SPREAD_MARGIN, 0.0
    )


def _judge(change: _Change) -> tuple[Scope, list[int], float]:
    """Give the scope, the places of the segments to name, and the strength of the finding."""
    weights, totals = change.weights, change.weights * change.moves
    weight, total = float(weights.sum()), float(totals.sum())
    others = (total - totals) / np.maximum(weight - weights, _TINY)
    stands_out = (change.moves < CONCENTRATED * np.minimum(others, 0.0)) & (weights > 0)
    evidence = np.where(stands_out & (weights < weight), _evidence(change), 0.0)
    by_chance = math.log(np.count_nonzero(weights))  # Chance gives this much to one segment, on average.
    clear = [place for place in totals.argsort().tolist() if evidence[place] > by_chance + 2]
    elsewhere = min(float(change.without(clear).weights @ (change.moves + change.swing)), 0.0)
    if clear and totals[clear].sum() < elsewhere + min(change.mix, 0.0) * weight:
        return "concentrated", clear, float(evidence.max())
    if change.mix < min(change.within, -change.margin / 2, -change.error) and not change.got_worse:
        places = (weights * change.mixes).argsort().tolist()
        return "mix", [place for place in places if change.mixes[place] < 0 < weights[place]], -change.mix
    worst = int(totals.argmin())
    rest = change.without([worst])
    if rest.weights.any() and rest.within < min(-_CLEAR * rest.error, -change.swing, _MOST * change.within):
        return "everywhere", clear, float(np.count_nonzero(weights))
    holds_most = totals[worst] < _MOST * min(total, 0.0)
    has_peers = len(weights) > 2  # The last place is for the values that are not watched.
    leads = has_peers and stands_out[worst] and (holds_most or evidence[worst] > by_chance)
    return "unclear", [worst] if leads else [], float(evidence[worst])


def _evidence(change: _Change) -> Floats:
    """Give minus the log of the chance that a fall which ignores segments leaves each one so much of it.

    This is Bennett's inequality, which unlike a normal test knows that two large losses may meet by chance.
    """
    weights = change.weights
    shares, totals, squares = weights / weights.sum(), weights * change.moves, weights * change.squares
    usual = weights * change.usual
    variances = np.maximum(shares * (1 - shares) * squares.sum(), (1 - shares) ** 2 * usual)
    with np.errstate(all="ignore"):
        jumps = squares / np.abs(totals)
        ratio = jumps * (shares * totals.sum() - totals) / variances
        bound = variances / (jumps * jumps) * ((1 + ratio) * np.log1p(ratio) - ratio)
    return np.asarray(np.nan_to_num(bound))

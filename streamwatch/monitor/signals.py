"""The signals that stand for each statistic, and how a stretch of events is read against a baseline."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from streamwatch.monitor.detector import PER_CLUMP, ControlLimits, Form
from streamwatch.monitor.level import Level
from streamwatch.monitor.readings import Kind, level_of
from streamwatch.monitor.sketch import Sketch
from streamwatch.monitor.stretch import Stretch
from streamwatch.monitor.variation import Deviations, Variation
from streamwatch.results import Range, Reference
from streamwatch.settings.experiment import Rules
from streamwatch.watched import QUANTILES, Statistic


class Signal(NamedTuple):
    name: str
    statistic: Statistic | None  # whose alert it raises; None for one that only explains a fall
    form: Form = "mean"


_OF_SCORES = (Signal("mean", "mean"), Signal("a", None), Signal("b", None))
_A = 1  # the row of A's score
# The means of a `Stretch` come first, in its order.
SIGNALS: dict[Kind, tuple[Signal, ...]] = {
    "pairs": (
        *_OF_SCORES,
        *(Signal(name, name, "share") for name in QUANTILES),  # of d at or above the baseline less its margin
        Signal("large losses", "floor", "rare"),
        Signal("severe losses", "floor", "rare"),
        Signal("ties", "ue", "rare"),  # B's score is A's, as when B falls back on A
    ),
    "counts": _OF_SCORES,  # The tails of click rates move with the impressions per event.
    "uplift": (Signal("auuc", "auuc"), Signal("qini", "qini"), Signal("effect", None)),
    "unpaired": (Signal("ate", "ate"), *_OF_SCORES[1:]),
    # The detector looks for falls, so a rise is watched as the fall of the negated distance.
    "predictions": (
        Signal("negated", "disagreement"),
        Signal("a", None),
        Signal("disagreement", "disagreement"),
        Signal("far", "disagreement", "rare"),  # as the large and severe losses of pairs
        Signal("very far", "disagreement", "rare"),
        Signal("same", "disagreement", "rare"),  # B's prediction is A's
    ),
}

# Margins, in standard deviations of one event. Between the first two, a mean may lose a share of itself.
_NARROWEST, _EARNED, _AT_FIRST = 0.005, 0.08, 0.3
_OF_LIFT = 0.25
_OF_UPLIFT_AT_FIRST = 0.5  # of its value, since an uplift event's spread is mostly the toss of its arm
_OF_ALPHA = 0.15  # what the earned margin does to the share in the tail of a normal distribution
_OF_DISAGREEMENT = 0.5  # of its value. Upward the margin is twice that, so it may halve or double.
_ROUNDING = 1e-9  # of the scores' size

_LOSSES = (3.0, 5.0)  # large and severe, in distances from the median down to the floor
_MORE_LOSSES, _MORE_LOSSES_AT_FIRST = 0.002, 0.03  # the margin of their share
# Far predictions keep the wide margin, which already allows for most clumps, so an hour counts as more of them.
_PER_CLUMP_OF_PREDICTIONS = PER_CLUMP / 4
_TIE = 1e-5  # standard deviations of one event, which allows for scores in single precision
_FEWER_DIFFER = 0.5  # the margin of the share of pairs that are no ties, as a share of itself


class ReferenceLevel(Struct, frozen=True):
    """A statistic's reference, in score units."""

    value: float
    margin: float
    spread: float  # n times the sampling variance of n events
    row: int  # of its first signal
    rise: float | None = None  # the margin upward, where a rise is watched too


class Chart(Struct, frozen=True, dict=True):
    """A baseline under given settings, ready for intervals to be held against it."""

    lines: dict[Statistic, ReferenceLevel]
    limits: ControlLimits
    centres: list[float]  # of the means, as learnt; `limits.levels` has those that are configured
    largest: list[float]  # the size to which an interval of each mean is shrunk
    rounding: float
    cuts: list[float] = []  # of d, for each quantile (the UE and floor first) and the two sides of a tie
    median: float = 0.0
    losses: list[float] = []  # distances under the median

    @cached_property
    def references(self) -> dict[Statistic, Reference]:
        return {name: Reference(value=line.value, margin=line.margin) for name, line in self.lines.items()}

    @cached_property
    def _normal(self) -> dict[tuple[float, int, float], dict[Statistic, Range]]:
        return {}  # The windows of a thin series have the same few sizes again and again.

    def normal(self, per_event: float, scale: int, critical: float) -> dict[Statistic, Range]:
        """Give each statistic's healthy range at a scale, for a stretch that is worth 1 / `per_event` events."""
        ranges = self._normal.setdefault((per_event, scale, critical), {})
        for name, line in () if ranges else self.lines.items():
            own = self.limits.by_scale.item(line.row, scale) / self.limits.variances.item(line.row)
            reach = critical * math.sqrt(line.spread * (per_event + own))
            down, up = line.margin + reach, (line.rise or line.margin) + reach
            ranges[name] = Range(low=line.value - down, high=line.value + up)
        return ranges

    def observe(self, stretch: Stretch) -> Deviations:
        levels, deviations, squares = self.limits.levels, [], []
        for row, centre in enumerate(self.centres):
            off, variance, largest = stretch.means[row] - centre, stretch.variances[row], self.largest[row]
            if (square := off * off + variance) > largest * largest:
                off, variance = off * largest / math.sqrt(square), variance / square * largest * largest
            deviations.append(deviation := off + centre - levels[row])
            squares.append(deviation * deviation + variance)
        if self.cuts:
            # A is the control: where it found the requests harder than usual, a loss has to be larger to count.
            harder = 1 + max(-deviations[_A], 0.0) / (
                math.sqrt(self.limits.variances.item(_A)) + self.rounding
            )
            large, severe = self.losses
            *shares, from_tie, over_tie = stretch.shares_from(
                [
                    *self.cuts[:-2],
                    self.median - harder * large,
                    self.median - harder * severe,
                    *self.cuts[-2:],
                ]
            )
            shares.append(1 - from_tie + over_tie)
            deviations += [share - level for share, level in zip(shares, levels[3:], strict=True)]
            squares += [0.0] * len(shares)
        return Deviations(stretch.span, stretch.weight, deviations, squares)


class Evidence(NamedTuple):
    """What a chart is drawn from."""

    levels: Sequence[Level]
    sketch: Sketch | None
    variation: Variation
    unearned: float  # 1 for a new series, and 0 once its margins are earned
    is_warm: bool  # Until then, only configured statistics are watched.


class _Row(NamedTuple):
    level: float
    margin: float
    variance: float
    is_known: bool = False


def draw(kind: Kind, evidence: Evidence, rules: Rules) -> Chart:
    levels, sketch = evidence.levels, evidence.sketch
    rounding = _ROUNDING * max(abs(level.mean) for level in levels)
    lines: dict[Statistic, ReferenceLevel] = {}
    rows = list(
        _distances(evidence, rules, rounding, lines)
        if kind == "predictions"
        else _means(kind, evidence, rules, rounding, lines)
    )
    largest = [
        # A shrunk interval can still pass the margin, and one that is near a configured level stays near it.
        max(
            level.most,
            10 * (row.margin if row.margin < math.inf else rounding),
            2 * abs(level.mean - row.level),
        )
        or math.ulp(1.0)
        for level, row in zip(levels, rows, strict=True)
    ]
    cuts, median, losses = [], 0.0, []
    if sketch:
        deviation, median = math.sqrt(levels[0].variance), sketch.quantile(0.5)
        for name in QUANTILES if kind == "pairs" else ():
            level, row = _tail(name, len(rows), sketch, evidence, rules, rounding)
            cuts.append(level.value - level.margin)
            rows.append(row)
            if row.margin < math.inf:
                lines[name] = level
        down = median - sketch.quantile(0.05) or 1.645 * deviation  # as in a normal distribution
        tie = max(_TIE * deviation, rounding, 1e-300)
        # Ties matter if they would take the UE or the disagreement past its margin, and a loss if it lies past one.
        if apart := lines.get("disagreement"):
            ties_matter, edge = apart.value > apart.margin, -apart.value - 2 * apart.margin
            unearned = 1.0  # Sound models too part ways on unusual traffic, so this margin never narrows.
        else:
            ties_matter, edge, unearned = cuts[0] > 0, cuts[1], _unearned("floor", evidence, rules)
        losses = [max(times * down, median - edge) for times in _LOSSES]
        cuts += [-tie, tie]
        more = max(_MORE_LOSSES, unearned * _MORE_LOSSES_AT_FIRST) if evidence.is_warm else math.inf
        rows += _rare(sketch, [median - loss for loss in losses], more, tie, ties_matter and evidence.is_warm)
    forms = [signal.form for signal in SIGNALS[kind]]
    variances = np.array([max(row.variance, 1e-300) for row in rows])
    variation = evidence.variation.variances(len(rows), with_tails=True)
    for at, form in enumerate(forms):
        if form == "share" and levels[0].variance:
            # What moves the mean moves the tails, whose shares take far longer to show it.
            variation[at] = np.maximum(variation[at], variation[0] / variances[0] * variances[at])
    variation += np.array([[0.0 if row.is_known else row.variance / levels[0].weight] for row in rows])
    margins, control = np.array([row.margin for row in rows]), None if kind == "uplift" else _A
    per_clump = _PER_CLUMP_OF_PREDICTIONS if kind == "predictions" else PER_CLUMP
    limits = ControlLimits(
        forms, [row.level for row in rows], margins, variances, variation.ravel(), control, per_clump
    )
    return Chart(lines, limits, [level.mean for level in levels], largest, rounding, cuts, median, losses)


def _unearned(name: Statistic, evidence: Evidence, rules: Rules) -> float:
    """Whoever configures a statistic's baseline or margin has said what is normal."""
    decay = rules.decay
    return 0.0 if name in decay.baseline.given or name in decay.margins.given else evidence.unearned


def mean_margin(value: float, deviation: float, unearned: float) -> float:
    """Give the default margin of a mean lift, from its level and the standard deviation of one event."""
    earned = min(max(_OF_LIFT * abs(value), _NARROWEST * deviation), _EARNED * deviation)
    return max(earned, unearned * _AT_FIRST * deviation)


def _means(
    kind: Kind, evidence: Evidence, rules: Rules, rounding: float, lines: dict[Statistic, ReferenceLevel]
) -> Iterator[_Row]:
    known, margins = rules.decay.baseline.given, rules.decay.margins.given
    for at, (signal, level) in enumerate(zip(SIGNALS[kind], evidence.levels, strict=False)):
        name, deviation = signal.statistic, math.sqrt(level.variance)
        if name is None or not (evidence.is_warm or name in known):
            yield _Row(level.mean, math.inf, level.variance)
            continue
        value = known.get(name, level.mean)
        earned = mean_margin(value, deviation, 0.0)
        at_first = min(
            _AT_FIRST * deviation,
            _OF_UPLIFT_AT_FIRST * abs(value) if kind in ("uplift", "unpaired") else math.inf,
        )
        margin = max(margins.get(name, earned), _unearned(name, evidence, rules) * at_first, rounding)
        lines[name] = ReferenceLevel(value, margin, level.variance, at)
        yield _Row(value, margin, level.variance, name in known)


def _distances(
    evidence: Evidence, rules: Rules, rounding: float, lines: dict[Statistic, ReferenceLevel]
) -> Iterator[_Row]:
    negated, a, distance = evidence.levels
    margin = max(rules.decay.margins.given.get("disagreement", _OF_DISAGREEMENT * distance.mean), rounding)
    rise = 2 * margin
    lines["disagreement"] = ReferenceLevel(distance.mean, margin, distance.variance, 0, rise)
    yield _Row(negated.mean, rise, negated.variance)
    yield _Row(a.mean, math.inf, a.variance)
    yield _Row(distance.mean, margin, distance.variance)


def _tail(
    name: Statistic, at: int, sketch: Sketch, evidence: Evidence, rules: Rules, rounding: float
) -> tuple[ReferenceLevel, _Row]:
    """A quantile is under a value exactly when too few pairs reach that, and a share works with ties too."""
    known, given = rules.decay.baseline.given.get(name), rules.decay.margins.given.get(name)
    needed, unearned = level_of(name, rules.alpha), _unearned(name, evidence, rules)
    alpha = min(needed, QUANTILES[name](rules.alpha))  # the share on the quantile's thinner side
    deviation = math.sqrt(evidence.levels[0].variance)
    value = sketch.quantile(1 - needed) if known is None else known
    margin = max(deviation * max(_EARNED, unearned * _AT_FIRST) if given is None else given, rounding)
    slope = (sketch.quantile(1 - needed + alpha / 2) - sketch.quantile(1 - needed - alpha / 2)) / alpha
    line = ReferenceLevel(value, margin, max(slope * slope * alpha * (1 - alpha), deviation * deviation), at)
    if known is not None:
        return line, _Row(needed, 0.0, alpha * (1 - alpha), True)
    usual = _share_from(sketch, value - margin)
    variance = usual * (1 - usual)
    if not evidence.is_warm:
        return line, _Row(usual, math.inf, variance)
    # With ties, a quantile jumps a whole step when its share crosses alpha by a hair, so the share has a margin too.
    least = max(_OF_ALPHA * alpha if given is None else 0.0, unearned * _AT_FIRST / 2 * math.sqrt(variance))
    return line, _Row(usual, max(usual - needed, least), variance)


def _rare(
    sketch: Sketch, losses: list[float], margin: float, tie: float, ties_matter: bool
) -> Iterator[_Row]:
    for threshold in losses:
        usual = _share_from(sketch, threshold)
        yield _Row(usual, margin, usual * (1 - usual))
    differ = _smoothed(1 - sketch.share_from(-tie) + sketch.share_from(tie), sketch.n)
    # Against the tiny variance of a share near 1, a single tie by chance would count as a wild swing.
    variance = max(share * (1 - share) for share in (differ, differ - _FEWER_DIFFER * differ))
    yield _Row(differ, _FEWER_DIFFER * differ if ties_matter else math.inf, variance)


def _share_from(sketch: Sketch, threshold: float) -> float:
    return _smoothed(sketch.share_from(threshold), sketch.n)


def _smoothed(share: float, n: float) -> float:
    """Add half an event to each side, since what has not been seen yet is not impossible."""
    return (share * n + 0.5) / (n + 1)

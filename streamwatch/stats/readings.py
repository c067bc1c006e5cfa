"""Says in sentences what an envelope curve shows.

A finding has to hold for every curve inside a band that covers all points at once, and wherever in its window
a pair lies. So neither noise nor the window's width can make one.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from streamwatch.settings.experiment import Rules
from streamwatch.stats.makeup import Makeup
from streamwatch.stats.records.pairs import Observation
from streamwatch.summary.histogram import Flags, Floats

_Kind: TypeAlias = Literal["above", "below", "steep", "flat", "dip"]
_Finding: TypeAlias = tuple[_Kind, int, int, str]  # with its first and last point

_PER_KIND = 3
_SHALLOW = 0.01  # of the range of A's scores; a smaller fall is no dip, however certain


class CurveEvidence(NamedTuple):
    """Each array here has one entry per point of the curve."""

    x: Floats
    solid: Flags  # not thin
    rows: list[slice]
    least_a: Floats  # in the window
    most_a: Floats
    upper: Floats  # [point, (value, low, high)], with the band for all points at once
    lower: Floats

    @property
    def span(self) -> float:
        return float(self.x[-1] - self.x[0])

    def shown(self, score: float) -> str:
        """Format a score to a hundredth of the range of scores, or finer."""
        digits = max(2 - int(np.floor(np.log10(self.span or 1))), 0)
        return f"{round(float(score), digits) + 0.0:.12g}"


def readings(evidence: CurveEvidence, makeup: Makeup, level: float, rules: Rules) -> list[Observation]:
    dips = list(_dips(evidence))
    outside_dips = evidence.solid.copy()
    for _, first, last, _ in dips:
        outside_dips[first : last + 1] = False
    findings = [*dips, *_positions(evidence, level, rules.higher_is_better), *_slopes(evidence, outside_dips)]
    found = []
    for kind, first, last, claim in findings:
        start, end = evidence.x[first], evidence.x[last]
        rows = slice(evidence.rows[first].start, evidence.rows[last].stop)
        segments = makeup.over_represented(rows, rules.confidence)
        ends = [evidence.shown(start), evidence.shown(end)]
        place = f"about {ends[0]}" if first == last else " to ".join(ends)
        found.append(
            Observation(kind=kind, start=start, end=end, place=place, claim=claim, segments=segments)
        )
    return found


def _runs(holds: Flags) -> list[tuple[int, int]]:
    """Find the first and last point of the few longest runs where `holds` is true, left to right."""
    changes = np.flatnonzero(np.diff(holds, prepend=False, append=False)).reshape(-1, 2)
    longest = sorted(changes.tolist(), key=lambda run: run[0] - run[1])[:_PER_KIND]
    return [(start, stop - 1) for start, stop in sorted(longest)]


def _dips(evidence: CurveEvidence) -> Iterator[_Finding]:
    value, low, high = evidence.upper.T
    sure = np.where(evidence.solid, low, -np.inf)
    under = high < np.maximum.accumulate(sure) - _SHALLOW * evidence.span
    for first, last in _runs(evidence.solid & under):
        peak, bottom = map(evidence.shown, (value[sure[:first].argmax()], value[first : last + 1].min()))
        claim = f"the upper curve dips to {bottom}, from {peak} at a lower A score: more than noise."
        yield "dip", first, last, claim


def _positions(evidence: CurveEvidence, level: float, higher_is_better: bool) -> Iterator[_Finding]:
    higher, lower = ("better", "worse") if higher_is_better else ("worse", "better")
    most = f"in at least {100 * level:g}% of pairs."
    below = evidence.solid & (evidence.upper[:, 2] < evidence.least_a)
    for first, last in _runs(below):
        yield "below", first, last, f"even the upper curve is under y = x: B is {lower} {most}"
    clear = evidence.solid & (evidence.lower[:, 1] > evidence.most_a)
    for first, last in _runs(clear):
        yield "above", first, last, f"even the lower curve is above y = x: B is {higher} {most}"
    for first, last in _runs(evidence.solid & ~clear & (evidence.upper[:, 1] > evidence.most_a)):
        claim = f"the upper curve is above y = x. Noise can do that, so it does not show that B is {higher}."
        yield "above", first, last, claim


def _slopes(evidence: CurveEvidence, usable: Flags) -> Iterator[_Finding]:
    """Find the ranges that are most clearly steep and flat, from matrices of [from point, to point]."""
    value, low, high = evidence.upper.T
    least_run = evidence.least_a - evidence.most_a[:, None]
    most_run = evidence.most_a - evidence.least_a[:, None]
    breaks = np.cumsum(~usable)
    allowed = usable & usable[:, None] & (breaks == breaks[:, None]) & (least_run > 0)
    rounding = 1e-9 * evidence.span
    kinds: list[tuple[_Kind, Floats, str]] = [
        ("steep", low - high[:, None] - most_run, "above 1: B's high scores rise faster than A's score"),
        (
            "flat",
            least_run / 2 - (high - low[:, None]),
            "below 0.5: B's high scores do not keep pace with A's",
        ),
    ]
    for kind, excess, meaning in kinds:
        excess = np.where(allowed, excess, 0.0)
        first, last = divmod(int(excess.argmax()), len(usable))
        if excess[first, last] > rounding:
            slope = (value[last] - value[first]) / (evidence.x[last] - evidence.x[first])
            yield kind, first, last, f"the upper curve's average slope is {slope:.2f}, which is {meaning}."
            allowed[:last, first + 1 :] = False

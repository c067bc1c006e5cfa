"""The recent past of a field's segments, kept ever more coarsely, and what is normal for each of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from streamwatch.monitor.tracker import least_pair
from streamwatch.summary.histogram import Flags, Floats
from streamwatch.times import Millis

_STEPS = 16


class Lifts(NamedTuple):
    """The differences d of some events. Each array has an entry for every segment."""

    weights: Floats  # the number of independent events that they are worth
    means: Floats
    variances: Floats  # of one event

    @classmethod
    def merge(cls, parts: Sequence["Lifts"]) -> "Lifts":
        weights, means, variances = np.array(parts).transpose(1, 0, 2)
        total = weights.sum(axis=0)
        shares = weights / np.maximum(total, 1e-300)
        mean = (shares * means).sum(axis=0)
        return cls(total, mean, (shares * (variances + np.square(means - mean))).sum(axis=0))


class Levels(NamedTuple):
    """What is normal for each segment. One without a baseline of its own has that of the series."""

    means: Floats
    variances: Floats  # of one event
    margins: Floats
    largest: Floats  # the size to which an interval's deviations are shrunk
    is_warm: Flags

    def shrunk(self, lifts: Lifts) -> tuple[Floats, Floats]:
        """Give the deviations from the levels and their mean squares, such that no wild value can decide."""
        off = lifts.means - self.means
        squares = off * off + lifts.variances
        factor = self.largest / np.maximum(np.sqrt(squares), self.largest)
        return off * factor, squares * factor * factor


class TrailStep(Struct, frozen=True):
    start: Millis
    span: Millis
    weight: float
    table: Floats  # `Lifts`, flat

    @classmethod
    def of(cls, start: Millis, span: Millis, lifts: Lifts) -> "TrailStep":
        return cls(start, span, float(lifts.weights.sum()), np.concatenate(lifts))

    @property
    def lifts(self) -> Lifts:
        return Lifts(*self.table.reshape(3, -1))


class Trail(Struct):
    """The last entry of each step is for all the values that are not watched."""

    steps: list[TrailStep] = []

    def add(self, start: Millis, span: Millis, lifts: Lifts) -> None:
        self.steps.append(TrailStep.of(start, span, lifts))
        if len(self.steps) > _STEPS:
            at = least_pair([step.weight for step in self.steps])
            first, second = self.steps[at : at + 2]
            both = Lifts.merge([first.lifts, second.lifts])
            self.steps[at : at + 2] = [TrailStep.of(first.start, first.span + second.span, both)]

    def since(self, onset: Millis) -> list[TrailStep]:
        """Give the steps from the one that begins nearest to the onset."""
        return self.steps[min(range(len(self.steps)), key=lambda at: abs(self.steps[at].start - onset)) :]

    def restart(self, places: Sequence[int], size: int) -> None:
        """Make room for `size` members, and empty the places of new ones."""
        for at, step in enumerate(self.steps):
            old, table = step.table.reshape(3, -1), np.zeros((3, size + 1))
            table[:, : old.shape[1] - 1], table[:, -1] = old[:, :-1], old[:, -1]
            table[:, list(places)] = 0.0
            self.steps[at] = TrailStep(step.start, step.span, step.weight, table.ravel())


def merged(steps: Sequence[TrailStep]) -> Lifts:
    return Lifts.merge([step.lifts for step in steps])

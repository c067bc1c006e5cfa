"""Events as a frequency table, which can be drawn from and changed at a cost that does not grow with their number."""

from collections.abc import Callable
from typing import Protocol, Self, TypeAlias

from numpy.random import Generator

from streamwatch.planning.model import Planting
from streamwatch.summary import Summary
from streamwatch.summary.histogram import Integers

Change: TypeAlias = Callable[[Summary, Generator], Summary]


class Table(Protocol):
    """A table lists the distinct events of one kind in a summary."""

    @classmethod
    def of(cls, summary: Summary) -> Self | None:
        """Return None if the summary has no such events."""

    @property
    def counts(self) -> Integers:
        """How often each distinct event came."""

    @property
    def std(self) -> float:
        """The standard deviation of one event in the main statistic."""

    @property
    def design_effect(self) -> float:
        """The factor by which repeated units raise the variance of that statistic."""

    @property
    def planting(self) -> Planting:
        """How `change` goes about it."""

    def summary(self, counts: Integers, *, keeps_units: bool = False) -> Summary:
        """Summarise the same distinct events with other counts."""

    def change(self, lift: float, higher_is_better: bool) -> Change | None:
        """Return what adds so much to the main statistic of events like these, or None if they have no room for it."""

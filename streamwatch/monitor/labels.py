"""Notices when predictions go on and their labels do not."""

from msgspec import Struct

from streamwatch.monitor.incidents import Notice
from streamwatch.summary import Summary
from streamwatch.times import Millis, rfc3339

_MISSING = 40  # labels that were to be expected; far beyond chance, since rates vary through the day
_AT_FIRST = 1000  # predictions that may take the default label before any real one has come


class Labels(Struct):
    """Where a missing label has a default, pairs keep coming without labels, so silence alone would not show it."""

    predicted: int = 0  # before the run without a label
    labelled: int = 0
    unlabelled: int = 0  # predictions in that run
    onset: Millis = 0
    predicted_until: Millis = 0  # the start of the run's last interval
    is_overdue: bool = False  # The series has been silent for too long, while its predictions went on.

    @property
    def have_stopped(self) -> bool:
        if not self.labelled:
            return self.is_overdue or self.unlabelled > _AT_FIRST
        return self.is_overdue or self.unlabelled * self.labelled > _MISSING * max(
            self.predicted, self.labelled
        )

    def update(self, interval: Summary, start: Millis) -> None:
        tallies = interval.tallies
        predicted = tallies.get("predicted", 0)
        if labelled := tallies.get("labelled", 0):
            self.predicted, self.labelled = (
                self.predicted + self.unlabelled + predicted,
                self.labelled + labelled,
            )
            self.unlabelled, self.is_overdue = 0, False
        elif predicted or (self.labelled and interval.n):  # Pairs with a default can come before their tally.
            self.onset = self.onset if self.unlabelled or self.is_overdue else start
            self.unlabelled, self.predicted_until = self.unlabelled + max(predicted, interval.n), start

    def notice(self) -> Notice:
        ever = "" if self.labelled else ", nor for any before"
        return Notice(
            f"No label has come for the predictions since {rfc3339(self.onset)}{ever}.",
            "Their producer may be down, or their ids may not match those of the predictions. "
            "The gate is inconclusive until labels come.",
        )

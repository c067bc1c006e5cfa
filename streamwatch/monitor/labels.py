"""Notices when predictions go on and their labels do not."""

from msgspec import Struct, structs

from streamwatch.events.reasons import UNLABELLED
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
        return self.is_overdue or self._is_beyond_chance(self.unlabelled)

    def _is_beyond_chance(self, unlabelled: int) -> bool:
        return unlabelled * self.labelled > _MISSING * max(self.predicted, self.labelled)

    def screened(self, summary: Summary) -> Summary:
        """Set a summary's pairs aside if all took the default label, in a run that is too long for chance."""
        tallies = summary.tallies
        if (
            not summary.n
            or tallies.get("labelled")
            or not self._is_beyond_chance(self.unlabelled + summary.n)
        ):
            return summary
        return structs.replace(summary, n=0, pairs=None, rows={}, tallies={**tallies, UNLABELLED: summary.n})

    def update(self, interval: Summary, start: Millis) -> None:
        tallies = interval.tallies
        predicted, defaults = tallies.get("predicted", 0), interval.n + tallies.get(UNLABELLED, 0)
        if labelled := tallies.get("labelled", 0):
            self.predicted, self.labelled = (
                self.predicted + self.unlabelled + predicted,
                self.labelled + labelled,
            )
            self.unlabelled, self.is_overdue = 0, False
        elif predicted or (self.labelled and defaults):  # Pairs with a default can come before their tally.
            self.onset = self.onset if self.unlabelled or self.is_overdue else start
            self.unlabelled, self.predicted_until = self.unlabelled + max(predicted, defaults), start

    def notice(self) -> Notice:
        ever = "" if self.labelled else ", nor for any before"
        return Notice(
            f"No label has come for the predictions since {rfc3339(self.onset)}{ever}.",
            "Their producer may be down, or their ids may not match those of the predictions. "
            "The gate is inconclusive until labels come.",
        )

"""The rules that every run over a finite input shares: when it is usable, and how far its outcomes are complete."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from streamwatch.errors import InputError
from streamwatch.events.batch import Events, event_count, label_counts
from streamwatch.events.parse import DeadLetter, Parsed
from streamwatch.events.reasons import UNUSED_OUTCOME, explain, faulty
from streamwatch.series import SeriesKey
from streamwatch.sources.files.reader import Columns
from streamwatch.times import Millis


class Complete(NamedTuple):
    """The time up to which each is complete, or None if they seem to have been left out."""

    outcomes: Millis | None
    labels: Millis | None


@dataclass
class InputTotals:
    """What has to be known of a whole input before it is joined. The totals of its pieces add up."""

    names: dict[int, SeriesKey] = field(default_factory=dict)
    accepted: int = 0
    outcomes: int = 0
    labels: int = 0  # Those in records of their own
    all_labels: int = 0
    latest: Millis = 0
    rejected: Counter[str] = field(default_factory=Counter)
    examples: list[DeadLetter] = field(default_factory=list)
    skipped: int = 0
    columns: Columns = field(default_factory=Columns)
    failure: str | None = None  # As text, since Spark would bury an exception in a Java trace
    uses_outcomes: bool = False  # Some outcome has met an exposure.

    @classmethod
    def of(cls, parsed: Parsed, events: Events) -> "InputTotals":
        counts = event_count(events), events.outcomes.height, *label_counts(events)
        return cls(events.names, *counts, parsed.latest, parsed.rejected, parsed.dead_letters, parsed.skipped)

    def add(self, other: "InputTotals") -> "InputTotals":
        self.names |= other.names
        self.accepted += other.accepted
        self.outcomes += other.outcomes
        self.labels += other.labels
        self.all_labels += other.all_labels
        self.latest = max(self.latest, other.latest)
        self.rejected += other.rejected
        self.examples = list({one.reason: one for one in reversed(self.examples + other.examples)}.values())
        self.skipped += other.skipped
        self.columns |= other.columns
        self.failure = self.failure or other.failure
        self.uses_outcomes |= other.uses_outcomes
        if self.uses_outcomes:  # Those of the other shards are then merely of other people.
            del self.rejected[UNUSED_OUTCOME]
        return self

    def complete_until(self, as_of: Millis | None) -> Complete:
        """Say how far outcomes and labels are complete: up to `as_of`, or else the last event, if there are any."""
        return Complete(
            *(self.latest if count and as_of is None else as_of for count in (self.outcomes, self.all_labels))
        )

    def require_usable(self) -> None:
        """Figures from the minority of an input would mislead, so refuse it and say why."""
        if self.failure:
            raise InputError(self.failure)
        faults = Counter(faulty(self.rejected))
        if self.accepted and faults.total() <= self.accepted:
            if self.labels == self.accepted:
                raise InputError("the input has labels but no predictions; name their files too")
            return
        if self.skipped and not faults:
            raise InputError(
                f"none of the {self.skipped:,} rows passes `where`, whose values have to match exactly, "
                "and is in one of the arms or treatments that the mapping names"
            )
        if not faults:
            raise InputError("the input has no events")
        lines = [
            f"{faults.total():,} of {faults.total() + self.accepted:,} rows were rejected:",
            *explain(faults),
        ]
        commonest = faults.most_common(1)[0][0]
        if example := next((one for one in self.examples if one.reason == commonest), None):
            text = example.record[:200].decode(errors="replace").strip()
            lines.append(f"For example {example.origin}, line {example.offset}: {text!r}")
        raise InputError("\n  ".join(lines))

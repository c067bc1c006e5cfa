"""Infers a convention of a whole file, such as its decimal mark, from the values that allow only one."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import polars as pl

from streamwatch.errors import InputError


@dataclass
class Convention:
    origin: str
    subject: str
    remedy: str
    choice: str | None = None
    _votes: Counter[str] = field(default_factory=Counter)
    _examples: dict[str, str] = field(default_factory=dict)

    def count(self, choice: str, values: pl.Series, lines: pl.Series, telling: pl.Series) -> None:
        """Count the values that are `telling`: those that can be read under this choice alone."""
        if votes := int(telling.sum()):
            self._votes[choice] += votes
            self._examples.setdefault(choice, example(values, lines, telling))

    def decide(self) -> None:
        """Settle the convention. A stray value of another is a bad row; with more of those, refuse the file."""
        if not self._votes:
            return
        self.choice = self.choice or self._votes.most_common(1)[0][0]
        agreeing = self._votes[self.choice]
        for other, votes in self._votes.items():
            if other != self.choice and votes > max(agreeing // 20, agreeing >= 4):
                raise InputError(
                    f"{self.origin}: {self._examples[self.choice]} and {self._examples[other]} "
                    f"disagree on {self.subject}; {self.remedy}"
                )

    def look_ahead(self, frames: Iterator[pl.DataFrame], survey: Callable[[pl.DataFrame], object]) -> None:
        for frame in frames:
            survey(frame)
            if self.choice:
                break

    def unsettled(self, doubtful: str) -> InputError:
        return InputError(
            f"{self.origin}: {doubtful} is ambiguous, and nothing in the file settles {self.subject}; "
            f"{self.remedy}"
        )


def example(values: pl.Series, lines: pl.Series, flagged: pl.Series) -> str:
    row = flagged.arg_true()[0]
    return f"{values.name} {values[row]!r} on line {lines[row]}"

"""The summary of a set of events, and the merge of several."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import polars as pl
from msgspec import Struct

from streamwatch.events.batch import Events, stack
from streamwatch.summary.counts import Counts
from streamwatch.summary.differences import Differences
from streamwatch.summary.reservoir import in_order, trimmed
from streamwatch.summary.uplift import Uplift

SAMPLED = ("pairs", "counts", "uplift")
_AT_ONCE = 64  # summaries; so a long stream of them takes bounded memory
_PAIRING = ("matched", "unmatched_a", "unmatched_b")


class Summary(Struct, frozen=True, array_like=True):
    """All that is kept of some events of one series. `Summary()` is empty; a kind without events is None."""

    n: int = 0  # a record of two kinds is one event
    pairs: Differences | None = None
    counts: Counts | None = None
    uplift: Uplift | None = None
    tallies: dict[str, int] = {}
    exact: bool = False  # no limit on bins or count rows
    reservoir: int = 0  # rows kept per kind, at most
    rows: dict[str, pl.DataFrame] = {}

    @property
    def counted(self) -> bool:
        """Whether count events give the UE, floor and mean.

        Scores and click rates are never pooled: of a series with both, the kind with more events is read.
        """
        return self.counts is not None and self.counts.n > (self.pairs.n if self.pairs else 0)

    def differences(self, higher_is_better: bool = True) -> Differences | None:
        """The pairs, or the click rates if `counted`, turned so that a positive d favours B."""
        raw = self.counts.rates if self.counts and self.counted else self.pairs
        return raw if raw is None or higher_is_better else raw.mirrored()

    @property
    def sample(self) -> Events:
        """The reservoirs' rows, by key."""
        return Events({}, **{kind: in_order(rows) for kind, rows in self.rows.items()})

    @property
    def rejected(self) -> dict[str, int]:
        return {reason: count for reason, count in sorted(self.tallies.items()) if reason not in _PAIRING}

    @property
    def match_rate(self) -> float | None:
        """The share of ids that arrived as halves and were paired; None if none did."""
        ids = sum(self.tallies.get(tally, 0) for tally in _PAIRING)
        return self.tallies.get("matched", 0) / ids if ids else None


def merge(summaries: Iterable[Summary]) -> Summary:
    """The summary of all their events, whatever the order.

    It is exact if all are. Its reservoir is the smallest of theirs, since a larger would not be uniform.
    """
    held: list[Summary] = []
    for summary in summaries:
        held.append(summary)
        if len(held) >= _AT_ONCE and not summary.exact:
            held = [_merged(held)]
    return _merged(held)


def _merged(parts: list[Summary]) -> Summary:
    if len(parts) == 1:
        return parts[0]
    tallies: Counter[str] = Counter()
    for part in parts:
        if part.tallies:
            tallies.update(part.tallies)
    parts = [part for part in parts if part.n or part.uplift]
    if not parts:
        return Summary(tallies=dict(tallies))
    exact, reservoir = all(part.exact for part in parts), min(part.reservoir for part in parts)
    pairs = [part.pairs for part in parts if part.pairs]
    counts = [part.counts for part in parts if part.counts]
    uplift = [part.uplift for part in parts if part.uplift]
    rows = {
        kind: trimmed(stack(frames), reservoir)
        for kind in SAMPLED
        if reservoir and (frames := [part.rows[kind] for part in parts if kind in part.rows])
    }
    with np.errstate(over="ignore", invalid="ignore"):
        return Summary(
            sum(part.n for part in parts),
            Differences.merge(pairs, exact) if pairs else None,
            Counts.merge(counts, exact) if counts else None,
            Uplift.merge(uplift, exact) if uplift else None,
            dict(tallies),
            exact,
            reservoir,
            rows,
        )

"""Defines the summary of a set of events, and merges several."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from msgspec import Struct

from streamwatch.events.attribution import CROSSED
from streamwatch.events.batch import Events, stack
from streamwatch.events.losses import LABEL_TALLIES
from streamwatch.summary.counts import Counts
from streamwatch.summary.differences import Differences
from streamwatch.summary.reservoir import in_order, trimmed
from streamwatch.summary.uplift import Uplift

SAMPLED = ("pairs", "counts", "uplift")
FOLDED = (*SAMPLED, "disagreements")
_AT_ONCE = 64  # summaries; so a long stream of them takes bounded memory
_PAIRING = ("matched", "unmatched_a", "unmatched_b")
_NOT_REJECTED = {*_PAIRING, *LABEL_TALLIES, CROSSED}


class Summary(Struct, frozen=True, array_like=True):
    """A summary is all that is kept of some events of one series. A kind without events is None."""

    n: int = 0  # a record of two kinds is one event
    pairs: Differences | None = None
    counts: Counts | None = None
    uplift: Uplift | None = None
    tallies: dict[str, int] = {}
    exact: bool = False  # no limit on bins or count rows
    reservoir: int = 0  # rows kept per kind, at most
    rows: dict[str, pl.DataFrame] = {}
    disagreement: Differences | None = None  # `d` is the distance between the predictions, and `a` is A's

    @property
    def counted(self) -> bool:
        """Tell whether count events give the UE, floor and mean.

        Scores and click rates are never pooled: of a series with both, the kind with more events is read.
        """
        return self.counts is not None and self.counts.n > (self.pairs.n if self.pairs else 0)

    def differences(self, higher_is_better: bool = True) -> Differences | None:
        """Return the pairs, or the click rates if `counted`, turned so that a positive d favours B."""
        raw = self.counts.rates if self.counts and self.counted else self.pairs
        return raw if raw is None or higher_is_better else raw.mirrored()

    @property
    def sample(self) -> Events:
        """Return the reservoirs' rows as events, sorted by key."""
        return Events({}, **{kind: in_order(rows) for kind, rows in self.rows.items()})

    @property
    def rejected(self) -> dict[str, int]:
        return {
            reason: count for reason, count in sorted(self.tallies.items()) if reason not in _NOT_REJECTED
        }

    @property
    def match_rate(self) -> float | None:
        """Return the share of ids that arrived as halves and were paired, or None if none did."""
        ids = self.tallies and sum(self.tallies.get(tally, 0) for tally in _PAIRING)
        return self.tallies.get("matched", 0) / ids if ids else None


def merge(summaries: Iterable[Summary]) -> Summary:
    """Merge summaries into that of all their events, whatever the order.

    It is exact if all are. Its reservoir is the smallest of theirs, since a larger would not be uniform.
    """
    held: list[Summary] = []
    for summary in summaries:
        held.append(summary)
        if len(held) >= _AT_ONCE and not summary.exact:
            held = [_merged(held)]
    return _merged(held)


def _merged(summaries: list[Summary]) -> Summary:
    if len(summaries) == 1:
        return summaries[0]
    tallies: dict[str, int] = {}
    for tally, count in [item for one in summaries if one.tallies for item in one.tallies.items()]:
        tallies[tally] = tallies.get(tally, 0) + count
    summaries = [one for one in summaries if one.n or one.uplift]
    if not summaries:
        return Summary(tallies=tallies)
    exact, reservoir = all(one.exact for one in summaries), min([one.reservoir for one in summaries])
    pairs = [one.pairs for one in summaries if one.pairs]
    counts = [one.counts for one in summaries if one.counts]
    uplift = [one.uplift for one in summaries if one.uplift]
    apart = [one.disagreement for one in summaries if one.disagreement]
    rows = {
        kind: trimmed(stack(frames), reservoir)
        for kind in SAMPLED
        if reservoir and (frames := [one.rows[kind] for one in summaries if kind in one.rows])
    }
    with np.errstate(over="ignore", invalid="ignore"):
        return Summary(
            sum([one.n for one in summaries]),
            Differences.merge(pairs, exact) if pairs else None,
            Counts.merge(counts, exact) if counts else None,
            Uplift.merge(uplift, exact) if uplift else None,
            tallies,
            exact,
            reservoir,
            rows,
            Differences.merge(apart, exact) if apart else None,
        )

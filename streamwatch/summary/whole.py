"""Defines the summary of a set of events, and merges several."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate
from typing import TypeVar

import numpy as np
import polars as pl
from msgspec import Struct, structs

from streamwatch.events.attribution import CROSSED
from streamwatch.events.batch import Events, stack
from streamwatch.events.losses import LABEL_TALLIES
from streamwatch.summary.counts import Counts
from streamwatch.summary.differences import Differences
from streamwatch.summary.reservoir import in_order, trimmed
from streamwatch.summary.uplift import Uplift

SAMPLED = ("pairs", "counts", "uplift")
FOLDED = (*SAMPLED, "disagreements")
_Kind = TypeVar("_Kind", Differences, Counts, Uplift)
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
    if len(summaries) < 2:
        return summaries[0] if summaries else Summary()
    return merge_each(summaries, [slice(0, len(summaries))])[0]


def merge_each(summaries: Sequence[Summary], parts: Sequence[slice]) -> list[Summary]:
    """Merge each part of a row of summaries, such as the windows that slide over it. Each has a start and a stop.

    That is quicker than `merge` for each, and the same if the summaries agree in exactness and reservoir.
    """
    sizes, pairs, counts, uplift, tallies, _, _, samples, apart = zip(
        *map(structs.astuple, summaries), strict=True
    )
    filled = [one for one in summaries if one.n or one.uplift]
    exact, reservoir = all(one.exact for one in filled), min([one.reservoir for one in filled], default=0)
    of_differences = partial(Differences.merge_each, exact=exact)
    with np.errstate(over="ignore", invalid="ignore"):
        kinds = (
            _of_kind(pairs, parts, of_differences),
            _of_kind(counts, parts, lambda row, own: [Counts.merge(row[part], exact) for part in own]),
            _of_kind(uplift, parts, lambda row, own: [Uplift.merge(row[part], exact) for part in own]),
            _of_kind(apart, parts, of_differences),
        )
    merged, has_tallies = [], any(tallies)
    for part, own_pairs, own_counts, own_uplift, own_apart in zip(parts, *kinds, strict=True):
        n, added = sum(sizes[part]), _added(tallies[part]) if has_tallies else {}
        if part.stop - part.start == 1:
            merged.append(summaries[part.start])
        elif n or own_uplift:
            rows = _sampled(samples[part], reservoir) if reservoir else {}
            merged.append(
                Summary(n, own_pairs, own_counts, own_uplift, added, exact, reservoir, rows, own_apart)
            )
        else:
            merged.append(Summary(tallies=added))
    return merged


def _of_kind(
    row: Sequence[_Kind | None],
    parts: Sequence[slice],
    merging: Callable[[list[_Kind], list[slice]], list[_Kind]],
) -> list[_Kind | None]:
    """Merge each part of a row that has gaps, by a function that takes neither gaps nor empty parts."""
    if not any(row):
        return [None] * len(parts)
    before = [0, *accumulate(map(bool, row))]
    own = [slice(before[part.start], before[part.stop]) for part in parts]
    filled = [part for part in own if part.start < part.stop]
    merged = iter(merging([one for one in row if one], filled) if filled else ())
    return [next(merged) if part.start < part.stop else None for part in own]


def _added(tallies: Iterable[dict[str, int]]) -> dict[str, int]:
    added: dict[str, int] = {}
    for one in tallies:
        for name, count in one.items():
            added[name] = added.get(name, 0) + count
    return added


def _sampled(samples: Sequence[dict[str, pl.DataFrame]], reservoir: int) -> dict[str, pl.DataFrame]:
    by_kind = {kind: [one[kind] for one in samples if kind in one] for kind in SAMPLED}
    return {kind: trimmed(stack(frames), reservoir) for kind, frames in by_kind.items() if frames}

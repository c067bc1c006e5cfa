"""The sliding window of one series, and the merged summary of all that is in it."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from itertools import islice

from msgspec import Struct

from streamwatch.summary import Summary, merge, merge_each
from streamwatch.times import Millis

_MOST_AHEAD, _EVENTS_AHEAD = 32, 8192  # Windows that are merged at once, and about their events together


class Piece(Struct, frozen=True):
    """A piece is a summary that stays in the window for the window's length, from `entered` on."""

    entered: Millis
    summary: Summary
    is_late: bool = False


class Window:
    """Merging thin intervals is nearly all fixed cost, so in a backlog the next windows are merged with this one."""

    def __init__(self, length: Millis, pieces: list[Piece]) -> None:
        self._length = length
        self._pieces, self._inside = pieces, slice(0, len(pieces))  # Those after `_inside` are foreseen.
        self._ahead: list[tuple[slice, Summary]] = []  # The window that ends with each of them, last first
        self.late = 0  # The events in the window that came late

    def slide(self, end: Millis, new: list[Piece], coming: Callable[[], Iterable[Piece]]) -> Summary:
        """Move the window's end, add these pieces, and return the summary of all that it then holds.

        `coming` foresees the pieces of the next slides. It may be wrong, which only costs time.
        """
        if self._ahead and len(new) == 1:
            foreseen = self._pieces[self._inside.stop]
            if foreseen.summary is new[0].summary and foreseen.entered == end:
                self._inside, summary = self._ahead.pop()
                return summary
        pieces = [one for one in self._pieces[self._inside] if one.entered > end - self._length] + new
        self._pieces, self._inside, self._ahead = pieces, slice(0, len(pieces)), []
        late = [one.summary.n for one in pieces if one.is_late]
        summary, self.late = merge([one.summary for one in pieces]), sum(late)
        if not late:  # Only then do pieces leave in their order.
            self._merge_ahead(islice(coming(), min(_EVENTS_AHEAD // (summary.n + 1), _MOST_AHEAD)))
        return summary

    def _merge_ahead(self, coming: Iterable[Piece]) -> None:
        first, pieces = len(self._pieces), self._pieces
        pieces += coming
        times = [one.entered for one in pieces]
        parts = [
            slice(bisect_right(times, times[at] - self._length), at + 1) for at in range(first, len(times))
        ]
        if parts:
            merged = merge_each([one.summary for one in pieces], parts)
            self._ahead = [*zip(parts, merged, strict=True)][::-1]

"""Sets aside events that repeat (series, kind, arm, id) close in event time. The first in the input counts.

Recent events are remembered as 64-bit fingerprints. Nearly every batch has no repeat, which its sorted fingerprints
prove quickly against the sorted old ones. Only those that occur twice get a closer look.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import polars as pl

from streamwatch.events.batch import Events, originals, stack, tally
from streamwatch.events.grouping import Positions, in_cache
from streamwatch.events.hashing import hash_values, hash_word
from streamwatch.events.kinds import KINDS, SCOPED, Kind
from streamwatch.events.reasons import CONFLICT, DUPLICATE
from streamwatch.settings.root import Settings
from streamwatch.times import Millis

# `digest` is a hash of the event's values, or 0 where they are unknown.
SEEN_ID = np.dtype([("print", "<u8"), ("time", "<i8"), ("digest", "<u4")])
SeenIds = npt.NDArray[np.void]
Prints = npt.NDArray[np.uint64]

_SMALL = 65_536  # Batches are remembered in blocks of at least this size.
_SLOTS_PER_PRINT = 2


def fingerprints(frame: pl.DataFrame, kind: Kind) -> Prints:
    prints: Prints = frame["key"].to_numpy() ^ frame[kind.owner].to_numpy().view(np.uint64)
    for side in kind.sides:
        prints ^= frame[side].to_numpy() * hash_word("b")
    prints ^= hash_word(kind.name)
    return prints


class Sieve:
    """Passes the fingerprints that are among some given ones, and at most 0.5% of the others.

    A fingerprint's high bits choose a slot, and it passes if the given ones of that slot have all of its low bits
    between them. Slots are in the order of the fingerprints, so it is several times as quick where those are sorted.
    """

    def __init__(self, prints: Prints) -> None:
        bits = (_SLOTS_PER_PRINT * len(prints)).bit_length()
        self._lacking, self._shift = np.full(1 << bits, 2**32 - 1, np.uint32), np.uint64(64 - bits)
        for part in in_cache(len(prints)):
            np.bitwise_and.at(self._lacking, self._slots(prints[part]), ~prints[part].astype(np.uint32))

    def _slots(self, prints: Prints) -> Positions:
        return (prints >> self._shift).view(np.int64)

    def passes(self, prints: Prints) -> npt.NDArray[np.intp]:
        """Return the positions of the fingerprints that pass."""
        passed = np.empty(len(prints), bool)
        for part in in_cache(len(prints)):
            lacking = self._lacking.take(self._slots(prints[part]))
            lacking &= prints[part].astype(np.uint32)
            np.equal(lacking, 0, out=passed[part])
        return np.flatnonzero(passed)


class PrintSet:
    """This set of fingerprints or other hashes is asked for many at a time."""

    def __init__(self, prints: Prints) -> None:
        self.ordered = np.sort(prints)

    @cached_property
    def _sieve(self) -> Sieve:
        return Sieve(self.ordered)

    def repeats(self) -> Prints:
        """Return those that it was given more than once."""
        later = self.ordered[1:]
        return later.compress(later == self.ordered[:-1])

    def find(self, others: Prints) -> npt.NDArray[np.intp]:
        """Return the positions of those of the others that it has. This is quickest if they are sorted."""
        places = self._sieve.passes(others)
        nearest = self.ordered.take(self.ordered.searchsorted(suspects := others[places]), mode="clip")
        return places.compress(nearest == suspects)

    def has_any(self, others: Prints) -> bool:
        """Tell whether it has any of the others. Where it has many, the first few show that."""
        return any(len(self.find(some)) for some in np.split(others, [256]))


class _Block(NamedTuple):
    ids: SeenIds
    ordered: Prints  # Their fingerprints, in a few sorted runs
    kinds: frozenset[Kind] = frozenset(KINDS)  # Those that they may be of


class Archive:
    """Keeps seen ids in files, for an input that may go back in time. One that never does only writes here."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._blocks: list[tuple[Path, Millis, Millis]] = []  # With their first and last times

    def keep(self, block: SeenIds) -> None:
        if len(block):
            path = self._folder / f"{len(self._blocks)}.ids"
            path.write_bytes(block.data)  # A tenth of the time of `tofile`
            self._blocks.append((path, block["time"].min(), block["time"].max()))

    def overlapping(self, times: pl.Series, within: Millis) -> Iterator[SeenIds]:
        """Yield the blocks whose times overlap these."""
        known = times.fill_null(0).to_numpy()
        earliest, latest = known.min(), known.max()
        for path, first, last in self._blocks:
            if earliest <= last and first <= latest + within:
                yield np.frombuffer(path.read_bytes(), SEEN_ID)


class Memory:
    """Remembers the ids of the last `capacity` events or somewhat more. Of two repeats, the one that came first counts.

    Older events go to the `archive`, and are forgotten if there is none.
    """

    def __init__(self, settings: Settings, archive: Archive | None = None) -> None:
        self._settings, self._archive = settings, archive
        self.within = settings.duplicates.within
        self.capacity = settings.duplicates.remember
        self._blocks: deque[_Block] = deque()
        self._archived_kinds = frozenset[Kind]()

    @property
    def kinds(self) -> frozenset[Kind]:
        """The kinds of event that it may remember."""
        return self._archived_kinds.union(*(one.kinds for one in self._blocks))

    def filter(self, events: Events) -> tuple[Events, Counter[str], SeenIds]:
        """Return the new events with tallies of the others, the counts of those, and what to store to remember all."""
        found, blocks = {}, []
        for kind, frame in _with_ids(events, self._settings):
            ids, times = np.empty(frame.height, SEEN_ID), frame["time"]
            ids["print"] = prints = fingerprints(frame, kind)
            ids["time"] = (times.fill_null(0) if times.has_nulls() else times).to_numpy()
            ids["digest"] = hash_values(frame, kind.values)
            new = PrintSet(prints)
            found[kind] = self._repeats(frame, kind, new)
            # Repeats too, so that where a batch ends makes no difference
            blocks.append(_Block(ids, new.ordered, frozenset({kind})))
        block = _joined(blocks or [_Block(np.empty(0, SEEN_ID), np.empty(0, np.uint64), frozenset())])
        self._keep(block)
        return *_set_aside(events, found, self._settings), block.ids

    def recall(self, wanted: PrintSet, times: pl.Series) -> Iterator[SeenIds]:
        """Yield, oldest first, the blocks that may have some fingerprints, which are of events at these times."""
        if self._archive:
            yield from self._archive.overlapping(times, self.within)
        yield from (one.ids for one in self._blocks if wanted.has_any(one.ordered))

    def _repeats(self, frame: pl.DataFrame, kind: Kind, new: PrintSet) -> pl.DataFrame:
        found, old = [], []
        # The oldest seen id decides, so they can be looked at a few at a time.
        for block in self.recall(new, frame["time"]):
            old.append(block.take(new.find(block["print"])))
            if sum(map(len, old)) > 2 * self.capacity:
                found.append(_repeats(frame, kind, new, self.within, old))
                old = []
        repeats = stack([*found, _repeats(frame, kind, new, self.within, old)])
        if not found or not repeats.height:
            return repeats
        return repeats.sort("is_remembered", descending=True, maintain_order=True).unique("row", keep="first")

    def remember(self, ids: SeenIds) -> None:
        self._keep(_Block(ids, np.sort(ids["print"])))

    def _keep(self, block: _Block) -> None:
        if self._blocks and len(self._blocks[-1].ids) < _SMALL:
            block = _joined([self._blocks.pop(), block])
        self._blocks.append(block)
        held = sum(len(one.ids) for one in self._blocks)
        while held - len(self._blocks[0].ids) >= self.capacity:
            oldest = self._blocks.popleft()
            held -= len(oldest.ids)
            if self._archive:
                self._archive.keep(oldest.ids)
                self._archived_kinds |= oldest.kinds


def _joined(blocks: list[_Block]) -> _Block:
    if len(blocks) == 1:
        return blocks[0]
    # NumPy copies records field by field, and plain bytes ten times as fast.
    ids = np.concatenate([one.ids.view(np.uint8) for one in blocks]).view(SEEN_ID)
    kinds = frozenset[Kind]().union(*(one.kinds for one in blocks))
    return _Block(ids, np.concatenate([one.ordered for one in blocks]), kinds)


def distinct(events: Events, settings: Settings, seen: Sequence[SeenIds] = ()) -> tuple[Events, Counter[str]]:
    """Return the events without their repeats but with tallies of them, and the counts of those by reason.

    The ids in `seen` came before them.
    """
    found = {}
    for kind, frame in _with_ids(events, settings):
        new = PrintSet(fingerprints(frame, kind))
        old = [block.take(new.find(block["print"])) for block in seen]
        found[kind] = _repeats(frame, kind, new, settings.duplicates.within, old)
    return _set_aside(events, found, settings)


def _with_ids(events: Events, settings: Settings) -> Iterator[tuple[Kind, pl.DataFrame]]:
    for kind, frame in events.of(KINDS if settings.duplicates.within else ()):
        if kind in SCOPED or ("id" in frame.columns and frame["id"].count()):
            yield kind, frame


def _set_aside(
    events: Events, found: dict[Kind, pl.DataFrame], settings: Settings
) -> tuple[Events, Counter[str]]:
    frames = {kind.name: rows.drop("lag") if "lag" in rows.columns else rows for kind, rows in events.of()}
    tallies, counts = [events.tallies], Counter[str]()
    for kind, repeats in found.items():
        if (
            kind in SCOPED and kind.id_recurs and repeats.height
        ):  # Only the join knows the series that a conflict concerns.
            repeats = repeats.filter(~pl.col("differs"))
        if not repeats.height:
            continue
        frame = frames[kind.name]
        frames[kind.name] = without(frame, repeats["row"])
        aside = frame.select(pl.col("^(series|time|repeat|copy)$"))[repeats["row"]].with_columns(
            repeats["differs"]
        )
        if "repeat" in aside.columns:  # The record is counted as a pair.
            aside = aside.filter(~pl.col("repeat").fill_null(False))
        differs = originals(aside)["differs"]
        counts += Counter({CONFLICT: int(differs.sum()), DUPLICATE: int((~differs).sum())})
        if kind not in SCOPED:
            reason = pl.when("differs").then(pl.lit(CONFLICT)).otherwise(pl.lit(DUPLICATE))
            tallies.append(tally(aside, reason, settings.evaluate_every))
    return Events(events.names, tallies=stack(tallies), **frames), counts


def without(frame: pl.DataFrame, rows: pl.Series) -> pl.DataFrame:
    """Return the frame less the rows of these numbers."""
    keep = np.ones(frame.height, bool)
    keep[rows.to_numpy()] = False
    return frame.filter(keep)


def repeated(prints: Iterable[Prints]) -> pl.Series:
    """Return the values that occur more than once, in all the arrays together."""
    return pl.Series(PrintSet(np.concatenate(list(prints))).repeats())


def with_first(rows: pl.DataFrame, within: Millis) -> pl.DataFrame:
    """Keep the rows that have the `print` of an earlier row at most `within` from their `time`.

    `first` is the number of the earliest such row, and `differs` tells whether that has another `digest`.
    """
    ordered = rows.with_row_index("number").sort("print", "time")
    # On this axis, rows are within reach of each other only if they share their print.
    step = pl.when(pl.col("print") == pl.col("print").shift()).then(pl.col("time").diff())
    ordered = ordered.with_columns(at=step.fill_null(within + 1).clip(upper_bound=within + 1).cum_sum())
    number, at, reach = pl.col("number"), pl.col("at"), f"{within + 1}i"
    after = number.reverse().rolling_min_by(-at.reverse(), reach).reverse()
    ordered = ordered.with_columns(first=pl.min_horizontal(number.rolling_min_by(at, reach), after))
    later = ordered.filter(pl.col("first") < number)
    counted = rows["digest"].gather(later["first"])
    return later.with_columns(differs=(counted != later["digest"]) & (counted != 0))


def _repeats(
    frame: pl.DataFrame, kind: Kind, given: PrintSet, within: Millis, blocks: list[SeenIds]
) -> pl.DataFrame:
    """Find each `row` that repeats an earlier one or a seen id, and whether it `differs` from that.

    The frame has the `given` fingerprints, and the blocks have no others.
    """
    suspects = pl.Series(np.concatenate([given.repeats(), *(block["print"] for block in blocks)]))
    if not len(suspects):
        return pl.DataFrame()
    suspect = pl.col("print").is_in(suspects.implode())
    values = [name for name in kind.values if name in frame.columns]
    new = frame.select(pl.col("time").fill_null(0), *values, print=fingerprints(frame, kind)).with_row_index(
        "row"
    )
    new = new.filter(suspect & (frame["id"].is_not_null() if "id" in frame.columns else True))
    new = new.select("row", "print", "time", digest=hash_values(new, values))
    old = [pl.DataFrame({name: block[name] for name in ("print", "time", "digest")}) for block in blocks]
    found = with_first(pl.concat([*old, new], how="diagonal"), 0 if kind.id_recurs else within)
    return found.drop_nulls("row").select(
        "row", "differs", is_remembered=pl.col("first") < sum(map(len, old))
    )

"""Drops events that repeat (series, kind, arm, id) close in event time.

Recent events are remembered as 64-bit fingerprints. Nearly every batch has no repeat. A sieve rules out most
old fingerprints, and one sort of the rest with the new ones proves it; only those that repeat get a closer look.
"""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import numpy.typing as npt
import polars as pl

from streamwatch.events.batch import Events, event_count
from streamwatch.events.validate import VALUES
from streamwatch.times import Millis

SIGHTING = np.dtype([("print", "<u8"), ("time", "<i8"), ("lane", "<u4")])
Sightings = npt.NDArray[np.void]

_SMALL = 65_536  # Batches are remembered in blocks of at least this size.
_SLOTS_PER_PRINT = 16


def _salt(word: str) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.blake2b(word.encode(), digest_size=8).digest()))


def fingerprints(frame: pl.DataFrame, kind: str) -> npt.NDArray[np.uint64]:
    owner = frame["scope" if kind == "outcomes" else "series"].to_numpy().view(np.uint64)
    prints: npt.NDArray[np.uint64] = frame["key"].to_numpy() ^ owner ^ _salt(kind)
    return prints ^ (frame["arm"].to_numpy() * _salt("b")) if kind == "halves" else prints


class _Sieve:
    """Passes the sightings that have one of some fingerprints, and at most 6% of the others."""

    def __init__(self, prints: npt.NDArray[np.uint64]) -> None:
        self._slots = np.zeros(1 << (_SLOTS_PER_PRINT * len(prints)).bit_length(), bool)
        self._slots[self._places(prints)] = True

    def _places(self, prints: npt.NDArray[np.uint64]) -> npt.NDArray[np.int64]:
        return prints.view(np.int64) & (len(self._slots) - 1)

    def __call__(self, block: Sightings) -> Sightings:
        return block.take(np.flatnonzero(self._slots.take(self._places(block["print"]))))


class Archive:
    """Sightings in files, for an input that may go back in time. One that never does only writes here."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._blocks: list[tuple[Path, Millis, Millis]] = []  # With their first and last times

    def keep(self, block: Sightings) -> None:
        if len(block):
            path = self._folder / f"{len(self._blocks)}.sightings"
            path.write_bytes(block.data)  # A tenth of the time of `tofile`
            self._blocks.append((path, block["time"].min(), block["time"].max()))

    def overlapping(self, new: Sightings, within: Millis) -> Iterator[Sightings]:
        """The blocks that `new` goes back into."""
        earliest, latest = new["time"].min(), new["time"].max()
        for path, first, last in self._blocks:
            if earliest <= last and first <= latest + within:
                yield np.frombuffer(path.read_bytes(), SIGHTING)


class Memory:
    """The last `capacity` events or somewhat more. Of two repeats, the one that came first counts.

    Older events go to the `archive`, and are forgotten if there is none.
    """

    def __init__(
        self, within: Millis, capacity: int, blocks: Iterable[Sightings] = (), archive: Archive | None = None
    ) -> None:
        self._archive = archive
        self.within = within
        self.capacity = capacity
        self._blocks: deque[Sightings] = deque()
        for block in blocks:
            self._remember(block)

    def filter(self, events: Events) -> tuple[Events, int, Sightings]:
        """The events that are new, how many were not, and what has to be stored to remember them."""
        frames, seen = {}, [np.empty(0, SIGHTING)]
        for kind in VALUES:
            frame: pl.DataFrame = getattr(events, kind)
            if self.within and frame.height and (kind == "outcomes" or "id" in frame.columns):
                sightings = np.empty(frame.height, SIGHTING)
                sightings["print"] = fingerprints(frame, kind)
                sightings["time"], sightings["lane"] = frame["time"].to_numpy(), frame["lane"].to_numpy()
                frame = _without(frame, self._repeats(frame, sightings))
                seen.append(sightings)  # Repeats too, so that where a batch ends makes no difference
            frames[kind] = frame.drop("lane", strict=False)
        fresh = replace(events, **frames)  # type: ignore[arg-type]
        block = seen[1] if len(seen) == 2 else np.concatenate(seen)
        self._remember(block)
        return fresh, event_count(events) - event_count(fresh), block

    def _repeats(self, frame: pl.DataFrame, new: Sightings) -> npt.NDArray[np.uint32]:
        archived = self._archive.overlapping(new, self.within) if self._archive else ()
        found, old = [], []
        # One earlier sighting is enough to make a repeat, so they can be looked at a few at a time.
        for block in map(_Sieve(new["print"]), chain(self._blocks, archived)):
            old.append(block)
            if sum(map(len, old)) > 2 * self.capacity:
                found.append(_repeats(frame, new["print"], self.within, old, ()))
                old = []
        return np.concatenate([*found, _repeats(frame, new["print"], self.within, old, ())])

    def _remember(self, block: Sightings) -> None:
        if self._blocks and len(self._blocks[-1]) < _SMALL:
            block = np.concatenate([self._blocks.pop(), block])
        self._blocks.append(block)
        held = sum(map(len, self._blocks))
        while held - len(self._blocks[0]) >= self.capacity:
            oldest = self._blocks.popleft()
            held -= len(oldest)
            if self._archive:
                self._archive.keep(oldest)


def distinct(frame: pl.DataFrame, kind: str, within: Millis) -> pl.DataFrame:
    """The frame without its repeats. Where they disagree, their values decide and not their order."""
    if not (within and frame.height and (kind == "outcomes" or "id" in frame.columns)):
        return frame
    values = [name for name in VALUES[kind] if name in frame.columns]
    return _without(frame, _repeats(frame, fingerprints(frame, kind), within, (), values))


def _without(frame: pl.DataFrame, rows: npt.NDArray[np.uint32]) -> pl.DataFrame:
    if not len(rows):
        return frame
    keep = np.ones(frame.height, bool)
    keep[rows] = False
    return frame.filter(keep)


def _repeats(
    frame: pl.DataFrame,
    prints: npt.NDArray[np.uint64],
    within: Millis,
    blocks: Iterable[Sightings],
    tie_break: Iterable[str],
) -> npt.NDArray[np.uint32]:
    """The rows to drop. Occurrences of an id with no gap over `within` between them are one event."""
    ordered = np.concatenate([prints, *(block["print"] for block in blocks)])
    ordered.sort()
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated):
        return np.empty(0, np.uint32)
    suspect = pl.col("print").is_in(pl.Series(repeated).implode())
    new = (
        frame.select(pl.col("time").fill_null(0), *tie_break).with_columns(print=prints).with_row_index("row")
    )
    if "id" in frame.columns:
        new = new.filter(frame["id"].is_not_null())
    old = [pl.DataFrame({"print": block["print"], "time": block["time"]}) for block in blocks]
    both = pl.concat([*old, new], how="diagonal").filter(suspect).sort("print", "time")
    starts = (pl.col("print") != pl.col("print").shift()) | (pl.col("time").diff() > within)
    # Remembered rows have no number, and so sort first in their run.
    ranked = both.with_columns(run=starts.fill_null(True).cum_sum()).sort(
        "run", *(("time", *tie_break) if tie_break else ()), "row"
    )
    return ranked.filter(pl.col("run") == pl.col("run").shift())["row"].drop_nulls().to_numpy()

"""Sets aside events that repeat (series, kind, arm, id) close in event time. The first in the input counts.

Recent events are remembered as 64-bit fingerprints. Nearly every batch has no repeat. A sieve rules out most
old fingerprints, and one sort of the rest with the new ones proves it; only those that repeat get a closer look.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import numpy.typing as npt
import polars as pl

from streamwatch.events.batch import Events, originals, stack, tally
from streamwatch.events.hashing import hash_values, hash_word
from streamwatch.events.kinds import KINDS, SCOPED, Kind
from streamwatch.events.reasons import CONFLICT, DUPLICATE
from streamwatch.settings.root import Settings
from streamwatch.times import Millis

# `digest` is a hash of the event's values, or 0 where they are unknown.
SEEN_ID = np.dtype([("print", "<u8"), ("time", "<i8"), ("digest", "<u4")])
SeenIds = npt.NDArray[np.void]

_SMALL = 65_536  # Batches are remembered in blocks of at least this size.
_SLOTS_PER_PRINT = 16


def fingerprints(frame: pl.DataFrame, kind: Kind) -> npt.NDArray[np.uint64]:
    prints: npt.NDArray[np.uint64] = frame["key"].to_numpy() ^ frame[kind.owner].to_numpy().view(np.uint64)
    for side in kind.sides:
        prints ^= frame[side].to_numpy() * hash_word("b")
    return prints ^ hash_word(kind.name)


class Sieve:
    """Passes the seen ids that have one of some fingerprints, and at most 6% of the others."""

    def __init__(self, prints: npt.NDArray[np.uint64]) -> None:
        self._slots = np.zeros(1 << (_SLOTS_PER_PRINT * len(prints)).bit_length(), bool)
        self._slots[self._places(prints)] = True

    def _places(self, prints: npt.NDArray[np.uint64]) -> npt.NDArray[np.int64]:
        return prints.view(np.int64) & (len(self._slots) - 1)

    def passes(self, prints: npt.NDArray[np.uint64]) -> npt.NDArray[np.intp]:
        """Return the positions of the fingerprints that pass."""
        return np.flatnonzero(self._slots.take(self._places(prints)))

    def __call__(self, block: SeenIds) -> SeenIds:
        return block.take(self.passes(block["print"]))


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

    def overlapping(self, new: SeenIds, within: Millis) -> Iterator[SeenIds]:
        """Yield the blocks whose times overlap those of `new`."""
        earliest, latest = new["time"].min(), new["time"].max()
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
        self._blocks: deque[SeenIds] = deque()

    def filter(self, events: Events) -> tuple[Events, Counter[str], SeenIds]:
        """Return the new events with tallies of the others, the counts of those, and what to store to remember all."""
        found, seen = {}, [np.empty(0, SEEN_ID)]
        for kind, frame in _with_ids(events, self._settings):
            ids = np.empty(frame.height, SEEN_ID)
            ids["print"] = fingerprints(frame, kind)
            ids["time"] = frame["time"].fill_null(0).to_numpy()
            ids["digest"] = hash_values(frame, kind.values)
            found[kind] = self._repeats(frame, kind, ids)
            seen.append(ids)  # Repeats too, so that where a batch ends makes no difference
        block = seen[1] if len(seen) == 2 else np.concatenate(seen)
        self.remember(block)
        return *_set_aside(events, found, self._settings), block

    def _repeats(self, frame: pl.DataFrame, kind: Kind, new: SeenIds) -> pl.DataFrame:
        archived = self._archive.overlapping(new, self.within) if self._archive else ()
        found, old = [], []
        # The oldest seen id decides, so they can be looked at a few at a time.
        for block in map(Sieve(new["print"]), chain(archived, self._blocks)):
            old.append(block)
            if sum(map(len, old)) > 2 * self.capacity:
                found.append(_repeats(frame, kind, new["print"], self.within, old))
                old = []
        repeats = stack([*found, _repeats(frame, kind, new["print"], self.within, old)])
        if not found or not repeats.height:
            return repeats
        return repeats.sort("is_remembered", descending=True, maintain_order=True).unique("row", keep="first")

    def remember(self, block: SeenIds) -> None:
        if self._blocks and len(self._blocks[-1]) < _SMALL:
            block = np.concatenate([self._blocks.pop(), block])
        self._blocks.append(block)
        held = sum(map(len, self._blocks))
        while held - len(self._blocks[0]) >= self.capacity:
            oldest = self._blocks.popleft()
            held -= len(oldest)
            if self._archive:
                self._archive.keep(oldest)


def distinct(events: Events, settings: Settings, seen: Sequence[SeenIds] = ()) -> tuple[Events, Counter[str]]:
    """Return the events without their repeats but with tallies of them, and the counts of those by reason.

    The ids in `seen` came before them.
    """
    found = {}
    for kind, frame in _with_ids(events, settings):
        prints = fingerprints(frame, kind)
        old = list(map(Sieve(prints), seen)) if seen else []
        found[kind] = _repeats(frame, kind, prints, settings.duplicates.within, old)
    return _set_aside(events, found, settings)


def _with_ids(events: Events, settings: Settings) -> Iterator[tuple[Kind, pl.DataFrame]]:
    for kind, frame in events.of(KINDS if settings.duplicates.within else ()):
        if kind in SCOPED or ("id" in frame.columns and frame["id"].count()):
            yield kind, frame


def _set_aside(
    events: Events, found: dict[Kind, pl.DataFrame], settings: Settings
) -> tuple[Events, Counter[str]]:
    frames = {kind.name: rows.drop("lag", strict=False) for kind, rows in events.of()}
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


def repeated(prints: Iterable[npt.NDArray[np.uint64]]) -> pl.Series:
    """Return the values that occur more than once, in all the arrays together."""
    ordered = np.concatenate(list(prints))
    ordered.sort()
    return pl.Series(ordered[1:][ordered[1:] == ordered[:-1]])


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
    frame: pl.DataFrame, kind: Kind, prints: npt.NDArray[np.uint64], within: Millis, blocks: list[SeenIds]
) -> pl.DataFrame:
    """Find each `row` that repeats an earlier one or a seen id, and whether it `differs` from that."""
    suspects = repeated([prints, *(block["print"] for block in blocks)])
    if not len(suspects):
        return pl.DataFrame()
    suspect = pl.col("print").is_in(suspects.implode())
    values = [name for name in kind.values if name in frame.columns]
    new = frame.select(pl.col("time").fill_null(0), *values).with_columns(print=prints).with_row_index("row")
    new = new.filter(suspect & (frame["id"].is_not_null() if "id" in frame.columns else True))
    new = new.select("row", "print", "time", digest=hash_values(new, values))
    old = [
        pl.DataFrame({name: block[name] for name in ("print", "time", "digest")}).filter(suspect)
        for block in blocks
    ]
    found = with_first(pl.concat([*old, new], how="diagonal"), 0 if kind.id_recurs else within)
    return found.drop_nulls("row").select(
        "row", "differs", is_remembered=pl.col("first") < sum(map(len, old))
    )

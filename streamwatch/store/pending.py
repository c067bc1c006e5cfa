"""Rows that wait for a join, as chunks of columns: one per kind, interval and save."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl
import sqlalchemy as sql
from sqlalchemy import Connection

from streamwatch.events.attribution import arm_prints, link
from streamwatch.events.batch import stack
from streamwatch.events.duplicates import Sieve
from streamwatch.events.kinds import EXPOSURES, OUTCOMES, WAITING_IN_SERIES
from streamwatch.store.chunks import pack_census, unpack_all
from streamwatch.store.database import batches, delete_ids, get, insert_rows, put
from streamwatch.store.schema import pending
from streamwatch.summary.encoding import encode_frames
from streamwatch.times import Millis

# The name of a kind of event that waits, or of what a join keeps of settled rows to know their repeats by
PendingKind: TypeAlias = str

# What the join of labels keeps: predictions that wait for their label, those that wait out `attribution` instead,
# labels for predictions that are yet to come, and tallies of intervals that the labels have not reached.
UNLABELLED, MATURING, KEPT_LABELS, HELD_TALLIES = "unlabelled", "maturing", "kept_labels", "held_tallies"
UNPAIRED = "unpaired"  # Single predictions that found no other within `pair_wait`
OF_LABELS = UNPAIRED, UNLABELLED, MATURING, KEPT_LABELS, HELD_TALLIES

OF_SERIES = [*(kind.name for kind in WAITING_IN_SERIES), UNPAIRED, UNLABELLED, MATURING]
_LOOKED_UP_BY: dict[PendingKind, Callable[[pl.DataFrame], pl.Series]] = {
    UNLABELLED: link,
    KEPT_LABELS: itemgetter("key"),
    UNPAIRED: itemgetter("key"),
    EXPOSURES.name: arm_prints,
}
_PIECE_ROWS, _SMALL = 250_000, 25_000
_LOST = "pending_lost"


class Chunk(NamedTuple):
    kind: PendingKind
    start: Millis  # Of the interval that its rows are in
    due: Millis  # The stream's time from which they may be joined, or, for outcomes and people, dropped
    height: int
    census: bytes
    frame: bytes
    shard: int | None = None  # Set where all its ids are of one shard
    ids: bytes | None = None

    @classmethod
    def of(cls, kind: PendingKind, start: Millis, due: Millis, rows: pl.DataFrame) -> "Chunk":
        return next(cls.all_of(kind, {(start, due): rows}))

    @classmethod
    def all_of(
        cls, kind: PendingKind, pieces: Mapping[tuple[Millis, Millis], pl.DataFrame]
    ) -> Iterator["Chunk"]:
        """Make a chunk of the rows of each start and due time. Small ones are far quicker to encode together."""
        owner = "series" if kind in OF_SERIES else "scope" if kind == OUTCOMES.name else None
        for ((start, due), rows), frame in zip(
            pieces.items(), encode_frames([*pieces.values()]), strict=True
        ):
            ids = (
                _LOOKED_UP_BY[kind](rows).to_numpy().astype("<u8").tobytes()
                if kind in _LOOKED_UP_BY
                else None
            )
            yield cls(
                kind, start, due, rows.height, pack_census(rows[owner]) if owner else b"", frame, ids=ids
            )


class Listed(NamedTuple):
    id: int
    start: Millis
    due: Millis
    height: int
    shard: int | None


def append(db: Connection, chunks: Iterable[Chunk]) -> None:
    """Insert large chunks one by one, while the next is still being encoded."""
    for is_large, some in groupby(chunks, lambda chunk: chunk.height >= _SMALL):
        for rows in ([chunk] for chunk in some) if is_large else [list(some)]:
            insert_rows(db, pending, Chunk._fields, rows)


def listing(
    db: Connection,
    kind: PendingKind,
    *,
    due_by: Millis | None = None,
    starts: tuple[Millis, Millis] | None = None,
) -> list[Listed]:
    """List chunks in order of time. `starts` is a half-open range."""
    query = sql.select(*(pending.c[name] for name in Listed._fields)).where(pending.c.kind == kind)
    if due_by is not None:
        query = query.where(pending.c.due <= due_by)
    if starts is not None:
        query = query.where(pending.c.start >= starts[0], pending.c.start < starts[1])
    return [Listed(*row) for row in db.execute(query.order_by(pending.c.start, pending.c.due, pending.c.id))]


def holding(db: Connection, kind: PendingKind, keys: pl.Series) -> list[Listed]:
    """List, oldest first, the chunks that have any of these hashes of ids. No rows are read."""
    wanted = np.sort(keys.to_numpy())
    sieve, found = Sieve(wanted), set()
    query = sql.select(pending.c.id, pending.c.ids).where(pending.c.kind == kind)
    for id, packed in db.execute(query.execution_options(yield_per=16)):
        ids = np.frombuffer(packed, "<u8", len(packed) // 8)
        suspects = ids[sieve.passes(ids)]
        # The first few settle most chunks that have any, and sorting makes the search of the rest quick.
        searches = (np.sort(some) for some in np.split(suspects, [64]))
        if any((wanted.take(wanted.searchsorted(some), mode="clip") == some).any() for some in searches):
            found.add(id)
    return sorted(one for one in listing(db, kind) if one.id in found)


def sift(db: Connection, kind: PendingKind, sieve: Sieve, before: Millis) -> pl.DataFrame:
    """List the hashes of ids from before a time that pass a sieve, each as a `print` with its interval's `start`."""
    prints, starts = [np.empty(0, np.uint64)], [0]
    query = sql.select(pending.c.start, pending.c.ids).where(pending.c.kind == kind, pending.c.start < before)
    for start, packed in db.execute(query.execution_options(yield_per=16)):
        ids = np.frombuffer(packed or b"", "<u8")  # Chunks of format 1 have none.
        prints.append(ids[sieve.passes(ids)])
        starts.append(start)
    return pl.DataFrame({"print": np.concatenate(prints), "start": np.repeat(starts, list(map(len, prints)))})


def pieces(db: Connection, chunks: Sequence[Listed]) -> Iterator[pl.DataFrame]:
    """Yield the rows of the chunks, a bounded number at a time."""
    for group in groups(chunks):
        yield load(db, group)


def groups(chunks: Sequence[Listed], size: int = _PIECE_ROWS) -> Iterator[list[Listed]]:
    group: list[Listed] = []
    rows = 0
    for chunk in chunks:
        group.append(chunk)
        rows += chunk.height
        if rows >= size:
            yield group
            group, rows = [], 0
    if group:
        yield group


def load(db: Connection, chunks: Sequence[Listed]) -> pl.DataFrame:
    return stack(frames(db, chunks).values())


def frames(db: Connection, chunks: Sequence[Listed]) -> dict[int, pl.DataFrame]:
    """Return the rows of each chunk by its id. A damaged one is deleted, and counted for `take_lost`."""
    found, query = {}, sql.select(pending.c.id, pending.c.height, pending.c.frame).order_by(pending.c.id)
    for batch in batches([chunk.id for chunk in chunks]):
        stored = db.execute(query.where(pending.c.id.in_(batch))).all()
        unpacked = unpack_all([row.frame for row in stored])
        for (id, height, _), rows in zip(stored, unpacked, strict=True):
            if rows is not None:
                found[id] = rows
            else:
                delete_ids(db, pending, [id])
                put(db, _LOST, str(int(get(db, _LOST) or 0) + height))
    return found


def take_lost(db: Connection) -> int:
    """Return the number of rows that were lost in damaged chunks since the last call."""
    if lost := int(get(db, _LOST) or 0):
        put(db, _LOST, "0")
    return lost


def remove(db: Connection, chunks: Sequence[Listed]) -> None:
    delete_ids(db, pending, [chunk.id for chunk in chunks])


def census(db: Connection, kinds: Sequence[PendingKind] = OF_SERIES) -> pl.DataFrame:
    """Count the `rows` that wait for a join, per `series` and interval `start`. Outcomes are counted per scope."""
    query = sql.select(pending.c.start, pending.c.census).where(pending.c.kind.in_(kinds))
    chunks = db.execute(query).all()
    series, rows = np.frombuffer(b"".join(chunk.census for chunk in chunks), "<i8").reshape(-1, 2).T
    starts = np.array([chunk.start for chunk in chunks], np.int64).repeat(
        [len(c.census) // 16 for c in chunks]
    )
    counted = pl.DataFrame({"series": series, "start": starts, "rows": rows})
    return counted.group_by("series", "start").sum() if chunks else counted


def series_in(db: Connection, kind: PendingKind, due_by: Millis) -> dict[int, list[int]]:
    """Return the series of each chunk that is due, by the chunk's id."""
    query = sql.select(pending.c.id, pending.c.census).where(pending.c.kind == kind, pending.c.due <= due_by)
    return {id: np.frombuffer(census, "<i8")[::2].tolist() for id, census in db.execute(query)}


def totals(db: Connection) -> Counter[str]:
    """Count the rows of each kind."""
    query = sql.select(pending.c.kind, sql.func.sum(pending.c.height)).group_by(pending.c.kind)
    return Counter({kind: int(rows) for kind, rows in db.execute(query)})


def compact(db: Connection) -> None:
    """Merge the small chunks of each interval, which a slow stream leaves behind by the hundred."""
    key = pending.c.kind, pending.c.start, pending.c.due
    small = (pending.c.height < _SMALL) & pending.c.shard.is_(None)
    for kind, start, due in db.execute(
        sql.select(*key).where(small).group_by(*key).having(sql.func.count() > 4)
    ).all():
        listed = listing(db, kind, starts=(start, start + 1))
        for group in groups(
            [one for one in listed if one.due == due and one.height < _SMALL and one.shard is None]
        ):
            if (rows := load(db, group)).height:
                append(db, [Chunk.of(kind, start, due, rows)])
            remove(db, group)

"""Rows that wait for a join, as chunks of columns: one per kind, interval and save."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
import polars as pl
import sqlalchemy as sql
from sqlalchemy import Connection

from streamwatch.events.attribution import arm_prints, link
from streamwatch.events.batch import stack
from streamwatch.events.duplicates import PrintSet, Sieve
from streamwatch.events.kinds import EXPOSURES, OUTCOMES, WAITING_IN_SERIES
from streamwatch.store.chunks import pack_census, unpack_all
from streamwatch.store.database import batches, delete_ids, get, insert_rows, put
from streamwatch.store.schema import pending
from streamwatch.summary.encoding import encode_frames
from streamwatch.threads import started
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
            ids = _packed_ids(_LOOKED_UP_BY[kind](rows)) if kind in _LOOKED_UP_BY else None
            yield cls(
                kind, start, due, rows.height, pack_census(rows[owner]) if owner else b"", frame, ids=ids
            )


def _packed_ids(hashes: pl.Series) -> bytes:
    """They are sorted, since that makes every later search of them quicker."""
    return np.sort(hashes.to_numpy()).astype("<u8").tobytes()


class Listed(NamedTuple):
    id: int
    start: Millis
    due: Millis
    height: int
    shard: int | None


class _Stored(NamedTuple):
    id: int
    height: int
    frame: bytes


_Sized = TypeVar("_Sized", Chunk, Listed)


def append(db: Connection, chunks: Iterable[Chunk]) -> None:
    """Insert chunks as soon as they have many rows between them, while the next are still being encoded."""
    for group in groups(chunks, _SMALL):
        insert_rows(db, pending, Chunk._fields, group)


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
    wanted = PrintSet(keys.to_numpy())
    query = sql.select(pending.c.id, pending.c.ids).where(pending.c.kind == kind)
    stored = db.execute(query.execution_options(yield_per=16))
    found = {id for id, ids in stored if wanted.has_any(np.frombuffer(ids, "<u8", len(ids) // 8))}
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


def groups(chunks: Iterable[_Sized], size: int = _PIECE_ROWS) -> Iterator[list[_Sized]]:
    """Yield runs of chunks, each of which ends once it has so many rows."""
    group: list[_Sized] = []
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
    stored = _read(db, chunks)
    return dict(_sound(db, stored, _unpacked(stored)))


def frames_later(db: Connection, chunks: Sequence[Listed]) -> Iterator[pl.DataFrame]:
    """Do as `frames`, but decode on another thread until the rows are asked for. Remove the chunks only after that."""
    stored = _read(db, chunks)
    return (rows for _, rows in _sound(db, stored, chain.from_iterable(started(_unpacked, [stored]))))


def _read(db: Connection, chunks: Sequence[Listed]) -> list[_Stored]:
    query = sql.select(*(pending.c[name] for name in _Stored._fields)).order_by(pending.c.id)
    ids = batches([chunk.id for chunk in chunks])
    return [_Stored(*row) for some in ids for row in db.execute(query.where(pending.c.id.in_(some)))]


def _unpacked(stored: Sequence[_Stored]) -> Sequence[pl.DataFrame | None]:
    return unpack_all([one.frame for one in stored])


def _sound(
    db: Connection, stored: Sequence[_Stored], unpacked: Iterable[pl.DataFrame | None]
) -> Iterator[tuple[int, pl.DataFrame]]:
    for (id, height, _), rows in zip(stored, unpacked, strict=True):
        if rows is not None:
            yield id, rows
        else:
            delete_ids(db, pending, [id])
            put(db, _LOST, str(int(get(db, _LOST) or 0) + height))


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

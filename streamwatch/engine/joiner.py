"""Runs the joins whose wait is over, a bounded number of rows at a time."""

from collections import Counter
from collections.abc import Callable
from itertools import compress
from typing import TypeAlias

import numpy as np
import polars as pl
from sqlalchemy import Connection

from streamwatch.engine.intake import chunks_of, fold_parts
from streamwatch.engine.progress import StreamTime
from streamwatch.events.batch import Events, stack
from streamwatch.events.duplicates import distinct
from streamwatch.events.join import attribute, pair_halves, tally
from streamwatch.events.reasons import DUPLICATE, LATE_EXPOSURE
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.store import parts, pending, series
from streamwatch.store.database import get, put
from streamwatch.store.pending import Listed
from streamwatch.times import Millis

Join: TypeAlias = Callable[[Connection, Settings, Millis, int, Counter[str]], bool]

_ROWS = 500_000
_LARGE, _SHARDS = 1_000_000, 32  # More halves than that are joined by shards of their ids.
_DROPPED_UNTIL = "outcomes_dropped_until"


def run_joins(db: Connection, settings: Settings, stream: StreamTime, rejected: Counter[str]) -> bool:
    """Run a bounded part of the joins that are due, and return whether there was any."""
    return stream.watermark is not None and any(
        join(db, settings, stream.watermark, settings.reservoir, rejected)
        for join in (join_halves, join_outcomes)
    )


def join_halves(
    db: Connection, settings: Settings, watermark: Millis, reservoir: int, rejected: Counter[str]
) -> bool:
    """Returns whether there was anything to do, and adds the rows that it set aside to `rejected`."""
    due = pending.listing(db, "halves", due_by=watermark)
    if not due:
        return False
    before = _some(due)[-1].start + settings.evaluate_every
    chunks = pending.listing(db, "halves", starts=(0, before + settings.pair_wait))
    names, total = _names(db), sum(chunk.height for chunk in chunks)
    if is_large := total > _LARGE:
        if whole := _some([chunk for chunk in chunks if chunk.shard is None]):
            _keep_by_shard(db, _take(db, whole), names, settings)
            return True
        shards = sorted({chunk.shard or 0 for chunk in due if chunk.start < before})
        shards = shards[: max(1, _SHARDS * _ROWS // total)]
        chunks = [chunk for chunk in chunks if chunk.shard in shards]
    halves = _checked(_take_linked(db, chunks, before), "halves", names, settings, rejected)
    events, rest = pair_halves(halves, names, settings, settings.pair_wait, before)
    parts.append(db, fold_parts(events, settings, reservoir))
    if is_large:
        _keep_by_shard(db, rest, names, settings)
    else:
        pending.append(db, chunks_of("halves", rest, names, settings))
    return True


def _take_linked(db: Connection, chunks: list[Listed], before: Millis) -> pl.DataFrame:
    """The halves from before a time, and the later chunks that share an id with them. Most later ones do not."""
    halves = _take(db, [chunk for chunk in chunks if chunk.start < before])
    later = sorted(chunk for chunk in chunks if chunk.start >= before)  # By id, as they are loaded
    if not later:
        return halves
    rows = pending.load(db, later)
    owners = np.repeat(np.arange(len(later)), [chunk.height for chunk in later])
    linked = np.zeros(len(later), bool)
    linked[owners[rows["key"].is_in(halves["key"].implode()).to_numpy()]] = True
    pending.remove(db, list(compress(later, linked)))
    return stack([halves, rows.filter(linked[owners])])


def _keep_by_shard(
    db: Connection, halves: pl.DataFrame, names: dict[int, SeriesKey], settings: Settings
) -> None:
    sharded = halves.with_columns(shard=pl.col("key") % _SHARDS)
    for (shard,), rows in sharded.partition_by("shard", as_dict=True, include_key=False).items():
        pending.append(db, (one._replace(shard=shard) for one in chunks_of("halves", rows, names, settings)))


def join_outcomes(
    db: Connection, settings: Settings, watermark: Millis, reservoir: int, rejected: Counter[str]
) -> bool:
    """Returns whether there was anything to do, and adds the rows that it set aside to `rejected`."""
    dropped_until = int(get(db, _DROPPED_UNTIL) or -settings.grace)
    due = _some(pending.listing(db, "exposures", due_by=watermark))
    if not due:
        # After a change of `attribution`, an exposure can be due later than its outcomes.
        needed = min(
            (chunk.start - settings.grace for chunk in pending.listing(db, "exposures")), default=watermark
        )
        if spent := pending.listing(
            db, "outcomes", due_by=watermark, starts=(0, needed - settings.evaluate_every + 1)
        ):
            pending.remove(db, spent)
            put(db, _DROPPED_UNTIL, str(max(dropped_until, spent[-1].start + settings.evaluate_every)))
        return False
    every, names = settings.evaluate_every, _names(db)
    exposures = _checked(_take(db, due), "exposures", names, settings, rejected)
    # Scoring these would take outcomes that are gone for outcomes that never were.
    is_late = pl.col("time") - settings.grace < dropped_until
    late = exposures.filter(is_late)
    rejected += Counter({LATE_EXPOSURE: late.height})
    reach = due[0].start - settings.grace - every, max(chunk.due for chunk in due)
    outcomes = pending.pieces(db, pending.listing(db, "outcomes", starts=reach))
    events = Events(
        names,
        uplift=attribute(exposures.filter(~is_late), outcomes, names, settings),
        tallies=tally(late, pl.lit(LATE_EXPOSURE), every),
    )
    parts.append(db, fold_parts(events, settings, reservoir))
    return True


def _some(chunks: list[Listed]) -> list[Listed]:
    return next(pending.groups(chunks, _ROWS), [])


def _names(db: Connection) -> dict[int, SeriesKey]:
    return {id: entry.key for id, entry in series.entries(db).items()}


def _checked(
    rows: pl.DataFrame,
    kind: pending.Kind,
    names: dict[int, SeriesKey],
    settings: Settings,
    rejected: Counter[str],
) -> pl.DataFrame:
    """Copies that different replicas read meet here for the first time."""
    rows = rows.filter(pl.col("series").is_in(list(names))).rechunk()
    kept = distinct(rows, kind, settings.duplicates.within)
    rejected += Counter({DUPLICATE: rows.height - kept.height})
    return kept


def _take(db: Connection, chunks: list[Listed]) -> pl.DataFrame:
    rows = pending.load(db, chunks)
    pending.remove(db, chunks)
    return rows

"""Runs the joins whose wait is over, a bounded number of rows at a time."""

import polars as pl
from sqlalchemy import Connection

from streamwatch.engine.intake import chunks_of, fold_parts
from streamwatch.events.batch import Events
from streamwatch.events.duplicates import distinct
from streamwatch.events.join import attribute, pair_halves, tally
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.store import parts, pending, series
from streamwatch.store.database import get, put
from streamwatch.store.pending import Listed
from streamwatch.times import Millis

_ROWS = 500_000
_DROPPED_UNTIL = "outcomes_dropped_until"


def join_halves(db: Connection, settings: Settings, watermark: Millis, reservoir: int) -> bool:
    """Returns whether there was anything to do."""
    due = pending.listing(db, "halves", due_by=watermark)
    if not due:
        return False
    before = _some(due)[-1].start + settings.evaluate_every
    chunks = pending.listing(db, "halves", starts=(0, before + settings.pair_wait))
    names = _names(db)
    halves = _rows(db, "halves", chunks, names, settings)
    events, rest = pair_halves(halves, names, settings, settings.pair_wait, before)
    parts.append(db, fold_parts(events, settings, reservoir))
    pending.append(db, chunks_of("halves", rest, names, settings))
    return True


def join_outcomes(db: Connection, settings: Settings, watermark: Millis, reservoir: int) -> bool:
    """Returns whether there was anything to do."""
    dropped_until = int(get(db, _DROPPED_UNTIL) or -settings.grace)
    due = _some(pending.listing(db, "exposures", due_by=watermark))
    if not due:
        if spent := pending.listing(db, "outcomes", due_by=watermark):
            pending.remove(db, spent)
            put(db, _DROPPED_UNTIL, str(max(dropped_until, spent[-1].start + settings.evaluate_every)))
        return False
    every, names = settings.evaluate_every, _names(db)
    exposures = _rows(db, "exposures", due, names, settings)
    # Scoring these would take outcomes that are gone for outcomes that never were.
    is_late = pl.col("time") - settings.grace < dropped_until
    reach = due[0].start - settings.grace - every, max(chunk.due for chunk in due)
    outcomes = pending.pieces(db, pending.listing(db, "outcomes", starts=reach))
    events = Events(
        names,
        uplift=attribute(exposures.filter(~is_late), outcomes, names, settings),
        tallies=tally(exposures.filter(is_late), pl.lit("late_exposure"), every),
    )
    parts.append(db, fold_parts(events, settings, reservoir))
    return True


def _some(chunks: list[Listed]) -> list[Listed]:
    return next(pending.groups(chunks, _ROWS), [])


def _names(db: Connection) -> dict[int, SeriesKey]:
    return {id: entry.key for id, entry in series.entries(db).items()}


def _rows(
    db: Connection, kind: pending.Kind, chunks: list[Listed], names: dict[int, SeriesKey], settings: Settings
) -> pl.DataFrame:
    """Take chunks out of the store. Copies that different replicas read meet here for the first time."""
    rows = pending.load(db, chunks)
    pending.remove(db, chunks)
    return distinct(rows.filter(pl.col("series").is_in(list(names))), kind, settings.duplicates.within)

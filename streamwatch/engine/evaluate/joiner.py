"""Runs the joins whose wait is over, series by series and a bounded number of rows at a time."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import polars as pl
from sqlalchemy import Connection

from streamwatch.engine.evaluate.labels import LabelJoin
from streamwatch.engine.evaluate.outcomes import OUTCOMES_MET, OutcomeJoin
from streamwatch.engine.flows import JoinTime
from streamwatch.engine.ingest.intake import chunked, fold_intervals, whole
from streamwatch.engine.progress import Arrival, StreamTime
from streamwatch.events.attribution import CROSSED, any_meet
from streamwatch.events.batch import Events, counted, stack
from streamwatch.events.conversions import before
from streamwatch.events.duplicates import distinct
from streamwatch.events.join import DUE, pair_halves
from streamwatch.events.kinds import LABELS, PREDICTIONS
from streamwatch.events.losses import route_predictions
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.store import monitors, pending, summaries
from streamwatch.store.database import get, put
from streamwatch.store.pending import Listed, PendingKind
from streamwatch.store.summaries import Delay
from streamwatch.times import Millis

_ROWS = 500_000
_LARGE, _SHARDS = 1_000_000, 32  # More halves than that are joined by shards of their ids.


def run_joins(
    db: Connection,
    settings: Settings,
    stream: StreamTime,
    event_time: Millis,
    now: Millis,
    rejected: Counter[str],
) -> bool:
    """Run a bounded share of the joins that are due, and return whether there was any."""
    time = JoinTime.advanced(db, settings, stream, event_time)
    arrival = Arrival(stream.complete_at or 0, now, event_time)
    joiner = Joiner(db, settings, time, settings.reservoir, rejected, arrival)
    return joiner.join_halves() or joiner.join_labels() or joiner.join_outcomes()


def unused_outcomes(db: Connection, before: Millis) -> int:
    """Count the outcomes from before a time, if there is no exposure or none has ever met an outcome."""
    kept = pending.totals(db)
    if not kept["outcomes"] or ((kept["exposures"] or kept["people"]) and get(db, OUTCOMES_MET) != "no"):
        return 0
    return sum(chunk.height for chunk in pending.listing(db, "outcomes", starts=(0, before)))


@dataclass
class Joiner:
    """The joins of one transaction. The rows that they set aside are added to `rejected`."""

    db: Connection
    settings: Settings
    time: JoinTime
    reservoir: int
    rejected: Counter[str]
    arrival: Arrival | None = None  # None for a finite input

    @cached_property
    def _names(self) -> dict[int, SeriesKey]:
        return {id: entry.key for id, entry in monitors.entries(self.db).items()}

    @cached_property
    def _labels(self) -> LabelJoin:
        return LabelJoin(self.db, self.settings, self._names, self.arrival, self.reservoir, self.rejected)

    @cached_property
    def _outcomes(self) -> OutcomeJoin:
        return OutcomeJoin(self.db, self.settings, self._names, self.time)

    def join_halves(self) -> bool:
        """Return whether there was anything to do."""
        db, settings, wait = self.db, self.settings, self.settings.pair_wait
        due, is_ready = self._due("halves", lambda key: self.time.of_halves(key) - wait)
        if not due:
            return False
        until = _some(due)[-1].start + settings.evaluate_every
        due = [chunk for chunk in due if chunk.start < until]
        reach = due[0].start - wait - settings.evaluate_every + 1, until + wait
        chunks = pending.listing(db, "halves", starts=reach)
        total = sum(chunk.height for chunk in chunks)
        if is_large := total > _LARGE:
            if unsharded := _some([chunk for chunk in chunks if chunk.shard is None]):
                self._keep_by_shard(self._take(unsharded))
                return True
            shards = sorted({chunk.shard or 0 for chunk in due})[: max(1, _SHARDS * _ROWS // total)]
            due, chunks = ([one for one in listed if one.shard in shards] for listed in (due, chunks))
        halves = self._checked("halves", self._take_linked(due, set(chunks).difference(due)))
        if not halves.height:
            return True
        is_due = halves.select(is_ready & (pl.col("time") < until)).to_series()
        events, rest = pair_halves(halves, self._names, settings, wait, is_due)
        self._save(events)
        for late in self._labels.pair_late(events.halves):
            self._save(late)
        if is_large:
            self._keep_by_shard(rest)
        else:
            self._keep("halves", rest)
        return True

    def join_labels(self) -> bool:
        """Return whether there may be more to do."""
        db, join, kept = self.db, self._labels, pending.totals(self.db)
        if not any(kept[kind] for kind in (PREDICTIONS.name, LABELS.name, *pending.OF_LABELS)):
            return False
        if join.sweep():
            return True
        due, is_ready = self._due(pending.MATURING, self._outcomes.attributed_until)
        if not due or pending.totals(db)[LABELS.name]:
            join.tidy()
            return False
        if (taken := self._known(self._take(_some(due)))).height:
            self._keep(pending.MATURING, taken.filter(~is_ready))
            if (ready := taken.filter(is_ready).drop(DUE)).height:
                join.mature(ready)
        return True

    def join_outcomes(self) -> bool:
        """Return whether there was anything to do."""
        db, join = self.db, self._outcomes
        due, is_ready = self._due("exposures", join.attributed_until)
        if not (due := _some(due)):
            join.drop_spent()
            return False
        if get(db, OUTCOMES_MET) != "yes":
            put(db, OUTCOMES_MET, "yes" if self.any_outcome_meets(most=2) else "no")
        taken = self._checked("exposures", self._take(due))
        if not taken.height:
            return True
        if (exposures := taken.filter(is_ready).drop(DUE)).height:
            scored, ends = join.score(exposures, taken)
            is_ready &= before(ends)
            self.rejected += Counter(
                {name: n for name, n in counted(scored.tallies).items() if name != CROSSED}
            )
            self._save(scored)
        self._keep("exposures", taken.filter(~is_ready))
        return True

    def any_outcome_meets(self, most: int | None = None) -> bool:
        """Tell whether a kept outcome belongs to an exposure that waits, looking at `most` pieces of the oldest."""
        db, outcomes = self.db, pending.listing(self.db, "outcomes")
        return bool(outcomes) and any(
            any_meet(self._known(rows), pending.pieces(db, outcomes), self._names, self.settings)
            for rows in islice(pending.pieces(db, pending.listing(db, "exposures")), most)
        )

    def _due(self, kind: PendingKind, reached: Callable[[SeriesKey], float]) -> tuple[list[Listed], pl.Expr]:
        """List the chunks in which some series is ready, and select its rows.

        `reached` gives the event time by which an interval of a series has to end, to be ready.
        """
        every, until = self.settings.evaluate_every, self.time.until
        owners = pending.series_in(self.db, kind, until)
        # The rows of a series that has been forgotten are due at once, and are dropped.
        ends = {
            id: int(reached(self._names[id]) if id in self._names else until) // every * every
            for id in set[int]().union(*owners.values())
        }
        listed = pending.listing(self.db, kind, due_by=until) if owners else []
        due = [one for one in listed if any(one.start < ends[id] for id in owners.get(one.id, ()))]
        end = pl.col("series").replace_strict(ends, default=0, return_dtype=pl.Int64)
        return due, (pl.col("time") < end) & (pl.col(DUE) <= until)

    def _take(self, chunks: list[Listed]) -> pl.DataFrame:
        return self._taken(chunks, pending.frames(self.db, chunks))

    def _taken(self, chunks: list[Listed], frames: dict[int, pl.DataFrame]) -> pl.DataFrame:
        """Remove chunks, and return their rows in the order of arrival, each with the time at which it is due."""
        pending.remove(self.db, chunks)
        return stack(
            frames[one.id].with_columns(pl.lit(one.due, pl.Int64).alias(DUE))
            for one in sorted(chunks)
            if one.id in frames
        )

    def _take_linked(self, due: list[Listed], near: Iterable[Listed]) -> pl.DataFrame:
        """Take the halves that are due, and the chunks near them that share an id with them. Most of those do not."""
        halves, others = self._take(due), sorted(near)
        if not halves.height or not (frames := pending.frames(self.db, others)):
            return halves
        owners = np.repeat(list(frames), [frame.height for frame in frames.values()])
        keys = pl.concat(frame["key"] for frame in frames.values())
        linked = set(np.unique(owners[keys.is_in(halves["key"].implode()).to_numpy()]))
        return stack([halves, self._taken([one for one in others if one.id in linked], frames)])

    def _keep(self, kind: PendingKind, rows: pl.DataFrame, shard: int | None = None) -> None:
        chunks = chunked(kind, rows.drop(DUE), rows[DUE], self.settings.evaluate_every)
        pending.append(self.db, (chunk._replace(shard=shard) for chunk in chunks))

    def _keep_by_shard(self, halves: pl.DataFrame) -> None:
        if not halves.height:
            return
        sharded = halves.with_columns(shard=pl.col("key") % _SHARDS)
        for (shard,), rows in sharded.partition_by("shard", as_dict=True, include_key=False).items():
            self._keep("halves", rows, shard)

    def _known(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.filter(pl.col("series").is_in(list(self._names))) if rows.height else rows

    def _checked(self, kind: PendingKind, rows: pl.DataFrame) -> pl.DataFrame:
        """Set aside the repeats that no worker remembered, as a join can wait for longer than workers remember."""
        read = Events(self._names, **{kind: self._known(rows).rechunk()})
        events, repeats = distinct(read, self.settings)
        self.rejected += repeats
        self._save(Events(self._names, tallies=events.tallies))
        kept: pl.DataFrame = getattr(events, kind)
        return kept

    def _save(self, events: Events) -> None:
        events, held = route_predictions(events, self.settings)
        pending.append(
            self.db, [*whole(PREDICTIONS.name, events.predictions), *whole(pending.HELD_TALLIES, held)]
        )
        folded = fold_intervals(events, self.settings, self.reservoir)
        delays = {id: self.time.delay(self._names[id]) for id in {one.series for one in folded}}
        # The join has waited for the series' clock already, so the delay is only to be shown.
        summaries.append(
            self.db, (one.delayed(Delay(delays[one.series], delays[one.series], 0)) for one in folded)
        )


def _some(chunks: list[Listed]) -> list[Listed]:
    return next(pending.groups(chunks, _ROWS), [])

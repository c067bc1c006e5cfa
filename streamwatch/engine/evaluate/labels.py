"""Joins predictions with their labels as these arrive, and keeps each loss's series from running ahead of them.

Workers save predictions and labels as they read them. A sweep holds those new rows against the ids of all that are
stored, and reads only the chunks in which it finds one. The more rows are stored, the more new ones a sweep waits
for, which spreads the cost of its scan.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import polars as pl
from sqlalchemy import Connection

from streamwatch.engine.ingest.intake import CHUNK_ROWS, chunked, fold_intervals, whole
from streamwatch.engine.progress import Arrival
from streamwatch.events.attribution import attribution, link
from streamwatch.events.batch import Events, by_interval, counted, per_series, stack
from streamwatch.events.join import DUE, as_unmatched, pair_halves
from streamwatch.events.kinds import EXPOSURES, HALVES, LABELS, PREDICTIONS
from streamwatch.events.labels import with_labels
from streamwatch.events.losses import DELAY, for_losses, judged, predicted, split, with_missing_label
from streamwatch.events.reasons import INVALID_LABEL, UNLABELLED
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.store import monitors, pending, summaries
from streamwatch.store.database import get, put
from streamwatch.store.monitors import Entry
from streamwatch.store.pending import HELD_TALLIES, KEPT_LABELS, MATURING, UNPAIRED, Chunk, Listed
from streamwatch.store.summaries import Delay
from streamwatch.times import DAY, END_OF_TIME, Millis

_NEW_ROWS = 1_000_000  # Of each kind in one sweep, which bounds its memory
_JOINED_ROWS = 500_000  # Stored predictions in one join, each of which adds a summary to its intervals
# A sweep is due when there is a new row for so many stored ones, or else after a millisecond for so many.
_STORED_PER_NEW, _STORED_PER_MILLISECOND = 8, 1000
_SMALL = 2000  # Smaller chunks are merged with the next rows that are stored.
_SPARE_CHUNKS = 8  # Of held tallies, before they are added up
_SWEPT_AT = "labels_swept_at"
_SWEPT_UNTIL = "labels_swept_until"  # All that the topics held at this wall time has been joined.


def awaited(db: Connection, entries: Mapping[int, Entry], settings: Settings) -> pl.DataFrame:
    """Count, as `pending.census` does, the rows that the intervals of each series have to wait for.

    A loss waits for predictions to be paired and for labels that have been read, but for none that is yet to come.
    """
    own = pending.census(db, [HALVES.name, EXPOSURES.name])
    if not settings.has_losses:
        return own
    names = {id: entry.key for id, entry in entries.items()}
    of_predictions = pending.census(db, [HALVES.name, MATURING])
    found = [own, for_losses(of_predictions, names, settings)]
    if _new_rows(pending.totals(db)):
        losses = [
            entries[key.id] for name in names.values() for key in settings.losses(name) if key.id in entries
        ]
        blocked = [(entry.id, entry.closed_until or 0, 2**50) for entry in losses]
        found.append(pl.DataFrame(blocked, schema=own.schema, orient="row"))
    return (
        pl.concat([own.clear(), *(rows for rows in found if rows.height)]).group_by("series", "start").sum()
    )


def hasten_sweep(db: Connection) -> None:
    """Make the next sweep due, however few the new rows are."""
    put(db, _SWEPT_AT, "")


def _new_rows(totals: Counter[str]) -> int:
    return totals[PREDICTIONS.name] + totals[LABELS.name]


def _until_due(kind: str, rows: pl.DataFrame) -> Iterator[Chunk]:
    chunks = [whole(kind, some, some.select(pl.max(DUE)).item()) for some in rows.iter_slices(CHUNK_ROWS)]
    return chain.from_iterable(chunks)


@dataclass
class LabelJoin:
    """The join of labels in one transaction. The rows that it sets aside are added to `rejected`."""

    db: Connection
    settings: Settings
    names: dict[int, SeriesKey]
    arrival: Arrival | None  # How far the stream has been read; None for a finite input
    reservoir: int
    rejected: Counter[str]

    def sweep(self) -> bool:
        """Join a bounded number of new rows if that is due, and return whether more are left for the next turn."""
        has_more = self._sweep()
        if self.arrival and not _new_rows(pending.totals(self.db)):
            put(self.db, _SWEPT_UNTIL, str(self.arrival.after))
        return has_more

    def _sweep(self) -> bool:
        db, totals, now = self.db, pending.totals(self.db), self._now
        new, stored = _new_rows(totals), totals[pending.UNLABELLED] + totals[KEPT_LABELS]
        has_waited = abs(now - int(get(db, _SWEPT_AT) or 0)) >= stored // _STORED_PER_MILLISECOND
        if self.arrival and not has_waited and 0 < new < min(stored / _STORED_PER_NEW, _NEW_ROWS):
            return False
        # A turn without new rows counts too, or the first few after a pause would get a scan to themselves.
        put(db, _SWEPT_AT, str(now))
        if not new:
            return False
        of_labels, of_predictions = self._new(LABELS.name), self._new(PREDICTIONS.name)
        labels, decoding = self._take(of_labels), pending.frames_later(db, of_predictions)
        if labels.height:
            to_keep = stack([self._take(self._small(KEPT_LABELS)), labels.drop("copy", strict=False)])
            kept = whole(KEPT_LABELS, to_keep, self._kept_until)
            for group in pending.groups(pending.holding(db, pending.UNLABELLED, labels["key"]), _JOINED_ROWS):
                self._label(self._take(group), iter([labels]))
            pending.append(db, kept)
        predictions = self._known(stack(decoding))
        pending.remove(db, of_predictions)
        self._admit(predictions)
        return sum(chunk.height for chunk in (*of_labels, *of_predictions)) < new

    def pair_late(self, unmatched: pl.DataFrame) -> Iterator[Events]:
        """Keep the single predictions among unmatched halves, and yield their pairs with those kept earlier.

        The tallies take back the counts of them as unmatched, which works as long as those are held.
        """
        new = split(unmatched, [id for id, key in self.names.items() if self.settings.losses(key)])[0]
        if not new.height:
            return
        new = new.with_columns(pl.lit(None, pl.Int64).alias(DUE))
        for group in pending.groups(pending.holding(self.db, UNPAIRED, new["key"])):
            if new.height:
                both = stack([self._take(group), new])
                events = pair_halves(both, self.names, self.settings)[0]
                before = as_unmatched(both, self.settings).with_columns(-pl.col("count"))
                yield replace(events, tallies=stack([events.tallies, before]))
                self._keep(UNPAIRED, events.halves.drop_nulls(DUE))
                new = events.halves.filter(pl.col(DUE).is_null())
        if new.height:
            new = new.with_columns(pl.lit(self._kept_until, pl.Int64).alias(DUE))
            self._keep(UNPAIRED, stack([self._take(self._small(UNPAIRED)), new]))

    def mature(self, predictions: pl.DataFrame) -> None:
        """Judge predictions whose attribution window is over, with `missing_label` for those that got no label."""
        self._label(predictions, self._kept_labels(predictions))

    def tidy(self) -> None:
        """Drop the rows whose wait is over, and hand over the tallies that the labels have reached."""
        db, totals = self.db, pending.totals(self.db)
        if _new_rows(totals):
            return
        if self.arrival and (read_until := self.arrival.after):
            expired = pending.listing(db, pending.UNLABELLED, due_by=read_until)
            self.rejected += Counter({UNLABELLED: sum(chunk.height for chunk in expired)})
            spent = pending.listing(db, KEPT_LABELS, due_by=read_until)
            if maturing := pending.listing(db, MATURING):
                needed = maturing[0].start - self.settings.grace
                spent = [one for one in spent if one.start < needed and self._ends_before(one, needed)]
            pending.remove(db, [*expired, *spent, *pending.listing(db, UNPAIRED, due_by=read_until)])
        if totals[HELD_TALLIES]:
            self._release()

    @property
    def _now(self) -> Millis:
        return self.arrival.by if self.arrival else 0

    @property
    def _kept_until(self) -> Millis:
        """The wall time until which a label or a single prediction that has just come waits for the others."""
        return self._now + max(self.settings.longest_attribution, DAY)

    def _keep(self, kind: str, rows: pl.DataFrame) -> None:
        pending.append(self.db, _until_due(kind, rows))

    def _ends_before(self, chunk: Listed, time: Millis) -> bool:
        rows = pending.load(self.db, [chunk])
        return not rows.height or bool((rows["time"] < time).all())

    def _take(self, chunks: list[Listed]) -> pl.DataFrame:
        """Remove chunks, and return their rows."""
        rows = pending.load(self.db, chunks)
        pending.remove(self.db, chunks)
        return self._known(rows)

    def _known(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Leave out the rows of series that have been forgotten."""
        return split(rows, list(self.names))[0] if "series" in rows.columns else rows

    def _new(self, kind: str) -> list[Listed]:
        return next(pending.groups(sorted(pending.listing(self.db, kind)), _NEW_ROWS), [])

    def _small(self, kind: str) -> list[Listed]:
        return next(
            pending.groups([one for one in pending.listing(self.db, kind) if one.height < _SMALL]), []
        )

    def _kept_labels(self, predictions: pl.DataFrame) -> Iterator[pl.DataFrame]:
        return pending.pieces(self.db, pending.holding(self.db, KEPT_LABELS, link(predictions)))

    def _admit(self, predictions: pl.DataFrame) -> None:
        """Count new predictions, and join them with the labels that came before them or with them."""
        db, settings, names, every = self.db, self.settings, self.names, self.settings.evaluate_every
        pending.append(db, whole(HELD_TALLIES, for_losses(predicted(predictions, settings), names, settings)))
        maturing, others = split(predictions, list(with_missing_label(names, settings)))
        if maturing.height:
            due = maturing.select(pl.col("time") // every * every + every + attribution(names, settings))
            pending.append(db, chunked(MATURING, maturing, due.to_series(), every))
        if others.height:
            waits = {id: self._now + settings.rules(key).label_wait for id, key in names.items()}
            others = others.with_columns(per_series(others["series"], waits).alias(DUE))
            self._label(others, self._kept_labels(others), self._small(pending.UNLABELLED))

    def _label(
        self, predictions: pl.DataFrame, labels: Iterator[pl.DataFrame], small: Sequence[Listed] = ()
    ) -> None:
        """Judge the predictions that find a label, and store the rest, together with the `small` chunks."""
        if not predictions.height:
            return
        rows = with_labels(predictions, labels, self.names, self.settings)
        has_label = rows["label"].is_not_null()
        waiting: Iterable[Chunk] = ()
        if not has_label.all():
            rest = stack([self._take(list(small)), predictions.filter(~has_label)])
            if DUE not in rest.columns:  # They matured, but `missing_label` has been unset since.
                rest = rest.with_columns(pl.lit(None, pl.Int64).alias(DUE))
            rest = rest.with_columns(pl.col(DUE).fill_null(self._now + self.settings.defaults.label_wait))
            waiting = _until_due(pending.UNLABELLED, rest)
        if has_label.any():
            self._save(rows.filter(has_label))
        pending.append(self.db, waiting)

    def _save(self, rows: pl.DataFrame) -> None:
        settings, every = self.settings, self.settings.evaluate_every
        events = judged(rows, self.names, settings)
        self.rejected += Counter({INVALID_LABEL: counted(events.tallies)[INVALID_LABEL]})
        timing = by_interval(
            rows, every, last=pl.max("time"), taken=pl.col(DELAY).clip(0).mean().fill_null(0).cast(pl.Int64)
        )
        delays = {
            (series, start): self._delay(last, taken)
            for series, start, last, taken in for_losses(timing, self.names, settings).iter_rows()
        }
        folded = fold_intervals(events, settings, self.reservoir)
        # The configuration may have gained a loss since its predictions were read.
        monitors.register(self.db, {one.series: events.names[one.series] for one in folded}, self._now)
        summaries.append(self.db, (one.delayed(delays[one.series, one.start]) for one in folded))

    def _delay(self, last: Millis, taken: Millis) -> Delay:
        """Return the delay of pairs up to the time `last`, whose labels are dated `taken` after them."""
        if not self.arrival:
            return Delay(taken, taken, 0)
        delay = Delay(*(max(delay, taken) for delay in self.arrival.delay(last)))
        # A backlog is dated as if it had just come. Wide bounds keep that from being learnt as a delivery in batches.
        unseen = min(self.arrival.by - self._swept_until, self.settings.evaluate_every)
        return delay._replace(most=delay.most + unseen)

    @cached_property
    def _swept_until(self) -> Millis:
        return int(get(self.db, _SWEPT_UNTIL) or 0)

    def _release(self) -> None:
        """An interval of tallies alone would close at once, and so make all of its labels late."""
        db, every = self.db, self.settings.evaluate_every
        reached = {id: entry.closed_until or 0 for id, entry in monitors.entries(db).items()}
        for one in summaries.open_intervals(db):
            if one.n and one.series in reached:
                reached[one.series] = max(reached[one.series], one.start + every)
        census = pending.census(db, [pending.UNLABELLED, MATURING])
        oldest = dict(census.group_by("series").agg(pl.min("start")).iter_rows())
        for id, key in self.names.items():
            if key.loss and id in reached:
                reached[id] = max(reached[id], oldest.get(key.disagreement.id, END_OF_TIME) // every * every)
        chunks = pending.listing(db, HELD_TALLIES)
        held = split(pending.load(db, chunks), list(reached))[0]
        is_reached = pl.col("time") < pl.col("series").replace_strict(reached, return_dtype=pl.Int64)
        if not held.height:
            pending.remove(db, chunks)
        elif held.filter(is_reached).height or len(chunks) > held.height // CHUNK_ROWS + _SPARE_CHUNKS:
            pending.remove(db, chunks)
            held = (
                held.group_by("series", pl.col("time") // every * every, "tally")
                .sum()
                .filter(pl.col("count") > 0)
            )
            pending.append(db, whole(HELD_TALLIES, held.filter(~is_reached)))
            summaries.append(db, fold_intervals(Events(tallies=held.filter(is_reached)), self.settings, 0))

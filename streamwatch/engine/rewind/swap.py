"""Moves a rebuilt experiment from the temporary store into the daemons', inside the leader's transaction."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from sqlalchemy import Connection

from streamwatch.engine.evaluate import upkeep
from streamwatch.engine.evaluate.outcomes import dropped_until
from streamwatch.engine.evaluate.watch import Decisions, Watch
from streamwatch.engine.rewind.scope import RewindScope, entries_of
from streamwatch.events.attribution import scopes_serving
from streamwatch.events.duplicates import SeenIds
from streamwatch.events.kinds import EXPOSURES, LABELS, OUTCOMES
from streamwatch.monitor import Monitor
from streamwatch.monitor.reconcile import reconcile
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.store import flows, history, monitors, pending, savepoints, seen_ids, summaries
from streamwatch.store.monitors import Entry
from streamwatch.store.pending import Chunk, Listed, PendingKind
from streamwatch.times import END_OF_TIME, Millis

_OF_SERIES = [*pending.OF_SERIES, pending.HELD_TALLIES, "people"]


@dataclass
class Swap:
    db: Connection
    rebuilt: Connection
    scope: RewindScope
    settings: Settings
    now: Millis

    def run(self, seen: SeenIds) -> Decisions:
        """Return the messages that bring the receivers from the alerts that they know to those that hold now."""
        decisions, before = Decisions(), entries_of(self.db, self.scope.experiment)
        after = monitors.entries(self.rebuilt)
        for id in before.keys() - after.keys():  # Only the wrong mapping gave it events.
            upkeep.forget(self.db, before[id], self.settings, self.now, decisions)
        monitors.register(self.db, {id: one.key for id, one in after.items()}, self.now)
        for id, entry in entries_of(self.db, self.scope.experiment).items():
            self._history(entry)
            self._series(entry, after[id], decisions)
        self._waiting_rows([*before, *after])
        with_exposures = self._conversions([*before, *after])
        exposed = [one.key for id, one in after.items() if id in with_exposures]
        # Another experiment may still need earlier outcomes than the rebuild has kept.
        kept_from = max(self.scope.since, dropped_until(self.rebuilt))
        self._shared_rows([OUTCOMES.name], "outcome", exposed, kept_from)
        predicting = [one.key for one in after.values() if one.key.is_disagreement]
        self._shared_rows([LABELS.name, pending.KEPT_LABELS], "label", predicting, self.scope.since)
        self._seen_ids(seen)
        return decisions

    def _history(self, entry: Entry) -> None:
        db, id, scope = self.db, entry.id, self.scope
        summaries.drop_from(db, id, scope.rebuilt_from)
        summaries.append(db, summaries.overlapping(self.rebuilt, id, 0, END_OF_TIME, samples=True))
        kept_until, keep = min(scope.kept_until, entry.closed_until or 0), self.settings.retention.evaluations
        history.drop_from(db, id, kept_until + 1)
        history.append(db, {id: history.load(self.rebuilt, id, kept_until + 1, None, keep)})
        savepoints.drop_after(db, id, kept_until)
        savepoints.append(db, (one for one in savepoints.load(self.rebuilt, id) if one.time > kept_until))

    def _series(self, old: Entry, new: Entry, decisions: Decisions) -> None:
        rebuilt = monitors.states(self.rebuilt, [new.id])[new.id]
        monitor = Monitor(new.key, self.settings, rebuilt.monitor)
        if old.retired == "ended":
            monitor.presence.end(self.now)
        else:
            monitor.presence.resume()
        state, messages = reconcile(monitor.encode(), monitors.state(self.db, old.id)[1], self.now)
        entry = new._replace(revision=old.revision, delay=old.delay)
        watch = Watch(self.db, entry, self.settings, decisions, rebuilt._replace(monitor=state))
        watch.send(messages)
        watch.save()

    def _waiting_rows(self, ids: list[int]) -> None:
        def is_own(rows: pl.DataFrame) -> pl.Series:
            if "series" not in rows.columns:  # People from a store of format 1
                return pl.repeat(False, rows.height, eager=True)
            return (rows["series"].is_in(ids) & (rows["time"] >= self.scope.rebuilt_from)).fill_null(False)

        for kind in _OF_SERIES:
            chunks = pending.listing(self.db, kind)
            if kind in pending.OF_SERIES:
                owners = pending.series_in(self.db, kind, END_OF_TIME)
                chunks = [one for one in chunks if not {*ids}.isdisjoint(owners[one.id])]
            self._remove(kind, chunks, is_own)
            self._add(kind, pending.listing(self.rebuilt, kind), is_own)

    def _conversions(self, ids: Collection[int]) -> set[int]:
        """Take over the rates of outcomes but not their sources, and return the series that have exposures."""
        known, rebuilt = flows.load_conversions(self.db), flows.load_conversions(self.rebuilt)
        for id, own in rebuilt.items():
            own.sources = (id in known and known[id].sources) or own.sources
        flows.save_conversions(self.db, {id: own for id, own in known.items() if id not in ids} | rebuilt)
        return {*rebuilt, *pending.census(self.rebuilt, [EXPOSURES.name])["series"]}

    def _shared_rows(
        self, kinds: Sequence[PendingKind], value: str, served: list[SeriesKey], since: Millis
    ) -> None:
        """Mend the kept outcomes or labels that can serve some series. Those that read as before stay as they are."""
        if not served:
            return
        scopes = [scope for key in served for scope in scopes_serving(key)]

        def prints(rows: pl.DataFrame) -> pl.Series:
            is_concerned = pl.col("scope").is_in(scopes) & (pl.col("time") >= since)
            return rows.select(
                pl.when(is_concerned).then(pl.struct("key", "time", "scope", value).hash())
            ).to_series()

        def lacking_in(db: Connection) -> Callable[[pl.DataFrame], pl.Series]:
            held = [
                prints(rows).drop_nulls()
                for kind in kinds
                for _, rows in _chunks(db, pending.listing(db, kind))
            ]
            known = np.sort(np.concatenate([np.zeros(1, np.uint64), *(one.to_numpy() for one in held)]))

            def lacks(rows: pl.DataFrame) -> pl.Series:
                own = prints(rows).fill_null(0).to_numpy()
                return pl.Series(known.take(known.searchsorted(own), mode="clip") != own)

            return lacks

        is_wrong, is_missing = lacking_in(self.rebuilt), lacking_in(self.db)
        for kind in kinds:
            self._remove(kind, pending.listing(self.db, kind), is_wrong)
            self._add(kind, pending.listing(self.rebuilt, kind), is_missing)

    def _remove(
        self, kind: PendingKind, chunks: list[Listed], chosen: Callable[[pl.DataFrame], pl.Series]
    ) -> None:
        for chunk, rows in _chunks(self.db, chunks):
            if (mask := chosen(rows)).any():
                pending.remove(self.db, [chunk])
                self._keep(kind, chunk, rows.filter(~mask))

    def _add(
        self, kind: PendingKind, chunks: list[Listed], chosen: Callable[[pl.DataFrame], pl.Series]
    ) -> None:
        for chunk, rows in _chunks(self.rebuilt, chunks):
            self._keep(kind, chunk, rows.filter(chosen(rows)))

    def _keep(self, kind: PendingKind, like: Listed, rows: pl.DataFrame) -> None:
        if rows.height:
            pending.append(self.db, [Chunk.of(kind, like.start, like.due, rows)._replace(shard=like.shard)])

    def _seen_ids(self, seen: SeenIds) -> None:
        """Let the workers know the ids of records that they had rejected, so that copies of those do not count."""
        seen_ids.lock(self.db)
        blocks = dict(seen_ids.load(self.db, None))
        known = np.concatenate([seen["print"][:0], *(block["print"] for block in blocks.values())])
        seen_ids.append(self.db, seen[~np.isin(seen["print"], known)], max(blocks, default=0))


def _chunks(db: Connection, chunks: list[Listed]) -> Iterator[tuple[Listed, pl.DataFrame]]:
    for group in pending.groups(sorted(chunks)):
        frames = pending.frames(db, group)
        yield from ((one, frames[one.id]) for one in group if one.id in frames)

"""Reads snapshots from the store, so that every replica shows all series, whichever evaluated them."""

from collections import Counter
from dataclasses import replace

from streamwatch.events.parse import Room
from streamwatch.monitor.status import SeriesView, Snapshot, Standing
from streamwatch.settings.root import Settings
from streamwatch.store import (
    Store,
    dead_letters,
    flows,
    heartbeats,
    monitors,
    outbox,
    pending,
    rewinds,
    stream_state,
    summaries,
)
from streamwatch.store.monitors import Entry
from streamwatch.times import SECOND, Millis

_SETTLED = 5 * SECOND  # If `live_at` trails `complete_at` by more, intervals are still about to close.


class Observer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._views: dict[int, SeriesView] = {}
        self._revisions: dict[int, int] = {}
        self._pending: Counter[str] = Counter()

    def snapshot(self, settings: Settings) -> Snapshot:
        with self._store.transaction() as db:
            whole = stream_state.load(db)
            rewinding = rewinds.unfinished(db)  # Before the series, so that none is shown as mended too soon
            entries = monitors.entries(db)
            changed = [id for id, entry in entries.items() if self._revisions.get(id) != entry.revision]
            standings = monitors.standings(db, changed)
            census = pending.census(db)
            waiting = dict(census.drop("start").group_by("series").sum().iter_rows()) if census.height else {}
            arriving = flows.load(db) if waiting else {}
            has_new = any(entry.closed_until is None for entry in entries.values())
            collected = summaries.open_events(db) if has_new else Counter[int]()
            self._pending = pending.totals(db)
            undelivered = outbox.undelivered(db)
            has_rejections = dead_letters.exist(db)

        views = {}
        for id, entry in entries.items():
            view = _view(entry, standings[id]) if id in standings else self._views.get(id)
            if view:  # Else another replica has just forgotten it.
                flow = arriving.get(f"exposures {id}")
                # Predictions wait in the series of their disagreement, for all of their losses.
                rows = waiting.get(id) or waiting.get(entry.key.disagreement.id if entry.key.loss else id, 0)
                now = (
                    rows,
                    collected[id] if entry.closed_until is None else 0,
                    flow.heard_at if flow else None,
                )
                is_same = now == (view.pending, view.collected, view.heard_at)
                views[id] = (
                    view if is_same else replace(view, pending=now[0], collected=now[1], heard_at=now[2])
                )
        self._views, self._revisions = views, {id: entries[id].revision for id in views}
        return Snapshot(
            series=sorted(views.values(), key=lambda view: view.key),
            stream_alerts=whole.alerts,
            unready=None,
            complete_at=whole.complete_at,
            is_settling=(whole.complete_at or 0) - (whole.live_at or 0) > _SETTLED,
            watermark=whole.watermark,
            has_rejections=has_rejections,
            undelivered=undelivered,
            mutes=whole.mutes,
            rewinding=rewinding,
            settings=settings,
        )

    def room(self, settings: Settings) -> Room:
        limits, rows = settings.limits, self._pending
        allowed = (
            0
            if sum(rows[kind] for kind in pending.OF_SERIES) >= limits.pending
            else limits.pending_per_series
        )
        return Room(
            known={id: view.key for id, view in self._views.items()},
            full=[id for id, view in self._views.items() if view.pending >= allowed],
            takes_outcomes=rows["outcomes"] + rows[pending.KEPT_LABELS] < limits.pending,
        )


def stored_snapshot(store: Store, settings: Settings, now: Millis) -> Snapshot:
    """Read a snapshot from outside the daemon. Like a replica's own, it is ready only while the daemon is."""
    snapshot = Observer(store).snapshot(settings)
    with store.transaction() as db:
        return replace(snapshot, has_daemon=heartbeats.any_ready(db, now))


def _view(entry: Entry, standing: Standing | None) -> SeriesView:
    broken = entry.broken or (None if standing else "its stored result is damaged")
    return SeriesView(
        entry.key, standing or Standing(), delay=entry.delay, broken=broken, began=entry.first_end
    )

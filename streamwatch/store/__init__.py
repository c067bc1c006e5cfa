"""The store keeps summaries, offsets, decisions and the outbox in SQL.

Each module holds the queries of one subject, as functions of an open transaction. `Store` opens transactions,
and has the reads that pages and commands need.
"""

from typing import NamedTuple

from streamwatch.monitor.mutes import Mute
from streamwatch.results import Evaluation, Incident
from streamwatch.series import SeriesKey
from streamwatch.store import dead_letters, history, incidents, monitors, stream_state, summaries
from streamwatch.store.database import Database
from streamwatch.store.dead_letters import StoredDeadLetter, Wanted
from streamwatch.store.outbox import Outbox
from streamwatch.summary import Summary
from streamwatch.times import Millis

__all__ = ["Slice", "Store"]


class Slice(NamedTuple):
    start: Millis
    end: Millis
    summary: Summary


class Store(Database):
    """A store opens transactions and reads. Any call raises `UnavailableError` while the database is away."""

    @property
    def outbox(self) -> Outbox:
        return Outbox(self)

    def evaluated(self) -> dict[SeriesKey, Millis | None]:
        """Map every series to the end of its last evaluated window."""
        with self.transaction() as db:
            return {entry.key: entry.closed_until for entry in monitors.entries(db).values()}

    def history(
        self, key: SeriesKey, since: Millis | None = None, until: Millis | None = None, limit: int = 1000
    ) -> list[Evaluation]:
        """Return the last `limit` evaluations in a range, oldest first."""
        with self.transaction() as db:
            return history.load(db, key.id, since, until, limit)

    def incidents(self, key: SeriesKey | None = None, limit: int = 100) -> list[Incident]:
        """List the alerts of one series or of all, one by one: the open ones first, then the newest."""
        with self.transaction() as db:
            return incidents.latest_alerts(db, key and key.id, limit)

    def whole_incidents(self, limit: int = 100) -> list[Incident]:
        """List the incidents of all series in that order, each with its alerts as `members`."""
        with self.transaction() as db:
            return incidents.latest(db, limit)

    def mutes(self, now: Millis) -> list[Mute]:
        with self.transaction() as db:
            return [one for one in stream_state.load(db).mutes if one.holds_at(now)]

    def slices(self, key: SeriesKey, since: Millis, until: Millis, *, samples: bool = True) -> list[Slice]:
        """List the summaries that overlap a range, in order. Recent ones span an interval, old ones a window."""
        with self.transaction() as db:
            stored = summaries.overlapping(db, key.id, since, until, samples=samples)
        groups: list[list[summaries.StoredSummary]] = []
        ends: list[Millis] = []
        for one in stored:
            if not ends or one.start >= ends[-1]:
                groups.append([])
                ends.append(one.start)
            groups[-1].append(one)
            ends[-1] = max(ends[-1], one.start + one.span)
        return list(map(Slice, (same[0].start for same in groups), ends, summaries.each_combined(groups)))

    def dead_letters(self, wanted: Wanted | None = None, limit: int = 100) -> list[StoredDeadLetter]:
        """List the rejected records that were kept, newest first."""
        with self.transaction() as db:
            return dead_letters.latest(db, wanted or Wanted(), limit)

"""Takes a rewind from its start to the swap."""

import math
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection

from streamwatch.engine.evaluate.journal import commit_decisions
from streamwatch.engine.intervals import require_same_intervals
from streamwatch.engine.rewind.reading import Rereadable, first_offsets, passes
from streamwatch.engine.rewind.rebuild import Frontier, Rebuild
from streamwatch.engine.rewind.scope import RewindScope, scope_of
from streamwatch.engine.rewind.swap import Swap
from streamwatch.errors import InputError, StreamwatchError, UnavailableError
from streamwatch.results import Message
from streamwatch.settings.root import Settings
from streamwatch.store import Store, audit, monitors, rewinds, savepoints, summaries
from streamwatch.store.rewinds import Rewound
from streamwatch.times import Millis, rfc3339

_MOST_ROUNDS = 10
_SHORT_ROUND = 2.0  # Seconds. The next is shorter still, so the daemons can wait for it.
_LONGEST_LAST_READ = 20.0  # Seconds, within the time for which a worker waits for a lock
_LEAST_FOUND = 0.95  # The daemons may have counted copies that came after they had forgotten the first.


class Rewinding(NamedTuple):
    """This is what a rewind has done."""

    events: int
    rejected: Counter[str]
    messages: list[Message]
    is_mapped_alike: bool  # The daemons last read with the same mappings.


def rewind(
    store: Store,
    settings: Settings,
    stream: Rereadable,
    experiment: str,
    since: Millis,
    clock: Callable[[], Millis],
) -> Rewinding:
    """Read an experiment's events from a time on again. Its gate cannot pass meanwhile."""
    if since > clock():
        raise InputError(f"{rfc3339(since)} is in the future")
    with store.lead() as db:
        assert db
        require_same_intervals(db, settings)
        scope = scope_of(db, settings, experiment, since)
        id = rewinds.begin(db, experiment, since, settings.mappings_text, clock())
    try:
        with tempfile.TemporaryDirectory(prefix="streamwatch-") as folder:
            rebuild = Rebuild(scope, settings, stream, Path(folder))
            with closing(rebuild.store):
                return _Rewind(id, store, settings, stream, scope, rebuild, clock).run()
    except BaseException:
        with suppress(UnavailableError), store.transaction(write=True) as db:
            rewinds.abandon(db, id)
        raise


class _Rewind:
    def __init__(
        self,
        id: str,
        store: Store,
        settings: Settings,
        stream: Rereadable,
        scope: RewindScope,
        rebuild: Rebuild,
        clock: Callable[[], Millis],
    ) -> None:
        self._id, self._store, self._settings, self._scope = id, store, settings, scope
        self._rebuild, self._clock = rebuild, clock
        with store.transaction() as db:
            self._earlier = rewinds.finished(db, scope.experiment)
            self._counted = self._kept_events(db)
            read = audit.offsets_before(db, scope.rebuilt_from - settings.limits.clock_skew)
        floors = {name: min(used) for name, used in self._frontier().mappings.items()}
        self._positions = first_offsets(stream, scope, settings, floors, read)

    def run(self) -> Rewinding:
        """Catch up with the daemons in ever shorter rounds, and make the last while they wait."""
        for _ in range(_MOST_ROUNDS):
            began = time.monotonic()
            self._catch_up(self._frontier())
            if time.monotonic() - began < _SHORT_ROUND:
                break
        with self._store.lead() as db:
            assert db
            frontier = Frontier.of(db, self._settings, self._scope.experiment)
            self._require_undisturbed(db, frontier)
            self._catch_up(frontier, time.monotonic() + _LONGEST_LAST_READ)
            return self._swap(db, frontier)

    def _frontier(self) -> Frontier:
        with self._store.lead() as db:
            assert db
            return Frontier.of(db, self._settings, self._scope.experiment)

    def _catch_up(self, frontier: Frontier, deadline: float = math.inf) -> None:
        rebuild, now, ends = self._rebuild, self._clock(), frontier.positions
        offsets = {
            name: range(self._positions.get(name, min(frontier.mappings[name])), end)
            for name, end in ends.items()
        }
        this = Rewound(self._scope.since, self._settings.mappings_text, ends)
        rebuild.read(passes(offsets, frontier.mappings, [*self._earlier, this]), now, deadline)
        self._positions = {name: max(one.start, one.stop) for name, one in offsets.items()}
        rebuild.join(frontier, now)
        if self._counted:
            self._require_history()
        rebuild.evaluate(frontier, now)

    def _kept_events(self, db: Connection) -> int:
        """Count the events that are rebuilt but have to come out as before. Mended labels can change a loss's."""
        scope, window = self._scope, self._settings.window
        return sum(
            one.n
            for id, entry in scope.entries.items()
            if not entry.key.loss
            for one in summaries.load(db, id, scope.rebuilt_from, scope.kept_until // window * window)
        )

    def _require_history(self) -> None:
        with self._rebuild.store.transaction() as db:
            found, counted, self._counted = self._kept_events(db), self._counted, 0
        if found < _LEAST_FOUND * counted:
            raise InputError(
                f"of the {counted:,} events from {rfc3339(self._scope.rebuilt_from)} on that the rewind has to keep, "
                f"only {found:,} can be read again. The topics were compacted or created anew, or `bounds` now "
                "rejects them. Nothing was changed."
            )

    def _require_undisturbed(self, db: Connection, frontier: Frontier) -> None:
        scope = self._scope
        is_reset = savepoints.resets(db, frontier.entries) != scope.resets
        is_forgotten = not scope.entries.keys() <= frontier.entries.keys()
        if not rewinds.finish(db, self._id, frontier.positions):
            raise StreamwatchError(f"another rewind of {scope.experiment} has taken the place of this one")
        if is_reset or is_forgotten or any(one.broken for one in frontier.entries.values()):
            raise StreamwatchError(
                f"a series of {scope.experiment} was reset, forgotten or set aside meanwhile; run the rewind again"
            )

    def _swap(self, db: Connection, frontier: Frontier) -> Rewinding:
        scope, settings, rebuild, now = self._scope, self._settings, self._rebuild, self._clock()
        with rebuild.store.transaction() as rebuilt:
            if not frontier.entries and not monitors.entries(rebuilt):
                raise InputError(
                    f"no record from {rfc3339(scope.since)} on names the experiment {scope.experiment}"
                )
            decisions = Swap(db, rebuilt, scope, settings, now).run(rebuild.seen_ids)
        entry = {"kind": "rewind", "time": rfc3339(now), "experiment": scope.experiment}
        decisions.changes.append(entry | {"from": rfc3339(scope.since), "events": rebuild.events})
        commit_decisions(db, decisions, settings, now)
        last = {used[max(used)] for used in frontier.mappings.values()}
        return Rewinding(
            rebuild.events, rebuild.rejected, decisions.messages, last <= {settings.mappings_text}
        )

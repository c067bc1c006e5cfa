"""Loads one series' monitor and window from the store, steps them, and saves them in the same transaction."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from sqlalchemy import Connection

from streamwatch.engine.evaluate.window import Piece, Window
from streamwatch.events.reasons import TOO_LATE
from streamwatch.monitor import Monitor
from streamwatch.monitor.incidents import closing_notice
from streamwatch.monitor.lockstep import Staged
from streamwatch.monitor.rhythm import batching
from streamwatch.monitor.status import Standing
from streamwatch.results import Evaluation, Message
from streamwatch.settings.root import Settings
from streamwatch.store import history, incidents, monitors, summaries
from streamwatch.store.monitors import Entry, StoredState
from streamwatch.store.summaries import NewSummary, OpenInterval, StoredSummary
from streamwatch.summary import Summary, merge
from streamwatch.times import Millis, rfc3339, to_datetime
from streamwatch.verdict import because

_DELIVERIES = 6  # So many recent deliveries show whether a producer writes in batches.
_MAX_UNMERGED = 6  # Up to this many summaries of an interval are cheaper to read again than to merge.


@dataclass
class Decisions:
    evaluations: list[Evaluation] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    changes: list[dict[str, Any]] = field(default_factory=list)  # For the audit log, beside the messages
    late: int = 0
    rejected: Counter[str] = field(default_factory=Counter)  # Events rejected after they were saved

    def extend(self, other: "Decisions") -> None:
        self.evaluations += other.evaluations
        self.messages += other.messages
        self.changes += other.changes
        self.late += other.late
        self.rejected += other.rejected


class Watch:
    """A watch evaluates one series. It writes nothing before `save`, so one that fails can be dropped."""

    def __init__(
        self,
        db: Connection,
        entry: Entry,
        settings: Settings,
        decisions: Decisions,
        state: StoredState | None = None,
    ) -> None:
        self.entry = entry
        self._db, self._settings, self._decisions = db, settings, decisions
        state = state or monitors.states(db, [entry.id])[entry.id]
        self._standing = Standing.model_validate_json(state.standing)
        self.monitor = Monitor(entry.key, settings, state.monitor)
        self._window = Window(settings.window, [])
        self._starts: deque[Millis] = deque()  # Of the intervals that are still to be stepped
        self._ahead: dict[Millis, list[StoredSummary]] = {}
        self._read: dict[Millis, Summary] = {}  # Those of them that have been decoded, or were never stored
        self._unstored: Mapping[Millis, Summary] = {}
        self._to_store: list[Piece] = []
        self._late: list[list[StoredSummary]] = []
        self.closed: list[StoredSummary] = []  # Those that its steps have evaluated
        self._replaced: list[StoredSummary] = []
        self._merged: list[StoredSummary] = []
        self._spread: Millis | None = None
        self._is_repeat = False
        self._times: dict[str, Millis] = {}  # The fields of the standing that the steps have changed
        self._judged: Summary | None = None  # The last window that was evaluated
        self.evaluations: list[Evaluation] = []

    @classmethod
    def salvaged(
        cls, db: Connection, entry: Entry, settings: Settings, decisions: Decisions, now: Millis
    ) -> Self:
        """Load a series to reset or forget it. Of a broken one, only the summaries that can be read are kept."""
        if not entry.broken:
            try:
                return cls(db, entry, settings, decisions)
            except Exception:  # The leader has not come to it yet.
                pass
        watch = cls(db, entry._replace(broken=None), settings, decisions, StoredState())
        watch.note("salvage", now, {"lost_events": summaries.drop_damaged(db, entry.id)})
        why = closing_notice("The series was broken, and its state was dropped.", "reset")
        for incident in incidents.latest_alerts(db, entry.id, None):
            if incident.resolved is None:
                time = max(to_datetime(entry.closed_until or now), incident.firing.started)
                ended = {"state": "resolved", "ending": "reset", "time": time, **why.about(entry.key)}
                watch.send([incident.firing.model_copy(update=ended)])
        return watch

    def prepare(
        self,
        starts: Sequence[Millis],
        stored: Iterable[StoredSummary],
        unstored: Mapping[Millis, Summary],
        late: Sequence[OpenInterval],
    ) -> None:
        """Take in the summaries of `window_range`, and load the late events that join the first step.

        `starts` are those of the intervals that are due. Without any this is a repeat: the last window is evaluated
        again, and earlier late events grow older. `unstored` has their events that a replay kept out of the store.
        """
        every, id, closed_until = self._settings.evaluate_every, self.entry.id, self.entry.closed_until or 0
        self._starts, self._is_repeat, pieces = deque(starts), not starts, []
        for row in stored:
            if row.closed:
                entered = max(row.start + every, (row.judged or 0) - every * self._is_repeat)
                pieces.append(Piece(entered, summaries.combined([row]), is_late=bool(row.judged)))
            elif row.start >= closed_until:
                self._ahead.setdefault(row.start, []).append(row)
        self._window = Window(self._settings.window, pieces)
        self._unstored, self._read = unstored, dict(unstored)
        for start in self._ahead.keys() & unstored.keys():
            self._read[start] = merge([summaries.combined(self._ahead[start]), unstored[start]])
        # Events from before a reset are no evidence after it, and those beyond retention say nothing of the present.
        oldest = max(
            self._standing.reset_at, closed_until - self._settings.retention.windows * self._settings.window
        )
        for one in late:
            waiting = [
                row for row in summaries.load(self._db, id, one.start, one.start + 1) if not row.closed
            ]
            if one.start >= oldest:
                self._late.append(waiting)
            else:  # Closed without being judged
                self._take(waiting, one.start + every, is_late=False)
                self._decisions.rejected += Counter({TOO_LATE: one.n})

    def step(self, due: OpenInterval | None, now: Millis, problems: list[str], delay: Millis) -> Staged[None]:
        """Evaluate an interval that is due, or else only the late events. `delay` is that of the series."""
        end = due.start + self._settings.evaluate_every if due else self.entry.closed_until or 0
        late = [self._take(one, end, is_late=True) for one in reversed(self._late)] if self._late else []
        self._late.clear()
        own = [self._take_next()] if due else []
        interval = on_time = own[0].summary if own else Summary()
        if late:
            interval = merge([piece.summary for piece in late + own])
            self._decisions.late += sum(piece.summary.n for piece in late)
        # Only a new interval makes a series fresh: late events may be an old job's, beside a producer that has died.
        if on_time.n or on_time.uplift:
            self._times.update(usable_until=end, usable_at=now)
        else:
            self._note_patience()
        if due or not self._standing.evaluated_at:
            self._times["evaluated_at"] = now
        window = self._judged = self._window.slide(end, late + own, self._coming)
        yield
        evaluation, messages = yield from self.monitor.step_in_stages(
            end, interval, window, problems, self._window.late, on_time if late else None
        )

        last = self.evaluations[-1] if self.evaluations else self._standing.evaluation
        baseline = last.baseline if last and self.evaluations else self._standing.baseline
        if baseline is None or baseline.state != evaluation.baseline.state:
            self.note("baseline", end, evaluation.baseline.model_dump(mode="json"))
        if last is None or last.gate.verdict != evaluation.gate.verdict:
            self.note("gate", end, evaluation.gate.model_dump())
        self.entry = self.entry._replace(
            first_end=self.entry.first_end or end,
            closed_until=end,
            active_at=now,
            delay=delay,
            last_n=on_time.n or self.entry.last_n,
            broken=None,
            retired=self.monitor.presence.retired,
        )
        # A backlog does not show when its events came.
        if due and due.delay and due.delay.most - due.delay.least < self._settings.evaluate_every:
            self._spread = max(self._spread or 0, due.delay.least - delay)
        self.evaluations.append(evaluation)
        self._decisions.evaluations.append(evaluation)
        self.send(messages + self.monitor.repeated_trigger(end, problems))

    def _note_patience(self) -> None:
        """Keep the patience that the last usable interval has left. Within a run of those, only the last matters."""
        if not self._is_repeat and self._times.get("usable_until", -1) == self.entry.closed_until:
            self._times["patience"] = self.monitor.presence.patience

    def _coming(self) -> Iterator[Piece]:
        """Yield the intervals that are still to be stepped, as they are if nothing is screened out of them."""
        for start in self._starts:
            if start not in self._read:
                self._read[start] = summaries.combined(self._ahead[start])
            yield Piece(start + self._settings.evaluate_every, self._read[start])

    def _take_next(self) -> Piece:
        start = self._starts.popleft()
        end, stored, read = (
            start + self._settings.evaluate_every,
            self._ahead.pop(start, []),
            self._read.pop(start, None),
        )
        if not (read and start in self._unstored):
            return self._take(stored, end, is_late=False, read=read)
        self._replaced += stored
        self._to_store.append(piece := Piece(end, self.monitor.screened(read)))
        return piece

    def _take(
        self, stored: list[StoredSummary], end: Millis, *, is_late: bool, read: Summary | None = None
    ) -> Piece:
        """Mark an interval's open summaries as evaluated in the window that ends at `end`, and merge them."""
        stored = [row._replace(closed=True, judged=end if is_late else None) for row in stored]
        read = read or summaries.combined(stored)
        known = self.monitor.screened(read)
        if known is read and len(stored) <= _MAX_UNMERGED:
            self.closed += stored
        else:
            merged = summaries.merged(self._db, stored, stored[0].start, stored[0].span)
            if known is not read:  # Later windows and reports must not find those events either.
                merged = merged.holding(self.monitor.screened(summaries.combined([merged])))
            self._replaced += stored
            self._merged.append(merged)
        return Piece(end, known, is_late)

    def supersede(self, by: OpenInterval) -> None:
        self.monitor.presence.supersede(by.start + self._settings.evaluate_every, by.n)
        self.entry = self.entry._replace(retired=self.monitor.presence.retired)

    def restart_gate(self, reason: str) -> None:
        """Note that the baseline and the gate's evidence start anew, so that the last verdict holds no longer."""
        self.void_gate(reason)
        self._standing = self._standing.model_copy(
            update={"segments": [], "reset_at": self.entry.closed_until or 0}
        )

    def void_gate(self, reason: str) -> None:
        evaluation = self._standing.evaluation
        voided = evaluation and evaluation.model_copy(update={"gate": because("reset", reason)})
        self._standing = self._standing.model_copy(update={"evaluation": voided})

    def send(self, messages: list[Message]) -> None:
        self._decisions.messages += messages

    def note(self, kind: str, time: Millis, detail: dict[str, Any]) -> None:
        self._decisions.changes.append(
            {"kind": kind, "time": rfc3339(time), **self.entry.key.names, **detail}
        )

    def save(self) -> None:
        save_all(self._db, [self])

    def finish(self) -> StoredState:
        """Write what is seldom changed, and leave the rest to `save_all`: the state, and the summaries to close."""
        if self._is_repeat:
            summaries.age(self._db, self.entry.id, self._settings.evaluate_every)
            history.drop_from(self._db, self.entry.id, self.entry.closed_until or 0)
        summaries.replace(self._db, self._replaced, [*self._merged, *self._still_needed()])
        monitor = self.monitor
        now: dict[str, object] = {
            "baseline": monitor.baseline,
            "firing": monitor.firing,
            "superseded": monitor.presence.retired == "superseded",
            "ended": monitor.presence.retired == "ended",
        }
        if self._judged:
            now["segments"] = monitor.segments(self._judged)
            now["fails_among"] = monitor.fails_among(self._judged, self.evaluations[-1])
        spreads = self._standing.spreads
        if self._spread is not None:
            spreads = [*spreads, self._spread][-_DELIVERIES:]
        self._note_patience()
        standing = self._standing.after(self.evaluations, {**now, **self._times, "spreads": spreads})
        idle_at = (due := monitor.presence.idle_at) and due + batching(spreads)
        self.entry = self.entry._replace(
            idle_at=idle_at, retired=monitor.presence.retired, revision=self.entry.revision + 1
        )
        return StoredState(standing.model_dump_json(), monitor.encode())

    def _still_needed(self) -> Iterator[StoredSummary]:
        """Encode those of the intervals that were never stored which the next window will hold."""
        every, since = self._settings.evaluate_every, (self.entry.closed_until or 0) - self._settings.window
        kept = (one for one in self._to_store if one.entered > since)
        new = (NewSummary(self.entry.id, one.entered - every, every, one.summary) for one in kept)
        return (row._replace(closed=True) for row in summaries.encoded(new))


def window_range(entry: Entry, starts: Sequence[Millis], settings: Settings) -> tuple[Millis, Millis]:
    """Give the range of the summaries that the intervals at `starts` need, or without any, the last window."""
    every = settings.evaluate_every
    first_end, last_end = (
        (starts[0] + every, starts[-1] + every) if starts else (entry.closed_until or 0,) * 2
    )
    return first_end - settings.window, last_end


def save_all(db: Connection, watches: Sequence[Watch]) -> None:
    """Save watches together, since a statement costs much the same for many rows as for one."""
    states = [watch.finish() for watch in watches]
    summaries.close(db, [one for watch in watches for one in watch.closed])
    monitors.save(db, zip([watch.entry for watch in watches], states, strict=True))

"""One series' monitor, loaded from the store for the length of a transaction."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple, Self

from sqlalchemy import Connection

from streamwatch.monitor import Monitor
from streamwatch.monitor.status import Standing
from streamwatch.results import Evaluation, Message
from streamwatch.settings.root import Settings
from streamwatch.store import outbox, parts, series
from streamwatch.store.parts import OpenInterval, Part
from streamwatch.store.series import Entry
from streamwatch.summary import Summary, merge
from streamwatch.times import Millis, rfc3339, to_datetime
from streamwatch.verdict import because

_LOOSE_PARTS = 6  # An interval in no more parts than this is cheaper to read again than to rewrite.


@dataclass
class Decisions:
    evaluations: list[Evaluation] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    changes: list[dict[str, Any]] = field(default_factory=list)  # For the audit log, beside the messages
    late: int = 0
    rejected: Counter[str] = field(default_factory=Counter)  # By a join, after they were accepted and saved

    def extend(self, other: "Decisions") -> None:
        self.evaluations += other.evaluations
        self.messages += other.messages
        self.changes += other.changes
        self.late += other.late


class _Piece(NamedTuple):
    """Events that are in the windows that end from `entered` on, for the length of one."""

    entered: Millis
    summary: Summary
    is_late: bool


class Watch:
    """Nothing is written before `save`, so a watch that fails can be dropped."""

    def __init__(
        self,
        db: Connection,
        entry: Entry,
        settings: Settings,
        decisions: Decisions,
        state: tuple[Standing, bytes | None] | None = None,
    ) -> None:
        self.entry = entry
        self._db, self._settings, self._decisions = db, settings, decisions
        self._standing, encoded = state or series.state(db, entry.id)
        self.monitor = Monitor(entry.key, settings, encoded)
        self._window: list[_Piece] = []
        self._ahead: dict[Millis, list[Part]] = {}
        self._late: list[list[Part]] = []
        self._closed: list[Part] = []
        self._replaced: list[Part] = []
        self._merged: list[Part] = []
        self._is_repeat = False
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
        watch = cls(db, entry._replace(broken=None), settings, decisions, (Standing(), None))
        watch.note("salvage", now, {"lost_events": parts.drop_damaged(db, entry.id)})
        why = "The series was broken, and starts afresh. Nothing shows that it recovered."
        for incident in outbox.latest_incidents(db, entry.id, None):
            if incident.resolved is None:
                time = max(to_datetime(entry.closed_until or now), incident.firing.started)
                ended = {"state": "resolved", "time": time, "summary": why, "description": ""}
                watch.send([incident.firing.model_copy(update=ended)])
        return watch

    def prepare(self, starts: Sequence[Millis], late: Sequence[OpenInterval]) -> None:
        """Load what it takes to evaluate the intervals at `starts`, and the late events with the first of them.

        Without any such interval, the last window is evaluated again, and earlier late events grow an interval older.
        """
        every, id, closed_until = self._settings.evaluate_every, self.entry.id, self.entry.closed_until or 0
        self._is_repeat = not starts
        first_end, last_end = (starts[0] + every, starts[-1] + every) if starts else (closed_until,) * 2
        since = first_end - self._settings.window
        stored = parts.load(self._db, id, since, last_end)
        if self._standing.evaluation and self._standing.evaluation.late:
            stored = parts.judged_since(self._db, id, since) + stored
        for (start, closed, judged), same in groupby(sorted(stored, key=_place), _place):
            if closed:
                entered = max(start + every, judged - every * self._is_repeat)
                self._window.append(_Piece(entered, parts.combined(same), is_late=bool(judged)))
            elif start >= closed_until:
                self._ahead[start] = list(same)
        for one in late:
            self._late.append([p for p in parts.load(self._db, id, one.start, one.start + 1) if not p.closed])

    def step(self, start: Millis | None, now: Millis, problems: list[str], delay: Millis) -> None:
        """Evaluate the interval at `start`, or else only the late events. `delay` is that of the series."""
        end = (self.entry.closed_until or 0) if start is None else start + self._settings.evaluate_every
        new = [self._take(self._late.pop(), end, is_late=True) for _ in range(len(self._late))]
        self._decisions.late += sum(piece.summary.n for piece in new)
        if start is not None:
            new.append(self._take(self._ahead.pop(start), end, is_late=False))
        self._window = [piece for piece in self._window if piece.entered > end - self._settings.window] + new
        interval, window = (merge([piece.summary for piece in pieces]) for pieces in (new, self._window))
        late = sum(piece.summary.n for piece in self._window if piece.is_late)
        is_flowing = start is not None or not self.monitor.is_trickle(interval)
        evaluation, messages = self.monitor.step(end, interval, window, problems, late)

        before = self._standing
        if before.baseline is None or before.baseline.state != evaluation.baseline.state:
            self.note("baseline", end, evaluation.baseline.model_dump(mode="json"))
        if before.evaluation is None or before.evaluation.gate.verdict != evaluation.gate.verdict:
            self.note("gate", end, evaluation.gate.model_dump())
        self._standing = before.after(evaluation, now if is_flowing else before.evaluated_at or now)
        self.entry = self.entry._replace(
            first_end=self.entry.first_end or end,
            closed_until=end,
            active_at=now,
            idle_at=self.monitor.idle_at,
            delay=delay if is_flowing else self.entry.delay,
            last_n=interval.n if is_flowing and interval.n else self.entry.last_n,
            broken=None,
        )
        if is_flowing and (interval.n or interval.uplift):
            usable = {"usable_until": end, "usable_at": now, "patience": self.monitor.patience}
            self._standing = self._standing.model_copy(update=usable)
        self.evaluations.append(evaluation)
        self._decisions.evaluations.append(evaluation)
        self.send(messages)

    def _take(self, stored: list[Part], end: Millis, *, is_late: bool) -> _Piece:
        """Mark an interval's open parts as judged in the window that ends at `end`."""
        stored = [part._replace(closed=True, judged=end if is_late else None) for part in stored]
        if len(stored) <= _LOOSE_PARTS:
            self._closed += stored
        else:
            self._replaced += stored
            self._merged.append(parts.merged(self._db, stored, stored[0].start, stored[0].span))
        return _Piece(end, parts.combined(stored), is_late)

    def supersede(self) -> None:
        self.monitor.supersede()
        self.entry = self.entry._replace(idle_at=self.monitor.idle_at)

    def void_gate(self, reason: str) -> None:
        """The baseline and the gate's evidence start anew, so the last verdict holds no longer."""
        if evaluation := self._standing.evaluation:
            voided = evaluation.model_copy(update={"gate": because("reset", reason)})
            self._standing = self._standing.model_copy(update={"evaluation": voided})

    def send(self, messages: list[Message]) -> None:
        self._decisions.messages += messages

    def note(self, kind: str, time: Millis, detail: dict[str, Any]) -> None:
        self._decisions.changes.append(
            {"kind": kind, "time": rfc3339(time), **self.entry.key._asdict(), **detail}
        )

    def save(self) -> None:
        if self._is_repeat:
            parts.age(self._db, self.entry.id, self._settings.evaluate_every)
            series.retract(self._db, self.entry.id, self.entry.closed_until or 0)
        parts.close(self._db, self._closed)
        parts.replace(self._db, self._replaced, self._merged)
        monitor = self.monitor
        now = {"baseline": monitor.baseline, "firing": monitor.firing, "superseded": monitor.is_superseded}
        standing = self._standing.model_copy(update=now)
        self.entry = self.entry._replace(idle_at=monitor.idle_at, revision=self.entry.revision + 1)
        series.save(self._db, self.entry, standing, monitor.encode())


def _place(part: Part) -> tuple[Millis, bool, Millis]:
    return part.start, part.closed, part.judged or 0

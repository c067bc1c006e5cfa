"""One series' monitor, loaded from the store for the length of a transaction."""

from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from sqlalchemy import Connection

from streamwatch.monitor import Monitor
from streamwatch.results import Evaluation, Gate, Message
from streamwatch.settings.root import Settings
from streamwatch.store import parts, series
from streamwatch.store.series import Entry
from streamwatch.summary import Summary, merge
from streamwatch.times import Millis, rfc3339

_LOOSE_PARTS = 6  # An interval in no more parts than this is cheaper to read again than to rewrite.


@dataclass
class Decisions:
    evaluations: list[Evaluation] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    changes: list[dict[str, Any]] = field(default_factory=list)  # For the audit log, beside the messages
    late: int = 0
    rejected: Counter[str] = field(default_factory=Counter)  # By a join, after they were accepted and saved


class Watch:
    def __init__(self, db: Connection, entry: Entry, settings: Settings, decisions: Decisions) -> None:
        self.entry = entry
        self._db, self._settings, self._decisions = db, settings, decisions
        self._standing, state = series.state(db, entry.id)
        self.monitor = Monitor(entry.key, settings, state)
        self._window: deque[tuple[Millis, Summary]] = deque()
        self._ahead: dict[Millis, list[parts.Part]] = {}
        self._closed: list[parts.Part] = []
        self.evaluations: list[Evaluation] = []

    def prepare(self, first: Millis, last: Millis) -> None:
        """Load what the evaluations of the intervals that start from `first` to `last` need."""
        every = self._settings.evaluate_every
        stored = parts.load(self._db, self.entry.id, first + every - self._settings.window, last + 1)
        for start, same in groupby(stored, lambda part: part.start):
            if start < first:
                self._window.append((start, parts.combined(same)))
            else:
                self._ahead[start] = list(same)

    def step(self, start: Millis, now: Millis, problems: list[str]) -> None:
        end = start + self._settings.evaluate_every
        stored = self._ahead.pop(start)
        interval = parts.combined(stored)
        self._close(stored)
        self._window.append((start, interval))
        while self._window[0][0] < end - self._settings.window:
            self._window.popleft()
        window = merge([summary for _, summary in self._window])
        evaluation, messages = self.monitor.step(end, interval, window, problems)

        before = self._standing
        if before.baseline is None or before.baseline.state != evaluation.baseline.state:
            self.note("baseline", end, evaluation.baseline.model_dump(mode="json"))
        if before.evaluation is None or before.evaluation.gate.verdict != evaluation.gate.verdict:
            self.note("gate", end, evaluation.gate.model_dump())
        self._standing = before.after(evaluation, now)
        self.entry = self.entry._replace(
            first_end=self.entry.first_end or end,
            closed_until=end,
            active_at=now,
            idle_at=self.monitor.idle_at,
        )
        self.evaluations.append(evaluation)
        self._decisions.evaluations.append(evaluation)
        self.send(messages)

    def _close(self, stored: list[parts.Part]) -> None:
        if len(stored) <= _LOOSE_PARTS:
            self._closed += stored
        else:
            parts.compact(self._db, stored, stored[0].start, stored[0].span, closed=True)

    def supersede(self) -> None:
        self.monitor.supersede()
        self.entry = self.entry._replace(idle_at=self.monitor.idle_at)

    def void_gate(self, reason: str) -> None:
        """Until the next evaluation."""
        if evaluation := self._standing.evaluation:
            voided = evaluation.model_copy(update={"gate": Gate(verdict="inconclusive", reason=reason)})
            self._standing = self._standing.model_copy(update={"evaluation": voided})

    def send(self, messages: list[Message]) -> None:
        self._decisions.messages += messages

    def note(self, kind: str, time: Millis, detail: dict[str, Any]) -> None:
        self._decisions.changes.append(
            {"kind": kind, "time": rfc3339(time), **self.entry.key._asdict(), **detail}
        )

    def save(self) -> None:
        parts.close(self._db, self._closed)
        monitor = self.monitor
        now = {"baseline": monitor.baseline, "firing": monitor.firing, "superseded": monitor.is_superseded}
        standing = self._standing.model_copy(update=now)
        self.entry = self.entry._replace(idle_at=monitor.idle_at, revision=self.entry.revision + 1)
        series.save(self._db, self.entry, standing, monitor.encode())

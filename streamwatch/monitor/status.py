"""How things stand now: the immutable snapshot that scrapes, pages and the gate read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal, TypeAlias, get_args

from pydantic import Field

from streamwatch.results import (
    Alert,
    AlertName,
    Baseline,
    Evaluation,
    Gate,
    HealthAlert,
    Record,
    Result,
    Statistic,
)
from streamwatch.series import SeriesKey, find_series, fitting
from streamwatch.times import Millis, rfc3339, to_millis

State: TypeAlias = Literal["decayed", "unhealthy", "stale", "collecting", "warming_up", "healthy"]

TREND_LENGTH = 36
_HEALTH_ALERTS = get_args(HealthAlert)
_STATISTICS: tuple[Statistic, ...] = get_args(Statistic)


class Status(Result):
    """The latest result of a series, as far as it still holds."""

    state: State = Field(description="The most urgent that applies, in the order listed")
    time: datetime | None = Field(None, description="End of the last window evaluated")
    baseline: Baseline | None = None
    alerts: list[AlertName] = Field([], description="Those firing")
    pending: int = Field(0, description="Halves and exposures that wait for their join")


class Standing(Record):
    """What the last decision about a series left behind."""

    evaluation: Evaluation | None = None
    evaluated_at: Millis | None = None  # By the wall clock
    baseline: Baseline | None = None
    firing: list[Alert] = []
    superseded: bool = False  # Another version has taken over
    trend: dict[Statistic, list[float | None]] = {}  # The last evaluations' values, oldest first

    def after(self, evaluation: Evaluation, now: Millis) -> "Standing":
        trend = {}
        for name in _STATISTICS:
            estimate = getattr(evaluation, name)
            values = [*self.trend.get(name, ()), estimate.value if estimate else None][-TREND_LENGTH:]
            if any(value is not None for value in values):
                trend[name] = values
        return self.model_copy(
            update={
                "evaluation": evaluation,
                "evaluated_at": now,
                "baseline": evaluation.baseline,
                "trend": trend,
            }
        )


@dataclass(frozen=True)
class SeriesView:
    key: SeriesKey
    standing: Standing
    pending: int = 0
    collected: int = 0  # Events that await the first evaluation; 0 after it
    _known: dict[tuple[bool, str | None], Status] = field(default_factory=dict, compare=False, repr=False)

    def status(self, *, expired: bool, obstacle: str | None) -> Status:
        """The same object for as long as nothing changes, so that readers can cache by it."""
        if (status := self._known.get((expired, obstacle))) is None:
            self._known.clear()
            status = self._known[expired, obstacle] = self._status(expired, obstacle)
        return status

    def _status(self, expired: bool, obstacle: str | None) -> Status:
        standing, evaluation = self.standing, self.standing.evaluation
        alerts = [alert.alert for alert in standing.firing]
        common = {
            **self.key._asdict(),
            "baseline": standing.baseline,
            "alerts": alerts,
            "pending": self.pending,
        }
        common |= {"state": self._state(expired), "time": evaluation and evaluation.time}
        if evaluation is None or expired:
            reason = self._why_no_figures()
            gate = Gate(verdict="inconclusive", reason=f"{reason[0].upper()}{reason[1:]}.")
            return Status.model_validate(
                {**common, "gate": gate, "absent": dict.fromkeys(_STATISTICS, reason)}
            )
        if "StaleInput" in alerts:
            obstacle = next(alert.summary for alert in standing.firing if alert.alert == "StaleInput")
        gate = Gate(verdict="inconclusive", reason=obstacle) if obstacle else evaluation.gate
        return Status.model_validate({**dict(evaluation), **common, "gate": gate})

    def _state(self, expired: bool) -> State:
        standing = self.standing
        alerts = {alert.alert for alert in standing.firing}
        if alerts.difference(_HEALTH_ALERTS):
            return "decayed"
        if alerts - {"StaleInput"}:
            return "unhealthy"
        if alerts or expired:
            return "stale"
        if standing.evaluation is None:
            return "collecting"
        if not standing.evaluation.n:
            return "unhealthy"
        return "healthy" if standing.baseline and standing.baseline.state != "warming_up" else "warming_up"

    def _why_no_figures(self) -> str:
        if self.standing.evaluation:
            return f"nothing to evaluate since {rfc3339(to_millis(self.standing.evaluation.time))}"
        if self.pending:
            return f"{self.pending:,} rows wait for their outcome or their other half"
        return f"the first interval is still open, with {self.collected:,} events so far"


@dataclass(frozen=True)
class Progress:
    """What this process has done since it started. Events count once they are saved."""

    accepted: int = 0
    rejected: Mapping[str, int] = field(default_factory=dict)  # By reason
    skipped: int = 0  # Records that a `where` passed over
    late: int = 0  # Events that came after their interval was evaluated
    evaluations: int = 0
    seconds: Mapping[str, float] = field(default_factory=dict)  # Spent, by stage of the work
    lag: Mapping[tuple[str, int], int] = field(default_factory=dict)  # Records, by owned topic and partition
    saved_at: Millis | None = None


@dataclass(frozen=True)
class Snapshot:
    series: Sequence[SeriesView] = ()  # Sorted by key
    stream_alerts: Sequence[Alert] = ()  # Firing, about the stream as a whole
    progress: Progress = field(default_factory=Progress)
    unready: str | None = "The daemon is starting."  # Why /readyz fails, if it does
    complete_at: Millis | None = None  # All that was in the topics at this wall time has been saved
    is_settling: bool = False  # A backlog has been read, and its last intervals may be long past
    watermark: Millis | None = None  # Intervals that end by this event time are closed
    undelivered: Mapping[str, int] = field(default_factory=dict)  # Messages in the outbox, by receiver
    shelf_life: Millis = 0  # How long figures stay without a new evaluation
    max_lag: Millis = 0  # How far behind the topics the gate still decides

    def results(self, now: Millis) -> list[Status]:
        obstacle = self.obstacle(now)
        return [self._status(view, now, obstacle) for view in self.series]

    def result(self, key: SeriesKey, now: Millis) -> Status | None:
        view = self.view(key)
        return self._status(view, now, self.obstacle(now)) if view else None

    def view(self, key: SeriesKey) -> SeriesView | None:
        return self._by_key.get(key)

    def obstacle(self, now: Millis) -> str | None:
        """Why no gate can decide at the moment."""
        if self.complete_at is None or self.is_settling:
            return self.unready or "The daemon has not yet caught up with its topics."
        if now - self.complete_at > self.max_lag:
            return f"The topics have been read only up to {rfc3339(self.complete_at // 1000 * 1000)}."
        return next((alert.summary for alert in self.stream_alerts if alert.alert != "LimitReached"), None)

    def gate(
        self, now: Millis, experiment: str, metric: str | None = None, version: str | None = None
    ) -> Gate:
        """A rollout tool sends a name that it was not given as an empty one."""
        metric = metric or None
        if version == "" and not fitting(self._by_key, experiment, metric, version):
            version = None
        try:
            key = find_series(self._by_key, experiment, metric, version)
        except LookupError as error:
            return Gate(verdict="inconclusive", reason=(not self.series and self.unready) or error.args[0])
        return self._status(self._by_key[key], now, self.obstacle(now)).gate

    def _status(self, view: SeriesView, now: Millis, obstacle: str | None) -> Status:
        evaluated_at = view.standing.evaluated_at
        expired = evaluated_at is not None and now - evaluated_at > self.shelf_life
        return view.status(expired=expired, obstacle=obstacle)

    @cached_property
    def _by_key(self) -> dict[SeriesKey, SeriesView]:
        return {view.key: view for view in self.series}

"""How things stand now: the immutable snapshot that scrapes, pages and the gate read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import dropwhile
from typing import Literal, TypeAlias

from pydantic import Field

from streamwatch.monitor.gate import ENDED, alert_finding
from streamwatch.monitor.mutes import Mute, mute_of
from streamwatch.monitor.overall import MetricVerdict, overall
from streamwatch.monitor.rhythm import batching
from streamwatch.monitor.shortfall import WORSE
from streamwatch.monitor.warning import WARNING, warner_of
from streamwatch.results import Alert, Baseline, Cause, Evaluation, FieldStatus, Gate, Record, Result
from streamwatch.series import SeriesKey, find_metrics, find_series, fitting
from streamwatch.settings.root import Settings
from streamwatch.times import END_OF_TIME, SECOND, Millis, rfc3339, to_datetime, to_millis
from streamwatch.verdict import Finding, because, decide, held_back
from streamwatch.watched import ALERTS, HEALTH_ALERTS, SILENCES, STATISTICS, AlertName, Statistic
from streamwatch.wording import capital

State: TypeAlias = Literal[
    "broken",
    "ended",
    "decayed",
    "worse",
    "warning",
    "unhealthy",
    "stale",
    "collecting",
    "behind",
    "warming_up",
    "healthy",
]

TREND_LENGTH = 36
_SLACK = 30 * SECOND  # For the leader to get round to a series
_STRAY_SHARE = 0.05  # Of a window's events. Fewer late or pending ones say nothing of the series.


class Status(Result):
    """The latest result of a series, as far as it still holds."""

    state: State = Field(description="The most urgent that applies")
    time: datetime | None = Field(None, description="End of the last window evaluated")
    baseline: Baseline | None = None
    alerts: list[AlertName] = Field([], description="Those firing")
    pending: int = Field(0, description="Halves, exposures and predictions that wait for their join")
    late: int = Field(0, description="Of `n`, the events that came after their interval was evaluated")
    delay_seconds: float | None = Field(None, description="From its events' times to their arrival")
    segments: list[FieldStatus] = Field([], description="For each declared field that its events have")
    data_until: datetime | None = Field(None, description="End of the last interval with usable events")
    mute: Mute | None = Field(None, description="What holds its messages back, if anything")


class Standing(Record):
    """What the last decision about a series left behind."""

    evaluation: Evaluation | None = None
    evaluated_at: Millis | None = None  # By the wall clock
    usable_until: Millis | None = None  # The end of the last interval with usable events
    usable_at: Millis | None = None  # When that was evaluated, by the wall clock
    patience: Millis = 0  # How long a silence after it may last
    spreads: list[Millis] = []  # See `rhythm.batching`
    reset_at: Millis = 0  # Events dated before this event time came before the last reset.
    baseline: Baseline | None = None
    firing: list[Alert] = []
    segments: list[FieldStatus] = []
    superseded: bool = False  # Another version has taken over
    ended: bool = False
    fails_among: int = 0  # See `Gatekeeper.fails_among`
    trend: dict[Statistic, list[float | None]] = {}  # The last evaluations' values, oldest first

    def after(self, evaluations: Sequence[Evaluation], changes: Mapping[str, object]) -> "Standing":
        """Return the standing after these evaluations, if any, with other `changes` of its fields."""
        if not evaluations:
            return self.model_copy(update=changes)
        trend, latest = {}, evaluations[-TREND_LENGTH:]
        kept = -1 if self.evaluation and self.evaluation.time == evaluations[0].time else None
        for name in STATISTICS:
            new = [estimate.value if (estimate := getattr(one, name)) else None for one in latest]
            old = self.trend.get(name, [])[:kept]
            if not old:  # A trend begins with its first value.
                new = list(dropwhile(lambda value: value is None, new))
            if (values := [*old, *new][-TREND_LENGTH:]).count(None) < len(values):
                trend[name] = values
        return self.model_copy(update={"evaluation": evaluations[-1], "trend": trend, **changes})


@dataclass(frozen=True)
class SeriesView:
    key: SeriesKey
    standing: Standing
    pending: int = 0
    collected: int = 0  # Events that await the first evaluation; 0 after it
    delay: Millis | None = None
    broken: str | None = None
    heard_at: Millis | None = None  # When its last exposures arrived
    began: Millis | None = None  # The end of its first interval, once that is evaluated
    _known: dict[object, Status] = field(default_factory=dict, init=False, compare=False, repr=False)

    def status(
        self,
        now: Millis,
        obstacles: tuple[Finding, ...],
        settings: Settings,
        warning: Alert | None = None,
        mute: Mute | None = None,
    ) -> Status:
        """Return the same object for as long as nothing changes, so that readers can cache by it."""
        every, evaluated_at = settings.evaluate_every, self.standing.evaluated_at
        # The slack keeps figures from blinking where a window is a single interval.
        expired = evaluated_at is not None and now - evaluated_at > settings.window + min(every, _SLACK)
        conditions = expired, self._is_overdue(now, settings), obstacles, settings.limits.lag, warning, mute
        if (status := self._known.get(conditions)) is None:
            self._known.clear()
            status = self._known[conditions] = self._status(*conditions)
        return status

    def is_established_by(self, time: Millis) -> bool:
        """Tell whether this is a gated series that began before a time. A stray has but one interval."""
        began = self.began or END_OF_TIME
        return not self.key.is_disagreement and began < min(time, self.standing.usable_until or 0)

    def _is_overdue(self, now: Millis, settings: Settings) -> bool:
        """Whether usable events should have been evaluated again by now, however it came about that none were."""
        standing = self.standing
        if standing.usable_until is None or standing.usable_at is None:
            return False
        evaluation, wait, heard_at = standing.evaluation, 0, None
        if evaluation and self.pending:
            has_halves = evaluation.match_rate is not None
            wait = settings.pair_wait if has_halves else settings.rules(self.key).attribution
            heard_at = self.heard_at if self.pending > _STRAY_SHARE * evaluation.n else None
        # Old events that were judged just now are not fresh, whether they come from a backlog or a slow join.
        due_at = standing.usable_until + (self.delay or 0) + wait + settings.grace + settings.limits.lag
        last = min(standing.usable_at, due_at, heard_at or due_at)
        patience = standing.patience + batching(standing.spreads)
        return now > last + patience + settings.evaluate_every + min(settings.window, _SLACK)

    def _status(
        self,
        expired: bool,
        overdue: bool,
        obstacles: tuple[Finding, ...],
        lag: Millis,
        warning: Alert | None,
        mute: Mute | None,
    ) -> Status:
        standing, evaluation = self.standing, self.standing.evaluation
        has_figures = evaluation is not None and not expired and not self.broken
        findings = [*obstacles, *(alert_finding(one) for one in standing.firing if one.alert in SILENCES)]
        if self.broken:
            findings.append(Finding("broken", f"The series is set aside, because {self.broken}."))
        elif standing.ended:
            findings.append(ENDED)
        elif not has_figures:
            findings.append(
                Finding("stale" if evaluation else "too_few", f"{capital(self._why_no_figures())}.")
            )
        elif overdue and not any(one.cause == "stale" for one in findings):
            since = rfc3339(standing.usable_until or 0)
            findings.append(Finding("stale", f"No usable events have been judged since {since}."))
        # A loss waits for its labels by nature, so neither their delay nor their stragglers are a fault.
        is_behind = not (evaluation and evaluation.label_delay_seconds) and (
            (self.delay or 0) > lag or bool(evaluation and evaluation.late > _STRAY_SHARE * evaluation.n)
        )
        absent = self.broken or self._why_no_figures()
        gate = decide(findings, evaluation.gate if evaluation else None)
        return Status.model_validate(
            {
                **(dict(evaluation or ()) if has_figures else {"absent": dict.fromkeys(STATISTICS, absent)}),
                **self.key._asdict(),
                "state": self._state({finding.cause for finding in findings}, is_behind, bool(warning)),
                "gate": held_back(gate, [alert_finding(warning)] if warning else []),
                "time": evaluation and evaluation.time,
                "baseline": standing.baseline,
                "alerts": [alert.alert for alert in standing.firing],
                "pending": self.pending,
                "segments": standing.segments if has_figures else [],
                "delay_seconds": None if self.delay is None else self.delay / SECOND,
                "data_until": standing.usable_until and to_datetime(standing.usable_until),
                "mute": mute,
            }
        )

    def _state(self, causes: set[Cause], is_behind: bool, is_warned: bool) -> State:
        standing = self.standing
        alerts = {alert.alert for alert in standing.firing}
        if "broken" in causes:
            return "broken"
        if standing.ended:
            return "ended"
        if alerts - {*HEALTH_ALERTS, WARNING, WORSE}:
            return "decayed"
        if WORSE in alerts:
            return "worse"
        if WARNING in alerts:
            return "warning"
        if alerts - {"StaleInput"}:
            return "unhealthy"
        if standing.evaluation is None:
            return "collecting"
        if "data_fault" in causes:
            return "unhealthy"
        if causes:
            return "stale"
        if not standing.evaluation.n:
            return "unhealthy"
        if is_warned:
            return "warning"
        if is_behind:
            return "behind"
        return "healthy" if standing.baseline and standing.baseline.state != "warming_up" else "warming_up"

    def _why_no_figures(self) -> str:
        if self.standing.evaluation:
            return f"nothing to evaluate since {rfc3339(to_millis(self.standing.evaluation.time))}"
        if self.pending and self.key.loss:
            return f"{self.pending:,} predictions wait for their label"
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
    has_daemon: bool = True  # False if this was read from a store on which no replica is ready
    complete_at: Millis | None = None  # All that was in the topics at this wall time has been saved
    is_settling: bool = False  # A backlog has been read, and its last intervals may be long past
    watermark: Millis | None = None  # Intervals that end by this event time are closed
    has_rejections: bool = False  # The store keeps a rejected record, whichever process read it
    undelivered: Mapping[str, int] = field(default_factory=dict)  # Messages in the outbox, by receiver
    mutes: Sequence[Mute] = ()
    rewinding: Mapping[str, Millis] = field(default_factory=dict)  # Since when, by experiment
    settings: Settings = field(default_factory=Settings)

    def results(self, now: Millis) -> list[Status]:
        obstacles = self.obstacles(now)
        return [self._status(view, now, obstacles) for view in self.series]

    def result(self, key: SeriesKey, now: Millis) -> Status | None:
        view = self.view(key)
        return self._status(view, now, self.obstacles(now)) if view else None

    def _status(self, view: SeriesView, now: Millis, obstacles: tuple[Finding, ...]) -> Status:
        mute = mute_of(self.mutes, view.key, now) if self.mutes else None
        if began := self.rewinding.get(view.key.experiment):
            why = f"A rewind began at {rfc3339(began // 1000 * 1000)}. If it was killed, run it again."
            obstacles = (*obstacles, Finding("not_ready", why))
        return view.status(now, obstacles, self.settings, self.warning(view.key), mute)

    def view(self, key: SeriesKey) -> SeriesView | None:
        return self._by_key.get(key)

    def warning(self, key: SeriesKey) -> Alert | None:
        """Find the open early warning about a series' two models. It holds back a pass at once."""
        return self._warnings.get(warner_of(key)) if self._warnings else None

    def obstacles(self, now: Millis) -> tuple[Finding, ...]:
        """Say why no gate can decide at the moment, if that is so."""
        why = self.unready and capital(f"{self.unready.rstrip('.')}.")
        if self.complete_at is None or self.is_settling:
            why = why or "The daemon has not yet caught up with its topics."
        elif now - self.complete_at > self.settings.limits.lag:
            why = why or f"The topics have been read only up to {rfc3339(self.complete_at // 1000 * 1000)}."
        elif not self.has_daemon:
            why = why or "No daemon is reading the topics: it is stopped, starting or cut off."
        if why:
            return (Finding("not_ready", why),)
        return tuple(alert_finding(one) for one in self.stream_alerts if ALERTS[one.alert].cause)

    def gate(
        self,
        now: Millis,
        experiment: str,
        metric: str | None = None,
        version: str | None = None,
        challenger: str | None = None,
    ) -> Gate:
        """Give the verdict of the series meant, or without a metric that over all of them.

        A rollout tool sends a name that it was not given as an empty one.
        """
        metric = metric or None
        if version == "" and not fitting(self._by_key, experiment, metric, version):
            version = None
        if challenger == "" and not fitting(self._by_key, experiment, metric, version, challenger):
            challenger = None
        try:
            keys = (
                [find_series(self._by_key, experiment, metric, version, challenger)]
                if metric
                else find_metrics(self._by_key, experiment, version, challenger)
            )
        except LookupError as error:
            if self.unready and not self.series:
                return decide(self.obstacles(now))
            return because("unknown_series", error.args[0])
        verdicts, obstacles = {}, self.obstacles(now)
        for view in map(self._by_key.__getitem__, keys):
            status = self._status(view, now, obstacles)
            verdicts[view.key.metric] = MetricVerdict(status.gate, status.alerts, view.standing.fails_among)
        for lacking in [] if metric else self._lacking(keys):
            why = (
                f"This version has had no event of it, unlike {lacking}. If it was dropped, end that series."
            )
            verdicts[lacking.metric] = MetricVerdict(because("too_few", why), (), 0)
        return overall(verdicts) if len(verdicts) > 1 else status.gate

    def _lacking(self, keys: Sequence[SeriesKey]) -> list[SeriesKey]:
        """List the last earlier series of each metric that a model has yet to show, unless that has been ended.

        Nothing tells a metric that was dropped from one whose logging broke, and the model must not pass unseen.
        """
        own, model = [self._by_key[key] for key in keys], keys[0].model
        if all(view.standing.ended for view in own):
            return []
        began, metrics = min(view.began or END_OF_TIME for view in own), {key.metric for key in keys}
        earlier = [
            view
            for view in self.series
            if view.key.experiment == model.experiment and view.key.challenger == model.challenger
            if view.key.metric not in metrics and view.is_established_by(began)
        ]
        earlier.sort(
            key=lambda view: (
                not (view.standing.ended or view.standing.superseded),
                view.standing.usable_until,
            )
        )
        return [
            view.key
            for view in {view.key.metric: view for view in earlier}.values()
            if not view.standing.ended
        ]

    @cached_property
    def _warnings(self) -> dict[SeriesKey | None, Alert]:
        return {view.key: one for view in self.series for one in view.standing.firing if one.alert == WARNING}

    @cached_property
    def _by_key(self) -> dict[SeriesKey, SeriesView]:
        return {view.key: view for view in self.series}

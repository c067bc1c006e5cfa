"""The monitor of one series: summaries in, evaluations and messages out. It knows only event time."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from streamwatch.errors import InputError
from streamwatch.events.reasons import faulty
from streamwatch.monitor.decay import Decay
from streamwatch.monitor.estimates import View, of_window
from streamwatch.monitor.explain import fall_notice, recovery_notice
from streamwatch.monitor.gate import Gatekeeper, alert_finding
from streamwatch.monitor.health import Split
from streamwatch.monitor.incidents import Notice, is_decay
from streamwatch.monitor.readings import WARM_UP_EVENTS, WARM_UP_INTERVALS, Reader, Reading
from streamwatch.monitor.segments import SEGMENT_DECAY, Segments
from streamwatch.monitor.state import MonitorState, Terms
from streamwatch.monitor.warning import rules_of_warner
from streamwatch.monitor.whereabouts import with_where
from streamwatch.results import Alert, Baseline, Evaluation, FieldStatus, Figures, Gate, Message, Trigger
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.stats.figures import figures
from streamwatch.summary import Summary
from streamwatch.times import Millis, format_duration, rfc3339, to_datetime
from streamwatch.verdict import Finding, decide
from streamwatch.watched import HEALTH_ALERTS, SILENCES, AlertName


class Monitor:
    """The same calls give the same results, however often the state is saved and loaded between them."""

    def __init__(self, key: SeriesKey, settings: Settings, state: bytes | None = None) -> None:
        self.key = key
        self._rules = settings.rules(key)
        if key.is_disagreement and self._rules.loss:
            self._rules = rules_of_warner(self._rules)
        self._every, self._window = settings.evaluate_every, settings.window
        self._fields = settings.segments
        self._terms = Terms.of(self._rules)
        self._state = MonitorState(self._terms) if state is None else MonitorState.decode(state)

    def encode(self) -> bytes:
        return self._state.encode()

    @property
    def firing(self) -> list[Alert]:
        return list(self._state.incidents.open.values())

    @property
    def baseline(self) -> Baseline:
        return self._decay_now().baseline(self._rules)

    @property
    def has_baseline(self) -> bool:
        """Whether a later version can be compared with this one."""
        return self._decay_now().is_warm

    @property
    def idle_at(self) -> Millis | None:
        """The event time from which `idle` has something to say."""
        state = self._state
        is_stale = "StaleInput" in state.incidents.open or state.health.labels.is_overdue
        may_fire = not is_stale and not state.superseded
        may_resolve = is_stale and state.superseded  # Another version has taken over since it fired.
        if state.last_data is None or not (may_fire or may_resolve):
            return None
        return state.last_data + self.patience

    @property
    def patience(self) -> Millis:
        """How long the series may be silent after its last data."""
        if (stale_after := self._rules.health.stale_after) is not None:
            return max(stale_after or self._window, self._every)
        return self._state.rhythm.patience(self._state.last_data or 0, self._every, self._window)

    def segments(self, window: Summary) -> list[FieldStatus]:
        """Say how each watched segment stands, with its figures in this window."""
        return self._state.segments.statuses(self._state.decay.own, window, self._rules)

    def step(
        self,
        end: Millis,
        interval: Summary,
        window: Summary,
        problems: Sequence[str] = (),
        late: int = 0,
        on_time: Summary | None = None,
    ) -> tuple[Evaluation, list[Message]]:
        """Evaluate an interval that has closed, together with any events that have come late since the last.

        `end` repeats if there are only such events. `problems` are sentences on what is wrong with the whole stream,
        and `late` is the number of late events in the window. If `interval` holds any, `on_time` has its others.
        """
        found = figures(window, self._rules)
        readings, messages = self.watch(end, interval, lambda: found, problems)
        for reading in readings:
            self._state.gate.add(reading, window, found, self._rules, on_time)
        evaluation = Evaluation(
            **self.key._asdict(),
            **vars(found),
            time=to_datetime(end),
            baseline=self.baseline,
            normal=self._state.decay.normal(found, self._window, self._rules),
            alerts=list(self._state.incidents.open),
            late=late,
            gate=self._gate(window, found, problems),
        )
        return evaluation, messages

    def watch(
        self, end: Millis, interval: Summary, window: Callable[[], Figures], problems: Sequence[str] = ()
    ) -> tuple[list[Reading], list[Message]]:
        """Decide on alerts, as `step` does. This asks for the window's figures only when needed."""
        state, rules, start = self._state, self._rules, end - self._every
        messages = self._follow_settings(end)
        # Sparse traffic stands for the pauses in it, but an outage shows nothing of the daily cycle.
        span = self._every if state.last_data is None else min(end - state.last_data, self._window)
        messages += self._note_data(end, interval)
        readings = state.reader.read(interval, start, rules.higher_is_better)
        state.health.update(interval, start, span, rules)
        state.decay.update(readings, end, window, rules)
        state.segments.update(readings, end, state.decay.own, self._fields, rules)
        messages += self._health_changes(end, interval, window)
        messages += self._decay_changes(end, interval, window)
        if self._calls_for_retraining(end) and not self._troubles(problems):
            trigger = state.incidents.trigger(self.key, end, rules.retrain.cooldown)
            messages += [trigger] if trigger else []
        return readings, messages

    def idle(self, now: Millis, predicted_until: Millis = 0) -> list[Message]:
        """Note that event time has reached `now` without more data. Its predictions may have gone on for longer."""
        state, due = self._state, self.idle_at
        if due is None or now < due:
            return []
        if state.superseded:
            state.health.labels.is_overdue = False
            return self._end(now, "Another version has taken over, so no data is expected.", SILENCES)
        since = due - self.patience
        if predicted_until >= due:
            return self.lacks_labels(due, since)
        notice = Notice(
            f"No data has come since {rfc3339(since)}.",
            f"The series has been silent for {format_duration(self.patience)}, which is unusual for it. "
            "Its gate is inconclusive, and alerts that were open stay open.",
        )
        return [state.incidents.fire(self.key, "StaleInput", due, since, notice)]

    def lacks_labels(self, now: Millis, since: Millis) -> list[Message]:
        """Note that predictions have gone on from `since` to `now`, and that no label has come for them."""
        labels, incidents = self._state.health.labels, self._state.incidents
        labels.is_overdue, labels.onset = True, since
        if "NoLabels" in incidents.open:
            return []
        return [incidents.fire(self.key, "NoLabels", now, since, labels.notice())]

    @property
    def is_superseded(self) -> bool:
        return self._state.superseded

    def supersede(self) -> None:
        """Note that another version has had events since this one's last, so silence is expected."""
        self._state.superseded = True

    def withdraw(self, trigger: Trigger) -> None:
        """Take back a trigger that was never sent, so that its incident may trigger again without a cooldown."""
        self._state.incidents.withdraw(self.key, trigger)

    def close(self, now: Millis) -> list[Message]:
        why = "The series was forgotten. Nothing shows that it recovered."
        return self._end(now, why, list(self._state.incidents.open))

    def inherit(self, previous: "Monitor") -> None:
        """Hold this new version against the baseline of an earlier one."""
        self._state.decay.inherit(previous._decay_now(), previous.key.version)

    def reset_baseline(self, now: Millis) -> list[Message]:
        """Take what comes next as normal, and restart the gate's evidence."""
        state = self._state
        state.decay, state.gate, ended = Decay(), Gatekeeper(), self._falls()
        state.segments = Segments()
        if state.health.split.plan is None:
            state.health.split = Split()
            ended.append("SampleRatioMismatch")
        return self._end(now, "The baseline was reset. Nothing shows that the series recovered.", ended)

    def learn_baseline(self, intervals: Mapping[Millis, Summary]) -> Decay:
        """Learn a baseline for `adopt_baseline` from intervals by their starts, oldest first. Changes nothing."""
        reader, rules = Reader(), self._rules
        readings = (
            (start + self._every, reading)
            for start, interval in intervals.items()
            for reading in reader.read(interval, start, rules.higher_is_better)
        )
        decay = Decay.of_history(readings, rules)
        if not decay.is_warm:
            raise InputError(
                f"a baseline for {self.key} needs at least {WARM_UP_INTERVALS} intervals with events, "
                f"and {WARM_UP_EVENTS} events in all"
            )
        return decay

    def adopt_baseline(self, decay: Decay, now: Millis) -> list[Message]:
        """Reset the baseline, and pin this one."""
        messages = self.reset_baseline(now)
        self._state.decay, self._state.terms = decay, self._terms
        return messages

    def _turned(self) -> bool:
        return self._state.terms.higher_is_better != self._terms.higher_is_better

    def _decay_now(self) -> Decay:
        """Baselines that were learnt in the other direction no longer count, even before the next step."""
        if self._state.terms != self._terms:
            self._state.decay.redraw()
        return self._state.decay.without_differences() if self._turned() else self._state.decay

    def _follow_settings(self, now: Millis) -> list[Message]:
        state, rules = self._state, self._rules
        messages: list[Message] = []
        if state.health.split.plan != rules.treated_share:
            state.health.split = state.health.split.replanned(
                rules.treated_share, rules.attribution + self._window
            )
            messages += self._end(now, "The planned split was changed.", ["SampleRatioMismatch"])
        if state.terms != self._terms:
            state.decay = self._decay_now()
            if self._turned():
                state.gate.turn()
                state.segments = Segments()
            if state.terms.rule != self._terms.rule:
                state.decay.stand_down()
            state.decay.reconsider(rules)
            state.terms, fallen = self._terms, state.decay.fallen()
            why = "The settings that raised this alert were changed. Nothing shows that the series recovered."
            messages += self._end(
                now, why, [name for name in self._falls() if name not in (*fallen, SEGMENT_DECAY)]
            )
        return messages

    def _note_data(self, end: Millis, interval: Summary) -> list[Message]:
        state = self._state
        records, previous = _records(interval), state.last_data
        start, predicted_until = end - self._every, state.health.labels.predicted_until
        messages = [] if previous == start else self.idle(start, predicted_until)
        if previous is not None and (not records or end == previous):
            # Late events alone do not show that the producer is still at work.
            return messages + self.idle(end, end if "predicted" in interval.tallies else 0)
        if records:  # The silence of a version that had been replaced is no part of its rhythm.
            state.rhythm.add(None if state.superseded else previous, end, records)
        state.last_data, state.superseded = end, False
        return messages + self._end(end, "Data is coming again.", ["StaleInput"])

    def _health_changes(self, end: Millis, interval: Summary, window: Callable[[], Figures]) -> list[Message]:
        health, incidents = self._state.health, self._state.incidents
        firing = health.firing()
        over = [
            name for name in incidents.open if name in HEALTH_ALERTS and name not in (*firing, "StaleInput")
        ]
        return self._end(end, "The data is back within its limit.", over) + [
            incidents.fire(self.key, name, end, onset, health.notice(name, interval, window(), self._rules))
            for name, onset in firing.items()
            if name not in incidents.open
        ]

    def _decay_changes(self, end: Millis, interval: Summary, window: Callable[[], Figures]) -> list[Message]:
        decay, incidents, rules = self._state.decay, self._state.incidents, self._rules
        fallen, segments = decay.fallen(), self._state.segments
        messages: list[Message] = []

        def whole() -> View:
            return of_window(window(), self._window)

        def latest(name: str) -> View:
            """A window that is mostly from before a recovery would hide it."""
            view = of_window(figures(interval, rules), self._every)
            return view if rules.decay.rule == "cusum" and name in view.estimates else whole()

        for alert, (name, onset) in fallen.items():
            if alert not in incidents.open:
                notice = fall_notice(decay.fall(alert, name, end, whole, rules), rules.higher_is_better)
                if is_decay(alert):
                    notice = with_where(notice, segments.where(decay.own, name, onset, rules))
                messages.append(incidents.fire(self.key, alert, end, onset, notice))
        messages += segments.alerts(self.key, incidents, decay.own, end, rules)
        for alert in self._falls():  # after those that fire, so that an incident which goes on stays one
            if alert not in fallen and alert != SEGMENT_DECAY:
                fired = incidents.open[alert]
                name = fired.statistic or "mean"
                notice = recovery_notice(name, fired.baseline, latest(name))
                messages.append(incidents.resolve(alert, end, notice))
        return messages

    def _calls_for_retraining(self, end: Millis) -> bool:
        state, rules = self._state, self._rules
        if (incident := state.incidents.current) is None or incident.triggered:
            return False
        if state.segments.calls_for_retraining(state.incidents, end, rules):
            return True
        decay = state.decay
        return decay.calls_for_retraining(end - incident.started, rules) and not state.segments.is_mix(
            decay.own, decay.fallen(), rules
        )

    def _falls(self) -> list[AlertName]:
        return [name for name in self._state.incidents.open if name not in HEALTH_ALERTS]

    def _troubles(self, problems: Sequence[str]) -> list[str]:
        return [*problems, *(alert.summary for alert in self.firing if alert.alert in HEALTH_ALERTS)]

    def _gate(self, window: Summary, found: Figures, problems: Sequence[str]) -> Gate:
        labels = self._state.health.labels
        return decide(
            [
                *[Finding("too_few", "No label has come yet.")]
                * bool(labels.unlabelled and not labels.labelled),
                *(Finding("data_fault", problem) for problem in problems),
                *map(alert_finding, self.firing),
                *self._state.gate.findings(window, found, self._rules),
            ]
        )

    def _end(self, now: Millis, why: str, names: Iterable[AlertName]) -> list[Message]:
        incidents = self._state.incidents
        return [incidents.resolve(name, now, Notice(why)) for name in names if name in incidents.open]


def _records(interval: Summary) -> int:
    """Count the records that show the series' producer to be alive, whether they could be used or not."""
    alone = interval.tallies.get("unmatched_a", 0) + interval.tallies.get("unmatched_b", 0)
    usable = max(interval.n, interval.uplift.n if interval.uplift else 0)
    return usable + alone + sum(faulty(interval.rejected).values())

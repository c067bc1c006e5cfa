"""The monitor of one series: summaries in, evaluations and messages out. It knows only event time."""

from collections.abc import Callable, Mapping, Sequence

from streamwatch.errors import InputError
from streamwatch.monitor.decay import Decay
from streamwatch.monitor.estimates import View, of_window
from streamwatch.monitor.explain import fall_notice, recovery_notice
from streamwatch.monitor.gate import BY_BOUNDS, ENDED, Gatekeeper, alert_finding
from streamwatch.monitor.health import Split, with_known_outcomes
from streamwatch.monitor.incidents import RetrainingIncident, is_decay
from streamwatch.monitor.lockstep import Staged, alone
from streamwatch.monitor.presence import Presence
from streamwatch.monitor.readings import WARM_UP_EVENTS, WARM_UP_INTERVALS, Reader, Reading
from streamwatch.monitor.segments import SEGMENT_DECAY, Segments
from streamwatch.monitor.shortfall import WORSE, Shortfall, is_made_up, shortfall_notice
from streamwatch.monitor.state import MonitorState, Terms
from streamwatch.monitor.warning import rules_of_warner
from streamwatch.monitor.whereabouts import with_where
from streamwatch.results import (
    Alert,
    Baseline,
    Evaluation,
    FieldStatus,
    Figures,
    Gate,
    Message,
    Trigger,
)
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.stats.figures import figures
from streamwatch.summary import Summary
from streamwatch.times import Millis, to_datetime
from streamwatch.verdict import Finding, decide
from streamwatch.watched import HEALTH_ALERTS, AlertName


class Monitor:
    """The same calls give the same results, however often the state is saved and loaded between them."""

    def __init__(self, key: SeriesKey, settings: Settings, state: bytes | None = None) -> None:
        self.key, self._names = key, key._asdict()
        self._rules = settings.rules(key)
        if key.is_disagreement and self._rules.loss:
            self._rules = rules_of_warner(self._rules)
        self._every, self._window = settings.evaluate_every, settings.window
        self._fields = settings.segments
        self._terms = Terms.of(self._rules)
        self._state = MonitorState(self._terms) if state is None else MonitorState.decode(state)
        self.presence = Presence(key, self._state, settings, self._rules)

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

    def segments(self, window: Summary) -> list[FieldStatus]:
        """Say how each watched segment stands, with its figures in this window."""
        return self._state.segments.statuses(self._state.decay.own, window, self._rules)

    def screened(self, summary: Summary) -> Summary:
        """Return a summary as it is to be stepped and stored: without zeros that stand for unknown outcomes."""
        return self._state.health.screened(summary)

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
        return alone(self.step_in_stages(end, interval, window, problems, late, on_time))

    def step_in_stages(
        self,
        end: Millis,
        interval: Summary,
        window: Summary,
        problems: Sequence[str],
        late: int,
        on_time: Summary | None,
    ) -> Staged[tuple[Evaluation, list[Message]]]:
        """Do what `step` does, for a caller that runs many monitors in lockstep."""
        window = self._state.health.outcomes.published(window, interval)
        found = figures(window, self._rules)
        yield
        readings, messages = yield from self._watch(end, interval, lambda: found, problems)
        yield
        for reading in readings:
            self._state.gate.add(reading, window, found, self._rules, on_time)
        yield
        findings = list(self._state.gate.findings(window, found, self._rules))
        if readings:
            messages += self._shortfall_changes(end, window, found, findings, problems)
        yield
        evaluation = Evaluation.of_valid(
            {
                **self._names,
                **vars(found),
                "gate": self._gate(findings, problems),
                "type": "evaluation",
                "time": to_datetime(end),
                "baseline": self.baseline,
                "normal": self._state.decay.normal(found, self._window, self._rules),
                "alerts": list(self._state.incidents.open),
                "late": late,
            }
        )
        return evaluation, messages

    def watch(
        self, end: Millis, interval: Summary, window: Callable[[], Figures], problems: Sequence[str] = ()
    ) -> tuple[list[Reading], list[Message]]:
        """Decide on alerts, as `step` does. This asks for the window's figures only when needed."""
        return alone(self._watch(end, interval, window, problems))

    def _watch(
        self, end: Millis, interval: Summary, window: Callable[[], Figures], problems: Sequence[str]
    ) -> Staged[tuple[list[Reading], list[Message]]]:
        state, rules, start = self._state, self._rules, end - self._every
        messages = self._follow_settings(end)
        # Sparse traffic stands for the pauses in it, but an outage shows nothing of the daily cycle.
        span = self._every if state.last_data is None else min(end - state.last_data, self._window)
        messages += self.presence.note_data(end, interval)
        readings = state.reader.read(interval, start, rules.higher_is_better)
        if state.ended:
            return readings, messages
        state.health.update(interval, start, span, rules)
        yield
        yield from state.decay.update(readings, end, window, rules)
        yield
        state.segments.update(readings, end, state.decay.own, self._fields, rules)
        messages += self._health_changes(end, interval, window)
        messages += self._decay_changes(end, interval, window)
        incident = state.incidents.current
        if incident and not incident.triggered and self._calls_for_retraining(incident, end, problems):
            trigger = state.incidents.trigger(self.key, end, rules.retrain.cooldown)
            messages += [trigger] if trigger else []
        return readings, messages

    def repeated_trigger(self, end: Millis, problems: Sequence[str]) -> list[Message]:
        """Propose a trigger again after a step, if that is due. Only the store knows whether the model has had it."""
        incidents = self._state.incidents
        if not (incident := incidents.current) or not incident.repeats or end < incident.repeats[0]:
            return []
        return (
            [incidents.repeat(self.key, end)] if self._calls_for_retraining(incident, end, problems) else []
        )

    def fails_among(self, window: Summary, last: Evaluation) -> int:
        """Count among how many metrics the last evaluation's failure would stand. Without one, that is 0."""
        return self._state.gate.fails_among(window, last, self._rules) if last.gate.cause in BY_BOUNDS else 0

    def withdraw(self, trigger: Trigger) -> None:
        """Take back a trigger that was never sent, so that its incident may trigger again without a cooldown."""
        self._state.incidents.withdraw(trigger)

    def inherit(self, previous: "Monitor") -> None:
        """Hold this new version against the baseline of an earlier one."""
        self._state.decay.inherit(previous._decay_now(), previous.key.version)

    def reset_baseline(self, now: Millis) -> list[Message]:
        """Take what comes next as normal, and restart the gate's evidence."""
        state = self._state
        state.decay, state.gate, ended = Decay(), Gatekeeper(), [*self._falls(), WORSE]
        is_accepted = state.shortfall.is_accepted or any(name in state.incidents.open for name in ended)
        state.segments, state.shortfall = Segments(), Shortfall(is_accepted=is_accepted)
        if state.health.split.plan is None:
            state.health.split = Split()
            ended.append("SampleRatioMismatch")
        return state.incidents.close(now, ended, "reset", "The baseline was reset.")

    def learn_baseline(self, intervals: Mapping[Millis, Summary]) -> Decay:
        """Learn a baseline for `adopt_baseline` from intervals by their starts, oldest first. Changes nothing."""
        reader, rules = Reader(), self._rules
        readings = (
            (start + self._every, reading)
            for start, interval in with_known_outcomes(intervals)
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
        if self._state.terms == self._terms:
            return self._state.decay
        self._state.decay.redraw()
        return self._state.decay.without_differences() if self._turned() else self._state.decay

    def _follow_settings(self, now: Millis) -> list[Message]:
        state, rules = self._state, self._rules
        messages: list[Message] = []
        if state.health.split.plan != rules.treated_share:
            state.health.split = state.health.split.replanned(
                rules.treated_share, rules.attribution + self._window
            )
            messages += state.incidents.close(
                now, ["SampleRatioMismatch"], "reconfigured", "The planned split was changed."
            )
        if state.terms != self._terms:
            state.decay = self._decay_now()
            why = "The settings that raised this alert were changed."
            if self._turned():
                messages += state.incidents.close(now, [WORSE], "reconfigured", why)
                state.gate.turn()
                state.segments, state.shortfall = Segments(), Shortfall()
            if state.terms.rule != self._terms.rule:
                state.decay.stand_down()
            state.decay.reconsider(rules)
            state.terms, fallen = self._terms, state.decay.fallen()
            over = [name for name in self._falls() if name not in (*fallen, SEGMENT_DECAY)]
            messages += state.incidents.close(now, over, "reconfigured", why)
        return messages

    def _health_changes(self, end: Millis, interval: Summary, window: Callable[[], Figures]) -> list[Message]:
        health, incidents = self._state.health, self._state.incidents
        if not ((firing := health.firing()) or incidents.open):
            return []
        over = [
            name for name in incidents.open if name in HEALTH_ALERTS and name not in (*firing, "StaleInput")
        ]
        return incidents.close(end, over, "recovered", "The data is back within its limit.") + [
            incidents.fire(self.key, name, end, onset, health.notice(name, interval, window(), self._rules))
            for name, onset in firing.items()
            if name not in incidents.open
        ]

    def _decay_changes(self, end: Millis, interval: Summary, window: Callable[[], Figures]) -> list[Message]:
        decay, incidents, rules = self._state.decay, self._state.incidents, self._rules
        fallen, segments = decay.fallen(), self._state.segments
        if not (fallen or incidents.open or segments.fields or segments.named):
            return []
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

    def _shortfall_changes(
        self, end: Millis, window: Summary, found: Figures, findings: list[Finding], problems: Sequence[str]
    ) -> list[Message]:
        state, rules = self._state, self._rules
        state.shortfall.note(end, state.gate.totals)
        is_open = WORSE in state.incidents.open
        if state.ended or not (is_open or state.shortfall.intervals or findings[0].cause == "worse"):
            return []
        if self._troubles(problems) or not (judged := state.gate.lift(window, found, rules)):
            return []
        name, lift, events = judged
        state.shortfall.update(name, lift, rules)
        if is_open:
            over = [WORSE] * is_made_up(name, lift, rules)
            return state.incidents.close(
                end, over, "recovered", "Over all its events, B has made up its loss."
            )
        # An open decay alert has said it already.
        if state.incidents.current or not state.shortfall.is_shown(name, events, rules):
            return []
        return [
            state.incidents.fire(self.key, WORSE, end, None, shortfall_notice(name, lift, events.n, rules))
        ]

    def _calls_for_retraining(
        self, incident: RetrainingIncident, end: Millis, problems: Sequence[str]
    ) -> bool:
        state, rules = self._state, self._rules
        if self._troubles(problems):
            return False
        if state.segments.calls_for_retraining(state.incidents, end, rules):
            return True
        decay = state.decay
        return decay.calls_for_retraining(end - incident.started, rules) and not state.segments.is_mix(
            decay.own, decay.fallen(), rules
        )

    def _falls(self) -> list[AlertName]:
        return [name for name in self._state.incidents.open if name not in HEALTH_ALERTS and name != WORSE]

    def _troubles(self, problems: Sequence[str]) -> list[str]:
        return [*problems, *(alert.summary for alert in self.firing if alert.alert in HEALTH_ALERTS)]

    def _gate(self, findings: list[Finding], problems: Sequence[str]) -> Gate:
        labels = self._state.health.labels
        others = (
            [Finding("too_few", "No label has come yet.")]
            if labels.unlabelled and not labels.labelled
            else []
        )
        for problem in problems:
            others.append(Finding("data_fault", problem))
        others += map(alert_finding, self._state.incidents.open.values())
        return decide(others + findings + [ENDED] * self._state.ended)

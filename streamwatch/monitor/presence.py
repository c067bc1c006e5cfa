"""Whether a series is flowing, silent or retired, and the alerts that begin and end with that."""

from statistics import median

from streamwatch.events.reasons import OUTCOME_UNKNOWN, UNLABELLED, faulty
from streamwatch.monitor.incidents import Notice
from streamwatch.monitor.state import MonitorState, Retirement
from streamwatch.results import Ending, Message
from streamwatch.series import SeriesKey
from streamwatch.settings.experiment import Rules
from streamwatch.settings.root import Settings
from streamwatch.summary import Summary
from streamwatch.times import Millis, format_duration, rfc3339

# A version is superseded once others have had this share of an interval's usual events, and this many, since its last.
_SUCCESSOR_SHARE, _SUCCESSOR_EVENTS = 0.2, 5


class Presence:
    """This part of a monitor works on the monitor's own state."""

    def __init__(self, key: SeriesKey, state: MonitorState, settings: Settings, rules: Rules) -> None:
        self._key, self._state = key, state
        self._every, self._window = settings.evaluate_every, settings.window
        self._stale_after = rules.health.stale_after

    @property
    def idle_at(self) -> Millis | None:
        """The event time from which `idle` has something to say."""
        state = self._state
        is_stale = "StaleInput" in state.incidents.open or state.health.labels.is_overdue
        has_news = bool(state.incidents.open) if state.superseded else not is_stale
        if state.last_data is None or state.ended or not has_news:
            return None
        return state.last_data + self.patience

    @property
    def patience(self) -> Millis:
        """How long the series may be silent after its last data."""
        if self._stale_after is not None:
            return max(self._stale_after or self._window, self._every)
        return self._state.rhythm.patience(self._state.last_data or 0, self._every, self._window)

    def note_data(self, end: Millis, interval: Summary) -> list[Message]:
        """Take in an interval that has closed, and any silence before it."""
        state = self._state
        records, previous = _records(interval), state.last_data
        start, predicted_until = end - self._every, state.health.labels.predicted_until
        if records and start >= (previous or 0) and state.superseded_at >= end:
            state.superseded = False  # The other version only came first in this same interval.
        messages = [] if previous == start else self.idle(start, predicted_until)
        if previous is not None and (not records or end == previous):
            # Late events alone do not show that the producer is still at work.
            return messages + self.idle(end, end if "predicted" in interval.tallies else 0)
        if records:  # The silence of a version that had been replaced is no part of its rhythm.
            was_away = state.superseded and start - (previous or 0) >= self.patience
            state.rhythm.add(None if was_away else previous, end, records)
        state.last_data, state.superseded, state.successor_events = end, False, 0
        return messages + state.incidents.close(end, ["StaleInput"], "recovered", "Data is coming again.")

    def idle(self, now: Millis, predicted_until: Millis = 0) -> list[Message]:
        """Note that event time has reached `now` without more data. Its predictions may have gone on for longer."""
        state, due = self._state, self.idle_at
        if due is None or now < due:
            return []
        if state.superseded:
            return self._retire(
                max(due, state.superseded_at), "superseded", "Another version has taken over."
            )
        since = due - self.patience
        if predicted_until >= due:
            return self.lacks_labels(due, since)
        notice = Notice(
            f"No data has come since {rfc3339(since)}.",
            f"The series has been silent for {format_duration(self.patience)}, which is unusual for it. "
            "Its gate is inconclusive, and alerts that were open stay open.",
        )
        return [state.incidents.fire(self._key, "StaleInput", due, since, notice)]

    def lacks_labels(self, now: Millis, since: Millis) -> list[Message]:
        """Note that predictions have gone on from `since` to `now`, and that no label has come for them."""
        labels, incidents = self._state.health.labels, self._state.incidents
        labels.is_overdue, labels.onset = True, since
        if "NoLabels" in incidents.open:
            return []
        return [incidents.fire(self._key, "NoLabels", now, since, labels.notice())]

    @property
    def retired(self) -> Retirement | None:
        return "ended" if self._state.ended else "superseded" if self._state.superseded else None

    def supersede(self, now: Millis, events: int) -> None:
        """Count events that another version has had since this one's last. Enough of them explain its silence."""
        state, usual = self._state, self._state.rhythm.counts or [1]
        state.successor_events += events
        enough = max(_SUCCESSOR_SHARE * median(usual), min(_SUCCESSOR_EVENTS, sum(usual)))
        if not state.superseded and state.successor_events >= enough:
            self.give_way(now)

    def give_way(self, now: Millis) -> None:
        """Note that another version has taken over."""
        self._state.superseded, self._state.superseded_at = True, now

    def end(self, now: Millis) -> list[Message]:
        """Close all alerts, and raise none until `resume`. Events that still come are evaluated."""
        self._state.ended = True
        return self._retire(now, "ended", "The experiment was ended.")

    def resume(self) -> None:
        self._state.ended = False

    def close(self, now: Millis) -> list[Message]:
        return self._retire(now, "forgotten", "The series was forgotten.")

    def _retire(self, now: Millis, ending: Ending, why: str) -> list[Message]:
        """Close all alerts and drop their evidence, or one straggling event would raise them again."""
        state = self._state
        state.decay.start_over()
        state.shortfall.intervals, state.health.labels.is_overdue = 0, False
        for watch in state.segments.fields.values():
            watch.falls.clear()
        return state.incidents.close(now, list(state.incidents.open), ending, why)


def _records(interval: Summary) -> int:
    """Count the records that show the series' producer to be alive, whether they could be used or not."""
    usable = max(interval.n, interval.uplift.n) if interval.uplift else interval.n
    if not interval.tallies:
        return usable
    alone = interval.tallies.get("unmatched_a", 0) + interval.tallies.get("unmatched_b", 0)
    unknown = interval.tallies.get(OUTCOME_UNKNOWN, 0) + interval.tallies.get(UNLABELLED, 0)
    return usable + alone + unknown + sum(faulty(interval.rejected).values())

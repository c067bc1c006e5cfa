"""Watches the segments of a series: which have decayed, and where a fall of the whole lies."""

import math
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from streamwatch.monitor.detector import critical_value
from streamwatch.monitor.estimates import PICKED_FROM
from streamwatch.monitor.incidents import Notice, OpenAlerts, is_decay
from streamwatch.monitor.locating import MOST_NAMED, Located, locate, segment_move
from streamwatch.monitor.members import FEWEST_EVENTS
from streamwatch.monitor.readings import Kind, Reading
from streamwatch.monitor.segment_field import FieldWatch, Interval
from streamwatch.monitor.segment_lifts import Segmented, fields_of, of_reading, of_window
from streamwatch.monitor.signals import Chart
from streamwatch.monitor.tracker import Tracker
from streamwatch.monitor.trail import Levels, merged
from streamwatch.monitor.variation import scale_of
from streamwatch.monitor.whereabouts import segment_notice
from streamwatch.results import Alert, Ending, FieldStatus, Reference, SegmentStatus, Where
from streamwatch.series import SeriesKey
from streamwatch.settings.experiment import Rules
from streamwatch.stats.variance import critical, estimate
from streamwatch.summary import Summary
from streamwatch.summary.breakdown import Value
from streamwatch.times import DAY, Millis, to_millis
from streamwatch.watched import AlertName, Statistic

SEGMENT_DECAY: AlertName = "SegmentDecay"

_BY_URGENCY = (
    "unclear",
    "everywhere",
    "concentrated",
    "mix",
)  # A shift of one field's mix moves all of another.
_OF_SERIES_TESTS = 1 / 4  # A segment has one signal, where the critical value allows for all of a series'.
_MOST_REMEMBERED = 1024  # segments that an open alert has named; no more can be watched at once
_RENEWED = "Another segment has fallen, so a new alert names them all. Nothing has recovered."
_UNWATCHED = (
    "The segment has had no events for a week, or the settings were changed. Nothing shows that it recovered."
)


class Segments(Struct):
    kind: Kind | None = None  # of the events that are watched: the first to come with a segment
    fields: dict[str, FieldWatch] = {}
    last: Millis | None = None  # the end of the latest reading
    has_recovered: bool = False  # The latest fall to end did so by its own events.
    named: list[tuple[str, Value]] = []  # by the alert that is open

    def update(
        self,
        readings: Sequence[Reading],
        end: Millis,
        own: dict[Kind, Tracker],
        names: Sequence[str],
        rules: Rules,
    ) -> None:
        """Judge the interval that ends at `end`, after the series' `own` trackers have. `names` are of the fields."""
        for gone in self.fields.keys() - names if self.fields else ():
            if self.fields.pop(gone).falls:
                self.has_recovered = False
        for reading in readings:
            if self.kind is None and fields_of(reading):
                self.kind = reading.kind
            if reading.kind == self.kind and (self.fields or fields_of(reading)):
                self._update(reading, end, own[reading.kind], names, rules)

    @property
    def statistic(self) -> Statistic:
        return "ate" if self.kind == "unpaired" else "mean"

    @property
    def fallen(self) -> list[tuple[str, Value]]:
        return [
            (name, watch.roster.members[place].value)
            for name, watch in self.fields.items()
            for place in watch.falls
        ]

    def alerts(
        self, key: SeriesKey, incidents: OpenAlerts, own: dict[Kind, Tracker], end: Millis, rules: Rules
    ) -> list[Alert]:
        """Fire or resolve the one alert about segments. It fires anew if a segment falls that it has not named."""
        fallen, is_open = self.fallen if self.fields else [], SEGMENT_DECAY in incidents.open
        if not fallen:
            self.named = []
            why = "The segment has recovered." if self.has_recovered else _UNWATCHED
            ending: Ending = "recovered" if self.has_recovered else "unwatched"
            return (
                [incidents.resolve(SEGMENT_DECAY, end, Notice(why, statistic=self.statistic), ending)]
                if is_open
                else []
            )
        news = [one for one in fallen if one not in self.named]
        chart = self._chart(own, rules)
        # An alert's id comes from its time, which late events may repeat.
        if not (news and chart) or (is_open and to_millis(incidents.open[SEGMENT_DECAY].started) >= end):
            return []
        self.named = [*self.named, *news][-_MOST_REMEMBERED:]
        onset, notice = self._notice(chart, own[self.kind or "pairs"].baseline.design_effect, end, rules)
        if is_open:
            return incidents.renew(SEGMENT_DECAY, end, Notice(_RENEWED), onset, notice)
        return [incidents.fire(key, SEGMENT_DECAY, end, onset, notice)]

    def is_mix(
        self, own: dict[Kind, Tracker], fallen: Mapping[AlertName, tuple[Statistic, Millis]], rules: Rules
    ) -> bool:
        """Whether a change in the mix of segments explains all of the series' falls."""
        found = [
            self.where(own, name, onset, rules) for alert, (name, onset) in fallen.items() if is_decay(alert)
        ]
        return bool(found) and all(one and one.scope == "mix" for one in found)

    def calls_for_retraining(self, incidents: OpenAlerts, end: Millis, rules: Rules) -> bool:
        """Whether a segment has stayed down for `retrain.after`. A part of the traffic never triggers sooner."""
        if not incidents.current or end - incidents.current.started < rules.retrain.after:
            return False
        falls = (fall for watch in self.fields.values() for fall in watch.falls.values())
        return any(alarm.is_low for fall in falls for alarm in fall.detector.alarms.values())

    def where(
        self, own: dict[Kind, Tracker], statistic: Statistic, onset: Millis, rules: Rules
    ) -> Where | None:
        """Say where the series' fall of a statistic lies. None if no field can tell."""
        chart = self._chart(own, rules)
        if chart is None or statistic not in chart.lines:
            return None
        found = (locate(name, watch, chart, statistic, onset) for name, watch in self.fields.items())
        order = [scope for scope in _BY_URGENCY if scope != "mix" or not self.fallen]

        def rank(one: Located) -> tuple[int, float]:
            return order.index(one.where.scope), one.strength

        best = max((one for one in found if one and one.where.scope in order), key=rank, default=None)
        return best.where if best else None

    def _notice(self, chart: Chart, design_effect: float, end: Millis, rules: Rules) -> tuple[Millis, Notice]:
        """Give the onset and the words of an alert about the segments that have fallen, the costliest first."""
        found = []
        for name, watch in self.fields.items():
            for place, fall in watch.falls.items():
                lifts, limits = merged(watch.trail.since(fall.onset)), fall.limits
                move = segment_move(name, watch, place, lifts, watch.levels(chart, None))
                weight = max(float(lifts.weights[place]), 1.0)
                noise = max(lifts.variances[place], limits.variances[0]) / weight
                reach = math.hypot(
                    critical(1 - (1 - rules.confidence) / PICKED_FROM, math.inf) * math.sqrt(noise),
                    critical(rules.confidence, math.inf)
                    * math.sqrt(limits.variation[scale_of(end - fall.onset)]),
                )
                reference = Reference(value=limits.levels[0], margin=limits.margins[0])
                current = estimate(move.after, move.after - reach, move.after + reach)
                n = round(weight * design_effect)
                found.append(
                    (move.share * (move.after - reference.value), fall.onset, move, reference, current, n)
                )
        found.sort(key=lambda each: each[0])
        _, onset, first, reference, current, n = found[0]
        where = Where(
            scope="concentrated", field=first.field, segments=[each[2] for each in found[:MOST_NAMED]]
        )
        notice = Notice("", "", self.statistic, reference, current, n, where)
        return min(each[1] for each in found), segment_notice(
            notice, where, len(found), onset, end, rules.confidence
        )

    def statuses(self, own: dict[Kind, Tracker], window: Summary, rules: Rules) -> list[FieldStatus]:
        """Give the figures of each watched segment in a window, with its baseline."""
        seen, chart = of_window(window, self.kind, rules.higher_is_better), self._chart(own, rules)
        found = []
        for name, watch in self.fields.items():
            levels = watch.levels(chart, rules.decay.margins.given.get(self.statistic)) if chart else None
            segments = sorted(
                _statuses(name, watch, seen, levels, rules), key=lambda one: (one.state != "decayed", -one.n)
            )
            left_out = (seen.n if seen else 0) - sum(one.n for one in segments)
            found.append(FieldStatus(field=name, segments=segments, left_out=left_out))
        return found

    def _chart(self, own: dict[Kind, Tracker], rules: Rules) -> Chart | None:
        tracker = own.get(self.kind) if self.kind else None
        return tracker.baseline.chart(rules) if tracker and tracker.baseline.is_warm else None

    def _update(
        self,
        reading: Reading,
        end: Millis,
        tracker: Tracker,
        names: Sequence[str],
        rules: Rules,
    ) -> None:
        length, baseline = end - reading.start, tracker.baseline
        interval = Interval(
            reading.start,
            length if self.last is None else min(max(end - self.last, 0), max(length, DAY)),
            reading.n,
            baseline.chart(rules) if baseline.is_warm else None,
            1 if rules.higher_is_better else -1,
            not tracker.onsets,
            baseline.is_pinned,
        )
        self.last, decay, seen = end, rules.decay, of_reading(reading, rules.higher_is_better)
        for name in names:
            if name in fields_of(reading) or name in self.fields:
                watch = self.fields.get(name) or self.fields.setdefault(name, FieldWatch())
                # Each field has an equal part of the budget, so that one with many values costs the others nothing.
                rows = len(names) * max(len(watch.roster.members), 1)
                every = math.ceil(decay.false_alarm_every * rows * _OF_SERIES_TESTS)
                limit = critical_value(every) if decay.rule == "cusum" else None
                before = dict(watch.falls)
                watch.update(seen.lifts(name), interval, decay.margins.given.get(self.statistic), limit)
                if ended := [fall for place, fall in before.items() if place not in watch.falls]:
                    self.has_recovered = not any(fall.detector.alarms for fall in ended)


def _statuses(
    name: str, watch: FieldWatch, seen: Segmented | None, levels: Levels | None, rules: Rules
) -> Iterator[SegmentStatus]:
    measured = seen.measured(name, {member.value for member in watch.roster.members}) if seen else {}
    for place, member in enumerate(watch.roster.members):
        n, lift = measured.get(member.value, (0, None))
        mean, baseline = lift.interval(rules.confidence) if lift and n >= FEWEST_EVENTS else None, None
        if levels and member.level:
            baseline = Reference(value=levels.means[place], margin=levels.margins[place])
        state = "decayed" if place in watch.falls else "watched" if baseline else "warming_up"
        yield SegmentStatus(value=member.value, state=state, n=n, mean=mean, baseline=baseline)

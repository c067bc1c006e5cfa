"""Which statistics of a series have fallen: below its own baseline, or below the version before it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy

from msgspec import Struct

from streamwatch.monitor.baseline import LearntBaseline
from streamwatch.monitor.detector import critical_value
from streamwatch.monitor.estimates import View, of_stretch
from streamwatch.monitor.explain import Fall, floor_rose, mean_held
from streamwatch.monitor.lockstep import Staged
from streamwatch.monitor.plain import Streak, apply_plain_rule, plain_references
from streamwatch.monitor.readings import Kind, Reading
from streamwatch.monitor.signals import SIGNALS
from streamwatch.monitor.stretch import Stretch
from streamwatch.monitor.tracker import Tracker
from streamwatch.monitor.variation import scale_of
from streamwatch.results import Baseline, Figures, Range, Reference
from streamwatch.settings.experiment import Rules
from streamwatch.times import DAY, Millis
from streamwatch.watched import STATISTICS, AlertName, Statistic

_BY_RANK = sorted(STATISTICS, key=lambda name: STATISTICS[name].rank)
_COMPARED_FOR = DAY  # how long a new version is held against the one before


class Decay(Struct):
    own: dict[Kind, Tracker] = {}
    streaks: dict[Statistic, Streak] = {}  # of a plain rule
    former: dict[Kind, Tracker] = {}  # with the baselines of the version before
    former_version: str = ""

    @classmethod
    def of_history(cls, readings: Iterable[tuple[Millis, Reading]], rules: Rules) -> "Decay":
        """Learn pinned baselines from readings and their ends, oldest first. All of them count as healthy."""
        decay = cls()
        for end, reading in readings:
            tracker = decay._tracker(reading.kind)
            stretch = tracker.stretch(reading, end, rules)
            tracker.baseline.is_pinned = False
            if not tracker.baseline.is_warm:
                tracker.baseline.warm_up(stretch, rules)
            elif read := tracker.read(stretch, rules):
                tracker.learn(stretch, read)
        for kind, tracker in decay.own.items():
            tracker.baseline.settle()
            tracker.baseline.is_pinned = tracker.baseline.is_warm
            decay.own[kind] = Tracker(tracker.baseline)
        return decay

    @property
    def is_warm(self) -> bool:
        return any(tracker.baseline.is_warm for tracker in self.own.values())

    def update(
        self, readings: Sequence[Reading], end: Millis, window: Callable[[], Figures], rules: Rules
    ) -> Staged[None]:
        """Judge the readings of the interval that ends at `end`, and learn from those that are healthy."""
        if readings and rules.decay.rule != "cusum":
            apply_plain_rule(self.streaks, rules.decay, self.references(rules), window(), readings[0].start)
        for reading in readings:
            tracker = self._tracker(reading.kind)
            stretch = tracker.stretch(reading, end, rules)
            yield from self._follow(tracker, stretch, end, rules)
            if reading.kind in self.former:
                self._compare(tracker, stretch, end, rules)

    def fallen(self) -> dict[AlertName, tuple[Statistic, Millis]]:
        """Give the alerts that should be firing, each with its statistic and onset."""
        own, former = _onsets(self.own), _onsets(self.former)
        for name, streak in self.streaks.items():
            if streak.firing:
                own[name] = streak.onset
        found: dict[AlertName, tuple[Statistic, Millis]] = {}
        if own or former:
            for name in _BY_RANK:
                if name in own:
                    found.setdefault(STATISTICS[name].alert, (name, own[name]))
                if name in former:
                    found.setdefault("VersionRegression", (name, former[name]))
        return found

    def calls_for_retraining(self, lasted: Millis, rules: Rules) -> bool:
        """Whether an incident that has lasted this long is worth a retraining job."""
        alarms = [alarm for tracker in self.own.values() for alarm in tracker.detector.alarms.values()]
        has_lasted = lasted >= rules.retrain.after
        return bool(self.streaks) or any(one.is_unmistakable or (has_lasted and one.is_low) for one in alarms)

    def fall(
        self, alert: AlertName, name: Statistic, end: Millis, window: Callable[[], View], rules: Rules
    ) -> Fall:
        """Describe the fall of a statistic that `fallen` has named."""
        if alert == "VersionRegression":
            trackers, references = self.former, _references(self.former, rules)
            against = f"version {self.former_version}'s" if self.former_version else "the former version's"
        else:
            trackers, references = self.own, self.references(rules)
            against = "a threshold of" if rules.decay.rule == "threshold" else "a baseline of"
        for tracker in trackers.values():
            if (row := tracker.firing().get(name)) is not None:
                if fall := _fall(tracker, row, end, rules):
                    return fall._replace(references=references, against=against)
                return Fall(name, name, tracker.onsets[row], references, window(), against)
        return Fall(name, name, self.streaks[name].onset, references, window(), against)

    def references(self, rules: Rules) -> dict[Statistic, Reference]:
        references = _references(self.own, rules)
        if known := rules.decay.baseline.given:
            margins = rules.decay.margins.given
            given = {
                name: Reference(value=known[name], margin=margins.get(name, 0.0))
                for name in _BY_RANK
                if name in known
            }
            references = given | references
        if rules.decay.rule == "cusum":
            return references
        return plain_references(rules.decay, {name: each.value for name, each in references.items()})

    def normal(self, figures: Figures, window: Millis, rules: Rules) -> dict[Statistic, Range]:
        """Give the range in which each statistic of a healthy window with this many events stays."""
        ranges: dict[Statistic, Range] = {}
        if rules.decay.rule != "cusum" or not figures.n:
            return ranges
        critical, scale = critical_value(rules.decay.false_alarm_every), scale_of(window)
        for tracker in _by_size(self.own):
            if chart := tracker.baseline.chart(rules):
                ranges |= chart.normal(tracker.baseline.design_effect / figures.n, scale, critical)
        return ranges

    def baseline(self, rules: Rules) -> Baseline:
        references = self.references(rules)
        intervals, progress, is_warm, is_pinned = 0, 0.0, False, True
        for tracker in self.own.values():
            learnt = tracker.baseline
            intervals, progress = max(intervals, learnt.intervals), max(progress, learnt.progress)
            if learnt.is_warm:
                is_warm, is_pinned = True, is_pinned and learnt.is_pinned
        if rules.decay.baseline.given or (rules.decay.rule == "threshold" and references):
            return Baseline(state="configured", intervals=intervals, progress=1, references=references)
        if not is_warm:
            return Baseline(state="warming_up", intervals=intervals, progress=progress)
        return Baseline(
            state="pinned" if is_pinned else "learning",
            intervals=intervals,
            progress=1,
            references=references,
        )

    def inherit(self, previous: "Decay", version: str) -> None:
        """A version that is itself a regression hands on the one that it fell short of."""
        regressed = bool(_onsets(previous.former))
        source = previous.former if regressed else previous.own
        self.former = {
            kind: Tracker(deepcopy(tracker.baseline))
            for kind, tracker in source.items()
            if tracker.baseline.is_warm
            and kind != "predictions"  # A new version is meant to predict otherwise.
        }
        self.former_version = previous.former_version if regressed else version
        self.redraw()

    def without_differences(self) -> "Decay":
        """Keep what is left when the better direction changes, which does not concern uplift."""
        own, former = _of_uplift(self.own), _of_uplift(self.former)
        streaks = {name: streak for name, streak in self.streaks.items() if _watches("uplift", name)}
        return Decay(own, streaks, former, self.former_version)

    def redraw(self) -> None:
        """Drop the charts, which were drawn under other rules."""
        for tracker in (*self.own.values(), *self.former.values()):
            tracker.baseline.drawn = None

    def reconsider(self, rules: Rules) -> None:
        """The lines have moved, so the evidence against the old ones says nothing. What fires goes on firing."""
        for tracker in (*self.own.values(), *self.former.values()):
            rows = range(len(SIGNALS[tracker.baseline.kind]))
            tracker.detector.clear([row for row in rows if row not in tracker.onsets])
        watched = self.references(rules)
        self.streaks = {name: streak for name, streak in self.streaks.items() if name in watched}

    def stand_down(self) -> None:
        """Another rule takes over. The baselines stay."""
        self.streaks = {}
        self.own = {kind: Tracker(tracker.baseline, last=tracker.last) for kind, tracker in self.own.items()}

    def start_over(self) -> None:
        """Drop all alarms, so that only new events can raise one again. The baselines stay."""
        self.stand_down()
        self.former = {kind: Tracker(tracker.baseline) for kind, tracker in self.former.items()}

    def _tracker(self, kind: Kind) -> Tracker:
        return self.own.get(kind) or self.own.setdefault(kind, Tracker(LearntBaseline(kind)))

    def _is_decayed(self, tracker: Tracker) -> bool:
        for name, streak in self.streaks.items():
            if streak.firing and _watches(tracker.baseline.kind, name):
                return True
        return bool(tracker.onsets)

    def _follow(self, tracker: Tracker, stretch: Stretch, end: Millis, rules: Rules) -> Staged[None]:
        was_warm, was_decayed = tracker.baseline.is_warm, self._is_decayed(tracker)
        if not was_warm:
            tracker.baseline.warm_up(stretch, rules)
        if not (was_warm or rules.decay.baseline.given) or (read := tracker.read(stretch, rules)) is None:
            return
        yield
        for row in tracker.judge(stretch, read, rules) if rules.decay.rule == "cusum" else ():
            # A lower UE with a higher floor, on traffic that A finds easier too, is no decay.
            if (fall := _narrowing(tracker, row, end, rules)) and fall.view.moves["a"].rose:
                tracker.dismiss(row)
        yield
        if was_warm and (not (was_decayed or tracker.onsets) or tracker.is_recurring(stretch)):
            tracker.learn(stretch, read)

    def _compare(self, own: Tracker, stretch: Stretch, end: Millis, rules: Rules) -> None:
        """Hold a version against the one before, unless it has a day of its own or has itself decayed."""
        kind = own.baseline.kind
        former = self.former[kind]
        if not former.onsets and own.baseline.is_warm and own.baseline.age >= _COMPARED_FOR:
            del self.former[kind]
        elif (former.onsets or not self._is_decayed(own)) and (read := former.read(stretch, rules)):
            for row in former.judge(stretch, read, rules):
                fall = _narrowing(former, row, end, rules)
                if SIGNALS[kind][row].statistic in rules.decay.baseline.given or (fall and mean_held(fall)):
                    former.dismiss(row)


def _fall(tracker: Tracker, row: int, end: Millis, rules: Rules) -> Fall | None:
    """Describe the fall of a signal, or return None if the events since the onset are no longer kept."""
    kind, onset = tracker.baseline.kind, tracker.onsets[row]
    chart, stretch, (signal, name, _) = (
        tracker.baseline.chart(rules),
        tracker.since(onset),
        SIGNALS[kind][row],
    )
    if not (chart and stretch and name):
        return None
    view = of_stretch(tracker, chart, stretch, end, rules)
    return Fall(name, signal, onset, _references({kind: tracker}, rules), view)


def _narrowing(tracker: Tracker, row: int, end: Millis, rules: Rules) -> Fall | None:
    """Give the fall of this signal if it is one of the UE, while the floor rose."""
    fall = _fall(tracker, row, end, rules) if SIGNALS[tracker.baseline.kind][row].name == "ue" else None
    return fall if fall and floor_rose(fall) else None


def _watches(kind: Kind, name: Statistic) -> bool:
    return any(signal.statistic == name for signal in SIGNALS[kind])


def _onsets(trackers: Mapping[Kind, Tracker]) -> dict[Statistic, Millis]:
    onsets: dict[Statistic, Millis] = {}
    for tracker in trackers.values():
        if tracker.onsets:
            onsets |= {name: tracker.onsets[row] for name, row in tracker.firing().items()}
    return onsets


def _of_uplift(trackers: Mapping[Kind, Tracker]) -> dict[Kind, Tracker]:
    return {kind: tracker for kind, tracker in trackers.items() if kind == "uplift"}


def _by_size(trackers: Mapping[Kind, Tracker]) -> Iterable[Tracker]:
    """Where pairs and counts both have a mean, that of the larger baseline comes last and stands."""
    if len(trackers) < 2:
        return trackers.values()
    return sorted(trackers.values(), key=lambda each: each.baseline.intervals)


def _references(trackers: Mapping[Kind, Tracker], rules: Rules) -> dict[Statistic, Reference]:
    references: dict[Statistic, Reference] = {}
    for tracker in _by_size(trackers):
        references |= tracker.references(rules)
    return references

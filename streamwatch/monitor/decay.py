"""Which statistics of a series have fallen: below its own baseline, or below the version before it."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct

from streamwatch.monitor.baseline import Norm
from streamwatch.monitor.cusum import Alarm
from streamwatch.monitor.detector import Detector
from streamwatch.monitor.explain import Fall, steadier
from streamwatch.monitor.plain import Streak, apply_plain_rule, plain_references
from streamwatch.monitor.readings import WATCHED, Kind, Reading
from streamwatch.results import AlertName, Baseline, Figures, Reference, Statistic
from streamwatch.settings.experiment import Rules
from streamwatch.times import Millis

# Where two statistics share an alert, or one has to stand for several, the first that has fallen is named.
ALERTS: dict[Statistic, AlertName] = {
    "mean": "MeanDecay",
    "floor": "FloorDecay",
    "qini": "AUUCDecay",
    "auuc": "AUUCDecay",
    "ue": "UEDecay",
}


class Decay(Struct):
    own: dict[Kind, Detector] = {}
    streaks: dict[Statistic, Streak] = {}  # of a plain rule
    former: dict[Kind, Detector] = {}  # with the baselines of the version before
    former_version: str = ""
    adopted: bool = False

    def update(self, readings: Sequence[Reading], window: Callable[[], Figures], rules: Rules) -> None:
        for reading in readings:
            if reading.kind not in self.own:
                self.own[reading.kind] = Detector(reading.kind)
            if rules.decay.rule == "cusum":
                self.own[reading.kind].judge(reading, rules)
        if readings and rules.decay.rule != "cusum":
            apply_plain_rule(self.streaks, rules.decay, self.references(rules), window(), readings[0].start)
        if self.former:
            self._compare(readings, window, rules)

    def learn(self, readings: Sequence[Reading], rules: Rules) -> None:
        for reading in readings:
            detector = self.own[reading.kind]
            if not (self.adopted and detector.lines(rules)):
                detector.learn(reading, rules, decayed=self._decayed(detector))

    def fallen(self) -> dict[AlertName, tuple[Statistic, Millis]]:
        """The alerts that should be firing, each with its statistic and onset."""
        own: dict[Statistic, Alarm | Streak] = {**_firing(self.own.values())}
        own.update((name, streak) for name, streak in self.streaks.items() if streak.firing)
        former = _firing(self.former.values())
        found: dict[AlertName, tuple[Statistic, Millis]] = {}
        if own or former:
            for name, alert in ALERTS.items():
                if name in own:
                    found.setdefault(alert, (name, own[name].onset))
                if name in former:
                    found.setdefault("VersionRegression", (name, former[name].onset))
        return found

    def fall(self, alert: AlertName, name: Statistic, onset: Millis, rules: Rules) -> Fall:
        if alert == "VersionRegression":
            owner = f"version {self.former_version}'s" if self.former_version else "the former version's"
            return Fall(name, onset, _references(self.former, rules), _norm(self.former, name), owner)
        against = "a threshold of" if rules.decay.rule == "threshold" else "a baseline of"
        return Fall(name, onset, self.references(rules), _norm(self.own, name), against)

    def references(self, rules: Rules) -> dict[Statistic, Reference]:
        known, margins = rules.decay.baseline.given, rules.decay.margins.given
        references: dict[Statistic, Reference] = {
            name: Reference(value=known[name], margin=margins.get(name, 0.0))
            for name in ALERTS
            if name in known
        }
        references |= _references(self.own, rules)
        if rules.decay.rule == "cusum":
            return references
        return plain_references(rules.decay, {name: each.value for name, each in references.items()})

    def baseline(self, rules: Rules) -> Baseline:
        norms = [detector.norm for detector in self.own.values()]
        references = self.references(rules)
        intervals = max((norm.intervals for norm in norms), default=0)
        if rules.decay.baseline.given or (rules.decay.rule == "threshold" and references):
            return Baseline(state="configured", intervals=intervals, progress=1, references=references)
        warm = [detector.norm for detector in self.own.values() if detector.lines(rules)]
        if not warm:
            shares = [norm.progress(name, rules.alpha) for norm in norms for name in norm.spreads]
            return Baseline(state="warming_up", intervals=intervals, progress=max(shares, default=0))
        pinned = self.adopted or all(norm.complete(rules.alpha) for norm in warm)
        return Baseline(
            state="pinned" if pinned else "learning", intervals=intervals, progress=1, references=references
        )

    def inherit(self, previous: "Decay", version: str) -> None:
        """A version that is itself a regression hands on the one that it fell short of."""
        regressed = bool(_firing(previous.former.values()))
        source = previous.former if regressed else previous.own
        self.former = {kind: Detector(kind, detector.norm) for kind, detector in source.items()}
        self.former_version = previous.former_version if regressed else version

    def without_differences(self) -> "Decay":
        """What is left when the better direction changes, which does not concern uplift."""
        own, former = _of_uplift(self.own), _of_uplift(self.former)
        streaks = {name: streak for name, streak in self.streaks.items() if name in WATCHED["uplift"]}
        return Decay(own, streaks, former, self.former_version, self.adopted and bool(own))

    def reconsider(self, rules: Rules) -> None:
        """The lines have moved, so the evidence against the old ones says nothing."""
        for detector in (*self.own.values(), *self.former.values()):
            for alarm in detector.alarms.values():
                alarm.forget()
        watched = self.references(rules)
        self.streaks = {name: streak for name, streak in self.streaks.items() if name in watched}

    def stand_down(self) -> None:
        """Another rule takes over. The baselines stay."""
        self.streaks = {}
        self.own = {kind: Detector(kind, detector.norm) for kind, detector in self.own.items()}

    def _decayed(self, detector: Detector) -> bool:
        if any(streak.firing for name, streak in self.streaks.items() if name in WATCHED[detector.kind]):
            return True
        return any(alarm.firing for alarm in detector.alarms.values())

    def _compare(self, readings: Sequence[Reading], window: Callable[[], Figures], rules: Rules) -> None:
        """Until the version's own baseline is pinned. After that, or while it has decayed, it is decay."""
        for reading in readings:
            former, own = self.former.get(reading.kind), self.own[reading.kind]
            if former is None:
                continue
            before = former.firing()
            if not before and own.norm.complete(rules.alpha):
                del self.former[reading.kind]
            elif before or not self._decayed(own):
                former.judge(reading, rules)
                for name in former.firing().keys() - before.keys():
                    configured = name in rules.decay.baseline.given
                    if configured or (name == "ue" and steadier(_references(self.former, rules), window())):
                        former.alarms[name] = Alarm()


def _firing(detectors: Iterable[Detector]) -> dict[Statistic, Alarm]:
    return {name: alarm for detector in detectors for name, alarm in detector.alarms.items() if alarm.firing}


def _of_uplift(detectors: Mapping[Kind, Detector]) -> dict[Kind, Detector]:
    return {kind: detector for kind, detector in detectors.items() if kind == "uplift"}


def _references(detectors: Mapping[Kind, Detector], rules: Rules) -> dict[Statistic, Reference]:
    return {
        name: Reference(value=line.value, margin=line.margin)
        for detector in sorted(detectors.values(), key=lambda each: each.norm.intervals)
        for name, line in detector.lines(rules).items()
    }


def _norm(detectors: Mapping[Kind, Detector], name: Statistic) -> Norm:
    norms = [detector.norm for kind, detector in detectors.items() if name in WATCHED[kind]]
    return max(norms, key=lambda norm: norm.intervals, default=Norm())

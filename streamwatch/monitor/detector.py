"""The decay detector for one kind of event: a baseline, and an alarm per statistic."""

import math
from collections.abc import Mapping

from msgspec import Struct

from streamwatch.monitor.baseline import Line, Norm
from streamwatch.monitor.cusum import Alarm
from streamwatch.monitor.readings import WATCHED, Kind, Reading
from streamwatch.results import Statistic
from streamwatch.settings.experiment import Rules


def evidence_limit(rules: Rules) -> float:
    """A CUSUM with limit h goes at least e^h looks between false alarms, in practice several times that."""
    return math.log(rules.decay.false_alarm_every)


class Detector(Struct, dict=True):
    """Intervals are learnt into a draft, which counts once no alarm is suspicious.

    Leaving out each low interval instead would bias the baseline upwards. A draft with an incident in it counts
    only if that was mild and has ended: it may be the trough of a daily cycle, which would else fire every day.
    """

    kind: Kind
    norm: Norm = Norm()
    draft: Norm | None = None
    alarms: dict[Statistic, Alarm] = {}
    dipped: bool = False  # the draft has an incident in it

    def __post_init__(self) -> None:
        self._lines: dict[Statistic, Line] | None = None

    def lines(self, rules: Rules) -> Mapping[Statistic, Line]:
        """Of the statistics that are configured or have warmed up. An instance is used under one `rules`."""
        if self._lines is None:
            known, margins = rules.decay.baseline.given, rules.decay.margins.given
            self._lines = {
                name: self.norm.line(name, rules.alpha, known.get(name), margins.get(name))
                for name in WATCHED[self.kind]
                if name in self.norm.spreads
                and (name in known or name in self.alarms or self.norm.progress(name, rules.alpha) == 1)
            }
        return self._lines

    def firing(self) -> dict[Statistic, Alarm]:
        return {name: alarm for name, alarm in self.alarms.items() if alarm.firing}

    def judge(self, reading: Reading, rules: Rules) -> None:
        limit = evidence_limit(rules)
        lines = self.lines(rules)
        if not self.norm.spreads and rules.decay.baseline.given:
            # A configured baseline has no spread yet, so the first interval lends its own.
            lines = Detector(self.kind, self.norm.plus(reading, rules.alpha)).lines(rules)
        for name, line in lines.items():
            alarm = self.alarms.get(name) or self.alarms.setdefault(name, Alarm())
            alarm.update(line.look(name, reading), reading.start, limit)

    def learn(self, reading: Reading, rules: Rules, *, decayed: bool) -> None:
        decayed = decayed and bool(self.norm.spreads)
        if self.dipped and self.draft and not decayed and not self.draft.mild:
            self.draft = None
        self.dipped = decayed
        if not (latest := self.draft or self.norm).complete(rules.alpha):
            self.draft = latest.plus(reading, rules.alpha)
        calm = not decayed and all(alarm.calm for alarm in self.alarms.values())
        if self.draft and (calm or not self.norm.spreads):
            self.norm, self.draft, self._lines = self.draft, None, None

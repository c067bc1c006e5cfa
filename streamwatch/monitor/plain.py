"""The two plain rules. They read each window's figures, and promise nothing about false alarms."""

from collections.abc import Mapping

from msgspec import Struct

from streamwatch.results import Estimate, Figures, Reference
from streamwatch.settings.watch import DecaySettings
from streamwatch.times import Millis
from streamwatch.watched import QUANTILES, STATISTICS, Statistic

IN_A_ROW = 3
DROP = 0.10
_CLEAR = 0.05  # of the threshold or baseline: how far past the line that fired a value has to come back


class Streak(Struct):
    firing: bool = False
    onset: Millis = 0
    length: int = 0  # evaluations in a row that speak for a change of state

    def update(self, bad: bool, good: bool, needed: int, start: Millis) -> None:
        self.length = self.length + 1 if (good if self.firing else bad) else 0
        if self.length == 1 and not self.firing:
            self.onset = start
        if self.length >= needed:
            self.firing, self.length = not self.firing, 0


def plain_references(decay: DecaySettings, baseline: Mapping[Statistic, float]) -> dict[Statistic, Reference]:
    if decay.rule == "drops":
        return {name: Reference(value=value, margin=DROP * abs(value)) for name, value in baseline.items()}
    given = decay.thresholds.given
    return {name: Reference(value=given[name], margin=0.0) for name in STATISTICS if name in given}


def apply_plain_rule(
    streaks: dict[Statistic, Streak],
    decay: DecaySettings,
    references: Mapping[Statistic, Reference],
    figures: Figures,
    start: Millis,
) -> None:
    for name, reference in references.items():
        now: Estimate | None = getattr(figures, name)
        if now is None or (figures.method == "beta-binomial" and name in QUANTILES):
            continue
        line = reference.value - reference.margin
        good, needed = now.value >= line + _CLEAR * abs(reference.value), IN_A_ROW
        if decay.rule == "threshold":
            good, needed = good and now.low is not None and now.low >= line, 1
        streaks.setdefault(name, Streak()).update(now.value < line, good, needed, start)

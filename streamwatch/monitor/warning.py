"""The early warning: what an open shift of the disagreement means for the series that wait for labels."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from streamwatch.monitor.gate import alert_finding
from streamwatch.results import Alert, Evaluation, Message
from streamwatch.series import DISAGREEMENT, SeriesKey
from streamwatch.settings.experiment import Rules
from streamwatch.settings.watch import DecaySettings
from streamwatch.verdict import held_back
from streamwatch.watched import STATISTICS

WARNING = STATISTICS[DISAGREEMENT].alert


def warner_of(key: SeriesKey) -> SeriesKey | None:
    """Name the series whose warning concerns this one: the disagreement of the same two models."""
    return key.disagreement if key.loss else None


def rules_of_warner(rules: Rules) -> Rules:
    """Leave out the rule and the levels that were set for the losses."""
    decay = DecaySettings(false_alarm_every=rules.decay.false_alarm_every, margins=rules.decay.margins)
    return rules.model_copy(update={"decay": decay})


def with_warnings(decisions: Iterable[Evaluation | Message]) -> Iterator[Evaluation | Message]:
    """Hold back passes as the daemon's snapshot does, in decisions that come in order of time."""
    latest: dict[SeriesKey | None, Alert] = {}
    for _, together in groupby(decisions, lambda one: one.time):
        taken = list(together)
        latest |= {one.key: one for one in taken if isinstance(one, Alert) and one.alert == WARNING}
        for one in taken:
            warning = latest.get(warner_of(one.key)) if latest else None
            if isinstance(one, Evaluation) and warning and warning.state == "firing":
                yield one.model_copy(update={"gate": held_back(one.gate, [alert_finding(warning)])})
            else:
                yield one

"""What a reader has to know about a window from the store."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from streamwatch.analysis.model import Analysis, Judged
from streamwatch.report.blocks import Section, Source, Text
from streamwatch.results import Result
from streamwatch.watched import STATISTICS
from streamwatch.wording import count, moment, sentence, with_interval

if TYPE_CHECKING:  # A report of files has no need of SQL, which is slow to import.
    from streamwatch.analysis.stored import Stored


def source_of(stored: "Stored") -> Source:
    warnings = [
        f"{alert.alert} has been firing for {alert.key} since {moment(alert.time)}. {alert.summary}"
        for alert in stored.alerts
    ]
    return Source(f"Events from {moment(stored.since)} to {moment(stored.until)}", warnings)


def as_judged(analysis: Analysis) -> Section | None:
    """Tell the incidents at the end of the range, and what else the daemon knew that the result does not show."""
    if not (judged := analysis.daemon):
        return None
    blocks = [*_incidents(judged), *_beside(judged, analysis.result)]
    title = f"The daemon at {moment(judged.as_of)}" if judged.as_of else "The daemon now"
    return Section(title, blocks) if blocks else None


def _incidents(judged: Judged) -> Iterator[Text]:
    for incident in judged.incidents:
        alert, end = incident.firing, incident.ended
        fate = f"ended at {moment(end)}" if end else "is still open"
        yield Text(f"{alert.alert} fired at {moment(alert.time)} and {fate}. {alert.summary}", "warning")
        if alert.description:
            yield Text(f"When it fired: {alert.description}")


def _beside(judged: Judged, result: Result) -> Iterator[Text]:
    figures = judged.figures
    if (
        figures
        and judged.time
        and (figures.n, getattr(figures, figures.main)) != (result.n, getattr(result, figures.main))
    ):
        values = "".join(
            f"; {one.label} {with_interval(estimate)}"
            for name, one in STATISTICS.items()
            if (estimate := getattr(figures, name))
        )
        yield Text(f"Its window up to {moment(judged.time)} held {count(figures.n, 'event')}{values}.")
    if judged.blocked_then and (now := judged.blocked_now) and now != result.gate:
        yield Text(f"Its verdict now is {now.verdict}. {sentence(now.reason)}")

"""A report of a live or past window in the store."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from streamwatch.analysis.model import Analysis, Report
from streamwatch.analysis.options import Options
from streamwatch.analysis.reports import analyze_summaries
from streamwatch.errors import InputError
from streamwatch.results import Alert, Evaluation
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.store import Store
from streamwatch.summary import merge
from streamwatch.times import Millis, rfc3339, to_datetime, to_millis

_MOST_OPEN = 16  # More than there are kinds of alert


class NothingStoredError(InputError):
    pass


class Stored(NamedTuple):
    report: Report
    since: datetime  # The time that it really covers: summaries are taken whole.
    until: datetime
    alerts: list[Alert]  # Those that are open now, and that no verdict in the report knows of


def read_window(
    store: Store,
    ends: Mapping[SeriesKey, Millis | None],
    settings: Settings,
    options: Options,
    since: Millis | None = None,
    until: Millis | None = None,
) -> Stored:
    """`ends` has the end of each series' last evaluated window, which is the default.

    The daemon's verdict knows of decay and allows for repeated looks. It is kept where the events are just
    those that the daemon judged. Any others are judged as one look.
    """
    if since is not None and until is not None and since >= until:
        raise InputError(f"the range is empty: {rfc3339(since)} is not before {rfc3339(until)}")
    found, evaluated, notes = {}, dict[SeriesKey, Evaluation](), dict[SeriesKey, list[str]]()
    for key, evaluated_until in ends.items():
        end = evaluated_until if until is None else until
        if end is None:
            continue
        start = end - settings.window if since is None else since
        if not (slices := store.slices(key, start, end)):
            continue
        found[key], notes[key] = slices, []
        if is_wider := slices[0].start < start or slices[-1].end > end:
            covered = f"{rfc3339(slices[0].start)} to {rfc3339(slices[-1].end)}"
            notes[key].append(f"Summaries are taken whole, so these figures cover {covered}.")
        for evaluation in store.history(key, end, end, 1) if start == end - settings.window else ():
            if is_wider or evaluation.n != sum(one.summary.n for one in slices):
                notes[key].append(_other_verdict(evaluation))
            else:
                evaluated[key] = evaluation
    if not found:
        if until is None and not any(ends.values()):
            raise NothingStoredError("no interval has been evaluated yet")
        raise NothingStoredError(
            "the store has no events in that range; it keeps `retention.windows` windows"
        )
    summaries = {key: merge([one.summary for one in slices]) for key, slices in found.items()}
    first = to_datetime(min(slices[0].start for slices in found.values()))
    last = to_datetime(max(slices[-1].end for slices in found.values()))
    gates = {key: evaluation.gate for key, evaluation in evaluated.items()}
    report = analyze_summaries(summaries, settings, options, found, gates)
    report = report.model_copy(
        update={"results": [_noted(one, notes[one.result.key]) for one in report.results]}
    )
    alerts = [
        alert
        for key in found
        for alert in _open_alerts(store, key)
        if key not in evaluated
        or alert.time > evaluated[key].time
        or alert.alert not in evaluated[key].alerts
    ]
    return Stored(report, first, last, alerts)


def _other_verdict(evaluation: Evaluation) -> str:
    return (
        f"The daemon's verdict at {rfc3339(to_millis(evaluation.time))} was {evaluation.gate.verdict}, with "
        f"{evaluation.n:,} events in its window. These events are not the same, and are judged as one look."
    )


def _noted(analysis: Analysis, notes: list[str]) -> Analysis:
    result = analysis.result.model_copy(update={"notes": [*analysis.result.notes, *notes]})
    return analysis.model_copy(update={"result": result})


def _open_alerts(store: Store, key: SeriesKey) -> list[Alert]:
    """A window that passed is no advice to roll out, if the series has decayed or stopped since."""
    incidents = store.incidents(key, limit=_MOST_OPEN)
    return [incident.firing for incident in incidents if incident.resolved is None]

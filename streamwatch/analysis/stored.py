"""A report of a live or past window in the store."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from streamwatch.analysis.model import Report
from streamwatch.analysis.options import Options
from streamwatch.analysis.reports import analyze_summaries
from streamwatch.errors import InputError
from streamwatch.results import Alert, Evaluation
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.store import Store
from streamwatch.summary import merge
from streamwatch.times import Millis, rfc3339, to_datetime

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

    A window that the daemon evaluated keeps the daemon's verdict, which knows of decay and allows for repeated
    looks. Any other range is judged as one look.
    """
    if since is not None and until is not None and since >= until:
        raise InputError(f"the range is empty: {rfc3339(since)} is not before {rfc3339(until)}")
    found, evaluated = {}, dict[SeriesKey, Evaluation]()
    for key, evaluated_until in ends.items():
        end = evaluated_until if until is None else until
        if end is None:
            continue
        start = end - settings.window if since is None else since
        if slices := store.slices(key, start, end):
            found[key] = slices
        if start == end - settings.window and (evaluations := store.history(key, end, end, 1)):
            evaluated[key] = evaluations[0]
    if not found:
        if until is None and not any(ends.values()):
            raise NothingStoredError("no interval has been evaluated yet")
        raise NothingStoredError(
            "the store has no events in that range; it keeps `retention.windows` windows"
        )
    summaries = {key: merge([one.summary for one in slices]) for key, slices in found.items()}
    intervals = {key: [(one.start, one.summary) for one in slices] for key, slices in found.items()}
    first = to_datetime(min(slices[0].start for slices in found.values()))
    last = to_datetime(max(slices[-1].end for slices in found.values()))
    gates = {key: evaluation.gate for key, evaluation in evaluated.items()}
    report = analyze_summaries(summaries, settings, options, intervals, gates)
    alerts = [
        alert
        for key in found
        for alert in _open_alerts(store, key)
        if key not in evaluated
        or alert.time > evaluated[key].time
        or alert.alert not in evaluated[key].alerts
    ]
    return Stored(report, first, last, alerts)


def _open_alerts(store: Store, key: SeriesKey) -> list[Alert]:
    """A window that passed is no advice to roll out, if the series has decayed or stopped since."""
    incidents = store.incidents(key, limit=_MOST_OPEN)
    return [incident.firing for incident in incidents if incident.resolved is None]

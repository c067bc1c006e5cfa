"""A report of a live or past window in the store."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from streamwatch.analysis.judged import judged_at, verdict_of
from streamwatch.analysis.model import Analysis, Judged, Report
from streamwatch.analysis.options import Options
from streamwatch.analysis.reports import analyze_summaries
from streamwatch.errors import InputError
from streamwatch.monitor.status import Snapshot
from streamwatch.results import Alert, Figures, Gate
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.store import Slice, Store
from streamwatch.store.errors import DamagedStoreError
from streamwatch.summary import merge
from streamwatch.times import Millis, rfc3339, to_datetime, to_millis


class NothingStoredError(InputError):
    pass


class Stored(NamedTuple):
    report: Report
    since: datetime  # The time that the figures cover
    until: datetime
    alerts: list[Alert]  # Those that are open now, and were not at the end of the range


class _Range(NamedTuple):
    judged: Judged
    then: Gate
    start: Millis
    end: Millis
    slices: list[Slice]
    figures: Figures | None  # The daemon's, where the range is a window that it evaluated


def read_window(
    store: Store,
    snapshot: Snapshot,
    now: Millis,
    keys: Sequence[SeriesKey],
    options: Options,
    since: Millis | None = None,
    until: Millis | None = None,
) -> Stored:
    """Report on a range of each series, by default its last evaluated window.

    The verdict is the daemon's, and so are the figures of a window. The parts come from the summaries that
    reach into the range, which may cover more.
    """
    if since is not None and until is not None and since >= until:
        raise InputError(f"the range is empty: {rfc3339(since)} is not before {rfc3339(until)}")
    ranges = {key: found for key in keys if (found := _range(store, snapshot, now, key, since, until))}
    if not ranges:
        if since is None and until is None:
            raise NothingStoredError("no interval has been evaluated yet")
        raise NothingStoredError(
            "the store has no events in that range; it keeps `retention.windows` windows"
        )
    report = analyze_summaries(
        {key: merge([one.summary for one in found.slices]) for key, found in ranges.items()},
        snapshot.settings,
        options,
        {key: found.slices for key, found in ranges.items()},
        {key: found.figures for key, found in ranges.items() if found.figures},
    )
    results = [_as_judged(one, ranges[one.result.key]) for one in report.results]
    covered = [_covered(found) for found in ranges.values()]
    alerts = [
        alert
        for view in filter(None, map(snapshot.view, ranges))
        for alert in view.standing.firing
        if all(alert.id != one.firing.id for one in ranges[view.key].judged.incidents)
    ]
    first, last = min(start for start, _ in covered), max(end for _, end in covered)
    return Stored(
        report.model_copy(update={"results": results}), to_datetime(first), to_datetime(last), alerts
    )


def _range(
    store: Store, snapshot: Snapshot, now: Millis, key: SeriesKey, since: Millis | None, until: Millis | None
) -> _Range | None:
    settings = snapshot.settings
    judged, then = judged_at(store, snapshot, now, key, until)
    evaluated = to_millis(judged.time) if judged.time else None
    view = snapshot.view(key)
    if view and view.broken and evaluated is None:
        why = dict.fromkeys(("mean", "qini"), view.broken)
        return _Range(judged, then, now - settings.window, now, [], Figures.model_validate({"absent": why}))
    end = evaluated if until is None or (since is None and evaluated is not None) else until
    if end is None or (start := end - settings.window if since is None else since) >= end:
        return None
    try:
        slices = store.slices(key, start, end)
    except DamagedStoreError:
        if not (view and view.broken):
            raise
        slices = []
    figures = judged.figures
    if (
        figures
        and evaluated is not None
        and (since is None or _is_window(start, end, evaluated, slices, settings))
    ):
        rules = settings.rules(key)
        if not slices or (figures.alpha, figures.confidence) == (rules.alpha, rules.confidence):
            return _Range(judged, then, evaluated - settings.window, evaluated, slices, figures)
    return _Range(judged, then, start, end, slices, None) if slices else None


def _is_window(
    start: Millis, end: Millis, evaluated: Millis, slices: list[Slice], settings: Settings
) -> bool:
    """Whether the window that ends at `evaluated` is this range, or else nearer to it than its summaries are."""
    every = settings.evaluate_every
    if not 0 <= end - evaluated < every or end - start > settings.window:
        return False
    is_merged = bool(slices) and (slices[0].start <= start - every or slices[-1].end >= end + every)
    return end - start == settings.window or is_merged


def _covered(found: _Range) -> tuple[Millis, Millis]:
    return (found.start, found.end) if found.figures else (found.slices[0].start, found.slices[-1].end)


def _as_judged(analysis: Analysis, found: _Range) -> Analysis:
    result = analysis.result
    gate = verdict_of(found.judged, found.then, None if found.figures else result.gate)
    result = result.model_copy(update={"gate": gate, "notes": [*result.notes, *_notes(found)]})
    absent = analysis.absent if found.slices else dict.fromkeys(analysis.absent, "no summary of it is left")
    return analysis.model_copy(update={"result": result, "daemon": found.judged, "absent": absent})


def _notes(found: _Range) -> list[str]:
    if not found.slices:
        return []
    first, last = found.slices[0].start, found.slices[-1].end
    covered, n = f"{rfc3339(first)} to {rfc3339(last)}", sum(one.summary.n for one in found.slices)
    is_wider = first < found.start or last > found.end
    if not found.figures:
        return [f"Summaries are taken whole, so these figures cover {covered}."] * is_wider
    note = (
        "These figures are those that the daemon judged, late events included. Any curves and tables are "
        f"drawn from the {n:,} events that are dated {covered}."
    )
    return [note] * (is_wider or n != found.figures.n)

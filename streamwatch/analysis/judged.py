"""What the daemon made of a series at the end of a stored range, and the verdict of that range's report."""

from streamwatch.analysis.model import Judged, OpenAlert
from streamwatch.monitor.gate import alert_finding
from streamwatch.monitor.status import Snapshot
from streamwatch.monitor.warning import WARNING, warner_of
from streamwatch.results import Evaluation, Figures, Gate, Incident
from streamwatch.series import SeriesKey
from streamwatch.store import Store
from streamwatch.times import Millis, rfc3339, to_datetime, to_millis
from streamwatch.verdict import Finding, decide, held_back
from streamwatch.watched import SILENCES

_MOST_INCIDENTS = 10_000


def judged_at(
    store: Store, snapshot: Snapshot, now: Millis, key: SeriesKey, until: Millis | None
) -> tuple[Judged, Gate]:
    """Look up the last evaluation by `until`, and the verdict then. By default they are what the pages show."""
    view, status = snapshot.view(key), snapshot.result(key, now)
    assert view and status
    if until is None or until >= now:
        firing = [Incident(firing=alert, resolved=None) for alert in view.standing.firing]
        return _judged(view.standing.evaluation, None, status.gate, status.gate, firing), status.gate
    evaluation = next(iter(store.history(key, None, until, 1)), None)
    incidents = [one for one in store.incidents(key, _MOST_INCIDENTS) if _was_open(one, until, evaluation)]
    findings = []
    if evaluation is None:
        findings.append(Finding("undefined", f"The store has no evaluation from {rfc3339(until)} or before."))
    elif until - (time := to_millis(evaluation.time)) > snapshot.settings.window:
        findings.append(Finding("stale", f"Nothing had been evaluated since {rfc3339(time)}."))
    else:  # A silence is noticed between evaluations.
        findings += [
            alert_finding(one.firing)
            for one in incidents
            if one.firing.alert in SILENCES and one.firing.alert not in evaluation.alerts
        ]
    then = decide(findings, evaluation.gate if evaluation else None)
    if (warner := warner_of(key)) and snapshot.view(warner):
        warnings = (one for one in store.incidents(warner, _MOST_INCIDENTS) if one.firing.alert == WARNING)
        then = held_back(then, [alert_finding(one.firing) for one in warnings if _was_open(one, until, None)])
    return _judged(evaluation, until, then, status.gate, incidents), then


def verdict_of(judged: Judged, then: Gate, of_range: Gate | None) -> Gate:
    """Choose the verdict of a report. It passes only if the daemon's did `then`, and does now.

    `of_range` is the fixed-sample verdict of a range that the daemon never judged as a whole, and has to pass as well.
    """
    if judged.blocked_then:
        is_unknown = judged.time is None and then.cause == "undefined"
        return of_range if is_unknown and of_range and of_range.verdict == "fail" else then
    if now := judged.blocked_now:
        return now.model_copy(update={"reason": f"Its pass of that time no longer holds. Now: {now.reason}"})
    return of_range if of_range and of_range.verdict != "pass" else then


def _was_open(incident: Incident, until: Millis, evaluation: Evaluation | None) -> bool:
    fired, resolved = incident.firing, incident.resolved
    if to_millis(fired.time) > until:
        return False
    if resolved is None or to_millis(resolved.time) > until:
        return True
    # A reset ends an incident at the time of the last evaluation, which still knew of it.
    return evaluation is not None and resolved.time == evaluation.time and fired.alert in evaluation.alerts


def _judged(
    evaluation: Evaluation | None, until: Millis | None, then: Gate, now: Gate, incidents: list[Incident]
) -> Judged:
    return Judged(
        as_of=None if until is None else to_datetime(until),
        time=evaluation.time if evaluation else None,
        figures=Figures(**{name: getattr(evaluation, name) for name in Figures.model_fields})
        if evaluation
        else None,
        blocked_then=None if then.verdict == "pass" else then,
        blocked_now=None if now.verdict == "pass" else now,
        incidents=[
            OpenAlert(firing=one.firing, ended=one.resolved.time if one.resolved else None)
            for one in incidents
        ],
    )

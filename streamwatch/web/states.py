"""How a series and the stream stand, in plain words."""

from collections.abc import Iterator
from typing import NamedTuple

from streamwatch.monitor.status import SeriesView, Snapshot, State, Status
from streamwatch.report.blocks import Tone
from streamwatch.report.causes import words_for
from streamwatch.results import ENDINGS, Ending
from streamwatch.settings.root import Settings
from streamwatch.times import SECOND, Millis, to_millis
from streamwatch.wording import capital, count, moment, percent, sentence, span


class Badge(NamedTuple):
    """The mark and the word carry the meaning; the tone only repeats it."""

    mark: str
    word: str
    tone: Tone


class Banner(NamedTuple):
    title: str
    text: str
    tone: Tone


# Most urgent first. `superseded` is the stale state of a version that is expected to be silent, and
# `unknown` that of any series while the daemon is not ready.
BADGES: dict[State | str, Badge] = {
    "broken": Badge("✕", "Broken", "bad"),
    "decayed": Badge("▼", "Decayed", "bad"),
    "worse": Badge("▽", "Worse than A", "bad"),
    "warning": Badge("▲", "Early warning", "warn"),
    "unhealthy": Badge("!", "Data problem", "warn"),
    "stale": Badge("‖", "Stale", "warn"),
    "unknown": Badge("?", "Unknown", "warn"),
    "behind": Badge("«", "Behind", "warn"),
    "collecting": Badge("…", "Collecting", "quiet"),
    "warming_up": Badge("◔", "Warming up", "quiet"),
    "healthy": Badge("●", "Healthy", "good"),
    "superseded": Badge("→", "Superseded", "quiet"),
    "ended": Badge("■", "Ended", "quiet"),
}


def state_of(view: SeriesView, status: Status) -> str:
    is_retired = view.standing.superseded and status.state == "stale" and not status.alerts
    if is_retired:
        return "superseded"
    return "unknown" if status.state == "stale" and status.gate.cause == "not_ready" else status.state


def in_brief(state: str, status: Status) -> str:
    """Return what the overview says under a series' state."""
    return "; ".join(filter(None, [_detail(state, status), "muted" if status.mute else ""]))


def _detail(state: str, status: Status) -> str:
    if state == "broken":
        return "set aside; open it to reset"
    if state in ("ended", "superseded"):
        return ""
    if status.alerts and state != "stale":
        return ", ".join(status.alerts)
    if state == "warning":
        return "see its disagreement"
    if state == "stale":
        return "check the producer"
    if state == "behind":
        return lateness(status)
    if state == "warming_up" and status.baseline:
        return f"{percent(round(status.baseline.progress, 2))} of the baseline"
    if state == "collecting":
        return f"{count(status.pending, 'row')} pending" if status.pending else "first interval open"
    if state == "unhealthy":
        return "a fault of the stream" if status.n else "no usable events"
    return "steady, but fails the gate" if status.gate.verdict == "fail" else ""


def outcome(ending: Ending | None) -> str:
    """Say how an alert has ended. Only a recovery earns the tick, and records of format 1 do not tell."""
    return f"{'✓' if ending == 'recovered' else '■'} {capital(ENDINGS[ending]) if ending else 'Over'}"


def cause(status: Status) -> str:
    return words_for(status.gate).label


def age(status: Status, now: Millis) -> str:
    """Say how long ago the last interval with usable events ended."""
    return f"{span(now - to_millis(status.data_until))} old" if status.data_until else "none yet"


def lateness(status: Status) -> str:
    delay, late = status.delay_seconds, status.late
    delays = [f"{span(delay * SECOND)} of delay"] if delay and delay >= 1 else []
    return "; ".join([*delays, *([f"{percent(late / status.n)} of events late"] if late else [])])


def explanation(view: SeriesView, status: Status, settings: Settings) -> Iterator[Banner]:
    """Yield what a reader has to know beside the figures and the alerts."""
    state, evaluation, baseline = state_of(view, status), view.standing.evaluation, status.baseline
    if view.broken:
        text = (
            f"This series is set aside, because {view.broken}. It is not evaluated, and no other series is "
            "affected. Reset its baseline, here with the token or with the baseline command: that drops "
            "what cannot be read, and starts it afresh."
        )
        yield Banner("Broken", text, "bad")
    elif state == "ended":
        yield Banner(
            "Ended", "It raises no alert and no trigger. Its history is kept until it is forgotten.", "quiet"
        )
    elif evaluation is None:
        yield Banner("No result yet", _first_result(view, settings), "quiet")
    elif state == "superseded":
        text = (
            f"Another version has taken over, and this one has had no data since {moment(evaluation.time)}."
        )
        yield Banner("Superseded", f"{text} Its alerts have ended, and its silence raises none.", "quiet")
    elif status.n != evaluation.n or (state == "stale" and not status.n):
        text = (
            f"Nothing has been evaluated since {moment(evaluation.time)}. Old figures say nothing about now, so "
            "they are withdrawn. Check that the producer still sends this series."
        )
        yield Banner("No current figures", text, "warn")
    elif not status.n:
        text = (
            "Records of this series arrive, but none in the last window could be used. Data health says why."
        )
        yield Banner("No usable events", text, "warn")
    elif state == "stale" and status.data_until:
        text = (
            f"The last usable events are from before {moment(status.data_until)}, and more should have come by "
            "now. The figures below are of that time. Check the producer, the topic and rejected records."
        )
        yield Banner("Data overdue", text, "warn")
    elif state == "behind":
        text = (
            "Every event is still judged, but only when it arrives, so an alert can come that much later. "
            "Look for a producer that queues its events, or a host whose clock is slow."
        )
        yield Banner(f"Behind: {lateness(status)}", text, "warn")
    elif baseline and baseline.state == "warming_up":
        text = (
            "streamwatch is learning what is normal for this series, and cannot alert on decay until it knows. "
            f"It has learnt from {count(baseline.intervals, 'interval')}; thin traffic takes more of them. "
            "The figures and the gate already hold."
        )
        yield Banner(f"Warming up: {percent(round(baseline.progress, 2))}", text, "quiet")
    if status.wild_value is not None:
        text = (
            "It dwarfs the other events of the window, and is counted in the mean. If it is no measurement, "
            "mend its producer or declare bounds, then reset the baseline to clear the gate of it."
        )
        yield Banner(f"Wild value: {status.wild_value:g}", text, "warn")


def _first_result(view: SeriesView, settings: Settings) -> str:
    if view.pending and not view.collected and view.key.loss:
        return (
            f"Waiting for labels: {count(view.pending, 'prediction')}. Each is judged when its label comes."
        )
    if view.pending and not view.collected:
        wait = span(settings.rules(view.key).attribution)
        return (
            f"Waiting for a join: {count(view.pending, 'row')}. A score needs the other arm's, and an exposure "
            f"is scored only when its attribution window of {wait} has closed."
        )
    return (
        f"The first interval is still open, with {count(view.collected, 'event')} so far. Figures appear when "
        f"it closes: intervals last {span(settings.evaluate_every)} of event time."
    )


def stream_notices(snapshot: Snapshot, now: Millis) -> Iterator[Banner]:
    """Yield what bears on every series, and so stands on every page."""
    if snapshot.unready:
        yield Banner("Not ready", sentence(snapshot.unready), "warn")
    for alert in snapshot.stream_alerts:
        yield Banner(alert.alert, f"{alert.summary} {alert.description}", "warn")
    told = {alert.summary for alert in snapshot.stream_alerts}
    if not snapshot.unready and (obstacles := snapshot.obstacles(now)) and obstacles[0].reason not in told:
        text = f"{obstacles[0].reason} Until it catches up, every gate is inconclusive."
        yield Banner("Behind the topics", text, "warn")

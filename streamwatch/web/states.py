"""How a series and the stream stand, in plain words."""

from collections.abc import Iterator
from typing import NamedTuple

from streamwatch.monitor.status import SeriesView, Snapshot, State, Status
from streamwatch.report.blocks import Tone
from streamwatch.report.wording import count, moment, percent, sentence, span
from streamwatch.settings.root import Settings
from streamwatch.times import Millis, to_millis


class Look(NamedTuple):
    """The mark and the word carry the meaning; the tone only repeats it."""

    mark: str
    word: str
    tone: Tone


class Notice(NamedTuple):
    title: str
    text: str
    tone: Tone


# Most urgent first. `superseded` is the stale state of a version that is expected to be silent.
LOOKS: dict[State | str, Look] = {
    "broken": Look("✕", "Broken", "bad"),
    "decayed": Look("▼", "Decayed", "bad"),
    "unhealthy": Look("!", "Data problem", "warn"),
    "stale": Look("‖", "Stale", "warn"),
    "behind": Look("«", "Behind", "warn"),
    "collecting": Look("…", "Collecting", "quiet"),
    "warming_up": Look("◔", "Warming up", "quiet"),
    "healthy": Look("●", "Healthy", "good"),
    "superseded": Look("→", "Superseded", "quiet"),
}


def state_of(view: SeriesView, status: Status) -> str:
    is_retired = view.standing.superseded and status.state == "stale" and not status.alerts
    return "superseded" if is_retired else status.state


def in_brief(state: str, status: Status, now: Millis) -> str:
    """What the overview says under a series' state."""
    if status.alerts and state != "stale":
        return ", ".join(status.alerts)
    if state in ("stale", "superseded") and status.time:
        return f"no data for {span(now - to_millis(status.time))}"
    if state == "warming_up" and status.baseline:
        return f"{percent(round(status.baseline.progress, 2))} of the baseline"
    if state == "collecting":
        return f"{count(status.pending, 'row')} pending" if status.pending else "first interval open"
    if state == "unhealthy":
        return "no usable events"
    return "steady, but fails the gate" if status.gate.verdict == "fail" else ""


def explanation(view: SeriesView, status: Status, settings: Settings) -> Iterator[Notice]:
    """What a reader has to know beside the figures and the alerts."""
    state, evaluation, baseline = state_of(view, status), view.standing.evaluation, status.baseline
    if evaluation is None:
        yield Notice("No result yet", _first_result(view, settings), "quiet")
    elif state == "superseded":
        text = (
            f"Another version has taken over, and this one has had no data since {moment(evaluation.time)}."
        )
        yield Notice("Superseded", f"{text} Its silence raises no alert.", "quiet")
    elif status.n != evaluation.n or (state == "stale" and not status.n):
        text = (
            f"Nothing has been evaluated since {moment(evaluation.time)}. Old figures say nothing about now, so "
            "they are withdrawn. Check that the producer still sends this series."
        )
        yield Notice("No current figures", text, "warn")
    elif not status.n:
        text = (
            "Records of this series arrive, but none in the last window could be used. Data health says why."
        )
        yield Notice("No usable events", text, "warn")
    elif baseline and baseline.state == "warming_up":
        text = (
            "streamwatch is learning what is normal for this series, and cannot alert on decay until it knows. "
            f"It has learnt from {count(baseline.intervals, 'interval')}; thin traffic takes more of them. "
            "The figures and the gate already hold."
        )
        yield Notice(f"Warming up: {percent(round(baseline.progress, 2))}", text, "quiet")


def _first_result(view: SeriesView, settings: Settings) -> str:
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


def stream_notices(snapshot: Snapshot, now: Millis) -> Iterator[Notice]:
    """What bears on every series, and so stands on every page."""
    if snapshot.unready:
        yield Notice("Not ready", sentence(snapshot.unready), "warn")
    for alert in snapshot.stream_alerts:
        yield Notice(alert.alert, f"{alert.summary} {alert.description}", "warn")
    if not (snapshot.unready or snapshot.stream_alerts) and (obstacles := snapshot.obstacles(now)):
        text = f"{obstacles[0].reason} Until it catches up, every gate is inconclusive."
        yield Notice("Behind the topics", text, "warn")

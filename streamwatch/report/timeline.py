"""Keeps what a backtest's page shows of one series, in memory that does not grow with the length of the replay."""

from typing import NamedTuple

from streamwatch.monitor.incidents import is_decay
from streamwatch.results import Alert, Evaluation, Incident
from streamwatch.times import Millis, to_millis

MOST_POINTS = 750  # A month of hours, and about a plot's width in pixels


class _Point(NamedTuple):
    time: Millis
    is_turn: bool  # The alerts changed here.
    evaluation: bytes  # As JSON, which takes a sixth of the memory


class Timeline:
    """A timeline has one evaluation in each `stride`, which doubles as needed, and those at which alerts changed."""

    def __init__(self, first: Evaluation, every: Millis) -> None:
        self.first, self.last, self.stride = first, first, every
        self.evaluations = self.passes = self.decayed = 0
        self._points: list[_Point] = []
        self._incidents: dict[str, Incident] = {}

    def add(self, evaluation: Evaluation) -> None:
        time, is_turn = to_millis(evaluation.time), evaluation.alerts != self.last.alerts
        self.last = evaluation
        self.evaluations += 1
        self.passes += evaluation.gate.verdict == "pass"
        self.decayed += any(map(is_decay, evaluation.alerts))
        if self._is_kept(self._points, time, is_turn):
            self._points.append(_Point(time, is_turn, evaluation.model_dump_json().encode()))
        while len(self._points) > MOST_POINTS:
            self._thin()

    def note(self, alert: Alert) -> None:
        if alert.state == "firing":
            self._incidents[alert.id] = Incident(firing=alert, resolved=None)
        elif alert.id in self._incidents:
            self._incidents[alert.id] = Incident(firing=self._incidents[alert.id].firing, resolved=alert)

    @property
    def incidents(self) -> list[Incident]:
        return list(self._incidents.values())

    def points(self) -> list[Evaluation]:
        kept = [Evaluation.model_validate_json(point.evaluation) for point in self._points]
        return kept if kept[-1].time == self.last.time else [*kept, self.last]

    def _is_kept(self, kept: list[_Point], time: Millis, is_turn: bool) -> bool:
        return is_turn or not kept or time // self.stride != kept[-1].time // self.stride

    def _thin(self) -> None:
        self.stride *= 2
        # The turns of a series that flaps would take all the room.
        keeps_turns = 2 * sum(point.is_turn for point in self._points) < MOST_POINTS
        kept: list[_Point] = []
        for point in self._points:
            if self._is_kept(kept, point.time, point.is_turn and keeps_turns):
                kept.append(point)
        self._points = kept

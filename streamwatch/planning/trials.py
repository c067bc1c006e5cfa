"""Runs a series' monitor on its traffic, many times over, and times its alerts and its gate."""

import math
from bisect import insort
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamwatch.monitor import Monitor
from streamwatch.planning.model import Catch, Wait
from streamwatch.planning.tables import Change
from streamwatch.planning.traffic import WEEK, Traffic
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.stats.figures import figures
from streamwatch.stats.variance import finite
from streamwatch.summary import Summary, merge
from streamwatch.times import SECOND, Millis
from streamwatch.watched import STATISTICS, AlertName

_FEWEST_TRIALS = 15
_CLOSE = 1.25  # The ratio of the ends of a median's interval at which trials stop
# The longest step, as a share of the time since a run's start. A step also skips looks at which chance would have
# ended a trial, so it lengthens a wait by far more than its own length.
_HEALTHY_STEP, _TIMED_STEP = 1 / 20, 1 / 100
_FALLS = {one.alert for one in STATISTICS.values()}


class Moment(NamedTuple):
    """A point from which a run goes on."""

    time: Millis
    state: bytes | None = None  # Of the monitor; None for a launch
    ahead: Millis = 0  # How much later in the traffic the run's events are taken from


class Healthy(NamedTuple):
    """What a run without any fall has shown."""

    onsets: list[Moment]  # Those at which no decay alert was open
    warm_up: Millis | None  # None if it had no baseline by its end
    incidents: int


class _Step(NamedTuple):
    end: Millis
    interval: Summary
    window: Callable[[], Summary]


@dataclass(frozen=True)
class Trials:
    key: SeriesKey
    settings: Settings
    traffic: Traffic
    seed: int

    @property
    def fall_horizon(self) -> Millis:
        return max(WEEK, 12 * self.settings.evaluate_every)

    @property
    def gate_horizon(self) -> Millis:
        return 4 * self.fall_horizon

    def spread(self, start: Millis, length: Millis, count: int) -> list[Millis]:
        """Choose starts of intervals that cover a stretch evenly, and fall in step with none of its cycles."""
        every, rng = self.settings.evaluate_every, np.random.default_rng([self.seed, abs(start)])
        places = (np.arange(count) + rng.random(count)) / count
        return [int(start + place * length) // every * every for place in places]

    def healthy(self, start: Moment, onsets: Sequence[Millis]) -> Healthy:
        """Run up to each of these times in turn, and keep the monitor's state when the next events come."""
        monitor, moments, incidents = self._monitor(start), [], 0
        warm_up, was_open = 0 if monitor.has_baseline else None, bool(_open(monitor))
        run = _Run(self, start)
        # All times in one pause lead to the same moment, which counts once for each of them.
        for stop in sorted(map(self.traffic.busy_from, onsets)):
            for step in run.steps(stop, _HEALTHY_STEP, self.traffic.longest_healthy_step):
                if self._watch(monitor, step):
                    is_open = bool(_open(monitor))
                    incidents, was_open = incidents + (is_open and not was_open), is_open
                if warm_up is None and monitor.has_baseline:
                    warm_up = step.end - start.time
            if not was_open:
                moments.append(Moment(stop, monitor.encode(), start.ahead))
        return Healthy(moments, warm_up, incidents)

    def catch(self, onsets: Sequence[Moment], fall: Change) -> Catch:
        """Time the first decay alert after a fall that begins at each of these moments."""
        alerts: Counter[AlertName] = Counter()

        def delay(onset: Moment) -> float:
            monitor = self._monitor(onset)
            for step in _Run(self, onset, fall).steps(onset.time + self.fall_horizon, _TIMED_STEP):
                if self._watch(monitor, step) and (names := _open(monitor)):
                    alerts.update(names)
                    return step.end - onset.time
            return math.inf

        wait = self._wait(delay, onsets)
        return Catch(**dict(wait), alert=alerts.most_common(1)[0][0] if wait.median_seconds else None)

    def first_pass(self, starts: Sequence[Moment], change: Change | None) -> Wait:
        """Time the gate's first pass after each of these moments."""

        def delay(start: Moment) -> float:
            monitor = self._monitor(start)
            for step in _Run(self, start, change).steps(start.time + self.gate_horizon, _TIMED_STEP):
                if monitor.step(step.end, step.interval, step.window())[0].gate.verdict == "pass":
                    return step.end - start.time
            return math.inf

        return self._wait(delay, starts)

    def _wait(self, delay: Callable[[Moment], float], moments: Sequence[Moment]) -> Wait:
        """Try these moments in random order, until the median delay is known or none is left."""
        delays: list[float] = []
        for at in np.random.default_rng(self.seed).permutation(len(moments)):
            insort(delays, delay(moments[at]))
            if _is_known(delays):
                break
        median, slow = (delays[math.ceil(share * len(delays)) - 1] / SECOND for share in (0.5, 0.9))
        share = 1 - delays.count(math.inf) / len(delays)
        return Wait(median_seconds=finite(median), p90_seconds=finite(slow), share=share)

    def _monitor(self, moment: Moment) -> Monitor:
        return Monitor(self.key, self.settings, moment.state)

    def _watch(self, monitor: Monitor, step: _Step) -> bool:
        """Judge a step, and tell whether any alert has changed."""
        rules = self.settings.rules(self.key)
        return bool(monitor.watch(step.end, step.interval, lambda: figures(step.window(), rules))[1])


class _Run:
    """The events from a moment on. The same moment gives the same events, whatever the change that is planted."""

    def __init__(self, trials: Trials, start: Moment, change: Change | None = None) -> None:
        self._traffic, self._settings, self._start, self._change = (
            trials.traffic,
            trials.settings,
            start,
            change,
        )
        self._time = start.time
        seeds = [trials.seed, abs(start.time), start.ahead]
        self._drawing, self._planting, self._recalling = np.random.default_rng(seeds).spawn(3)
        self._recent: deque[tuple[Millis, Summary]] = deque()

    def steps(self, until: Millis, share: float, longest: float = math.inf) -> Iterator[_Step]:
        """To be quick, a step takes several intervals once they are a small share of the time since the start."""
        every, start, recent = self._settings.evaluate_every, self._start, self._recent
        while (begin := self._time) < until:
            length = min((begin - start.time) * share, longest, until - begin)
            self._time = end = begin + max(int(length // every), 1) * every
            interval = self._traffic.between(begin + start.ahead, end + start.ahead, self._drawing)
            if interval.n:
                recent.append((end, self._change(interval, self._planting) if self._change else interval))
                while recent[0][0] <= end - self._settings.window:
                    recent.popleft()
                yield _Step(end, recent[-1][1], self._window)

    def _window(self) -> Summary:
        """Merge the last window. Unless the run is a launch, that begins with healthy events from before it."""
        start, since = self._start, self._time - self._settings.window
        summaries = [summary for _, summary in self._recent]
        if start.state and since < start.time:
            summaries.append(
                self._traffic.between(since + start.ahead, start.time + start.ahead, self._recalling)
            )
        return merge(summaries)


def _open(monitor: Monitor) -> list[AlertName]:
    return [alert.alert for alert in monitor.firing if alert.alert in _FALLS]


def _is_known(delays: Sequence[float]) -> bool:
    """Tell whether the median of these sorted delays is known well enough, by its 80% interval."""
    middle, reach = len(delays) // 2, round(0.64 * math.sqrt(len(delays)))
    close = _CLOSE if len(delays) > 2 * _FEWEST_TRIALS else 1.0  # Few trials too often lie close by chance.
    return len(delays) >= _FEWEST_TRIALS and delays[middle + reach] <= close * delays[middle - reach]

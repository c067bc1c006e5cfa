"""Chooses the traffic, the falls and the lifts to try for a series, and gathers the answers."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from streamwatch.monitor import Monitor
from streamwatch.monitor.baseline import EARNED_AT
from streamwatch.monitor.gate import least_lift
from streamwatch.monitor.readings import WARM_UP_INTERVALS
from streamwatch.planning.model import Catch, Fall, GatePass, Phase, Question, Refusal, SeriesPlan
from streamwatch.planning.outcomes import Outcomes, Ranking
from streamwatch.planning.pairs import Pairs
from streamwatch.planning.tables import Change, Table
from streamwatch.planning.traffic import WEEK, History, Steady
from streamwatch.planning.trials import Healthy, Moment, Trials
from streamwatch.results import Estimate, Figures
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.stats.figures import figures
from streamwatch.stats.undefined import UndefinedError
from streamwatch.store import Slice
from streamwatch.summary import Summary, merge
from streamwatch.times import DAY, SECOND, Millis
from streamwatch.watched import STATISTICS, Statistic
from streamwatch.wording import brief, span
from streamwatch.wording import count as counted

_TRIALS = 63  # at most, for each time
_PER_BASELINE = 3  # trials in steady traffic, since a settled baseline costs weeks of it
_SETTLED = EARNED_AT + DAY
_LONGEST_HISTORY = 12 * WEEK
_FEWEST, _ROUGH = 30, 1000  # events
_LARGEST, _SMALLEST = 10.0, 0.002  # The falls that are tried unasked, in standard deviations of one event
_LISTED = 6  # of those
_TABLES: dict[Statistic, type[Table]] = {"mean": Pairs, "ate": Outcomes, "qini": Ranking}
_UNTRIED = Catch(median_seconds=None, p90_seconds=None, share=None, alert=None)


class Subject(NamedTuple):
    """A series to plan for."""

    key: SeriesKey
    slices: Sequence[Slice]  # In order. With a rate, their times do not matter.
    stored: Moment | None = None  # Where a running series stands
    age: Millis = 0  # Of its baseline


def plan_all(
    subjects: Iterable[Subject], settings: Settings, question: Question
) -> Iterator[SeriesPlan | Refusal]:
    settings = settings.model_copy(update={"segments": []})  # A planted fall is the same in all of them.
    for subject in subjects:
        try:
            yield _Planner(subject, settings, question).plan()
        except UndefinedError as error:
            yield Refusal(**subject.key._asdict(), reason=str(error))


class _Planner:
    def __init__(self, subject: Subject, settings: Settings, question: Question) -> None:
        self._subject, self._question, self._rules = subject, question, settings.rules(subject.key)
        if subject.stored and (
            retired := Monitor(subject.key, settings, subject.stored.state).presence.retired
        ):
            raise UndefinedError(f"it was {retired}, so no more events are expected")
        slices = [one for one in subject.slices if one.summary.n]
        slices = [one for one in slices if one.start >= slices[-1].end - _LONGEST_HISTORY]
        whole = merge(one.summary for one in slices)
        self._figures = figures(whole, self._rules)
        self._table, self._lift = _measured(whole, self._figures)
        self._std, self._per_day = self._table.std, question.rate or _rate(slices)
        self._least = least_lift(self._figures.main, self._rules)
        has_cycle = slices[-1].end - slices[0].start >= DAY and len(slices) >= WARM_UP_INTERVALS
        traffic = (
            History(slices, type(self._table), settings.evaluate_every, np.random.default_rng(question.seed))
            if has_cycle and not question.rate
            else Steady(self._table, self._per_day)
        )
        self._trials = Trials(subject.key, settings, traffic, question.seed)
        self._notes = list(_cautions(self._figures, traffic.length))

    def plan(self) -> SeriesPlan:
        trials, stored = self._trials, self._subject.stored
        runs = self._settled_runs()
        settled = runs[0]
        onsets: dict[Phase, list[Moment]] = {"early": _onsets(self._early_runs()), "settled": _onsets(runs)}
        if not onsets["settled"]:
            self._notes.append(
                "A decay alert stays open without any planted fall, so no further fall can be timed."
            )
        elif settled.incidents:
            self._notes.append(
                f"Without any planted fall, this traffic had {counted(settled.incidents, 'decay incident')}. "
                "No fall was begun while one was open."
            )
        return SeriesPlan(
            **self._subject.key._asdict(),
            statistic=self._figures.main,
            lift=self._lift,
            std=self._std,
            n=self._figures.n,
            events_per_day=self._per_day,
            interval_seconds=trials.settings.evaluate_every / SECOND,
            history_seconds=_seconds(trials.traffic.length),
            planting=self._table.planting,
            is_running=stored is not None,
            warm_up_seconds=_seconds(settled.warm_up),
            fall_horizon_seconds=trials.fall_horizon / SECOND,
            falls=self._falls(onsets) if any(onsets.values()) else [],
            min_lift=self._least,
            gate_horizon_seconds=trials.gate_horizon / SECOND,
            gate=list(self._gate()),
            notes=self._notes,
        )

    def _settled_runs(self) -> list[Healthy]:
        """Run a history once, as it was. In steady traffic, chance would decide what a single baseline learns."""
        trials, stored = self._trials, self._subject.stored
        wait = max(_SETTLED - self._subject.age, 0)
        if trials.traffic.length is None:
            return self._launched(wait, WEEK, _PER_BASELINE)
        start = stored or Moment(trials.traffic.start)
        rest = 0 if stored else trials.traffic.length - _SETTLED - trials.fall_horizon
        return [trials.healthy(start, trials.spread(start.time + wait, max(rest, WEEK), _TRIALS))]

    def _early_runs(self) -> list[Healthy]:
        """Run through the second days of several launches, or through the next day of a young series."""
        trials, stored = self._trials, self._subject.stored
        if not stored:
            # A first day decides much of what the second can catch, so no two trials share one.
            return self._launched(DAY, DAY, 1)
        is_young = self._subject.age < EARNED_AT
        return [trials.healthy(stored, trials.spread(stored.time, DAY, _TRIALS))] if is_young else []

    def _launched(self, wait: Millis, length: Millis, each: int) -> list[Healthy]:
        """Give each launch so many onsets, in the stretch of this length that follows the wait."""
        trials = self._trials
        return [
            trials.healthy(start, trials.spread(start.time + wait, length, each))
            for start in self._starts(_TRIALS // each)
        ]

    def _starts(self, number: int) -> list[Moment]:
        """Choose where runs begin, each in another part of the traffic."""
        trials, stored = self._trials, self._subject.stored
        aheads = trials.spread(0, trials.traffic.length or 1000 * trials.gate_horizon, number)
        if stored:
            return [stored._replace(ahead=ahead) for ahead in aheads]
        return [Moment(trials.traffic.busy_from(trials.traffic.start + ahead)) for ahead in aheads]

    def _change(self, by: float) -> Change | None:
        return self._table.change(by, self._rules.higher_is_better)

    def _falls(self, onsets: dict[Phase, list[Moment]]) -> list[Fall]:
        """Time the falls that were asked for, or else the whole lift and round sizes down to the first miss."""
        lift = self._lift.value
        if asked := sorted({fall.given(abs(lift)) for fall in self._question.fall}, reverse=True):
            falls = list(self._timed(asked, onsets))
            timed = {fall.size for fall in falls}
            self._notes += [
                f"These scores cannot fall by {brief(size)}." for size in asked if size not in timed
            ]
            return falls
        whole = [lift] * (self._lift.side() > 0)
        sizes = [size for size in _round_sizes(self._std) if not (whole and 0.8 < size / lift < 1.25)]
        falls = list(self._timed(sorted([*sizes, *whole], reverse=True), onsets))
        shown = (
            sum(any(one and one.median_seconds for one in (fall.early, fall.settled)) for fall in falls) + 1
        )
        return [fall for at, fall in enumerate(falls) if shown - _LISTED <= at < shown or fall.size in whole]

    def _timed(self, sizes: Iterable[float], onsets: dict[Phase, list[Moment]]) -> Iterator[Fall]:
        """Time those of these falls, largest first, for which the scores have room."""
        missed: set[Phase] = set()  # What misses a fall misses the smaller ones too.
        for size in sizes:
            if size > 0 and (change := self._change(-size)):
                found = {
                    phase: _UNTRIED if phase in missed else self._trials.catch(moments, change)
                    for phase, moments in onsets.items()
                    if moments
                }
                missed = {phase for phase, one in found.items() if one.median_seconds is None}
                yield Fall(size=size, early=found.get("early"), settled=found.get("settled"))

    def _gate(self) -> Iterator[GatePass]:
        seen, least = self._lift.value, self._least
        if self._question.lift:
            lifts = [one.given(seen) for one in self._question.lift]
        elif self._lift.side(least) > 0:
            lifts = [seen, (seen + least) / 2]
        else:
            lifts = [seen, *(least + size for size in _round_sizes(self._std / 100)[::2][:2])]
        starts = self._starts(_TRIALS)
        for lift in dict.fromkeys(lifts):
            change = None if lift == seen else self._change(lift - seen)
            if change or lift == seen:
                yield GatePass(lift=lift, **dict(self._trials.first_pass(starts, change)))
            elif self._question.lift:
                self._notes.append(f"These scores cannot have a lift of {brief(lift)}.")


def _measured(whole: Summary, found: Figures) -> tuple[Table, Estimate]:
    """Give a series' events as a table, and its main statistic."""
    if found.n < _FEWEST:
        raise UndefinedError(f"a plan needs at least {_FEWEST} events, and there are {found.n}")
    if (name := found.main) not in _TABLES:
        raise UndefinedError("the early warning has no lift and no gate; plan the series of its losses")
    table, lift, phrase = _TABLES[name].of(whole), getattr(found, name), STATISTICS[name].phrase
    if table is None or lift is None:
        raise UndefinedError(
            f"{phrase} is unknown: {found.absent.get(name, 'the events are of mixed kinds')}"
        )
    if not table.std or lift.low is None:
        raise UndefinedError(f"the events do not show how much {phrase} varies")
    return table, lift


def _onsets(runs: Iterable[Healthy]) -> list[Moment]:
    return [onset for run in runs for onset in run.onsets]


def _rate(slices: Sequence[Slice]) -> float:
    """Find the events a day. The first and the last interval are left out, since the data may cover them in part."""
    if len(slices) < 3:
        raise UndefinedError("the events cover too short a time to show their rate, so it has to be given")
    return sum(one.summary.n for one in slices[1:-1]) * DAY / (slices[-1].start - slices[0].end)


def _cautions(found: Figures, history: Millis | None) -> Iterator[str]:
    if history and history < _SETTLED + WEEK:
        yield "Under three weeks show only roughly how much this traffic swings, so the times of small falls are rough."
    if found.n < _ROUGH:
        yield f"{found.n} events show little of the scores' tails, so these times are rough."
    if found.wild_value is not None:
        yield f"The wild value {found.wild_value:g} is among the events. If it is no measurement, set `bounds`."
    if found.label_delay_seconds:
        yield f"Labels came {span(found.label_delay_seconds * SECOND)} late on average. Add that to every time."


def _round_sizes(std: float) -> list[float]:
    """List the numbers of the series 5, 2, 1 that are worth trying as falls, the largest first."""
    sizes = []
    for power in count(math.ceil(math.log10(std * _LARGEST)), -1):
        sizes += [float(f"{digit}e{power}") for digit in (5, 2, 1)]
        if sizes[-1] < std * _SMALLEST:
            break
    return [size for size in sizes if _SMALLEST <= size / std <= _LARGEST]


def _seconds(duration: Millis | None) -> float | None:
    return None if duration is None else duration / SECOND

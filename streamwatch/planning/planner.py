"""Chooses the traffic, the falls and the lifts to try for a series, and gathers the answers."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from msgspec import structs

from streamwatch.monitor.baseline import EARNED_AT
from streamwatch.monitor.readings import WARM_UP_INTERVALS
from streamwatch.planning.model import Catch, Fall, GatePass, Phase, Question, Refusal, SeriesPlan
from streamwatch.planning.tables import Change, Outcomes, Pairs, Table
from streamwatch.planning.traffic import WEEK, History, Steady, Traffic
from streamwatch.planning.trials import Healthy, Moment, Trials
from streamwatch.results import Estimate, Figures
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.stats.auuc import average_effect
from streamwatch.stats.figures import figures
from streamwatch.stats.undefined import UndefinedError
from streamwatch.store import Slice
from streamwatch.summary import Summary, merge
from streamwatch.times import DAY, SECOND, Millis
from streamwatch.watched import STATISTICS
from streamwatch.wording import brief, span
from streamwatch.wording import count as counted

_TRIALS, _LAUNCHES = 31, 11  # A launch costs a day or two of healthy traffic, so there are fewer.
_SETTLED = EARNED_AT + DAY
_LONGEST_HISTORY = 12 * WEEK
_FEWEST, _ROUGH = 30, 1000  # events
_LARGEST, _SMALLEST = 2.0, 0.002  # The falls that are tried unasked, in standard deviations of one event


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
        slices = [one for one in subject.slices if one.summary.n]
        slices = [one for one in slices if one.start >= slices[-1].end - _LONGEST_HISTORY]
        whole = merge(one.summary for one in slices)
        self._figures = figures(whole, self._rules)
        self._table, self._lift, self._std = _measured(whole, self._figures)
        length = slices[-1].end - slices[0].start
        self._per_day = question.rate or whole.n * DAY / length
        traffic: Traffic = Steady(self._table, self._per_day)
        if not question.rate and length >= DAY and len(slices) >= WARM_UP_INTERVALS:
            plain = [one._replace(summary=_alone(one.summary, self._table)) for one in slices]
            traffic = History(
                plain, type(self._table), settings.evaluate_every, np.random.default_rng(question.seed)
            )
        self._trials = Trials(subject.key, settings, traffic, question.seed)
        self._notes = list(_cautions(self._figures))

    def plan(self) -> SeriesPlan:
        trials, stored = self._trials, self._subject.stored
        settled = self._settled_run()
        onsets: dict[Phase, list[Moment]] = {"early": self._early_onsets(), "settled": settled.onsets}
        if not settled.onsets:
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
            history_seconds=_seconds(trials.traffic.length),
            planting=self._table.planting,
            is_running=stored is not None,
            warm_up_seconds=_seconds(settled.warm_up),
            fall_horizon_seconds=trials.fall_horizon / SECOND,
            falls=self._falls(onsets) if any(onsets.values()) else [],
            min_lift=self._rules.gate.min_lift,
            gate_horizon_seconds=trials.gate_horizon / SECOND,
            gate=list(self._gate()),
            notes=self._notes,
        )

    def _settled_run(self) -> Healthy:
        trials, stored = self._trials, self._subject.stored
        start = stored or Moment(trials.traffic.start)
        every = trials.settings.evaluate_every
        first = start.time + max(_SETTLED - self._subject.age, 0) // every * every
        rest = 0 if stored else (trials.traffic.length or 0) - _SETTLED - trials.fall_horizon
        return trials.healthy(start, trials.spread(first, max(rest, WEEK), _TRIALS))

    def _early_onsets(self) -> list[Moment]:
        """Choose moments in the next day of a young series, or in the second days of several launches."""
        trials, stored = self._trials, self._subject.stored
        if stored:
            is_young = self._subject.age < EARNED_AT
            return trials.healthy(stored, trials.spread(stored.time, DAY, _TRIALS)).onsets if is_young else []
        ages = trials.spread(0, DAY, _LAUNCHES)
        day = -(-DAY // trials.settings.evaluate_every) * trials.settings.evaluate_every
        return [
            onset
            for start, age in zip(self._starts(_LAUNCHES), ages, strict=True)
            for onset in trials.healthy(start, [start.time + day + age]).onsets
        ]

    def _starts(self, number: int) -> list[Moment]:
        """Choose where runs begin, each in another part of the traffic."""
        trials, stored = self._trials, self._subject.stored
        aheads = trials.spread(0, trials.traffic.length or 1000 * trials.gate_horizon, number)
        if stored:
            return [stored._replace(ahead=ahead) for ahead in aheads]
        return [Moment(trials.traffic.busy_from(trials.traffic.start + ahead)) for ahead in aheads]

    def _change(self, by: float) -> Change | None:
        return self._table.change(by if self._rules.higher_is_better else -by)

    def _falls(self, onsets: dict[Phase, list[Moment]]) -> list[Fall]:
        asked = {fall.given(self._lift.value) for fall in self._question.fall}
        whole_lift = {self._lift.value} if self._lift.side() > 0 else set()
        falls: list[Fall] = []
        missed: dict[Phase, Catch] = {}  # What misses a fall misses the smaller ones too.
        for size in sorted(asked or {*_round_sizes(self._std), *whole_lift}, reverse=True):
            if size <= 0 or (change := self._change(-size)) is None:
                if asked:
                    self._notes.append(f"These scores cannot fall by {brief(size)}.")
                continue
            is_over = len(missed) == sum(map(bool, onsets.values()))
            if is_over and not asked and size not in whole_lift:
                continue
            found = {
                phase: missed.get(phase) or self._trials.catch(moments, change)
                for phase, moments in onsets.items()
                if moments
            }
            missed = {phase: one for phase, one in found.items() if one.median_seconds is None}
            fall = Fall(size=size, early=found.get("early"), settled=found.get("settled"))
            if (
                not asked
                and len(falls) == 1
                and falls[0].size not in whole_lift
                and _is_as_quick(fall, falls[0])
            ):
                falls.clear()
            falls.append(fall)
        return falls

    def _gate(self) -> Iterator[GatePass]:
        seen, least = self._lift.value, self._rules.gate.min_lift
        if self._question.lift:
            lifts = [one.given(seen) for one in self._question.lift]
        elif self._lift.side(least) > 0:
            lifts = [seen, (seen + least) / 2]
        else:
            lifts = [seen, *(least + size for size in _round_sizes(self._std / 20)[::2][:2])]
        starts = self._starts(_TRIALS)
        for lift in dict.fromkeys(lifts):
            change = None if lift == seen else self._change(lift - seen)
            if change or lift == seen:
                yield GatePass(lift=lift, **dict(self._trials.first_pass(starts, change)))
            else:
                self._notes.append(f"These scores cannot have a lift of {brief(lift)}.")


def _measured(whole: Summary, found: Figures) -> tuple[Table, Estimate, float]:
    """Give a series' events as a table, with its main statistic and the standard deviation of one event in that."""
    if found.n < _FEWEST:
        raise UndefinedError(f"a plan needs at least {_FEWEST} events, and there are {found.n}")
    name = found.main
    if name == "disagreement":
        raise UndefinedError("the early warning has no lift and no gate; plan the series of its losses")
    if name == "qini":
        raise UndefinedError("uplift scores cannot be planned for; `replay` shows their alerts on history")
    table, lift, std = Pairs.of(whole) or Outcomes.of(whole), getattr(found, name), found.std
    if table is None or lift is None:
        raise UndefinedError(
            f"{STATISTICS[name].phrase} is unknown: {found.absent.get(name, 'the events are mixed')}"
        )
    if (
        name == "ate"
        and whole.uplift
        and (effect := average_effect(structs.replace(whole.uplift, units=None)))
    ):
        std = math.sqrt((effect.variance or 0.0) * whole.uplift.n)
    if not std or lift.low is None:
        raise UndefinedError(f"the events do not show how much {STATISTICS[name].phrase} varies")
    return table, lift, std


def _alone(summary: Summary, table: Table) -> Summary:
    """Keep the kind of event that is planned for, without the rejections that could only raise other alerts."""
    if isinstance(table, Outcomes):
        return Summary(summary.uplift.n, uplift=summary.uplift) if summary.uplift else Summary()
    own = Pairs.of(summary)
    return own.summary(own.counts, keeps_units=True) if own else Summary()


def _cautions(found: Figures) -> Iterator[str]:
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


def _is_as_quick(fall: Fall, larger: Fall) -> bool:
    pairs = (fall.early, larger.early), (fall.settled, larger.settled)
    return all(one.median_seconds == other.median_seconds for one, other in pairs if one and other)


def _seconds(duration: Millis | None) -> float | None:
    return None if duration is None else duration / SECOND

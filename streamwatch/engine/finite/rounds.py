"""Runs the evaluation rounds of a replay. Experiments are independent, so a long one shares them among processes."""

import heapq
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, closing
from datetime import datetime
from functools import partial
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from sqlalchemy import Connection

from streamwatch.engine.evaluate.evaluator import EvaluationRound
from streamwatch.engine.finite.spool import Spool
from streamwatch.engine.progress import StreamTime
from streamwatch.monitor.warning import with_warnings
from streamwatch.results import Evaluation, Message
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.sources.child import Child
from streamwatch.store import Store, incidents, monitors, summaries
from streamwatch.store.extracts import extract
from streamwatch.store.summaries import OpenInterval
from streamwatch.times import Millis

Decision: TypeAlias = Evaluation | Message
Shown = TypeVar("Shown")

_Place: TypeAlias = tuple[datetime, bool, str, str, str, str]

_WORTH_A_PROCESS = 10_000  # Evaluations, which take several times as long as a process takes to start
_MOST_PROCESSES = 8
# Decisions. A process may get two rounds ahead, so that it does not wait for the others.
_AT_ONCE, _AHEAD = 1000, 20_000


class Rounds(NamedTuple):
    """These are the rounds that close all the intervals in a store and a spool, which they use up."""

    settings: Settings
    watermark: Millis
    spool: Spool

    def run(self, store: Store) -> Iterator[Decision]:
        """Yield the decisions in order of time, an evaluation before the messages that it gave rise to."""
        return with_warnings(self._run(store))

    def _run(self, store: Store) -> Iterator[Decision]:
        with store.transaction() as db:
            intervals = self._open_intervals(db)
        is_done = False
        while not is_done:
            with store.transaction(write=True) as db:
                work = EvaluationRound(
                    db,
                    self.settings,
                    0,
                    [],
                    keeps_history=False,
                    open_intervals=intervals,
                    unstored=self.spool.summaries,
                )
                is_done = work.run(StreamTime(self.watermark))
                messages = incidents.record(db, work.decisions.messages, self.settings)
            yield from sorted([*work.decisions.evaluations, *messages], key=_place)

    def _open_intervals(self, db: Connection) -> dict[int, list[OpenInterval]]:
        stored = {one[:2]: one for one in summaries.open_intervals(db)}
        intervals = []
        for series, start, n in self.spool.census().sort("series", "start").iter_rows():
            both = stored.pop((series, start), None)
            intervals.append(both._replace(n=both.n + n) if both else OpenInterval(series, start, n, 0, None))
        intervals += stored.values()
        return {series: list(own) for series, own in groupby(sorted(intervals), itemgetter(0))}

    def show(self, store: Store, shown: Callable[[Decision], Shown]) -> Iterator[Shown]:
        """Yield what `shown` makes of each decision of `run`. It may be pickled, and called in other processes."""
        with store.transaction() as db:
            keys = {id: entry.key for id, entry in monitors.entries(db).items()}
            # An interval that is in both must not count twice, or a stray would pass for a series that goes on.
            spooled = Counter[int](dict(self.spool.census().group_by("series").len().iter_rows()))
            shares = _shares(keys, summaries.open_counts(db) | spooled)
        if len(shares) < 2:
            yield from map(shown, self.run(store))
            return
        with ExitStack() as stack:
            streams = []
            for number, ids in enumerate(shares):
                build = partial(
                    _Share,
                    self._replace(spool=self.spool.of(ids)),
                    store.name,
                    f"{store.name}.{number}",
                    ids,
                    shown,
                )
                child = stack.enter_context(closing(Child(build)))
                streams.append(chain.from_iterable(iter(partial(child.call, _Share.take), [])))
            yield from map(itemgetter(1), heapq.merge(*streams, key=itemgetter(0)))


def _place(one: Decision) -> _Place:
    return one.time, one.type == "retrain", one.experiment, one.metric, one.version, one.challenger


def _shares(keys: Mapping[int, SeriesKey], intervals: Counter[int]) -> list[list[int]]:
    """Deal out the series by experiment, so that each process has about as many intervals to evaluate."""
    # A burst of stray names is told by how many series have a single interval, so those have to stay together.
    lone = {key.experiment for id, key in keys.items() if intervals[id] <= 1}
    groups = defaultdict(list)
    for id, key in keys.items():
        groups[None if key.experiment in lone else key.experiment].append(id)
    count = min(os.cpu_count() or 1, _MOST_PROCESSES, len(groups), intervals.total() // _WORTH_A_PROCESS)
    shares: list[tuple[int, list[int]]] = [(0, []) for _ in range(max(count, 1))]
    for size, ids in sorted(
        ((sum(intervals[id] for id in ids), ids) for ids in groups.values()), reverse=True
    ):
        load, dealt = shares[0]
        heapq.heapreplace(shares, (load + size, dealt + ids))
    return [ids for _, ids in shares]


class _Share(Generic[Shown]):
    """A share is the work of one process, on a store of its own."""

    def __init__(
        self, rounds: Rounds, whole: str, own: str, ids: Collection[int], shown: Callable[[Decision], Shown]
    ) -> None:
        self._store = Store(own, create=True)
        with (
            closing(Store(whole)) as source,
            source.transaction() as old,
            self._store.transaction(write=True) as new,
        ):
            extract(old, new, ids)
        self._made = ((_place(one), shown(one)) for one in rounds.run(self._store))
        self._ready: list[tuple[_Place, Shown]] = []

    def work_ahead(self) -> bool:
        made = list(islice(self._made, _AT_ONCE))
        self._ready += made
        return bool(made) and len(self._ready) < _AHEAD

    def take(self) -> list[tuple[_Place, Shown]]:
        """Hand over the next decisions, or none at the end."""
        if not self._ready:
            self.work_ahead()
        ready, self._ready = self._ready, []
        return ready

    def close(self) -> None:
        self._store.close()

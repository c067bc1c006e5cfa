"""How far event time has got for the rows that wait for a join, and so which joins can run.

A flow's clock is the wall time up to which the topics have been read, less the delay with which its rows arrive. A
series' join goes by the slowest of the flows that it needs. A flow that has ended, as a backfill does, holds none back.
While all of the stream is old, time runs faster than the wall clock, so a flow also keeps pace with its partitions.

Outcomes of one scope may have several producers. The scope's flow goes by the most punctual. The late rows are also
sorted into tiers of delay, each a flow of its own, and a series waits for the tiers that its own outcomes come from.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import median_high
from typing import Self

import polars as pl
from sqlalchemy import Connection

from streamwatch.engine.progress import Arrival, StreamTime
from streamwatch.events.attribution import scopes_serving
from streamwatch.events.batch import Events
from streamwatch.events.conversions import Conversions
from streamwatch.events.kinds import EXPOSURES, HALVES, LABELS, OUTCOMES, PREDICTIONS, SCOPED, WAITING, Kind
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.store import flows
from streamwatch.store.flows import Flow, FlowBatch, flow_name
from streamwatch.times import DAY, SECOND, Millis

_DELAYS = 3  # The median of so many batches is not moved by one stray row.
_SMOOTHING = 0.2
_GAPS = 3  # A flow has not ended before it has missed so many batches.
_LONGEST_PAUSE = 2 * DAY  # Longer than that of a daily job
_MISSED_ROWS, _MISSED_BATCHES = 20, 1.5  # A silence that lacks both is a stall, and not chance.
_FIRST_WINDOWS = 24  # How long exposures wait for outcomes of which none has ever come
_FLOWS_PER_SERIES = 16  # Records can name any number of scopes, so only the latest are kept.
_PUNCTUAL, _TIER_RATIO = (
    30 * SECOND,
    4,
)  # The longest delay of tier 0, and how much longer that of each next is


def with_tiers(events: Events, arrival: Arrival) -> Events:
    """Give each outcome the `tier` of its delay, as far as the arrival or the order in its partition shows that."""
    if not events.outcomes.height:
        return events
    delay = pl.max_horizontal(arrival.after - pl.col("time"), pl.col("^lag$"), _PUNCTUAL)
    tier = (delay / _PUNCTUAL).log(_TIER_RATIO).ceil().cast(pl.UInt8)
    return replace(events, outcomes=events.outcomes.with_columns(tier=tier))


def batches_of(events: Events, arrival: Arrival, every: Millis) -> Iterator[FlowBatch]:
    """Measure the delay of each flow among these events. That of its most punctual producer counts."""
    time = pl.col("time")
    # Outcomes that one producer sends in batches are as late as the first of them. Those beyond a gap are another's.
    ordered = time.sort()
    unbroken_since = ordered.filter((ordered.diff() > every).fill_null(True)).last()
    groups = [(kind, rows, kind.sides) for kind, rows in events.of(WAITING)]
    groups += [(kind, rows.filter(pl.col("tier") > 0), ("tier",)) for kind, rows in events.of([OUTCOMES])]
    for kind, rows, parts in groups:
        found = rows.group_by(kind.owner, *parts).agg(
            pl.len(),
            time.max(),
            early=time.min() if "tier" in parts else unbroken_since if kind in SCOPED else time.max(),
            lag=pl.col("lag").get(time.arg_max()) if "lag" in rows.columns else pl.lit(0),
        )
        for *owner, count, latest, early, lag in found.iter_rows():
            # In a backlog only the last row tells the delay.
            delay = max(arrival.delay(latest).most, arrival.delay(int(early)).least)
            lag = max(lag, arrival.delay(latest).in_stream)
            yield FlowBatch(flow_name(kind, *owner), count, latest, delay, lag, arrival.by)


def _answer(key: SeriesKey) -> Kind:
    return LABELS if key.is_disagreement else OUTCOMES


def _after(flow: Flow | None, batch: FlowBatch, settings: Settings) -> Flow:
    now = batch.heard_at
    if flow is None or now - flow.heard_at > _LONGEST_PAUSE:
        first = flow.first_heard_at if flow else now
        return Flow(first, now, batch.delay, now, batch.latest, [batch.delay], [batch.lag], batch.rows)
    # A clock that is stuck counts as silent, or its rows would wait for ever.
    if batch.latest == flow.latest:
        return flow
    delays, gap = [*flow.delays, batch.delay][-_DELAYS:], max(now - flow.heard_at, 0)
    is_steady = abs(median_high(delays) - flow.steady_delay) <= settings.window
    return Flow(
        flow.first_heard_at,
        flow.steady_since if is_steady else now,
        flow.steady_delay if is_steady else median_high(delays),
        flow.heard_at + gap,
        batch.latest,
        delays,
        [*flow.lags, batch.lag][-_DELAYS:],
        flow.rows + _SMOOTHING * (batch.rows - flow.rows),
        flow.gap + _SMOOTHING * (gap - flow.gap) if flow.gap else gap,
    )


@dataclass(frozen=True)
class JoinTime:
    """The clocks of joins. A finite input has only `until`."""

    settings: Settings
    until: Millis  # The stream's time, which no join goes beyond
    flows: dict[str, Flow] = field(default_factory=dict)
    pace: Millis = 0  # The event time that every partition has passed, if that is over a window ago
    stream: StreamTime = field(default_factory=lambda: StreamTime(None))
    conversions: dict[int, Conversions] = field(default_factory=dict)  # By series; the join adds to them.

    @classmethod
    def advanced(cls, db: Connection, settings: Settings, stream: StreamTime, event_time: Millis) -> Self:
        """Take in the batches that the workers have saved since the last turn.

        Every partition has had an event of `event_time` or later.
        """
        known = flows.load(db)
        if batches := flows.take(db):
            for batch in batches:
                known[batch.flow] = _after(known.pop(batch.flow, None), batch, settings)
            known = dict(list(known.items())[-_FLOWS_PER_SERIES * settings.limits.series :])
            flows.save(db, known)
        is_old = stream.complete_at is None or event_time < stream.complete_at - settings.window
        pace = min(event_time - settings.grace, stream.watermark or 0) if is_old else 0
        return cls(settings, stream.bounded(settings) or 0, known, pace, stream, flows.load_conversions(db))

    def of_halves(self, key: SeriesKey) -> float:
        """Return the event time that both arms of a series have passed."""
        arms = self._arms(key)
        clocks = [self._clock(flow, self.settings.pair_wait) for flow in arms]
        flowing = [flow for flow, clock in zip(arms, clocks, strict=True) if clock < math.inf]
        return 0 if len(flowing) == 1 and self._has_just_begun(flowing[0]) else min([self.until, *clocks])

    def of_exposures(self, key: SeriesKey) -> float:
        """Return the event time that a series' exposures, and the outcomes that serve them, have passed.

        Predictions under `missing_label` wait for their labels in the same way.
        """
        wait = self.settings.rules(key).attribution
        clocks = [self._clock(flow, wait, may_stall=True) for flow in self._awaited(key)]
        clocks += [self._clock(flow, 0) for flow in self._awaited_tiers(key)]
        if own := self._exposures(key):
            if not clocks and self.awaits_first_outcome(key):
                return 0
            clock = self._clock(own, wait)
            if clock < min(clocks, default=0) == math.inf and self._has_just_begun(own):
                return 0
            clocks.append(clock)
        return min([self.until, *clocks])

    def awaits_first_outcome(self, key: SeriesKey) -> bool:
        """Tell whether a series is so young that its outcomes may merely be late, if it has had none."""
        own, patience = self._exposures(key), _FIRST_WINDOWS * self.settings.window
        return own is not None and (self.stream.complete_at or 0) < own.first_heard_at + patience

    def unawaited(self, key: SeriesKey) -> list[Flow]:
        """List the late outcomes that are coming and could serve a series, but are taken for those of others."""
        awaited = self._awaited_tiers(key)
        late = (flow for scope in scopes_serving(key) for flow in self._flowing_tiers.get(scope, ()))
        return [flow for flow in late if flow not in awaited]

    def outcomes(self, key: SeriesKey) -> list[Flow]:
        """List the flows of the outcomes that can serve a series."""
        return [
            flow for scope in scopes_serving(key) if (flow := self.flows.get(flow_name(_answer(key), scope)))
        ]

    def delay(self, key: SeriesKey) -> Millis:
        """Return the delay of the slowest flow that a series' joins wait for, or 0 if all have ended."""
        exposures = self.flows.get(flow_name(EXPOSURES, key.id))
        own = [
            *self._arms(key),
            exposures,
            *(self._awaited(key) + self._awaited_tiers(key) if exposures else ()),
        ]
        return max(
            [0, *(median_high(flow.delays) for flow in own if flow and self._clock(flow, 0) < math.inf)]
        )

    def _exposures(self, key: SeriesKey) -> Flow | None:
        names = flow_name(EXPOSURES, key.id), flow_name(PREDICTIONS, key.id), flow_name(HALVES, key.id, False)
        return next(filter(None, map(self.flows.get, names if key.is_disagreement else names[:1])), None)

    def _awaited(self, key: SeriesKey) -> list[Flow]:
        """List the flows of the scopes that a series' outcomes come from."""
        scopes = self.conversions.get(key.id, Conversions()).scopes(key)
        return [flow for scope in scopes if (flow := self.flows.get(flow_name(_answer(key), scope)))]

    def _awaited_tiers(self, key: SeriesKey) -> list[Flow]:
        sources = self.conversions.get(key.id, Conversions()).main_sources()
        return [flow for source in sources if (flow := self.flows.get(flow_name(OUTCOMES, *source)))]

    @cached_property
    def _flowing_tiers(self) -> dict[int, list[Flow]]:
        """The tiers of late outcomes that have not ended, by scope."""
        found = defaultdict(list)
        for name, flow in self.flows.items():
            kind, scope, *tier = name.split()
            if kind == OUTCOMES.name and tier and self._clock(flow, 0) < math.inf:
                found[int(scope)].append(flow)
        return found

    def _has_just_begun(self, flow: Flow) -> bool:
        """Tell whether a flow's delay is new, as at its start or in a backfill. Its partners may be yet to come."""
        return (self.stream.complete_at or 0) < flow.steady_since + self.settings.shortest_silence

    def _arms(self, key: SeriesKey) -> list[Flow]:
        return [flow for arm in (False, True) if (flow := self.flows.get(flow_name(HALVES, key.id, arm)))]

    def _clock(self, flow: Flow, wait: Millis, *, may_stall: bool = False) -> float:
        """With `may_stall`, the clock stands still during a silence that is too long for chance."""
        settings, delay = self.settings, median_high(flow.delays)
        silence = max((self.stream.complete_at or 0) - flow.heard_at, 0)
        # A producer that has kept its delay for long is expected back. A burst has kept none.
        credit = min(flow.heard_at - flow.steady_since, max(delay, wait, settings.window))
        least = settings.grace if self.stream.is_silent else settings.shortest_silence
        if silence > max(least, _GAPS * flow.gap, credit):
            return math.inf
        has_stalled = may_stall and silence > flow.gap * max(_MISSED_BATCHES, _MISSED_ROWS / flow.rows)
        by_wall = flow.heard_at - delay + (0 if has_stalled else silence) - settings.grace
        if self._has_just_begun(flow):  # In a backfill, a partition that is seconds behind lacks hours of it.
            by_wall = min(by_wall, self.stream.watermark or 0)
        return max(by_wall, self.pace - median_high(flow.lags))

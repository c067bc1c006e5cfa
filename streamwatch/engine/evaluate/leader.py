"""The work that one replica at a time does for all: joins, evaluations, alerts and upkeep.

Nothing is carried from one transaction to the next but what is in the store, so any replica can take any turn.
"""

import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from streamwatch.engine.evaluate import upkeep
from streamwatch.engine.evaluate.evaluator import EvaluationRound
from streamwatch.engine.evaluate.joiner import run_joins, unused_outcomes
from streamwatch.engine.evaluate.journal import commit_decisions, mute_entry
from streamwatch.engine.evaluate.release import release
from streamwatch.engine.evaluate.watch import Decisions
from streamwatch.engine.progress import StreamTime
from streamwatch.monitor import stream as health
from streamwatch.monitor.incidents import OpenAlerts
from streamwatch.settings.root import Settings
from streamwatch.sources.stream import Partition
from streamwatch.store import Store, monitors, partitions, pending, stream_counts, stream_state
from streamwatch.store.partitions import PartitionProgress
from streamwatch.store.stream_state import StreamState
from streamwatch.times import SECOND, Millis
from streamwatch.watched import ALERTS

_TURN_SECONDS = 1.0
_RELEASE_SLACK = 3 * SECOND  # Having read all that was there this long before a message counts as live.
_UPKEEP_EVERY = 5 * SECOND


@dataclass(frozen=True)
class Turn:
    decisions: Decisions
    is_done: bool  # Nothing more is due
    released: int = 0


class Leader:
    def __init__(self, store: Store, started: Millis) -> None:
        self._store = store
        self._started = started
        self._kept_up_at = 0

    def take_turn(self, settings: Settings, expected: Collection[Partition], now: Millis) -> Turn:
        """Work for one transaction of about a second. `expected` is all partitions, whoever reads them."""
        with self._store.lead(wait=False) as db:
            if db is None:
                return Turn(Decisions(), is_done=True)
            # Read before the summaries: all that came before this progress is then in them.
            known = {one.partition: one for one in partitions.load(db)}
            reads = [known.get(name) or PartitionProgress(*name, "", 0) for name in expected]
            reached = {name: _least(reads, name) for name in ("watermark", "complete_at", "live_at")}
            watermark, complete_at, live_at = reached.values()
            is_silent = all(one.is_silent(settings.grace) for one in reads)
            stream = StreamTime(watermark, complete_at, is_silent)
            rejected: Counter[str] = Counter()
            is_joining = run_joins(db, settings, stream, _least(reads, "event_time") or 0, now, rejected)
            damage = "Rows that waited for a join were damaged in the store. Check its disk."
            stream_counts.append(db, [health.StreamCount("gap", pending.take_lost(db), damage)], now)

            before = stream_state.load(db)
            open_alerts = OpenAlerts({alert.alert: alert for alert in before.alerts})
            horizons = health.horizons(settings, now, pending.totals(db)["exposures"] > 0)
            changes = health.judge(
                open_alerts,
                health.Observed(
                    stream_counts.totals(db, horizons),
                    stream_counts.totals(db, health.latest_horizons(settings, now)),
                    self._lagging(reads, before),
                    monitors.broken(db),
                    unused_outcomes(db, (watermark or 0) - health.recent(settings)),
                ),
                settings,
                now,
            )
            alerts = list(open_alerts.open.values())
            problems = [alert.summary for alert in alerts if ALERTS[alert.alert].cause == "data_fault"]
            deadline = time.monotonic() + _TURN_SECONDS
            evaluation = EvaluationRound(
                db, settings, now, problems, deadline=deadline, is_joining=is_joining
            )
            is_done = evaluation.run(stream) and not is_joining
            evaluation.decisions.rejected += rejected
            if is_done and abs(now - self._kept_up_at) >= _UPKEEP_EVERY:
                self._kept_up_at = now
                upkeep.trim(db, settings, now)
                upkeep.forget_idle(db, settings, complete_at or 0, evaluation.decisions)
            mutes = [one for one in before.mutes if one.holds_at(now)]
            expired = [mute_entry("mute_expired", one, now) for one in before.mutes if one not in mutes]
            commit_decisions(
                db, Decisions(messages=list(changes), changes=expired), settings, now, urgent=True
            )
            commit_decisions(db, evaluation.decisions, settings, now)
            evaluation.decisions.messages += changes

            after = before.model_copy(
                update={"alerts": alerts, "mutes": mutes, **(reached if is_done else {})}
            )
            stream_state.save(db, after)
            released = release(
                db, settings, mutes, live_at + _RELEASE_SLACK if is_done and live_at else 0, now
            )
        return Turn(evaluation.decisions, is_done, released)

    def _lagging(self, reads: list[PartitionProgress], before: StreamState) -> dict[Partition, Millis]:
        """A daemon that has just started gets time to catch up, unless it was behind before."""
        was_behind = any(alert.alert == "ConsumerLag" for alert in before.alerts)
        return {one.partition: max(one.complete_at or 0, 0 if was_behind else self._started) for one in reads}


def _least(reads: list[PartitionProgress], name: str) -> Millis | None:
    values: list[Millis] = [getattr(one, name) for one in reads]
    return None if None in values else min(values, default=None)

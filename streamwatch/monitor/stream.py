"""The health of the stream as a whole, in wall time: lag, unreadable or unused records, limits, gaps, broken series."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from streamwatch.events.reasons import HINTS, UNUSED_OUTCOME
from streamwatch.monitor.health import HANDFUL
from streamwatch.monitor.incidents import Notice, OpenAlerts
from streamwatch.results import Alert
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.times import MINUTE, SECOND, Millis, format_duration, rfc3339
from streamwatch.watched import AlertName

CountKind: TypeAlias = Literal["records", "nameless", "limit", "gap"]

_STREAM = SeriesKey("", "")
_RECENT, _LATEST = 15 * MINUTE, 2 * MINUTE
_SUDDEN = 4  # Times the limit, for the latest records alone, so that one short burst raises no alert


class StreamCount(NamedTuple):
    kind: CountKind
    amount: int
    detail: str = ""


class Observed(NamedTuple):
    counts: Sequence[StreamCount]  # Since `horizons`
    latest_counts: Sequence[StreamCount]  # Since `latest_horizons`
    # When each partition was last read to its end. Partition -1 stands for a topic that Kafka has not yet described.
    complete_at: Mapping[tuple[str, int], Millis]
    broken: Sequence[SeriesKey]
    unused_outcomes: int = 0  # Of those that are no longer `recent`


def recent(settings: Settings) -> Millis:
    """Return the time for which something counts as having just happened."""
    return min(settings.window, _RECENT)


def latest_horizons(settings: Settings, now: Millis) -> dict[CountKind, Millis]:
    """Unreadable records are also counted over a short time, or a backlog before them would hide them."""
    return dict.fromkeys(("records", "nameless"), now - min(settings.window // 4, _LATEST))


def horizons(settings: Settings, now: Millis, awaits_outcomes: bool = True) -> dict[CountKind, Millis]:
    """Return the time from which each kind of count is summed. A gap counts while a window can lack its events."""
    since = now - recent(settings)
    reach = settings.window + awaits_outcomes * settings.longest_attribution
    return {"records": since, "nameless": since, "limit": since, "gap": now - reach}


def judge(alerts: OpenAlerts, observed: Observed, settings: Settings, now: Millis) -> list[Alert]:
    """Fire and resolve the stream's alerts, and return those that have changed."""
    found = {
        name: Notice(summary, text) for name, summary, text in _troubles(alerts.open, observed, settings, now)
    }
    over = [alert for name, alert in alerts.open.items() if name not in found]
    ended = [alerts.resolve(one.alert, now, Notice(f"Over: {one.summary}", one.description)) for one in over]
    return ended + [
        alerts.fire(_STREAM, name, now, None, notice)
        for name, notice in found.items()
        if name not in alerts.open
    ]


def _named(partitions: Iterable[tuple[str, int]]) -> str:
    return ", ".join(
        topic if number < 0 else f"{topic}[{number}]" for topic, number in sorted(partitions)[:10]
    )


def _troubles(
    firing: Mapping[AlertName, Alert], observed: Observed, settings: Settings, now: Millis
) -> Iterator[tuple[AlertName, str, str]]:
    def eased(name: AlertName) -> float:
        """An alert ends only well inside its limit, so that it does not flap at the edge."""
        return 0.5 if name in firing else 1

    def of(kind: CountKind, counts: Sequence[StreamCount] = observed.counts) -> list[StreamCount]:
        return [one for one in counts if one.kind == kind]

    behind = {
        name: at
        for name, at in observed.complete_at.items()
        if now - at > settings.limits.lag * eased("ConsumerLag")
    }
    if behind:
        since = min(behind.values()) // SECOND * SECOND
        yield (
            "ConsumerLag",
            f"The topics have not been read to their end for over {format_duration(settings.limits.lag)}.",
            f"Behind since {rfc3339(since)}: {_named(behind)}. Kafka is unreachable, a backlog is being read, "
            "the replicas are too few, or a daemon with another store is in the same consumer group.",
        )
    for counts, excess in ((observed.latest_counts, _SUDDEN), (observed.counts, 1)):
        records, faulty = (sum(one.amount for one in of(kind, counts)) for kind in ("records", "nameless"))
        share = excess * settings.defaults.health.max_reject_share
        if faulty > max(share * records, HANDFUL) * eased("HighRejectRate"):
            yield (
                "HighRejectRate",
                f"{faulty:,} of the last {records:,} records are unreadable or name no experiment.",
                "They may belong to any series, so no gate decides. `streamwatch dead-letters` shows them.",
            )
            break
    if broken := observed.broken:
        yield (
            "BrokenSeries",
            "A series cannot be read or evaluated, and is set aside.",
            f"Not watched: {', '.join(map(str, broken[:10]))} ({len(broken):,} in all). Its page says why, and "
            "`streamwatch baseline EXPERIMENT --reset` starts it afresh.",
        )
    if observed.unused_outcomes >= HANDFUL * eased("UnusedOutcomes"):
        yield (
            "UnusedOutcomes",
            f"{observed.unused_outcomes:,} outcomes have met no exposure, and are used for nothing.",
            HINTS[UNUSED_OUTCOME],
        )
    if limits := of("limit"):
        lost = ", ".join(f"{one.detail} ({one.amount:,} dropped)" for one in limits)
        yield "LimitReached", f"A limit was reached: {lost}.", "Raise the limit, or stop what fills it."
    if gaps := of("gap"):
        yield (
            "DataGap",
            "Records were lost before they could be counted.",
            " ".join(g.detail for g in gaps[:10]),
        )

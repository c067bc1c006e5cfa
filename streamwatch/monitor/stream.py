"""The health of the stream as a whole, in wall time: lag, unreadable or unused records, limits, gaps, broken series."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from streamwatch.events.reasons import HINTS, UNUSED_OUTCOME
from streamwatch.monitor.health import HANDFUL
from streamwatch.results import Alert, AlertName
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.times import MINUTE, SECOND, Millis, format_duration, rfc3339, to_datetime

CountKind: TypeAlias = Literal["records", "nameless", "limit", "gap"]

DATA_FAULTS: tuple[AlertName, ...] = ("HighRejectRate", "DataGap")  # They may concern any series' events.

_RECENT, _LATEST = 15 * MINUTE, 2 * MINUTE
_SUDDEN = 4  # Times the limit, for the latest records alone, so that one short burst raises no alert


class StreamCount(NamedTuple):
    kind: CountKind
    amount: int
    detail: str = ""


class Observed(NamedTuple):
    signs: Sequence[StreamCount]  # Since `horizons`
    latest_signs: Sequence[StreamCount]  # Since `latest_horizons`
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
    """From when each kind of sign counts. A gap counts for as long as a window can lack its events."""
    since = now - recent(settings)
    reach = settings.window + awaits_outcomes * settings.longest_attribution
    return {"records": since, "nameless": since, "limit": since, "gap": now - reach}


def judge(firing: Sequence[Alert], observed: Observed, settings: Settings, now: Millis) -> list[Alert]:
    """The alerts that start or end."""
    was_firing = {alert.alert: alert for alert in firing}
    found = {
        name: (summary, description)
        for name, summary, description in _troubles(was_firing, observed, settings, now)
    }
    time = to_datetime(now)
    ended = [
        alert.model_copy(update={"state": "resolved", "time": time, "summary": f"Over: {alert.summary}"})
        for name, alert in was_firing.items()
        if name not in found
    ]
    return ended + [
        Alert(
            experiment="",
            metric="",
            version="",
            time=time,
            started=time,
            alert=name,
            state="firing",
            id=hashlib.sha256(f"{name} {now}".encode()).hexdigest()[:32],
            summary=summary,
            description=description,
        )
        for name, (summary, description) in found.items()
        if name not in was_firing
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

    def of(kind: CountKind, signs: Sequence[StreamCount] = observed.signs) -> list[StreamCount]:
        return [sign for sign in signs if sign.kind == kind]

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
    for signs, excess in ((observed.latest_signs, _SUDDEN), (observed.signs, 1)):
        records, faulty = (sum(sign.amount for sign in of(kind, signs)) for kind in ("records", "nameless"))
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
        lost = ", ".join(f"{sign.detail} ({sign.amount:,} dropped)" for sign in limits)
        yield "LimitReached", f"A limit was reached: {lost}.", "Raise the limit, or stop what fills it."
    if gaps := of("gap"):
        yield (
            "DataGap",
            "Records were lost before they could be counted.",
            " ".join(g.detail for g in gaps[:10]),
        )

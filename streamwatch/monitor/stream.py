"""The health of the stream as a whole, in wall time: lag, unreadable records, limits and gaps."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from streamwatch.monitor.health import HANDFUL
from streamwatch.results import Alert, AlertName
from streamwatch.settings.root import Settings
from streamwatch.times import MINUTE, SECOND, Millis, format_duration, rfc3339, to_datetime

SignKind: TypeAlias = Literal["records", "nameless", "limit", "gap"]

_RECENT = 15 * MINUTE


class Sign(NamedTuple):
    kind: SignKind
    amount: int
    detail: str = ""


def horizons(settings: Settings, now: Millis, awaits_outcomes: bool = True) -> dict[SignKind, Millis]:
    """From when each kind of sign counts. A gap counts for as long as a window can lack its events."""
    recent = now - min(settings.window, _RECENT)
    reach = settings.window + awaits_outcomes * settings.longest_attribution
    return {"records": recent, "nameless": recent, "limit": recent, "gap": now - reach}


def judge(
    firing: Sequence[Alert],
    signs: Sequence[Sign],
    complete_at: Mapping[tuple[str, int], Millis],
    trailing: Sequence[tuple[str, int]],
    settings: Settings,
    now: Millis,
) -> list[Alert]:
    """The alerts that start or end. `complete_at` is when each partition was last read to its end.

    Partition -1 stands for all of a topic that Kafka has not yet described. `trailing` partitions hold
    the others back with old events.
    """
    was_firing = {alert.alert: alert for alert in firing}
    found = {
        name: (summary, description)
        for name, summary, description in _troubles(was_firing, signs, complete_at, trailing, settings, now)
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
    firing: Mapping[AlertName, Alert],
    signs: Sequence[Sign],
    complete_at: Mapping[tuple[str, int], Millis],
    trailing: Sequence[tuple[str, int]],
    settings: Settings,
    now: Millis,
) -> Iterator[tuple[AlertName, str, str]]:
    def eased(name: AlertName) -> float:
        """An alert ends only well inside its limit, so that it does not flap at the edge."""
        return 0.5 if name in firing else 1

    def of(kind: SignKind) -> list[Sign]:
        return [sign for sign in signs if sign.kind == kind]

    behind = {
        name: at for name, at in complete_at.items() if now - at > settings.limits.lag * eased("ConsumerLag")
    }
    if behind:
        since = min(behind.values()) // SECOND * SECOND
        yield (
            "ConsumerLag",
            f"The topics have not been read to their end for over {format_duration(settings.limits.lag)}.",
            f"Behind since {rfc3339(since)}: {_named(behind)}. Kafka is unreachable, a backlog is being read, "
            "the replicas are too few, or a daemon with another store is in the same consumer group.",
        )
    elif trailing:
        yield (
            "ConsumerLag",
            f"The events of {_named(trailing)} are far behind those of other partitions.",
            "No interval closes before every partition has passed it. Check their producer's clock, or wait for "
            "its backfill to end.",
        )
    records, faulty = (sum(sign.amount for sign in of(kind)) for kind in ("records", "nameless"))
    allowed = settings.defaults.health.max_reject_share * records
    if faulty > max(allowed, HANDFUL) * eased("HighRejectRate"):
        yield (
            "HighRejectRate",
            f"{faulty:,} of the last {records:,} records are unreadable or name no experiment.",
            "They may belong to any series, so no gate decides. `streamwatch dead-letters` shows them.",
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

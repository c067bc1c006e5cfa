"""The answer to a scrape."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, cast

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamwatch.metrics.daemon import DAEMON_FAMILIES, DaemonState, Deliveries
from streamwatch.metrics.family import Family, Samples
from streamwatch.metrics.per_segment import SEGMENT_FAMILIES
from streamwatch.metrics.per_series import (
    ALERT_FIRING,
    MUTED,
    SERIES_FAMILIES,
    STREAM_ALERTS,
    Series,
    alert_states,
)
from streamwatch.monitor.mutes import mute_of
from streamwatch.monitor.status import Snapshot, Status
from streamwatch.series import SeriesKey
from streamwatch.times import Millis

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_PROCESS = ProcessCollector(registry=None)
_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})


class _Lines(NamedTuple):
    status: Status
    by_family: list[bytes]


class Exporter:
    """Keep one for all scrapes; any thread may call it.

    A series has dozens of samples, and prometheus-client formats each anew at every scrape, which is too
    slow for a thousand series. So their lines are written here, and kept until the series changes.
    """

    def __init__(self) -> None:
        self._kept: dict[SeriesKey, _Lines] = {}

    def exposition(
        self, snapshot: Snapshot, now: Millis, delivery_stats: Sequence[Deliveries] = (), url: str = ""
    ) -> bytes:
        before, kept = self._kept, {}
        for view, status in zip(snapshot.series, snapshot.results(now), strict=True):
            lines = before.get(view.key)
            if lines is None or lines.status is not status:
                lines = _Lines(status, _series_lines(view.key, Series(status, view.standing.evaluated_at)))
            kept[view.key] = lines
        self._kept = kept

        chunks = [generate_latest(_DaemonCollector(DaemonState(snapshot, delivery_stats, url)))]
        for index, family in enumerate(SERIES_FAMILIES):
            chunks.append(
                f"# HELP {family.name} {family.help}\n# TYPE {family.name} {family.type}\n".encode()
            )
            chunks += [lines.by_family[index] for lines in kept.values()]
            if family is ALERT_FIRING:
                chunks.append(_stream_alert_lines(snapshot))
            elif family is MUTED and (mute := mute_of(snapshot.mutes, SeriesKey(""), now)):
                chunks.append(f"{MUTED.name} {mute.until.timestamp()}\n".encode())
        if snapshot.settings.segment_metrics:
            chunks.append("".join(_segment_lines([lines.status for lines in kept.values()])).encode())
        return b"".join(chunks)


def _segment_lines(statuses: Sequence[Status]) -> Iterator[str]:
    for family in SEGMENT_FAMILIES:
        yield f"# HELP {family.name} {family.help}\n# TYPE {family.name} {family.type}\n"
        for status in statuses:
            identity = ",".join(map(_label, status.key.names, status.key))
            yield from _tuple_lines(family, identity, family.read(status))


def _tuple_lines(family: Family[Any], identity: str, samples: Samples) -> Iterator[str]:
    for labels, value in cast("dict[tuple[str, ...], float]", samples).items():
        yield f"{family.name}{{{identity},{','.join(map(_label, family.labels, labels))}}} {value}\n"


def _series_lines(key: SeriesKey, series: Series) -> list[bytes]:
    identity = ",".join(map(_label, key.names, key))
    lines = []
    for family in SERIES_FAMILIES:
        reading = family.read(series)
        if reading is None:
            text = ""
        elif not family.labels:
            text = f"{family.name}{{{identity}}} {reading}\n"
        elif len(family.labels) > 1:
            text = "".join(_tuple_lines(family, identity, reading))
        else:
            [name], text = family.labels, ""
            for label, value in cast("dict[str, float | None]", reading).items():
                if value is not None:
                    text += f"{family.name}{{{identity},{_label(name, label)}}} {value}\n"
        lines.append(text.encode())
    return lines


@lru_cache(maxsize=1024)
def _label(name: str, value: str) -> str:
    return f'{name}="{value.translate(_ESCAPES)}"'


def _stream_alert_lines(snapshot: Snapshot) -> bytes:
    # A daemon that has not yet read its store does not know that none is open.
    known = STREAM_ALERTS if snapshot.series or snapshot.unready is None else ()
    states = alert_states(known, (alert.alert for alert in snapshot.stream_alerts))
    return "".join(
        f'{ALERT_FIRING.name}{{alert="{name}"}} {value}\n' for name, value in states.items()
    ).encode()


class _DaemonCollector(Collector):
    def __init__(self, daemon: DaemonState) -> None:
        self._daemon = daemon

    def collect(self) -> Iterator[Metric]:
        yield from _PROCESS.collect()
        for family in DAEMON_FAMILIES:
            kind = CounterMetricFamily if family.type == "counter" else GaugeMetricFamily
            metric = kind(family.name, family.help, labels=family.labels)
            reading = family.read(self._daemon)
            for key, value in reading.items() if isinstance(reading, Mapping) else [((), reading)]:
                if value is not None:
                    metric.add_metric([key] if isinstance(key, str) else key, value)
            yield metric

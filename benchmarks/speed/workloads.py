"""Simulated backlogs, and the topics and files that hold them."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import polars as pl
from confluent_kafka import Producer

START = 1_767_225_600_000  # 2026-01-01
MINUTE = 60_000
_BLOCK = 250_000


def pairs(n, experiments=50, minutes=30, skew=0.0, start=START):
    """Frames of about 100 bytes a row as JSON. With `skew`, the k-th experiment's traffic is as k ** -skew."""
    random = np.random.default_rng(n)
    weights = np.arange(1.0, experiments + 1) ** -skew
    for first in range(0, n, _BLOCK):
        numbers = np.arange(first, min(n, first + _BLOCK))
        a = random.beta(5, 3, len(numbers))
        yield pl.DataFrame(
            {
                "experiment": random.choice(experiments, len(numbers), p=weights / weights.sum()),
                "id": numbers * 2_654_435_761 % 10**12,
                "timestamp": start + numbers * (minutes * MINUTE) // n,
                "score_a": a.round(6),
                "score_b": (a + random.normal(0.02, 0.05, len(numbers))).round(6),
            }
        ).with_columns(experiment=pl.format("exp-{}", "experiment"), id=pl.format("r{}", "id"))


def with_uplift(frame):
    random = np.random.default_rng(frame["timestamp"][0])
    score, treated = random.random(frame.height), random.random(frame.height) < 0.5
    converts = random.random(frame.height) < 0.05 + 0.1 * score * treated
    return frame.with_columns(uplift_score=score.round(6), treatment=treated * 1, outcome=converts * 1)


def as_json(frame):
    return frame.select(key="experiment", value=pl.struct(pl.all()).struct.json_encode())


def nested(frame):
    """About 1 KB, of which little is wanted."""
    items = [pl.struct(item=pl.col("id") + f"-{n}", rank=n, score="score_a") for n in range(10)]
    record = pl.struct(
        meta=pl.struct("id", "timestamp", host=pl.lit("ranker-5f7c9d-eu-west-1b"), agent=pl.lit("m" * 120)),
        test=pl.struct(name="experiment", bucket=pl.col("timestamp") % 100),
        items=pl.concat_list(items),
        features=pl.concat_list([(pl.col("score_a") * n).round(4) for n in range(1, 33)]),
        scores=pl.struct(old="score_a", new="score_b"),
    )
    return frame.select(key="experiment", value=record.struct.json_encode())


NESTED = {
    "experiment": "test.name",
    "id": "meta.id",
    "timestamp": "meta.timestamp",
    "score_a": "scores.old",
    "score_b": "scores.new",
}


def spread(frame):
    """The id is the record's key, and the experiment is in one of two headers."""
    value = pl.struct(pl.exclude("id", "experiment")).struct.json_encode()
    return frame.select(key="id", value=value, experiment="experiment", trace=pl.format("00-{}-01", "id"))


SPREAD = {"id": "$key", "experiment": "$header.experiment"}


def segmented(frame):
    """Two segment fields of 50 values each."""
    countries, devices = np.random.default_rng(frame["timestamp"][0]).integers(0, 50, (2, frame.height))
    numbered = frame.with_columns(country=countries, device=devices)
    return as_json(
        numbered.with_columns(country=pl.format("c{}", "country"), device=pl.format("d{}", "device"))
    )


def _in_time_order(*frames):
    return pl.concat(as_json(one).with_columns(one["timestamp"]) for one in frames).sort("timestamp")


def split(frame):
    a = frame.select("experiment", "id", "timestamp", arm=pl.lit("a"), score="score_a")
    b = frame.select("experiment", "id", pl.col("timestamp") + 40, arm=pl.lit("b"), score="score_b")
    return _in_time_order(a, b)


def delayed(frame):
    """One exposure in ten has an outcome, 20 s later."""
    frame = with_uplift(frame)
    exposures = frame.select("experiment", "id", "timestamp", "uplift_score", "treatment")
    outcomes = frame.filter(outcome=1).select("experiment", "id", pl.col("timestamp") + 20_000, "outcome")
    return _in_time_order(exposures, outcomes)


def predicted(frame):
    """Both predictions in one record, without their label."""
    probabilities = pl.col("score_a", "score_b").clip(0, 1).name.replace("score", "prediction")
    return frame.select("experiment", "id", "timestamp", probabilities)


def late_labels(frame, delay=10 * MINUTE):
    """The label of every request, which names no experiment."""
    is_positive = (
        pl.Series(np.random.default_rng(frame["timestamp"][0]).random(frame.height)) < frame["score_a"]
    )
    labels = frame.select("id", pl.col("timestamp") + delay, label=is_positive.cast(pl.Int8))
    return labels.select("timestamp", key="id", value=pl.struct(pl.all()).struct.json_encode())


def with_late_labels(n, delay=10 * MINUTE):
    """Yield the records of `n` requests in order of time, so that a third of the predictions wait at once."""
    waiting = pl.DataFrame()
    for frame in pairs(n):
        labels = late_labels(frame, delay)
        records = pl.concat([waiting, labels, _in_time_order(predicted(frame))], how="diagonal").sort(
            "timestamp"
        )
        waiting = records.filter(pl.col("timestamp") > frame["timestamp"].max())
        yield from _records(records.head(records.height - waiting.height))
    yield from _records(waiting)


def _records(frame):
    """Yield each row's key and value, and any other columns as its headers."""
    headers = frame.drop("key", "value", "timestamp", strict=False)
    rows = frame.select(pl.col("key", "value").cast(pl.Binary)).iter_rows()
    if not headers.width:
        return rows
    return ((*row, some) for row, some in zip(rows, headers.iter_rows(named=True), strict=True))


def spoilt(frame):
    """One record in a hundred is cut short, has a null score, or has text for a number."""
    value, turn = pl.col("value"), pl.int_range(pl.len()) % 300
    return as_json(frame).with_columns(
        value=pl.when(turn == 0)
        .then(value.str.head(40))
        .when(turn == 100)
        .then(value.str.replace(r'"score_a":[^,]*', '"score_a":null'))
        .when(turn == 200)
        .then(value.str.replace(r'"score_a":[^,]*', '"score_a":"n/a"'))
        .otherwise(value)
    )


@dataclass(frozen=True)
class Backlog:
    name: str
    events: int
    shape: Callable[[pl.DataFrame], pl.DataFrame] = as_json
    traffic: dict = field(default_factory=dict)  # For `pairs`
    config: dict = field(default_factory=dict)  # What the daemon needs beyond its defaults
    producer: dict = field(default_factory=dict)  # The same for librdkafka's producer

    def scaled(self, size):
        """Shorten the event time too, so that each evaluation has as many events."""
        minutes = max(1, round(self.traffic.get("minutes", 30) * size))
        return replace(self, events=round(self.events * size), traffic=self.traffic | {"minutes": minutes})

    def frames(self) -> Iterator[pl.DataFrame]:
        return pairs(self.events, **self.traffic)

    def records(self):
        return itertools.chain.from_iterable(_records(self.shape(frame)) for frame in self.frames())


@cache
def _producer(address, **options):
    return Producer({"bootstrap.servers": address, "linger.ms": 20, "enable.idempotence": True} | options)


def produce(address, topic, records: Iterable[tuple], **options):
    producer = _producer(address, **options)
    for count, (key, value, *headers) in enumerate(records, 1):
        if headers:
            producer.produce(topic, value, key, headers=headers[0])
        else:
            producer.produce(topic, value, key)
        if count % 50_000 == 0:
            producer.flush()
    producer.flush()

"""From a backlog in Kafka to /metrics. Each function returns the contestants of one comparison."""

import sys
from functools import partial

from benchmarks.speed import workloads as w
from services.registry import Registry

PLAIN = w.Backlog("plain", 10_000_000)
SMALL = w.Backlog("small", 1_500_000)
VARIED = {
    "1,000 experiments": w.Backlog("many", 10_000_000, traffic={"experiments": 1000}),
    "1 KB nested records": w.Backlog(
        "nested", 4_000_000, w.nested, {"minutes": 12}, config={"mappings": [{"fields": w.NESTED}]}
    ),
    "split arms": w.Backlog("split", 5_000_000, w.split),
    "delayed outcomes": w.Backlog(
        "delayed", 9_000_000, w.delayed, config={"defaults": {"attribution": "1m"}}
    ),
    "two segment fields": w.Backlog(
        "segmented", 10_000_000, w.segmented, config={"segments": ["country", "device"]}
    ),
    "1% bad records": w.Backlog("spoilt", 10_000_000, w.spoilt),
    "a day of skewed traffic": w.Backlog("long", 5_000_000, traffic={"minutes": 1440, "skew": 1.0}),
}


def ours(bench, backlog, **kafka):
    return partial(bench.rate, bench.backlog(backlog), kafka, **backlog.config)


def librdkafka(bench, _):
    topic = bench.backlog(PLAIN)
    return {
        "streamwatch": ours(bench, PLAIN),
        "river loop": partial(bench.peer_rate, "river_loop", topic),
        "river loop, default garbage collector": partial(bench.peer_rate, "river_loop", topic, "untuned"),
        # It reads only the first tenth, to save time.
        "Quix Streams": partial(bench.peer_rate, "quix_welford", topic._replace(records=topic.records // 10)),
        **{f"streamwatch, {name}": ours(bench, backlog) for name, backlog in VARIED.items()},
    }


def predictions(bench, _, requests=3_000_000):
    """A request with a late label is two records, so its rate is half of `records/s`."""
    labelled = bench.topic(f"labelled-{requests}", w.with_late_labels(requests))
    return {
        "plain pairs": ours(bench, w.Backlog("plain", requests)),
        "predictions with late labels": partial(bench.rate, labelled, defaults={"loss": "log_loss"}),
    }


def kafka_python(bench, _):
    return {
        "streamwatch": ours(bench, SMALL, client="kafka-python"),
        "poll loop": partial(bench.peer_rate, "poll_only", bench.backlog(SMALL), python=sys.executable),
    }


def _framed(kind, bench, stack):
    registry, name = stack.enter_context(Registry()), f"{kind}-{SMALL.events // 3}"
    events = [row for frame in w.pairs(SMALL.events // 3) for row in frame.iter_rows(named=True)]
    framed = zip(events, registry.records(kind, name, events), strict=True)
    next(registry.records(kind, name, events[:1]))  # Registers the schema, should the topic be there already
    topic = bench.topic(name, ((event["experiment"], value) for event, (value, _) in framed))
    return {
        "streamwatch": partial(bench.rate, topic, {"registry": {"url": registry.url}}),
        "deserialize loop": partial(
            bench.peer_rate, "deserialize_only", topic, kind, registry.url, python=sys.executable
        ),
    }


avro, protobuf = partial(_framed, "avro"), partial(_framed, "protobuf")

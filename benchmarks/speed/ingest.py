"""From a backlog in Kafka to /metrics. Each function returns the contestants of one comparison."""

import sys
from functools import partial

from benchmarks.speed import workloads as w
from services.postgres import Postgres
from services.registry import Registry

PLAIN = w.Backlog("plain", 10_000_000)
FRAMED = w.Backlog("framed", 1_000_000)
PRODUCERS = {
    "one record a batch": w.Backlog("single", 1_000_000, producer={"batch.num.messages": 1}),
    "zstd": w.Backlog("zstd", 4_000_000, producer={"compression.type": "zstd"}),
    "lz4": w.Backlog("lz4", 4_000_000, producer={"compression.type": "lz4"}),
    "keys and headers": w.Backlog("spread", 4_000_000, w.spread, config={"mappings": [{"fields": w.SPREAD}]}),
}
HEAVY = {
    "1,000 experiments": w.Backlog("many", 10_000_000, traffic={"experiments": 1000}),
    "1 KB nested records": w.Backlog(
        "nested", 4_000_000, w.nested, {"minutes": 12}, config={"mappings": [{"fields": w.NESTED}]}
    ),
}
VARIED = {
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


def ours(bench, backlog, kafka=None):
    return partial(bench.rate, bench.backlog(backlog.scaled(bench.size)), kafka, **backlog.config)


def _with_older(bench, rows):
    """Each row is followed by what it is compared with, whose name has "against" in it."""
    contestants = {}
    for name, run in rows.items():
        contestants[name] = run
        if bench.older:
            contestants[f"{name}, against the older checkout"] = partial(run, checkout=bench.older)
    return contestants


def river(bench, _):
    return {
        "plain": ours(bench, PLAIN),
        "plain, against the river loop": partial(
            bench.peer_rate, "river_loop", bench.backlog(PLAIN.scaled(bench.size))
        ),
    }


def kafka(bench, stack):
    """Each kind of producer and record, against the checkout given by `--against`."""
    return {
        **_with_older(bench, {"plain": ours(bench, PLAIN)}),
        **_with_older(bench, {name: ours(bench, backlog) for name, backlog in (PRODUCERS | HEAVY).items()}),
        **_with_older(
            bench, {kind: _framed(kind, bench, stack)["streamwatch"] for kind in ("avro", "protobuf")}
        ),
    }


def replicas(bench, stack):
    """The plain backlog on PostgreSQL, which shares the machine. The database's processor time is left out."""
    postgres = stack.enter_context(Postgres())

    def run(count):
        # A short session, since the first replica learns of the second only at its next heartbeat.
        return ours(bench, PLAIN, {"session_timeout": "3s"})(replicas=count, store=postgres.database())

    return {"PostgreSQL, one replica": partial(run, 1), "PostgreSQL, two replicas": partial(run, 2)}


def peers(bench, _):
    topic = bench.backlog(PLAIN.scaled(bench.size))
    return {
        "streamwatch": ours(bench, PLAIN),
        "river loop": partial(bench.peer_rate, "river_loop", topic),
        "river loop, default garbage collector": partial(bench.peer_rate, "river_loop", topic, "untuned"),
        # It reads only the first tenth, to save time.
        "Quix Streams": partial(bench.peer_rate, "quix_welford", topic._replace(records=topic.records // 10)),
    }


def shapes(bench, _):
    return {name: ours(bench, backlog) for name, backlog in ({"plain": PLAIN} | VARIED).items()}


def segments(bench, _):
    return {
        "plain pairs": ours(bench, PLAIN),
        "two segment fields": ours(bench, VARIED["two segment fields"]),
    }


def predictions(bench, _, requests=3_000_000):
    """A request with a late label is two records, so its rate is half of `records/s`."""
    labelled = bench.topic(f"labelled-{requests}", w.with_late_labels(requests))
    return {
        "plain pairs": partial(bench.rate, bench.backlog(w.Backlog("unlabelled", requests))),
        "predictions with late labels": partial(bench.rate, labelled, defaults={"loss": "log_loss"}),
    }


def _framed(kind, bench, stack):
    backlog = FRAMED.scaled(bench.size)
    registry, name = stack.enter_context(Registry()), f"{kind}-{backlog.events}"
    # This registers the schema, should the topic be there already.
    next(registry.records(kind, name, next(backlog.frames()).head(1).iter_rows(named=True)))
    records = (
        (experiment, value)
        for frame in backlog.frames()
        for experiment, (value, _) in zip(
            frame["experiment"], registry.records(kind, name, frame.iter_rows(named=True)), strict=True
        )
    )
    topic = bench.topic(name, records)
    return {
        "streamwatch": partial(bench.rate, topic, {"registry": {"url": registry.url}}),
        "deserialize loop": partial(
            bench.peer_rate, "deserialize_only", topic, kind, registry.url, python=sys.executable
        ),
    }


avro, protobuf = partial(_framed, "avro"), partial(_framed, "protobuf")

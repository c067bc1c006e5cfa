"""The shipped example of a shadow deployment, through Kafka and a crash."""

import random
import signal

import polars as pl
import yaml

from config.generate import ROOT
from services.daemon import Daemon
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.stats.figures import figures
from streamwatch.summary import merge
from tests.events.test_predictions import assert_losses, requests
from tests.records import encoded

EXAMPLE = (ROOT / "config/shadow.yaml").read_text()


def test_the_example_gives_the_losses_of_every_request_once(kafka, tmp_path):
    assert len(EXAMPLE.splitlines()) <= 15
    config, rows = yaml.safe_load(EXAMPLE), requests(2000)
    columns = [
        {"probability": "prediction_a"},
        {"probability": "prediction_b"},
        {
            "is_fraud": pl.col("label") == 1,
            "timestamp": pl.col("timestamp") + pl.duration(hours=3).dt.total_milliseconds(),
        },
    ]
    sent = {}
    for mapping, own in zip(config["mappings"], columns, strict=True):
        mapping["match"] = kafka.topic(2)
        records = encoded(rows.select(**{"request_id": "id", "timestamp": "timestamp"} | own).to_dicts())
        sent[mapping["match"]] = [
            (n % 2, one) for n, one in enumerate(random.Random(0).sample(records * 2, 4000))
        ]
    config |= {"source": kafka.source(*sent), "grace": "1s", "limits": {"lag": "2s"}}

    def stored(loss):
        key = SeriesKey("fraud", loss)
        with daemon.store() as store:
            whole = merge(one.summary for one in store.slices(key, 0, 2**62))
        return figures(whole, Settings(**config).rules(key))

    for topic, records in sent.items():
        kafka.send(topic, records[:1500])
    with Daemon(tmp_path, **config) as daemon:
        daemon.wait_until_saved(4500)
        assert "fraud/log_loss" in daemon.cli("check").stdout
        daemon.signal(signal.SIGKILL)
        daemon.process.wait()
        for topic, records in sent.items():
            kafka.send(topic, records[1500:])
        daemon.launch()
        daemon.wait_for(lambda: all(stored(loss).n >= 2000 for loss in config["defaults"]["loss"]))
        for loss in config["defaults"]["loss"]:
            assert_losses(stored(loss), rows, loss)

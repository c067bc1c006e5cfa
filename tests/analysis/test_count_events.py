"""Clicks and impressions, through the engine: the Beta-Binomial UE describes, and unshrunk rates decide."""

import json
import subprocess

import numpy as np
import polars as pl
import pytest

from services.daemon import PROGRAM, Daemon
from streamwatch import stats
from streamwatch.times import MINUTE, wall_clock

INTERVALS, UNITS = 48, 500  # The change comes half-way.


def counts(name, impressions, lifts, start=0):
    """Simulated. `impressions` and `lifts` are those before the change and after it."""
    rng, n = np.random.default_rng(len(name)), INTERVALS * UNITS
    shown, lift = (np.repeat(each, n // 2) for each in (impressions, lifts))
    rate = rng.beta(2, 30, n)
    return pl.DataFrame(
        {
            "experiment": name,
            "timestamp": start + np.arange(n) * 5 * MINUTE // UNITS,
            "clicks_a": rng.binomial(shown, rate),
            "impressions_a": shown,
            "clicks_b": rng.binomial(shown, rate + lift),
            "impressions_b": shown,
        }
    )


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    start, path = 1_767_225_600_000, tmp_path_factory.mktemp("counts") / "events.parquet"
    frames = [
        counts("same", (50, 200), (0, 0), start),
        counts("thinning", (200, 10), (0.02, 0.02), start),
        counts("decays", (50, 50), (0.05, 0), start),
    ]
    pl.concat(frames).write_parquet(path)
    output = subprocess.run([*PROGRAM, "replay", path, "--format", "json"], capture_output=True, check=True)
    lines = [json.loads(line) for line in output.stdout.splitlines()]
    return lambda name, kind: [line for line in lines if (line["experiment"], line["type"]) == (name, kind)]


def test_more_impressions_narrow_the_ue_and_raise_no_alert(replayed):
    evaluations = replayed("same", "evaluation")
    assert {each["method"] for each in evaluations} == {"beta-binomial"}
    assert evaluations[-1]["ue"]["value"] < 0.8 * evaluations[20]["ue"]["value"]
    assert replayed("same", "alert") == []
    assert {each["gate"]["verdict"] for each in evaluations} == {"inconclusive"}


def test_the_mean_and_the_gate_are_of_the_rates_that_the_prior_has_not_shrunk(replayed):
    last = replayed("thinning", "evaluation")[-1]
    assert last["mean"]["low"] < 0.02 < last["mean"]["high"]
    assert (last["ue"]["value"] + last["floor"]["value"]) / 2 < 0.01
    assert (last["gate"]["verdict"], replayed("thinning", "alert")) == ("pass", [])


def test_a_lift_that_vanishes_raises_an_alert_and_fails_the_gate(replayed):
    [alert], evaluations = replayed("decays", "alert"), replayed("decays", "evaluation")
    assert (alert["alert"], alert["time"]) == ("MeanDecay", evaluations[INTERVALS // 2]["time"])
    assert [evaluations[at]["gate"]["verdict"] for at in (INTERVALS // 2 - 1, -1)] == ["pass", "fail"]


def test_the_daemon_exports_the_beta_binomial_ue(kafka, tmp_path):
    rows = counts("live", (50, 50), (0.02, 0.02)).head(UNITS).with_columns(timestamp=wall_clock())
    kafka.send(topic := kafka.topic(), rows.write_ndjson().encode().splitlines())
    with Daemon(tmp_path, source=kafka.source(topic), evaluate_every="1s", window="5m", grace="1s") as daemon:
        exported = daemon.wait_for(lambda: daemon.metric("streamwatch_upper_envelope"))
        assert exported == pytest.approx(stats.beta_binomial(rows).ue)
        assert daemon.metric("streamwatch_upper_envelope_low") is None
        unshrunk = ((rows["clicks_b"] - rows["clicks_a"]) / 50).mean()
        assert daemon.metric("streamwatch_mean_lift") == pytest.approx(unshrunk)

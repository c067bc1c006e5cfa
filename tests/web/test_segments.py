"""A small segment that decays, through the daemon."""

import httpx
import numpy as np
import polars as pl
import pytest

from tests.web.fleet import EVERY, START, advance, serving

RARE = "<b>tv</b>"


class Devices:
    def events(self, since, until):
        random, n = np.random.default_rng(since), 2000
        device = random.choice(["phone", "laptop", RARE], n, p=[0.6, 0.35, 0.05])
        has_fallen = (device == RARE) & (since >= START + 20 * EVERY)
        a, times = random.random(n), np.linspace(since, until - 1, n).astype(np.int64)
        b = a + random.normal(np.where(has_fallen, -0.03, 0.02), 0.05)
        return pl.DataFrame(
            {"experiment": "feed", "timestamp": times, "device": device, "score_a": a, "score_b": b}
        )


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("segments"), Devices(), segment_metrics=True) as service:
        advance(service, 32)
        yield service


def test_the_api_and_prometheus_name_the_segment(daemon):
    with httpx.Client(base_url=daemon.url, timeout=60, trust_env=False) as http:
        [result], metrics = http.get("/api/v1/results").json()["results"], http.get("/metrics").text
    assert (result["alerts"], result["gate"]["cause"]) == (["SegmentDecay"], "alert_open")
    states = [(one["value"], one["state"]) for one in result["segments"][0]["segments"]]
    assert states == [(RARE, "decayed"), ("phone", "watched"), ("laptop", "watched")]
    [line] = (
        line
        for line in metrics.splitlines()
        if line.startswith("streamwatch_segment_decayed") and RARE in line
    )
    assert line.endswith(f'field="device",value="{RARE}"}} 1')


def test_segment_metrics_are_opt_in(http):
    assert "streamwatch_segment_" not in http.get("/metrics").text


def test_the_page_shows_it_as_text(daemon):
    page = httpx.get(f"{daemon.url}/series?experiment=feed", timeout=60, trust_env=False).text
    table = page.partition("Watched segments")[2]
    assert "device = &lt;b&gt;tv&lt;/b&gt;" in table
    assert "▼ Decayed" in table
    assert RARE not in page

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


class Coupons:
    def events(self, since, until):
        random, n = np.random.default_rng(since), 2000
        device, treated = random.choice(["phone", "tv"], n, p=[0.9, 0.1]), random.random(n) < 0.5
        effect = np.where((device == "tv") & (since >= START + 20 * EVERY), -0.5, 0.5)
        times, outcome = np.linspace(since, until - 1, n).astype(np.int64), random.normal(treated * effect)
        return pl.DataFrame(
            {
                "experiment": "coupon",
                "timestamp": times,
                "device": device,
                "treatment": treated,
                "outcome": outcome,
            }
        )


def test_a_plain_test_shows_the_effect_of_each_segment(tmp_path):
    with serving(tmp_path, Coupons()) as service:
        advance(service, 32)
        with httpx.Client(base_url=service.url, timeout=60, trust_env=False) as http:
            [result], page = (
                http.get("/api/v1/results").json()["results"],
                http.get("/series?experiment=coupon").text,
            )
            analysis = http.get("/api/v1/analysis?experiment=coupon&parts=segments").json()
    tv, phone = result["segments"][0]["segments"]
    assert (result["alerts"], tv["value"], tv["state"]) == (["SegmentDecay"], "tv", "decayed")
    assert phone["mean"]["value"] == pytest.approx(0.5, abs=0.05)
    assert "device = tv" in page.partition("Watched segments")[2]
    assert {one["value"]: one["figures"]["n"] for one in analysis["segments"]} == {
        "tv": tv["n"],
        "phone": phone["n"],
    }

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from streamwatch.times import HOUR, MINUTE, rfc3339
from tests.web.fleet import EVERY, HOSTILE, START, STEPS, TWINS, Scripted


def test_results_can_be_filtered(http):
    everything = http.get("/api/v1/results").json()["results"]
    assert {result["experiment"] for result in everything} >= {"worse", *HOSTILE}
    (one,) = http.get("/api/v1/results?experiment=redeployed&version=v2").json()["results"]
    assert (one["state"], one["gate"]["verdict"], one["n"]) == ("healthy", "pass", 3600)


def test_history_is_the_last_evaluations_of_a_range(http):
    asked = {"experiment": "worse", "from": rfc3339(START), "to": rfc3339(START + HOUR), "limit": 3}
    times = [one["time"] for one in http.get("/api/v1/history", params=asked).json()["evaluations"]]
    assert times == [rfc3339(START + minutes * MINUTE) for minutes in (50, 55, 60)]
    swapped = http.get("/api/v1/history", params=asked | {"from": asked["to"], "to": asked["from"]})
    assert (swapped.status_code, "the range is empty" in swapped.text) == (400, True)


def test_incidents_of_all_series_or_of_one(http):
    def alerts(**params):
        return {
            one["firing"]["alert"] for one in http.get("/api/v1/incidents", params=params).json()["incidents"]
        }

    assert alerts() >= {"MeanDecay", "StaleInput", "HighRejectRate"}
    assert alerts(experiment="stopped") == {"StaleInput"}


def test_an_analysis_is_of_the_live_window_and_says_what_was_sampled(http):
    (live,) = http.get("/api/v1/results?experiment=search-ranker").json()["results"]
    found = http.get("/api/v1/analysis?experiment=search-ranker").json()
    assert [found["result"][name] for name in ("n", "ue", "gate")] == [
        live[name] for name in ("n", "ue", "gate")
    ]
    histogram = found["distribution"]
    assert sum(histogram["counts"]) + histogram["below"] + histogram["above"] == live["n"]
    assert found["sampled"] == dict.fromkeys(["worst_pairs", "envelope"], 2048)
    assert found["segment_tails_from"] == 2048


def test_a_past_range_has_the_figures_of_its_events(http):
    since, until = START + 26 * EVERY, START + 29 * EVERY
    sent = pl.concat(
        [Scripted().events(at, at + EVERY) for at in range(START + MINUTE, START + STEPS * EVERY, EVERY)],
        how="diagonal_relaxed",
    ).filter(pl.col("timestamp").is_between(since, until, "left"), experiment="worse")
    d = (sent["score_b"] - sent["score_a"]).to_numpy()
    asked = {"experiment": "worse", "from": rfc3339(since), "to": rfc3339(until)}
    (found,) = http.get("/api/v1/report", params=asked).json()["results"]
    assert found["n"] == len(d)
    assert found["mean"]["value"] == pytest.approx(d.mean())
    assert found["ue"]["value"] == pytest.approx(np.quantile(d, 0.95, method="inverted_cdf"))


def test_parts_and_tuning_are_query_parameters(http):
    asked = {
        "experiment": "worse",
        "parts": ["temporal", "bootstrap"],
        "slice_every": "15m",
        "bootstrap_values": 7,
    }
    found = http.get("/api/v1/analysis", params=asked).json()
    assert len(found["bootstrap"]["ue"]["values"]) == 7
    assert len(found["temporal"]["points"]) == 4
    assert found["envelope"] is None


def test_a_report_covers_every_version_and_comes_in_each_format(http):
    assert [one["version"] for one in http.get("/api/v1/report?experiment=redeployed").json()["results"]] == [
        "v1",
        "v2",
    ]
    for format, kind, start in [
        ("markdown", "text/markdown", "# streamwatch"),
        ("html", "text/html", "<!doctype"),
    ]:
        response = http.get("/api/v1/report", params={"experiment": HOSTILE[2], "format": format})
        assert response.headers["content-type"].startswith(kind)
        assert response.text.strip().startswith(start)
        assert re.fullmatch(r'inline; filename="[\w-]+\.\w+"', response.headers["content-disposition"])


def test_the_report_of_a_stopped_series_is_no_pass(http):
    text = http.get("/api/v1/report?experiment=stopped&format=markdown").text
    assert "StaleInput fired at" in text and "Pass" not in text


@pytest.mark.parametrize(
    ("path", "code", "detail"),
    [
        ("history?experiment=wors", 404, "Similar: worse"),
        ("report?experiment=wors", 404, "Similar: worse"),
        ("analysis?experiment=redeployed", 404, "could be redeployed@v1, redeployed@v2"),
        ("analysis?experiment=delayed", 404, "no interval has been evaluated"),
        ("analysis?experiment=worse&to=2001-01-01", 404, "no events in that range"),
        ("analysis?experiment=worse&to=0001-01-01", 404, "no events in that range"),
        ("analysis?experiment=worse&from=2026-03-02&to=2026-03-01", 400, "the range is empty"),
        ("analysis?experiment=worse&from=yesterday", 400, "from: "),
        ("analysis?experiment=worse&parts=all&parts=curve", 400, "parts: "),
        ("analysis?experiment=worse&bins=0.1&bandwidth=0.1", 400, "not both"),
        ("analysis?experiment=worse&metirc=x", 400, "metirc: "),
        ("history?experiment=worse&limit=0", 400, "limit: "),
        ("history", 400, "experiment: "),
        ("history?experiment=worse&since=2026-03-02", 400, "since: "),
        ("results?experimnt=worse", 400, "experimnt: "),
        ("incidents?experiment=worse&verison=v1", 400, "verison: "),
        ("incidents?version=v1", 400, "experiment"),
        ("dead-letters?reasons=duplicate", 400, "reasons: "),
    ],
)
def test_a_bad_request_names_its_fault(http, path, code, detail):
    response = http.get(f"/api/v1/{path}")
    assert response.status_code == code
    assert detail in response.json()["detail"]


@pytest.mark.parametrize(
    ("experiment", "verdict", "codes"),
    [
        ("translation", "pass", [200, 200, 412]),
        ("worse", "fail", [412, 412, 200]),
        ("typo", "inconclusive", [200, 412, 412]),
    ],
)
def test_the_gate_and_its_flagger_hooks(http, experiment, verdict, codes):
    assert http.get("/api/v1/gate", params={"experiment": experiment}).json()["verdict"] == verdict
    call = {"metadata": {"experiment": experiment}}
    hooks = ("rollout", "confirm-promotion", "rollback")
    assert [http.post(f"/api/v1/gate/flagger/{hook}", json=call).status_code for hook in hooks] == codes


def test_a_misspelt_key_gets_no_verdict_about_another_version(http):
    asked = {"experiment": "translation", "verison": "next"}
    answer = http.get("/api/v1/gate", params=asked).json()
    assert answer["verdict"] == "inconclusive" and "verison" in answer["reason"]
    assert http.post("/api/v1/gate/flagger/confirm-promotion", json={"metadata": asked}).status_code == 412


def test_a_misspelt_key_resets_no_baseline(http):
    response = http.post("/api/v1/baseline/reset?experiment=translation&verison=next")
    assert response.status_code == 400 and "verison" in response.json()["detail"]


def test_the_manual_lists_the_paths_of_the_openapi_document(http):
    manual = (Path(__file__).parents[2] / "docs" / "http.md").read_text()
    listed = set(re.findall(r"^\| `(GET|POST) (/\S+)`", manual, re.MULTILINE))
    paths = http.get("/openapi.json").json()["paths"]
    assert listed == {(method.upper(), path) for path, methods in paths.items() for method in methods}


def test_a_file_is_named_by_what_its_series_share_and_keeps_the_ends_of_long_names(http):
    def disposition(experiment):
        asked = {"experiment": experiment, "parts": "distribution"}
        return http.get("/api/v1/report", params=asked).headers["content-disposition"]

    assert 'filename="streamwatch-redeployed-score-2026' in disposition("redeployed")
    assert "-exp-100-score-2026" in disposition(TWINS[1])
    assert "filename*=UTF-8''streamwatch-%C4%B0stanbul-score-2026" in disposition("İstanbul ")

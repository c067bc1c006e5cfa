"""A replay as a page and in Python, and results in a notebook."""

import base64
import gzip
import json
import re

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

import streamwatch
from streamwatch.errors import InputError
from streamwatch.report import timeline
from streamwatch.report.notebook import MOST_IN_FULL
from streamwatch.times import HOUR, MINUTE, to_millis
from tests.cli.test_commands import cli
from tests.records import TEN
from tests.web.test_browser import overflows

START = TEN - 100 * HOUR
NAME = "</script><img src=x onerror=alert(1)>"


def events(experiment, hours, falls_at=np.inf):
    times = START + np.arange(hours * 600) * 6000
    d = np.random.default_rng(0).normal(0.02, 0.05, len(times)) - 0.2 * (times >= START + falls_at * HOUR)
    return pl.DataFrame({"experiment": experiment, "timestamp": times, "score_a": 0.0, "score_b": d})


EVENTS = pl.concat([events("calm", 6), events(NAME, 6, falls_at=4)])


@pytest.fixture(scope="module")
def backtest():
    return streamwatch.replay(EVENTS)


def test_a_frame_gives_what_the_command_gives(backtest, tmp_path):
    EVENTS.write_parquet(tmp_path / "events.parquet")
    assert cli("replay", "events.parquet", "-o", "all.jsonl", cwd=tmp_path).stdout == ""
    records = [json.loads(line) for line in (tmp_path / "all.jsonl").read_text().splitlines()]
    for kind, own in (("alert", backtest.alerts), ("retrain", backtest.triggers)):
        assert (
            [one.model_dump(mode="json") for one in own]
            == [one for one in records if one["type"] == kind]
            != []
        )
    evaluations = [one for one in records if one["type"] == "evaluation"]
    assert backtest.evaluations.select("mean", "floor_normal_low", "verdict", "alerts").rows() == [
        (
            one["mean"]["value"],
            one["normal"].get("floor", {}).get("low"),
            one["gate"]["verdict"],
            one["alerts"],
        )
        for one in evaluations
    ]
    assert "auuc" not in backtest.evaluations


def test_keywords_tune_a_replay_of_a_pandas_frame():
    frame = events("x", 6, falls_at=4).to_pandas().rename(columns={"score_b": "new"})
    keywords = {"columns": {"score_b": "new"}, "evaluate_every": "10m"}
    found = streamwatch.replay(frame, **keywords, decay={"rule": "threshold", "thresholds": {"ue": 0.05}})
    assert (len(found.evaluations), {one.alert for one in found.alerts if "Decay" in one.alert}) == (
        36,
        {"UEDecay"},
    )
    with pytest.raises(InputError, match="window: expected"):
        streamwatch.replay(frame, **keywords, window="15m")
    with pytest.raises(InputError, match="no timestamps"):
        streamwatch.replay(frame.drop(columns="timestamp"), **keywords)


def test_a_long_series_is_thinned_but_for_where_its_alerts_changed(monkeypatch):
    monkeypatch.setattr(timeline, "MOST_POINTS", 20)
    found = streamwatch.replay(events("x", 6, falls_at=4.1))
    [kept] = found._page.timelines
    times = [to_millis(one.time) for one in kept.points()]
    assert len(times) <= 21 < len(found.evaluations)
    assert {to_millis(one.time) for one in found.alerts} <= set(times)
    assert (times[0], times[-1]) == (START + 5 * MINUTE, START + 6 * HOUR)
    assert max(np.diff(times)) == kept.stride


def test_the_page_shows_ranges_alerts_and_triggers_on_a_phone_without_a_network(page, tmp_path):
    EVENTS.write_parquet(tmp_path / "events.parquet")
    assert cli("replay", "events.parquet", "-o", "events.parquet", cwd=tmp_path).returncode == 2
    assert cli("replay", "events.parquet", "-o", "backtest.html", cwd=tmp_path).returncode == 0
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.set_viewport_size({"width": 375, "height": 800})
    page.goto((tmp_path / "backtest.html").as_uri())
    fallen, calm = page.locator("article").all()
    expect(fallen.locator("h2.title")).to_have_text(NAME)
    expect(fallen).to_contain_text("1 retraining trigger")
    mean = '.plot[data-name="Mean lift"]'
    expect(fallen.locator(f"{mean} .shapelayer path")).to_have_count(2)  # The incident, and the trigger
    page.get_by_role("link", name="calm").click()
    expect(calm.locator(f"{mean} .scatterlayer .trace").first).to_be_attached()
    expect(calm.locator(f"{mean} .shapelayer path")).to_have_count(0)
    assert "Normal range" in calm.locator(mean).evaluate("plot => plot.data.map(trace => trace.name)")
    assert not overflows(page)
    assert len(requested) == 1


def test_results_show_themselves_in_a_notebook_and_leave_it_alone(backtest, page, tmp_path):
    outputs = [backtest._repr_html_(), streamwatch.analyze(events("x", 1))._repr_html_()]
    (tmp_path / "notebook.html").write_text("<!doctype html><h1>Notebook</h1>" + "".join(outputs))
    page.goto((tmp_path / "notebook.html").as_uri())
    replayed, report = page.frame_locator("iframe").nth(0), page.frame_locator("iframe").nth(1)
    replayed.get_by_role("link", name="calm").click()
    expect(replayed.locator("#series-2 .scatterlayer .trace").first).to_be_attached()
    expect(replayed.locator("#series-2 h2.title")).to_be_in_viewport()
    expect(report.locator(".verdict")).to_contain_text("Pass")
    report.locator(".plot").first.scroll_into_view_if_needed()
    expect(report.locator(".plot .main-svg").first).to_be_attached()
    assert page.evaluate("[document.styleSheets.length, typeof Plotly]") == [0, "undefined"]
    assert max(map(len, outputs)) < 2.5e6


def test_a_notebook_gets_only_the_first_series_in_full():

    found = streamwatch.replay(pl.concat(events(f"x{at}", 1) for at in range(20)), evaluate_every="30m")
    shown = gzip.decompress(base64.b64decode(re.search(r"H4sI[\w+/=]+", found._repr_html_())[0])).decode()
    assert (shown.count("<article"), found.to_html().count("<article")) == (MOST_IN_FULL, 20)
    assert "Of 20 series" in shown

"""Reports of what the daemon has stored, on every path that serves one. All traffic is simulated."""

import html
import json
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from streamwatch import cli
from streamwatch.analysis import Options
from streamwatch.analysis.stored import read_window
from streamwatch.engine.evaluate import operations
from streamwatch.times import HOUR, MINUTE, rfc3339, to_datetime, to_millis
from streamwatch.web.app import create_app
from tests.engine.producers import Producer, flow
from tests.engine.test_broken import DAMAGE, X
from tests.records import TEN, pair, traffic

GREEN = ("✓ pass", "roll b out", '"verdict":"pass"')
on_sqlite = pytest.mark.parametrize("store_address", ["sqlite"], indirect=True)


def fed(one, lifts):
    one.step(traffic(lifts, each=50), at=TEN + 5 * len(lifts) * MINUTE)
    one.step(at=one.now + 6 * MINUTE)
    return one


@pytest.fixture
def daemon(rig):
    """B is better for two and a half hours and then worse. The first three hours are one summary each."""
    return fed(rig(), [0.1] * 30 + [-0.5] * 24)


def read(one, since=None, until=None, **options):
    return read_window(one.store, one.worker.snapshot, one.now, [X], Options(**options), since, until)


def site(one, snapshot=None):
    backend = SimpleNamespace(
        settings=one.settings,
        store=one.store,
        snapshot=lambda: snapshot or one.worker.snapshot,
        now=lambda: one.now,
        reset_baseline=lambda key: operations.reset_baseline(one.store, one.settings, key, one.now),
    )
    return TestClient(create_app(one.settings, backend), base_url="http://127.0.0.1")


@pytest.fixture
def everywhere(tmp_path, monkeypatch):
    """Get a report in each format from the command and over HTTP, as its result and as all the texts."""

    def ask(one, **times):
        (config := tmp_path / "streamwatch.yaml").write_text(f"store: {one.store.name}")
        monkeypatch.setattr("streamwatch.times.wall_clock", lambda: one.now)
        asked = {"experiment": "x"} | {name: rfc3339(time) for name, time in times.items()}
        words = ["report", "-c", config, *(f"--{name}={value}" for name, value in asked.items())]
        printed, table = (
            CliRunner().invoke(cli.app, [*words, "--format", each]).stdout for each in ("json", "table")
        )
        served, markdown, page = (
            site(one).get("/api/v1/report", params=asked | {"format": each}).text
            for each in ("json", "markdown", "html")
        )
        analysis = site(one).get("/api/v1/analysis", params=asked)
        (result,) = json.loads(printed)["results"]
        for other in (json.loads(served)["results"][0], analysis.json()["result"]):
            assert (other["gate"], other["mean"]) == (result["gate"], result["mean"])
        prose = [
            " ".join(text.split()) for text in (table, markdown, html.unescape(page.partition("<script>")[0]))
        ]
        is_green = [
            any(sign in text.lower() for sign in GREEN) for text in (*prose, printed, served, analysis.text)
        ]
        assert is_green == [result["gate"]["verdict"] == "pass"] * 6
        return result, prose

    return ask


@on_sqlite
@pytest.mark.parametrize("later", [0, 3 * MINUTE])
def test_an_incidents_report_is_of_that_time_once_its_summaries_are_merged(rig, everywhere, later):
    one = fed(rig(), [0.1] * 27 + [-0.15] * 3 + [0.1] * 42)
    alert = next(each.firing for each in one.store.incidents(X) if each.firing.alert == "MeanDecay")
    (then,) = (each for each in one.history() if each.time == alert.time)
    result, prose = everywhere(one, to=to_millis(alert.time) + later)
    assert (result["gate"], result["n"]) == (then.gate.model_dump(), then.n)
    assert (result["gate"]["cause"], result["mean"]) == ("decayed", then.mean.model_dump())
    assert "1,200 events that are dated 2026-01-01T11:00:00Z to 2026-01-01T13:00:00Z" in result["notes"][-1]
    assert alert.id in [each["firing"]["id"] for each in result["daemon"]["incidents"]]
    for text in prose:
        assert text.index("As of 2026-01-01 12:") < text.index("MeanDecay fired at") < text.index("Evidence")


@on_sqlite
def test_a_range_that_looks_good_is_no_pass_if_the_daemons_verdict_at_its_end_was_none(rig, everywhere):
    one = fed(rig(), [0.1] * 27 + [-0.15] * 3 + [0.1] * 42)
    assert one.status().gate.verdict == "pass"
    result, prose = everywhere(one, **{"from": TEN, "to": TEN + 150 * MINUTE})
    assert (result["mean"]["low"] > 0, result["gate"]["verdict"]) == (True, "fail")
    assert all("Its window up to 2026-01-01 12:30 UTC held 600 events" in text for text in prose)
    assert everywhere(one, to=TEN + 2 * HOUR)[0]["gate"]["verdict"] == "pass"


@on_sqlite
@pytest.mark.parametrize("start", [{}, {"from": TEN}])
def test_a_past_pass_is_told_as_past(daemon, everywhere, start):
    result, prose = everywhere(daemon, to=TEN + 2 * HOUR, **start)
    assert (result["gate"]["verdict"], result["daemon"]["blocked_then"]) == ("fail", None)
    assert result["mean"]["value"] == pytest.approx(0.1, abs=0.01)
    assert all("The gate passed at 2026-01-01 12:00 UTC, but does not now." in text for text in prose)


def spoil(one, how):
    if how == "reset":
        operations.reset_baseline(one.store, one.settings, X, one.now)
    elif how in DAMAGE:
        with one.store.transaction(write=True) as db:
            db.execute(DAMAGE[how])
        one.restart()
        flow(one, [Producer()], 40)
    else:
        for _ in range(how // 10):
            one.step(at=one.now + 10 * MINUTE)
    one.step()


@on_sqlite
@pytest.mark.parametrize(
    ("how", "cause"),
    [(20, "stale"), (120, "stale"), ("reset", "reset"), *((how, "broken") for how in DAMAGE)],
)
def test_a_report_has_the_verdict_of_the_page(rig, everywhere, how, cause):
    flow(one := rig(), [Producer()], 22)
    assert everywhere(one)[0]["gate"]["verdict"] == "pass"
    spoil(one, how)
    result, prose = everywhere(one)
    assert (result["gate"]["cause"], result["gate"]) == (cause, one.status().gate.model_dump())
    assert all("There is no verdict, because" in text and "collect more" not in text for text in prose)


@on_sqlite
def test_nothing_is_green_while_the_daemon_is_not_ready(rig, everywhere):
    flow(one := rig(), [Producer()], 90)
    assert "● Healthy" in site(one).get("/").text
    http = site(one, replace(one.worker.snapshot, unready="no broker answers"))
    for path in ("/", "/series?experiment=x", "/api/v1/report?experiment=x&format=markdown"):
        text = http.get(path).text
        assert "No broker answers" in text and not re.search("badge good|✓ Pass|Roll B out|Stale", text)
    one.now += HOUR  # The daemon has stopped.
    assert everywhere(one)[0]["gate"]["cause"] == "not_ready"


@on_sqlite
def test_the_dashboard_explains_a_series_that_is_behind(rig):
    flow(one := rig(), [Producer(delay=180)], 210)
    overview, page = (site(one).get(path).text for path in ("/", "/series?experiment=x"))
    assert re.search(
        r"« Behind.*3 hours of delay.*clears the bar.*3 hours old.*slow clock", overview, re.DOTALL
    )
    assert re.search(r"Behind: 3 hours of delay.*a producer that queues", page)


@on_sqlite
@pytest.mark.parametrize("how", DAMAGE)
def test_a_broken_series_page_offers_the_reset(rig, how):
    flow(one := rig(), [Producer()], 22)
    spoil(one, how)
    http = site(one)
    assert re.search(r"✕ Broken.*series broken.*starts it afresh", http.get("/").text, re.DOTALL)
    page = html.unescape(http.get("/series?experiment=x").text)
    assert "This series is set aside, because" in page
    assert all(http.get(source).is_success for source in re.findall(r'data-source="(.*?)"', page))
    assert http.post(re.search(r'data-url="(.*?reset.*?)"', page)[1]).is_success
    flow(one, [Producer()], 60)
    assert "✓ Pass" in http.get("/series?experiment=x").text


@on_sqlite
def test_a_wild_value_is_named(rig, everywhere):
    flow(one := rig(), [Producer()], 12)
    one.log[0].append(pair(timestamp=one.now, score_b=-999))
    flow(one, [Producer()], 25)
    result, prose = everywhere(one)
    assert result["gate"]["cause"] == "wild_value"
    assert all("The wild value -999" in text and "mend its producer" in text for text in prose)
    assert "Wild value: -999" in site(one).get("/series?experiment=x").text


def test_the_last_window_has_the_late_events_that_the_daemon_judged(daemon):
    daemon.step([pair(timestamp=TEN + 65 * MINUTE, score_b=-1)] * 500, at=daemon.now + 5 * MINUTE)
    daemon.step(at=daemon.now + 5 * MINUTE)
    result, status = read(daemon).report.only.result, daemon.status()
    assert (status.late, result.n, result.mean) == (500, status.n, status.mean)


def test_a_range_longer_than_a_window_gets_whole_summaries_with_their_late_events(daemon):
    daemon.step([pair(timestamp=TEN + 65 * MINUTE)])
    stored = read(daemon, TEN + 20 * MINUTE, TEN + 110 * MINUTE)
    assert (stored.since, stored.until) == (to_datetime(TEN), to_datetime(TEN + 2 * HOUR))
    assert stored.report.only.result.n == 1201


def test_late_events_that_end_a_range_in_a_loss_hold_its_pass_back(rig):
    one = fed(rig(), [0.1] * 72)
    one.step([pair(timestamp=TEN + 125 * MINUTE, score_b=0)] * 500)
    assert one.status().gate.verdict == "pass"  # They are not yet evaluated.
    assert read(one, TEN, TEN + 3 * HOUR).report.only.result.gate.cause == "recent_loss"


def test_a_time_slice_is_no_shorter_than_a_summary(daemon):
    points = read(daemon, TEN, parts="temporal", slice_every="5m").report.only.temporal.points
    assert [point.n for point in points] == [600] * 4 + [300]

"""What the pages say, without a browser."""

import html
import json
import re
from dataclasses import replace

import httpx
import pytest

from streamwatch.errors import UnavailableError
from streamwatch.monitor.status import SeriesView
from streamwatch.notify.payload import link
from streamwatch.report.history import history_plots
from streamwatch.results import Estimate, Reference
from streamwatch.series import SeriesKey
from streamwatch.sources.simulated import Traffic
from streamwatch.store import Store
from streamwatch.web.overview import PAGE_ROWS, listing, sparkline
from tests.web.fleet import EVERY, HOSTILE, advance, serving

BROWSER = {"Accept": "text/html"}
RANKER = SeriesKey("search-ranker", "ndcg", "v7")


def words(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def names(http, **params):
    found = re.findall(r'<td class="name"><a [^>]*title="([^"]*)"', http.get("/", params=params).text)
    return list(map(html.unescape, found))


def test_the_overview_puts_what_needs_attention_first(http):
    found = names(http)
    assert found[:4] == [str(RANKER), "worse", "null-scores", "stopped"]
    assert found[-1] == "redeployed@v1"


def test_the_overview_filters_and_orders(http):
    assert names(http, state="stale") == ["stopped"]
    assert names(http, q="fail") == [str(RANKER), "worse"]
    assert names(http, q="meandecay") == [str(RANKER)]
    assert names(http, order="mean")[0] == "worse"


def test_a_thousand_series_are_cut_into_pages_that_miss_none(fleet):
    snapshot = fleet.snapshot()
    calm = snapshot.view(SeriesKey("young")).standing
    views = [SeriesView(SeriesKey(f"a{number:04}"), calm) for number in range(999)]
    many = replace(snapshot, series=[*views, snapshot.view(RANKER)])
    pages = [listing(many, fleet.now(), "", None, "attention", number) for number in range(1, 22)]
    assert [row.view for page in pages[:20] for row in page.rows] == [snapshot.view(RANKER), *views]
    assert len(pages[0].rows) == PAGE_ROWS
    assert pages[20] == pages[19]
    assert pages[0].counts == {"decayed": 1, "warming_up": 999}


@pytest.mark.parametrize(
    ("query", "said", "has_figures"),
    [
        ("search-ranker", "MeanDecay since 2026-03-01 02:05 UTC", True),
        ("young", "cannot alert on decay until it knows", True),
        ("stopped", "Nothing has been evaluated since 2026-03-01 01:15 UTC", False),
        ("redeployed&version=v1", "Another version has taken over", False),
        ("null-scores", "none in the last window could be used", False),
        ("delayed", "its attribution window of 1 day has closed", False),
        ("counts", "Describes only", True),
        ("coupon-targeting", "were treated", True),
    ],
)
def test_a_series_page_explains_its_state(http, query, said, has_figures):
    page = words(http.get(f"/series?experiment={query}"))
    assert said in page
    assert ("Last window" in page) == has_figures
    for part in ("history", "analysis"):
        assert http.get(f"/series-{part}?experiment={query}").is_success


def test_the_link_in_a_message_opens_its_series(http, fleet):
    alert = fleet.store.incidents(RANKER)[0].firing
    named = alert.model_copy(
        update={"experiment": HOSTILE[1], "metric": HOSTILE[1][:20], "version": HOSTILE[1][:9]}
    )
    assert HOSTILE[1] in words(http.get(link(named, fleet.url)))


def test_history_has_the_band_the_baseline_the_margin_and_the_incident(fleet):
    evaluations, incidents = fleet.store.history(RANKER), fleet.store.incidents(RANKER)
    last = evaluations[-1]
    del evaluations[5:8]
    plots = {plot.name: plot.figure for plot in history_plots(evaluations, incidents, EVERY, last.baseline)}
    assert list(plots) == ["Upper envelope", "Floor", "Mean lift"]
    normal, _, band, line, baseline, limit = plots["Mean lift"]["data"]
    assert {last.normal["mean"].low, last.normal["mean"].high} <= set(normal["y"])
    reference = last.baseline.references["mean"]
    assert {last.mean.low, last.mean.high} <= set(band["y"])
    assert line["y"][-1] == last.mean.value
    assert line["y"][5] is None
    assert (baseline["y"][-1], limit["y"][-1]) == (reference.value, reference.value - reference.margin)
    (shade,) = plots["Mean lift"]["layout"]["shapes"]
    assert (shade["x0"], shade["x1"]) == ("2026-03-01 02:05:00", line["x"][-1])


def test_history_is_as_long_as_asked(http):
    source = re.search(r'data-figure="([^"]*)"', http.get("/series-history?experiment=worse&last=5").text)[1]
    assert len(json.loads(html.unescape(source))["data"][1]["x"]) == 5


def test_a_sparkline_breaks_at_a_gap_and_copes_with_a_constant():
    exact = Estimate(value=1, low=1, high=1)
    assert sparkline([0, 1, None, 1], exact, None).path == "M50.9 22h0L57.3 0M70 0h0"
    assert sparkline([1, 1], exact, None).path == "M63.6 11h0L70 11"
    assert sparkline([1], exact, Reference(value=1, margin=0.5)) == ("M70 11h0", 22)


def test_a_daemon_without_data_says_so(tmp_path):
    with serving(tmp_path) as service, httpx.Client(base_url=service.url, trust_env=False) as client:
        page = words(client.get("/"))
        assert "The daemon is starting" in page
        assert "No event has been read" in page
        assert "No alert has fired" in words(client.get("/incidents"))
        assert "not yet" in words(client.get("/daemon"))
        assert client.get("/readyz").status_code == 503


def test_while_the_store_is_away_the_snapshot_pages_still_answer(http, monkeypatch):
    def away(*_, **__):
        raise UnavailableError("the store does not answer")

    monkeypatch.setattr(Store, "transaction", away)
    assert all(http.get(path).is_success for path in ("/", "/series?experiment=worse", "/daemon", "/metrics"))
    part = http.get("/series-history?experiment=worse", headers=BROWSER)
    assert part.status_code == 503
    assert "The store does not answer." in words(part)


def test_a_browser_gets_an_error_as_a_page_whose_styles_load(http):
    response = http.get("/api/v1/report", params={"experiment": "<b>wors"}, headers=BROWSER)
    assert response.status_code == 404
    assert "No series &lt;b&gt;wors is known" in response.text
    style = http.get(response.url.join(re.search(r'stylesheet" href="([^"]*)"', response.text)[1]))
    assert style.headers["content-type"].startswith("text/css")
    assert "immutable" in style.headers["cache-control"]
    assert http.get("/static/app.py").status_code == 404


def test_an_empty_overview_names_the_topics_or_the_rejections(tmp_path):
    class Nameless:
        def events(self, since, until):
            return Traffic(1).events(since, until).drop("experiment")

    source = {"kafka": {"topics": ["paired-events"]}}
    with serving(tmp_path, Nameless(), source=source) as service:
        client = httpx.Client(base_url=service.url, trust_env=False)
        assert "No event has been read from paired-events" in words(client.get("/"))
        advance(service, 2)
        page = words(client.get("/"))
        assert "Records have arrived, but none could be used" in page
        assert "Simulated" not in page
        assert "missing_experiment" in words(client.get("/daemon"))
        client.close()


def test_every_link_is_relative_so_that_a_proxy_may_add_a_prefix(http):
    for path in ("", "series", "series-history", "incidents", "daemon", "rejected"):
        page = http.get(f"/{path}?experiment=search-ranker").text
        addresses = re.findall(r'(?:href|src|action|data-url|data-source)="([^"]*)"', page)
        assert addresses
        assert not [address for address in addresses if address.startswith(("/", "http", "../"))]

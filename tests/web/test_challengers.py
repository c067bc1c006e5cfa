"""Challengers, their early warning and a plain test, in the API and on the pages."""

import html
import re

import httpx
import pytest
from typer.testing import CliRunner

from streamwatch.cli import app
from tests.web.fleet import STEPS, Shadow, advance, serving


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("shadow"), Shadow(), **Shadow.CONFIG) as service:
        advance(service, STEPS)
        with httpx.Client(base_url=service.url, timeout=60, trust_env=False) as client:
            yield client


def test_each_challenger_has_its_own_verdict(http):
    def cause(**named):
        return http.get("/api/v1/gate", params={"experiment": "eta", **named}).json()["cause"]

    assert [cause(challenger=name) for name in ("trees", "<net>")] == ["better", "alert_open"]
    assert cause() == cause(challenger="") == "unknown_series"
    hook = {"metadata": {"experiment": "eta", "challenger": "trees"}}
    assert http.post("/api/v1/gate/flagger/confirm-promotion", json=hook).status_code == 200
    asked = ["gate", "eta", "--url", str(http.base_url), "--challenger"]
    assert [CliRunner().invoke(app, [*asked, name]).exit_code for name in ("trees", "<net>")] == [0, 3]


def test_results_incidents_and_metrics_name_the_challenger(http):
    results = http.get("/api/v1/results", params={"challenger": "<net>"}).json()["results"]
    assert [(one["metric"], one["alerts"]) for one in results] == [
        ("absolute_error", []),
        ("disagreement", ["DisagreementShift"]),
    ]
    asked = {"experiment": "eta", "metric": "disagreement", "challenger": "<net>"}
    [incident] = http.get("/api/v1/incidents", params=asked).json()["incidents"]
    assert "challenger <net>." in incident["firing"]["description"]
    assert 'challenger="<net>",alert="DisagreementShift"} 1' in http.get("/metrics").text


def test_every_series_has_a_page_whose_links_work(http):
    overview = http.get("/").text
    assert "<net>" not in overview
    pages = set(re.findall(r'href="(series\?[^"]*)"', overview))
    assert len(pages) == 5
    for address in pages:
        text = http.get(html.unescape(address)).text
        for link in re.findall(r'(?:href|data-source)="((?:api/|series)[^"]*)"', text):
            assert http.get(html.unescape(link)).status_code == 200, link


def test_the_page_of_a_loss_shows_its_labels_and_the_warning(http):
    text = http.get("/series", params={"experiment": "eta", "challenger": "<net>"}).text
    assert all(words in text for words in ("Early warning", "100% of the window", "1 hour on average"))


def test_the_report_of_an_experiment_ranks_its_challengers(http):
    report = http.get("/api/v1/report", params={"experiment": "eta"}).json()
    assert [one["metric"] for one in report["results"]] == ["absolute_error"] * 2
    [gap] = report["rankings"][0]["gaps"]
    assert (gap["first"], gap["second"]) == ("trees", "<net>")
    assert gap["gap"]["low"] > 0


def test_the_report_of_a_plain_test_speaks_of_its_effect(http):
    text = http.get("/api/v1/report", params={"experiment": "checkout", "format": "markdown"}).text
    assert "The treatment is better than the control" in text
    assert "Time slices in numbers" in text
    assert "AUUC" not in text

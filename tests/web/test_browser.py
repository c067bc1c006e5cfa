"""The pages in a real browser."""

import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

from services.daemon import PROGRAM, Demo
from streamwatch.escapes import visible
from streamwatch.sources.simulated import Traffic
from tests.web.fleet import HOSTILE, ROW_ID, TOKEN, advance, serving


def drawn(page, name):
    return page.locator(f'.plot[data-name="{name}"] .scatterlayer .trace').first


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_the_demo_leads_from_the_overview_to_a_firing_incident_and_its_report(page, tmp_path):
    with Demo(tmp_path) as demo:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(demo.url)
        page.evaluate("window.neverReloaded = true")
        first = page.locator("tbody tr").first
        expect(first).to_contain_text("Decayed")
        assert page.evaluate("window.neverReloaded")
        expect(page.locator("tbody tr", has_text="Healthy")).to_have_count(3)

        first.get_by_role("link", name="search-ranker").click()
        expect(page.locator("details.notice", has_text="MeanDecay")).to_be_visible()
        expect(page.locator("p.gate")).to_contain_text("Fail")
        expect(page.locator('.plot[data-name="Mean lift"] .shapelayer path')).to_have_count(1)
        expect(drawn(page, "envelope")).to_be_attached()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download report").click()
        download.value.save_as(tmp_path / "report.html")

        page.get_by_role("link", name="Incidents").click()
        expect(page.locator("tbody tr", has_text="MeanDecay")).to_contain_text("Firing")
        assert all(url.startswith(demo.url) for url in requested)
        page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".verdict")).to_contain_text("Fail")
    expect(drawn(page, "distribution")).to_be_attached()


def test_a_hostile_name_is_plain_text_and_its_link_works(page, fleet):
    for name in HOSTILE:
        page.goto(fleet.url)
        follow_and_check(page, name)


def follow_and_check(page, name):
    page.get_by_role("link", name=visible(name), exact=True).click()
    expect(page.locator("h1")).to_have_text(visible(name))
    expect(page.locator('[data-key="Segments"]')).to_contain_text(f"device = {visible(name)}")
    expect(drawn(page, "envelope")).to_be_attached()
    page.evaluate(
        "Plotly.Fx.hover(document.querySelector('[data-name=envelope]'), [{curveNumber: 3, pointNumber: 9}])"
    )
    expect(page.locator(".hovertext")).to_contain_text(f"device = {visible(name)}")
    assert page.locator("main img, main script").count() == 0
    assert page.evaluate("window.pwned") is None
    assert not overflows(page)


def test_search_filters_as_one_types_and_survives_an_update(page, fleet):
    page.goto(fleet.url)
    search = page.get_by_role("searchbox")
    search.press_sequentially("RANKER v7")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.evaluate("refresh()")
    expect(search).to_be_focused()
    expect(search).to_have_value("RANKER v7")
    search.fill("no such thing")
    expect(page.get_by_text("No series matches")).to_be_visible()


def test_pages_fit_a_phone_and_plots_follow_the_dark_theme(page, fleet):
    page.set_viewport_size({"width": 360, "height": 740})
    for path in (
        "",
        "incidents",
        "daemon",
        "series?experiment=coupon-targeting",
        "series?experiment=search-ranker",
    ):
        page.goto(f"{fleet.url}/{path}")
        expect(page.locator(".loading")).to_have_count(0)
        assert not overflows(page), path
    paper = page.locator('.plot[data-name="Floor"] .main-svg').first
    expect(paper).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(paper).to_have_css("background-color", "rgb(25, 31, 40)")


def test_signing_in_shows_the_raw_rows_and_signing_out_hides_them(page, fleet):
    page.set_extra_http_headers({"X-Forwarded-For": "192.0.2.1"})  # As a proxy would relay a stranger
    page.goto(f"{fleet.url}/series?experiment=worse")
    expect(page.locator("main")).to_contain_text("raw rows, which need the token")
    expect(page.locator("main")).not_to_contain_text(ROW_ID)
    expect(page.get_by_role("button", name="Reset baseline")).to_have_count(0)

    page.get_by_role("button", name="Sign in").click()
    page.locator("#token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("output")).to_have_text("That is not the token.")
    assert "403" in page.problems.pop()
    page.locator("#token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator('[data-key="Worst pairs"]')).to_contain_text(ROW_ID)
    assert page.evaluate("document.cookie") == ""

    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("main")).not_to_contain_text(ROW_ID)


def test_a_page_follows_the_daemon_keeps_the_readers_place_and_says_when_it_is_gone(page, tmp_path):
    def points():
        return len(
            json.loads(page.locator('[data-name="Floor"]').get_attribute("data-figure"))["data"][1]["x"]
        )

    with serving(tmp_path, Traffic(experiments=1)) as service:
        advance(service, 13)
        page.goto(f"{service.url}/series?experiment=search-ranker")
        page.locator("summary", has_text="Bootstrap").click()
        before = points()
        advance(service, 2)
        expect(page.locator('[data-key="Data health"]')).to_contain_text(f"from {before + 2} intervals")
        expect(page.locator('[data-name="Floor"]')).to_have_attribute("data-figure", re.compile("01:15:00"))
        expect(page.locator('[data-key="Bootstrap"]')).to_have_attribute("open", "")

        page.once("dialog", lambda dialog: dialog.accept())
        with page.expect_response("**/baseline/reset*"):
            page.get_by_role("button", name="Reset baseline").click()
        advance(service, 1)
        expect(page.locator(".naming")).to_contain_text("Warming up")
        expect(page.locator("#offline")).to_be_hidden()
        assert not page.problems
    expect(page.locator("#offline")).to_be_visible()
    page.goto("about:blank")
    page.problems[:] = [problem for problem in page.problems if "net::ERR_" not in problem]


@pytest.mark.parametrize(
    ("name", "plots"),
    [
        ("elec2", ["distribution", "envelope", "temporal"]),
        ("hillstrom", ["gain", "deciles"]),
    ],
)
def test_an_html_report_draws_its_plots_offline(page, public_data, tmp_path, name, plots):
    file = tmp_path / "report.html"
    subprocess.run([*PROGRAM, "report", public_data / f"{name}.csv", "-o", file], check=True)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(file.as_uri())
    for plot in plots:
        expect(drawn(page, plot)).to_be_attached()
    assert requested == [file.as_uri()]

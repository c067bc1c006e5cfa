"""The pages in a real browser."""

import json
import re
import subprocess

import httpx
import pytest
from playwright.sync_api import expect

from services import certificates
from services.daemon import PROGRAM, Demo
from streamwatch.escapes import visible
from streamwatch.sources.simulated import Traffic
from tests.conftest import require
from tests.web.fleet import EVERY, HOSTILE, ROW_ID, START, TOKEN, advance, serving
from tests.web.proxy import PREFIX, proxying


def drawn(page, name):
    return page.locator(f'.plot[data-name="{name}"] .scatterlayer .trace').first


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth") > page.viewport_size["width"]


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


def test_the_overview_stays_within_its_card_on_a_laptop(page, fleet):
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(fleet.url)
    table, card = (page.locator(one).bounding_box() for one in (".series", ".card:has(.series)"))
    assert table["x"] + table["width"] <= card["x"] + card["width"] - (table["x"] - card["x"])


def test_pages_fit_a_phone_and_plots_follow_the_dark_theme(page, fleet):
    page.set_viewport_size({"width": 360, "height": 740})
    for path in (
        "",
        "incidents",
        "daemon",
        "rejected",
        "runbook",
        "series?experiment=null-scores",
        "series?experiment=coupon-targeting",
        "series?experiment=search-ranker",
    ):
        page.goto(f"{fleet.url}/{path}")
        expect(page.locator(".loading")).to_have_count(0)
        assert not overflows(page), path
        assert page.locator(".scroll").evaluate_all(
            "tables => tables.every((one) => one.scrollWidth <= one.clientWidth)"
        ), path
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
    expect(page.locator("#sign-in output")).to_have_text("That is not the token.")
    assert "403" in page.problems.pop()
    page.locator("#token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator('[data-key="Worst pairs"]')).to_contain_text(ROW_ID)
    assert page.evaluate("document.cookie") == ""

    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("main")).not_to_contain_text(ROW_ID)


def test_behind_tls_and_a_prefix_a_session_begins_and_ends_on_both_replicas(phone, fleet, tmp_path):
    def answers(cookie):
        headers = {"Cookie": f"{cookie['name']}={cookie['value']}", "Via": "1.1 proxy"}
        urls = [f"{replica}/api/v1/dead-letters" for replica in replicas]
        return [httpx.get(url, headers=headers, timeout=60, trust_env=False).status_code for url in urls]

    require(certificates.available(), "OpenSSL")
    with serving(tmp_path, store=fleet.settings.store, http={"token": TOKEN}) as second:
        replicas = [fleet.url, second.url]
        with proxying(replicas, certificates.issue(tmp_path)) as url:
            phone.goto(f"{url}series?experiment=worse")
            phone.get_by_role("button", name="Sign in").tap()
            phone.locator("#token").fill(TOKEN)
            phone.keyboard.press("Enter")
            expect(phone.locator('[data-key="Worst pairs"]')).to_contain_text(ROW_ID)
            expect(drawn(phone, "Floor")).to_be_attached()
            (copied,) = phone.context.cookies()
            assert (copied["path"], copied["secure"], copied["httpOnly"]) == (PREFIX, True, True)
            assert answers(copied) == [200, 200]

            phone.get_by_role("button", name="Sign out").tap()
            expect(phone.get_by_role("button", name="Sign in")).to_be_visible()
            assert phone.context.cookies() == []
            assert answers(copied) == [401, 401]
            phone.goto("about:blank")


def test_a_series_leads_to_its_rejected_records_which_can_be_filtered(phone, fleet):
    letters = phone.locator(".letter")
    phone.goto(f"{fleet.url}/series?experiment=slow-start")
    phone.get_by_role("link", name="Rejected records").tap()
    expect(letters).to_have_count(1)
    expect(letters).to_contain_text("lost-score")
    phone.get_by_role("link", name="Show all series").tap()
    expect(letters).to_have_count(50)
    assert not overflows(phone)
    phone.get_by_role("searchbox").fill(f"{ROW_ID}-31-49".upper())
    expect(letters).to_contain_text(["null-scores"])
    phone.get_by_role("navigation").get_by_role("link", name="missing_experiment").tap()
    expect(phone.get_by_text("No such record is kept")).to_be_visible()
    phone.get_by_role("searchbox").fill("")
    expect(letters).to_contain_text(["nameless"])


def test_after_a_restart_the_overview_still_tells_that_all_was_rejected(phone, tmp_path):
    class Nameless:
        def events(self, since, until):
            return Traffic(1).events(since, until).drop("experiment")

    with serving(tmp_path, Nameless()) as service:
        advance(service, 1)
    with serving(tmp_path) as service:
        phone.goto(service.url)
        phone.get_by_role("link", name="See why they were rejected").tap()
        expect(phone.locator(".letter").first).to_contain_text("missing_experiment")
        phone.goto("about:blank")


def test_a_phone_mutes_resets_and_ends_an_experiment_and_no_incident_reads_as_resolved(phone, tmp_path):
    def press(button):
        with phone.expect_response(lambda response: response.request.method == "POST"):
            button.tap()
        advance(service, 1)

    phone.on("dialog", lambda dialog: dialog.accept())
    with serving(tmp_path, Traffic(experiments=1, rate=2, decay_from=START + 14 * EVERY)) as service:
        advance(service, 18)
        phone.goto(f"{service.url}/series?experiment=search-ranker")
        phone.get_by_role("button", name="Mute…").tap()
        phone.get_by_label("For").fill("soon")
        phone.get_by_label("Reason").fill("New index & cache")
        phone.keyboard.press("Enter")
        expect(phone.locator("#mute output")).to_contain_text("for:")
        assert "400" in phone.problems.pop()
        phone.get_by_label("For").fill("2h")
        press(phone.get_by_role("button", name="Mute", exact=True))
        expect(phone.locator(".notice", has_text="Muted until")).to_contain_text("New index & cache")
        assert not overflows(phone)
        press(phone.get_by_role("button", name="Unmute"))
        expect(phone.get_by_text("Muted until")).to_have_count(0)

        press(phone.get_by_role("button", name="Reset baseline"))
        expect(phone.locator(".incidents tr", has_text="MeanDecay")).to_contain_text("Closed by a reset")
        press(phone.get_by_role("button", name="End experiment"))
        expect(phone.locator(".naming")).to_contain_text("Ended")
        phone.goto(f"{service.url}/incidents")
        expect(phone.locator(".incidents")).to_contain_text("Closed by a reset")
        assert "resolved" not in phone.locator(".incidents").text_content().lower()
        assert not overflows(phone)
        phone.goto("about:blank")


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

"""The pages on a phone, on paper and from the keyboard, in a real browser."""

import io
import re

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from streamwatch import analyze
from streamwatch.report import formats
from streamwatch.report.blocks import Source
from streamwatch.sources.simulated import Traffic
from tests.web.fleet import EVERY, ROW_ID, START, TWINS, advance, serving

WORST_PAIRS = '[data-key="Worst pairs"]'


def saved(report, file):
    file.write_text(formats.render(report, "html", Source("simulated")), "utf-8")
    return file.as_uri()


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """The address of a report with long ids, and with the tables of both pairs and uplift."""
    random, n = np.random.default_rng(0), 1000
    a, score, treated = random.random(n), random.random(n), random.integers(0, 2, n)
    columns = {
        "experiment": "ranker",
        "id": [random.bytes(64).hex() for _ in range(n)],
        "timestamp": START + EVERY * np.arange(n),
        "device": "television",
        "score_a": a,
        "score_b": a + random.normal(0.02, 0.05, n),
        "uplift_score": score,
        "treatment": treated,
        "outcome": random.binomial(1, 0.1 + 0.5 * score * treated),
    }
    value = {"per_point": 10, "cost": [1, 2]}
    found = analyze(pl.DataFrame(columns), parts="all", segments=["device"], value=value)
    return saved(found, tmp_path_factory.mktemp("report") / "report.html")


def names(page):
    return page.locator("td.name a").all_text_contents()


def drawn(page, name):
    plot = page.locator(f'.plot[data-name="{name}"]')
    plot.scroll_into_view_if_needed()
    expect(plot.locator(".scatterlayer .trace").first).to_be_attached()
    return plot


def shown(plot, axis="xaxis"):
    """The ends of an axis, as numbers."""
    script = "(plot, name) => plot._fullLayout[name].range.map((end) => plot._fullLayout[name].r2l(end))"
    return np.array(plot.evaluate(script, axis))


def printed(page):
    pdf = page.pdf(format="A4", margin=dict.fromkeys(("top", "right", "bottom", "left"), "1cm"))
    return [sheet.extract_text().replace("ﬁ", "fi") for sheet in PdfReader(io.BytesIO(pdf)).pages]


def test_a_phone_sorts_the_overview_both_ways_and_shows_names_to_their_end(phone, fleet):
    phone.goto(f"{fleet.url}/?q=exp-")
    by_name = phone.locator("thead").get_by_role("link", name="Series")
    for direction, order in (("ascending", TWINS), ("descending", TWINS[::-1])):
        by_name.tap()
        expect(phone.locator("th[aria-sort]")).to_have_attribute("aria-sort", direction)
        assert names(phone) == order
    assert phone.locator("td.name a").evaluate_all(
        "links => links.every((link) => link.scrollHeight <= link.clientHeight + 1)"
    )

    phone.goto(f"{fleet.url}/?order=mean")
    assert names(phone)[0] == "worse"
    unknown = names(phone)[-3:]
    phone.get_by_role("link", name="Mean lift").tap()
    expect(phone.locator("th[aria-sort]")).to_have_attribute("aria-sort", "descending")
    assert names(phone)[0] != "worse"
    assert names(phone)[-3:] == unknown


def test_search_knows_the_states_and_ignores_accents(phone, fleet):
    phone.goto(fleet.url)
    for typed, found in (
        ("istanbul", "İstanbul␣"),
        ("decayed v7", "search-ranker"),
        ("Supers", "redeployed"),
    ):
        phone.get_by_role("searchbox").fill(typed)
        expect(phone.locator("td.name a")).to_have_text([found])


def test_a_phone_shows_every_cell_of_a_report_with_its_label(phone, report):
    phone.goto(report)
    phone.locator("details").evaluate_all("all => all.forEach((one) => one.open = true)")
    ends = phone.locator("td").evaluate_all(
        "cells => cells.map((cell) => cell.getBoundingClientRect().right)"
    )
    assert max(ends) <= phone.viewport_size["width"]
    for label in ("Profit", "Uplift", "B's gain"):
        cell = phone.locator(f'td[data-label="{label}"]').first
        assert cell.evaluate("cell => getComputedStyle(cell, '::before').content") == f'"{label}"'
    figures = phone.locator(f"{WORST_PAIRS} tbody tr").first.locator(".number").all()
    assert len(figures) == 3
    assert len({cell.bounding_box()["y"] for cell in figures}) == 1  # A, B and B's gain share a line.


def test_fingers_zoom_and_move_a_plot_and_still_scroll_the_page(phone, fleet):
    phone.goto(f"{fleet.url}/series?experiment=search-ranker")
    plot = drawn(phone, "Floor")
    whole, box, screen = shown(plot), plot.bounding_box(), phone.context.new_cdp_session(phone)

    def drag(*paths):
        """Move a finger along each path, which is given in pixels from the middle of the plot."""
        middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        for step, spots in enumerate(zip(*(np.linspace(*path, 6) + middle for path in paths), strict=True)):
            points = [{"x": x, "y": y, "id": id} for id, (x, y) in enumerate(spots)]
            kind = "touchMove" if step else "touchStart"
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    drag([(-20, 0), (-100, 0)], [(20, 0), (100, 0)])
    pinched = shown(plot)
    assert np.ptp(pinched) < np.ptp(whole) / 2
    drag([(80, 0), (-40, 0)])
    assert (shown(plot) > pinched).all()
    top = phone.evaluate("scrollY")
    drag([(0, 60), (0, -60)])
    assert phone.evaluate("scrollY") > top

    buttons = phone.get_by_role("group", name="Zoom of Floor")
    buttons.get_by_role("button", name="Show all").click()
    assert (shown(plot) == whole).all()
    buttons.get_by_role("button", name="Zoom in").tap()
    assert np.ptp(shown(plot)) == pytest.approx(np.ptp(whole) / 2)


def test_keys_zoom_and_move_a_plot(page, report):
    page.goto(report)
    plot = drawn(page, "envelope")
    start, end = shown(plot)
    for key, shares in (("+", (0.25, 0.75)), ("ArrowRight", (0.375, 0.875)), ("-", (0, 1))):
        plot.press(key)
        assert shown(plot) == pytest.approx(start + (end - start) * np.array(shares))


def test_a_label_at_the_end_of_an_axis_is_shown_and_moves_no_margin(page, fleet):
    page.goto(f"{fleet.url}/series?experiment=search-ranker")
    plot = drawn(page, "Floor")
    script = """async (plot, top) => {
        await Plotly.relayout(plot, {"yaxis.range": [0, top]});
        return plot._fullLayout._size;
    }"""
    assert plot.evaluate(script, 1.1) == plot.evaluate(script, 1)
    expect(plot.locator(".ytick text").last).to_have_text("1")
    assert plot.locator(".ytick text").last.bounding_box()["y"] >= plot.bounding_box()["y"]
    expect(plot.locator(".ytick text").last).to_be_visible()


def test_a_zoom_outlasts_new_data_but_not_the_choice_of_a_length(page, tmp_path):
    with serving(tmp_path, Traffic(experiments=1, rate=1)) as service:
        advance(service, 8)
        page.goto(f"{service.url}/series?experiment=search-ranker")
        plot = drawn(page, "Floor")
        whole, box = shown(plot), plot.bounding_box()
        page.mouse.move(box["x"] + 120, box["y"] + 100)
        page.mouse.down()
        page.mouse.move(box["x"] + 220, box["y"] + 100, steps=3)
        page.mouse.up()
        zoomed = shown(plot)
        assert np.ptp(zoomed) < np.ptp(whole) / 2

        figure = plot.get_attribute("data-figure")
        advance(service, 2)
        page.evaluate("refresh()")
        expect(plot).not_to_have_attribute("data-figure", figure)
        assert (shown(plot) == zoomed).all()
        page.get_by_role("link", name="7 days").click()
        expect(page.locator(".chips [aria-current]")).to_have_text("7 days")
        assert np.ptp(shown(plot)) > np.ptp(whole)

        plot.press("+")
        plot.dblclick()
        assert np.ptp(shown(plot)) > np.ptp(whole)
        page.goto("about:blank")


def test_a_thin_first_window_does_not_flatten_the_history(phone, fleet):
    phone.goto(f"{fleet.url}/series?experiment=slow-start")
    for name in ("Upper envelope", "Mean lift"):
        # Scores have a noise of 0.05, so the normal range is about as wide, and the first windows' far wider.
        assert np.ptp(shown(drawn(phone, name), "yaxis")) < 0.08
        expect(phone.locator(f'figure[data-key="{name}"]')).to_contain_text("run off the scale")


def test_print_has_every_column_and_folded_section_and_each_heading_with_its_plot(page, report):
    page.goto(report)
    sheets = printed(page)
    text = "\n".join(sheets)
    gains = page.locator(f"{WORST_PAIRS} td:last-child").all_text_contents()
    assert gains
    assert all(gain in text for gain in gains)
    assert "95th percentile" in text
    assert "Show all" not in text
    for heading, axis in {
        "Gains and losses": "B minus A",
        "B's score against A's": "y = x",
        "Over time": "Each slice of time",
        "Gain against random": "Share of people treated",
        "Uplift by decile": "Decile (1 has",
        "AUUC over time": "Each slice of time",
    }.items():
        (sheet,) = (sheet for sheet in sheets if re.search(f"^{heading}$", sheet, re.MULTILINE))
        assert axis in sheet, heading


def test_a_dark_series_page_prints_light_within_the_paper_and_without_controls(page, fleet):
    page.emulate_media(color_scheme="dark")
    page.goto(f"{fleet.url}/series?experiment=worse")
    plot = drawn(page, "distribution")
    page.evaluate(
        """plot => matchMedia("print").addEventListener("change", ({ matches }) => {
            if (matches) window.onPaper = [plot._fullLayout.paper_bgcolor, plot._fullLayout.width - plot.clientWidth];
        })""",
        plot.element_handle(),
    )
    text = "\n".join(printed(page))
    assert page.evaluate("onPaper") == ["#ffffff", 0]
    assert ROW_ID in text
    assert "Download report" not in text


def test_fifty_pairs_give_no_bound_and_an_envelope_that_follows_its_dots(phone, public_data, tmp_path):
    pairs = pl.read_csv(public_data / "trec8_ap.csv")
    phone.goto(saved(analyze(pairs, parts="all"), tmp_path / "report.html"))
    expect(phone.locator(".tiles")).to_contain_text("at least +0.205; these data give no upper bound")
    expect(phone.locator(".tiles")).to_contain_text("at most -0.0349; these data give no lower bound")
    assert "0.932 " not in phone.locator('[data-key="Other tail levels"]').text_content().replace(")", " ")
    curve = drawn(phone, "envelope").evaluate("plot => plot.data.find((one) => one.name === 'Upper curve')")
    low_end = [y for x, y in zip(curve["x"], curve["y"], strict=True) if x < 0.05]
    assert max(low_end) <= pairs.filter(pl.col("score_a") < 0.1)["score_b"].max()


def test_a_download_is_named_in_full_and_tells_its_two_mean_lifts_apart(phone, fleet, tmp_path):
    phone.goto(f"{fleet.url}/series?experiment=redeployed&version=v2")
    with phone.expect_download() as download:
        phone.get_by_role("link", name="Download report").tap()
    assert download.value.suggested_filename == "streamwatch-redeployed-score-v2-20260301T024500Z.html"
    download.value.save_as(tmp_path / "report.html")
    phone.goto((tmp_path / "report.html").as_uri())
    expect(phone.locator(".headline")).to_contain_text("over the 3,600 events of this report")
    expect(phone.locator(".reason")).to_contain_text("over all 5,040 events")

"""What a report says, and that it is true."""

import re
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
from markdown_it import MarkdownIt

from streamwatch import analyze
from streamwatch.escapes import visible
from streamwatch.report import formats, terminal
from streamwatch.report.blocks import Source

FILES = ["trec8_ap.csv", "wmt20_ende.csv", "elec2.csv"]
NUMBER = r"[-+]?\d[\d,]*(?:\.\d+)?"


def pairs(lift, n=400, **more):
    random = np.random.default_rng(0)
    a = random.random(n)
    noise = random.normal(0, 0.05, n)
    return pl.DataFrame({"experiment": "x", "score_a": a, "score_b": a + lift + noise - noise.mean(), **more})


def said(frame, **settings):
    return " ".join(terminal.render(analyze(frame, parts="all", **settings), Source("input")).split())


def figures_in(text, sentence):
    found = re.search(sentence.replace("#", f"({NUMBER})"), text)
    return [float(figure.replace(",", "")) for figure in found.groups()]


@pytest.mark.parametrize(
    ("frame", "opening", "step"),
    [
        (pairs(0.02), "✓ Pass x B is better than A on average", "Roll B out"),
        (pairs(-0.02), "✕ Fail x B is worse than A on average", "Keep A."),
        (pairs(0), "? Inconclusive x These data do not show", "collect more data"),
        (pairs(0.2, n=8), "? Inconclusive x There are too few events to decide", "Do not roll out yet"),
        (
            pairs(0).with_columns(score_b="score_a"),
            "? Inconclusive x B scores exactly as A",
            "really deployed",
        ),
        (
            pl.DataFrame(
                {"experiment": "x", "uplift_score": range(400), "treatment": [0, 1] * 200, "outcome": 0}
            ),
            "? Inconclusive x These data do not show",
            "with the ids of their exposures",
        ),
        (
            pl.DataFrame({"experiment": "x", "uplift_score": [0.1, 0.2], "treatment": 1, "outcome": 1}),
            "? Inconclusive x Nothing can be judged, because there are no control events.",
            "Make no decision",
        ),
    ],
)
def test_the_verdict_comes_first_and_the_next_step_follows_from_it(frame, opening, step):
    text = said(frame)
    assert text.startswith(opening)
    assert step in text.partition("Next step")[2]


def test_a_high_envelope_does_not_hide_that_b_is_worse():
    text = said(pl.DataFrame({"experiment": "x", "score_a": 0.7, "score_b": [0.2] * 90 + [0.8] * 10}))
    assert text.startswith("✕ Fail x B is worse than A on average (mean lift -0.440).")
    assert "in 95% of pairs B gains at most this" in text


def test_a_missed_requirement_fails_a_b_that_is_better():
    text = said(pairs(0.02), gate={"min_floor": 0})
    assert "is missed. Gate: The floor is" in text
    assert "Roll B out" not in text


def test_where_lower_is_better_a_lower_b_wins():
    text = said(pairs(-0.02), higher_is_better=False)
    assert text.startswith("✓ Pass")
    assert "a gain is a lower score for B" in text


def test_a_losing_segment_comes_before_the_advice_to_roll_out():
    frame = pl.concat([pairs(0.05, device="phone"), pairs(-0.02, device="tablet")])
    advice = "Check device = tablet, where the result is clearly negative. If that is settled, roll B out"
    assert advice in said(frame, segments=["device"])


def test_the_value_is_that_of_the_lower_bound():
    frame = pairs(0.02)
    low = analyze(frame).only.result.mean.low
    text = said(frame, value={"volume": 1e6, "per_point": 2})
    assert figures_in(text, "is worth at least #, by") == [round(low * 2e6)]
    assert "could cost as much as" in said(pairs(0), value={"volume": 1e6, "per_point": 2})


def test_a_drifting_mean_is_warned_of_and_a_steady_one_is_not():
    hours = np.arange(4800) * 18 + 1_700_000_000
    assert "moves over time" not in said(pairs(0.02, 4800, timestamp=hours))
    assert "moves over time" in said(pairs(np.linspace(0.05, 0.01, 4800), 4800, timestamp=hours))


@pytest.mark.parametrize("name", FILES)
def test_the_sentences_on_public_pairs_hold_in_their_rows(public_data, name):
    frame = pl.read_csv(public_data / name)
    a, b = frame["score_a"].to_numpy(), frame["score_b"].to_numpy()
    d, text = b - a, said(frame)
    rounding = 0.005  # Of a figure shown with three digits

    (ue,) = figures_in(text, r"Upper envelope \(UE\) # 95%")
    assert np.mean(d <= ue * (1 + rounding)) >= 0.95
    (loss,) = figures_in(text, "in 95% of pairs B loses at most #")
    assert np.mean(d >= -loss * (1 + rounding)) >= 0.95
    (loss,) = figures_in(text, "at least 5% of pairs lose about # or more")
    assert np.mean(d <= -loss * (1 - rounding)) >= 0.05
    shares = [len(d), *(100 * np.mean(side) for side in (d > 0, d == 0, d < 0))]
    assert figures_in(text, "Of # pairs, B wins #%, ties #% and loses #%") == pytest.approx(shares, abs=0.051)
    assert figures_in(text, "mean score is # for A and # for B") == pytest.approx(
        [a.mean(), b.mean()], rel=5e-4
    )
    assert ("comes from the size of its wins" in text) == (np.sum(d > 0) <= np.sum(d < 0))
    claims = re.findall(
        rf"Where A scores ({NUMBER}) to ({NUMBER}), even the \w+ curve[^:]*: B is (\w+)", text
    )
    assert bool(claims) == (name == "elec2.csv")
    for low, high, side in claims:
        there = d[(a >= float(low)) & (a <= float(high))]
        assert np.mean(there > 0 if side == "better" else there < 0) >= 0.9


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, [name for name, _ in attributes]))

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    "name",
    [
        "</script><script>alert(1)</script>",
        '"><img src=x onerror=alert(1)>',
        "[link](http://x.example) *bold* _it_ `code` | cell \\| &amp; ~~no~~",
        "[red]rich[/red]\x1b[2J\n# heading",
        "1. 搜索排序",
    ],
)
def test_users_text_changes_no_markup_in_any_format(name):
    def pages(text):
        frame = pairs(0.02, id=[f"{text}{row}" for row in range(400)], device=text)
        report = analyze(frame.with_columns(experiment=pl.lit(text)), parts="all", segments=["device"])
        markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
        yield Parsed(markdown.render(formats.render(report, "markdown", Source(text))))
        yield Parsed(formats.render(report, "html", Source(text)))
        yield terminal.render(report, Source(text))

    *hostile, printed = pages(name)
    for page, plain in zip(hostile, pages("plain"), strict=False):
        assert page.tags == plain.tags
        assert page.text.count(visible(name)) >= 12  # The title, the source, a segment and the worst pairs
    assert f"✓ Pass  {visible(name)}\n" in printed


def test_several_series_get_an_overview_with_links_and_what_spans_them():
    frame = pl.concat([pairs(lift, id=range(400), metric=name) for name, lift in (("a", 0.02), ("b", -0.02))])
    report = analyze(frame, parts="all")
    page = formats.render(report, "html", Source("input"))
    assert '<a href="#series-2">x/b</a>' in page
    assert (
        page.index('id="series-2"') < page.index("B is worse than A") < page.index("All metrics of x at once")
    )


def test_uplift_models_on_the_same_rows_are_compared_and_a_cut_off_is_given():
    random = np.random.default_rng(0)
    score, treated = random.random(8000), random.integers(0, 2, 8000)
    outcome = (random.random(8000) < 0.1 + 0.6 * score * treated) * 1
    rows = pl.DataFrame({"experiment": "x", "id": range(8000), "treatment": treated, "outcome": outcome})
    models = {"good": score, "backwards": -score}
    frame = pl.concat(
        rows.with_columns(version=pl.lit(name), uplift_score=scores, propensity=0.5)
        for name, scores in models.items()
    )
    text = said(frame, value={"per_point": 10, "cost": 3})
    assert "✓ Pass x@good Targeting by the uplift score is better than targeting at random" in text
    assert "✕ Fail x@backwards Targeting by the uplift score is worse than targeting at random" in text
    assert "Uplift models of x compared On the same 8,000 rows" in text
    assert "The average effect of the treatment" in text
    (share,) = figures_in(text.partition("x@good")[2], "Profit ─+ 3 top #%")
    assert 35 < share < 65  # Treating pays from a score of 0.5.


def test_few_pairs_give_no_upper_bound_even_if_the_best_spans_the_range_of_the_scores():
    frame = pl.DataFrame({"score_a": 0.0, "score_b": np.linspace(0.12, 0.82, 10)})
    assert "+0.820 95% interval: at least +0.664; these data give no upper bound" in said(frame)

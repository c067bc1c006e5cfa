"""Advice follows from the verdict's cause, and names what an average hides. All data is simulated."""

from typing import get_args

import numpy as np
import polars as pl
import pytest

from streamwatch import analyze
from streamwatch.report import formats, page, sections
from streamwatch.report.blocks import Plot, Source
from streamwatch.results import Cause, Gate
from streamwatch.verdict import because
from tests.report.test_page import pairs, said

GATES = [because(cause, "Why.") for cause in get_args(Cause) if cause != "unrecorded"]
GATES += [Gate(verdict=verdict, reason="Why.") for verdict in ("pass", "fail", "inconclusive")]


@pytest.mark.parametrize("lift", [0.02, 0, -0.02])
def test_whatever_the_figures_the_words_follow_the_verdict(lift):
    report = analyze(pairs(lift), parts=())
    for gate in GATES:
        result = report.only.result.model_copy(update={"gate": gate})
        chapter = page.chapter(report.only.model_copy(update={"result": result}), report)
        advice = chapter.sections[-1].blocks[0].text
        assert advice and ("Roll B out" in advice) == (gate.verdict == "pass")
        assert ("collect more" in advice) == (gate.cause in ("too_few", "undecided", "requirement_open"))
        assert "B is better than" not in chapter.headline or gate.verdict == "pass"
        assert "B is worse than" not in chapter.headline or gate.verdict == "fail"


def countries(rarest, sizes=(400,) * 23):
    country = np.repeat([*(f"c{number}" for number in range(len(sizes))), "tv"], [*sizes, 57])
    lost = pl.when(pl.col("country") == "tv").then(pl.col("score_a") + rarest).otherwise("score_b")
    return pairs(0.02, len(country), country=country).with_columns(score_b=lost)


@pytest.mark.parametrize("loss", [-0.3, -0.005])
def test_the_rarest_of_24_countries_is_named_if_it_loses(loss):
    text = said(countries(loss), segments="country")
    assert "Check country = tv, where the result is clearly negative. If that is settled, roll B out" in text
    assert "Not listed: 3 more values of country, with 1,200 events." in text


def test_a_losing_segment_is_named_without_a_pass():
    text = said(countries(-0.3, sizes=[400, 400]), segments="country")
    assert text.startswith("? Inconclusive") and "Check country = tv, where" in text


def test_a_rare_segment_of_an_uplift_model_is_named_if_its_ranking_is_inverted():
    rng, group = np.random.default_rng(0), np.repeat(np.arange(25), [900] * 24 + [800])
    score, treated = rng.random(len(group)), rng.random(len(group)) < 0.5
    outcome = rng.random(len(group)) < 0.05 + 0.9 * np.where(group == 24, 1 - score, score) * treated
    rows = {"uplift_score": score, "treatment": treated, "outcome": outcome, "group": group}
    found = analyze(rows, segments="group", parts="segments").only
    assert [one.value for one in found.segments if one.loses] == ["24"]


def test_an_id_as_the_segment_lists_few_and_counts_the_rest():
    found = analyze(pairs(-0.2, 30_000, user=np.arange(30_000) // 10), segments="user", parts="segments").only
    (rest,) = found.segments_left_out
    assert (len(found.segments), rest.values, rest.events, rest.suspects) == (40, 2960, 29_600, 2960)


@pytest.mark.parametrize("rare_wins", [False, True])
def test_among_300_alike_segments_hardly_ever_is_one_named(rare_wins):
    rng, named = np.random.default_rng(1), 0
    for _ in range(30):
        gain = rng.normal(0, 0.01, 9000) + (
            np.where(rng.random(9000) < 0.05, 0.95, -0.05) if rare_wins else 0
        )
        rows = {"score_a": np.zeros(9000), "score_b": gain, "shop": np.arange(9000) % 300}
        named += any(one.loses for one in analyze(rows, segments="shop", parts="segments").only.segments)
    assert named <= 3  # At 2.5% each, 4 of 30 have a chance of 0.6%.


def uplift(n=4000):
    rng = np.random.default_rng(0)
    score, treated = rng.random(n), rng.random(n) < 0.5
    outcome = (rng.random(n) < 0.1 + 0.6 * score * treated).astype(float)
    return pl.DataFrame({"uplift_score": score, "treatment": treated, "outcome": outcome})


def test_nobody_is_to_be_treated_where_that_is_the_best_cut_off():
    text = said(uplift(), per_point=1, cost=5)
    assert "Treat nobody" in text and "highest scores first" not in text
    assert "Where to stop is under Value. At a cost of 5 or more, treat nobody." in said(
        uplift(), per_point=1, cost=[0.1, 5]
    )


@pytest.mark.parametrize("lift", [0.02, 0])
def test_rejected_rows_that_block_the_gate_are_to_be_mended(lift):
    text = said(pl.concat([pairs(lift), pairs(lift, 100).with_columns(score_b=float("inf"))]))
    assert "Mend the fault in the data" in text and "Records were rejected for not_finite." in text
    assert "collect more" not in text


@pytest.mark.parametrize("format", ["json", "markdown", "html"])
def test_no_format_passes_a_file_that_ends_in_a_loss(format):
    minutes = np.arange(7 * 24 * 60)
    frame = pairs(
        np.where(minutes < minutes[-120], 0.05, -0.03), len(minutes), timestamp=1.7e9 + 60 * minutes
    )
    text = formats.render(analyze(frame), format, Source("input"))
    assert "In the last window the mean lift is -" in text
    assert not any(sign in text for sign in ("✓ Pass", "oll B out", '"verdict":"pass"'))


def plots_of(frame):
    blocks = [block for section in sections.details(analyze(frame).only) for block in section.blocks]
    return {block.name: block.figure for block in blocks if isinstance(block, Plot)}


@pytest.mark.parametrize("arm", ["score_a", "score_b"])
def test_a_wild_score_leaves_the_plots_readable(arm):
    frame = pairs(0.02, 450, timestamp=1.7e9 + 60 * np.arange(450))
    frame[7, arm] = -999
    plots = plots_of(frame)
    assert max(map(abs, plots["distribution"]["layout"]["xaxis"]["range"])) < 1
    assert max(map(abs, plots["temporal"]["layout"]["yaxis"]["range"])) < 1
    assert max(abs(at or 0) for trace in plots["envelope"]["data"] for at in trace["x"] + trace["y"]) < 2
    assert "The wild value -999 outweighs" in said(frame)


def test_a_wild_outcome_leaves_the_plots_readable():
    frame = uplift()
    frame[7, "outcome"] = 999_999
    plots = plots_of(frame)
    assert max(map(abs, plots["gain"]["data"][0]["y"])) < frame.height
    assert max(map(abs, (y for trace in plots["deciles"]["data"] for y in trace["y"]))) < 2

"""Challengers against one incumbent, ranked."""

import re

import numpy as np
import polars as pl
import pytest
from scipy import stats
from typer.testing import CliRunner

from streamwatch.analysis import Options
from streamwatch.analysis.reports import analyze_events, analyze_summaries
from streamwatch.cli import app
from streamwatch.events.batch import Events
from streamwatch.report import formats
from streamwatch.report.blocks import Source
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.stats.ranking import rank
from streamwatch.summary import fold

N = 3000
RANKING = Options(parts=("ranking",))


def frames(rng, lifts, n=N):
    a, shared, keys = rng.normal(size=n), rng.normal(size=n), rng.integers(2**63, size=n, dtype=np.uint64)
    return {
        name: pl.DataFrame({"key": keys, "score_a": a, "score_b": a + shared + rng.normal(lift, 0.1, n)})
        for name, lift in lifts.items()
    }


def events_of(pairs):
    keys = {name: SeriesKey("shadow", challenger=name) for name in pairs}
    rows = [
        one.with_columns(series=pl.lit(keys[name].id, pl.Int64), time=pl.lit(0, pl.Int64)).sample(
            fraction=1, shuffle=True, seed=at
        )
        for at, (name, one) in enumerate(pairs.items())
    ]
    return Events({key.id: key for key in keys.values()}, pairs=pl.concat(rows))


def report_of(pairs, **rules):
    return analyze_events(events_of(pairs), Settings(defaults=rules), RANKING, {}, "")


@pytest.mark.parametrize("sign", [1, -1])
def test_gaps_are_paired_t_intervals_with_bonferronis_correction(sign):
    pairs = frames(np.random.default_rng(0), {"net": 0.1, "linear": 0.08, "trees": 0.12})
    [found] = report_of(pairs, higher_is_better=sign > 0).rankings
    assert [key.challenger for key in found.series] == ["trees", "net", "linear"][::sign]
    assert len(found.gaps) == 3
    for one in found.gaps:
        first, second = (sign * pairs[name]["score_b"].to_numpy() for name in (one.first, one.second))
        expected = stats.ttest_rel(first, second).confidence_interval(1 - 0.05 / 3)
        assert (one.n, one.gap.low, one.gap.high) == pytest.approx((N, *expected))
        assert one.gap.low > 0  # though the intervals of the lifts overlap


def test_a_challenger_that_skips_the_hard_requests_is_not_put_first():
    pairs = frames(np.random.default_rng(0), {"picky": 0.0, "sound": 0.1})
    pairs["picky"] = pairs["picky"].filter(pl.col("score_b") - pl.col("score_a") > -1)
    report = report_of(pairs)
    [found] = report.rankings
    assert report.results[0].result.mean.value > report.results[1].result.mean.value
    assert [key.challenger for key in found.series] == ["sound", "picky"]
    assert found.gaps[0].n == pairs["picky"].height
    assert found.gaps[0].gap.value == pytest.approx(0.1, abs=0.01)


def test_challengers_without_shared_ids_have_no_gap_and_names_stay_text():
    rng = np.random.default_rng(0)
    report = report_of(frames(rng, {"<b>": 0.5}) | frames(rng, {"net": 0.0}))
    assert report.rankings[0].gaps[0].gap is None
    page = formats.render(report, "html", Source("", []))
    assert "&lt;b&gt; against net" in page
    assert "not comparable" in page


def test_stored_windows_are_ranked_from_their_samples():
    events = events_of(frames(np.random.default_rng(0), {"net": 0.1, "trees": 0.12}))
    summaries = {events.names[series]: one for series, _, one in fold(events, None, reservoir=1000)}
    [found] = analyze_summaries(summaries, Settings(), RANKING).rankings
    assert (found.sampled, found.gaps[0].first, found.gaps[0].n) == (True, "trees", 1000)


def test_equal_challengers_are_told_apart_in_at_most_one_run_of_twenty():
    rng, runs, lifts = np.random.default_rng(0), 300, dict.fromkeys("abcd", 0.0)
    wrong = sum(
        any(one.gap.side() for one in rank(frames(rng, lifts, 100), lifts, True, 0.95)[1])
        for _ in range(runs)
    )
    assert 0 < wrong <= stats.binom.ppf(0.99, runs, 0.05)


def test_a_report_of_files_ranks_the_challengers_that_it_is_given(tmp_path):
    rng = np.random.default_rng(0)
    label = rng.normal(size=200)
    rows = [
        pl.DataFrame({"id": range(200), "arm": arm, "prediction": label + rng.normal(0, error, 200)})
        for arm, error in (("a", 3), ("net", 2), ("trees", 1))
    ]
    pl.concat(rows).write_csv(tmp_path / "predictions.csv")
    pl.DataFrame({"id": range(200), "label": label}).write_csv(tmp_path / "labels.csv")
    flags = ["--loss", "squared_error", "--challengers", "net,trees", "--set", "experiment=eta"]
    text = CliRunner().invoke(app, ["report", *map(str, tmp_path.iterdir()), *flags]).stdout
    assert re.search(r"trees against net +better +200", text)

from typing import get_args

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamwatch
from streamwatch.analysis import Options, analyze_events, analyze_summaries
from streamwatch.analysis.model import SeriesPart
from streamwatch.engine.finite.collect import collect
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.sources.table import RecordTable
from streamwatch.summary import Summary, decode, encode, fold, merge

SETTINGS = Settings.model_validate({"evaluate_every": "1h", "segments": ["country"]})
ALL = Options(parts="all")


def events_of(frame):
    return collect([RecordTable("simulated", frame, lambda _: b"")], SETTINGS).events


def stored(frame, reservoir=2048):
    events, slices = events_of(frame), {}
    for series, start, summary in fold(events, SETTINGS.evaluate_every, reservoir):
        slices.setdefault(events.names[series], []).append(
            (start, start + SETTINGS.evaluate_every, decode(*encode(summary)))
        )
    windows = {key: merge(summary for *_, summary in intervals) for key, intervals in slices.items()}
    return analyze_summaries(windows, SETTINGS, ALL, slices)


def test_a_stored_window_agrees_with_the_file_and_says_what_it_sampled(rows):
    window, exact = stored(rows).only, analyze_events(events_of(rows), SETTINGS, ALL, {}, "").only
    assert window.sampled == dict.fromkeys(["worst_pairs", "envelope", "causal"], 2048)
    assert window.segment_tails_from == 2048
    assert not exact.sampled
    assert window.absent.keys() == exact.absent.keys() == {"cutoff", "value"}
    assert (window.distribution, window.sensitivity) == (exact.distribution, exact.sensitivity)
    assert window.gain.gain == pytest.approx(exact.gain.gain)
    assert sum(point.n for point in window.temporal.points) == pytest.approx(6000, abs=80)
    assert sum(each.n for each in window.time_slices) == 6000


def test_a_window_without_rows_or_events_gives_reasons(rows):
    bare = stored(rows.head(500), reservoir=0).only
    assert bare.absent["envelope"] == "no rows are kept for this window"
    assert {each.value: each.figures.n for each in bare.segments} == dict(
        rows.head(500)["country"].value_counts().iter_rows()
    )
    assert bare.deciles
    empty = analyze_summaries({SeriesKey("x"): Summary()}, SETTINGS, ALL).only
    assert empty.absent.keys() == set(get_args(SeriesPart))
    assert empty.result.gate.verdict == "inconclusive"


def test_segments_and_worst_pairs_are_those_of_the_rows(rows):
    found = streamwatch.analyze(rows, segments="country", higher_is_better=False).only
    lifts = rows.with_columns(d=pl.col("score_a") - pl.col("score_b"))
    means = dict(lifts.group_by("country").agg(pl.col("d").mean()).iter_rows())
    assert {each.value: each.figures.mean.value for each in found.segments} == pytest.approx(means)
    assert sum(each.share for each in found.segments) == pytest.approx(1)
    assert [pair.difference for pair in found.worst_pairs] == lifts["d"].sort().head(10).to_list()


def test_a_time_slice_is_ranked_on_its_own(rows):
    slices = streamwatch.analyze(rows, parts="time_slices", slice_every="5d").only.time_slices
    alone = [streamwatch.stats.Ranking(half).figures() for half in (rows.head(3000), rows.tail(3000))]
    assert [each.auuc.value for each in slices] == pytest.approx([each.auuc.value for each in alone])
    assert [each.qini.value for each in slices] == pytest.approx([each.qini.value for each in alone])


def test_exposures_whose_outcomes_may_yet_come_give_no_auuc():
    start = 1_700_000_000
    exposures = pl.DataFrame(
        {"id": range(10), "timestamp": start, "uplift_score": 0.5, "treatment": [0, 1] * 5}
    )
    outcomes = pl.DataFrame({"id": [0, 1], "timestamp": start + 3600, "outcome": 1})
    events = pl.concat([exposures, outcomes], how="diagonal")
    report = streamwatch.analyze(events, attribution="24h")
    assert (report.rejected, report.only.result.auuc) == ({"outcome_pending": 10}, None)
    assert "outcome_pending: 10" in report.only.result.absent["auuc"]
    assert streamwatch.analyze(events, attribution="1h").only.result.n == 10


def test_count_events_get_the_parts_that_suit_them():
    clicks = np.random.default_rng(0).binomial(20, np.linspace(0, 0.3, 300), (2, 300))
    shown = np.full(300, 20)
    found = streamwatch.analyze(
        {"clicks_a": clicks[0], "impressions_a": shown, "clicks_b": clicks[1], "impressions_b": shown}
    ).only
    assert found.result.method == "beta-binomial"
    assert found.sensitivity[0].ue.value > found.sensitivity[1].ue.value == found.result.ue.value
    assert "count events" in found.absent["envelope"]


def test_metrics_and_models_of_the_same_ids_are_brought_together(rows):
    rival = rows.with_columns(version=pl.lit("v2"), uplift_score=pl.col("score_a"))
    other_outcome = rows.with_columns(metric=pl.lit("visits"), outcome=~pl.col("outcome"))
    other_ids = rows.with_columns(metric=pl.lit("later"), id=pl.col("id") + 6000)
    frame = pl.concat([rows, rival, other_outcome, other_ids], how="diagonal").gather_every(2)
    for report, n in ((streamwatch.analyze(frame), 3000), (stored(frame), 2048)):
        (joint,), (comparison,) = report.joint, report.comparisons
        assert [bound.metric for bound in joint.bounds] == ["score", "visits"]
        assert comparison.series == [SeriesKey("shop"), SeriesKey("shop", version="v2")]
        assert comparison.differences[0].auuc.low > 0
        assert (joint.n, joint.sampled) == (comparison.n, comparison.sampled) == (n, n < 3000)


NUMBERS = st.sampled_from([0.0, 1.0, -1.0, 0.1, 5e-324, 1e-300, 1e25, 9.9e49, -9.9e49])


@given(
    st.lists(st.tuples(NUMBERS, NUMBERS, st.booleans(), st.integers(0, 9)), min_size=1, max_size=8),
    st.sampled_from([1, 100]),
    st.sampled_from([[], ["unit"], ["propensity"], ["unit", "propensity"]]),
    st.sampled_from([0.4, 1.1e-50]),
)
def test_every_part_is_there_or_has_a_reason_whatever_the_numbers(records, copies, dropped, propensity):
    frame = pl.DataFrame(records * copies, ["score_a", "score_b", "treatment", "unit"], orient="row")
    frame = frame.with_columns(
        uplift_score="score_a",
        outcome="score_b",
        country="unit",
        propensity=propensity,
        timestamp=1_700_000_000 + pl.col("unit") * 3600,
    )
    found = streamwatch.analyze(frame.drop(dropped), segments="country", volume=9, per_point=9).only
    for part in get_args(SeriesPart):
        assert (getattr(found, part) is None) == (part in found.absent)


def test_the_pending_end_of_a_clean_log_is_no_fault():
    random, n = np.random.default_rng(0), 3000
    exposures = pl.DataFrame({"id": range(n), "uplift_score": random.random(n)}).with_columns(
        timestamp=1_700_000_000 + pl.col("id") * 288, treatment=pl.col("id") % 2
    )
    outcomes = exposures.filter(pl.col("uplift_score") > 0.5, treatment=1).select(
        "id", "timestamp", outcome=1
    )
    result = streamwatch.analyze(pl.concat([exposures, outcomes], how="diagonal"), parts=()).only.result
    assert result.rejected["outcome_pending"] >= 300
    assert result.gate.verdict == "pass"

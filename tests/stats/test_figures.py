import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamwatch.events.batch import Events
from streamwatch.results import Estimate
from streamwatch.settings.experiment import Rules
from streamwatch.stats.figures import figures
from streamwatch.summary import Summary, decode, encode, merge, summarize
from streamwatch.summary.counts import COLUMNS
from tests.summaries import of_pairs, of_uplift
from tests.summary.simulated import rows

RULES = Rules()
STATISTICS = ("ue", "floor", "mean", "auuc", "qini", "ate", "disagreement")

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def counts(*columns):
    named = {name: np.asarray(column, float) for name, column in zip(COLUMNS, columns, strict=True)}
    return summarize(Events(counts=rows(np.random.default_rng(0), len(columns[0]), **named)), reservoir=0)


@pytest.mark.parametrize("name", ["trec8_ap.csv", "wmt20_ende.csv", "elec2.csv"])
def test_public_pairs(public_data, expected, name):
    frame, wanted = pl.read_csv(public_data / name, infer_schema_length=None), dict(expected[name])
    rules = Rules(bounds=wanted.pop("bounds"))
    found = figures(of_pairs(frame["score_a"], frame["score_b"], exact=True), rules)
    values = found.model_dump() | {each: getattr(found, each).value for each in ("ue", "floor", "mean")}
    assert {field: values[field] for field in wanted} == pytest.approx(wanted, rel=1e-12)


def test_public_uplift(public_data, expected):
    frame, wanted = pl.read_csv(public_data / "hillstrom.csv"), expected["hillstrom.csv"]
    summary = of_uplift(*frame.select("uplift_score", "treatment", "outcome"), exact=True)
    found = figures(summary, RULES)
    assert (found.n, found.treated) == (wanted["n"], wanted["treated"])
    assert len(summary.uplift.histogram.low) == wanted["distinct_scores"]
    for name in ("auuc", "qini", "ate"):
        assert getattr(found, name).value == pytest.approx(wanted[name], rel=1e-12)


def test_a_positive_ue_can_hide_a_worse_candidate():
    found = figures(of_pairs(np.zeros(100), [-0.5] * 90 + [0.1] * 10), RULES)
    assert (found.ue.value, found.floor.value, found.mean.value) == pytest.approx((0.1, -0.5, -0.44))
    assert found.mean.high < 0


def test_lower_is_better_is_the_arms_swapped():
    rng = np.random.default_rng(0)
    a, b, unit = rng.normal(size=500), rng.lognormal(size=500), rng.integers(0, 50, 500)
    found, swapped = (
        figures(of_pairs(a, b, unit), Rules(higher_is_better=False)),
        figures(of_pairs(b, a, unit), RULES),
    )
    for name in ("ue", "floor", "mean"):
        assert dict(getattr(found, name)) == pytest.approx(dict(getattr(swapped, name)))
    assert (found.wins, found.losses, found.mean_a) == (swapped.wins, swapped.losses, swapped.mean_b)


def test_identical_arms_give_zeros_and_a_note():
    summary = of_pairs([0.7] * 500, [0.7] * 500)
    found = figures(summary, RULES)
    assert found.ue == found.floor == Estimate(value=0, low=0, high=0)
    assert (found.mean, found.std, found.t_test_p) == (Estimate(value=0, low=None, high=None), 0, None)
    assert "identical" in found.notes[0]
    bounded = figures(summary, Rules(bounds=(0, 1))).mean
    assert -0.01 < bounded.low < 0 < bounded.high < 0.01


def test_a_constant_loss_is_clear_but_not_certain():
    mean = figures(merge([of_pairs([0.7] * 100, [0.6] * 100)] * 3), RULES).mean
    assert mean.low < mean.value < mean.high < -0.09


@pytest.mark.parametrize(("bounds", "span"), [(None, 0.25), ((0, 1), 1), ((0.3, 1), 0.75)])
def test_one_pair_is_bounded_only_by_the_range(bounds, span):
    found = figures(of_pairs([0.25], [0.5]), Rules(bounds=bounds))
    assert found.ue == Estimate(value=0.25, low=-span, high=span)
    assert (found.mean, found.std) == (Estimate(value=0.25, low=None, high=None), None)


def test_one_unit_bounds_nothing():
    found = figures(of_pairs(np.zeros(999), np.linspace(0, 0.5, 999), [7] * 999), Rules(bounds=(0, 1)))
    assert (found.ue.low, found.ue.high, found.mean.low, found.mean.high) == (-1, 1, None, None)
    assert "one unit" in found.notes[0]


def test_no_conversions_give_no_certainty():
    found = figures(of_uplift(np.arange(100), np.arange(100) % 2, np.zeros(100)), RULES)
    assert found.auuc == found.qini == found.ate == Estimate(value=0, low=None, high=None)


def test_tallies_say_why_there_is_no_data():
    found = figures(Summary(tallies={"missing_score": 1200, "unmatched_a": 3}), RULES)
    assert (found.n, found.rejected, found.match_rate, found.unmatched_a) == (
        0,
        {"missing_score": 1200},
        0,
        3,
    )
    assert set(found.absent) == set(STATISTICS)
    assert "missing_score: 1,200" in found.absent["ue"]
    assert "no partner (A: 3, B: 0)" in found.absent["ue"]


def test_a_huge_score_spoils_only_what_it_overflows():
    found = figures(of_pairs([0] * 99 + [-1e308], [1] * 99 + [1e308]), RULES)
    assert (found.n, found.ue.value, found.mean) == (100, 1, None)
    assert "too large" in found.absent["mean"]
    assert figures(of_pairs([0, 0], [1.5e308, 1.7e308]), RULES).mean.value == pytest.approx(1.6e308)


numbers = st.sampled_from([0, 1, 1.7e308, -1.7e308, 1e154, 5e-324, 1e-160]) | st.floats(
    allow_nan=False, allow_infinity=False
)
chances = st.floats(0, 1, exclude_min=True, exclude_max=True) | st.just(np.nan)
records = st.tuples(numbers, numbers, st.booleans(), chances, st.sampled_from([None, *"abcd"]))


@settings(max_examples=400)
@given(st.lists(st.lists(records, min_size=1, max_size=8), min_size=1, max_size=3), st.booleans())
def test_any_finite_values_give_a_figure_or_a_reason(parts, higher_is_better):
    summaries = []
    for part in parts:
        a, b, treated, propensity, unit = zip(*part, strict=True)
        summaries += [of_pairs(a, b, unit), of_uplift(a, treated, b, propensity, unit)]
    found = figures(
        merge(decode(*encode(each)) for each in summaries), Rules(higher_is_better=higher_is_better)
    )
    for name in STATISTICS:
        value = getattr(found, name)
        assert (value is None) == (name in found.absent)
        if value:
            assert value.low is None or value.low <= value.value
            assert value.high is None or value.high >= value.value


def test_counts_get_the_beta_binomial_ue_from_the_body_alone():
    summary = decode(encode(counts([0], [10], [1], [10]))[0])
    found = figures(summary, Rules(prior=(1, 1)))
    assert (found.method, found.mean.value) == ("beta-binomial", 0.1)
    assert (found.ue.value, found.floor.value) == pytest.approx((0.305, -0.121), abs=0.002)
    turned = figures(summary, Rules(prior=(1, 1), higher_is_better=False))
    assert (turned.ue.value, turned.mean.value) == (-found.floor.value, -0.1)


@pytest.mark.parametrize("typical", [2, 200])
def test_the_mean_of_counts_does_not_depend_on_impressions(typical):
    rng = np.random.default_rng(0)
    rate, (shown_a, shown_b) = rng.beta(2, 18, 20_000), rng.poisson(typical, (2, 20_000))
    summary = counts(rng.binomial(shown_a, rate), shown_a, rng.binomial(shown_b, rate + 0.03), shown_b)
    found = figures(summary, RULES)
    assert found.n == 20_000
    assert found.mean.value == pytest.approx(0.03, abs=0.008)  # 3 s.e. at 2 impressions
    assert "sample of 2,048" in found.notes[0]


def test_counts_without_impressions_are_events_without_figures():
    found = figures(counts([0, 0], [0, 0], [0, 0], [0, 0]), RULES)
    assert (found.n, found.ue, found.mean) == (2, None, None)
    assert "impressions" in found.absent["mean"]


@pytest.mark.parametrize(("pairs", "method", "mean"), [(1, "beta-binomial", 0.5), (2, "empirical", 7)])
def test_of_pairs_and_counts_the_commoner_kind_is_read(pairs, method, mean):
    found = figures(
        merge([counts([0, 0], [2, 2], [1, 1], [2, 2]), of_pairs([0] * pairs, [7] * pairs)]), RULES
    )
    assert (found.n, found.method, found.mean.value) == (2 + pairs, method, mean)
    assert "a metric of its own" in found.notes[0]

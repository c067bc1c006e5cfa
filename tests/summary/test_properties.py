"""What holds for every summary, over all kinds of events and shapes of score."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamwatch.events.batch import Events
from streamwatch.summary import Summary, decode, encode, merge, summarize
from tests.summary.comparison import mismatches
from tests.summary.simulated import SHAPES, mixed, split

generators = st.integers(0, 2**32).map(np.random.default_rng)
options = st.fixed_dictionaries(
    {
        "n": st.sampled_from([1, 2, 60, 3000, 12_000]),
        "shape": st.sampled_from(list(SHAPES)),
        "sparse": st.booleans(),
        "tied_keys": st.booleans(),
    }
)


@settings(max_examples=100)
@given(generators, options, st.booleans())
def test_parts_merge_to_the_whole_in_any_order(rng, options, exact):
    events = mixed(rng, **options)
    parts = [decode(*encode(summarize(part, exact, 50))) for part in split(rng, events, 5)]
    while len(parts) > 1:
        parts = [parts[i] for i in rng.permutation(len(parts))]
        taken = rng.integers(2, 4)
        parts = [merge(parts[:taken]), *parts[taken:]]
    assert not list(mismatches(parts[0], summarize(events, exact, 50)))


@given(generators, options, st.booleans())
def test_a_restored_summary_equals_the_original(rng, options, exact):
    summary = summarize(mixed(rng, **options), exact, 50)
    body, sample = encode(summary)
    assert not list(mismatches(decode(body, sample), summary))
    assert encode(decode(body)) == (body, b"")


@given(generators, options)
def test_an_empty_summary_changes_nothing(rng, options):
    summary = summarize(mixed(rng, **options))
    assert not list(mismatches(merge([Summary(), summary, summarize(Events())]), summary))


@pytest.mark.parametrize("shape", SHAPES)
def test_size_is_bounded(shape):
    rng = np.random.default_rng(0)
    summary = merge(summarize(mixed(rng, 50_000, shape, sparse=True)) for _ in range(3))
    assert len(summary.pairs.histogram.low) <= 8192
    assert len(summary.uplift.histogram.low) <= 2048
    assert max(map(len, encode(summary))) < 800_000  # all three kinds, with units and weights


def test_a_long_stream_of_parts_merges_to_the_whole():
    rng = np.random.default_rng(0)
    events = mixed(rng, 12_000)
    assert not list(mismatches(merge(map(summarize, split(rng, events, 150))), summarize(events)))


def test_one_bounded_part_bounds_the_merge():
    rng = np.random.default_rng(0)
    large, small = mixed(rng, 20_000), Events(uplift=mixed(rng, 5).uplift)
    merged = merge([summarize(large, exact=True), summarize(small)])
    assert not list(mismatches(merged, summarize(Events.concat([large, small]))))


def test_a_part_without_rows_leaves_no_biased_sample():
    rng = np.random.default_rng(0)
    whole, bare = summarize(mixed(rng, 100)), summarize(mixed(rng, 100), reservoir=0)
    assert merge([whole, bare]).sample.pairs.is_empty()


def test_the_comparison_notices_one_other_value():
    events = mixed(np.random.default_rng(0), 20_000)
    changed = events.pairs.with_columns(events.pairs["score_b"].clone().scatter(7, 0.123))
    found = list(mismatches(summarize(Events(pairs=changed)), summarize(Events(pairs=events.pairs))))
    assert "summary.pairs.d.mean" in found

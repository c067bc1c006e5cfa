import random

import polars as pl
import pytest

from streamwatch.engine.finite.collect import collect
from streamwatch.errors import InputError
from streamwatch.events.attribution import attribute, scope_of
from streamwatch.events.parse import Parsed, Parser
from streamwatch.settings.root import Settings
from streamwatch.sources.table import RecordTable
from streamwatch.summary import summarize
from streamwatch.times import DAY, HOUR
from tests.records import TEN, pair, separate, table


def collected(records, as_of=None, **config):
    settings = Settings(**config)
    return collect([table(records, settings)], settings, as_of)


def half(id, arm, **fields):
    return {"experiment": "x", "timestamp": TEN, "id": id, "arm": arm, "score": 1} | fields


def exposure(id, **fields):
    return {"experiment": "x", "timestamp": TEN, "id": id, "uplift_score": 0.5, "treatment": 1} | fields


def test_a_duplicate_repeats_series_kind_arm_and_id():
    distinct = [pair(id=1), pair(id=1, metric="m"), pair(id=1, version="v"), pair(id=1, experiment="y")]
    distinct += [half(1, "a"), half(1, "b"), exposure(1, outcome=1), pair(id=1, timestamp=TEN + 2 * HOUR)]
    result = collected(distinct * 2 + [pair(), pair()])
    assert result.rejected == {"duplicate": len(distinct)}
    assert (result.events.pairs.height, result.events.uplift.height) == (8, 1)


def test_shuffled_and_repeated_parts_join_to_the_whole():
    joined, apart = separate(500)
    apart += apart[::7]
    random.Random(1).shuffle(apart)
    ours, reference = (collected(records, TEN + 2 * DAY).events for records in (apart, joined))
    for kind, columns in (("pairs", ["score_a", "score_b"]), ("uplift", ["treatment", "outcome"])):
        rows = [sorted(getattr(one, kind).select("id", "time", *columns).rows()) for one in (ours, reference)]
        assert len(rows[0]) == 500
        assert rows[0] == rows[1]


def test_halves_that_do_not_belong_together_are_unmatched_by_arm():
    records = [half(1, "a"), half(1, "b", timestamp=TEN + 500), half(2, "a"), half(3, "a")]
    records += [half(4, "a"), half(4, "b", timestamp=TEN + 501)]
    records += [half(5, "a", context_hash="p"), half(5, "b", context_hash="q")]
    summary = summarize(collected(records, defaults={"pair_tolerance": "500ms"}).events)
    assert summary.tallies == {"matched": 1, "unmatched_a": 4, "unmatched_b": 2}


def test_an_outcome_belongs_to_the_version_that_predicted_within_the_window():
    records = [exposure(1, version="old"), exposure(1, experiment="y"), exposure(2), exposure(3)]
    records += [{"id": 1, "outcome": 5, "timestamp": TEN + HOUR, "version": "new"}]
    records += [{"id": 2, "outcome": 7, "timestamp": TEN + HOUR, "experiment": "y"}]
    records += [{"id": 3, "outcome": 9, "timestamp": TEN + DAY + 1}]
    events = collected(records).events
    rows = events.uplift.select("series", "id", "outcome").rows()
    found = {(str(events.names[series]), id): outcome for series, id, outcome in rows}
    assert found == {("x@old", "1"): 5, ("y", "1"): 5, ("x", "2"): 0, ("x", "3"): 0}


def test_an_input_that_is_mostly_rejected_is_refused_with_the_cause():
    with pytest.raises(InputError, match=r"(?s)2 of 3 rows.*out_of_bounds.*line 2"):
        collected([pair(), pair(score_a=4), pair(score_a=5)], defaults={"bounds": [0, 1]})


def test_an_outcome_finds_its_exposure_under_a_decomposed_name():
    names = {"experiment": "cafe\u0301", "metric": "cafe\u0301"}
    records = [exposure(1, **names), {"id": 1, "outcome": 5, "timestamp": TEN, **names}]
    assert collected(records, TEN + DAY).events.uplift["outcome"].to_list() == [5]


@pytest.mark.parametrize(
    ("exposed", "converted", "outcome"),
    [
        (7, 7.0, 5),
        (7.0, 7, 5),
        ("-7", "-7.0", 5),
        (7.0, 7.0, 5),
        (70, 7.0, 0),
        (2**53, float(2**53 + 1), 0),
        (7, 7.5, 0),
        ("v7", "v7.0", 0),
    ],
)
def test_an_outcome_finds_a_whole_number_that_was_written_as_a_float(exposed, converted, outcome):
    records = [exposure(exposed), {"id": converted, "outcome": 5, "timestamp": TEN}]
    assert collected(records, TEN + DAY).events.uplift["outcome"].to_list() == [outcome]


def test_an_outcome_that_is_stored_under_its_own_spelling_still_counts():
    settings, parsed = Settings(), Parsed()
    Parser(settings).parse(table([exposure(7.0)], settings), parsed)
    (read,) = parsed.events
    stored = read.exposures.select("time", "key", outcome=5.0)
    stored = stored.with_columns(scope=scope_of(stored))
    assert attribute(read.exposures, [stored], read.names, settings).uplift["outcome"].to_list() == [5]


def test_a_float_is_spelt_alike_in_any_batch():
    batches = [
        [pair(version=number, id=number) for number in numbers] for numbers in ([2.0], [2.0, 2.1, None])
    ]
    found = collect([RecordTable("frame", pl.DataFrame(rows), lambda _: b"") for rows in batches], Settings())
    assert sorted(map(str, found.events.names.values())) == ["x", "x@2", "x@2.1"]
    assert found.rejected == {"duplicate": 1}


def test_an_event_ahead_of_the_clock_matures_no_exposure():
    settings = Settings()
    records = [exposure(1), {"id": 1, "outcome": 1, "timestamp": TEN}, pair(timestamp=TEN + 2 * DAY)]
    for now, pairs, rejected in (
        (TEN + DAY, 0, {"outcome_pending": 1, "future_timestamp": 1}),
        (TEN + 2 * DAY, 1, {}),
    ):
        found = collect([table(records, settings)], settings, now=now)
        assert (found.events.pairs.height, found.rejected) == (pairs, rejected)

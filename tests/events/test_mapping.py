import pytest

from streamwatch.cli.options import ReadingFlags, settings_from
from streamwatch.engine.finite.collect import collect
from streamwatch.settings.root import Settings
from streamwatch.times import DAY
from tests.records import TEN, pair, table


def read(records, *mappings, origin="events"):
    settings = Settings(mappings=mappings)
    return collect([table(records, settings, origin)], settings, as_of=TEN + 2 * DAY)


def metrics(found):
    return sorted(found.events.names[series].metric for series in found.events.pairs["series"])


def named(metric, **mapping):
    return {"constants": {"metric": metric}} | mapping


def test_an_id_that_is_the_unit_still_joins():
    common = {"experiment": "x", "timestamp": TEN}
    exposures = [common | {"id": n, "uplift_score": n, "treatment": n % 2} for n in range(4)]
    found = read([*exposures, {"id": 3, "outcome": 1, "timestamp": TEN}], {"fields": {"unit": "id"}})
    uplift = found.events.uplift.sort("uplift_score")
    assert (uplift["outcome"].to_list(), uplift["unit"].n_unique(), found.rejected) == ([0, 0, 0, 1], 4, {})


def test_an_id_that_is_the_unit_makes_no_pair_a_repeat():
    found = read([pair(id=1, score_b=score) for score in (0, 1, 1)], {"fields": {"unit": "id"}})
    assert (found.events.pairs.height, found.events.pairs["unit"].n_unique(), found.rejected) == (3, 1, {})


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"match": "events"}, {"match": "events", "where": {"type": "b"}}, ["first", "second"]),
        ({"match": "events"}, {"match": ["events", "more"]}, ["first", "second", "second"]),
        ({"match": "ev*"}, {"match": "events", "where": {"type": "b"}}, ["first", "second"]),
        ({"match": "events"}, {"match": "*"}, ["first"]),
    ],
)
def test_a_record_goes_to_the_first_mapping_of_its_topic_that_takes_it(first, second, expected):
    records = [*(pair(type=kind) for kind in "abc"), b"{"]
    found = read(records, named("first", where={"type": "a"}, **first), named("second", **second))
    assert (metrics(found), found.rejected) == (expected, {"invalid_json": 1})


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {}),
        ({}, {"type": "a"}),
        ({"type": "a"}, {"country": "NO"}),
        ({"t": ["a", "b"]}, {"t": ["b", "c"]}),
    ],
)
def test_a_mapping_that_would_lose_its_records_to_another_is_refused(first, second):
    with pytest.raises(ValueError, match=r"0 and 1 both match t.*`each`"):
        Settings(mappings=[{"match": "t", "where": first}, {"match": "t", "where": second}])


@pytest.mark.parametrize(("kind", "expected"), [("a", "first"), ("b", "second"), ("c", "rest")])
def test_a_where_flag_leaves_each_record_to_its_own_mapping(tmp_path, kind, expected):
    mappings = [named("first", where={"type": "a"}), named("second", where={"type": "b"}), named("rest")]
    (tmp_path / "c.yaml").write_text(f"mappings: {mappings}")
    settings = settings_from(tmp_path / "c.yaml", ReadingFlags(where=[f"type={kind}"]))
    assert metrics(collect([table([pair(type=one) for one in "abc"], settings)], settings)) == [expected]


def test_a_third_treatment_is_skipped_only_where_both_are_named():
    records = [
        {"experiment": "x", "uplift_score": 1, "outcome": 0, "treatment": one}
        for one in ("mail", "None", "no", "sms")
    ]
    found = read(records, {"treated": "mail", "control": "none"})
    assert (found.events.uplift["treatment"].to_list(), found.rejected) == ([True, False], {})
    assert read(records, {"treated": "mail"}).rejected == {"unknown_treatment": 1, "missing_treatment": 1}

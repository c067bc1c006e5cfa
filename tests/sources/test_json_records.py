import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamwatch.engine.ingest.intake import Intake
from streamwatch.settings.root import EVENT_FIELDS, Settings
from streamwatch.sources.json_records import JsonRecords
from streamwatch.sources.table import ERROR
from tests.records import TEN, pair, table

WANTED = {"name": "text", "a.b": "number", "at": "time"}


def rows(*values, max_bytes=1 << 20):
    return JsonRecords(WANTED, max_bytes).frame(values).to_dicts()


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (None, "tombstone"),
        (b"", "invalid_json"),
        (b"\xff\x7b", "invalid_json"),
        (b'{"name": "a"}{"name": "b"}', "invalid_json"),
        (b"[]", "not_an_object"),
        (b"\x00\x00\x00\x00\x07data", "needs_schema_registry"),
        (b'{"name": ["a"]}', "wrong_type"),
        (b'{"other":' + b"[" * 100_000, "too_deep"),
        (b'{"name": "' + b"x" * 2**20 + b'"}', "too_large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_costs_only_itself(value, reason):
    read = rows(b'{"name": "before"}', value, b'{"name": "after"}')
    assert [(row["name"], row[ERROR]) for row in read] == [("before", None), (None, reason), ("after", None)]


def test_nested_paths_dotted_keys_and_pretty_printing():
    read = rows(b'{"a": {"b": 1}}', b'{"a.b": 2}', b'{\n "a": {\n  "b": 3\n }\n}', b'{"a": null}')
    assert [row["a.b"] for row in read] == [1, 2, 3, None]


def test_a_field_that_first_appears_late_is_read():
    read = rows(*[b'{"name": "x"}'] * 5000, b'{"name": "y", "at": 7}')
    assert (len(read), read[0]["at"], read[-1]["at"]) == (5001, None, 7)


def test_unwanted_keys_and_nulls_that_first_appear_late_change_nothing():
    read = rows(b'{"name": "a"}', b'{"name": "b", "at": null}', b'{"name": "c", "x": [1]}', b'{"at": 4}')
    assert [(row["name"], row["at"], row[ERROR]) for row in read] == [
        ("a", None, None),
        ("b", None, None),
        ("c", None, None),
        (None, 4, None),
    ]


def test_a_value_is_spelt_alike_whatever_stands_beside_it():
    values = [b'{"name": 7}', b'{"name": true}', b'{"name": "x"}', b'{"name": 12345678901234567890123}']
    assert [row["name"] for row in rows(*values)] == [rows(value)[0]["name"] for value in values]


def test_nan_as_python_writes_it_is_a_number():
    assert math.isnan(rows(json.dumps({"a": {"b": math.nan}}).encode())[0]["a.b"])


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)
NESTED = st.recursive(
    st.none() | st.integers(0, 9) | st.just(math.nan),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab0"), inner) | inner.map(json.dumps)
    ),
    max_leaves=5,
)


@given(st.lists(st.dictionaries(st.sampled_from("abc"), NESTED), min_size=1, max_size=6))
def test_a_path_reads_the_same_whatever_records_came_before(records):
    wanted = dict.fromkeys(("a.0", "a.b.0", "a.1.a", "b.a"), "text")

    def read(some):
        found = JsonRecords(wanted, 1 << 20).frame([json.dumps(one).encode() for one in some])
        return [{path: value for path, value in row.items() if value} for row in found.to_dicts()]

    assert read(records) == [read([one])[0] for one in records]


ODD_EVENTS = st.dictionaries(st.sampled_from(EVENT_FIELDS), ANY_JSON, max_size=6)


@given(st.lists(st.none() | st.binary() | ODD_EVENTS | ODD_EVENTS.map(lambda odd: pair(**odd)), max_size=12))
def test_arbitrary_records_are_all_accounted_for_and_harm_no_other(records):
    settings = Settings()
    intake = Intake(settings)
    intake.add(table([*records, pair(experiment="the good one")], settings), TEN)
    work = intake.flush()
    assert work.accepted + work.rejected.total() == len(records) + 1
    assert [part.n for part in work.summaries if work.names[part.series].experiment == "the good one"] == [1]

"""The same records mean the same, however they arrive."""

import csv
import json
import math
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamwatch import analyze, stats
from streamwatch.analysis import Options, analyze_events
from streamwatch.engine.finite.collect import collect
from streamwatch.errors import InputError
from streamwatch.events import wanted
from streamwatch.settings.root import Settings
from streamwatch.sources.files import Files
from streamwatch.sources.table import RECORD_TIME, RecordTable
from streamwatch.times import parse_instant
from tests.records import TEN, table

FILES = ("csv", "jsonl", "parquet")
FRAMES = ("pandas", "polars")
EVERY_ROUTE = pytest.mark.parametrize("route", [*FILES, *FRAMES, "kafka"])


def write(path, records):
    if path.suffix == ".parquet":
        pl.DataFrame(records, infer_schema_length=None).write_parquet(path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(one) + "\n" for one in records))
    else:
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list({name: None for one in records for name in one}))
            writer.writeheader()
            for one in records:
                writer.writerow(
                    {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in one.items()}
                )


@pytest.fixture
def collected(tmp_path):
    def read(route, records, settings):
        if route == "kafka":
            read = table(records, settings)
            frame = read.frame.with_columns(pl.lit(TEN).alias(RECORD_TIME))
            return collect([RecordTable(read.origin, frame, read.raw)], settings)
        write(path := tmp_path / f"events.{route}", records)
        return collect(Files([str(path)], settings, partial(wanted, settings)), settings)

    return read


@pytest.fixture
def report(collected):
    def make(route, records, parts=(), **config):
        settings, records = Settings(**config), [{"experiment": "x"} | one for one in records]
        if route in FRAMES:
            frame = (
                pd.DataFrame(records)
                if route == "pandas"
                else pl.DataFrame(records, infer_schema_length=None)
            )
            return analyze(frame, settings=settings, parts=parts)
        found = collected(route, records, settings)
        return analyze_events(found.events, settings, Options(parts=parts), found.rejected, "")

    return make


def mostly_losing(field, present, missing):
    wins = [{"score_a": 0.5, "score_b": 0.6, field: present(number)} for number in range(60)]
    return wins + [{"score_a": 0.5, "score_b": 0.2, field: missing}] * 40


@EVERY_ROUTE
@pytest.mark.parametrize("word", ["NA", r"\N", "NULL"])
@pytest.mark.parametrize("field", ["id", "unit"])
def test_a_word_for_a_missing_id_or_unit_is_an_empty_cell(report, route, field, word):
    found, empty = (report(route, mostly_losing(field, "q{}".format, one)) for one in (word, None))
    result = found.only.result
    assert (result.n, result.mean.value, found.rejected) == (100, pytest.approx(-0.06), {})
    assert result.mean == empty.only.result.mean


@EVERY_ROUTE
@pytest.mark.parametrize("field", ["id", "unit", "version", "shop"])
def test_nan_among_numeric_labels_is_missing(report, route, field):
    records = mostly_losing(field, float if field in ("id", "unit") else lambda _: 2.0, math.nan)
    found = report(route, records, segments=["shop"])
    assert (sum(one.result.n for one in found.results), found.rejected) == (100, {})
    assert "nan" not in {one.result.version.lower() for one in found.results}


@EVERY_ROUTE
@pytest.mark.parametrize(("present", "missing"), [("0.5", "NA"), ("0.5", r"\N"), (0.5, math.nan)])
def test_a_missing_propensity_costs_no_row(report, route, present, missing):
    records = [
        {"uplift_score": n, "treatment": n % 2, "outcome": n % 3, "propensity": present if n < 6 else missing}
        for n in range(10)
    ]
    found = report(route, records)
    assert (found.only.result.n, found.rejected) == (10, {})


@EVERY_ROUTE
def test_na_is_a_value_of_a_segment(report, route):
    found = report(route, mostly_losing("region", lambda _: "EU", "NA"), ["segments"], segments=["region"])
    assert {one.value: one.figures.n for one in found.only.segments} == {"EU": 60, "NA": 40}


@EVERY_ROUTE
def test_kinds_of_event_can_share_a_table(report, route):
    halves = [{"id": "q", "arm": arm, "score": 0.5} for arm in "ab"]
    found = report(route, [{"score_a": 0.5, "score_b": 0.75}, *halves])
    assert (found.only.result.n, found.rejected) == (2, {})


@EVERY_ROUTE
def test_a_number_too_large_for_the_arithmetic_is_rejected(report, route):
    found = report(route, [{"score_a": 0.0, "score_b": score} for score in (0.25, 0.75, -1e160)])
    assert (found.only.result.mean.value, found.rejected) == (0.5, {"number_too_large": 1})


def test_a_frame_may_hold_nothing_but_an_array():
    frame, columns = {"s": np.array([[1, 2], [3, 5]])}, {"score_a": "s.0", "score_b": "s.1"}
    assert analyze(frame, columns=columns, parts=()).only.result.mean.value == 1.5
    with pytest.raises(InputError, match=r"no row has a value at the path 's\.2'"):
        analyze(frame, columns=columns | {"score_b": "s.2"})


def test_single_statistics_follow_the_same_rules():
    scores = ([0.0] * 6, [1.0, 2, 4, 8, 16, 32])
    with_words, with_nulls = (
        stats.pair_figures(*scores, unit=[*"abc", one, one, one]) for one in ("NA", None)
    )
    assert with_words == with_nulls
    with pytest.raises(InputError, match=r"score_b: expected a number below 1e\+50 in size, but row 1"):
        stats.pair_figures([0, 0], [1, 1e160])
    with pytest.raises(InputError, match="propensity: expected a number above 1e-50"):
        stats.causal_effect([0, 1], [1, 1], [0.5, 1e-200])
    with pytest.raises(InputError, match="count of days"):
        stats.temporal_envelope([0, 0], [1, 2], [19723, 19724])


@pytest.mark.parametrize("route", [*FILES, "kafka"])
@pytest.mark.parametrize(
    ("digits", "meant"),
    [
        (20240102, "2024-01-02T00:00:00Z"),
        (20240102.0, "2024-01-02T00:00:00Z"),
        (202401021305, "2024-01-02T13:05:00Z"),
        (20240102130509, "2024-01-02T13:05:09Z"),
        ("20240102T130509Z", "2024-01-02T13:05:09Z"),
        ("20240102T130509", "2024-01-02T13:05:09Z"),
        (1704200709, "2024-01-02T13:05:09Z"),
        (7, "1970-01-01T00:00:07Z"),
    ],
)
def test_digits_that_spell_a_date_are_that_date(collected, route, digits, meant):
    record = {"experiment": "x", "score_a": 0, "score_b": 1, "timestamp": digits}
    assert collected(route, [record], Settings()).events.pairs["time"].item() == parse_instant(meant)


@EVERY_ROUTE
@pytest.mark.parametrize("days", [19723, 45292])
def test_a_count_of_days_is_not_taken_for_seconds(report, route, days):
    records = [{"score_a": 0, "score_b": 1, "timestamp": days}]
    with pytest.raises(InputError, match="count of days.*time_unit"):  # noqa: RUF043
        report(route, records)
    assert report(route, records, mappings=[{"time_unit": "s"}]).only.result.n == 1


@pytest.mark.parametrize("route", [*FILES, *FRAMES])
def test_seconds_from_the_start_are_not_taken_for_dates(report, route):
    records = [{"score_a": 0, "score_b": 1, "timestamp": time} for time in (0, 900, 19723, 80000)]
    assert report(route, records).rejected == {}
    with pytest.raises(InputError, match="20240102.* may be a date"):  # noqa: RUF043
        report(route, [*records, records[0] | {"timestamp": 20240102}])


@pytest.mark.parametrize("route", [*FILES, *FRAMES])
def test_dates_as_people_write_them(report, route):
    records = [{"score_a": 0, "score_b": 1, "timestamp": day} for day in ("31/01/2024", "1 Feb 2024", "NA")]
    assert report(route, records).rejected == {}


@pytest.mark.parametrize("route", ["parquet", *FRAMES])
def test_bytes_are_text_where_they_can_be(report, route):
    common = {"experiment": b"ranker", "score_a": b"0.5", "score_b": 1, "timestamp": b"31/01/2024"}
    records = [common | {"id": one, "shop": one} for one in (b"\xff", b"\xfe", b"\0\1", "é".encode())]
    found = report(route, records, ["segments"], segments=["shop"]).only
    assert (found.result.experiment, found.result.n) == ("ranker", 4)
    assert {one.value for one in found.segments} == {"ff", "fe", "0001", "é"}


@EVERY_ROUTE
def test_a_third_arm_is_skipped_once_the_two_are_named(report, route):
    scores = {"m1": 0.25, "m2": 0.75, "m3": None, "m4": 0.5}
    records = [{"id": n, "arm": arm, "score": score} for n in range(5) for arm, score in scores.items()]
    found = report(route, records, mappings=[{"arm_a": "m1", "arm_b": "m2"}])
    assert (found.only.result.n, found.only.result.mean.value, found.rejected) == (5, 0.5, {})


@EVERY_ROUTE
@pytest.mark.parametrize(
    ("record", "paths"),
    [
        ({"scores": [8, 9]}, ("scores.0", "scores.1")),
        ({"old": 8, "predictions": [9]}, ("old", "predictions.0")),
        ({"runs": [{"s": [8]}, {"s": [9]}]}, ("runs.0.s.0", "runs.1.s.0")),
        ({"payload": '{"a": 8, "b": {"c": [9]}}'}, ("payload.a", "payload.b.c.0")),
        ({"outer": {"a": 8, "inner": '{"b": 9, "n": NaN}'}}, ("outer.a", "outer.inner.b")),
    ],
)
def test_paths_lead_into_lists_and_json_text(report, route, record, paths):
    fields = dict(zip(("score_a", "score_b"), paths, strict=True))
    found = report(route, [record, dict.fromkeys(record), record], mappings=[{"fields": fields}])
    assert (found.only.result.n, found.only.result.mean.value, sum(found.rejected.values())) == (2, 1, 1)


@EVERY_ROUTE
def test_a_path_that_leads_to_no_value_costs_only_its_row(report, route):
    payloads = ['{"s": [8, 9]}'] * 4 + ['{"s": [8]}', '{"s": [8, [9]]}', '{"s": [8,', "[" * 5000]
    fields = {"score_a": "payload.s.0", "score_b": "payload.s.1"}
    found = report(route, [{"payload": one} for one in payloads], mappings=[{"fields": fields}])
    assert found.rejected == {"missing_score": 1, "wrong_type": 1, "no_scores": 2}


@EVERY_ROUTE
def test_two_mappings_share_an_input_by_their_where(report, route):
    mappings = [
        {"where": {"type": name}, "constants": {"metric": name}, "fields": {"score_b": name}}
        for name in ("click", "stars")
    ]
    records = [{"type": name, "score_a": 0, "click": 1, "stars": 4} for name in ("click", "stars", "login")]
    found = report(route, records, mappings=mappings)
    assert {one.result.metric: one.result.mean.value for one in found.results} == {"click": 1, "stars": 4}
    assert found.rejected == {}

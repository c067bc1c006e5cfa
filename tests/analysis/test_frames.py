import json
import subprocess
import sys
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamwatch
from streamwatch import stats
from streamwatch.errors import InputError
from streamwatch.settings.root import Settings

EVERYTHING = {"segments": "country", "volume": 1e6, "per_point": 10, "segment_curves": True}


def leaves(value):
    if isinstance(value, dict):
        return [leaf for pair in value.items() for leaf in leaves(pair)]
    return [leaf for each in value for leaf in leaves(each)] if isinstance(value, list | tuple) else [value]


@pytest.mark.parametrize("name", ["trec8_ap.csv", "wmt20_ende.csv", "elec2.csv", "hillstrom.csv"])
def test_public_data_give_the_reference_values(public_data, expected, name):
    wanted = expected[name]
    result = streamwatch.analyze(pd.read_csv(public_data / name), bounds=wanted.get("bounds")).only.result
    assert result.n == wanted["n"]
    for statistic in ("auuc", "qini", "ate") if "auuc" in wanted else ("ue", "floor", "mean"):
        assert getattr(result, statistic).value == pytest.approx(wanted[statistic], rel=1e-9)


def test_the_readings_of_real_drifting_data_are_true(public_data):
    pairs = pl.read_csv(public_data / "elec2.csv")
    found = streamwatch.analyze(pairs).only
    assert found.temporal.half_life is None  # the UE falls and recovers
    assert "as low as 0.2" in found.temporal.reading
    claims = [reading for reading in found.envelope.readings if "at least 90%" in reading.text]
    assert {claim.kind for claim in claims} == {"above", "below"}
    for claim in claims:
        there = pairs.filter(pl.col("score_a").is_between(claim.start, claim.end))
        assert ((there["score_b"] > there["score_a"]) == (claim.kind == "above")).mean() >= 0.9
    assert "dip" not in {reading.kind for reading in found.envelope.readings}  # B saturates just under 1


@pytest.mark.parametrize("dropped", [[], ["id", "unit"]])
def test_no_part_depends_on_the_order_of_rows(rows, dropped):
    rival = rows.with_columns(
        metric=pl.lit("rival"), uplift_score=pl.col("score_a"), score_b=pl.col("score_b") ** 2
    )
    both = pl.concat([rows, rival], how="diagonal").drop(dropped)
    first, second = (
        streamwatch.analyze(frame, score_a_error=0.01 * (not dropped), bootstrap_values=5, **EVERYTHING)
        for frame in (both, both.sample(fraction=1, shuffle=True, seed=1))
    )
    assert not first.results[0].absent
    assert len(first.joint) == len(first.comparisons) == (not dropped)
    varying = {"run_id", "input_sha256"}
    found, wanted = (leaves(report.model_dump(mode="json", exclude=varying)) for report in (first, second))
    assert found == [pytest.approx(each, rel=1e-7) if isinstance(each, float) else each for each in wanted]


def test_the_run_id_follows_input_rules_and_seed(rows):
    def run(frame, **keywords):
        return streamwatch.analyze(frame, parts="bootstrap", bootstrap_values=9, **keywords)

    assert run(rows).model_dump_json() == run(rows).model_dump_json()
    others = [run(rows), run(rows.head(5999)), run(rows, alpha=0.1), run(rows, seed=1)]
    assert len({report.run_id for report in others}) == 4


def test_json_has_each_result_at_the_top_level_and_no_secret(rows):
    settings = Settings.model_validate(
        {"store": "postgresql://u:hunter2@db/x", "mappings": [{"scale": {"uplift_score": "sigmoid"}}]}
    )
    text = streamwatch.analyze(rows, settings=settings, parts=()).model_dump_json()
    report = json.loads(text)
    assert {"experiment", "n", "ue", "floor", "mean", "auuc", "qini", "gate"} <= report["results"][0].keys()
    assert "analysis" not in report["results"][0]
    assert [(each["field"], each["scale"]) for each in report["score_mappings"]] == [
        ("uplift_score", "sigmoid")
    ]
    assert "hunter2" not in text
    assert streamwatch.analyze(rows).model_dump()["results"][0]["analysis"]["deciles"]["bins"]


def test_pandas_types_are_read(rows):
    frame = rows.to_pandas().astype({"country": "category", "id": "string", "score_a": "Float64"})
    frame["timestamp"] = pd.to_datetime(frame["timestamp"], unit="s", utc=True).dt.tz_convert("Asia/Tokyo")
    assert streamwatch.analyze(frame, **EVERYTHING).only == streamwatch.analyze(rows, **EVERYTHING).only


def test_columns_can_have_other_names_and_bad_rows_are_counted():
    frame = {"old": [0.1, 0.2, np.nan, 0.3], "new": [0.2, 0.3, 0.4, 7.0]}
    report = streamwatch.analyze(frame, columns={"score_a": "old", "score_b": "new"}, bounds=(0, 1))
    assert report.only.result.n == 2
    assert report.rejected == {"not_finite": 1, "out_of_bounds": 1}


@pytest.mark.parametrize(
    ("frame", "keywords", "message"),
    [
        ("scores.csv", {}, "read the file first"),
        ({"x": [1]}, {}, "expected the columns score_a and score_b.*Found 'x'"),
        ({"score_a": [], "score_b": []}, {}, "no events"),
        ({"score_a": [1], "score_b": [2]}, {"segments": "city"}, "no column 'city'"),
        ({"score_a": [1], "score_b": [2]}, {"bounds": (0, 1)}, "1 of 1 rows were rejected"),
        ({"score_a": [1], "score_b": [2]}, {"parts": ["qq"]}, "parts.0: Input should be"),
        ({"score_a": [1], "score_b": [2]}, {"alhpa": 0.1}, "alhpa: no such keyword"),
        ({"score_a": [1, 1], "score_b": [2, 2], "metric": ["x", "y"]}, {}, "there are 2 series"),
    ],
)
def test_mistakes_are_named(frame, keywords, message):
    with pytest.raises(InputError, match=message):
        assert streamwatch.analyze(frame, **keywords).only


def test_importing_the_package_loads_no_numerical_library():
    check = "import sys, streamwatch; sys.exit(bool({'numpy', 'polars', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_durations_are_seconds_whatever_their_unit(unit):
    old = pd.Series(np.array([2, 3], "timedelta64[s]").astype(f"timedelta64[{unit}]"))
    new = pl.Series([1_500_000, 2_500_000]).cast(pl.Duration("us"))
    assert stats.pair_figures(old, new).mean.value == pytest.approx(-0.5)
    assert streamwatch.analyze({"score_a": old, "score_b": new}).only.result.mean.value == pytest.approx(-0.5)


def test_names_match_as_in_a_file():
    columns = {
        "experiment": ["x"] * 40,
        "score_a": [0] * 40,
        "score_b": range(40),
        "unit": sorted([*"abcd"] * 10),
    }
    titled = {name.replace("_", " ").title(): values for name, values in columns.items()}
    assert streamwatch.analyze(titled).only.result == streamwatch.analyze(columns).only.result
    both = columns | {"Score B": [0] * 40, 7: [0] * 40}
    assert streamwatch.analyze(both).only.result == streamwatch.analyze(columns).only.result


def test_uuids_and_bins_are_labels():
    frame = pd.DataFrame({"score_a": np.arange(60.0), "score_b": np.arange(60) * 1.5})
    frame["id"] = [uuid.UUID(int=row % 59) for row in range(60)]
    frame["band"] = pd.cut(frame.score_a, [-1, 29, 59])
    report = streamwatch.analyze(frame, segments="band")
    assert report.rejected == {"conflicting_duplicate": 1}
    assert {segment.value for segment in report.only.segments} == {"(-1, 29]", "(29, 59]"}
    assert stats.envelope_curve(frame, segments="band") == stats.envelope_curve(frame, segments=["band"])


@pytest.mark.parametrize("length", [86_400, "daily"])
def test_a_slice_needs_a_duration(length):
    with pytest.raises(InputError, match="slice_every: expected a duration with a unit"):
        stats.temporal_envelope([1, 2], [2, 3], [0, 60], slice_every=length)

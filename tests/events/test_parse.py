import math
from datetime import datetime

import pytest

from streamwatch.events.batch import Events
from streamwatch.events.parse import Parsed, Parser
from streamwatch.events.reasons import HINTS
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.times import DAY, to_millis
from tests.records import TEN, pair, table


def parse(records, **config):
    settings, parsed = Settings(**config), Parsed()
    Parser(settings).parse(table(records, settings), parsed, TEN + 1000)
    return Events.concat(parsed.events), parsed


def only(**fields):
    return {"experiment": "x", "timestamp": TEN} | fields


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (pair(score_a=math.nan), "not_finite"),
        (pair(score_b=math.inf), "not_finite"),
        (pair(score_b=1e160), "number_too_large"),
        (pair(score_a=-1e50), "number_too_large"),
        (only(id=1, arm="a", score=1e160), "number_too_large"),
        (only(id=1, outcome=1e160), "number_too_large"),
        (only(uplift_score=1, outcome=1, treatment=1, propensity=1e-200), "number_too_large"),
        (only(uplift_score=1, outcome=1, treatment=1, predicted_treated=1e160), "number_too_large"),
        (only(clicks_a=1, impressions_a=1e160, clicks_b=1, impressions_b=2), "number_too_large"),
        (pair(score_a=None), "missing_score"),
        (pair(score_a=None, score_b=None), "no_scores"),
        (pair(score_a="high"), "not_a_number"),
        (pair(score_b=1.5), "out_of_bounds"),
        (pair(experiment=None), "missing_experiment"),
        (pair(experiment="x" * 300), "invalid_name"),
        (pair(timestamp="soon"), "invalid_timestamp"),
        (pair(timestamp=TEN + DAY), "future_timestamp"),
        (only(id=1, arm="c", score=0.5), "unknown_arm"),
        (only(id=1, score=0.5), "missing_arm"),
        (only(arm="a", score=0.5), "missing_id"),
        (only(uplift_score=1, outcome=0), "missing_treatment"),
        (only(uplift_score=1, outcome=0, treatment=2), "unknown_treatment"),
        (only(uplift_score=1, outcome=0, treatment=1, propensity=1), "invalid_propensity"),
        (only(clicks_a=1, impressions_a=2, clicks_b=1), "missing_count"),
        (only(clicks_a=3, impressions_a=2, clicks_b=1, impressions_b=2), "invalid_count"),
    ],
)
def test_a_faulty_record_is_counted_kept_and_costs_nothing_else(record, reason):
    events, parsed = parse([pair(), record, pair()], defaults={"bounds": [0, 1]})
    assert (events.pairs.height, parsed.rejected) == (2, {reason: 1})
    assert [(letter.reason, letter.offset) for letter in parsed.dead_letters] == [(reason, 2)]
    assert reason in HINTS


def test_without_declared_bounds_a_wild_score_counts():
    assert parse([pair(score_a=-3.4e38, score_b=2**63)])[0].pairs.height == 1


def test_spellings_of_one_instant():
    seconds = 1532712993
    spellings = [seconds * 1000**power for power in range(4)]
    spellings += [str(seconds), float(seconds), "2018-07-27T17:36:33Z", "2018-07-27 19:36:33+02:00"]
    together = parse([pair(timestamp=one) for one in spellings])[0].pairs["time"].to_list()
    alone = [parse([pair(timestamp=one)])[0].pairs["time"].item() for one in spellings]
    assert together == alone == [seconds * 1000] * len(spellings)


def test_a_foreign_record_is_mapped_by_configuration_alone():
    mapping = {
        "where": {"type": "scored"},
        "fields": {"experiment": "test.name", "timestamp": "at", "country": "user.country"},
        "constants": {"version": "v1"},
        "time_unit": "s",
        "each": [
            {
                "constants": {"metric": "stars"},
                "fields": {"score_a": "old.stars", "score_b": "new.stars"},
                "scale": dict.fromkeys(("score_a", "score_b"), {"min": 1, "max": 5}),  # noqa: RUF024
            },
            {
                "constants": {"metric": "click"},
                "fields": {"score_a": "old.logit", "score_b": "new.logit"},
                "scale": {"score_a": "sigmoid", "score_b": "sigmoid"},
            },
        ],
    }
    record = {"type": "scored", "test": {"name": "t"}, "at": TEN / 1000, "user": {"country": "NO"}}
    record |= {"old": {"stars": "2", "logit": 0}, "new": {"stars": 5, "logit": math.log(3)}}
    events, parsed = parse([record, {"type": "login"}], mappings=[mapping], segments=["country"])
    rows = events.pairs.select("series", "time", "score_a", "score_b", "segment.country").rows()
    assert [(events.names[series], *rest) for series, *rest in rows] == [
        (SeriesKey("t", "stars", "v1"), TEN, 0.25, 1, "NO"),
        (SeriesKey("t", "click", "v1"), TEN, 0.5, pytest.approx(0.75), "NO"),
    ]
    assert (parsed.skipped, parsed.rejected) == (1, {})


def test_arms_and_treatments_by_their_own_names():
    names = {"arm_a": "prod", "arm_b": "canary", "treated": "mail", "control": "none"}
    records = [only(id=1, arm="Canary", score=1), only(uplift_score=1, outcome=True, treatment="none")]
    events, _ = parse(records, mappings=[names])
    assert (events.halves["arm"].item(), events.uplift.select("treatment", "outcome").row(0)) == (1, (0, 1))


def test_names_that_look_alike_are_one_series():
    events, _ = parse([pair(experiment="caf\u00e9"), pair(experiment="cafe\u0301")])
    assert list(events.names.values()) == [SeriesKey("caf\u00e9")]


def test_one_experiment_cannot_use_up_the_series_of_the_others():
    records = [*(pair(version=number) for number in range(50)), pair(experiment="other")]
    events, parsed = parse(records, limits={"series": 10, "series_per_experiment": 3})
    assert parsed.rejected == {"limit_series_per_experiment": 47}
    assert SeriesKey("other") in events.names.values()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("%Y-%m-%d %H", "2026-01-01 09"),
        ("%Y%m%d%H", "2026010109"),
        ("%d/%m/%Y %I %p", "31/12/2025 09 PM"),
        ("%d/%m/%Y %I:%M %p", "31/12/2025 12:30 AM"),
        ("%Y-%m-%d %H:%M:%S.%f", "2026-01-01 09:00:00.5"),
        ("%Y-%m-%d %H:%M:%S,%f", "2026-01-01 09:00:00,500"),
        ("%Y%m%d%H%M%S%f", "20260101090000500000"),
        ("%Y-%m-%dT%H:%M:%S.%f%z", "2026-01-01T09:00:00.250000Z"),
        ("%Y-%m-%d %H:%M %z", "2026-01-01 09:00 +0230"),
        ("%d %b %y", "31 Dec 25"),
    ],
)
def test_a_time_format_reads_what_python_reads(pattern, text):
    wanted = datetime.strptime(text, pattern)  # noqa: DTZ007
    events, parsed = parse(
        [pair(timestamp=text), pair(timestamp="soon")], mappings=[{"time_format": pattern}]
    )
    assert (events.pairs["time"].item(), parsed.rejected) == (to_millis(wanted), {"invalid_timestamp": 1})


def test_a_zone_s_name_is_never_taken_for_utc():
    texts = [f"2026-01-01 10:00 {zone}" for zone in ("UTC", "GMT", "Z", "EST")]
    events, parsed = parse([pair(timestamp=text) for text in texts], mappings=[{"time_format": "%F %R %Z"}])
    assert (events.pairs["time"].to_list(), parsed.rejected) == ([TEN] * 3, {"invalid_timestamp": 1})
    events, _ = parse(
        [pair(timestamp="2026-01-01 05:00 -0500 EST")], mappings=[{"time_format": "%F %R %z %Z"}]
    )
    assert events.pairs["time"].item() == TEN


@pytest.mark.parametrize(
    "pattern", ["%d/%m/%Y %I:%M", "%F %H:%M %p", "%F %M", "%F %S", "%F %Q", "%F %", "%H:%M", "yyyy-MM-dd"]
)
def test_a_time_format_that_cannot_work_is_refused_with_the_settings(pattern):
    with pytest.raises(ValueError, match="time_format"):
        Settings(mappings=[{"time_format": pattern}])

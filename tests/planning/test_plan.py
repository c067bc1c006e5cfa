"""`plan` as a user calls it, and a quick cut of its benchmark against replays."""

import json

import numpy as np
import polars as pl
import pytest

import streamwatch
from benchmarks import plan as benchmark
from streamwatch.errors import InputError
from streamwatch.times import DAY, HOUR
from tests.cli.test_commands import cli

QUICK = {"evaluate_every": "3h"}  # Replays and plans take time by the interval.
PAIRS = benchmark.SIMULATED["normal"].rows(np.random.default_rng(0), 2)


def quick(case):
    return benchmark.Case(**vars(case) | {"every": "3h"})


def test_the_times_are_those_of_replays_on_simulated_traffic():
    case = quick(benchmark.simulated(benchmark.conversions, 2000, plant=benchmark.unconverted))
    plan = benchmark.planned(case, fall=0.07, lift="100%")
    found = benchmark.of_fall(case, plan, plan.falls[0], "settled", 9, np.random.default_rng(0))
    assert 9 <= found.replayed < 72
    assert found.agrees, found


def test_the_times_are_those_of_replays_on_real_traffic(real_traffic):
    case = benchmark.case_of(real_traffic / "smog.parquet", "3h")
    plan = benchmark.planned(case, fall=benchmark.planned(case, fall=1e9, lift=1e9).std, lift="100%")
    found = benchmark.of_fall(case, plan, plan.falls[0], "settled", 11, np.random.default_rng(0))
    assert 9 <= found.replayed < 7 * 24
    assert found.agrees, found


def test_the_gate_passes_when_it_does_in_replays():
    case = quick(benchmark.simulated(benchmark.normal, 1000))
    found = benchmark.of_gate(case, benchmark.planned(case, fall=1), 31, np.random.default_rng(0))
    assert 9 <= found.replayed < 72
    assert found.agrees, found


def test_falls_that_begin_in_a_pause_count_by_its_length():
    """Each night ends in one busy interval, which shows a fall at once. The day's thin traffic takes longer."""
    rng, hours = np.random.default_rng(0), np.arange(28 * 24)
    times = np.repeat(hours * HOUR, np.select([hours % 24 == 0, hours % 24 < 9], [2000, 1]))
    rows = pl.DataFrame({"timestamp": benchmark.START // DAY * DAY + times, **benchmark.normal(rng, times)})
    plan = streamwatch.plan(rows, fall=0.02, lift=1, evaluate_every="1h").only
    assert plan.falls[0].settled.median_seconds == 3600
    assert not any("Under three weeks" in note for note in plan.notes)


def test_the_rules_of_the_series_decide():
    def plan(**rules):
        return streamwatch.plan(PAIRS, rate="3000/day", fall=0.02, lift=0.01, **QUICK, **rules).only

    usual, lenient = (
        plan(),
        plan(decay={"margins": {"mean": 1, "ue": 1, "floor": 1}}, gate={"min_lift": 0.008}),
    )
    assert usual.falls[0].settled.median_seconds <= 6 * 3600
    assert usual.falls[0].early.median_seconds is None or usual.falls[0].early.median_seconds > 6 * 3600
    assert lenient.falls[0].settled.median_seconds is None
    assert lenient.gate[0].median_seconds > 5 * usual.gate[0].median_seconds


def test_a_plain_rule_waits_for_the_fall_to_fill_its_window():
    rules = {"decay": {"rule": "threshold", "thresholds": {"mean": -0.04}}, "window": "30h"}
    plan = streamwatch.plan(PAIRS, rate="30000/day", fall=0.1, lift=0.1, **QUICK, **rules).only
    assert plan.falls[0].settled.median_seconds == 15 * 3600  # From +0.005, it takes 45% of ten intervals.


def test_a_b_that_is_worse_never_passes_and_can_still_fall():
    plan = streamwatch.plan(PAIRS, higher_is_better=False, fall="1000%", lift="100%", **QUICK).only
    assert (plan.gate[0].lift, plan.gate[0].median_seconds) == (plan.lift.value, None)
    assert plan.falls[0].size == pytest.approx(-10 * plan.lift.value)


def test_a_file_without_timestamps_needs_a_rate_and_then_reads_as_a_plan(tmp_path):
    path = tmp_path / "pairs.csv"
    rows = PAIRS.drop("timestamp").with_columns(experiment=pl.lit("[bold]x"))
    pl.concat([rows, rows.head(5).with_columns(experiment=pl.lit("few"))]).write_csv(path)
    done = cli("plan", path)
    assert (done.returncode, "--rate 5000/day" in done.stderr) == (2, True)
    text = " ".join(cli("plan", path, "--rate", "500/h", "--evaluate-every", "3h").stdout.split())
    for words in (
        "[bold]x",
        "12,000 events a day",
        "From week 3, a fall of",
        "100%",
        "missed",
        "the gate would pass",
    ):
        assert words in text
    assert "No plan: a plan needs at least 30 events, and there are 5." in text


def test_a_running_series_is_planned_from_its_state_and_left_as_it_is(tmp_path):
    config = {"store": f"sqlite:///{tmp_path / 'store.db'}", **QUICK, "window": "6h"}
    rig = benchmark.run_on(
        benchmark.SIMULATED["normal"].rows(np.random.default_rng(0), 4), config["store"], **config
    )
    before = rig.history()
    (tmp_path / "c.yaml").write_text(json.dumps(config))
    done = cli(
        "plan", "--experiment", "x", "-c", tmp_path / "c.yaml", "--fall", "0.05,0.01", "--format", "json"
    )
    [plan] = json.loads(done.stdout)["series"]
    assert (plan["is_running"], plan["warm_up_seconds"]) == (True, 0)
    assert plan["events_per_day"] == pytest.approx(3000, rel=0.05)
    assert plan["history_seconds"] * 1000 == pytest.approx(4 * DAY, abs=3 * HOUR)
    assert plan["notes"][0].startswith("Under three weeks")
    large, small = plan["falls"]
    assert large["early"]["median_seconds"] == plan["gate"][0]["median_seconds"] == 3 * 3600
    assert (small["early"]["median_seconds"], small["settled"]["alert"]) == (None, "MeanDecay")
    assert rig.history() == before
    rig.store.close()


def test_each_loss_gets_a_plan_and_a_fall_without_room_is_named():
    rows = benchmark.SIMULATED["accuracy"].rows(np.random.default_rng(0), 2)
    plan = streamwatch.plan(rows, loss=["accuracy", "absolute_error"], fall=[2, 0.5], lift=0.1, **QUICK)
    assert [one.metric for one in plan.series] == ["absolute_error", "accuracy"]
    for one in plan.series:
        assert [fall.settled.median_seconds for fall in one.falls] == [3 * 3600]
        assert "These scores cannot fall by 2." in one.notes
    assert "| 0.5 |" in plan._repr_markdown_()


@pytest.mark.parametrize(
    ("rows", "keywords", "message"),
    [
        (PAIRS, {"rate": 5000}, "rate: expected events per unit of time"),
        (PAIRS, {"rate": "0/day"}, "at least one event a day"),
        (PAIRS, {"fall": -0.1}, "fall: expected the size of the fall"),
        (PAIRS, {"fall": "nan"}, "fall: expected a number"),
        (PAIRS.head(100), {}, "too short a time to show their rate"),
        (PAIRS.with_columns(score_b="score_a"), {}, "do not show how much the mean lift varies"),
    ],
)
def test_what_cannot_be_planned_is_refused_with_its_cause(rows, keywords, message):
    with pytest.raises(InputError, match=message):
        streamwatch.plan(rows, **QUICK, **keywords)

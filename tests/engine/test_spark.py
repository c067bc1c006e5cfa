import json
import pickle
import shutil
import subprocess
from importlib.util import find_spec

import polars as pl
import pytest

from benchmarks.spark import SETTINGS, in_one_process, write_files
from services.daemon import PROGRAM
from streamwatch.analysis import Options
from streamwatch.engine.finite.files import FileRun
from streamwatch.engine.finite.shards import Job
from streamwatch.engine.finite.spark import summarize_parquet
from streamwatch.engine.finite.totals import InputTotals
from streamwatch.errors import InputError
from streamwatch.events.attribution import link
from streamwatch.settings.root import Settings
from streamwatch.summary import decode
from streamwatch.times import MINUTE
from tests.conftest import require
from tests.events.test_predictions import EXPECTED, assert_losses, labels_of, one_each, requests
from tests.records import TEN
from tests.summary.comparison import mismatches


@pytest.fixture
def spark():
    require(find_spec("pyspark") and shutil.which("java"), "pyspark and Java")


def pairs(path, **columns):
    pl.DataFrame({"experiment": "x", "score_a": 0.0, "score_b": 1.0} | columns).write_parquet(path)
    return str(path)


def totals_of(paths, settings, by_interval=False):
    total, job = InputTotals(), Job(settings, 2, by_interval, None)
    for item in (item for file in enumerate(paths) for item in job.deal(file)):
        if isinstance(item, InputTotals):
            total.add(item)
    return total


def check(paths, settings, by_interval=False):
    Job(settings, 2, by_interval, None).check(totals_of(paths, settings, by_interval))


def test_spark_gives_the_summaries_of_one_process(spark, tmp_path):
    write_files(tmp_path, 20_000, files=3)
    found, expected = (
        summarize_parquet([str(tmp_path)], SETTINGS, "local[2]"),
        in_one_process([str(tmp_path)], SETTINGS),
    )
    assert len(expected.intervals) == 12
    assert set(expected.rejected) == {"duplicate", "not_finite", "outcome_pending"}
    assert not list(mismatches(vars(found) | {"latest": {}}, vars(expected)))


def test_a_whole_range_needs_no_timestamps_and_no_secret_is_sent(spark, tmp_path, monkeypatch):
    paths = [pairs(tmp_path / f"[{name}].parquet", score_b=[1.0, 2.0, 3.0]) for name in "ab"]
    settings, jobs = Settings(store="postgresql://me:hunter2@db/x"), []
    monkeypatch.setattr(
        "streamwatch.engine.finite.spark.Job", lambda *given: jobs.append(Job(*given)) or jobs[0]
    )
    found = summarize_parquet(paths, settings, "local[1]", by_interval=False)
    assert [summary.n for summary in found.whole().values()] == [6]
    assert not list(mismatches(vars(found), vars(in_one_process(paths, settings, by_interval=False))))
    assert b"hunter2" in pickle.dumps(settings)
    assert b"hunter2" not in pickle.dumps(jobs)


def with_and_without_spark(folder, *words):
    for name, flags in (("one", []), ("spark", ["--spark"])):
        (config := folder / f"{name}.yaml").write_text(
            f"store: sqlite:///{folder / name}.db\nevaluate_every: 10m\ndefaults: {{attribution: 1h}}"
        )
        command = [*PROGRAM, *words, "-c", config, "--format", "json", *flags]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        yield json.loads(done.stdout, parse_float=lambda text: f"{float(text):.7g}")


def test_a_report_is_the_same_on_spark(spark, tmp_path):
    write_files(tmp_path, 20_000, files=3)  # Too few for any histogram to round them.
    one, on_spark = with_and_without_spark(tmp_path, "report", tmp_path, "--slice-every", "1h")
    for result in one["results"]:
        del result["analysis"]
    paired = [result.pop("analysis") for result in on_spark["results"]][3]
    assert (on_spark["results"], on_spark["rejected"]) == (one["results"], one["rejected"])
    assert sum(point["n"] for point in paired["temporal"]["points"]) == one["results"][3]["n"]


def test_spark_gives_the_losses_of_scipy_from_files_of_predictions_and_of_late_labels(spark, tmp_path):
    rows = requests(3000)
    files = {
        "a": one_each(rows, a="prediction_a"),
        "b": one_each(rows, b="prediction_b"),
        "labels": labels_of(rows),
    }
    for name, records in files.items():
        repeated = pl.DataFrame(records + records[::10]).sample(fraction=1, shuffle=True, seed=0)
        repeated.write_parquet(tmp_path / f"{name}.parquet")
    settings = Settings(defaults={"loss": list(EXPECTED)})
    report = FileRun([str(tmp_path)], settings, spark=True).report(Options(parts=()))
    assert sorted(one.result.metric for one in report.results) == sorted(EXPECTED)
    for one in report.results:
        assert_losses(one.result, rows, one.result.metric)
    assert report.rejected == {"duplicate": 900}


def test_a_baseline_is_the_same_on_spark(spark, tmp_path):
    write_files(tmp_path, 60_000, files=3)
    one, on_spark = with_and_without_spark(tmp_path, "baseline", "--from", tmp_path)
    assert {series["baseline"]["state"] for series in one["baselines"]} == {"pinned"}
    assert on_spark == one


def test_the_first_duplicate_counts_in_whatever_order_they_reach_their_shard(tmp_path):
    paths = [pairs(tmp_path / f"{score}.parquet", id="same", score_b=score) for score in (1.0, 2.0)]
    job = Job(Settings(), 1, False, None)
    dealt = [
        item for file in enumerate(paths) for item in job.deal(file) if not isinstance(item, InputTotals)
    ]
    (_, encoded), _ = job.settle(totals_of(paths, job.settings), [packet for _, packet in reversed(dealt)])
    assert decode(*encoded).pairs.b.mean == 1.0


@pytest.mark.parametrize("spellings", [("{}", "{}.0"), ("{}.0", "{}"), ("{}.0", "{}.0")])
def test_an_outcome_reaches_the_shard_of_its_exposure_however_their_id_is_spelt(tmp_path, spellings):
    exposed, converted = ([spelling.format(number) for number in range(50)] for spelling in spellings)
    exposures = pl.DataFrame({"id": exposed, "experiment": "x", "uplift_score": 0.5, "treatment": 1})
    outcomes = pl.DataFrame({"id": converted, "outcome": 1})
    pl.concat([exposures, outcomes], how="diagonal").write_parquet(tmp_path / "both.parquet")
    *dealt, _ = Job(Settings(), 8, False, None).deal((0, str(tmp_path / "both.parquet")))
    assert len(dealt) == 8
    for _, packet in dealt:
        exposures, outcomes = (pl.read_ipc_stream(packet.rows[kind]) for kind in ("exposures", "outcomes"))
        assert set(link(exposures)) == set(outcomes["key"])


def test_another_format_is_refused_before_spark_starts(tmp_path):
    (path := tmp_path / "events.csv").write_text("experiment,score_a,score_b\nx,0,1\n")
    with pytest.raises(InputError, match=r"events\.csv cannot be read as Parquet"):
        summarize_parquet([str(path)], Settings())


def test_the_limit_on_series_holds_across_files(tmp_path):
    settings = Settings(limits={"series": 1})
    paths = [pairs(tmp_path / f"{name}.parquet", experiment=name) for name in "xy"]
    check(paths[:1], settings)
    with pytest.raises(InputError, match=r"limits\.series"):
        check(paths, settings)


def test_intervals_need_timestamps(tmp_path):
    with pytest.raises(InputError, match="missing_timestamp"):
        check([pairs(tmp_path / "a.parquet")], Settings(), by_interval=True)


def test_a_file_without_events_is_named(tmp_path):
    pl.DataFrame({"colour": ["red"]}).write_parquet(path := tmp_path / "other.parquet")
    with pytest.raises(InputError, match=r"other\.parquet"):
        check([pairs(tmp_path / "a.parquet"), str(path)], Settings())


def test_halves_far_apart_pair_in_a_report_but_in_no_baseline(spark, tmp_path):
    halves = {"id": 1, "arm": ["a", "b"], "score": 1, "timestamp": [TEN, TEN + 10 * MINUTE]}
    pl.DataFrame({"experiment": "x", **halves}).write_parquet(path := tmp_path / "halves.parquet")
    settings = Settings(defaults={"pair_tolerance": "15m"})
    assert FileRun([str(path)], settings, spark=False).report(Options()).only.result.n == 1
    for on_spark in (False, True):
        [(_, intervals)] = FileRun([str(path)], settings, spark=on_spark).intervals()
        assert [summary.tallies for summary in intervals.values()] == [{"unmatched_a": 1}, {"unmatched_b": 1}]


def test_a_misspelt_column_is_refused(spark, tmp_path):
    paths, settings = [pairs(tmp_path / "a.parquet")], Settings(mappings=[{"fields": {"unit": "usr"}}])
    with pytest.raises(InputError, match=r"there is no column 'usr' in .*a\.parquet"):
        FileRun(paths, settings, spark=True, columns=["usr"]).report(Options())


@pytest.mark.parametrize("slice_every", [None, "1d"])
def test_a_loss_at_the_end_holds_the_pass_back_on_spark_too(spark, tmp_path, slice_every):
    path = pairs(
        tmp_path / "week.parquet",
        timestamp=[TEN + minute * MINUTE for minute in range(10_000)],
        score_b=[(0.05 if minute < 9880 else -0.01) + minute % 3 / 1000 for minute in range(10_000)],
    )
    one, on_spark = (
        FileRun([path], Settings(), spark=flag).report(Options(slice_every=slice_every)).only.result.gate
        for flag in (False, True)
    )
    assert (on_spark.cause, on_spark) == ("recent_loss", one)

import hashlib
import json
import subprocess
import sys

import httpx
import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from services.daemon import PROGRAM
from streamwatch.cli import app, reading
from streamwatch.errors import InputError
from streamwatch.sources.simulated import Traffic
from tests.report.test_advice import countries
from tests.web.fleet import advance, serving

A = np.random.default_rng(0).random(400)
B = A + np.random.default_rng(1).normal(0.02, 0.05, 400)
PAIRS = pl.DataFrame({"experiment": "x", "id": range(400), "score_a": A, "score_b": B})


def report(*arguments):
    result = CliRunner().invoke(app, ["report", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def as_json(*arguments):
    return json.loads(report(*arguments, "--format", "json").stdout)


@pytest.fixture
def saved(tmp_path):
    def save(frame=PAIRS, name="pairs.csv"):
        frame.write_csv(tmp_path / name)
        return tmp_path / name

    return save


@pytest.mark.parametrize("name", ["trec8_ap.csv", "wmt20_ende.csv", "elec2.csv"])
def test_public_pairs_give_the_reference_values(public_data, expected, name):
    reference = dict(expected[name])
    found = as_json(public_data / name, "--bounds={},{}".format(*reference.pop("bounds")))
    (result,) = found["results"]
    values = result | {statistic: result[statistic]["value"] for statistic in ("ue", "floor", "mean")}
    assert {key: values[key] for key in reference} == pytest.approx(reference, rel=1e-9, abs=1e-300)
    assert found["rejected"] == {}
    assert found["input_sha256"] == hashlib.sha256((public_data / name).read_bytes()).hexdigest()


def test_public_uplift_gives_the_reference_values(public_data, expected):
    reference = expected["hillstrom.csv"]
    (result,) = as_json(public_data / "hillstrom.csv", "--parts", "normalisations")["results"]
    assert (result["n"], result["treated"]) == (reference["n"], reference["treated"])
    for name in ("ate", "auuc", "qini"):
        assert result[name]["value"] == pytest.approx(reference[name], rel=1e-9)
    scaled, peer = result["analysis"]["normalisations"], reference["scikit_uplift_0_5_1"]
    assert scaled["against_perfect"] == pytest.approx(peer["uplift_auc_score"], rel=1e-9)
    assert scaled["qini_against_perfect"] == pytest.approx(peer["qini_auc_score"], rel=1e-9)
    # causalml does not group tied scores.
    assert scaled["against_final_gain"] == pytest.approx(reference["causalml_0_18"]["auuc_score"], rel=2e-3)


def test_the_default_is_a_table_that_starts_with_the_verdict(saved):
    lines = report(saved()).stdout.splitlines()
    assert lines[:2] == ["✓ Pass  x", f"B is better than A on average (mean lift {np.mean(B - A):+.4f})."]
    assert max(map(len, lines)) <= 120


def test_many_series_get_a_line_each(saved):
    printed = report(saved(PAIRS.with_columns(experiment=pl.format("e{}", pl.col("id") % 10)))).stdout
    assert printed.startswith("All 10 series")
    assert len(printed.splitlines()) < 20


@pytest.mark.parametrize(
    ("suffix", "start"), [("json", "{"), ("md", "# "), ("html", "<!doctype"), ("txt", "✓")]
)
def test_the_output_name_chooses_the_format(saved, tmp_path, suffix, start):
    assert report(saved(), "-o", tmp_path / f"out.{suffix}").stdout == ""
    assert (tmp_path / f"out.{suffix}").read_text("utf-8").lstrip().startswith(start)


def test_the_same_input_gives_the_same_report_and_another_seed_another_run(saved):
    flags = saved(), "--parts", "all", "--bootstrap-values", 20
    first, other = as_json(*flags), as_json(*flags, "--seed", 1)
    assert as_json(*flags) == first
    assert (other["seed"], other["input_sha256"]) == (1, first["input_sha256"])
    assert other["run_id"] != first["run_id"]
    draws = [one["results"][0]["analysis"]["bootstrap"]["ue"]["values"] for one in (first, other)]
    assert len(draws[0]) == 20
    assert draws[0] != draws[1]


def test_a_flag_asks_for_its_part(saved):
    found = as_json(saved(), "--volume", 1000, "--per-point", 2, "--bins", 0.16)["results"][0]["analysis"]
    assert found["value"]["mean"]["expected"] == pytest.approx(2000 * np.mean(B - A))
    assert found["envelope"]["method"] == "bins"
    assert found["bootstrap"] is None


@pytest.mark.parametrize("format", ["table", "markdown", "html"])
def test_a_rejection_stands_between_the_evidence_and_the_advice(saved, format):
    file = saved(PAIRS.with_columns(score_b=pl.when(pl.col("id") >= 3).then("score_b")))
    text = report(file, "--format", format).stdout
    marks = ["Evidence", "3 records set aside, 397 events counted", "missing or null", "Next step"]
    assert sorted(marks, key=text.index) == marks
    assert as_json(file)["rejected"] == {"missing_score": 3}


def test_mostly_rejected_input_exits_2_with_the_cause_and_no_result(saved):
    run = subprocess.run([*PROGRAM, "report", saved(), "--bounds", "0,0.3"], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (2, "")
    assert "out_of_bounds" in run.stderr
    assert "Traceback" not in run.stderr


def test_two_files_of_halves_are_joined_by_id(saved, tmp_path):
    files = [
        saved(
            PAIRS.select("id", score=f"score_{arm}").sample(fraction=1, shuffle=True, seed=seed), f"{arm}.csv"
        )
        for seed, arm in enumerate("ab")
    ]
    config = tmp_path / "join.yaml"
    config.write_text(
        "mappings: [{match: '*a.csv', constants: {arm: a}}, {match: '*b.csv', constants: {arm: b}}]"
    )
    (joined,) = as_json(*files, "-c", config, "--set", "experiment=x")["results"]
    (whole,) = as_json(saved())["results"]
    assert (joined["n"], joined["match_rate"], joined["ue"]) == (400, 1, whole["ue"])
    assert joined["mean"] == pytest.approx(whole["mean"])


def test_halves_without_a_partner_are_shown(saved):
    a = saved(PAIRS.select("experiment", "id", arm=pl.lit("a"), score="score_a"), "a.csv")
    b = saved(PAIRS.select("experiment", "id", arm=pl.lit("b"), score="score_b")[:300], "b.csv")
    printed = report(a, b).stdout
    assert "75% of ids were paired; 100 had only A's score" in printed
    assert printed.startswith("? Inconclusive")


def test_a_long_read_shows_progress_on_stderr_only(saved, monkeypatch):
    monkeypatch.setattr(reading, "_PATIENCE_SECONDS", 0)
    result = report(saved(), "--format", "json")
    assert "Read 400 rows" in result.stderr
    assert json.loads(result.stdout)["results"][0]["n"] == 400


def test_a_table_loads_no_server_database_or_template_library(saved):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", *PROGRAM[1:], "report", saved()], capture_output=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.decode().splitlines()}
    assert "polars" in loaded
    assert not loaded & {
        "fastapi",
        "sqlalchemy",
        "jinja2",
        "plotly",
        "kafka",
        "httpx",
        "scipy.stats",
        "pandas",
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--parts", "curve"], "--parts curve: expected all, or some of distribution"),
        (["--top-share", 2], "--top-share: "),
        (["--volume", -3], "--volume: "),
        (["--bins", 0.1, "--bandwidth", 0.1], "not both"),
        (["--from", "2026-01-01"], "go with --experiment"),
        (["--experiment", "x"], "takes no files"),
        (["-o", "no/such/folder/report.html"], "a folder that exists"),
    ],
)
def test_bad_flags_are_named(saved, flags, message):
    with pytest.raises(InputError, match=message):
        report(saved(), *flags)


def test_an_input_is_never_overwritten(saved):
    with pytest.raises(InputError, match="one of the input files"):
        report(saved(), "-o", saved())


def test_the_store_gives_the_report_that_the_running_daemon_serves(tmp_path, monkeypatch):
    config = tmp_path / "config.yaml"
    config.write_text(f"{{store: 'sqlite:///{tmp_path / 'state.db'}', segments: [device]}}")
    flags = "-c", config, "--experiment", "search-ranker"
    with serving(tmp_path, Traffic(experiments=2)) as service:
        advance(service, 14)
        monkeypatch.setattr("streamwatch.times.wall_clock", service.now)  # The traffic's time is simulated.
        served = httpx.get(f"{service.url}/api/v1/report?experiment=search-ranker", trust_env=False).json()
        assert as_json(*flags, "--parts", "all") == served
    (past,) = as_json(*flags, "--from", "2026-03-01T00:10Z", "--to", "2026-03-01T00:30Z")["results"]
    assert past["n"] == 2 * 20 * 60
    assert "Events from 2026-03-01 00:15 UTC to 2026-03-01 01:15 UTC" in report(*flags).stdout
    assert "Drawn from a uniform sample of 2,048 events" in report(*flags, "--format", "markdown").stdout
    with pytest.raises(InputError, match="Similar: search-ranker"):
        report("-c", config, "--experiment", "search-rnaker")


def test_durations_in_parquet_are_seconds_whatever_their_unit(tmp_path):
    latencies = PAIRS.with_columns(
        score_a=pl.lit(200).cast(pl.Duration("ms")), score_b=pl.lit(150_000).cast(pl.Duration("us"))
    )
    latencies.write_parquet(tmp_path / "latency.parquet")
    (result,) = as_json(tmp_path / "latency.parquet", "--lower-is-better")["results"]
    assert result["mean"]["value"] == pytest.approx(0.05)


@pytest.mark.parametrize(
    "words",
    [
        "report --field unit=usr",
        "report --field score_a=usr",
        "report --where usr=1",
        "report --segment user --segment usr",
        "replay --field unit=usr",
    ],
)
@pytest.mark.parametrize("write", ["write_csv", "write_ndjson", "write_parquet"])
def test_a_misspelt_column_is_refused(tmp_path, words, write):
    getattr(PAIRS.with_columns(user=1, timestamp=1_767_225_600), write)(tmp_path / "pairs")
    with pytest.raises(InputError, match=r"there is no column 'usr' in .*pairs"):
        CliRunner().invoke(app, [*words.split(), str(tmp_path / "pairs")], catch_exceptions=False)


def test_a_named_column_may_be_in_one_file_only_or_mapped(saved):
    files = saved(PAIRS[:200].with_columns(Land=pl.lit("de")), "first.csv"), saved(PAIRS[200:], "second.csv")
    found = as_json(*files, "--segment", "country", "--field", "country=land", "--field", "unit=")
    assert found["results"][0]["n"] == 400


@pytest.mark.parametrize(
    ("frame", "flags", "remedy"),
    [
        (PAIRS.drop("experiment"), [], "--set experiment=NAME"),
        (PAIRS.rename({"score_a": "old", "score_b": "new"}), [], "--field score_a=COLUMN"),
        (PAIRS.select(old="score_a", new="score_b"), [], "--field score_a=COLUMN"),
        (PAIRS, ["--where", "experiment=X"], "none of the 400 rows passes `where`"),
    ],
)
def test_first_mistakes_are_told_with_their_remedy(saved, frame, flags, remedy):
    with pytest.raises(InputError, match=remedy):
        report(saved(frame), *flags)


@pytest.mark.parametrize("command", ["report", "replay"])
@pytest.mark.parametrize(
    ("flag", "cause"),
    [("--scale=score=1,5", "no column 'score'"), ("--where=experiment=X", "passes `where`")],
)
def test_a_flag_that_fits_nothing_is_refused(saved, command, flag, cause):
    path = saved(PAIRS.with_columns(timestamp=1_767_225_600))
    with pytest.raises(InputError, match=cause):
        CliRunner().invoke(app, [command, flag, str(path)], catch_exceptions=False)


def test_a_losing_segment_of_the_configuration_is_named_in_the_table(tmp_path):
    countries(-0.3).write_csv(tmp_path / "pairs.csv")
    (config := tmp_path / "config.yaml").write_text("segments: [country]")
    assert "Check country = tv" in report(tmp_path / "pairs.csv", "-c", config).stdout

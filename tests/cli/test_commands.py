"""The commands, as a user calls them."""

import contextlib
import json
import re
import sqlite3
import subprocess

import numpy as np
import polars as pl
import pytest

from config.generate import ROOT
from services.daemon import PROGRAM, Demo
from services.process import free_port
from streamwatch import stats
from streamwatch.settings.load import load
from streamwatch.settings.root import Settings
from tests.records import TEN, pair, separate


def cli(*words, **options):
    return subprocess.run([*PROGRAM, *map(str, words)], capture_output=True, text=True, **options)


def lines(done):
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    path = tmp_path_factory.mktemp("simulated") / "events.parquet"
    assert cli("simulate", "-o", path).returncode == 0
    return path


def test_replay_alerts_on_the_decaying_experiment_alone_whatever_the_format_and_order(simulated, tmp_path):
    replayed = lines(cli("replay", simulated, "--format", "json"))
    alerts = {(one["experiment"], one["alert"]) for one in replayed if one["type"] == "alert"}
    assert alerts == {("search-ranker", name) for name in ("UEDecay", "FloorDecay", "MeanDecay")}
    shuffled = pl.read_parquet(simulated).sample(fraction=1, shuffle=True, seed=1).write_csv()
    again = lines(cli("replay", "-", "--format", "json", input=shuffled))
    for name in ("type", "time", "n", "ue", "alerts"):
        assert [one.get(name) for one in again] == [one.get(name) for one in replayed]
    assert "UEDecay firing for search-ranker" in cli("replay", simulated, cwd=tmp_path).stdout
    assert list(tmp_path.iterdir()) == []


def test_replay_is_close_to_exact_on_a_million_saturated_probabilities(tmp_path):
    random, n = np.random.default_rng(1), 1_000_000
    z, treated = random.normal(size=n), random.random(n) < 0.5
    a, b, score = (1 / (1 + np.exp(-x)) for x in (5 * z, 5 * z + random.normal(0.3, 1, n), 5 * z + 8))
    outcome = random.random(n) < 0.02 + 0.02 * treated * (z > 0)
    columns = {"score_a": a, "score_b": b, "uplift_score": score, "treatment": treated, "outcome": outcome}
    frame = pl.DataFrame(columns).with_columns(experiment=pl.lit("x"), timestamp=TEN + pl.int_range(n) * 3)
    frame.write_parquet(tmp_path / "events.parquet")
    last = lines(cli("replay", tmp_path / "events.parquet", "--format", "json"))[-1]
    floor, ue = np.quantile(b - a, [0.05, 0.95], method="inverted_cdf")
    assert (last["n"], last["floor"]["value"], last["ue"]["value"]) == pytest.approx(
        (n, floor, ue), rel=0.005
    )
    exact = stats.Ranking(score, treated, outcome).figures().auuc
    assert abs(last["auuc"]["value"] - exact.value) < 0.1 * (exact.high - exact.low) / (2 * 1.96)


def test_replay_without_timestamps_points_to_report():
    done = cli("replay", "-", input="experiment,score_a,score_b\nx,1,2\n")
    assert (done.returncode, "`streamwatch report` reads it" in done.stderr) == (2, True)


def test_one_row_from_the_future_matures_no_exposure():
    records = [*separate(50)[1], pair(experiment="odd", timestamp="2099-01-01")]
    text = "\n".join(map(json.dumps, records))
    assert "50 outcome_pending" in cli("replay", "-", input=text).stderr
    assert json.loads(cli("report", "-", "--format", "json", input=text).stdout)["rejected"] == {
        "outcome_pending": 50,
        "future_timestamp": 1,
    }


def test_simulate_is_seeded():
    runs = [cli("simulate", "--duration", "1m", "--seed", seed).stdout for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]


def test_a_mistake_in_the_configuration_names_the_key(tmp_path):
    (tmp_path / "bad.yaml").write_text("source: {kafka: {topics: [t]}}\nwindow: 60\n")
    done = cli("run", "-c", tmp_path / "bad.yaml")
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "window: expected a duration with a unit" in done.stderr


def test_baselines_are_pinned_reset_forgotten_and_audited(simulated, tmp_path):
    (tmp_path / "c.yaml").write_text(f"store: sqlite:///{tmp_path}/state.db")

    def run(*words):
        return cli(*words, "-c", tmp_path / "c.yaml")

    def states(*words):
        [shown] = lines(run("baseline", *words, "--format", "json"))
        return [one["baseline"]["state"] for one in shown["baselines"]]

    assert states("translation", "--from", simulated) == ["pinned"]
    assert states("translation", "--reset") == ["warming_up"]
    assert "Similar: translation" in run("forget", "translaton").stderr
    assert run("forget", "translation").returncode == 0
    kinds = [json.loads(one["entry"])["kind"] for one in lines(run("audit", "export"))]
    assert kinds == ["baseline", "reset", "forget"]
    assert re.search(r"entry 3\. Head: [0-9a-f]{64}", run("audit", "verify").stdout)
    with contextlib.closing(sqlite3.connect(tmp_path / "state.db")) as db, db:
        db.execute("UPDATE sw_audit SET entry = replace(entry, 'reset', 'gate')")
    done = run("audit", "verify")
    assert (done.returncode, done.stderr) == (1, "error: audit entry 2 was changed\n")


def test_the_demo_decays_and_the_gate_tells_its_experiments_apart(tmp_path):
    with Demo(tmp_path) as demo:
        demo.wait_for(lambda: demo.metric("streamwatch_alert_firing", alert="UEDecay"))
        assert [name for name, result in demo.results().items() if result["alerts"]] == ["search-ranker"]
        names = ("recommender", "search-ranker", "recomender")
        assert [cli("gate", name, "--url", demo.url).returncode for name in names] == [0, 1, 3]
    answer = cli("gate", "recommender", "--url", demo.url, "--format", "json")
    assert (answer.returncode, json.loads(answer.stdout)["verdict"]) == (3, "inconclusive")


def test_the_example_configurations_load(monkeypatch):
    production = ROOT / "config/streamwatch.production.yaml"
    for name in re.findall(r"\$\{(\w+)\}", production.read_text()):
        monkeypatch.setenv(name, "http://127.0.0.1/long-enough")
    assert len(load(production).mappings) == 3
    assert load(ROOT / "config/streamwatch.yaml").model_dump() == Settings(source={"kafka": {}}).model_dump()


def test_a_name_in_an_error_cannot_steer_the_terminal(tmp_path):
    (tmp_path / "c.yaml").write_text(f"store: sqlite:///{tmp_path}/state.db")
    record = json.dumps(pair(experiment="m\x1b[2J"))
    done = cli("baseline", "--from", "-", "-c", tmp_path / "c.yaml", input=record)
    assert "error: a baseline for m\\x1b[2J needs" in done.stderr


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("notify: [{type: kafka, topic: t}]", "line 2: notify.0: needs a `cluster`"),
        (
            "notify: [{type: kafka, topic: t}]\nsource: {kafka: {topics: [t], bootstrap_servers: 'BROKER'}}",
            "t is read for events",
        ),
        ("", "source: expected a `kafka` section"),
    ],
)
def test_check_calls_nothing_valid_that_run_refuses(tmp_path, more, cause):
    text = f"store: sqlite:///{tmp_path}/state.db\n{more}".replace("BROKER", f"127.0.0.1:{free_port()}")
    (tmp_path / "c.yaml").write_text(text)
    done = cli("check", "-c", tmp_path / "c.yaml")
    assert (done.returncode, done.stdout, cause in done.stderr) == (2, "", True)

import random

import polars as pl
import pytest

from streamwatch.engine.evaluate import evaluator, window
from streamwatch.engine.finite import rounds, spool
from streamwatch.engine.finite.replay import Replay
from streamwatch.engine.ingest import intake
from streamwatch.errors import StreamwatchError
from streamwatch.events import duplicates
from streamwatch.events.batch import Events
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.sources.child import Child
from streamwatch.times import DAY, HOUR
from tests.records import EVERY, TEN, pair, separate, table, traffic


def replayed(*batches, as_of=None, **config):
    """The evaluations, and the rows set aside."""
    settings = Settings(**config)
    with Replay(settings) as engine:
        engine.read([table(records, settings) for records in batches], as_of)
        return [one for one in engine.decisions() if one.type == "evaluation"], engine.rejected


def test_an_input_without_outcomes_is_pending_unless_it_is_vouched_for():
    exposures, rules = [one for one in separate(120)[1] if "treatment" in one], {"attribution": "10m"}
    assert replayed(exposures, defaults=rules) == ([], {"outcome_pending": 120})
    evaluations, rejected = replayed(exposures, as_of=TEN + DAY, defaults=rules)
    assert (evaluations[-1].n, evaluations[-1].auuc.value, rejected) == (120, 0, {})


def test_exposures_without_outcomes_hold_no_pairs_back():
    records = traffic([0.02] * 12, 10, uplift_score=0.5, treatment=1)
    evaluations, rejected = replayed(records, defaults={"attribution": "10m"})
    assert (evaluations[-1].n, evaluations[-1].treated, rejected) == (120, 0, {"outcome_pending": 120})


def test_outcomes_that_go_on_after_the_last_exposure_show_no_silence():
    settings = Settings(defaults={"attribution": "10m"})
    records = [*separate(600)[1], {"id": "r599", "timestamp": TEN + 2 * HOUR, "outcome": 1}]
    with Replay(settings) as engine:
        engine.read([table([one for one in records if "arm" not in one], settings)])
        decisions = list(engine.decisions())
    assert [one.type for one in decisions] == ["evaluation"] * 12


def test_a_tail_of_rejected_rows_is_evaluated():
    tail = [one | {"score_b": None} for one in traffic([0.02] * 6, start=TEN + 12 * EVERY)]
    evaluations, _ = replayed(traffic([0.02] * 12), tail)
    last = evaluations[-1]
    assert (len(evaluations), last.gate.verdict, last.alerts) == (18, "inconclusive", ["HighRejectRate"])


def test_a_rejected_row_from_the_future_does_not_prolong_a_replay():
    evaluations, _ = replayed(traffic([0.02] * 2), [pair(score_b=None, timestamp="2099-01-01")])
    assert len(evaluations) == 2


@pytest.fixture
def forgetful(monkeypatch):
    """Replays in batches of 100 rows, of which it holds two in memory."""
    monkeypatch.setattr(intake, "_FULL_ROWS", 100)
    monkeypatch.setattr(duplicates, "_SMALL", 1)

    def replay(records):
        batches = (records[start : start + 100] for start in range(0, len(records), 100))
        return replayed(*batches, duplicates={"remember": 200})

    return replay


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_copies_count_once_however_far_apart_in_the_input(forgetful, is_shuffled):
    once = traffic([0.02] * 6, 100)
    records = once * 2 + [one | {"timestamp": one["timestamp"] + 2 * HOUR} for one in once[:50]]
    if is_shuffled:
        random.Random(1).shuffle(records)
    evaluations, rejected = forgetful(records)
    assert (evaluations[5].n, evaluations[-1].n, rejected) == (600, 50, {"duplicate": 600})


def test_archived_ids_are_read_only_when_the_input_goes_back_in_time(forgetful, monkeypatch):
    overlapping, read = duplicates.Archive.overlapping, []

    def counted(*arguments):
        for block in overlapping(*arguments):
            read.append(len(block))
            yield block

    monkeypatch.setattr(duplicates.Archive, "overlapping", counted)
    in_order = traffic([0.02] * 6, 100)
    assert (forgetful(in_order)[0][-1].n, read) == (600, [])
    forgetful(in_order + in_order[:100])
    assert read  # So reads do pass through `counted`.


def test_a_replay_in_several_processes_decides_as_one_does(monkeypatch):
    records = [pair(experiment=f"stray-{number}") for number in range(25)]
    for number, fallen in enumerate([0.02, -0.2, -0.1]):
        for metric in ("clicks", "sales"):
            lifts = [0.02] * 20 + [fallen] * (120 + 20 * number)
            records += traffic(lifts, 30, experiment=f"ranker-{number}", metric=metric)

    def decisions():
        with Replay(Settings()) as engine:
            engine.read([table(records, Settings())])
            return list(engine.decisions())

    alone, children = decisions(), []
    monkeypatch.setattr(rounds, "_WORTH_A_PROCESS", 100)
    monkeypatch.setattr(rounds.os, "cpu_count", lambda: 2)
    monkeypatch.setattr(rounds, "Child", lambda build: children.append(build) or Child(build))
    shared = decisions()
    assert len(children) == 2
    assert {one.type for one in alone} == {"evaluation", "alert", "retrain"}
    assert [one for one in shared if one.type == "evaluation"] == [
        one for one in alone if one.type == "evaluation"
    ]
    assert sorted(one.model_dump_json() for one in shared) == sorted(one.model_dump_json() for one in alone)


@pytest.mark.parametrize("shortcut", ["spool", "windows ahead"])
def test_thin_intervals_are_decided_as_without_a_shortcut(monkeypatch, shortcut):
    """The outcomes of the records that are uplift events too stop, so windows turn out otherwise than foreseen."""
    records = traffic([0.02] * 30 + [-0.2] * 20, 20, experiment="both")
    for at, one in enumerate(records):
        one.update(uplift_score=at % 7, treatment=at % 2, outcome=int(at < 400 and at % 3 == 0))
    records += traffic([0.02] * 20, 5, unit="u") + traffic([0.02] * 20, 5, TEN + 25 * EVERY)
    random.Random(1).shuffle(records)
    monkeypatch.setattr(evaluator, "_MAX_STARTS", 16)
    monkeypatch.setattr(spool, "_FILE_ROWS", 250)
    quick, _ = replayed(records)
    assert len(quick) == 90 and {"MeanDecay", "NoOutcomes"} <= set(quick[-1].alerts)
    monkeypatch.setattr(*((spool, "_THIN") if shortcut == "spool" else (window, "_MOST_AHEAD")), 0)
    assert replayed(records)[0] == quick


def test_the_intervals_of_a_series_hold_its_thin_pairs():
    with Replay(Settings()) as engine:
        engine.read([table(traffic([0.02] * 3, 5), Settings())])
        [key] = engine.series()
        assert [one.summary.n for one in engine.intervals(key)] == [5, 5, 5]


def test_a_spool_that_cannot_be_written_says_so(tmp_path):
    pairs = pl.DataFrame({"series": [1], "time": [TEN], "score_a": [0.0], "score_b": [1.0]})
    with pytest.raises(StreamwatchError, match="TMPDIR"):
        spool.Spool(tmp_path / "gone", EVERY).take_thin(Events({1: SeriesKey("x")}, pairs=pairs))

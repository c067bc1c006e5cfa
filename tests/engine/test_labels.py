"""When the daemon judges labelled pairs, and what it keeps meanwhile."""

from collections import Counter
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest

from streamwatch.series import SeriesKey
from streamwatch.store import pending, schema
from streamwatch.summary import merge
from streamwatch.times import DAY, HOUR, MINUTE, SECOND, to_millis
from tests.events.test_predictions import assert_losses, labels_of, one_each, requests
from tests.records import EVERY, TEN

LOSS = SeriesKey("x", "brier")
RULES = {"loss": "brier"}


def deliver(one, records, until, arrival=lambda record: record["timestamp"]):
    """Write each record at its time, in steps of half an interval."""
    for now in range(one.now + EVERY // 2, until + 1, EVERY // 2):
        one.step([record for record in records if one.now <= arrival(record) < now], at=now)


def stored(one):
    return merge(piece.summary for piece in one.store.slices(LOSS, 0, 2**62))


def kept(one):
    with one.store.transaction() as db:
        return +pending.totals(db)


@pytest.mark.parametrize("shape", ["both", "one each", "backdated labels"])
def test_a_pair_is_judged_when_its_label_arrives_and_in_its_own_interval(rig, shape):
    one, rows = rig(defaults=RULES), requests(1200)
    labelled = rows.gather_every(2)
    predictions = one_each(rows) if shape == "one each" else rows.drop("label").to_dicts()
    backdated = HOUR * (shape == "backdated labels")
    records = predictions + labels_of(labelled, HOUR - backdated)
    deliver(
        one,
        records,
        TEN + 2 * HOUR + 2 * EVERY,
        lambda record: record["timestamp"] + backdated * ("label" in record),
    )
    [result] = [each for each in one.store.history(LOSS) if to_millis(each.time) == TEN + HOUR]
    assert_losses(result, labelled.head(300), "brier")
    assert not result.late
    tallies = merge(piece.summary for piece in one.store.slices(LOSS, TEN, TEN + HOUR)).tallies
    assert (tallies["predicted"], tallies["labelled"]) == (600, 300)
    assert tallies["label_delay_seconds"] == 300 * (HOUR - backdated) // 1000
    assert one.worker.snapshot.result(LOSS, one.now).pending == 1200 - stored(one).n


def test_labels_of_any_delay_are_each_judged_once(rig):
    one, rows = rig(defaults=RULES, window="12h"), requests(600, span=HOUR)
    delays = pl.Series(np.random.default_rng(0).integers(2 * HOUR, size=600))
    deliver(one, rows.drop("label").to_dicts() + labels_of(rows, delays), TEN + 3 * HOUR + 3 * EVERY)
    assert_losses(one.store.history(LOSS)[-1], rows, "brier")


def test_a_damaged_chunk_of_new_predictions_costs_only_its_rows_and_is_a_gap(rig):
    one, rows = rig(defaults=RULES), requests(600, span=EVERY)
    one.step(rows[:400].drop("label").to_dicts(), at=TEN + EVERY)
    one.log[0] += labels_of(rows[:100], SECOND) + rows[400:].drop("label").to_dicts()
    one.worker.read(0)
    one.worker.save()
    with one.store.transaction(write=True) as db:
        db.execute(schema.pending.update().where(schema.pending.c.kind == "predictions").values(frame=b"\0"))
    one.step(at=TEN + 2 * EVERY)
    assert (stored(one).n, kept(one)[pending.UNLABELLED]) == (100, 300)
    assert ("DataGap", "firing") in one.delivered()


def test_in_a_backfill_the_labels_of_one_partition_do_not_close_intervals_for_those_of_another(rig):
    one, rows = rig(2, defaults=RULES), requests(1200)
    records = sorted(
        rows.drop("label").to_dicts() + labels_of(rows, HOUR), key=lambda each: each["timestamp"]
    )
    one.step(at=TEN + DAY)
    for number, until in (0, 80), (1, 50), (1, 500), (0, 500):
        written = [each for each in records[number::2] if each["timestamp"] < TEN + until * MINUTE]
        one.step(written[len(one.log[number]) :], at=one.now + SECOND, partition=number)
    one.step(at=one.now + HOUR)
    assert stored(one).n == 1200 and not any(each.late for each in one.store.history(LOSS))


def test_a_prediction_still_pairs_hours_after_the_other(rig):
    one, rows = rig(defaults=RULES, window="12h"), requests(span=HOUR)
    for hour, records in enumerate(
        [one_each(rows, a="prediction_a"), one_each(rows, b="prediction_b"), labels_of(rows, HOUR)]
    ):
        one.step(records, at=TEN + 2 * (hour + 1) * HOUR)
        one.step(at=one.now + HOUR)
    assert_losses(one.store.history(LOSS)[-1], rows, "brier")


def test_challengers_run_side_by_side_and_a_is_counted_once(rig):
    one, rows = rig(defaults=RULES, mappings=[{"challengers": ["m1", "m2"]}]), requests(span=HOUR)
    # The second begins later, as a new version would.
    records = one_each(rows, a="prediction_a", m1="prediction_b") + one_each(
        rows.tail(150), m2="prediction_b"
    )
    deliver(one, records + labels_of(rows, MINUTE), TEN + HOUR + 3 * EVERY)
    for name, own in {"m1": rows, "m2": rows.tail(150)}.items():
        assert_losses(one.store.history(LOSS._replace(challenger=name))[-1], own, "brier")
    assert not any(view.standing.superseded for view in one.worker.snapshot.series)
    assert one.worker.snapshot.progress.accepted == len(records) + rows.height


def test_rejected_predictions_do_not_make_the_labels_late(rig):
    one, rows = rig(defaults=RULES), requests(600, span=HOUR)
    bad = rows.gather_every(50).drop("label").with_columns(id="bad" + pl.col("id"), prediction_b=7)
    deliver(
        one,
        [*rows.drop("label").to_dicts(), *bad.to_dicts(), *labels_of(rows, HOUR)],
        TEN + 2 * HOUR + 2 * EVERY,
    )
    last = one.store.history(LOSS)[-1]
    assert (last.n, last.late, last.rejected) == (600, 0, {"invalid_prediction": 12})


def test_a_missing_label_waits_as_an_outcome_does(rig):
    one, rows = rig(defaults=RULES | {"missing_label": 0, "attribution": "1h"}), requests(1200)
    records = rows.drop("label").to_dicts() + labels_of(rows.filter(label=1), 10 * MINUTE)
    deliver(one, records, TEN + HOUR)
    assert not one.store.history(LOSS)
    deliver(one, records, TEN + 2 * HOUR + EVERY)
    assert_losses(one.store.history(LOSS)[-1], rows.head(600), "brier")


def test_old_predictions_wait_by_the_wall_clock_and_are_then_dropped(rig):
    one, rows = rig(defaults=RULES), requests()
    one.step(rows.drop("label").to_dicts(), at=TEN + 100 * DAY)
    one.step(at=one.now + 6 * DAY)
    one.step(labels_of(rows.head(100)))
    assert stored(one).n == 100
    for _ in range(2):
        one.step(at=one.now + DAY + HOUR)
    assert one.worker.snapshot.progress.rejected == {"unlabelled": 200}
    assert not kept(one)


@contextmanager
def rows_read(monkeypatch):
    count, frames = Counter(), pending.frames

    def counting(db, chunks):
        count["rows"] += sum(chunk.height for chunk in chunks)
        return frames(db, chunks)

    with monkeypatch.context() as patch:
        patch.setattr(pending, "frames", counting)
        yield count


def test_labels_read_only_the_chunks_of_their_predictions(rig, monkeypatch):
    monkeypatch.setattr("streamwatch.engine.evaluate.labels.CHUNK_ROWS", 2000)
    one, rows = rig(defaults=RULES), requests(20_000)
    one.step(rows.drop("label").to_dicts(), at=TEN + 2 * HOUR)
    with rows_read(monkeypatch) as count:
        one.step(labels_of(rows.head(100), 2 * HOUR))
        assert stored(one).n == 0  # So few are not worth a sweep at once.
        one.step(at=one.now + MINUTE)
    assert stored(one).n == 100
    assert count["rows"] < 3000


def test_the_first_labels_after_a_pause_wait_to_share_a_scan_with_the_next(rig):
    one, rows = rig(defaults=RULES), requests(20_000)
    one.step(rows.drop("label").to_dicts(), at=TEN + 2 * HOUR)
    one.step(at=one.now + MINUTE)
    one.step(labels_of(rows[:100], 2 * HOUR), at=one.now + 10)
    assert stored(one).n == 0
    one.step(labels_of(rows[100:200], 2 * HOUR), at=one.now + 10)
    assert stored(one).n == 200


def test_labels_that_stopped_within_a_first_backlog_are_soon_missed(rig):
    one, rows = rig(defaults=RULES), requests(3600, span=3 * HOUR)
    records = rows.drop("label").to_dicts() + labels_of(rows[:3000], SECOND)
    one.step(sorted(records, key=lambda each: each["timestamp"]), at=TEN + 3 * HOUR)
    for minute in range(1, 13):
        one.step(at=TEN + 3 * HOUR + minute * MINUTE)
    result = one.worker.snapshot.result(LOSS, one.now)
    assert (result.gate.cause, result.alerts) == ("data_fault", ["NoLabels"])

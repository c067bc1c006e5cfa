import contextlib
from itertools import pairwise

import pytest
import sqlalchemy as sql

from streamwatch.store import Store, history, schema
from streamwatch.store.errors import DamagedStoreError
from streamwatch.times import to_millis
from tests.monitor.driver import KEY, Driver

SMALL, LARGE, COUNT = 8, 30, 106


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch):
    monkeypatch.setattr(history, "SMALL_BLOCK", SMALL)
    monkeypatch.setattr(history, "LARGE_BLOCK", LARGE)


@pytest.fixture(scope="module")
def evaluations():
    driver = Driver()
    driver.run(COUNT, n=20)
    return driver.evaluations


@pytest.fixture
def store(store_address, evaluations):
    with contextlib.closing(Store(store_address(), create=True)) as opened:
        with opened.transaction(write=True) as db:
            for start, stop in pairwise([0, 10, 65, 75, 93, COUNT]):
                history.append(db, dict.fromkeys((KEY.id, 7), evaluations[start:stop]))
                history.compact(db, [KEY.id] if stop < COUNT else [], COUNT)
        yield opened


def test_packed_evaluations_read_as_they_were_written(store, evaluations):
    with store.transaction() as db:
        blocks = schema.evaluation_blocks.c
        assert db.scalars(sql.select(blocks.height).order_by(blocks.last)).all() == [32, 32, 10, 18]
    assert store.history(KEY) == evaluations
    for first, last, limit in [(0, 0, 5), (31, 32, 5), (20, 100, 1000), (20, 100, 50), (10, 40, 3)]:
        since, until = (to_millis(evaluations[at].time) for at in (first, last))
        assert store.history(KEY, since, until, limit) == evaluations[first : last + 1][-limit:]


@pytest.mark.parametrize("kept", [0, 32, 50, 70, COUNT - 1])
def test_evaluations_are_dropped_from_any_time(store, evaluations, kept):
    with store.transaction(write=True) as db:
        history.drop_from(db, KEY.id, to_millis(evaluations[kept].time))
        assert history.load(db, 7, None, None, COUNT) == evaluations
    assert store.history(KEY) == evaluations[:kept]


@pytest.mark.parametrize("keep", [1, 4, SMALL, SMALL + 1, 32, 50])
def test_a_history_keeps_what_is_asked_and_under_two_blocks_more(store, evaluations, keep):
    with store.transaction(write=True) as db:
        history.drop_from(db, KEY.id)
        for count in range(12, COUNT, 12):
            history.append(db, {KEY.id: evaluations[count - 12 : count]})
            history.compact(db, [KEY.id], keep)
            found = history.load(db, KEY.id, None, None, COUNT)
            assert min(keep, count) <= len(found) < keep + 2 * min(max(keep, SMALL), LARGE)
            assert found == evaluations[count - len(found) : count]
    assert len(found) < count


def test_a_damaged_block_is_named(store):
    with store.transaction(write=True) as db:
        db.execute(schema.evaluation_blocks.update().values(block=b"damaged"))
    assert len(store.history(KEY, limit=10)) == 10
    with pytest.raises(DamagedStoreError, match="block of evaluations"):
        store.history(KEY)


def test_a_damaged_block_does_not_stop_the_packing_of_later_evaluations(store, evaluations):
    with store.transaction(write=True) as db:
        db.execute(schema.evaluation_blocks.update().values(block=b"damaged"))
        history.compact(db, [KEY.id], COUNT)
        assert db.scalar(sql.select(sql.func.count()).where(schema.evaluations.c.series == KEY.id)) == 1
    assert store.history(KEY, limit=14) == evaluations[-14:]

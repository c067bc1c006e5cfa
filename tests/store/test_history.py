import contextlib

import pytest
import sqlalchemy as sql

from streamwatch.store import Store, history, schema
from streamwatch.store.errors import DamagedStoreError
from streamwatch.times import to_millis
from tests.monitor.driver import KEY, Driver

COUNT = 3 * history.BLOCK + 10


@pytest.fixture(scope="module")
def evaluations():
    driver = Driver()
    driver.run(COUNT, n=20)
    return driver.evaluations


@pytest.fixture
def store(store_address, evaluations):
    with contextlib.closing(Store(store_address(), create=True)) as opened:
        with opened.transaction(write=True) as db:
            for id in (KEY.id, 7):
                history.append(db, {id: evaluations})
            history.compact(db, KEY.id, COUNT)
        yield opened


def test_packed_evaluations_read_as_they_were_written(store, evaluations):
    with store.transaction() as db:
        assert db.scalar(sql.select(sql.func.count()).select_from(schema.evaluation_blocks)) == 3
    assert store.history(KEY) == evaluations
    for first, last, limit in [(0, 0, 5), (31, 32, 5), (20, 100, 1000), (20, 100, 50), (10, 40, 3)]:
        since, until = (to_millis(evaluations[at].time) for at in (first, last))
        assert store.history(KEY, since, until, limit) == evaluations[first : last + 1][-limit:]


@pytest.mark.parametrize("kept", [0, 32, 50, COUNT - 1])
def test_evaluations_are_dropped_from_any_time(store, evaluations, kept):
    with store.transaction(write=True) as db:
        history.drop_from(db, KEY.id, to_millis(evaluations[kept].time))
        assert history.load(db, 7, None, None, COUNT) == evaluations
    assert store.history(KEY) == evaluations[:kept]


@pytest.mark.parametrize("keep", [4, 32, 33, 50])
def test_a_history_keeps_what_is_asked_and_under_two_blocks_more(store, evaluations, keep):
    with store.transaction(write=True) as db:
        history.drop_from(db, KEY.id)
        for count in range(12, COUNT, 12):
            history.append(db, {KEY.id: evaluations[count - 12 : count]})
            history.compact(db, KEY.id, keep)
            found = history.load(db, KEY.id, None, None, COUNT)
            assert min(keep, count) <= len(found) < keep + 2 * history.BLOCK
            assert found == evaluations[count - len(found) : count]
    assert len(found) < count or keep > history.BLOCK


def test_a_damaged_block_is_named(store):
    with store.transaction(write=True) as db:
        db.execute(schema.evaluation_blocks.update().values(block=b"damaged"))
    assert len(store.history(KEY, limit=10)) == 10
    with pytest.raises(DamagedStoreError, match="block of evaluations"):
        store.history(KEY)

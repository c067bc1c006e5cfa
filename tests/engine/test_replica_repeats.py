"""Replicas know the ids that the others have read. On both databases."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from streamwatch.events.duplicates import SEEN_ID
from streamwatch.store import seen_ids
from streamwatch.times import MINUTE, SECOND
from tests.records import EVERY, TEN, traffic


def cycle(worker):
    worker.read(0)
    worker.cycle()


def test_copies_that_two_replicas_read_at_once_count_once(rig):
    one, records = rig(partitions=2), traffic([0.05] * 4, each=100)
    workers = [one.new_worker([number])[0] for number in range(2)]
    with ThreadPoolExecutor(2) as threads:
        for start in range(0, 400, 50):
            some = records[start : start + 50]
            one.log[0] += some[:30]
            one.log[1] += [*some[20:], some[0] | {"score_b": 1}]
            one.now = some[-1]["timestamp"] + SECOND
            list(threads.map(cycle, workers))
    for one.now in (TEN + 4 * EVERY + MINUTE, TEN + 4 * EVERY + 2 * MINUTE):
        for worker in workers:
            cycle(worker)
    last = one.history()[-1]
    assert (last.n, last.rejected) == (400, {"duplicate": 80, "conflicting_duplicate": 8})
    assert sum(worker.snapshot.progress.accepted for worker in workers) == 400


def test_a_new_replica_knows_the_ids_of_partitions_that_it_never_had(rig):
    one, records = rig(partitions=2), traffic([0.05])
    one.step(records, at=TEN + EVERY)
    one.log[1] += records
    cycle(worker := one.new_worker([1])[0])
    assert (worker.snapshot.progress.accepted, worker.snapshot.progress.rejected) == (0, {"duplicate": 200})


def test_merged_blocks_give_each_reader_the_ids_that_it_lacks(rig):
    ids, end = np.zeros(60, SEEN_ID), 0
    ids["print"] = range(60)
    with rig().store.transaction(write=True) as db:
        for block in np.split(ids, 20):
            end = seen_ids.append(db, block, end)
        seen_ids.trim(db, 1000)
        for after in (None, 0, 27):
            [(position, block)] = seen_ids.load(db, after)
            assert (position, block["print"].tolist()) == (60, list(range(after or 0, 60)))

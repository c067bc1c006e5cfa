import threading

import pytest

from streamwatch.threads import on_two_cores, one_ahead


def test_results_come_in_order_and_only_one_item_is_made_ahead():
    made = []
    results = one_ahead(str, (made.append(number) or number for number in range(5)))
    assert (next(results), made) == ("0", [0, 1])
    assert list(results) == ["1", "2", "3", "4"]


def test_two_threads_share_the_items_and_each_is_done_once():
    done, both_at_work = [], threading.Barrier(2, timeout=30)

    def work(item):
        if item in (0, 99):
            both_at_work.wait()
        done.append(item)

    on_two_cores(work, range(100))
    assert sorted(done) == list(range(100))


def test_an_error_on_either_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        on_two_cores(lambda item: 1 / item, [3, 2, 1, 0])

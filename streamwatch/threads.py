"""Gives pure work that mostly runs without the GIL, such as encoding columns, to a second core."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_THREAD = ThreadPoolExecutor(1, "beside")


def started(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Start the work on all items now, and return the results as they are asked for."""
    return _THREAD.map(work, items)


def one_ahead(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Yield the result for each item. The work on one runs while the next is made, so few are held at once."""
    jobs = (_THREAD.submit(work, item) for item in items)
    for job, _ in pairwise(chain(jobs, [None])):
        assert job
        yield job.result()


def on_two_cores(work: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """Return the result for each item. This thread does the first, and then any that the other has not begun."""
    jobs = [_THREAD.submit(work, item) for item in items[:0:-1]]
    results = [work(items[0])]
    for item, job in zip(items[1:], reversed(jobs), strict=True):
        results.append(work(item) if job.cancel() else job.result())
    return results

"""Runs the same work for many series stage by stage, which is a third quicker than series by series.

The code of a whole evaluation is too large for a processor's instruction cache and branch predictor, and that of one
stage is not. So an evaluation is a generator, in which a bare `yield` ends a stage. It means nothing else: series
share no state, and the results are the same in any order.
"""

from collections.abc import Generator, Iterable
from typing import TypeAlias, TypeVar

_Result = TypeVar("_Result")
Staged: TypeAlias = Generator[None, None, _Result]


def in_lockstep(tasks: Iterable[Staged[None]]) -> None:
    """Run the first stage of every task, then the second, and so on until all have ended."""
    running = list(tasks)
    while running:
        running = [task for task in running if next(task, "ended") is None]


def alone(task: Staged[_Result]) -> _Result:
    """Run all stages of one task, and return its result."""
    try:
        while True:
            next(task)
    except StopIteration as end:
        result: _Result = end.value
        return result

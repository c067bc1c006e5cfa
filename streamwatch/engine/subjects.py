"""Gathers what a plan needs of each series, from the events of a finite input or from the daemon's store."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from streamwatch.errors import InputError
from streamwatch.events.batch import Events
from streamwatch.planning.model import Question
from streamwatch.planning.planner import Subject
from streamwatch.planning.trials import Moment
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.store import Slice, Store, monitors
from streamwatch.summary import fold


def of_events(events: Events, settings: Settings, question: Question, rate_name: str) -> list[Subject]:
    """List the series of these events. `rate_name` is how the caller's user gives a rate."""
    if question.rate is None and any(rows["time"].has_nulls() for _, rows in events.of()):
        raise InputError(
            f"the events have no timestamps, so give the rate that you expect, as in {rate_name}"
        )
    every = settings.evaluate_every
    folded = fold(events, None if question.rate else every, reservoir=0)
    subjects = (
        Subject(events.names[id], [Slice(start, start + every, summary) for _, start, summary in own])
        for id, own in groupby(folded, lambda one: one[0])
    )
    return sorted((one for one in subjects if not one.key.is_disagreement), key=lambda one: one.key)


def of_store(store: Store, keys: Iterable[SeriesKey]) -> Iterator[Subject]:
    """Yield running series, each with its monitor's state and the summaries that have been evaluated."""
    for key in keys:
        with store.transaction() as db:
            entry = monitors.entries(db, [key.id])[key.id]
            standing, state = monitors.state(db, key.id)
        now = entry.closed_until or 0
        # What came before a reset is not what the baseline describes.
        slices = [one for one in store.slices(key, 0, now, samples=False) if one.start >= standing.reset_at]
        yield Subject(key, slices, Moment(now, state), now - max(entry.first_end or 0, standing.reset_at))

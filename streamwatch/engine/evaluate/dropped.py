"""Finds the series of metrics that a new version has dropped, which no later series supersedes."""

from collections import defaultdict
from collections.abc import Collection

from streamwatch.series import SeriesKey
from streamwatch.store.monitors import Entry
from streamwatch.times import Millis


def left_behind(entries: Collection[Entry], quiet: Collection[int], every: Millis) -> dict[int, Millis]:
    """Give the series whose version is superseded in other metrics and goes on in none, each with the time of that.

    `quiet` are the series that have no events waiting. The metrics of a version may stop an interval apart.
    """
    ends: dict[SeriesKey, Millis] = {}
    for one in entries:
        if one.retired == "superseded":
            ends[one.key.model] = max(ends.get(one.key.model, 0), (one.closed_until or 0) + every)
    rest = defaultdict(list)
    for one in entries if ends else ():
        if not one.retired and one.closed_until and one.key.model in ends:
            rest[one.key.model].append(one)
    return {
        one.id: ends[model]
        for model, own in rest.items()
        if all(one.id in quiet and (one.closed_until or 0) <= ends[model] for one in own)
        for one in own
    }

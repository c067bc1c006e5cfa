"""Reads an experiment's records again: from the rewind's time with the mended mappings, and before it as they were.

A producer may have changed its records at that time, so the mended mappings need not fit the earlier ones.
"""

import math
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, Protocol

import polars as pl

from streamwatch.engine.rewind.scope import RewindScope
from streamwatch.errors import InputError, UnavailableError
from streamwatch.events.batch import FRAMES, Events
from streamwatch.events.parse import Parsed, Parser, Room
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.sources.stream import Extent, Partition, ReassignedError, Stream
from streamwatch.sources.table import OFFSET, PARTITION, RecordTable, Wanted
from streamwatch.store.rewinds import Rewound
from streamwatch.times import END_OF_TIME, Millis, rfc3339

_POLL_SECONDS = 0.2
_STALL_SECONDS = 30.0


class Rereadable(Stream, Protocol):
    """This stream reads whatever it seeks, outside the consumer group."""

    def configure(self, wanted: Callable[[str], Wanted], max_bytes: int) -> None: ...

    def offsets_at(self, extents: Mapping[Partition, Extent], time: Millis) -> dict[Partition, int]:
        """Return the offset of each partition's first record that was written at this time or later, or its end."""


class Pass(NamedTuple):
    """A pass takes the events of a span of time from a range of offsets in each partition."""

    mappings: str
    since: Millis
    until: Millis
    offsets: dict[Partition, range]


def first_offsets(
    stream: Rereadable,
    scope: RewindScope,
    settings: Settings,
    floors: Mapping[Partition, int],
    read: Mapping[Partition, int],
) -> dict[Partition, int]:
    """Choose where to begin, or raise if records are gone that the store has counted and would lose.

    The store began at `floors`. What lies before the offsets `read` is known to be older than the rewind needs.
    """
    extents, skew = stream.survey(), settings.limits.clock_skew
    if missing := sorted({topic for topic, _ in floors.keys() - extents.keys()} & {*settings.kafka.topics}):
        raise InputError(
            f"the topic {missing[0]} has lost partitions, and with them records; nothing was changed"
        )
    extents = {name: extent for name, extent in extents.items() if name in floors}
    needed = stream.offsets_at(extents, scope.rebuilt_from - skew)
    for name, extent in extents.items():
        if needed[name] <= extent.first and max(floors[name], read.get(name, 0)) < extent.first:
            raise InputError(
                f"Kafka no longer holds {name[0]}[{name[1]}] back to {rfc3339(scope.rebuilt_from)}, where a rewind "
                f"from {rfc3339(scope.since)} has to begin. Nothing was changed. Give a later time, or put the bad "
                "stretch behind you with `streamwatch baseline --reset`."
            )
    wished = stream.offsets_at(extents, scope.read_from - skew)
    return {name: max(wished[name], floors[name]) for name in extents}


def passes(
    offsets: Mapping[Partition, range],
    used: Mapping[Partition, Mapping[int, str]],
    rewinds: Sequence[Rewound],
) -> list[Pass]:
    """Plan to read each event with the mappings that a worker `used` for it, or else those of its last rewind."""
    planned = defaultdict[tuple[int, Millis, Millis, str], dict[Partition, range]](dict)
    for name, whole in offsets.items():
        cuts = {*used[name], *(one.ends.get(name, 0) for one in rewinds)}
        edges = sorted({whole.start, whole.stop, *(cut for cut in cuts if cut in whole)}) if whole else []
        for number, (first, end) in enumerate(pairwise(edges)):
            layers = [(-END_OF_TIME, used[name][max(at for at in used[name] if at <= first)])]
            for rewind in (one for one in rewinds if first < one.ends.get(name, 0)):
                layers = [layer for layer in layers if layer[0] < rewind.since]
                if layers[-1][1] != rewind.mappings:
                    layers.append((rewind.since, rewind.mappings))
            for (since, mappings), (until, _) in pairwise([*layers, (END_OF_TIME, "")]):
                planned[number, since, until, mappings][name] = range(first, end)
    return [Pass(key[3], key[1], key[2], planned[key]) for key in sorted(planned)]


def tables_in(
    stream: Stream, offsets: Mapping[Partition, range], deadline: float = math.inf
) -> Iterator[RecordTable]:
    """Yield the records in a range of offsets of each partition. The deadline is on the monotonic clock."""
    left, sought = {name: one.start for name, one in offsets.items()}, 0
    moved_at = time.monotonic()
    while left:
        if time.monotonic() > min(deadline, moved_at + _STALL_SECONDS):
            raise UnavailableError("the topics cannot be read fast enough to catch up; nothing was changed")
        if sought != len(left):  # A partition that is done would else be read on to its end.
            stream.seek(left)
            sought = len(left)
        try:
            tables = stream.poll(_POLL_SECONDS)
        except ReassignedError:
            _require_held(stream.survey(), left, offsets)
            sought = 0
            continue
        for table in tables:
            ends = {number: one.stop for (topic, number), one in offsets.items() if topic == table.origin}
            frame = table.frame.filter(pl.col(OFFSET) < pl.col(PARTITION).replace_strict(ends))
            if frame.height:  # No dead letters are kept, since the first reading left those.
                yield replace(table, frame=frame, raw=lambda _: b"")
        reached = {name: at for name in left if (at := stream.positions[name]) < offsets[name].stop}
        left, moved_at = reached, moved_at if reached == left else time.monotonic()


def _require_held(
    extents: Mapping[Partition, Extent],
    positions: Mapping[Partition, int],
    offsets: Mapping[Partition, range],
) -> None:
    for name, position in positions.items():
        if not extents[name].first <= position <= offsets[name].stop <= extents[name].end:
            raise InputError(
                f"records of {name[0]}[{name[1]}] were deleted before they could be read again; nothing was changed"
            )


class ExperimentParser(Parser):
    """This parser keeps the events of one experiment in a span of time, and all outcomes and labels of that time."""

    def __init__(
        self, settings: Settings, scope: RewindScope, span: Pass, known: Collection[SeriesKey]
    ) -> None:
        # Neither other experiments nor the series of the wrong mapping may take up the room for the right ones.
        room = settings.limits.series_per_experiment + len(scope.entries)
        limits = settings.limits.model_copy(update={"series": sys.maxsize, "series_per_experiment": room})
        super().__init__(settings.model_copy(update={"limits": limits}))
        self.learn(Room({key.id: key for key in (*known, *(one.key for one in scope.entries.values()))}, []))
        self._scope = scope
        self._is_in_span = pl.col("time").is_between(max(span.since, scope.read_from), span.until, "left")

    def parse(self, table: RecordTable, into: Parsed, now: Millis | None = None) -> None:
        parsed = Parsed()
        super().parse(table, parsed, now)
        into.events += map(self._selected, parsed.events)

    def _selected(self, events: Events) -> Events:
        scope = self._scope
        names = {id: key for id, key in events.names.items() if key.experiment == scope.experiment}
        series = pl.col("series")
        # A series that was forgotten, or refused at a limit, gets no past.
        is_own = series.is_in(list(names)) & (
            series.is_in(list(scope.entries)) | (pl.col("time") >= scope.since)
        )
        frames = {
            name: rows.filter(self._is_in_span, is_own if "series" in rows.columns else True)
            for name in FRAMES
            if (rows := getattr(events, name)).height
        }
        return Events(names, **frames)

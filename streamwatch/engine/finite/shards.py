"""The steps of a backfill, each of which can run on another machine.

Files are parsed, and their events dealt into shards by the hash of their id. An event's duplicates, its other
half and its outcome all share that id, so each shard is de-duplicated, joined and folded on its own.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeAlias

import polars as pl

from streamwatch.errors import InputError
from streamwatch.events import wanted
from streamwatch.events.attribution import link, outcomes_complete_until
from streamwatch.events.batch import KINDS, Events, event_count
from streamwatch.events.collect import require_usable, settle
from streamwatch.events.parse import DeadLetter, Parsed, Parser
from streamwatch.events.reasons import UNUSED_OUTCOME
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.sources.files.reader import Columns, Files
from streamwatch.stats.latest import latest_intervals
from streamwatch.summary import decode, encode, fold, merge
from streamwatch.times import Millis

Encoded: TypeAlias = tuple[bytes, bytes]
Slot: TypeAlias = tuple[int, Millis, bool]  # series id, interval start, and whether it is for `latest`


class Packet(NamedTuple):
    place: tuple[int, int]  # the number of its file, and of its table in that file
    rows: dict[str, bytes]  # Arrow IPC, by kind of event


@dataclass
class Census:
    """What has to be known of the whole input, before any shard can be settled."""

    names: dict[int, SeriesKey] = field(default_factory=dict)
    accepted: int = 0
    outcomes: int = 0
    latest: Millis = 0
    rejected: Counter[str] = field(default_factory=Counter)
    examples: dict[str, DeadLetter] = field(default_factory=dict)
    skipped: int = 0
    columns: Columns = field(default_factory=Columns)
    failure: str | None = None  # as text, since Spark would bury an exception in a Java trace
    uses_outcomes: bool = False  # Some outcome has met an exposure.

    def add(self, other: "Census") -> "Census":
        self.names |= other.names
        self.accepted += other.accepted
        self.outcomes += other.outcomes
        self.latest = max(self.latest, other.latest)
        self.rejected += other.rejected
        self.examples = other.examples | self.examples
        self.skipped += other.skipped
        self.columns |= other.columns
        self.failure = self.failure or other.failure
        self.uses_outcomes |= other.uses_outcomes
        if self.uses_outcomes:  # Those of the other shards are then merely of other people.
            del self.rejected[UNUSED_OUTCOME]
        return self

    def check(self, settings: Settings) -> None:
        if self.failure:
            raise InputError(self.failure)
        # One process keeps the series that it sees first. Here none comes first.
        most = max(Counter(key.experiment for key in self.names.values()).values(), default=0)
        for limit, found in (("series", len(self.names)), ("series_per_experiment", most)):
            if found > getattr(settings.limits, limit) or self.rejected[f"limit_{limit}"]:
                raise InputError(f"the files hold more series than `limits.{limit}` allows; raise it")
        require_usable(self.accepted, self.rejected, self.examples.values(), self.skipped)


@dataclass(frozen=True)
class Job:
    settings: Settings
    shards: int
    by_interval: bool  # else each series has one summary, under the start 0, and needs no timestamps
    as_of: Millis | None
    pair_wait: Millis | None = None
    now: Millis | None = None  # Rows dated ahead of it are set aside.
    every: Millis | None = None  # The length of an interval, if not `evaluate_every`

    def deal(self, file: tuple[int, str]) -> Iterator[tuple[int, Packet] | Census]:
        """A numbered file's events as packets with the number of their shard, and its census."""
        number, path = file
        parser = Parser(self.settings, needs_time=self.by_interval)
        try:
            files = Files([path], self.settings, partial(wanted, self.settings))
            for at, table in enumerate(files):
                parser.parse(table, parsed := Parsed(), self.now)
                events = Events.concat(parsed.events)
                yield from self._packets(events, (number, at))
                yield Census(
                    events.names,
                    event_count(events),
                    events.outcomes.height,
                    parsed.latest,
                    parsed.rejected,
                    {letter.reason: letter for letter in reversed(parsed.letters)},
                    parsed.skipped,
                    files.columns,
                )
        except InputError as error:
            yield Census(failure=str(error))

    def settle(self, census: Census, packets: Iterable[Packet]) -> Iterator[tuple[Slot, Encoded] | Census]:
        """A shard's summaries, and a census of the rows that it set aside."""
        # In the order of the input, whatever the shuffle did: of two duplicates, the first counts.
        read = Events.concat(
            Events(census.names, **{kind: pl.read_ipc_stream(rows) for kind, rows in packet.rows.items()})
            for packet in sorted(packets)
        )
        until = outcomes_complete_until(self.as_of, census.latest, census.outcomes > 0)
        settled = settle(read, self.settings, until, self.pair_wait)
        every = (self.every or self.settings.evaluate_every) if self.by_interval else None
        for series, start, summary in fold(settled.events, every, self.settings.reservoir):
            yield (series, start, False), encode(summary)
        latest = latest_intervals(settled.events, self.settings.evaluate_every, self.settings.window)
        for series, intervals in latest.items():
            yield from (((series, start, True), encode(summary)) for start, _, summary in intervals)
        uses_outcomes = read.outcomes.height > 0 and UNUSED_OUTCOME not in settled.rejected
        yield Census(rejected=Counter(settled.rejected), uses_outcomes=uses_outcomes)

    def _packets(self, events: Events, place: tuple[int, int]) -> Iterator[tuple[int, Packet]]:
        packets: dict[int, Packet] = defaultdict(lambda: Packet(place, {}))
        for kind in KINDS:
            if (rows := getattr(events, kind)).height:
                keys = link(rows) if kind == "exposures" else rows["series" if kind == "tallies" else "key"]
                dealt = rows.with_columns(shard=keys % self.shards)
                for (shard,), part in dealt.partition_by("shard", as_dict=True, include_key=False).items():
                    packets[shard].rows[kind] = part.write_ipc_stream(None).getvalue()
        yield from packets.items()


def combine(parts: Iterable[Encoded]) -> Encoded:
    """In a fixed order, so that sums are rounded alike in every run."""
    return encode(merge(decode(*part) for part in sorted(parts)))

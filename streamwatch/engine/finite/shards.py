"""The steps of a backfill, each of which can run on another machine.

Files are parsed, and their events dealt into shards by the hash of their id. An event's duplicates, its other
half and its outcome all share that id, so each shard is de-duplicated, joined and folded on its own.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import polars as pl

from streamwatch.engine.finite.collect import settle
from streamwatch.engine.finite.totals import InputTotals
from streamwatch.errors import InputError
from streamwatch.events import wanted
from streamwatch.events.attribution import link
from streamwatch.events.batch import FRAMES, Events
from streamwatch.events.kinds import LABELLED, UPLIFT, WAITING_IN_SERIES
from streamwatch.events.parse import Parsed, Parser
from streamwatch.events.reasons import UNUSED_OUTCOME
from streamwatch.settings.root import Settings
from streamwatch.sources.files.reader import Files
from streamwatch.stats.latest import latest_intervals
from streamwatch.summary import decode, encode, fold, merge
from streamwatch.times import Millis

Encoded: TypeAlias = tuple[bytes, bytes]
Slot: TypeAlias = tuple[int, Millis, bool]  # series id, interval start, and whether it is for `latest`
_JOINED_BY_ID = [kind.name for kind in (*WAITING_IN_SERIES, LABELLED, UPLIFT)]


class Packet(NamedTuple):
    place: tuple[int, int]  # the number of its file, and of its table in that file
    rows: dict[str, bytes]  # Arrow IPC, by kind of event


@dataclass(frozen=True)
class Job:
    settings: Settings
    shards: int
    by_interval: bool  # else each series has one summary, under the start 0, and needs no timestamps
    as_of: Millis | None
    pair_wait: Millis | None = None
    now: Millis | None = None  # Rows dated ahead of it are set aside.
    every: Millis | None = None  # The length of an interval, if not `evaluate_every`

    def deal(self, file: tuple[int, str]) -> Iterator[tuple[int, Packet] | InputTotals]:
        """Yield a numbered file's events as packets with the number of their shard, and its totals."""
        number, path = file
        parser = Parser(self.settings, needs_time=self.by_interval)
        try:
            files = Files([path], self.settings, partial(wanted, self.settings))
            for at, table in enumerate(files):
                parser.parse(table, parsed := Parsed(), self.now)
                events = Events.concat(parsed.events)
                yield from self._packets(events, (number, at))
                losses = {one.id: one for key in events.names.values() for one in self.settings.losses(key)}
                yield replace(
                    InputTotals.of(parsed, events), names=events.names | losses, columns=files.columns
                )
        except InputError as error:
            yield InputTotals(failure=str(error))

    def check(self, totals: InputTotals) -> None:
        """Refuse too many series. One process would keep those that it sees first, but here none comes first."""
        most = max(Counter(key.experiment for key in totals.names.values()).values(), default=0)
        for limit, found in (("series", len(totals.names)), ("series_per_experiment", most)):
            if found > getattr(self.settings.limits, limit) or totals.rejected[f"limit_{limit}"]:
                raise InputError(f"the files hold more series than `limits.{limit}` allows; raise it")
        totals.require_usable()

    def settle(
        self, totals: InputTotals, packets: Iterable[Packet]
    ) -> Iterator[tuple[Slot, Encoded] | InputTotals]:
        """Yield a shard's summaries, and the totals of the rows that it set aside."""
        # In the order of the input, whatever the shuffle did: of two duplicates, the first counts.
        read = Events.concat(
            Events(totals.names, **{kind: pl.read_ipc_stream(rows) for kind, rows in packet.rows.items()})
            for packet in sorted(packets)
        )
        settled = settle(read, self.settings, totals.complete_until(self.as_of), self.pair_wait)
        every = (self.every or self.settings.evaluate_every) if self.by_interval else None
        for series, start, summary in fold(settled.events, every, self.settings.reservoir):
            yield (series, start, False), encode(summary)
        latest = latest_intervals(settled.events, self.settings.evaluate_every, self.settings.window)
        for series, intervals in latest.items():
            yield from (((series, start, True), encode(summary)) for start, _, summary in intervals)
        uses_outcomes = read.outcomes.height > 0 and UNUSED_OUTCOME not in settled.rejected
        yield InputTotals(rejected=Counter(settled.rejected), uses_outcomes=uses_outcomes)

    def _packets(self, events: Events, place: tuple[int, int]) -> Iterator[tuple[int, Packet]]:
        packets: dict[int, Packet] = defaultdict(lambda: Packet(place, {}))
        for kind in FRAMES:
            if (rows := getattr(events, kind)).height:
                keys = link(rows) if kind in _JOINED_BY_ID else rows["series" if kind == "tallies" else "key"]
                dealt = rows.with_columns(shard=keys % self.shards)
                for (shard,), one in dealt.partition_by("shard", as_dict=True, include_key=False).items():
                    packets[shard].rows[kind] = one.write_ipc_stream(None).getvalue()
        yield from packets.items()


def combine(summaries: Iterable[Encoded]) -> Encoded:
    """Merge summaries in a fixed order, so that sums are rounded alike in every run."""
    return encode(merge(decode(*one) for one in sorted(summaries)))

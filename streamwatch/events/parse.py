"""Parses a table of records into events, and gives the reason for each record that is rejected."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple

import polars as pl

from streamwatch.events.attribution import link, scope_of
from streamwatch.events.batch import SEGMENT, Events
from streamwatch.events.catalog import Catalog
from streamwatch.events.hashing import hash_positions, hash_text, lanes
from streamwatch.events.kinds import COUNTS, KINDS, PAIRS, SCOPED, WAITING, WAITING_IN_SERIES, Kind
from streamwatch.events.mapping import SPELLINGS, UNREADABLE, Plan, plans, selected
from streamwatch.events.reasons import HARMLESS
from streamwatch.events.timestamps import lacks_zone, may_count_days
from streamwatch.events.validate import Fault, FieldMasks
from streamwatch.series import SeriesKey
from streamwatch.settings.mapping import Mapping as FieldMapping
from streamwatch.settings.root import Settings
from streamwatch.sources.table import ERROR, OFFSET, PARTITION, RECORD_TIME, RecordTable
from streamwatch.times import HOUR, Millis

MAX_TEXT = 256  # Characters of an id or a segment that are kept for display; hashes cover all of it.
MAX_DEAD_LETTER_BYTES = 4096
SETTLED_ROWS = 1000
_ROW, _LANE = "$row", "$lane"
_EARLIEST_CLOCK = 10**12  # A record time before 2001 is no reading of a clock, in milliseconds at least.
_TIMELESS = ["invalid_timestamp", "ambiguous_timestamp"]
_EASTMOST_ZONE = 14 * HOUR


class DeadLetter(NamedTuple):
    reason: str
    origin: str
    partition: int
    offset: int
    record: bytes


class Room(NamedTuple):
    """The series that the store holds, and which of its limits have been reached."""

    known: Mapping[int, SeriesKey]
    full: list[int]  # Series that may add no more rows that wait for a join
    takes_outcomes: bool = True


class Reach(NamedTuple):
    """How far the events of one table have got in a lane."""

    lane: int
    latest: Millis
    settled: Millis  # Nine in ten of the last rows have got this far, so a few fast clocks do not move it.
    rows: int


@dataclass
class Parsed:
    """The frames of `events` also have `lane`, the number of the partition that a row came from.

    Rows of a stream that wait for a join have their `lag` too.
    """

    events: list[Events] = field(default_factory=list)
    rejected: Counter[str] = field(default_factory=Counter)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    skipped: int = 0  # Records that a `where` passed over, or of other arms than the two that were named
    nameless: int = 0  # Faulty records that name no series, and so count against the whole stream
    reached: list[Reach] = field(default_factory=list)

    @property
    def latest(self) -> Millis:
        return max((one.latest for one in self.reached), default=0)


class Parser:
    def __init__(self, settings: Settings, *, needs_time: bool = True) -> None:
        self._settings = settings
        self._needs_time = needs_time
        self._plans: dict[str, list[Plan]] = {}
        self.learn(Room({}, []))

    def learn(self, room: Room) -> None:
        self._catalog, self._room = Catalog(self._settings.limits, room.known), room

    def parse(self, table: RecordTable, into: Parsed, now: Millis | None = None) -> None:
        """Add a table's events and rejections to `into`. With `now`, events ahead of the clock are set aside."""
        if table.origin not in self._plans:
            self._plans[table.origin] = plans(self._settings, table.origin)
        records = _with_positions(table)
        for mapping, own in groupby(self._plans[table.origin], lambda plan: plan.mapping):
            taken, records = _split(records, mapping)
            for index, plan in enumerate(own):
                if index == 1:  # Unreadable once, not once per plan
                    taken = taken.filter(pl.col(ERROR).is_null())
                if taken.height:
                    self._extract(table, taken, plan, into, now)
        into.skipped += records.height

    def _extract(
        self, table: RecordTable, records: pl.DataFrame, plan: Plan, into: Parsed, now: Millis | None
    ) -> None:
        fields = records.select(ERROR, OFFSET, PARTITION, RECORD_TIME, _ROW, lane=_LANE).hstack(
            plan.fields(records)
        )
        for name in _named_in_full(plan.mapping):
            if UNREADABLE + name not in fields.columns:
                continue
            others = FieldMasks(fields).of_others(name) & fields[ERROR].is_null()
            into.skipped += int(others.sum())
            fields, records = fields.filter(~others), records.filter(~others)
            if not fields.height:
                return
        identity, names = self._catalog.identify(fields)
        stated = [name for name in ("timestamp", RECORD_TIME) if name in fields.columns]
        fields = fields.hstack(identity).with_columns(time=pl.coalesce(stated))
        rows = FieldMasks(fields)
        if plan.id_only_joins and "id" in fields.columns:
            fields = fields.with_columns(id=pl.when(rows.of(WAITING)).then("id"))
        ahead = self._ahead(table, records, plan, fields["time"], now)
        faults = list(self._faults(fields, rows, names, ahead))
        if RECORD_TIME in table.frame.columns:  # The reader of a file can judge its column as a whole.
            faults.append(("ambiguous_timestamp", may_count_days(fields["time"], plan.mapping)))
        reasons = rows.reasons(faults)
        good = reasons.is_null()
        tallies = pl.DataFrame()
        if not good.all():
            tallies = self._reject(table, fields.with_columns(reason=reasons, ahead=ahead), into, now)
        fields = _with_hashes(fields)
        frames = {kind.name: _frame(kind, fields, rows, good) for kind in KINDS}
        if PARTITION in table.frame.columns:
            frames |= _with_lags(frames, fields, rows, good)
        into.events.append(Events(names, tallies=tallies, **frames))
        time = pl.col("time")
        settled = time.tail(SETTLED_ROWS).quantile(0.1, "lower").cast(pl.Int64)
        timed = fields.select("lane", "time").filter(good & fields["time"].is_not_null())
        by_lane = timed.group_by("lane").agg(time.max(), settled=settled, rows=pl.len())
        into.reached += map(Reach._make, by_lane.iter_rows())

    def _ahead(
        self, table: RecordTable, records: pl.DataFrame, plan: Plan, times: pl.Series, now: Millis | None
    ) -> pl.Series:
        """Tell which rows are dated further ahead of the clock than `limits.clock_skew` allows."""
        if now is None:
            return pl.repeat(False, len(times), eager=True)
        skew, written = self._settings.limits.clock_skew, records[RECORD_TIME]
        ahead = times > now + skew
        if RECORD_TIME in table.frame.columns:
            # Held against the record's own time too, so that a backlog rejects what live traffic would.
            ahead |= (written > _EARLIEST_CLOCK) & (times > written + skew)
        elif ahead.any():
            # A file may hold local times. In a stream, those would make the events of other producers late.
            is_local = lacks_zone(plan.raw(records)["timestamp"], plan.mapping)
            ahead &= ~is_local | (times > now + skew + _EASTMOST_ZONE)
        return ahead.fill_null(False)

    def _faults(
        self, fields: pl.DataFrame, rows: FieldMasks, names: dict[int, SeriesKey], ahead: pl.Series
    ) -> Iterator[Fault]:
        if "refusal" in fields.columns:
            for reason in fields["refusal"].drop_nulls().unique():
                yield reason, (fields["refusal"] == reason) & ~rows.of(SCOPED)
        bounds = {
            series: bounds for series, key in names.items() if (bounds := self._settings.rules(key).bounds)
        }
        if bounds:
            low, high = (
                fields["series"].replace_strict(
                    list(bounds), list(side), default=None, return_dtype=pl.Float64
                )
                for side in zip(*bounds.values(), strict=True)
            )
            yield "out_of_bounds", rows.outside(low, high)
        if self._needs_time:
            yield "missing_timestamp", fields["time"].is_null()
        yield "future_timestamp", ahead
        if self._room.full:
            yield "limit_pending", rows.of(WAITING_IN_SERIES) & fields["series"].is_in(self._room.full)
        if not self._room.takes_outcomes:
            yield "limit_outcomes", rows.of(SCOPED)

    def _reject(
        self, table: RecordTable, fields: pl.DataFrame, into: Parsed, now: Millis | None
    ) -> pl.DataFrame:
        """Count and keep the faulty rows, and return their tallies."""
        # A row whose own time is no use is tallied at that of its series' rows around it, or else at that of any,
        # and never in the future.
        is_timely = ~pl.col("ahead") & ~pl.col("reason").is_in(_TIMELESS).fill_null(False)
        own = pl.when(is_timely & pl.col(ERROR).is_null()).then("time")
        time = own.forward_fill().backward_fill()
        time = pl.coalesce(time.over("series"), time)
        time = pl.coalesce(time, RECORD_TIME)
        if now and RECORD_TIME in table.frame.columns:
            time = time.clip(upper_bound=now)
        faulty = fields.select("reason", "series", PARTITION, OFFSET, _ROW, time=time)
        faulty = faulty.filter(pl.col("reason").is_not_null())
        # A flood needs no more examples than are kept, and fetching them takes time.
        keep = self._settings.retention.dead_letters
        enough = [reason for reason, count in into.rejected.items() if count >= keep]
        kept = (
            faulty.filter(~pl.col("reason").is_in(enough)).group_by("reason", maintain_order=True).tail(keep)
        )
        into.rejected.update(dict(faulty["reason"].value_counts().iter_rows()))
        into.dead_letters += (
            DeadLetter(reason, table.origin, partition, offset, table.raw(row)[:MAX_DEAD_LETTER_BYTES])
            for reason, partition, offset, row in kept.select("reason", PARTITION, OFFSET, _ROW).iter_rows()
        )
        harmful = faulty.filter(~pl.col("reason").is_in(list(HARMLESS)))
        into.nameless += harmful.filter(~pl.col("reason").str.starts_with("limit_"))["series"].null_count()
        named = harmful.drop_nulls(["series", "time"] if self._needs_time else "series")
        return named.select("series", "time", tally="reason", count=pl.lit(1, pl.Int64))


def parse_all(tables: Iterable[RecordTable], settings: Settings, now: Millis | None) -> tuple[Parsed, Events]:
    """Parse a finite input, whose events need no timestamps."""
    parser, parsed = Parser(settings, needs_time=False), Parsed()
    for table in tables:
        parser.parse(table, parsed, now)
    return replace(parsed, events=[]), Events.concat(parsed.events)


def _split(records: pl.DataFrame, mapping: FieldMapping) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the records that a mapping takes, which include the unreadable ones, and the rest."""
    if not mapping.where:
        return records, records.clear()
    taken = selected(records, mapping) | records[ERROR].is_not_null()
    return records.filter(taken), records.filter(~taken)


def _named_in_full(mapping: FieldMapping) -> list[str]:
    """List those of `arm` and `treatment` whose two sides the user has named. A third side is then skipped."""
    return [name for name, settings in SPELLINGS.items() if mapping.model_fields_set.issuperset(settings)]


def _with_positions(table: RecordTable) -> pl.DataFrame:
    frame = table.frame
    absent = {
        ERROR: pl.lit(None, pl.String),
        OFFSET: pl.int_range(1, pl.len() + 1),
        PARTITION: pl.lit(0, pl.Int32),
        RECORD_TIME: pl.lit(None, pl.Int64),
    }
    frame = frame.with_columns(**{name: value for name, value in absent.items() if name not in frame.columns})
    lane = pl.Series(_LANE, lanes(table.identity or table.origin, frame[PARTITION]))
    return frame.with_columns(lane).with_row_index(_ROW)


def _with_hashes(fields: pl.DataFrame) -> pl.DataFrame:
    keys: list[pl.Expr | pl.Series] = [hash_text(pl.col("id"))] if "id" in fields.columns else []
    if not keys or fields["id"].has_nulls():
        keys.append(pl.Series(hash_positions(fields["lane"].to_numpy(), fields[OFFSET].to_numpy())))
    shown = [name for name in fields.columns if name == "id" or name.startswith(SEGMENT)]
    too_long = [name for name in shown if (fields[name].str.len_bytes() > MAX_TEXT).any()]
    return fields.with_columns(
        *(hash_text(pl.col(name)) for name in ("unit", "context_hash") if name in fields.columns),
        pl.col(too_long).str.head(MAX_TEXT),
        key=pl.coalesce(keys),
    )


def _with_lags(
    frames: dict[str, pl.DataFrame], fields: pl.DataFrame, rows: FieldMasks, good: pl.Series
) -> dict[str, pl.DataFrame]:
    """Give the rows that wait for a join their `lag` behind the latest event before them in their lane."""
    if not (kinds := [kind for kind in WAITING if frames[kind.name].height]):
        return {}
    timed = fields.select("lane", time=pl.when(good).then("time"))
    lag = timed.select(lag=pl.col("time").cum_max().over("lane") - pl.col("time"))
    return {kind.name: frames[kind.name].hstack(lag.filter(rows.kinds[kind] & good)) for kind in kinds}


def _frame(kind: Kind, fields: pl.DataFrame, rows: FieldMasks, good: pl.Series) -> pl.DataFrame:
    chosen = rows.kinds[kind] & good
    if not chosen.any():
        return pl.DataFrame()
    values = [name for name in kind.values if name in fields.columns]
    if kind in SCOPED:
        own = fields.filter(chosen)
        return own.select("time", link(own), "lane", *values).with_columns(scope=scope_of(own))
    context = [name for name in fields.columns if name in ("id", "unit") or name.startswith(SEGMENT)]
    frame = fields.select("series", "time", "key", "lane", *context, *values)
    if "uplift_score" in kind.values:
        if "uplift_score" not in values:
            frame = frame.with_columns(uplift_score=pl.lit(None, pl.Float64))
        if (repeat := rows.of((PAIRS, COUNTS))).any():
            frame = frame.with_columns(repeat=repeat)
    return frame if chosen.all() else frame.filter(chosen)

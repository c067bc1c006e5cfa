"""Parses a table of records into events, and gives the reason for each record that is rejected."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple, cast

import polars as pl

from streamwatch.events import kinds
from streamwatch.events.attribution import link, scope_of
from streamwatch.events.batch import SEGMENT, Events, constant, originals, stack
from streamwatch.events.catalog import Catalog, Identified
from streamwatch.events.hashing import hash_positions, hash_text, lanes
from streamwatch.events.kinds import KINDS, ONE_PREDICTION, PREDICTED, RECOGNISED, SCOPED, WAITING, Kind
from streamwatch.events.lanes import LaneTimes, Reach
from streamwatch.events.losses import label_fits, loss_series, prediction_fits, with_missing_label
from streamwatch.events.mapping import ARM_NAME, SPELLINGS, UNREADABLE, Plan, plans, selected
from streamwatch.events.reasons import HARMLESS, INVALID_LABEL
from streamwatch.events.timestamps import lacks_zone, may_count_days
from streamwatch.events.validate import Fault, FieldMasks
from streamwatch.series import SeriesKey
from streamwatch.settings.mapping import Mapping as FieldMapping
from streamwatch.settings.root import Settings
from streamwatch.sources.table import ERROR, OFFSET, PARTITION, RECORD_TIME, RecordTable
from streamwatch.times import HOUR, Millis

MAX_TEXT = 256  # Characters of an id or a segment that are kept for display; hashes cover all of it.
MAX_DEAD_LETTER_BYTES = 4096
_ROW, _LANE = "$row", "$lane"
_PREDICTION_FIELDS = {name for kind in PREDICTED for name in kind.values} - {"arm", "context_hash"}
_EARLIEST_CLOCK = 10**12  # A record time before 2001 is no reading of a clock, in milliseconds at least.
_TIMELESS = ["invalid_timestamp", "ambiguous_timestamp"]
_EASTMOST_ZONE = 14 * HOUR


class DeadLetter(NamedTuple):
    reason: str
    origin: str
    partition: int
    offset: int
    record: bytes
    series: SeriesKey | None  # Unless the record is unreadable, names none, or names one too many


class Room(NamedTuple):
    """The series that the store holds, and which of its limits have been reached."""

    known: Mapping[int, SeriesKey]
    full: list[int]  # Series that may add no more rows that wait for a join
    takes_outcomes: bool = True


@dataclass
class Parsed:
    """In `events`, the rows of a stream that wait for a join also have their `lag`."""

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
        self._catalog, self._room = Catalog(settings), Room({}, [])
        self._bounds = lru_cache(settings.limits.series)(lambda key: settings.rules(key).bounds)

    def learn(self, room: Room) -> None:
        self._catalog.learn(room.known)
        self._room = room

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
        fields = records[ERROR, OFFSET, PARTITION, RECORD_TIME, _ROW, _LANE].hstack(plan.fields(records))
        for name in _named_in_full(plan.mapping):
            if UNREADABLE + name not in fields.columns:
                continue
            others = FieldMasks(fields).of_others(name) & fields[ERROR].is_null()
            into.skipped += int(others.sum())
            fields, records = fields.filter(~others), records.filter(~others)
            if not fields.height:
                return
        if ARM_NAME in fields.columns:
            fields, records = _for_challengers(fields, records, plan)
        may_predict = None
        if _PREDICTION_FIELDS.intersection(fields.columns):
            may_predict = ~kinds.is_scored(FieldMasks(fields).has)
        identified = self._catalog.identify(fields, may_predict)
        names = identified.names
        time = _coalesced([fields[name] for name in ("timestamp", RECORD_TIME) if name in fields.columns])
        fields = fields.hstack([identified.series, time.alias("time")])
        if "prediction_a" in fields.columns and (assumed := with_missing_label(names, self._settings)):
            fields = _with_assumed_labels(fields, assumed)
        rows = FieldMasks(fields)
        if plan.id_only_joins and "id" in fields.columns:
            fields = fields.with_columns(id=pl.when(rows.of((*WAITING, ONE_PREDICTION))).then("id"))
        ahead = self._ahead(table, records, plan, fields["time"], now)
        faults = list(self._faults(fields, rows, identified, ahead, PARTITION in table.frame.columns))
        if RECORD_TIME in table.frame.columns:  # The reader of a file can judge its column as a whole.
            faults.append(("ambiguous_timestamp", may_count_days(fields["time"], plan.mapping)))
        reasons = rows.reasons(faults)
        good = reasons.is_null()
        tallies = pl.DataFrame()
        if not good.all():
            tallies = self._reject(table, fields.with_columns(reason=reasons, ahead=ahead), names, into, now)
        fields = _with_hashes(fields)
        waits = PARTITION in table.frame.columns and rows.of((*WAITING, ONE_PREDICTION)).any()
        times = LaneTimes(fields[_LANE], fields["time"], good)
        lag = times.lags() if waits else None
        frames = {kind.name: _frame(kind, fields, rows, good, lag) for kind in KINDS}
        if (singles := _frame(ONE_PREDICTION, fields, rows, good, lag)).height:
            frames["halves"] = stack([frames["halves"], singles.rename({"prediction": "score"})])
        into.events.append(Events(names, tallies=tallies, **frames))
        into.reached += times.reached()

    def _ahead(
        self, table: RecordTable, records: pl.DataFrame, plan: Plan, times: pl.Series, now: Millis | None
    ) -> pl.Series:
        """Tell which rows are dated further ahead of the clock than `limits.clock_skew` allows."""
        if now is None:
            return constant(False, pl.Boolean, len(times))
        skew, written = self._settings.limits.clock_skew, records[RECORD_TIME]
        ahead = times > now + skew
        if RECORD_TIME in table.frame.columns:
            # Held against the record's own time too, so that a backlog rejects what live traffic would.
            ahead |= (written > _EARLIEST_CLOCK) & (times > written + skew)
        elif ahead.any():
            # A file may hold local times. In a stream, those would make the events of other producers late.
            is_local = lacks_zone(plan.raw(records)["timestamp"], plan.mapping)
            ahead &= ~is_local | (times > now + skew + _EASTMOST_ZONE)
        return ahead.fill_null(False) if ahead.has_nulls() else ahead

    def _faults(
        self,
        fields: pl.DataFrame,
        rows: FieldMasks,
        identified: Identified,
        ahead: pl.Series,
        is_stream: bool,
    ) -> Iterator[Fault]:
        names = identified.names
        if identified.refusals:
            needs_series = rows.of(kind for kind in RECOGNISED if kind not in SCOPED) | ~rows.of(SCOPED)
            yield from ((reason, refused & needs_series) for reason, refused in identified.refusals.items())
        if _PREDICTION_FIELDS.intersection(fields.columns):
            yield from self._prediction_faults(fields, rows, names)
        if bounds := {series: own for series, key in names.items() if (own := self._bounds(key))}:
            low, high = (
                fields["series"].replace_strict(
                    list(bounds), list(side), default=None, return_dtype=pl.Float64
                )
                for side in zip(*bounds.values(), strict=True)
            )
            yield "out_of_bounds", rows.outside(low, high)
        if self._needs_time and fields["time"].has_nulls():
            # A pair has the time of its prediction, so a file of labels needs none.
            is_exempt = rows.kinds[kinds.LABELS] & ~rows.of(PREDICTED) & (not is_stream)
            yield "missing_timestamp", fields["time"].is_null() & ~is_exempt
        yield "future_timestamp", ahead
        if self._room.full:
            yield (
                "limit_pending",
                rows.of((*kinds.WAITING_IN_SERIES, ONE_PREDICTION)) & fields["series"].is_in(self._room.full),
            )
        if not self._room.takes_outcomes:
            yield "limit_outcomes", rows.of(SCOPED)

    def _prediction_faults(
        self, fields: pl.DataFrame, rows: FieldMasks, names: dict[int, SeriesKey]
    ) -> Iterator[Fault]:
        """A label that comes on its own knows no series, so it is held against the loss when it is joined."""
        losses, predicts = loss_series(names, self._settings), rows.of(PREDICTED)
        has_loss = _among(fields["series"], names, {id for keys in losses.values() for id in keys})
        yield (
            "missing_loss",
            (predicts & ~has_loss) | (rows.kinds[kinds.LABELS] & (not self._settings.has_losses)),
        )
        for loss, keys in losses.items():
            own = _among(fields["series"], names, keys)
            for kind in PREDICTED:
                if (chosen := own & rows.kinds[kind]).any() and {*kind.required} <= {*fields.columns}:
                    fits = (
                        prediction_fits(loss, pl.col(name))
                        for name in kind.values
                        if name in _PREDICTION_FIELDS - {"label"}
                    )
                    yield "invalid_prediction", chosen & ~fields.select(pl.all_horizontal(fits)).to_series()
                    if kind is kinds.LABELLED:
                        yield INVALID_LABEL, chosen & ~fields.select(label_fits(loss)).to_series()

    def _reject(
        self,
        table: RecordTable,
        fields: pl.DataFrame,
        names: dict[int, SeriesKey],
        into: Parsed,
        now: Millis | None,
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
        tallied = fields.select(pl.col("^(reason|series|copy)$"), PARTITION, OFFSET, _ROW, time=time)
        tallied = tallied.filter(pl.col("reason").is_not_null())
        faulty = originals(tallied)
        # A flood needs no more examples than are kept, and fetching them takes time.
        keep = self._settings.retention.dead_letters
        enough = [reason for reason, count in into.rejected.items() if count >= keep]
        kept = (
            faulty.filter(~pl.col("reason").is_in(enough)).group_by("reason", maintain_order=True).tail(keep)
        )
        into.rejected.update(dict(faulty["reason"].value_counts().iter_rows()))
        into.dead_letters += (
            DeadLetter(
                reason, table.origin, partition, offset, table.raw(row)[:MAX_DEAD_LETTER_BYTES], names.get(id)
            )
            for reason, partition, offset, row, id in kept["reason", PARTITION, OFFSET, _ROW, "series"].rows()
        )
        harmful = tallied.filter(~pl.col("reason").is_in(list(HARMLESS)))
        into.nameless += (
            originals(harmful).filter(~pl.col("reason").str.starts_with("limit_"))["series"].null_count()
        )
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
    given = mapping.model_fields_set | ({"arm_b"} if mapping.challengers else set())
    return [name for name, settings in SPELLINGS.items() if given.issuperset(settings)]


def _for_challengers(
    fields: pl.DataFrame, records: pl.DataFrame, plan: Plan
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Name each half's `challenger`, and give every challenger a copy of A's halves and of those of no known arm."""
    names = pl.Series(list(dict.fromkeys(plan.challengers.values())))
    is_shared = FieldMasks(fields).of((kinds.HALVES, ONE_PREDICTION)) & fields[ARM_NAME].is_null()
    turns = pl.DataFrame(
        {"turn": pl.int_ranges(0, is_shared.cast(pl.Int64) * (len(names) - 1) + 1, eager=True)}
    )
    row, turn = turns.with_row_index().explode("turn")
    challenger = names.gather(turn).zip_with(is_shared.gather(row), fields[ARM_NAME].gather(row))
    return fields[row].with_columns(challenger=challenger, copy=turn > 0), records[row]


def _with_assumed_labels(fields: pl.DataFrame, assumed: dict[int, float]) -> pl.DataFrame:
    """Give `missing_label` at once to the predictions that have no id, since no label can come for those."""
    given = {name: pl.col(name) if name in fields.columns else pl.lit(None) for name in ("id", "label")}
    default = pl.col("series").replace_strict(assumed, default=None, return_dtype=pl.Float64)
    is_alone = given["id"].is_null() & pl.col("prediction_a").is_not_null()
    return fields.with_columns(label=pl.coalesce(given["label"], pl.when(is_alone).then(default)))


def _among(series: pl.Series, present: Collection[int], wanted: Collection[int]) -> pl.Series:
    """Tell which rows are of the wanted series. Usually all that are present are wanted."""
    return series.is_not_null() if all(id in wanted for id in present) else series.is_in(list(wanted))


def _coalesced(columns: list[pl.Series]) -> pl.Series:
    return pl.select(pl.coalesce(columns)).to_series() if columns[0].has_nulls() else columns[0]


def _with_positions(table: RecordTable) -> pl.DataFrame:
    frame = table.frame
    for name, value, dtype in (
        (ERROR, None, pl.String),
        (PARTITION, 0, pl.Int32),
        (RECORD_TIME, None, pl.Int64),
    ):
        if name not in frame.columns:
            frame = frame.hstack([constant(value, dtype, frame.height).alias(name)])
    if OFFSET not in frame.columns:
        frame = frame.with_columns(pl.int_range(1, pl.len() + 1).alias(OFFSET))
    lane = pl.Series(_LANE, lanes(table.identity or table.origin, frame[PARTITION]))
    return frame.hstack([lane]).with_row_index(_ROW)


def _with_hashes(fields: pl.DataFrame) -> pl.DataFrame:
    keys: list[pl.Expr | pl.Series] = [hash_text(pl.col("id"))] if "id" in fields.columns else []
    if not keys or fields["id"].has_nulls():
        keys.append(pl.Series(hash_positions(fields[_LANE].to_numpy(), fields[OFFSET].to_numpy())))
    shown = [name for name in fields.columns if name == "id" or name.startswith(SEGMENT)]
    too_long = [name for name in shown if cast("int", fields[name].str.len_bytes().max() or 0) > MAX_TEXT]
    return fields.with_columns(
        *(hash_text(pl.col(name)) for name in ("unit", "context_hash") if name in fields.columns),
        *(pl.col(name).str.head(MAX_TEXT) for name in too_long),
        key=pl.coalesce(keys) if len(keys) > 1 else keys[0],
    )


def _frame(
    kind: Kind, fields: pl.DataFrame, rows: FieldMasks, good: pl.Series, lag: pl.Series | None
) -> pl.DataFrame:
    chosen = rows.kinds[kind] & good
    if not chosen.any():
        return pl.DataFrame()
    values = [name for name in kind.values if name in fields.columns]
    if lag is not None and kind in (*WAITING, ONE_PREDICTION):
        fields, values = fields.hstack([lag]), [*values, "lag"]
    if kind in SCOPED:
        if (has_more := rows.of(PREDICTED)).any():
            fields, values = fields.with_columns(copy=has_more), [*values, "copy"]
        own = fields.select(pl.col("^(id|key|time|experiment|metric)$"), *values).filter(chosen)
        return own.select("time", link(own), *values).with_columns(scope=scope_of(own))
    context = [name for name in fields.columns if name in ("id", "unit") or name.startswith(SEGMENT)]
    context += ["copy"] * ("copy" in fields.columns and "arm" in kind.values)
    frame = fields["series", "time", "key", *context, *values]
    if "uplift_score" in kind.values:
        if "uplift_score" not in values:
            frame = frame.with_columns(uplift_score=pl.lit(None, pl.Float64))
        if (repeat := rows.of((kinds.PAIRS, kinds.COUNTS))).any():
            frame = frame.with_columns(repeat=repeat)
    return frame if chosen.all() else frame.filter(chosen)

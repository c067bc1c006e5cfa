"""Shows what the configuration makes of some records, for `streamwatch check`. Nothing is saved."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, get_args

import msgspec
import polars as pl

from streamwatch.engine.finite.shapes import draft, leaves
from streamwatch.events.ambiguous import without_ambiguous
from streamwatch.events.attribution import any_meet
from streamwatch.events.batch import Events
from streamwatch.events.duplicates import distinct
from streamwatch.events.kinds import KINDS, SCOPED
from streamwatch.events.parse import DeadLetter, parse_all
from streamwatch.events.reasons import CONFLICT, HINTS, SAY_IF_DELAYED, UNUSED_OUTCOME, explain
from streamwatch.series import SeriesKey
from streamwatch.settings.mapping import ScoreField, applying
from streamwatch.settings.root import EVENT_FIELDS, Settings
from streamwatch.sources.stream import Extent, Partition, Stream
from streamwatch.sources.table import RecordTable
from streamwatch.times import Millis, rfc3339

_PATIENCE_SECONDS = 15.0
_MISREAD = (
    *("no_scores", "missing_experiment", "missing_id", "missing_loss", "missing_score", "missing_arm"),
    *("unknown_arm", "unknown_treatment", "invalid_prediction", "invalid_label"),
)
_OF_EVERY_KIND = ("id", "timestamp")
_YEAR_2000 = 946_684_800_000


def last_records(stream: Stream, extents: dict[Partition, Extent], count: int) -> Iterator[RecordTable]:
    """Yield about `count` records from the ends of the partitions."""
    each = -(-count // len(extents))
    stream.seek({name: max(extent.first, extent.end - each) for name, extent in extents.items()})
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline and any(
        stream.positions[name] < one.end for name, one in extents.items()
    ):
        yield from stream.poll(0.25)


@dataclass(frozen=True)
class Found:
    key: SeriesKey
    kind: str
    count: int
    scores: tuple[float, float] | None


class Sample:
    def __init__(self, tables: Iterable[RecordTable], settings: Settings, now: Millis) -> None:
        self._settings = settings
        self._tables = list(tables)
        parsed, self._events = parse_all(self._tables, settings, now)
        self.records = sum(table.frame.height for table in self._tables)
        self.rejected: Counter[str] = parsed.rejected
        self.skipped = parsed.skipped
        self.outcomes = self._events.outcomes.height
        self.by_id = {kind.name: rows.height for kind, rows in self._events.of(SCOPED)}
        self.examples: dict[str, DeadLetter] = {one.reason: one for one in parsed.dead_letters}
        self.found = list(_found(self._events, settings))

    @property
    def times(self) -> tuple[Millis, Millis] | None:
        return _span([rows["time"] for _, rows in self._events.of()])

    def fitting_settings(self) -> dict[str, Any] | None:
        """Draft the settings that would fit, if many records were rejected for how they are read."""
        if (
            sum(self.rejected[reason] for reason in _MISREAD)
            <= self.records * self._settings.defaults.health.max_reject_share
        ):
            return None
        records: dict[str, list[bytes]] = defaultdict(list)
        for table in self._tables:
            records[table.origin] += map(table.raw, range(table.frame.height))
        return draft(records)

    def hints(self, now: Millis) -> Iterator[str]:
        if self.rejected["out_of_bounds"]:
            yield from self._bounds_hints(now)
        for reason in (
            "missing_experiment",
            "no_scores",
            "missing_score",
            "missing_arm",
            "missing_treatment",
        ):
            if reason in self.examples:
                yield from _field_hints(self.examples[reason].record)
                break
        yield from self._unseen_paths(now)
        if self.times and self.times[0] < _YEAR_2000:
            yield f"Events go back to {rfc3339(self.times[0])}. If that is wrong, check `time_unit`."
        halves = self._events.halves
        if halves.height and halves["arm"].n_unique() == 1:
            yield f"Only arm {'B' if halves['arm'][0] else 'A'} was seen. Is the other arm's topic listed?"
        if conflicts := distinct(self._events, self._settings)[1][CONFLICT]:
            yield from explain({CONFLICT: conflicts})
        yield from self._outcome_hints()
        predicts = any(one.key.loss for one in self.found if one.kind in ("predictions", "halves"))
        if predicts and not self._events.labels.height:
            yield "Predictions were seen but no labels. Is their topic listed, and `label` mapped?"
        elif self._events.labels.height and not predicts:
            yield "Labels were seen but no predictions that wait for one, so they are used for nothing."

    def _outcome_hints(self) -> Iterator[str]:
        events = self._events
        if ambiguous := without_ambiguous(events, self._settings)[1]:
            yield from explain(ambiguous)
        elif events.exposures.height and not self.outcomes and "id" in events.uplift.columns:
            yield (
                "Exposures were seen but no outcomes, since a record with `treatment` and `outcome` is a complete "
                f"event. {SAY_IF_DELAYED}"
            )
        elif events.exposures.height and not self.outcomes:
            yield "Exposures were seen but no outcomes. Without their topic, every outcome would count as 0."
        elif self.outcomes and not events.exposures.height:
            yield f"Outcomes were seen but no exposures. {HINTS[UNUSED_OUTCOME]}"
        elif self.outcomes and not any_meet(
            events.exposures, [events.outcomes], events.names, self._settings
        ):
            yield (
                "None of these outcomes belongs to one of these exposures, as is usual in a small sample. "
                "If more `--records` show none either, compare their ids: the outcomes may be used for nothing."
            )

    def _unseen_paths(self, now: Millis) -> Iterator[str]:
        """A misspelt path of an optional field, such as `unit`, rejects nothing.

        One mapping may serve topics with different kinds of event, each of which has only its own fields.
        """
        seen: dict[str, set[str]] = defaultdict(set)
        kinds: dict[str, set[str]] = defaultdict(set)
        for table in self._tables:
            seen[table.origin].update(column.name for column in table.frame if column.count())
            kinds[table.origin].update(
                kind.name for kind, _ in parse_all([table], self._settings, now)[1].of()
            )
        for topic, paths in seen.items():
            unlike = (seen[other] for other in seen if kinds[topic] and kinds[other] != kinds[topic])
            elsewhere = set[str]().union(*unlike)
            layers = (layer for one in applying(self._settings.mappings, topic) for layer in (one, *one.each))
            mapped = (pair for layer in layers for pair in layer.fields.items())
            for name, path in dict.fromkeys(mapped):
                if path and path not in paths and (name in _OF_EVERY_KIND or path not in elsewhere):
                    yield f"`{name}` is mapped to `{path}`, which none of these records of {topic} has."

    def _bounds_hints(self, now: Millis) -> Iterator[str]:
        unbounded = self._settings.model_dump(include={"mappings", "segments"}, exclude_unset=True)
        for one in _found(
            parse_all(self._tables, Settings.model_validate(unbounded), now)[1], self._settings
        ):
            bounds = self._settings.rules(one.key).bounds
            if bounds and one.scores and not bounds[0] <= one.scores[0] <= one.scores[1] <= bounds[1]:
                yield (
                    f"Scores of {one.key} run from {one.scores[0]:g} to {one.scores[1]:g}, "
                    f"against declared bounds of {bounds[0]:g} to {bounds[1]:g}."
                )


def _found(events: Events, settings: Settings) -> Iterator[Found]:
    for kind, frame in events.of(kind for kind in KINDS if kind not in SCOPED):
        for (series,), rows in frame.group_by("series"):
            scores = [rows[name] for name in get_args(ScoreField) if name in rows]
            for key in settings.losses(events.names[series]) or [events.names[series]]:
                yield Found(key, kind.name, rows.height, _span(scores))


def _span(columns: list[pl.Series]) -> tuple[int, int] | None:
    values = pl.concat(columns or [pl.Series()]).drop_nulls().sort()
    return (values[0], values[-1]) if len(values) else None


def _field_hints(record: bytes) -> Iterator[str]:
    try:
        paths = [path for path, _ in leaves(msgspec.json.decode(record))]
    except (msgspec.DecodeError, RecursionError):
        return
    yield f"A rejected record has these fields: {', '.join(paths[:40])}."
    spare = {path.lower().replace(".", "_"): path for path in paths if path not in EVENT_FIELDS}
    for name in (name for name in ("experiment", "score_a", "score_b", "uplift_score") if name not in paths):
        by_end = [path for spelt, path in spare.items() if name in spelt]
        if similar := by_end or [spare[match] for match in get_close_matches(name, spare, n=1, cutoff=0.8)]:
            yield f"If {similar[0]} is meant, set `mappings: [{{fields: {{{name}: {similar[0]}}}}}]`."

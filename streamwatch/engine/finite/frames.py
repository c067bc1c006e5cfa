"""`streamwatch.analyze`, `replay` and `plan`: the commands' results from a data frame."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import polars as pl

from streamwatch.analysis.model import Report
from streamwatch.analysis.options import Options
from streamwatch.analysis.reports import analyze_events
from streamwatch.engine.finite.collect import collect
from streamwatch.errors import InputError
from streamwatch.events import wanted
from streamwatch.events.kinds import KINDS
from streamwatch.planning.model import Plan, Question
from streamwatch.report.notebook import ShownPlan, ShownReport
from streamwatch.settings.experiment import Rules
from streamwatch.settings.faults import validated
from streamwatch.settings.mapping import Mapping, applying
from streamwatch.settings.overrides import overridden
from streamwatch.settings.root import Settings, overlay
from streamwatch.settings.value import ValueSettings
from streamwatch.sources.files.dates import respelt, time_columns
from streamwatch.sources.files.names import match
from streamwatch.sources.nested import holders, routes, with_holders, with_paths
from streamwatch.sources.table import RecordTable, Wanted
from streamwatch.stats.columns import is_frame, names_of, series_of, side_by_side
from streamwatch.times import wall_clock

if TYPE_CHECKING:
    from streamwatch.engine.finite.backtest import Backtest

_ORIGIN, _SOURCE = "frame", "A data frame"
_TIMING = ("evaluate_every", "window")


def analyze(
    frame: Any,
    *,
    columns: dict[str, str] | None = None,
    segments: str | Sequence[str] = (),
    challengers: str | Sequence[str] = (),
    settings: Settings | None = None,
    **keywords: Any,
) -> Report:
    """Return what `streamwatch report` finds, for a pandas or Polars data frame or a dict of columns.

    `columns` gives the frame's own name for an event field, as in `{"score_a": "old", "score_b": "new"}`.
    Keywords are rules (`loss`, `alpha`, `bounds`, `higher_is_better`), money (`volume`, `per_point`, `cost`,
    `budget`) and `Options`; `parts=()` computes only the main figures. Faulty rows are counted in
    `rejected`, and an `InputError` says why if most are.
    """
    options = validated(Options, {"parts": "all"} | _popped(keywords, Options.model_fields))
    table, settings = _read(frame, columns, segments, challengers, settings, keywords)
    collected = collect([table], settings, now=wall_clock())
    found = analyze_events(collected.events, settings, options, collected.rejected, _digest(table.frame))
    return ShownReport.model_construct(**dict(found))


def replay(
    frame: Any,
    *,
    columns: dict[str, str] | None = None,
    segments: str | Sequence[str] = (),
    challengers: str | Sequence[str] = (),
    settings: Settings | None = None,
    **keywords: Any,
) -> "Backtest":
    """Return what `streamwatch replay` finds: the evaluations, alerts and triggers that the daemon would have made.

    The frame needs a `timestamp`. Keywords are those of `analyze` for columns and rules, such as
    `decay={"margins": {"mean": 0.01}}`, and `evaluate_every` and `window`, such as "1h".
    """
    from streamwatch.engine.finite.backtest import (
        Backtest,  # These load SQLAlchemy, which a report can spare.
    )
    from streamwatch.engine.finite.replay import Replay

    timing = _popped(keywords, _TIMING)
    table, settings = _read(frame, columns, segments, challengers, settings, keywords, timing)
    with Replay(settings) as engine:
        engine.read([table])
        return Backtest(engine.decisions(), settings, engine.rejected, _SOURCE)


def plan(
    frame: Any,
    *,
    columns: dict[str, str] | None = None,
    challengers: str | Sequence[str] = (),
    settings: Settings | None = None,
    **keywords: Any,
) -> Plan:
    """Return what `streamwatch plan` finds: what fall would be caught and how soon, and when the gate could pass.

    Keywords are those of `replay`, and `rate` (such as "5000/day"), `fall`, `lift` and `seed`.
    """
    from streamwatch.engine.subjects import of_events
    from streamwatch.planning.planner import plan_all

    question, timing = (
        validated(Question, _popped(keywords, Question.model_fields)),
        _popped(keywords, _TIMING),
    )
    table, settings = _read(frame, columns, (), challengers, settings, keywords, timing)
    events = collect([table], settings, now=wall_clock()).events
    return ShownPlan.of(
        plan_all(of_events(events, settings, question, 'rate="5000/day"'), settings, question)
    )


def _popped(keywords: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: keywords.pop(name) for name in names if name in keywords}


def _read(
    frame: Any,
    columns: dict[str, str] | None,
    segments: str | Sequence[str],
    challengers: str | Sequence[str],
    settings: Settings | None,
    rules: dict[str, Any],
    timing: dict[str, Any] | None = None,
) -> tuple[RecordTable, Settings]:
    """Take a frame's rows, with the settings that the keywords amount to."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if not is_frame(frame):
        hint = (
            "; read the file first, or run `streamwatch report`" if isinstance(frame, str | PurePath) else ""
        )
        raise InputError(f"expected a data frame or a dict of columns, not {type(frame).__name__}{hint}")
    present, segments = names_of(frame), [segments] if isinstance(segments, str) else list(segments)
    if missing := [
        name
        for name in (*(columns or {}).values(), *segments)
        if not {name, *holders(str(name))} & {*present}
    ]:
        raise InputError(f"there is no column {missing[0]!r}, only {_listed(present)}")
    mapping = {"fields": columns or {}} | ({"challengers": challengers} if challengers else {})
    settings = validated(
        Settings, _settings(settings or Settings(), mapping, segments, rules, present) | (timing or {})
    )
    rows = _rows(frame, present, settings)
    if missing := [
        path for path in (*(columns or {}).values(), *segments) if path not in (*present, *rows.columns)
    ]:
        raise InputError(f"no row has a value at the path {missing[0]!r}")
    values = {name for kind in KINDS for name in kind.values}
    if not (any(one.fields or one.each for one in settings.mappings) or values & set(rows.columns)):
        raise InputError(
            "expected the columns score_a and score_b; prediction_a, prediction_b and label with loss=...; "
            f"treatment and outcome; or clicks and impressions per arm. Found {_listed(present)}: "
            "name them with columns={'score_a': ...}"
        )
    table = RecordTable(
        _ORIGIN, rows, lambda row: json.dumps(rows.row(row, named=True), default=str).encode()
    )
    return table, settings


def _rows(frame: Any, present: list[Any], settings: Settings) -> pl.DataFrame:
    """Take the wanted paths from a frame, as a reader takes them from a file."""
    paths = wanted(settings, _ORIGIN)
    spellings = _spellings(with_holders(paths), present)
    rows = side_by_side(
        [series_of(path, frame[spellings[path]]) for path in sorted(spellings.keys() & paths)]
    )
    grouped = routes(paths, spellings)
    held = {holder: frame[spellings[holder]] for holder in grouped}
    if len({*map(len, held.values()), *map(len, rows)}) > 1:
        raise InputError(f"the lengths of the columns differ: {_listed(sorted(spellings.values()))}")
    rows = with_paths(rows, held, grouped, paths)
    return rows.with_columns(
        respelt(_ORIGIN, rows[path], guess_unit)
        for path, guess_unit in time_columns(paths, settings.mappings)
        if path in rows.columns
    )


def _settings(
    base: Settings, laid_over: dict[str, Any], segments: list[str], rules: dict[str, Any], present: list[Any]
) -> dict[str, Any]:
    if money := _popped(rules, ValueSettings.model_fields):
        rules = overlay(rules, {"value": money})
    given = validated(Rules, rules).model_dump(exclude_unset=True)
    mappings = []
    for one in applying(base.mappings, _ORIGIN):
        mapping = one.model_dump(exclude_unset=True, exclude={"match"})
        if "experiment" not in (*_spellings({"experiment": "text"}, present), *one.fields, *one.constants):
            mapping = overlay(mapping, {"constants": {"experiment": "experiment"}})
        mappings.append(Mapping.model_validate(mapping))
    base = base.model_copy(update={"mappings": mappings})
    return overridden(base, given, laid_over, segments)


def _spellings(paths: Wanted, present: list[Any]) -> dict[str, str]:
    """Return the frame's name for each path that it has: the same, or else one that would match in a file."""
    others = {path: kind for path, kind in paths.items() if path not in present}
    loose = match(
        _ORIGIN, others, [(name,) for name in present if isinstance(name, str) and name not in paths]
    )
    return {path: path for path in paths if path in present} | {path: name for path, (name,) in loose.items()}


def _listed(names: list[Any]) -> str:
    return ", ".join(map(repr, names[:20])) + ", ..." * (len(names) > 20) or "none"


def _digest(rows: pl.DataFrame) -> str:
    digest = hashlib.sha256()
    for column in rows:
        digest.update(f"{column.name}:{column.dtype}".encode())
        if column.dtype.is_numeric():
            digest.update(
                column.cast(pl.Float64 if column.dtype.is_decimal() else column.dtype).to_numpy().tobytes()
            )
        elif not column.dtype.is_nested():
            digest.update(column.cast(pl.String).fill_null("").str.join("\0").item().encode())
    return digest.hexdigest()

"""Reads the files named on the command line, with a progress bar where that takes a while."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import Progress

from streamwatch.engine.finite.spark import summarize_parquet
from streamwatch.errors import InputError
from streamwatch.events import collect, wanted
from streamwatch.events.reasons import explain
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.sources.files import Files
from streamwatch.sources.table import RecordTable
from streamwatch.summary import Summary
from streamwatch.times import Millis, wall_clock

if TYPE_CHECKING:
    from streamwatch.analysis import Options, Report

_PATIENCE_SECONDS = 1.0
_LOG_SECONDS = 5.0  # Between lines of progress, where stderr is no terminal


def _named(paths: Sequence[str] | None) -> Sequence[str]:
    if not paths:
        raise InputError("name at least one file, or - for standard input")
    return paths


def open_files(paths: Sequence[str] | None, settings: Settings, columns: Sequence[str] = ()) -> Files:
    return Files(_named(paths), settings, partial(wanted, settings), columns)


def with_progress(files: Files) -> Iterator[RecordTable]:
    console = Console(stderr=True)
    progress = Progress(console=console, transient=True, redirect_stdout=False)
    task, rows = progress.add_task("Reading", total=None), 0
    show_at = time.monotonic() + _PATIENCE_SECONDS
    try:
        for table in files:
            yield table
            rows += table.frame.height
            if time.monotonic() < show_at:
                continue
            if console.is_terminal:
                progress.start()
                total = None if files.progress is None else 1
                progress.update(task, description=f"{rows:,} rows", total=total, completed=files.progress)
            else:
                share = "" if files.progress is None else f" ({files.progress:.0%})"
                console.out(f"Read {rows:,} rows{share}")
                show_at = time.monotonic() + _LOG_SECONDS
    finally:
        if progress.live.is_started:
            progress.stop()


def analyze_files(
    paths: Sequence[str] | None,
    settings: Settings,
    options: Options,
    as_of: Millis | None,
    *,
    spark: bool,
    columns: Sequence[str] = (),
) -> Report:
    """Exact in one process. On Spark it is read from summaries, as a window in the store is."""
    from streamwatch.analysis import analyze_events, analyze_summaries

    if not spark:
        files = open_files(paths, settings, columns)
        files.start_hashing()
        collected = collect(with_progress(files), settings, as_of, wall_clock())
        _note_skipped(collected.skipped)
        return analyze_events(collected.events, settings, options, collected.rejected, files.sha256())
    every = options.slice_every
    found = summarize_parquet(
        _named(paths), settings, by_interval=bool(every), every=every, as_of=as_of, columns=columns
    )
    _note_skipped(found.skipped)
    slices = {
        key: [(start, start + every, summary) for start, summary in intervals.items()]
        for key, intervals in found.intervals.items()
        if every
    }
    return analyze_summaries(
        found.whole(), settings, options, slices, rejected=found.rejected, latest=found.latest
    )


def intervals_of(
    paths: Sequence[str], settings: Settings, *, spark: bool
) -> Iterator[tuple[SeriesKey, dict[Millis, Summary]]]:
    """Yield each series' summaries by the start of their interval, in order."""
    from streamwatch.engine.finite.replay import Replay

    if spark:
        found = summarize_parquet(
            paths, settings.model_copy(update={"reservoir": 0}), pair_wait=settings.pair_wait
        )
        warn_of_rejections(found.rejected, found.skipped)
        yield from found.intervals.items()
        return
    with Replay(settings) as engine:
        engine.read(with_progress(open_files(paths, settings)))
        warn_of_rejections(engine.rejected, engine.skipped)
        for key in engine.series():
            yield key, {one.start: one.summary for one in engine.intervals(key)}


def _note_skipped(rows: int) -> None:
    if rows:
        note = f"Rows skipped, as they do not pass `where` or are of an arm or treatment that was not named: {rows:,}"
        Console(stderr=True).out(note, highlight=False)


def warn_of_rejections(rejected: Mapping[str, int], skipped: int = 0) -> None:
    _note_skipped(skipped)
    if rejected:
        lines = ["Rows set aside, which can bias the figures:", *explain(rejected)]
        Console(stderr=True).out("\n  ".join(lines), highlight=False)

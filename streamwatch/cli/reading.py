"""Reads the files named on the command line, with a progress bar where that takes a while."""

import time
from collections.abc import Iterator, Mapping
from functools import partial

from rich.console import Console
from rich.progress import Progress

from streamwatch.engine.finite.files import FileRun
from streamwatch.events.reasons import explain
from streamwatch.sources.files import Files
from streamwatch.sources.table import RecordTable

_PATIENCE_SECONDS = 1.0
_LOG_SECONDS = 5.0  # Between lines of progress, where stderr is no terminal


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


def warn_of_rejections(rejected: Mapping[str, int], skipped: int = 0) -> None:
    if skipped:
        note = "Rows skipped, as they do not pass `where` or are of an arm or treatment that was not named"
        Console(stderr=True).out(f"{note}: {skipped:,}", highlight=False)
    if rejected:
        lines = ["Rows set aside, which can bias the figures:", *explain(rejected)]
        Console(stderr=True).out("\n  ".join(lines), highlight=False)


file_run = partial(FileRun, read=with_progress, warn=warn_of_rejections)

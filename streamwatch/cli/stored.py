"""Reads a window in the daemon's store, for `streamwatch report --experiment`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from streamwatch.cli import options as o
from streamwatch.errors import InputError

if TYPE_CHECKING:
    from streamwatch.analysis import Options, Report
    from streamwatch.report.blocks import Source
    from streamwatch.settings.root import Settings


def from_store(
    settings: Settings,
    options: Options,
    experiment: str,
    metric: str | None,
    version: str | None,
    challenger: str | None,
    since: str | None,
    until: str | None,
) -> tuple[Report, Source]:
    from contextlib import closing

    from streamwatch.analysis.stored import read_window
    from streamwatch.engine.evaluate.observer import stored_snapshot
    from streamwatch.report.stored import source_of
    from streamwatch.series import find_all_series
    from streamwatch.times import wall_clock

    start, end, now = o.instant("--from", since), o.instant("--to", until), wall_clock()
    with closing(o.open_store(settings)) as store:
        snapshot = stored_snapshot(store, settings, now)
        try:
            keys = find_all_series(
                [view.key for view in snapshot.series], experiment, metric, version, challenger
            )
        except LookupError as error:
            raise InputError(error.args[0]) from None
        stored = read_window(store, snapshot, now, keys, options, start, end)
    return stored.report, source_of(stored)

"""The commands for planned work on an experiment, and for its end."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated

import typer

from streamwatch.cli import options as o
from streamwatch.errors import InputError
from streamwatch.escapes import visible
from streamwatch.times import parse_duration, wall_clock

if TYPE_CHECKING:
    from collections.abc import Iterable

    from streamwatch.series import SeriesKey
    from streamwatch.store import Store

_PATTERN = "A name, or a quoted pattern such as 'search-*'."
Experiments = Annotated[str, typer.Argument(metavar="EXPERIMENT", help=_PATTERN)]
Only = Annotated[str | None, o.option(metavar="NAME", help="All by default.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="List the series, and change nothing.")]


def end(
    experiment: Experiments,
    config: o.Config = None,
    metric: Only = None,
    version: Only = None,
    challenger: Only = None,
    undo: Annotated[bool, typer.Option("--undo", help="Watch it again.")] = False,
    dry_run: DryRun = False,
) -> None:
    """End an experiment: stop its alerts, and keep its history."""
    from streamwatch.engine.evaluate import operations

    settings = o.settings_from(config)
    store = o.open_store(settings, upgrade=not dry_run)
    keys = _series(store, experiment, metric, version, challenger)
    if not dry_run:
        (operations.resume if undo else operations.end)(store, settings, keys, wall_clock())
    done, planned = ("Resumed", "Would resume") if undo else ("Ended", "Would end")
    _tell(planned if dry_run else done, keys)


def forget(
    experiment: Experiments,
    config: o.Config = None,
    metric: Only = None,
    version: Only = None,
    challenger: Only = None,
    dry_run: DryRun = False,
) -> None:
    """Delete an experiment's series with their history, and close their alerts."""
    from streamwatch.engine.evaluate import operations

    settings = o.settings_from(config)
    store = o.open_store(settings, upgrade=not dry_run)
    keys = _series(store, experiment, metric, version, challenger)
    if not dry_run:
        operations.forget(store, settings, keys, wall_clock())
    _tell("Would forget" if dry_run else "Forgot", keys)


def mute(
    experiment: Annotated[str | None, typer.Argument(help=f"{_PATTERN} Without it, lists the mutes.")] = None,
    config: o.Config = None,
    duration: Annotated[str | None, o.option("--for", metavar="DURATION", help="Such as 2h.")] = None,
    reason: Annotated[str | None, o.option(metavar="TEXT", help="Shown on the pages, and audited.")] = None,
    version: Only = None,
    challenger: Only = None,
    undo: Annotated[bool, typer.Option("--undo", help="Lift the mute of just these names.")] = False,
    output: o.Format = "table",
) -> None:
    """Hold back an experiment's messages and triggers for a time. What is open afterwards is sent then."""
    from streamwatch.cli import text
    from streamwatch.engine.evaluate import operations
    from streamwatch.monitor.mutes import Scope
    from streamwatch.wording import moment

    settings = o.settings_from(config)
    store, now = o.open_store(settings), wall_clock()
    if experiment is None:
        if undo or o.given(duration=duration, reason=reason, version=version, challenger=challenger):
            raise InputError("name the experiment, or '*' for all")
    elif undo:
        operations.unmute(store, settings, Scope.of(experiment, version, challenger), now)
    elif duration is None or reason is None:
        raise InputError("a mute needs --for and --reason")
    else:
        try:
            length = parse_duration(duration)
        except ValueError as error:
            raise InputError(f"--for {duration}: {error}") from None
        operations.mute(store, settings, Scope.of(experiment, version, challenger), length, reason, now)
    mutes = store.mutes(now)
    if output == "json":
        print(json.dumps({"mutes": [one.model_dump(mode="json") for one in mutes]}))
    elif mutes:
        rows = [(one.names, moment(one.until), one.reason) for one in mutes]
        text.console().print(text.table(["Muted", "Until", "Reason"], rows))
    else:
        print("Nothing is muted.")


def _series(store: Store, experiment: str, *names: str | None) -> list[SeriesKey]:
    from streamwatch.series import select_series

    try:
        return select_series(store.evaluated(), experiment, *names)
    except LookupError as error:
        raise InputError(error.args[0]) from None


def _tell(verb: str, keys: Iterable[SeriesKey]) -> None:
    for key in keys:
        print(f"{verb} {visible(key)}.")

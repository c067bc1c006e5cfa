from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Annotated

import typer

from streamwatch.cli import options as o
from streamwatch.errors import InputError
from streamwatch.times import wall_clock

if TYPE_CHECKING:
    from collections.abc import Callable

    from streamwatch.series import SeriesKey
    from streamwatch.settings.root import Settings
    from streamwatch.store import Store


def baseline(
    experiment: Annotated[str | None, typer.Argument(help="All by default.")] = None,
    config: o.Config = None,
    metric: o.Metric = None,
    version: o.Version = None,
    challenger: o.Challenger = None,
    reset: Annotated[
        bool, typer.Option("--reset", help="Learn it anew. This ends open decay alerts.")
    ] = False,
    history: Annotated[
        list[str] | None, typer.Option("--from", metavar="FILE", help="Pin it from these events instead.")
    ] = None,
    spark: Annotated[bool, typer.Option("--spark", help="Read --from, as Parquet, on Spark.")] = False,
    output: o.Format = "table",
) -> None:
    """Show what series are held against, or change it."""
    from streamwatch.engine.evaluate import operations
    from streamwatch.series import fitting
    from streamwatch.store import Store

    def is_asked(key: SeriesKey) -> bool:
        return bool(fitting([key], experiment, metric, version, challenger))

    if history and reset:
        raise InputError("--reset learns a baseline anew and --from pins it, so give only one of them")
    if spark and not history:
        raise InputError("--spark goes with --from")
    settings = o.settings_from(config)
    # Baselines may be pinned before the daemon's first run, in a store that a configuration names.
    store = Store(settings.store.get_secret_value(), create=bool(history and config))
    if history:
        _adopt(store, settings, history, spark, is_asked, experiment)
    elif reset:
        if experiment is None:
            raise InputError("--reset needs the name of an experiment")
        operations.reset_baseline(
            store, settings, o.named_series(store, experiment, metric, version, challenger), wall_clock()
        )
    elif experiment is not None and not any(map(is_asked, store.evaluated())):
        o.named_series(store, experiment, metric, version, challenger)  # For its error, with similar names
    _show(store, settings, is_asked, output)


def _adopt(
    store: Store,
    settings: Settings,
    paths: list[str],
    spark: bool,
    is_asked: Callable[[SeriesKey], bool],
    experiment: str | None,
) -> None:
    from streamwatch.cli.reading import file_run
    from streamwatch.engine.evaluate import operations
    from streamwatch.monitor import Monitor

    learnt = {
        key: Monitor(key, settings).learn_baseline(intervals)
        for key, intervals in file_run(paths, settings, spark=spark).intervals()
        if is_asked(key)
    }
    if not learnt and experiment and os.path.exists(experiment):  # noqa: PTH110
        raise InputError(
            f"{experiment} was taken for an experiment; give each file its own --from, or quote the glob"
        )
    if not learnt:
        raise InputError("the files hold no such series")
    operations.adopt_baselines(store, settings, learnt, wall_clock())


def _show(store: Store, settings: Settings, is_asked: Callable[[SeriesKey], bool], output: str) -> None:
    from streamwatch.cli import text
    from streamwatch.engine.evaluate.observer import Observer
    from streamwatch.wording import brief

    views = Observer(store).snapshot(settings).series
    baselines = {view.key: view.standing.baseline for view in views if is_asked(view.key)}
    if output == "json":
        listed = [{**key._asdict(), "baseline": one and one.model_dump()} for key, one in baselines.items()]
        print(json.dumps({"baselines": listed}))
        return
    rows: list[list[object]] = []
    for key, one in baselines.items():
        references = one.references.items() if one else ()
        rows += [[key, one.state.replace("_", " "), one.intervals] if one else [key, "collecting", 0]]
        rows[-1].append(
            ", ".join(
                f"{name} {brief(held.value, '+', 4)} (margin {brief(held.margin, '', 2)})"
                for name, held in references
            )
        )
    text.console().print(text.table(["Series", "State", "Intervals", "Baseline"], rows))

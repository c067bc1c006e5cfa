from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated

from streamwatch.cli import options as o
from streamwatch.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Iterable

    from streamwatch.planning.model import Question, Refusal, SeriesPlan
    from streamwatch.planning.planner import Subject
    from streamwatch.settings.root import Settings

_Names = tuple[str | None, str | None, str | None, str | None]

Experiment = Annotated[
    str | None, o.option(metavar="NAME", help="Only this one; without files, from the store.")
]
Only = Annotated[str | None, o.option(metavar="NAME", help="Only this one.")]
Rate = Annotated[
    str | None,
    o.option(metavar="N/UNIT", help="Events in each series, such as 5000/day or 20/s; else the data's."),
]
Falls = Annotated[
    list[str] | None,
    o.option(
        metavar="SIZE,...", help="Falls to try, in score units or as 50% of the lift; a range by default."
    ),
]
Lifts = Annotated[
    list[str] | None, o.option(metavar="SIZE,...", help="True lifts at which to time the gate.")
]
Seed = Annotated[int | None, o.option(metavar="N", help="Of every random draw; 0 by default.")]


@o.with_reading_flags
def plan(
    paths: o.Paths = None,
    config: o.Config = None,
    output: o.Format = "table",
    rate: Rate = None,
    fall: Falls = None,
    lift: Lifts = None,
    experiment: Experiment = None,
    metric: Only = None,
    version: Only = None,
    challenger: Only = None,
    evaluate_every: o.EvaluateEvery = None,
    window: o.Window = None,
    seed: Seed = None,
    reading: o.ReadingFlags = o.NO_FLAGS,
) -> None:
    """Say what fall would be caught and how soon, and when the gate could pass. Reads files or a running series."""
    from contextlib import closing

    from streamwatch.engine.subjects import of_store
    from streamwatch.planning.model import Question
    from streamwatch.planning.planner import plan_all
    from streamwatch.series import find_all_series
    from streamwatch.settings.faults import validated

    asked = o.given(rate=rate, fall=fall, lift=lift, seed=seed)
    question = validated(Question, asked, lambda steps: f"--{steps[0]}")
    settings = o.settings_from(config, reading, evaluate_every=evaluate_every, window=window)
    if paths:
        subjects = _from_files(paths, settings, question, reading, (experiment, metric, version, challenger))
        _show(plan_all(subjects, settings, question), output)
        return
    if experiment is None:
        raise InputError("name a file of events, or a running series with --experiment")
    if evaluate_every or window or reading != o.NO_FLAGS:
        raise InputError("a running series keeps its intervals and its mapping, so those flags go with files")
    with closing(o.open_store(settings, upgrade=False)) as store:
        try:
            keys = find_all_series(store.evaluated(), experiment, metric, version, challenger)
        except LookupError as error:
            raise InputError(error.args[0]) from None
        _show(plan_all(of_store(store, keys), settings, question), output)


def _from_files(
    paths: list[str], settings: Settings, question: Question, reading: o.ReadingFlags, names: _Names
) -> list[Subject]:
    from streamwatch.cli.reading import file_run, warn_of_rejections, with_progress
    from streamwatch.engine.finite.collect import collect
    from streamwatch.engine.subjects import of_events
    from streamwatch.series import fitting
    from streamwatch.times import wall_clock
    from streamwatch.wording import listing

    files = file_run(paths, settings, reading.columns_named()).open()
    read = collect(with_progress(files), settings, o.instant("--as-of", reading.as_of), wall_clock())
    warn_of_rejections(read.rejected, read.skipped)
    subjects = {one.key: one for one in of_events(read.events, settings, question, "--rate 5000/day")}
    if not (keys := fitting(subjects, *names)):
        held = f"only {listing(map(str, list(subjects)[:10]))}" if subjects else "nor any other"
        raise InputError(f"the files hold no such series, {held}")
    return [subjects[key] for key in keys]


def _show(answers: Iterable[SeriesPlan | Refusal], output: str) -> None:
    """Print each series' tables as they come, since each takes seconds. It is an error if none has a plan."""
    from rich.console import Console

    from streamwatch.planning.model import Plan, SeriesPlan
    from streamwatch.report.plan import sections
    from streamwatch.report.terminal import show_sections

    console, taken = Console(width=None if sys.stdout.isatty() else 120), []
    for answer in answers:
        taken.append(answer)
        if output == "table" and isinstance(answer, SeriesPlan):
            show_sections(sections(answer), console)
    found = Plan.of(taken)
    if output == "json":
        print(found.model_dump_json())
    else:
        show_sections((one for refusal in found.refused for one in sections(refusal)), console)

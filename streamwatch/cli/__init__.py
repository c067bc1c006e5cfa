"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import gc
import os
import signal
import sys

import typer

from streamwatch.cli import (
    audit,
    baseline,
    check,
    dead_letters,
    demo,
    gate,
    lifecycle,
    plan,
    replay,
    report,
    rewind,
    run,
    simulate,
)
from streamwatch.errors import StreamwatchError
from streamwatch.escapes import visible
from streamwatch.logs import configure_logging

# Commands make records by the thousand, and none is in a cycle. By default a tenth of the time goes on looking for one.
_YOUNG_OBJECTS = 200_000

app = typer.Typer(
    help="Watches live A/B experiments, and alerts when B's advantage over A decays.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    run.run,
    demo.demo,
    replay.replay,
    plan.plan,
    report.report,
    check.check,
    gate.gate,
    simulate.simulate,
    baseline.baseline,
    lifecycle.mute,
    lifecycle.end,
    lifecycle.forget,
    rewind.rewind,
    dead_letters.dead_letters,
):
    first_sentence = (command.__doc__ or "").partition(".")[0]
    app.command(short_help=f"{first_sentence}.")(command)
app.add_typer(audit.app, name="audit")


def main() -> None:
    configure_logging()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its threads spin at start-up, and get no work here.
    gc.set_threshold(_YOUNG_OBJECTS)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that temporary files are removed
    try:
        app()
    except StreamwatchError as error:
        print(*map(visible, f"error: {error}".split("\n")), sep="\n", file=sys.stderr)
        sys.exit(error.exit_code)
    finally:
        gc.freeze()  # Or Python takes every loaded module apart before it exits, which is a tenth of a small report.

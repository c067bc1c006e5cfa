import logging
import math
import sys
from contextlib import suppress
from typing import Annotated

import typer

_UNATTENDED_SECONDS = 60
_STYLES = {
    "healthy": "green",
    **dict.fromkeys(("broken", "decayed"), "bold red"),
    **dict.fromkeys(("unhealthy", "stale", "behind"), "yellow"),
}


def demo(
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="For the dashboard and /metrics.")] = (
        "127.0.0.1:9753"
    ),
    seconds: Annotated[
        float | None,
        typer.Option(min=0, help="When to stop. By default at Ctrl-C, or after 60 without a terminal."),
    ] = None,
) -> None:
    """Watch simulated experiments at fast-forward, one of which decays. Needs no broker."""
    from rich.live import Live
    from rich.text import Text

    from streamwatch.cli import text
    from streamwatch.engine.evaluate.leader import Turn
    from streamwatch.engine.live.demo import demo_service, steps
    from streamwatch.times import rfc3339

    logging.getLogger("streamwatch").setLevel(logging.ERROR)
    if seconds is None:
        seconds = math.inf if sys.stdout.isatty() else _UNATTENDED_SECONDS
    console = text.console()

    def announce(turn: Turn) -> None:
        for message in turn.decisions.messages:
            console.print(Text(text.message_line(message), "bold"))

    with (
        suppress(KeyboardInterrupt),
        demo_service(listen) as service,
        Live(console=console, auto_refresh=False) as live,
    ):
        service.worker.on_turn = announce
        console.print(
            "Four simulated experiments. After an hour of baseline, search-ranker will lose its lift."
        )
        console.print(f"Dashboard: {service.url}/   Metrics: {service.url}/metrics\n")
        for _ in steps(service, seconds):
            rows = [
                [
                    one.experiment,
                    Text(one.state.replace("_", " "), _STYLES.get(one.state, "dim")),
                    *text.headlines(one),
                    one.gate.verdict,
                ]
                for one in service.snapshot().results(service.now())
            ]
            table = text.table(["Experiment", "State", *text.HEADLINES, "Gate"], rows)
            table.caption = f"Simulated time: {rfc3339(service.now())}"
            live.update(table, refresh=True)

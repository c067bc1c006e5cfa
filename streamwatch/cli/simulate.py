from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from streamwatch.cli import options as o
from streamwatch.errors import InputError
from streamwatch.times import HOUR, Millis, parse_duration, wall_clock


def simulate(
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="A .jsonl, .csv or .parquet file; else standard output."),
    ] = None,
    topic: Annotated[str | None, typer.Option(help="Write to this Kafka topic instead.")] = None,
    bootstrap_servers: Annotated[str | None, typer.Option(help="Its brokers; else those of -c.")] = None,
    config: o.Config = None,
    experiments: Annotated[int, typer.Option(min=1)] = 4,
    rate: Annotated[float, typer.Option(min=0.001, help="Events per second and experiment.")] = 2,
    duration: Annotated[str, typer.Option(help="Of event time.")] = "4h",
    decay_after: Annotated[str, typer.Option(help="When the first experiment decays, or `never`.")] = "3h",
    start: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="By default so that the events end now; for files, 2026-01-01."),
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Then go on in real time, until stopped.")] = False,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Write seeded, simulated traffic to a file or a topic."""
    from streamwatch.sources.simulated import Traffic
    from streamwatch.sources.writing import write_file, write_topic

    if out and (topic or live):
        raise InputError("--out goes with neither --topic nor --live")
    length = _duration("--duration", duration)
    since = o.instant("--start", start)
    if since is None:
        since = wall_clock() - length if topic or live else 490_896 * HOUR  # 2026-01-01
    decay_from = None if decay_after == "never" else since + _duration("--decay-after", decay_after)
    frames = Traffic(experiments, rate, seed, decay_from).frames(since, since + length, live=live)
    with suppress(KeyboardInterrupt):
        if topic:
            given = {"bootstrap_servers": bootstrap_servers} if bootstrap_servers else {}
            source = o.settings_from(config, source={"kafka": given}).source
            assert source
            write_topic(frames, source.kafka, topic)
        else:
            write_file(frames, out)


def _duration(flag: str, text: str) -> Millis:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None

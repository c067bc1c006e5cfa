from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamwatch.cli import options as o
from streamwatch.errors import InputError, StreamwatchError
from streamwatch.escapes import visible

if TYPE_CHECKING:
    from streamwatch.results import Gate

_EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}
_LOCAL = "http://127.0.0.1:9753"


def gate(
    experiment: str,
    metric: Annotated[str | None, o.option(metavar="NAME", help="All of them by default.")] = None,
    version: o.Version = None,
    challenger: o.Challenger = None,
    config: o.Config = None,
    url: Annotated[str | None, typer.Option(help=f"The daemon to ask; without -c, {_LOCAL}.")] = None,
    output: o.Format = "table",
) -> None:
    """Say whether B may roll out: exit 0 for pass, 1 for fail, 3 for inconclusive. With -c, reads the store."""
    named = o.given(experiment=experiment, metric=metric, version=version, challenger=challenger)
    answer = _from_store(config, named) if config and not url else _from_daemon(url or _LOCAL, named)
    print(answer.model_dump_json() if output == "json" else visible(f"{answer.verdict}: {answer.reason}"))
    raise typer.Exit(_EXIT_CODES[answer.verdict])


def _from_store(config: Path, named: dict[str, str]) -> Gate:
    from streamwatch.engine.evaluate.observer import stored_snapshot
    from streamwatch.times import wall_clock
    from streamwatch.verdict import because

    settings, now = o.settings_from(config), wall_clock()
    try:
        snapshot = stored_snapshot(o.open_store(settings), settings, now)
    except StreamwatchError as error:
        return because("not_ready", f"Nothing is known, because {error}")
    return snapshot.gate(now, **named)


def _from_daemon(url: str, named: dict[str, str]) -> Gate:
    import httpx
    from pydantic import TypeAdapter

    from streamwatch.results import Gate, OverallGate
    from streamwatch.tls import https_context
    from streamwatch.verdict import because

    try:
        response = httpx.get(
            f"{url.rstrip('/')}/api/v1/gate", params=named, timeout=30, verify=https_context()
        )
        return TypeAdapter[Gate](OverallGate | Gate).validate_json(response.raise_for_status().content)
    except (httpx.InvalidURL, httpx.UnsupportedProtocol):
        raise InputError(f"--url: expected an address such as {_LOCAL}") from None
    except (httpx.HTTPError, ValueError) as error:
        cause = (
            str(error).rstrip(".") if isinstance(error, httpx.TransportError) else "its answer is no verdict"
        )
        return because("not_ready", f"The daemon could not be asked: {cause}.")

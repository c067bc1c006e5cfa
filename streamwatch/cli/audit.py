import json
from typing import Annotated

import typer

from streamwatch.cli import options as o

app = typer.Typer(help="List, export and verify the hash-chained log of decisions.", rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def _by_default(context: typer.Context, config: o.Config = None) -> None:
    context.obj = config
    if context.invoked_subcommand is None:
        list_entries(context)


@app.command("list")
def list_entries(
    context: typer.Context, config: o.Config = None, last: Annotated[int, typer.Option(min=1)] = 50
) -> None:
    """Show the last decisions."""
    from streamwatch.cli import text
    from streamwatch.results import ENDINGS
    from streamwatch.series import SeriesKey
    from streamwatch.store import audit

    rows = []
    with o.open_store(o.settings_from(config or context.obj)).transaction() as db:
        for number, stored, _ in audit.entries(db, last):
            entry = json.loads(stored)
            key = SeriesKey.named_in(entry)
            what = " ".join(entry[name] for name in ("alert", "state", "verdict") if name in entry)
            if entry.get("ending"):
                what = f"{entry['alert']} {ENDINGS[entry['ending']]}"
            elif "until" in entry and "reason" in entry:
                what = f"until {entry['until']}: {entry['reason']}"
            elif entry["kind"] == "rewind":
                what = f"from {entry['from']}"
            rows.append([number, entry["time"], key if key.experiment else "all", entry["kind"], what])
    text.console().print(text.table(["No.", "Time", "Series", "Kind", "Decision"], rows))


@app.command()
def export(context: typer.Context, config: o.Config = None) -> None:
    """Print every entry as JSON Lines, with its text exactly as it was hashed."""
    from streamwatch.store import audit

    with o.open_store(o.settings_from(config or context.obj)).transaction() as db:
        for number, entry, digest in audit.entries(db):
            print(json.dumps({"number": number, "hash": digest, "entry": entry}))


@app.command()
def verify(
    context: typer.Context,
    config: o.Config = None,
    head: Annotated[
        str | None, typer.Option(metavar="HASH", help="An earlier head that must be in the log.")
    ] = None,
) -> None:
    """Check the chain and print its head hash, for safe keeping elsewhere. Exits 1 if it is broken."""
    from streamwatch.store import audit

    with o.open_store(o.settings_from(config or context.obj)).transaction() as db:
        link = audit.verify(db, head)
    print(f"The log is intact up to entry {link.number}. Head: {link.hash}")

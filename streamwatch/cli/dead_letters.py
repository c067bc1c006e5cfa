from typing import Annotated

import typer

from streamwatch.cli import options as o


def dead_letters(
    config: o.Config = None,
    reason: Annotated[str | None, typer.Option(help="Only those rejected for this reason.")] = None,
    experiment: Annotated[str | None, o.option(metavar="NAME", help="Only those of this experiment.")] = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    output: o.Format = "table",
) -> None:
    """List the records that the daemon rejected last."""
    from collections import Counter

    from streamwatch.cli import text
    from streamwatch.events.reasons import explain
    from streamwatch.store.dead_letters import Wanted

    letters = o.open_store(o.settings_from(config)).dead_letters(Wanted(reason or None, experiment), limit)
    if output == "json":
        for letter in letters:
            print(letter.model_dump_json())
    elif not letters:
        print("No such record is kept." if reason or experiment else "No record was rejected.")
    else:
        rows = [
            [f"{one.topic}[{one.partition}]", one.offset, one.reason, one.record[:200]] for one in letters
        ]
        text.console().print(text.table(["Partition", "Offset", "Reason", "Record"], rows))
        print("", *explain(Counter(letter.reason for letter in letters)), sep="\n")

from typing import Annotated

from streamwatch.cli import options as o
from streamwatch.escapes import visible
from streamwatch.series import canonical
from streamwatch.times import rfc3339, wall_clock


def rewind(
    experiment: str,
    config: o.RequiredConfig,
    since: Annotated[str, o.option("--from", metavar="TIME", help="The time of the first misread event.")],
) -> None:
    """Read an experiment again from a time, with mended mappings. Nobody is notified of the past."""
    from contextlib import closing
    from functools import partial

    from streamwatch.engine.rewind import run
    from streamwatch.events import wanted
    from streamwatch.events.reasons import explain, faulty
    from streamwatch.results import Alert
    from streamwatch.sources.kafka.stream import KafkaStream

    settings, start = o.settings_from(config), o.instant("--from", since) or 0
    kafka, limit = settings.kafka, settings.limits.record_bytes
    with (
        closing(o.open_store(settings)) as store,
        closing(KafkaStream(kafka, partial(wanted, settings), limit, alone=True)) as stream,
    ):
        done = run.rewind(store, settings, stream, canonical(experiment), start, wall_clock)
    print(f"Rewound {visible(experiment)}: {done.events:,} events from {rfc3339(start)} on were read again.")
    for line in explain(faulty(done.rejected)):
        print(f"Still rejected: {line}")
    for alert in (one for one in done.messages if isinstance(one, Alert)):
        change = "holds now, and fires" if alert.state == "firing" else "no longer holds, and has ended"
        print(f"{alert.alert} of {visible(alert.key)} {change}.")
    if not done.is_mapped_alike:
        print(
            "The daemons last read with other mappings. If they are still running, reload them with SIGHUP, "
            "and rewind once more."
        )

from __future__ import annotations

from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from streamwatch.cli import options as o
from streamwatch.errors import InputError
from streamwatch.escapes import visible
from streamwatch.times import rfc3339, wall_clock

if TYPE_CHECKING:
    from streamwatch.engine.finite.sampling import Sample
    from streamwatch.settings.kafka import KafkaSettings
    from streamwatch.settings.root import Settings
    from streamwatch.sources.table import RecordTable


def check(
    config: o.RequiredConfig,
    records: Annotated[int, typer.Option(min=1, help="How many of the latest records to try.")] = 1000,
) -> None:
    """Try the configuration on the store and on the latest records. Commits and changes nothing."""
    from streamwatch.engine.finite.sampling import Sample
    from streamwatch.events.reasons import faulty

    settings = o.settings_from(config)
    kafka = settings.kafka  # Optional for other commands, but not for `run`
    print(f"Configuration: {config} is valid.")
    print(f"Store: {_store_state(settings)}")
    sample = Sample(_latest(settings, kafka, records), settings, wall_clock())
    _show(sample)
    accepted = sum(sample.by_id.values()) + sum(one.count for one in sample.found)
    if sum(faulty(sample.rejected).values()) > accepted:
        raise InputError("most records were rejected")
    if sample.records and sample.skipped == sample.records:
        raise InputError("`where` skipped every record")


def _store_state(settings: Settings) -> str:
    from streamwatch.engine.intervals import require_same_intervals
    from streamwatch.store import Store
    from streamwatch.store.errors import NoStoreError, OldStoreError

    try:
        store = Store(settings.store.get_secret_value(), upgrade=False)
        with store.transaction() as db:
            require_same_intervals(db, settings)
        return f"{store.name} holds {len(store.evaluated())} series."
    except NoStoreError:
        return "new; `streamwatch run` will set it up."
    except OldStoreError:
        return "of an earlier format; `streamwatch run` will upgrade it, so stop the older daemons first."


def _latest(settings: Settings, kafka: KafkaSettings, records: int) -> list[RecordTable]:
    from streamwatch.engine.finite.sampling import last_records
    from streamwatch.events import wanted
    from streamwatch.sources.kafka.stream import KafkaStream

    with closing(
        KafkaStream(kafka, partial(wanted, settings), settings.limits.record_bytes, alone=True)
    ) as stream:
        extents = stream.survey()
        for topic in kafka.topics:
            sizes = [extent.end - extent.first for (name, _), extent in extents.items() if name == topic]
            print(f"Kafka: {topic} has {len(sizes)} partitions and about {sum(sizes):,} records.")
        return list(last_records(stream, extents, records))


def _show(sample: Sample) -> None:
    import yaml

    from streamwatch.cli import text
    from streamwatch.events.reasons import explain

    span = f", from {rfc3339(sample.times[0])} to {rfc3339(sample.times[1])}" if sample.times else ""
    print(
        f"\nRead {sample.records:,} records{span}."
        + (f" `where` skipped {sample.skipped:,}." * bool(sample.skipped))
    )
    rows: list[list[object]] = [
        [one.key, one.kind, f"{one.count:,}", "{:g} to {:g}".format(*one.scores) if one.scores else ""]
        for one in sorted(sample.found, key=lambda one: (one.key, one.kind))
    ]
    rows += [["by id", kind, f"{count:,}", ""] for kind, count in sample.by_id.items()]
    if rows:
        text.console().print(text.table(["Series", "Kind", "Events", "Scores"], rows))
    for reason, count in sample.rejected.most_common():
        example = sample.examples[reason]
        print(f"\nRejected {explain({reason: count})[0]}")
        record = visible(example.record[:300].decode(errors="backslashreplace"))
        print(f"  {example.origin}[{example.partition}] offset {example.offset}: {record}")
    for hint in sample.hints(wall_clock()):
        print(f"Hint: {visible(hint)}")
    if drafted := sample.fitting_settings():
        print(
            "\nBy the names of their fields, this would fit these records. Check which is A, and any loss:\n"
        )
        print(yaml.safe_dump(drafted, sort_keys=False, default_flow_style=None), end="")

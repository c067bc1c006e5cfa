"""Turns the values, keys and headers of Kafka records into a table."""

from collections.abc import Iterator
from contextlib import suppress

import polars as pl

from streamwatch.settings.kafka import RegistrySettings
from streamwatch.sources.json_records import chunks
from streamwatch.sources.kafka.batches import Records
from streamwatch.sources.kafka.columns import texts, with_nulls
from streamwatch.sources.kafka.scanner import JsonScanner
from streamwatch.sources.registry import ID_HEADER, RegistryRecords
from streamwatch.sources.spans import Spans
from streamwatch.sources.table import ERROR, OFFSET, PARTITION, RECORD_TIME, Wanted, stacked

_KEY, _HEADER = "$key", "$header."


class TopicReader:
    def __init__(self, wanted: Wanted, max_bytes: int, registry: RegistrySettings | None) -> None:
        self._wanted = wanted
        outside = [path for path in wanted if path == _KEY or path.startswith((f"{_KEY}.", _HEADER))]
        self._values = JsonScanner(
            {path: kind for path, kind in wanted.items() if path not in outside}, max_bytes
        )
        in_key = {path[len(_KEY) + 1 :]: wanted[path] for path in outside if path.startswith(f"{_KEY}.")}
        self._keys = JsonScanner(in_key, max_bytes) if in_key else None
        self._headers = [path for path in outside if path.startswith(_HEADER)]
        self._registry = RegistryRecords(registry, max_bytes) if registry else None

    def frame(self, topic: str, records: Records) -> pl.DataFrame:
        if self._registry:
            values, ids, decode = records.values, records.header(ID_HEADER), self._registry.frame
            fields = stacked(
                [decode(self._values, topic, values[rows], ids[rows]) for rows in chunks(len(values))]
            )
        else:
            fields = self._values.frame(records.values)
        if not fields[ERROR].count():
            fields.drop_in_place(ERROR)  # `drop` would plan a query.
        return fields.hstack(list(self._outside(records)))

    def _outside(self, records: Records) -> Iterator[pl.Series]:
        """Yield the columns that come from outside the values, such as offsets, keys and headers."""
        yield pl.Series(PARTITION, records.partitions)
        yield pl.Series(OFFSET, records.offsets)
        yield with_nulls(pl.Series(RECORD_TIME, records.times), records.times <= 0)
        if _KEY in self._wanted:
            yield _text(_KEY, records.keys)
        if self._keys:
            for column in self._keys.frame(records.keys).drop(ERROR):
                yield column.alias(f"{_KEY}.{column.name}")
        for path in self._headers:
            yield _text(path, records.header(path.removeprefix(_HEADER)))


def _text(name: str, values: Spans) -> pl.Series:
    with suppress(pl.exceptions.ComputeError):
        return texts(values).alias(name)
    # Escaped, not replaced: binary keys that differ have to stay different.
    escaped = [None if value is None else value.decode(errors="backslashreplace") for value in values]
    return pl.Series(name, escaped, dtype=pl.String)

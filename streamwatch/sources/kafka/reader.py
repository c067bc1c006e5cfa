"""Turns the values, keys and headers of Kafka records into a table."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from streamwatch.settings.kafka import RegistrySettings
from streamwatch.sources.json_records import JsonRecords
from streamwatch.sources.kafka.consumer import Records
from streamwatch.sources.registry import RegistryRecords
from streamwatch.sources.table import ERROR, OFFSET, PARTITION, RECORD_TIME, Wanted

_KEY, _HEADER = "$key", "$header."


class TopicReader:
    def __init__(self, wanted: Wanted, max_bytes: int, registry: RegistrySettings | None) -> None:
        self._wanted = wanted
        outside = [path for path in wanted if path == _KEY or path.startswith((f"{_KEY}.", _HEADER))]
        self._values = JsonRecords(
            {path: kind for path, kind in wanted.items() if path not in outside}, max_bytes
        )
        in_key = {path[len(_KEY) + 1 :]: wanted[path] for path in outside if path.startswith(f"{_KEY}.")}
        self._keys = JsonRecords(in_key, max_bytes) if in_key else None
        self._headers = [path for path in outside if path.startswith(_HEADER)]
        self._registry = RegistryRecords(registry, max_bytes) if registry else None

    def frame(self, records: Records, size: int) -> pl.DataFrame:
        """Decode records into a frame. The caller promises that no value is longer than `size`."""
        if self._registry:
            frame = self._registry.frame(self._values, records.topic, records.values, records.headers)
            return _joined(frame, self.outside(records))
        return self.completed(self.outside(records), records.values, size)

    def completed(self, outside: pl.DataFrame, values: Sequence[bytes | None], size: int) -> pl.DataFrame:
        """Add the fields of plain JSON values to the result of `outside`. It needs no client, so any process can."""
        return _joined(self._values.frame(values, size), outside)

    def outside(self, records: Records) -> pl.DataFrame:
        """Build the columns that come from outside the values, such as offsets, keys and headers."""
        times, unknown = pl.Series(RECORD_TIME, records.times), np.flatnonzero(records.times < 0)
        columns = [
            pl.Series(PARTITION, records.partitions),
            pl.Series(OFFSET, records.offsets),
            times.scatter(unknown, None) if len(unknown) else times,
        ]
        if _KEY in self._wanted:
            columns.append(_text(_KEY, records.keys()))
        if self._keys:
            in_keys = self._keys.frame(records.keys()).drop(ERROR)
            columns += (column.alias(f"{_KEY}.{column.name}") for column in in_keys)
        if self._headers:
            headers = [dict(some or ()) for some in records.headers()]
            for path in self._headers:
                name = path.removeprefix(_HEADER)
                columns.append(_text(path, [some.get(name) for some in headers]))
        return pl.DataFrame(columns)


def _joined(fields: pl.DataFrame, outside: pl.DataFrame) -> pl.DataFrame:
    if not fields[ERROR].count():
        fields.drop_in_place(ERROR)  # `drop` would plan a query.
    return fields.hstack(outside)


def _text(name: str, values: Sequence[bytes | None]) -> pl.Series:
    # Escaped, not replaced: binary keys that differ have to stay different.
    texts = [None if value is None else value.decode(errors="backslashreplace") for value in values]
    return pl.Series(name, texts, dtype=pl.String)

"""Reads Confluent's wire format, which says which schema a record has and where its payload starts."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl

from streamwatch.errors import InputError, UnavailableError
from streamwatch.settings.kafka import RegistrySettings
from streamwatch.sources.json_records import JsonRecords
from streamwatch.sources.registry.client import Client, Schema
from streamwatch.sources.table import interleaved

log = logging.getLogger(__name__)

Read = Callable[[bytes], Any]

ASK_AGAIN_AFTER = 60  # Seconds for which an id stays unknown
MISSES_AT_ONCE, MISSES_PER_SECOND = 50, 5
_MAX_REMEMBERED = 10_000
ID_HEADER = "__value_schema_id"
_ID_BYTES = {0: 5, 1: 17}  # By the first byte: a 4-byte id, or a GUID
_JSON = {bytes, type(None)}


class RegistryRecords:
    """This decodes records by their schema id. Those without one are plain JSON, so a topic can change over."""

    def __init__(
        self, settings: RegistrySettings, max_bytes: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        try:
            from streamwatch.sources.registry import avro, protobuf
        except ImportError as error:
            raise InputError(
                f"source.kafka.registry needs the `registry` extra ({error}): "
                "pip install 'streamwatch[registry]'"
            ) from None
        self._formats: dict[str, Callable[[Schema], Read]] = {
            "AVRO": avro.reader,
            "PROTOBUF": lambda schema: protobuf.Messages(schema).read,
            "JSON": lambda _: bytes,
        }
        self._client = Client(settings)
        self._max_bytes = max_bytes
        self._clock = clock
        # Both are by topic, since the same id is another schema in another context of the registry.
        self._readers: dict[str, dict[bytes, Read]] = defaultdict(dict)
        self._unknown: dict[tuple[str, bytes], float] = {}
        self._allowance, self._allowed_at = float(MISSES_AT_ONCE), clock()

    def frame(
        self,
        columns: JsonRecords,
        topic: str,
        values: Sequence[bytes | None],
        id_headers: Sequence[bytes | None],
    ) -> pl.DataFrame:
        """Decode one row per record, given its value and its `ID_HEADER`, if it has one.

        After an `UnavailableError`, call it again with the same records.
        """
        records = self.decode(topic, values, id_headers)
        if (types := set(map(type, records))) <= _JSON:
            return columns.frame(records)
        if not types & _JSON:
            return columns.frame_of(records)
        is_json = np.array([type(record) in _JSON for record in records])
        texts, objects = (list(compress(records, rows.tolist())) for rows in (is_json, ~is_json))
        return interleaved(is_json, columns.frame(texts), columns.frame_of(objects))

    def decode(
        self, topic: str, values: Sequence[bytes | None], id_headers: Sequence[bytes | None]
    ) -> list[Any]:
        """Return for each record a dict, JSON as bytes, None for a tombstone, or the reason why it is rejected."""
        framed, headers = list(values), list(id_headers)
        if any(headers):
            framed = [
                header + value if header and value is not None else value
                for value, header in zip(framed, headers, strict=True)
            ]
        by_id: dict[bytes, list[Any]] = defaultdict(list)
        ids = [value[: _ID_BYTES.get(value[0], 0)] if value else b"" for value in framed]
        for identity, value in zip(ids, framed, strict=True):
            by_id[identity].append(value)
        readers = self._readers[topic]
        if new := by_id.keys() - readers.keys() - {b""}:
            self._look_up(topic, new, Counter(ids))
        decoded = {
            identity: iter(self._records(readers.get(identity), len(identity), some) if identity else some)
            for identity, some in by_id.items()
        }
        return list(map(next, map(decoded.__getitem__, ids)))

    def _records(self, read: Read | None, id_bytes: int, values: list[bytes]) -> Iterator[Any]:
        """Decode the values of one schema."""
        for value in values:
            if len(value) > self._max_bytes:
                yield "too_large"
            elif read is None:
                yield "unknown_schema"
            else:
                try:
                    record = read(value[id_bytes:])
                except Exception:  # On arbitrary bytes the decoders raise nearly anything.
                    yield "undecodable"
                else:
                    yield record if type(record) is dict or read is bytes else "not_an_object"

    def _look_up(self, topic: str, new: set[bytes], counts: Counter[bytes]) -> None:
        """Fetch new schemas. Misses are rate-limited, because binary records of another kind each look like a new id.

        The likeliest ids go first: registries count up from small numbers, and a real schema has many
        records. One likely miss per batch is allowed beyond the ration, so that noise does not shut them out.
        """
        now = self._clock()
        self._allowance = min(
            MISSES_AT_ONCE, max(self._allowance, 0) + (now - self._allowed_at) * MISSES_PER_SECOND
        )
        self._allowed_at = now
        due = [
            key
            for key in new
            if len(key) == _ID_BYTES[key[0]] and self._unknown.get((topic, key), now) <= now
        ]
        likely = {key for key in due if counts[key] > 1 or key.startswith(b"\0\0")}
        for key in sorted(due, key=lambda key: (key not in likely, -counts[key], key)):
            if self._allowance < (0 if key in likely else 1):
                break
            identity = UUID(bytes=key[1:]) if key[0] else int.from_bytes(key[1:])
            if schema := self._client.schema(identity, topic):
                self._readers[topic][key] = self._reader(schema, f"schema {identity} on the topic {topic}")
                continue
            self._allowance -= 1
            if len(self._unknown) >= _MAX_REMEMBERED:
                self._unknown.clear()
            self._unknown[topic, key] = now + ASK_AGAIN_AFTER

    def _reader(self, schema: Schema, name: str) -> Read:
        try:
            return self._formats[schema.kind](schema)
        except UnavailableError:
            raise
        except Exception as error:
            log.warning("%s cannot be used, so its records are rejected: %.200r", name, error)
            return _refuse


def _refuse(payload: bytes) -> Any:
    raise ValueError("unusable schema")

"""Decodes Avro payloads into the values that JSON would give."""

import json
from collections.abc import Callable
from datetime import date, time
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader

from streamwatch.sources.registry.client import Schema

_PLAIN = frozenset({str, float, int, bool, type(None)})


def reader(schema: Schema) -> Callable[[bytes], Any]:
    named: dict[str, Any] = {}
    for text in schema.references.values():
        parse_schema(json.loads(text), named)
    # A topic of several event types has a union of references, and in fastavro only a record carries the
    # definitions of names. A record of one field is encoded as that field alone.
    field = {"name": "value", "type": json.loads(schema.text)}
    wrapper = parse_schema({"type": "record", "name": "StreamwatchPayload", "fields": [field]}, named)

    def read(payload: bytes) -> Any:
        stream = BytesIO(payload)
        record: Any = schemaless_reader(stream, wrapper)
        if stream.tell() != len(payload):
            raise ValueError("the record is longer than its schema says")
        return _plain(record["value"])

    return read


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        if not _PLAIN.issuperset(map(type, value.values())):
            value.update({name: _plain(inner) for name, inner in value.items() if type(inner) not in _PLAIN})
        return value
    if isinstance(value, list):
        return value if _PLAIN.issuperset(map(type, value)) else list(map(_plain, value))
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if type(value) in _PLAIN else str(value)  # Decimals and UUIDs

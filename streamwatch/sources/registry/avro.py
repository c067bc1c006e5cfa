"""Decodes Avro payloads into the values that JSON would give."""

import json
import re
from collections.abc import Callable
from datetime import date, time
from functools import partial
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from streamwatch.sources.registry.client import Schema

_PLAIN = frozenset({str, float, int, bool, type(None)})
_NOT_PLAIN = re.compile('"(bytes|fixed|logicalType)"')  # A schema without these gives only what JSON has.


def reader(schema: Schema) -> Callable[[bytes], Any]:
    named: dict[str, Any] = {}
    for text in schema.references.values():
        parse_schema(json.loads(text, object_hook=_lenient), named)
    root = json.loads(schema.text, object_hook=_lenient)
    # A topic of several event types has a union of references, and in fastavro only a record carries the
    # definitions of names. A record of one field is encoded as that field alone.
    if is_wrapped := not (isinstance(root, dict) and root["type"] == "record"):
        root = {"type": "record", "name": "StreamwatchPayload", "fields": [{"name": "value", "type": root}]}
    parsed = parse_schema(root, named)
    is_plain = not _NOT_PLAIN.search(json.dumps([root, named]))

    def read(payload: bytes) -> Any:
        stream = BytesIO(payload)
        record: Any = schemaless_reader(stream, parsed)
        if stream.tell() != len(payload):
            raise ValueError("the record is longer than its schema says")
        record = record["value"] if is_wrapped else record
        return record if is_plain else _plain(record)

    return read


def _lenient(node: dict[str, Any]) -> dict[str, Any]:
    """Rewrite one object of a schema, so that a fault in one field cannot cost the whole record."""
    node.pop("default", None)  # A registry does not check it, and the schema that wrote a record needs none.
    if (convert := LOGICAL_READERS.get(f"{node.get('type')}-{node.get('logicalType')}")) is not None:
        node["logicalType"] = f"streamwatch-{node['logicalType']}"
        LOGICAL_READERS[f"{node['type']}-{node['logicalType']}"] = partial(_converted, convert)
    return node


def _converted(convert: Callable[..., Any], value: Any, *schemas: Any) -> Any:
    """Convert a value to its logical type. One that does not fit becomes text that is neither a time nor a number."""
    try:
        return convert(value, *schemas)
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return value if isinstance(value, str) else f"out of range: {value}"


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

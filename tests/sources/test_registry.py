import json
import random
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    text_format,
    timestamp_pb2,
    wrappers_pb2,
)

import streamwatch.sources.registry
from services.registry import FORMATS, FRAMINGS, Registry
from streamwatch.errors import InputError, UnavailableError
from streamwatch.settings.kafka import RegistrySettings
from streamwatch.sources.json_records import JsonRecords
from streamwatch.sources.registry import ID_HEADER, RegistryRecords
from streamwatch.sources.registry.records import ASK_AGAIN_AFTER, MISSES_AT_ONCE
from streamwatch.sources.table import ERROR

WANTED = {"experiment": "text", "score_a": "number", "treatment": "text"}
EVENTS = [
    {"experiment": "ranker", "score_a": 0.25, "treatment": True},
    {"experiment": "ranker", "score_a": 0.0, "treatment": False},
]
NOON = datetime(2024, 1, 31, 12, tzinfo=UTC)


@pytest.fixture
def registry():
    with Registry() as running:
        yield running


def reader_of(registry, clock=lambda: 0.0, **settings):
    return RegistryRecords(RegistrySettings(**{"url": registry.url} | settings), 10_000, clock)


def columns(records):
    values, headers = zip(*records, strict=True)
    return values, [dict(some or ()).get(ID_HEADER) for some in headers]


def frame(reader, records):
    return reader.frame(JsonRecords(WANTED, 10_000), "events", *columns(records))


def decoded(registry, records):
    return reader_of(registry).decode("events", *columns(records))


@pytest.mark.parametrize("framing", FRAMINGS)
@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_and_framing_keeps_zero_and_false(registry, kind, framing):
    rows = frame(reader_of(registry), registry.records(kind, "events", EVENTS, framing))
    assert rows.select(*WANTED, ERROR).rows() == [
        ("ranker", 0.25, "true", None),
        ("ranker", 0.0, "false", None),
    ]


def test_mixed_records_keep_their_order_and_bad_ones_cost_only_themselves(registry):
    avro, protobuf, schema = (next(registry.records(kind, kind, EVENTS))[0] for kind in FORMATS)
    values = [
        avro,
        None,
        b'{"score_a": 2}',
        avro[:-3],
        schema,
        b"\0\0\0\0\x63x",
        protobuf,
        avro + b"x",
        b"\0",
    ]
    rows = frame(reader_of(registry), [(value, None) for value in [*values, avro * 1000]])
    assert [error or score for score, error in rows.select("score_a", ERROR).rows()] == [
        *(0.25, "tombstone", 2, "undecodable", 0.25, "unknown_schema", 0.25),
        *("undecodable", "unknown_schema", "too_large"),
    ]


def test_avro_references_unions_and_logical_types(registry):
    types = {
        "at": {"type": "long", "logicalType": "timestamp-micros"},
        "day": {"type": "int", "logicalType": "date"},
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
        "arm": {"type": "enum", "name": "Arm", "symbols": ["A", "B"]},
        "score": ["null", "double"],
    }
    inner = {
        "type": "record",
        "name": "shop.Sale",
        "fields": [{"name": n, "type": t} for n, t in types.items()],
    }
    registry.client().register_schema("sale", Schema(json.dumps(inner), "AVRO"))
    references = [SchemaReference("shop.Sale", "sale", 1)]
    outer = {"type": "record", "name": "Event", "fields": [{"name": "sale", "type": "shop.Sale"}]}
    sale = {"at": NOON, "day": date(2024, 1, 31), "price": Decimal("12.50"), "arm": "B", "score": None}
    records = list(
        registry.records("avro", "a", [{"sale": sale}], schema=Schema(json.dumps(outer), "AVRO", references))
    )
    union = registry.client().register_schema("b-value", Schema('["null", "shop.Sale"]', "AVRO", references))
    records.append((b"\0" + union.to_bytes(4) + b"\x02" + records[0][0][5:], None))
    plain = {
        "at": "2024-01-31T12:00:00+00:00",
        "day": "2024-01-31",
        "price": "12.50",
        "arm": "B",
        "score": None,
    }
    assert decoded(registry, records) == [{"sale": plain}, plain]


PROTO_FILES = (
    """name: "model.proto" package: "shop" syntax: "proto3"
    message_type { name: "Model" field { name: "version" number: 1 type: TYPE_STRING } }""",
    """name: "sale.proto" package: "shop" syntax: "proto3"
    dependency: ["model.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"]
    enum_type { name: "Arm" value { name: "CONTROL" number: 0 } value { name: "CANDIDATE" number: 1 } }
    message_type { name: "Other" }
    message_type { name: "Outer" nested_type { name: "Sale"
      field { name: "at" number: 1 type_name: ".google.protobuf.Timestamp" type: TYPE_MESSAGE }
      field { name: "model" number: 2 type_name: ".shop.Model" type: TYPE_MESSAGE }
      field { name: "arm" number: 3 type_name: ".shop.Arm" type: TYPE_ENUM }
      field { name: "outcome" number: 4 type: TYPE_DOUBLE proto3_optional: true oneof_index: 0 }
      field { name: "score" number: 5 type_name: ".google.protobuf.DoubleValue" type: TYPE_MESSAGE }
      oneof_decl { name: "_outcome" } } }""",
)


@pytest.mark.parametrize("framing", FRAMINGS)
def test_protobuf_references_nested_types_and_presence(registry, framing):
    pool = descriptor_pool.DescriptorPool()
    for module in (timestamp_pb2, wrappers_pb2):
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    for text in PROTO_FILES:
        pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    sale = message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Outer.Sale"))
    full = {
        "at": {"seconds": int(NOON.timestamp())},
        "model": {"version": "v7"},
        "arm": 1,
        "outcome": 0,
        "score": {},
    }
    assert decoded(registry, registry.records("protobuf", "events", [full, {}], framing, sale)) == [
        {
            "at": "2024-01-31T12:00:00Z",
            "model": {"version": "v7"},
            "arm": "CANDIDATE",
            "outcome": 0,
            "score": 0,
        },
        {"arm": "CONTROL"},
    ]


def test_paths_lead_into_avro_arrays_and_protobuf_repeated_fields(registry):
    item = {"type": "record", "name": "Item", "fields": [{"name": "name", "type": "bytes"}]}
    types = {"scores": {"type": "array", "items": "double"}, "items": {"type": "array", "items": item}}
    fields = [{"name": name, "type": kind} for name, kind in (types | {"payload": "string"}).items()]
    avro = Schema(json.dumps({"type": "record", "name": "Event", "fields": fields}), "AVRO")
    text = """name: "lists.proto" syntax: "proto3"
    message_type { name: "Item" field { name: "name" number: 1 type: TYPE_BYTES } }
    message_type { name: "Event"
      field { name: "scores" number: 1 type: TYPE_DOUBLE label: LABEL_REPEATED }
      field { name: "items" number: 2 type_name: ".Item" type: TYPE_MESSAGE label: LABEL_REPEATED }
      field { name: "payload" number: 3 type: TYPE_STRING } }"""
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName("Event"))
    events = [{"scores": [8, 9], "items": [{"name": b"x"}], "payload": '{"a": 0.5}'}]
    wanted = {"scores.1": "number", "items.0.name": "text", "payload.a": "number"}
    for kind, schema in (("avro", avro), ("protobuf", message)):
        values, headers = columns(registry.records(kind, kind, events, schema=schema))
        rows = reader_of(registry).frame(JsonRecords(wanted, 10_000), kind, values, headers)
        assert rows.select(*wanted).rows() == [(9, "x", 0.5)]


def test_an_unknown_id_is_asked_for_once_and_again_later(registry):
    now = [0.0]
    reader = reader_of(registry, clock=lambda: now[0])
    early = [(b"\0\0\0\0\x01{}", None)] * 100
    for _ in range(3):
        assert set(frame(reader, early)[ERROR]) == {"unknown_schema"}
    assert len(registry.requests) == 2  # With the subject, and without
    records = list(registry.records("json", "events", EVENTS))
    now[0] += ASK_AGAIN_AFTER
    assert set(frame(reader, records)[ERROR]) == {None}


def test_a_flood_of_ids_neither_hammers_the_registry_nor_hides_a_new_schema(registry):
    reader, noise = reader_of(registry), random.Random(1)
    for kind in FORMATS:
        good = next(registry.records(kind, kind, EVENTS))
        flood = [(bytes([noise.randrange(2)]) + noise.randbytes(30), None) for _ in range(2000)]
        assert frame(reader, [*flood, good])[ERROR].to_list() == ["unknown_schema"] * 2000 + [None]
    assert len([path for path in registry.requests if path.startswith("/schemas")]) < 2 * (
        MISSES_AT_ONCE + 10
    )


@pytest.mark.parametrize("kind", FORMATS)
def test_arbitrary_payloads_give_a_row_each(registry, kind):
    prefix, noise = next(registry.records(kind, "events", EVENTS))[0][:5], random.Random(2)
    records = [(prefix + noise.randbytes(noise.randrange(40)), None) for _ in range(3000)]
    assert frame(reader_of(registry), records).height == 3000


@pytest.mark.parametrize("status", [500, 503, 429, 404])
def test_an_outage_pauses_and_rejects_nothing(registry, status):
    reader, records = reader_of(registry), list(registry.records("avro", "events", EVENTS))
    registry.failure = status
    with pytest.raises(UnavailableError, match=str(status)):
        frame(reader, records)
    registry.failure = None
    assert frame(reader, records)["score_a"].to_list() == [0.25, 0.0]


def test_a_stopped_registry_is_unavailable():
    with Registry() as registry:
        records = list(registry.records("avro", "events", EVENTS))
    with pytest.raises(UnavailableError, match="cannot reach"):
        frame(reader_of(registry), records)


def test_wrong_credentials_are_named_and_not_shown():
    with Registry("reader:right") as registry:
        records = list(registry.records("avro", "events", EVENTS))
        assert set(frame(reader_of(registry, username="reader", password="right"), records)[ERROR]) == {None}
        with pytest.raises(InputError, match="refused the credentials") as refusal:
            frame(reader_of(registry, url=registry.url.replace("//", "//reader:hunter2@")), records)
    assert "hunter2" not in str(refusal.value)


def test_the_missing_extra_is_named(registry, monkeypatch):
    monkeypatch.delattr(streamwatch.sources.registry, "avro", raising=False)
    monkeypatch.setitem(sys.modules, "streamwatch.sources.registry.avro", None)
    with pytest.raises(InputError, match="`registry` extra"):
        reader_of(registry)

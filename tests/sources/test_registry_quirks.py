"""Schemas and values that real registries and producers accept, and that a strict reader would not."""

import json
from io import BytesIO

import pytest
from fastavro import schemaless_writer

from services.registry import Registry, message_class
from streamwatch.settings.kafka import RegistrySettings
from streamwatch.sources.registry import RegistryRecords


@pytest.fixture
def registry():
    with Registry() as running:
        reader = RegistryRecords(RegistrySettings(url=running.url), 10_000)
        running.read = lambda value, topic="events": reader.decode(topic, [value], [None])[0]
        yield running


def record(*fields, name="Event"):
    return {"type": "record", "name": name, "fields": list(fields)}


def avro(kind, value):
    schemaless_writer(stream := BytesIO(), kind, value)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("kind", "default", "value"),
    [
        ("double", "none", 0.5),
        ("string", None, "x"),
        (["null", "long"], "", 7),
        ({"type": "array", "items": "int"}, {}, [1]),
    ],
)
def test_a_default_that_does_not_fit_its_type(registry, kind, default, value):
    field = {"name": "default", "type": kind, "default": default}
    registry.add("inner", json.dumps(record(field, name="Inner")))
    prefix = registry.add(
        "events-value", json.dumps(record(field, {"name": "in", "type": "Inner"})), Inner="inner"
    )
    assert registry.read(prefix + 2 * avro(kind, value)) == {"default": value, "in": {"default": value}}


@pytest.mark.parametrize(
    ("kind", "logical", "value", "read"),
    [
        ("long", "timestamp-millis", 2**63 - 1, f"out of range: {2**63 - 1}"),
        ("long", "local-timestamp-micros", -(2**63), f"out of range: {-(2**63)}"),
        ("long", "timestamp-millis", 1000, "1970-01-01T00:00:01+00:00"),
        ("int", "date", 2**31 - 1, f"out of range: {2**31 - 1}"),
        ("int", "time-millis", 86_400_000, "out of range: 86400000"),
        ("string", "uuid", "", ""),
        ("string", "uuid", "order-7", "order-7"),
        ("bytes", "decimal", b"1", "out of range: b'1'"),  # It has no precision.
    ],
)
def test_a_value_that_does_not_fit_its_logical_type_costs_only_its_field(
    registry, kind, logical, value, read
):
    odd = {"name": "odd", "type": ["null", {"type": kind, "logicalType": logical}]}
    prefix = registry.add("events-value", json.dumps(record(odd, {"name": "score", "type": "double"})))
    assert registry.read(prefix + avro(["null", kind], value) + avro("double", 0.5)) == {
        "odd": read,
        "score": 0.5,
    }


def test_one_id_in_two_contexts_is_two_schemas_with_their_own_references(registry):
    prefixes = set()
    for context, topic in ("", "plain"), (":.staging:", "staged"):
        registry.add(f"{context}inner", json.dumps(record({"name": topic, "type": "int"}, name="Inner")))
        outer = json.dumps(record({"name": "in", "type": "Inner"}))
        prefixes.add(registry.add(f"{context}{topic}-value", outer, Inner="inner"))
    [prefix] = prefixes
    for topic in "plain", "staged", "plain":
        assert registry.read(prefix + avro("int", 1), topic) == {"in": {topic: 1}}


def test_a_subject_that_is_not_named_after_its_topic(registry):
    prefix = registry.add("shop.Event", json.dumps(record({"name": "n", "type": "int"})))
    assert registry.read(prefix + avro("int", 1)) == {"n": 1}


def test_protobuf_from_a_registry_that_gives_only_source_text(registry):
    registry.add(
        "model", 'syntax = "proto3"; package shop; message Model { string version = 1; }', "PROTOBUF"
    )
    source = """syntax = "proto3"; package shop;  // import "nothing.proto"
        import "shop/model.proto"; import "google/protobuf/timestamp.proto"; import "confluent/meta.proto";
        message Event { Model model = 1; google.protobuf.Timestamp at = 2; google.protobuf.Timestamp until = 3;
                        double score = 4 [(confluent.field_meta) = {doc: "größer"}]; }"""
    prefix = registry.add("events-value", source, "PROTOBUF", **{"shop/model.proto": "model"})
    model, at, until = (
        message_class({"only": type(value)})(only=value).SerializeToString() for value in ("v7", 1, 2**63 - 1)
    )
    payload = message_class(dict.fromkeys("abc", bytes))(a=model, b=at, c=until).SerializeToString()
    assert registry.read(prefix + b"\0" + payload) == {
        "model": {"version": "v7"},
        "at": "1970-01-01T00:00:01Z",
        "until": f"out of range: {2**63 - 1}",
        "score": 0,
    }


def test_source_text_that_does_not_compile_is_explained(registry, caplog):
    prefix = registry.add("events-value", 'syntax = "proto3"; import "gone.proto";', "PROTOBUF")
    assert registry.read(prefix + b"\0") == "undecodable"
    assert "gone.proto" in caplog.text

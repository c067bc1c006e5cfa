"""Decodes Protobuf payloads into the values that JSON would give, from the registry's descriptors alone."""

from base64 import b64decode
from collections.abc import Callable
from io import BytesIO
from operator import attrgetter, methodcaller
from typing import Any

# Importing this also puts Google's and Confluent's common types, which a registry leaves out of a schema's
# references, into the default pool.
from confluent_kafka.schema_registry.protobuf import protobuf_to_decimal
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from streamwatch.sources.registry.client import Schema

Convert = Callable[[Any], Any]

_SPECIAL: dict[str, Convert] = {
    "google.protobuf.Timestamp": methodcaller("ToJsonString"),
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "google.protobuf.Struct": json_format.MessageToDict,
    "google.protobuf.Value": json_format.MessageToDict,
    "google.protobuf.ListValue": json_format.MessageToDict,
    "google.type.Date": lambda day: f"{day.year:04}-{day.month:02}-{day.day:02}",
    "google.type.Decimal": attrgetter("value"),
    "confluent.type.Decimal": lambda number: str(protobuf_to_decimal(number)),
}


class Messages:
    """These are the message types of one schema. Indexes after the schema's id say which of them a record is."""

    def __init__(self, schema: Schema) -> None:
        self._pool = descriptor_pool.DescriptorPool()
        self._added: set[str] = set()
        self._converters: dict[str, Convert] = {}
        self._readers: dict[tuple[int, ...], Callable[[bytes], Any]] = {}
        for name, text in schema.references.items():
            self._add(name, b64decode(text))
        self._file = self._add("$root", b64decode(schema.text))

    def read(self, data: bytes) -> Any:
        """Decode a record from `data`, which is the message indexes and then the payload."""
        if data[0] == 0:  # Short for the first message
            indexes, start = (0,), 1
        else:
            stream = BytesIO(b"\0\0\0\0\0" + data)
            frame = SchemaId("PROTOBUF")
            frame.from_bytes(stream)
            indexes, start = tuple(frame.message_indexes or ()), stream.tell() - 5  # type: ignore[assignment]
        return (self._readers.get(indexes) or self._reader(indexes))(data[start:])

    def _add(self, name: str, compiled: bytes) -> Any:
        file = FileDescriptorProto.FromString(compiled)
        file.name = name
        for missing in file.dependency:
            if missing not in self._added:
                self._add(missing, descriptor_pool.Default().FindFileByName(missing).serialized_pb)
        if name not in self._added:
            self._added.add(name)
            self._pool.Add(file)
        return file

    def _reader(self, indexes: tuple[int, ...]) -> Callable[[bytes], Any]:
        names, choices = [self._file.package], self._file.message_type
        for index in indexes:
            if index < 0:
                raise IndexError(index)
            names.append(choices[index].name)
            choices = choices[index].nested_type
        descriptor = self._pool.FindMessageTypeByName(".".join(filter(None, names)))
        parse, convert = message_factory.GetMessageClass(descriptor).FromString, self._message(descriptor)
        self._readers[indexes] = lambda payload: convert(parse(payload))
        return self._readers[indexes]

    def _message(self, descriptor: Any) -> Convert:
        if known := _SPECIAL.get(descriptor.full_name) or self._converters.get(descriptor.full_name):
            return known
        if descriptor.file.name == "google/protobuf/wrappers.proto":
            return attrgetter("value")
        fields: list[tuple[str, bool, Convert | None]] = []

        def convert(message: Any) -> dict[str, Any]:
            # A field without presence is not written when it is 0 or false, and is a value all the same.
            return {
                name: refine(getattr(message, name)) if refine else getattr(message, name)
                for name, has_presence, refine in fields
                if not has_presence or message.HasField(name)
            }

        self._converters[descriptor.full_name] = convert  # Before the fields, which may lead back here.
        fields += ((field.name, field.has_presence, self._field(field)) for field in descriptor.fields)
        return convert

    def _field(self, field: Any) -> Convert | None:
        if field.message_type and field.message_type.GetOptions().map_entry:
            refine = self._field(field.message_type.fields_by_name["value"]) or (lambda value: value)
            return lambda entries: {str(key): refine(entries[key]) for key in entries}
        single = self._single(field)
        if field.is_repeated:
            return lambda items: list(map(single, items) if single else items) or None
        return single

    def _single(self, field: Any) -> Convert | None:
        if field.message_type:
            return self._message(field.message_type)
        if field.enum_type:
            names = {value.number: value.name for value in reversed(field.enum_type.values)}
            return lambda number: names.get(number) or str(number)
        return methodcaller("decode", errors="backslashreplace") if field.type == field.TYPE_BYTES else None

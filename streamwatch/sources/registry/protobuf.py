"""Decodes Protobuf payloads into the values that JSON would give, from the registry's schemas alone."""

import re
import subprocess
import sys
import tempfile
from base64 import b64decode
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from io import BytesIO
from operator import attrgetter, methodcaller
from pathlib import Path
from typing import Any

import grpc_tools

# Importing this also puts Google's and Confluent's common types, which a registry leaves out of a schema's
# references, into the default pool.
from confluent_kafka.schema_registry.protobuf import protobuf_to_decimal
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from streamwatch.errors import UnavailableError
from streamwatch.sources.registry.client import Schema

Convert = Callable[[Any], Any]
_Reader = tuple[Callable[[bytes], Any], Convert]  # Parses a message, and converts that

_BASE64 = re.compile(r"[A-Za-z0-9+/=\r\n]*")
_IMPORT = re.compile(r"""\bimport\s*(?:public|weak)?\s*["']([^"']+)""")


def _timestamp(moment: Any) -> Any:
    try:
        return moment.ToJsonString()
    except ValueError:
        return f"out of range: {moment.seconds}"


_SPECIAL: dict[str, Convert] = {
    "google.protobuf.Timestamp": _timestamp,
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
        self._files: dict[str, FileDescriptorProto] = {}
        self._converters: dict[str, Convert] = {}
        self._readers: dict[tuple[int, ...], _Reader] = {}
        for name, text in schema.references.items():
            self._load(name, text)
        self._file = self._load("$root", schema.text)

    def read(self, data: bytes) -> Any:
        """Decode a record from `data`, which is the message indexes and then the payload."""
        if data[0] == 0:  # Short for the first message
            parse, convert = self._first
            return convert(parse(data[1:]))
        stream, frame = BytesIO(b"\0\0\0\0\0" + data), SchemaId("PROTOBUF")
        frame.from_bytes(stream)
        parse, convert = self._reader(tuple(frame.message_indexes or ()))
        return convert(parse(stream.read()))

    @cached_property
    def _first(self) -> _Reader:
        return self._reader((0,))

    def _load(self, name: str, text: str) -> FileDescriptorProto:
        """Add a file that is either a descriptor in base64 or, as from Redpanda before 25.2, source text."""
        if _BASE64.fullmatch(text):
            return self._add(name, b64decode(text))
        for imported in _IMPORT.findall(text):
            with suppress(KeyError):  # It may stand in a comment; if not, protoc names it.
                self._require(imported)
        return self._add(name, _compiled(text, self._files.values()))

    def _add(self, name: str, compiled: bytes) -> FileDescriptorProto:
        file = FileDescriptorProto.FromString(compiled)
        file.name = name
        for imported in file.dependency:
            self._require(imported)
        if name not in self._files:
            self._files[name] = file
            self._pool.Add(file)
        return file

    def _require(self, name: str) -> None:
        if name not in self._files:
            self._add(name, descriptor_pool.Default().FindFileByName(name).serialized_pb)

    def _reader(self, indexes: tuple[int, ...]) -> _Reader:
        if known := self._readers.get(indexes):
            return known
        names, choices = [self._file.package], self._file.message_type
        for index in indexes:
            if index < 0:
                raise IndexError(index)
            names.append(choices[index].name)
            choices = choices[index].nested_type
        descriptor = self._pool.FindMessageTypeByName(".".join(filter(None, names)))
        self._readers[indexes] = (
            message_factory.GetMessageClass(descriptor).FromString,
            self._message(descriptor),
        )
        return self._readers[indexes]

    def _message(self, descriptor: Any) -> Convert:
        if known := _SPECIAL.get(descriptor.full_name) or self._converters.get(descriptor.full_name):
            return known
        if descriptor.file.name == "google/protobuf/wrappers.proto":
            return attrgetter("value")
        plain: list[str] = []
        others: list[tuple[str, bool, Convert | None]] = []

        def convert(message: Any) -> dict[str, Any]:
            # A field without presence is not written when it is 0 or false, and is a value all the same.
            record = {}
            for name in plain:
                record[name] = getattr(message, name)
            for name, has_presence, refine in others:
                if not has_presence or message.HasField(name):
                    record[name] = refine(getattr(message, name)) if refine else getattr(message, name)
            return record

        self._converters[descriptor.full_name] = convert  # Before the fields, which may lead back here.
        for field in descriptor.fields:
            if (refine := self._field(field)) or field.has_presence:
                others.append((field.name, field.has_presence, refine))
            else:
                plain.append(field.name)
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


def _compiled(source: str, imports: Iterable[FileDescriptorProto]) -> bytes:
    """Compile source text with protoc. No name from the registry becomes a path."""
    protoc = [sys.executable, "-m", f"{grpc_tools.__name__}.protoc", "--proto_path=."]
    try:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "$source").write_text(source, "utf-8")
            Path(folder, "$in").write_bytes(FileDescriptorSet(file=imports).SerializeToString())
            options = ["--descriptor_set_in=$in", "--descriptor_set_out=$out", "$source"]
            done = subprocess.run([*protoc, *options], cwd=folder, capture_output=True, text=True)
            if done.returncode:
                raise ValueError(done.stderr.strip())
            return FileDescriptorSet.FromString(Path(folder, "$out").read_bytes()).file[0].SerializeToString()
    except OSError as error:
        raise UnavailableError(
            f"a Protobuf schema cannot be compiled in the temporary folder: {error}"
        ) from None

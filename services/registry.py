"""A stand-in for a schema registry, and records written by confluent-kafka's own serializers.

with Registry() as registry:
    for value, headers in registry.records("protobuf", "events", [{"experiment": "ranker", ...}]):
        producer.produce("events", value, headers=headers)
"""

import base64
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

FORMATS = ("avro", "protobuf", "json")
FRAMINGS = ("id", "guid", "header")
_AVRO_TYPES = {str: "string", float: "double", int: "long", bool: "boolean"}
_PROTOBUF_TYPES = {
    str: "TYPE_STRING",
    float: "TYPE_DOUBLE",
    int: "TYPE_INT64",
    bool: "TYPE_BOOL",
    bytes: "TYPE_BYTES",
}


def _guid_prefix(payload, context, schema_id):
    return schema_id.guid_to_bytes() + payload


_FRAMERS = {"guid": _guid_prefix, "header": header_schema_id_serializer}


class Registry:
    """Set `failure` to a status to answer with it. `requests` lists the paths that were read."""

    def __init__(self, credentials=None):
        self.credentials = credentials  # "user:password"
        self.failure = None
        self.requests = []
        self._schemas = []
        self._subjects = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def client(self):
        login = {"basic.auth.user.info": self.credentials} if self.credentials else {}
        return SchemaRegistryClient({"url": self.url, **login})

    def records(self, kind, topic, events, framing="id", schema=None):
        """Yield (value, headers). Without a `schema` (or message class), events are flat and all alike."""
        events = list(events)
        types = {} if schema else {name: type(value) for name, value in events[0].items()}
        options = {"schema.id.serializer": _FRAMERS[framing]} if framing in _FRAMERS else {}
        if kind == "avro":
            fields = [{"name": name, "type": _AVRO_TYPES[of]} for name, of in types.items()]
            schema = schema or json.dumps({"type": "record", "name": "Event", "fields": fields})
            serialize = AvroSerializer(self.client(), schema, conf=options)
        elif kind == "json":
            schema = schema or json.dumps({"title": "Event", "type": "object"})
            serialize = JSONSerializer(schema, self.client(), conf=options)
        else:
            schema = schema or message_class(types)
            serialize = ProtobufSerializer(schema, self.client(), options)
            events = (schema(**event) for event in events)
        for event in events:
            context = SerializationContext(topic, MessageField.VALUE, [])
            yield serialize(event, context), context.headers

    def add(self, subject, text, kind="AVRO", **references):
        """Register a schema as it is, with references to first versions. Return the prefix of its records."""
        listed = [{"name": name, "subject": of, "version": 1} for name, of in references.items()]
        schema = self._register(subject, {"schema": text, "schemaType": kind, "references": listed})
        return b"\0" + schema["id"].to_bytes(4)

    def answer(self, method, path, query, body):
        match method, path:
            case "GET", ["schemas", "types"]:
                return 200, ["JSON", "PROTOBUF", "AVRO"]
            case "GET", ["schemas", "guids", guid]:
                found = [schema for schema in self._schemas if schema["guid"] == guid]
                return self._shown(found[0], query) if found else _missing(40403)
            case "GET", ["schemas", "ids", number, *versions]:
                if not (found := self._by_id(number, query.get("subject", [None])[0])):
                    return _missing(40403)
                if versions:
                    return 200, [{name: found[name] for name in ("subject", "version")}]
                return self._shown(
                    {name: found[name] for name in found.keys() - {"subject", "version"}}, query
                )
            case "GET", ["subjects", subject, "versions", version]:
                versions = self._subjects.get(subject, [])
                found = [schema for schema in versions if str(schema["version"]) == version]
                return self._shown(found[0], query) if found else _missing(40402 if versions else 40401)
            case "POST", ["subjects", subject, "versions"]:
                return 200, self._find(subject, body) or self._register(subject, body)
            case "POST", ["subjects", subject]:
                return (200, found) if (found := self._find(subject, body)) else _missing(40403)
        return _missing(404)

    def _by_id(self, number, subject):
        """Look under the subject in any context, or without one in the default context."""
        for schema in self._schemas:
            context, _, name = schema["subject"].rpartition(":")
            if str(schema["id"]) == number and (name == subject if subject else not context):
                return schema
        return None

    def _shown(self, schema, query):
        is_compiled = schema.get("schemaType") == "PROTOBUF" and ";" not in schema["schema"]
        if is_compiled and query.get("format") != ["serialized"]:
            return 200, schema | {"schema": 'syntax = "proto3"; // A registry gives the source text here.'}
        return 200, schema

    def _find(self, subject, body):
        return next(
            (known for known in self._subjects.get(subject, []) if known["schema"] == body["schema"]), None
        )

    def _register(self, subject, body):
        """Each context numbers its own schemas."""
        versions, context = self._subjects.setdefault(subject, []), subject.rpartition(":")[0]
        number = 1 + sum(one["subject"].rpartition(":")[0] == context for one in self._schemas)
        guid = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{context}{number}"))
        schema = body | {"id": number, "guid": guid, "subject": subject, "version": len(versions) + 1}
        if schema.get("schemaType") == "AVRO":
            del schema["schemaType"]  # The default, which a registry need not state.
        self._schemas.append(schema)
        versions.append(schema)
        return schema


def message_class(types):
    """A proto3 message with these fields, none of which has presence."""
    file = descriptor_pb2.FileDescriptorProto(name="event.proto", package="events", syntax="proto3")
    message = file.message_type.add(name="Event")
    for number, (name, of) in enumerate(types.items(), 1):
        message.field.add(name=name, number=number, type=_PROTOBUF_TYPES[of], label="LABEL_OPTIONAL")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("events.Event"))


def _missing(code):
    return 404, {"error_code": code, "message": "Not found"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.registry.requests.append(self.path)
        self._respond(None)

    def do_POST(self):
        self._respond(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def _respond(self, body):
        registry, url = self.server.registry, urlsplit(self.path)
        login = registry.credentials and f"Basic {base64.b64encode(registry.credentials.encode()).decode()}"
        if refusal := 401 if login and self.headers["Authorization"] != login else registry.failure:
            status, answer = refusal, {"error_code": refusal, "message": "Refused"}
        else:
            path = [unquote(step) for step in url.path.strip("/").split("/")]
            status, answer = registry.answer(self.command, path, parse_qs(url.query), body)
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass

"""Consumes and deserializes with confluent-kafka, and drops the result."""

import sys

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext
from reading import timed_loop

from services.registry import message_class

address, topic, count, kind, url = sys.argv[1:]
client, context = SchemaRegistryClient({"url": url}), SerializationContext(topic, MessageField.VALUE)
if kind == "avro":
    deserialize = AvroDeserializer(client)
else:
    fields = {"experiment": str, "id": str, "timestamp": int, "score_a": float, "score_b": float}
    deserialize = ProtobufDeserializer(message_class(fields), {}, client)
timed_loop(address, topic, count, lambda values: [deserialize(value, context) for value in values])

"""Records per CPU second from framed bytes to columns, beside confluent-kafka's deserializers alone.

python -m benchmarks.registry
"""

import time

from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from services.registry import Registry, message_class
from streamwatch.events.mapping import wanted
from streamwatch.settings.kafka import RegistrySettings
from streamwatch.settings.root import Settings
from streamwatch.sources.json_records import JsonRecords
from streamwatch.sources.registry import RegistryRecords
from streamwatch.sources.table import ERROR

EVENTS = [
    {"experiment": f"e{n % 50}", "id": str(n), "timestamp": 10**12 + n, "score_a": n / 7, "score_b": n / 9}
    for n in range(1000)
]


def rate(work, values):
    work(values[:10])  # Fetches the schema
    start = time.process_time()
    work(values)
    return round(len(values) / (time.process_time() - start))


def compare(registry, kind, deserialize):
    values = [value for value, _ in registry.records(kind, kind, EVENTS)] * 50
    context = SerializationContext(kind, MessageField.VALUE)
    reader = RegistryRecords(RegistrySettings(url=registry.url), 1 << 20)
    columns = JsonRecords(wanted(Settings(), kind), 1 << 20)

    def ours(some):
        assert reader.frame(columns, kind, some, lambda: [None] * len(some))[ERROR].is_null().all()

    bare = rate(lambda some: [deserialize(value, context) for value in some], values)
    print(f"{kind}: streamwatch {rate(ours, values):,}; deserializer alone {bare:,}")


if __name__ == "__main__":
    with Registry() as registry:
        compare(registry, "avro", AvroDeserializer(registry.client()))
        message = message_class({name: type(value) for name, value in EVENTS[0].items()})
        compare(registry, "protobuf", ProtobufDeserializer(message, {}, registry.client()))

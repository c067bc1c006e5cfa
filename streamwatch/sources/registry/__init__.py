"""Decodes Avro, Protobuf and JSON Schema records, by way of a Confluent-compatible schema registry."""

from streamwatch.sources.registry.records import ID_HEADER, RegistryRecords

__all__ = ["ID_HEADER", "RegistryRecords"]

"""Decodes Avro, Protobuf and JSON Schema records, by way of a Confluent-compatible schema registry."""

from streamwatch.sources.registry.records import RegistryRecords

__all__ = ["RegistryRecords"]

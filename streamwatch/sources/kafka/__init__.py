"""Reads Kafka as a stream."""

"""Reads Kafka as a stream, on either of two clients."""

"""The Prometheus exposition of a snapshot."""

from streamwatch.metrics.exporter import CONTENT_TYPE, Exporter

__all__ = ["CONTENT_TYPE", "Exporter"]

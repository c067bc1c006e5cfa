"""Reads CSV, JSON Lines and Parquet files as tables."""

from streamwatch.sources.files.reader import Files

__all__ = ["Files"]

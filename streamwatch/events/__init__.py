"""Turns raw tables into valid, de-duplicated and joined events."""

from streamwatch.events.mapping import wanted

__all__ = ["wanted"]

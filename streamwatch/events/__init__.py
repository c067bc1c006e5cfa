"""Turns raw tables into valid, de-duplicated and joined events."""

from streamwatch.events.collect import Collected, collect
from streamwatch.events.mapping import wanted

__all__ = ["Collected", "collect", "wanted"]

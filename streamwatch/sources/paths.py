"""Follows a path such as `scores.0` through objects, lists and JSON that is held as text."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

Path = tuple[str, ...]


def at(value: Any, path: Sequence[str]) -> Any:
    """Return the value at the end of the path, or None if the path leads nowhere."""
    for step in path:
        if isinstance(value, str | bytes):
            value = opened(value)
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list | tuple | np.ndarray) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value


def opened(value: Any) -> Any:
    """Decode JSON that is held as text. Other text gives None, and any other value itself."""
    if not isinstance(value, str | bytes):
        return value
    for decode in (msgspec.json.decode, json.loads):  # The second also takes the NaN that Python writes.
        try:
            return decode(value)
        except (ValueError, RecursionError):
            continue
    return None

"""Memory that a child process fills and its parent reads in place, which saves copying every record twice."""

import mmap
import os
import tempfile
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np

from streamwatch.sources.spans import Integers

# A slot holds a whole fetch from Kafka, or its columns.
_SMALLEST, _SLOT_BYTES, _SLOTS = 1 << 20, 56 << 20, 24
_IDLE_SECONDS = 10  # After which the memory of a free slot goes back to the system
_GIVE_BACK = getattr(mmap, "MADV_REMOVE", mmap.MADV_DONTNEED)  # Only Linux has the first.


class Place(NamedTuple):
    start: int
    size: int


def new_file() -> BinaryIO:
    """Return a file without a name for a `SharedMemory`. It takes up room only where it is written."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("streamwatch"), "r+b")
    return tempfile.TemporaryFile()


class SharedMemory:
    """Both processes map the same file. A block is used again only when neither has a view of it left."""

    def __init__(self, descriptor: int) -> None:
        os.ftruncate(descriptor, _SLOTS * _SLOT_BYTES)
        self._memory = mmap.mmap(descriptor, 0)
        self._address = _address(memoryview(self._memory))
        self._untouched = deque(range(0, len(self._memory), _SLOT_BYTES))
        self._freed: deque[tuple[int, float]] = deque()  # The start of each slot, and when it was freed
        self._allocating = threading.Lock()

    def allocate(self, size: int) -> memoryview:
        """Return a block for the child to fill. It is private memory unless it suits a slot and one is free."""
        with self._allocating:
            while self._freed and self._freed[0][1] < time.monotonic() - _IDLE_SECONDS:
                self._untouched.append(start := self._freed.popleft()[0])
                self._memory.madvise(_GIVE_BACK, start, _SLOT_BYTES)
            if not (_SMALLEST <= size <= _SLOT_BYTES and (self._freed or self._untouched)):
                return private_memory(size)
            start = self._freed.pop()[0] if self._freed else self._untouched.pop()
        return self.view(Place(start, size), lambda: self._freed.append((start, time.monotonic())))

    def place_of(self, view: memoryview) -> Place | None:
        start = _address(view) - self._address
        return Place(start, len(view)) if 0 <= start < len(self._memory) else None

    def view(self, place: Place, on_release: Callable[[], None]) -> memoryview:
        """Return a view of a place, and call back once it and all slices of it are gone."""
        block = np.frombuffer(self._memory, np.uint8, place.size, place.start)
        weakref.finalize(block, on_release)
        return block.data


def private_memory(size: int) -> memoryview:
    return np.empty(size, np.uint8).data


# A child process replaces this by the `allocate` of the memory that it shares with its parent.
allocate: Callable[[int], memoryview] = private_memory


def packed(parts: Sequence[memoryview]) -> memoryview:
    """Copy the parts into one new buffer."""
    whole, start = allocate(sum(map(len, parts))), 0
    for part in parts:
        whole[start : start + len(part)] = part
        start += len(part)
    return whole


def joined(parts: Sequence[memoryview]) -> tuple[memoryview, Integers]:
    """Return a buffer with all these parts, and where each starts in it. Parts of one buffer are not copied."""
    sizes = np.fromiter(map(len, parts), np.int64, len(parts))
    if len({id(part.obj) for part in parts}) != 1 or not sizes.all():
        return packed(parts), sizes.cumsum() - sizes
    whole = memoryview(parts[0].obj)
    starts = np.array([_address(part) for part in parts]) - _address(whole)
    return whole[starts.min() : (starts + sizes).max()], starts - starts.min()


def _address(view: memoryview) -> int:
    return np.frombuffer(view, np.uint8).ctypes.data

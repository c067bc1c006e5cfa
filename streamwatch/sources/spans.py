"""Holds many byte strings as places in one buffer, so that no Python object is made for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from pickle import PickleBuffer
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Data: TypeAlias = bytes | memoryview
Integers: TypeAlias = npt.NDArray[np.int64]


@dataclass(frozen=True)
class Spans(Sequence[bytes | None]):
    """These are spans of `data`. A negative size stands for null."""

    data: Data
    starts: Integers
    sizes: Integers

    def __reduce__(self) -> tuple[Any, ...]:
        # A `PickleBuffer` goes to another process without being copied into the pickle.
        return Spans, (PickleBuffer(self.data), self.starts, self.sizes)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: int | slice | npt.NDArray[Any]) -> Any:
        if isinstance(rows, slice | np.ndarray):
            return Spans(self.data, self.starts[rows], self.sizes[rows])
        start, size = self.starts[rows], self.sizes[rows]
        return bytes(self.data[start : start + size]) if size >= 0 else None

    def __iter__(self) -> Iterator[bytes | None]:
        if (self.sizes < 0).all():  # As a header is that no record has
            return repeat(None, len(self))
        first, ends = self.starts.min(), self.starts + self.sizes
        data = bytes(self.data[first : ends.max()])  # Bytes are far quicker to slice than a view.
        places = zip((self.starts - first).tolist(), (ends - first).tolist(), strict=True)
        return iter([data[start:end] if end >= start else None for start, end in places])

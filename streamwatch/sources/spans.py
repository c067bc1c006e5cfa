"""Holds many byte strings as places in one buffer, so that no Python object is made for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pickle import PickleBuffer
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Integers: TypeAlias = npt.NDArray[np.int64]


@dataclass(frozen=True)
class Spans(Sequence[bytes | None]):
    """These are spans of `data`. A negative size stands for null."""

    data: bytes
    starts: Integers
    sizes: Integers

    def __reduce__(self) -> tuple[Any, ...]:
        return Spans, (
            PickleBuffer(self.data),
            self.starts,
            self.sizes,
        )  # Between processes, this saves two copies.

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: int | slice | npt.NDArray[Any]) -> Any:
        if isinstance(rows, slice | np.ndarray):
            return Spans(self.data, self.starts[rows], self.sizes[rows])
        start, size = self.starts[rows], self.sizes[rows]
        return self.data[start : start + size] if size >= 0 else None

    def __iter__(self) -> Iterator[bytes | None]:
        data, places = self.data, zip(self.starts.tolist(), (self.starts + self.sizes).tolist(), strict=True)
        return iter([data[start:end] if end >= start else None for start, end in places])

"""The declaration of a metric: its name, its meaning and how to read its samples off a source."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

_Source = TypeVar("_Source")

# A value, or values by label value (a tuple of them for several labels). None is unknown, and is left out.
Reading: TypeAlias = float | Mapping[str, float | None] | Mapping[tuple[str, ...], float] | None


@dataclass(frozen=True)
class Family(Generic[_Source]):
    name: str
    help: str
    read: Callable[[_Source], Reading]
    labels: tuple[str, ...] = ()

    @property
    def type(self) -> str:
        return "counter" if self.name.endswith("_total") else "gauge"

    def samples(self, source: _Source) -> list[tuple[tuple[str, ...], float]]:
        reading = self.read(source)
        if reading is None:
            return []
        if isinstance(reading, float | int):
            return [((), reading)]
        return [
            ((key,) if isinstance(key, str) else key, value)
            for key, value in reading.items()
            if value is not None
        ]

"""The declaration of a metric: its name, its meaning and how to read its samples off a source."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

_Source = TypeVar("_Source")

# A value, or values by label value; None is unknown, and is left out. A family with several labels of its own has a
# tuple for each key.
Samples: TypeAlias = float | Mapping[str, float | None] | Mapping[tuple[str, ...], float] | None


@dataclass(frozen=True)
class Family(Generic[_Source]):
    name: str
    help: str
    read: Callable[[_Source], Samples]
    labels: tuple[str, ...] = ()

    @property
    def type(self) -> str:
        return "counter" if self.name.endswith("_total") else "gauge"

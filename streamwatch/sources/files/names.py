"""Matches wanted paths to the names that a file has."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any
from unicodedata import normalize

from streamwatch.errors import InputError
from streamwatch.sources.table import Wanted

Steps = tuple[str, ...]

_MAX_LISTED = 40


def canonical(name: str) -> str:
    """Normalise a name, so that `Score A`, ` score-a` and `score_a` are one."""
    return re.sub(r"[\s_-]+", "_", normalize("NFKC", name).replace("\ufeff", "").strip().casefold())


def path_key(steps: Steps) -> str:
    return ".".join(map(canonical, steps))


def leaves(record: Mapping[str, Any], depth: int, prefix: Steps = ()) -> Iterator[Steps]:
    for name, value in record.items():
        if isinstance(value, dict) and value and depth > 1:
            yield from leaves(value, depth - 1, (*prefix, name))
        else:
            yield (*prefix, name)


def match(origin: str, wanted: Wanted, present: Iterable[Steps]) -> dict[str, Steps]:
    """Map each wanted path that is present to its spelling in the file."""
    spellings: dict[str, list[Steps]] = {}
    for steps in present:
        spellings.setdefault(path_key(steps), []).append(steps)
    matches = {}
    for path in wanted:
        found = spellings.get(canonical(path), [])
        if len(found) > 1:
            first, second = (".".join(steps) for steps in found[:2])
            raise InputError(f"{origin}: both {first!r} and {second!r} stand for {path}; rename one of them")
        if found:
            matches[path] = found[0]
    return matches


def none_wanted(origin: str, present: Collection[str]) -> InputError:
    listed = ", ".join(repr(name[:60]) for name in list(present)[:_MAX_LISTED])
    more = f" and {len(present) - _MAX_LISTED} more" if len(present) > _MAX_LISTED else ""
    return InputError(
        f"{origin} has none of the event fields, such as score_a and score_b. It has {listed or 'no fields'}"
        f"{more}. Rename them, or map them with --field score_a=COLUMN or with `fields` under `mappings`. "
        "Predictions and labels need --loss"
    )

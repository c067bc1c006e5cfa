"""Flags and keywords, laid over a configuration so that nothing in it outranks them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from streamwatch.settings.mapping import Mapping
from streamwatch.settings.root import CONNECTIONS, Settings, overlay


def overridden(
    settings: Settings, rules: dict[str, Any], mapping: dict[str, Any], segments: Sequence[str] = ()
) -> dict[str, Any]:
    """The values of new settings, for the caller to validate.

    `rules` hold for every experiment and metric, and `mapping` for every input. `segments` are added.
    """
    values = settings.model_dump(exclude_unset=True, exclude=CONNECTIONS)
    values |= {name: getattr(settings, name) for name in CONNECTIONS & settings.model_fields_set}
    if segments:
        values["segments"] = list(dict.fromkeys([*settings.segments, *segments]))
    if rules:
        experiments = {
            name: rules | {"metrics": dict.fromkeys(own.metrics, rules)}
            for name, own in settings.experiments.items()
        }
        values = overlay(values, {"defaults": rules, "experiments": experiments})
    if mapping:
        covers_all = any("*" in one.match for one in settings.mappings)
        mappings = settings.mappings if covers_all else [*settings.mappings, Mapping()]
        values["mappings"] = [
            _remapped(one.model_dump(exclude_unset=True), mapping | where)
            for one, where in _narrowed(mappings, mapping.get("where", {}))
        ]
    return values


def _narrowed(
    mappings: list[Mapping], where: dict[str, list[str]]
) -> Iterator[tuple[Mapping, dict[str, Any]]]:
    """Yield each mapping that still gets records, with the `where` to lay over it.

    Mappings that share an input keep their own share of it, or the first would read the others' records.
    """
    kept: list[Mapping] = []
    for one in mappings:
        shares_input = sum(bool({*one.match} & {*other.match}) for other in mappings) > 1
        own = one.where if shares_input else {}
        left = {
            path: [word for word in words if word in own.get(path, words)] for path, words in where.items()
        }
        narrow = one.model_copy(update={"where": one.where | left})
        is_taken = any({*one.match} <= {*earlier.match} and earlier.covers(narrow) for earlier in kept)
        if all(left.values()) and not is_taken:
            kept.append(narrow)
            yield one, {"where": left} if left else {}


def _remapped(configured: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """A constant outranks a path, and an entry of `each` its mapping, so those have to make way."""
    placed = {*given.get("fields", ()), *given.get("constants", ())}
    _drop(configured, "constants", placed)
    for entry in configured.get("each", ()):
        _drop(entry, "fields", placed)
        _drop(entry, "constants", placed)
        _drop(entry, "scale", given.get("scale", ()))
    return overlay(configured, given)


def _drop(extraction: dict[str, Any], section: str, names: Iterable[str]) -> None:
    for name in names:
        extraction.get(section, {}).pop(name, None)

"""Settings from a YAML file and flags, with each mistake explained."""

import difflib
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from streamwatch.errors import InputError
from streamwatch.settings.document import Document, Key, dotted
from streamwatch.settings.root import Settings, overlay

MAX_MISTAKES_SHOWN = 10

_SECTION = "expected a section of `key: value` lines"
_EXPECTED = {
    "missing": "is required",
    "model_type": _SECTION,
    "model_attributes_type": _SECTION,
    "dict_type": _SECTION,
    "list_type": "expected a list, such as [a, b]",
    "tuple_type": "expected a list, such as [0, 1]",
    "string_type": "expected text",
    "bool_parsing": "expected true or false",
    "bool_type": "expected true or false",
    "float_parsing": "expected a number, such as 0.05 or 1e-3",
    "int_parsing": "expected a whole number, such as 5000",
    "path_not_file": "expected the path of a file that exists",
}


def _by_key(key: Key, problem: str) -> str:
    return ": ".join(filter(None, (dotted(key), problem)))


def load(
    path: Path | None, overrides: dict[str, Any] | None = None, word: Callable[[Key, str], str] = _by_key
) -> Settings:
    """Load the defaults, then the file, then `overrides`. `word` describes a mistake that is not in the file."""
    document = Document(path, _blank) if path else None
    overrides = overrides or {}
    values = overlay(document.values if document else {}, overrides)
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        details = error.errors(include_url=False, include_input=False)
    except OverflowError:  # pydantic passes this one on, without the key.
        raise InputError(f"{path or 'command line'}: a duration or number is too large") from None

    # A union reports once per alternative.
    mistakes: dict[Key, list[str]] = {}
    for detail in details[: 10 * MAX_MISTAKES_SHOWN]:
        key, problem = _explain(detail, values)
        mistakes.setdefault(key, []).append(problem)
    lines = []
    for key, problems in list(mistakes.items())[:MAX_MISTAKES_SHOWN]:
        from_flag = key and _within(overrides, key) == key
        problem = "; or ".join(dict.fromkeys(problems))
        lines.append(
            f"{document.place(key)}: {_by_key(key, problem)}"
            if document and not from_flag
            else word(key, problem)
        )
    if len(mistakes) > MAX_MISTAKES_SHOWN:
        lines.append("and more")
    raise InputError("\n".join(dict.fromkeys(lines)))  # A flag is laid over every experiment.


def _explain(detail: ErrorDetails, values: dict[str, Any]) -> tuple[Key, str]:
    kind, location, context = detail["type"], detail["loc"], detail.get("ctx", {})
    key = _within(values, location)
    if kind == "extra_forbidden":
        return key, _unknown(key, tags=set(location) - set(key))
    if kind.startswith("union_tag"):
        tags = context.get("expected_tags")
        return (
            *key,
            context["discriminator"].strip("'"),
        ), f"expected one of {tags}" if tags else "is required"
    if kind == "missing":
        key = (*_within(values, location[:-1]), location[-1])
    message = re.sub(r"^\w+ should (be|have)", "expected", detail["msg"].removeprefix("Value error, "))
    if named := re.fullmatch(r"([\w.]+): (.*)", message):  # A check of several keys names the one at fault.
        inner = (*key, *(int(step) if step.isdecimal() else step for step in named[1].split(".")))
        if not key or _within(values, inner) == inner:
            return inner, named[2]
    return key, _EXPECTED.get(kind, message)


def _within(values: Any, location: Key) -> Key:
    """The steps of a location that are in `values`; pydantic adds others for the alternatives of a union."""
    key = []
    for step in location:
        if step in (range(len(values)) if type(values) is list else values if type(values) is dict else ()):
            key.append(step)
            values = values[step]
    return tuple(key)


def _unknown(key: Key, tags: set[str | int]) -> str:
    sections = [kind for kind in _types_at(key[:-1]) if _is_section(kind)]
    tagged = [section for section in sections if tags & _tags(section)]
    known = list(dict.fromkeys(name for section in tagged or sections for name in section.model_fields))
    name = str(key[-1])
    if name not in known and (homes := list(_homes(Settings, name))):
        if name in homes:
            return "unknown key here; it belongs at the top level of the file, and holds for all experiments"
        return f"unknown key here; did you mean {min(homes, key=lambda home: home.count('.'))}?"
    if close := difflib.get_close_matches(name.lower()[:80], known, n=1):
        return f"unknown key; did you mean {close[0]}?"
    return f"unknown key; expected one of {', '.join(known)}"


def _homes(section: type[BaseModel], name: str) -> Iterator[str]:
    """The places where a key of this name belongs."""
    for field, info in section.model_fields.items():
        if field == name:
            yield field
        for kind in filter(_is_section, _alternatives(info.annotation)):
            yield from (f"{field}.{home}" for home in _homes(kind, name))


def _blank(key: Key) -> object:
    """A section or list whose entries are all commented out is empty. A bare `tls:` so turns TLS on."""
    kinds = _types_at(key)
    if any(get_origin(kind) is list for kind in kinds):
        return []
    if not kinds or any(_is_section(kind) or get_origin(kind) is dict for kind in kinds):
        return {}
    return None


def _types_at(key: Key) -> list[Any]:
    kinds: list[Any] = [Settings]
    for step in key:
        inner = []
        for kind in kinds:
            if _is_section(kind) and step in kind.model_fields:
                inner.append(kind.model_fields[step].annotation)
            elif get_origin(kind) in (list, dict, tuple):
                inner.append(get_args(kind)[-1])
        kinds = [kind for annotation in inner for kind in _alternatives(annotation)]
    return kinds


def _alternatives(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [kind for member in get_args(annotation) for kind in _alternatives(member)]
    return [annotation]


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def _tags(section: type[BaseModel]) -> set[str]:
    annotations = [field.annotation for field in section.model_fields.values()]
    return {tag for kind in annotations if get_origin(kind) is Literal for tag in get_args(kind)}

"""A YAML file as plain values, with the line of each and `${...}` filled in.

YAML 1.1 would turn `no` into false, `010` into 8 and `1.10` into 1.1. Here a scalar stays the text that was
written, and the setting that receives it decides what it means.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import yaml

from streamwatch.errors import InputError

Key: TypeAlias = tuple[str | int, ...]

MAX_BYTES = 4 << 20
MAX_DEPTH = 32
MAX_VALUES = 200_000

_REFERENCE = re.compile(r"\$\$\{|\$\{(?:file:(?P<file>[^{}]+)\}|(?P<variable>[A-Za-z_]\w*)\})?")
_NULL = ("~", "null", "Null", "NULL")
_TYPOGRAPHIC_QUOTES = re.compile("[\u2018\u201a\u201c\u201e].*[\u2018\u2019\u201c\u201d]")


def dotted(key: Key) -> str:
    # In `{password:secret}`, without the space, the secret is part of the key.
    return ".".join(re.sub(r"(?s)([:=]).+", r"\1...", str(step))[:80] for step in key)


class Document:
    """`blank(key)` gives the value of a key that has nothing after its colon, or None if it needs one."""

    def __init__(self, path: Path, blank: Callable[[Key], object]) -> None:
        self.path = path
        self.lines: dict[Key, int] = {}
        self._blank = blank
        self._values = self._characters = 0
        root = self._parse(_read(path))
        if root is not None and not isinstance(root, yaml.MappingNode):
            raise InputError(f"{path}: expected settings as `key: value` lines")
        self.values: dict[str, Any] = {} if root is None else self._value(root, (), 0)

    def place(self, key: Key) -> str:
        """The file, and the line of the key or else of the nearest section around it."""
        while key and key not in self.lines:
            key = key[:-1]
        return f"{self.path}, line {self.lines[key]}" if key else str(self.path)

    def _error(self, key: Key, problem: str) -> InputError:
        return InputError(f"{self.place(key)}: {dotted(key[:8])}: {problem}")

    def _parse(self, content: bytes) -> yaml.Node | None:
        try:
            # libyaml composes by recursion in C, so the depth has to be known first.
            depth = 0
            for count, event in enumerate(yaml.parse(content, yaml.CBaseLoader)):
                depth += isinstance(event, yaml.CollectionStartEvent)
                depth -= isinstance(event, yaml.CollectionEndEvent)
                if depth > MAX_DEPTH or count > 3 * MAX_VALUES:
                    raise InputError(f"{self.path}: over {MAX_DEPTH} levels deep or {MAX_VALUES:,} values")
            roots = [root for root in yaml.compose_all(content, yaml.CBaseLoader) if root.value != ""]
        except yaml.MarkedYAMLError as error:
            raise InputError(f"{self.path}, {_explain(error, content)}") from None
        except yaml.reader.ReaderError as error:
            line = content.count(b"\n", 0, error.position) + 1
            raise InputError(f"{self.path}, line {line}: {error.reason}; save it as UTF-8 text") from None
        if len(roots) > 1:
            line = roots[1].start_mark.line + 1
            raise InputError(f"{self.path}, line {line}: expected one document; remove the `---` above")
        return roots[0] if roots else None

    def _value(self, node: yaml.Node, key: Key, depth: int) -> Any:
        self._values += 1
        if depth > MAX_DEPTH or self._values > MAX_VALUES or self._characters > 4 * MAX_BYTES:
            raise self._error(key, "too large or too deep once aliases and references are filled in")
        if not node.tag.startswith("tag:yaml.org,2002:") or "python/" in node.tag:
            raise self._error(key, "tags are not read; put a value that starts with ! in quotes")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key, depth)
        if isinstance(node, yaml.SequenceNode):
            items = []
            for index, item in enumerate(node.value):
                self.lines[*key, index] = item.start_mark.line + 1
                items.append(self._value(item, (*key, index), depth + 1))
            return items
        assert isinstance(node, yaml.ScalarNode)
        return self._scalar(node, key)

    def _mapping(self, node: yaml.MappingNode, key: Key, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for label, value in node.value:
            name, line = label.value, label.start_mark.line + 1
            if not isinstance(name, str):
                raise self._error(key, "expected a name as the key; put a value with {{ in quotes")
            self.lines[*key, name] = line
            if name in lines:
                raise self._error((*key, name), f"given twice, first on line {lines[name]}")
            if not label.style and name != name.strip():
                raise self._error((*key, name.strip()), f"line {line} has a no-break space; use plain spaces")
            if node.flow_style and value.value == "" and not value.style:
                # The "key" may well be the second half of a secret, so it is not shown.
                raise self._error(key, "expected `key: value` inside {}; put a value with a comma in quotes")
            lines[name] = line
            if name == "<<":
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(source, yaml.MappingNode):
                        raise self._error((*key, name), "expected the alias of a section")
                    inherited = self._value(source, key, depth + 1) | inherited
            else:
                own[name] = self._value(value, (*key, name), depth + 1)
        return inherited | own

    def _scalar(self, node: yaml.ScalarNode, key: Key) -> object:
        if not node.style:
            if node.value in _NULL:
                return None
            if _TYPOGRAPHIC_QUOTES.fullmatch(node.value):
                raise self._error(key, 'expected straight quotes (") around the value, not typographic ones')
            if not node.value:
                if (blank := self._blank(key)) is None:
                    raise self._error(key, "expected a value after the colon")
                return blank
        self._characters += len(node.value)
        text = _REFERENCE.sub(lambda reference: self._resolve(reference, key), node.value)
        return text if node.style else _number_or_text(text)

    def _resolve(self, reference: re.Match[str], key: Key) -> str:
        if reference[0] == "$${":
            return "${"
        if name := reference["variable"]:
            if name not in os.environ:
                raise self._error(key, f"the environment variable {name} is not set")
            text = os.environ[name]
        elif name := reference["file"]:
            try:
                text = _read(Path(name.strip())).decode("utf-8-sig").rstrip("\r\n")
            except UnicodeDecodeError:
                raise self._error(key, f"{name} is not UTF-8 text") from None
            except InputError as error:
                raise self._error(key, str(error)) from None
        else:
            raise self._error(key, "expected ${NAME} or ${file:PATH}; write $${ for a literal ${")
        self._characters += len(text)
        if self._characters > 4 * MAX_BYTES:
            raise self._error(key, "too large once references are filled in")
        return text


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB")
    return content


def _number_or_text(text: str) -> object:
    """A number only if it prints as it was written, so that a setting that wants text loses nothing."""
    if re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]{1,15})?", text):
        number = float(text) if "." in text else int(text)
        if str(number) == text:
            return number
    return text


def _explain(error: yaml.MarkedYAMLError, content: bytes) -> str:
    """libyaml's own words, which quote nothing from the file, and the usual remedy."""
    line = error.problem_mark.line if error.problem_mark else 0
    text = b"".join(content.splitlines()[line : line + 1])
    message = f"line {line + 1}: not valid YAML: {error.problem}"
    if error.context_mark and error.context_mark.line != line:
        message += f" ({error.context} from line {error.context_mark.line + 1})"
    if re.match(rb" *\t", text):
        return f"{message}; indent with spaces, not tabs"
    if b"${" in text:
        return f'{message}; inside [] or {{}}, write "${{NAME}}" in quotes'
    return f"{message}; check the indentation, and put values with special characters in quotes"

"""Words a mistake in the settings by the flag that made it, since its user may never have seen the key."""

import re

from streamwatch.settings.document import Key

# The keys whose flag is not simply the key with hyphens
_FLAGS = {
    "fields": "--field",
    "constants": "--set",
    "segments": "--segment",
    "arm_a": "--arms",
    "arm_b": "--arms",
    "control": "--treatments",
    "treated": "--treatments",
    "higher_is_better": "--lower-is-better",
}
_BY_NAME = ("fields", "constants", "where", "scale")  # Their flags are given as NAME=VALUE.
_KEYS_IN_TEXT = re.compile(r"\b(evaluate_every|arm_a|arm_b|(?<=listed in )segments)\b")


def about_flag(key: Key, problem: str) -> str:
    return f"{_flag_at(key)}: {_KEYS_IN_TEXT.sub(lambda found: _flag(found[0]), problem)}"


def _flag_at(key: Key) -> str:
    match key:
        case ("mappings", _):
            return "--field or --set"
        case () | ("mappings",):
            return "command line"
        case (
            ("defaults", *inner)
            | ("source", "kafka", *inner)
            | ("mappings" | "each" | "experiments" | "metrics", _, *inner)
        ):
            return _flag_at(tuple(inner))
        case (str(section), name, *_) if section in _BY_NAME:
            return f"{_flag(section)} {name}"
    return _flag(str(key[0]))


def _flag(name: str) -> str:
    return _FLAGS.get(name) or f"--{name.replace('_', '-')}"

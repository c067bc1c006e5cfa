"""JSON Schemas of the events and of the configuration file, for editors and for the tests of producers."""

from pydantic.json_schema import GenerateJsonSchema

from streamwatch.events.kinds import COUNTS, RECOGNISED
from streamwatch.events.mapping import MAY_BE_CLASSES, NUMBERS
from streamwatch.series import SeriesKey
from streamwatch.settings.base import duration, listed
from streamwatch.settings.root import EVENT_FIELDS, Settings
from streamwatch.times import DURATION_PATTERN, format_duration

DIALECT = {"$schema": GenerateJsonSchema.schema_dialect}
_FILLED_IN = {"type": "string", "pattern": r"\$\{.+\}"}


class _AsWritten(GenerateJsonSchema):
    """Describes values as the file spells them, before they are converted."""

    def function_before_schema(self, schema):
        inner, convert = super().function_before_schema(schema), schema["function"]["function"]
        if convert is duration:
            return {"anyOf": [{"type": "string", "pattern": f"^{DURATION_PATTERN}$"}, {"const": 0}]}
        if convert is listed:
            return {"anyOf": [inner["items"], inner]}
        return {"type": ["string", "number", "boolean"]}

    def str_schema(self, schema):
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def default_schema(self, schema):
        """A key without a value counts as absent, and any value may come from the environment."""
        described = super().default_schema(schema)
        default = described.pop("default", None)
        if DURATION_PATTERN in str(described.get("anyOf")).replace("\\\\", "\\") and default is not None:
            default = format_duration(default)
        shown = {"default": default} if isinstance(default, str | int | float) else {}
        return {"anyOf": [described, {"type": "null"}, _FILLED_IN], **shown}

    def field_title_should_be_set(self, _):
        return False


def configuration_schema():
    return (
        DIALECT
        | Settings.model_json_schema(schema_generator=_AsWritten)
        | {"title": "streamwatch configuration"}
    )


def _field(name):
    if name in COUNTS.values:
        return {"type": ["integer", "null"], "minimum": 0}
    if name == "propensity":
        return {"type": ["number", "null"], "exclusiveMinimum": 0, "exclusiveMaximum": 1}
    if name in NUMBERS and name not in MAY_BE_CLASSES:
        return {"type": ["number", "boolean", "null"]}
    return {"type": ["string", "number", "boolean", "null"]}


def _shape(kind):
    required = [*kind.required, *(name for name in ("outcome", "label") if name in kind.values)]
    required += ["experiment"] * (kind.owner == "series")
    present = {name: {"not": {"type": "null"}} for name in required}
    return {"title": f"{kind.name}: {', '.join(present)}", "required": list(present), "properties": present}


def event_schema():
    return DIALECT | {
        "title": "streamwatch event",
        "description": f"A record that needs no mapping. Its {', '.join(SeriesKey._fields[:3])} name its series.",
        "type": "object",
        "properties": {name: _field(name) for name in EVENT_FIELDS if name != "challenger"},
        "anyOf": [_shape(kind) for kind in RECOGNISED],
    }

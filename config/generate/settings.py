"""The tables of settings in the docs."""

import json
from typing import get_args

from pydantic import BaseModel, SecretStr

from config.generate.reference import filled
from streamwatch.settings.experiment import Rules
from streamwatch.settings.kafka import KafkaSettings
from streamwatch.settings.mapping import Mapping
from streamwatch.settings.root import Settings
from streamwatch.settings.watch import Levels

TABLES = {"general": Settings, "kafka": KafkaSettings, "mapping": Mapping, "rules": Rules}
ELSEWHERE = {"source", "mappings", "defaults", "experiments", "notify"}


def with_settings(page):
    for name, model in TABLES.items():
        rows = ["| Key | Default | Meaning |", "|---|---|---|", *_rows(model, "")]
        page = filled(page, f"{name} settings", rows)
    return page


def _rows(model, prefix):
    defaults = model.model_construct().model_dump(warnings=False)
    for name, field in model.model_fields.items():
        kinds = get_args(field.annotation) or [field.annotation]
        section = next((one for one in kinds if isinstance(one, type) and issubclass(one, BaseModel)), None)
        if prefix + name in ELSEWHERE:
            continue
        if field.description:
            default = "" if section is Levels else _shown(defaults.get(name))
            yield f"| `{prefix}{name}` | {default} | {field.description} |"
        else:
            yield from _rows(section, f"{prefix}{name}.")


def _shown(default):
    default = default.get_secret_value() if isinstance(default, SecretStr) else default
    if default is None or default in ([], {}):
        return ""
    return f"`{default if isinstance(default, str) else json.dumps(default).replace(chr(34), '')}`"

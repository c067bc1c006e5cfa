"""The shipped JSON Schemas accept what streamwatch accepts, and catch the usual mistakes."""

import json
import re

import pytest
import yaml
from jsonschema import Draft202012Validator

from config.generate import ROOT
from streamwatch.events.parse import parse_all
from streamwatch.settings.root import Settings
from tests.records import table


def validator(name):
    schema = json.loads((ROOT / f"config/schemas/{name}.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_the_configurations_that_are_shipped_or_shown_fit():
    texts = [
        path.read_text() for path in (*ROOT.glob("config/*.yaml"), ROOT / "config/compose/streamwatch.yaml")
    ]
    for page in ("alerts", "configuration", "events"):
        texts += re.findall(r"```yaml\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    for text in texts:
        validator("configuration").validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    "text",
    ["windw: 1h", "window: 60", "defaults: {loss: logloss}", "defaults: {alpha: 2}", "notify: [{type: fax}]"],
)
def test_a_mistake_in_the_configuration_is_found(text):
    assert not validator("configuration").is_valid(yaml.safe_load(text))


@pytest.mark.parametrize(
    "event",
    [
        {"score_a": 1, "score_b": 2},
        {"clicks_a": 1, "impressions_a": 2, "clicks_b": 0, "impressions_b": 2},
        {"treatment": True, "outcome": 3},
        {"id": 1, "treatment": 0},
        {"id": 1, "arm": "a", "score": 1},
        {"id": 1, "outcome": 1},
        {"prediction_a": "cat", "prediction_b": "dog", "label": "cat"},
        {"id": 1, "prediction_a": 0.1, "prediction_b": 0.2},
        {"id": 1, "arm": "b", "prediction": 0.2},
        {"id": 1, "label": 1},
    ],
)
def test_an_event_fits_just_if_it_is_accepted(event):
    settings, whole, fits = (
        Settings(defaults={"loss": "accuracy"}),
        {"experiment": "x"} | event,
        validator("event").is_valid,
    )
    assert fits(whole)
    for record in (whole, *(whole | {name: None} for name in whole)):
        assert fits(record) == (not parse_all([table([record], settings)], settings, None)[0].rejected), (
            record
        )

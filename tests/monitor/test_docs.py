import re
from pathlib import Path

import pytest
import yaml

from streamwatch.settings.root import Settings
from streamwatch.settings.watch import DecaySettings, GateSettings, HealthSettings, RetrainSettings

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["alerts.md", "runbook.md", "accuracy.md"])
def test_links_lead_to_headings(page):
    links = re.findall(r"\]\(([\w.]*)#([\w-]+)\)", (DOCS / page).read_text())
    assert links
    for target, anchor in links:
        headings = re.findall(r"^#+ (.+)$", (DOCS / (target or page)).read_text(), re.MULTILINE)
        assert anchor in {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_each_setting_is_described_and_the_example_loads():
    text = (DOCS / "alerts.md").read_text()
    sections = {
        "decay": DecaySettings,
        "health": HealthSettings,
        "gate": GateSettings,
        "retrain": RetrainSettings,
    }
    named = set(re.findall(rf"`((?:{'|'.join(sections)})\.\w+)`", text))
    assert named == {f"{name}.{key}" for name, section in sections.items() for key in section.model_fields}
    [example] = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)
    assert Settings.model_validate(yaml.safe_load(example)).experiments

import re

import pytest
import yaml

from config.generate import ROOT
from streamwatch.settings.root import Settings

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize("name", ["alerts.md", "configuration.md", "events.md"])
def test_the_configurations_shown_are_valid(name):
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / name).read_text(), re.DOTALL)
    assert [Settings(**yaml.safe_load(example)) for example in examples]

import shutil
from contextlib import contextmanager

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import require
from tests.web.fleet import STEPS, TOKEN, advance, serving

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    """A daemon with a series in every state. Tests leave it as it is."""
    with serving(tmp_path_factory.mktemp("fleet"), http={"token": TOKEN}) as service:
        advance(service, STEPS)
        yield service


@pytest.fixture
def http(fleet):
    with httpx.Client(base_url=fleet.url, timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    require(program, "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@contextmanager
def _tab(browser, **device):
    """A tab fails its test on a console error, but for any that the test takes out of its `problems`."""
    context = browser.new_context(ignore_https_errors=True, **device)
    context.set_default_timeout(60_000)
    tab = context.new_page()
    tab.problems = problems = []
    tab.on("console", lambda line: line.type in ("error", "warning", "trace") and problems.append(line.text))
    tab.on("pageerror", lambda error: problems.append(str(error)))
    yield tab
    context.close()
    assert problems == []


@pytest.fixture
def page(browser):
    with _tab(browser, viewport={"width": 1280, "height": 900}) as tab:
        yield tab


@pytest.fixture
def phone(browser):
    with _tab(browser, viewport={"width": 360, "height": 740}, is_mobile=True, has_touch=True) as tab:
        yield tab

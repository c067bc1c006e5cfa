"""The `pycon` examples of a page run in order, as one session, and print what the page shows."""

import doctest
import re
from pathlib import Path

import pytest

from streamwatch import stats
from streamwatch.analysis import ALL_PARTS

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("name", ["statistics.md", "python.md"])
def test_examples_print_what_is_shown(name):
    text = re.sub(
        r"^```$", "", (DOCS / name).read_text(), flags=re.MULTILINE
    )  # Else a fence is taken for output.
    examples = doctest.DocTestParser().get_doctest(text, {}, name, str(DOCS / name), 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples)
    assert attempted
    assert not failed


def test_every_part_and_every_function_is_documented():
    statistics, python = ((DOCS / name).read_text() for name in ("statistics.md", "python.md"))
    assert [part for part in ALL_PARTS if f"`{part}`" not in statistics] == []
    assert [name for name in stats.__all__ if f"`{name}" not in python] == []


@pytest.mark.parametrize("name", sorted(set(stats.__all__) - {"UndefinedError"}))
def test_each_public_statistic_has_an_example_that_runs(name):
    runner = doctest.DocTestRunner()
    for examples in doctest.DocTestFinder().find(getattr(stats, name)):
        runner.run(examples)
    assert runner.tries
    assert not runner.failures

import json
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from streamwatch.cli import app
from streamwatch.errors import InputError
from streamwatch.store import Store
from tests.records import pair, traffic


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = [*traffic([0.02] * 14, 20, experiment="a"), *traffic([0.02] * 14, 20, experiment="b")]
    Path("history.jsonl").write_text("\n".join(map(json.dumps, [*records, pair(experiment="thin")])))
    Path("5m.yaml").write_text("evaluate_every: 5m")
    Path("1m.yaml").write_text("evaluate_every: 1m")


def pin(*words):
    CliRunner().invoke(app, ["baseline", "--from", "history.jsonl", *words], catch_exceptions=False)


def pinned():
    with closing(Store("sqlite:///streamwatch.db")) as store:
        return sorted(map(str, store.evaluated()))


def test_all_baselines_are_pinned_or_none():
    pin("b", "-c", "5m.yaml")
    with pytest.raises(InputError, match="a baseline for thin needs"):
        pin("-c", "5m.yaml")
    assert pinned() == ["b"]


def test_a_baseline_of_other_intervals_is_refused():
    pin("b", "-c", "5m.yaml")
    with pytest.raises(InputError, match="holds intervals of 5m"):
        pin("a", "-c", "1m.yaml")
    assert pinned() == ["b"]


def test_only_a_configuration_starts_a_new_store():
    with pytest.raises(InputError, match="there is no store"):
        pin("a")
    assert not Path("streamwatch.db").exists()
    pin("b", "-c", "5m.yaml")
    pin("a")
    assert pinned() == ["a", "b"]


def test_a_second_file_after_one_flag_is_told_apart_from_an_experiment():
    Path("more.jsonl").touch()
    with pytest.raises(InputError, match="give each file its own --from"):
        pin("more.jsonl", "-c", "5m.yaml")


@pytest.mark.parametrize("words", ["a --reset --from history.jsonl", "--spark"])
def test_a_flag_that_would_do_nothing_is_refused(words):
    with pytest.raises(InputError, match="--from"):
        CliRunner().invoke(app, ["baseline", "-c", "5m.yaml", *words.split()], catch_exceptions=False)

import pytest
from typer.testing import CliRunner

from streamwatch.cli import app
from streamwatch.errors import InputError

MISTAKES = {
    "report x.csv --alpha 2": "--alpha: expected less than 0.5",
    "report x.csv --time-unit weeks": "--time-unit: expected 'auto', ",
    "report x.csv --scale score_a=2,1": "--scale score_a: expected ",
    "report x.csv --segment score_a": "--segment: score_a is an event field",
    "report x.csv --field foo=b": "--field or --set: foo is not listed in --segment,",
    "report x.csv --arms a --challengers a,b": "--challengers: a is also in --arms",
    "replay x.csv --window 7m": "--window: expected 1 to 2016 whole intervals of --evaluate-every",
    "simulate --topic t --bootstrap-servers a/b": "--bootstrap-servers: expected host:port",
}


def error_of(words):
    error = CliRunner().invoke(app, words).exception
    assert isinstance(error, InputError)
    return str(error)


@pytest.mark.parametrize(("command", "start"), MISTAKES.items(), ids=MISTAKES)
def test_a_mistake_in_a_flag_names_the_flag_once(tmp_path, command, start):
    (config := tmp_path / "c.yaml").write_text("experiments:\n  x: {metrics: {m: {}}}\n  y: {}\n")
    [line] = error_of([*command.split(), "-c", str(config)]).splitlines()
    assert line.startswith(start)


def test_a_mistake_in_the_file_names_its_key(tmp_path):
    (config := tmp_path / "c.yaml").write_text("window: 10m\n")
    error = error_of(["replay", "x.csv", "--evaluate-every", "7m", "-c", str(config)])
    assert error.endswith("line 1: window: expected 1 to 2016 whole intervals of evaluate_every")


def test_a_bad_address_for_the_demo():
    assert error_of(["demo", "--listen", "9753"]).startswith("--listen: expected host:port")

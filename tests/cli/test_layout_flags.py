import json

import pytest
from typer.testing import CliRunner

from streamwatch.cli import app
from tests.records import TEN


@pytest.mark.parametrize("command", ["report", "replay"])
def test_three_systems_in_a_table_without_a_header(tmp_path, command):
    scores = {"m1": 0.25, "m2": 0.75, "m3": 0}
    rows = (f"{n}:{arm}:[{score}]:{TEN + n}\n" for n in range(40) for arm, score in scores.items())
    (path := tmp_path / "runs.txt").write_text("".join(rows))
    flags = "--separator : --columns id,arm,scores,timestamp --arms m1,m2 --field score=scores.0"
    done = CliRunner().invoke(
        app, [command, str(path), *flags.split(), "--set=experiment=x", "--format=json"]
    )
    assert done.exit_code == 0
    assert done.stderr.startswith("Rows skipped") and done.stderr.endswith("was not named: 40\n")
    result = (
        json.loads(done.stdout)["results"][0]
        if command == "report"
        else json.loads(done.stdout.splitlines()[0])
    )
    assert (result["n"], result["mean"]["value"], result["gate"]["verdict"]) == (40, 0.5, "pass")

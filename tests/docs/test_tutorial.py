"""The `console` blocks of the tutorial run in order, in a shell, and print what the page shows."""

import contextlib
import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from config.generate import ROOT
from services.process import free_port, wait_for
from tests.conftest import require

PAGE = (ROOT / "docs/tutorial.md").read_text()
EXAMPLE = ROOT / "examples/flights"


def steps():
    """Yield each command of the page, with the output that is shown under it."""
    for block in re.findall(r"```console\n(.*?)```", PAGE, re.DOTALL):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            yield step.split("\n", 1)


def expect(command, shown, shell):
    """Run a command and compare its output. A question to the daemon is repeated, as it may still be reading."""
    printed = None

    def matches():
        nonlocal printed
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        printed = subprocess.run(command, **output, **shell).stdout
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        return doctest.OutputChecker().check_output(shown, printed, flags)

    patience = 60 if re.search("streamwatch gate|daemon.log|report --experiment", command) else 0
    wait_for(matches, patience, lambda: f"`{command}` to print\n{shown}\nIt printed\n{printed}", interval=1)


def test_the_page_shows_the_configuration_that_is_shipped():
    assert re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL) == [(EXAMPLE / "streamwatch.yaml").read_text()]


def test_the_commands_print_what_is_shown(apache_kafka, tmp_path):
    """The fixture stands for `make kafka`, and free ports for the page's."""
    require(shutil.which("curl"), "curl")
    listen = f"127.0.0.1:{free_port()}"
    for name, more in {"flights.py": "", "streamwatch.yaml": f"listen: {listen}\n"}.items():
        text = (EXAMPLE / name).read_text().replace("localhost:9092", apache_kafka.address)
        (tmp_path / name).write_text(text + more)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shell = {"shell": True, "cwd": tmp_path, "env": os.environ | {"PATH": path, "no_proxy": "127.0.0.1"}}
    with contextlib.ExitStack() as background:
        for command, shown in steps():
            if command.endswith(" &"):
                daemon = background.enter_context(subprocess.Popen(f"exec {command[:-2]}", **shell))
                background.callback(daemon.terminate)
            else:
                expect(command.replace("127.0.0.1:9753", listen), shown, shell)
    assert daemon.returncode == 0
    assert "air-time" in (tmp_path / "backtest.html").read_text()

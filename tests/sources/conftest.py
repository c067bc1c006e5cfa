import contextlib
import os
from functools import partial

import pytest

from services.process import wait_for
from streamwatch.events import wanted
from streamwatch.settings.root import Settings
from streamwatch.sources.kafka.stream import KafkaStream
from streamwatch.sources.stream import ReassignedError


class Reader:
    """A `KafkaStream` that seeks to `starts` whenever it is told to seek."""

    def __init__(self, source, **config):
        settings = Settings(source=source, **config)
        self.stream = KafkaStream(settings.source.kafka, partial(wanted, settings), 1 << 20)
        self.rows, self.raw = [], []
        self._reached = {}  # Kept through a rebalance, when the stream has no partitions, as a store would keep it

    def poll(self):
        try:
            tables = self.stream.poll(0.2)
        except ReassignedError:
            self._reached |= self.stream.positions
            starts = self.stream.starts(self.stream.survey()) | self._reached
            self.stream.seek({name: starts[name] for name in self.stream.assignment})
        else:
            for table in tables:
                self.rows += table.frame.to_dicts()
                self.raw += map(table.raw, range(table.frame.height))

    def to_end(self):
        """All rows so far, once each partition's position is at its end."""
        ends = {name: extent.end for name, extent in self.stream.survey().items()}
        wait_for(lambda: self.poll() or self.stream.positions == ends, interval=0)
        return self.rows

    def close(self):
        self.stream.close()


@pytest.fixture
def reader():
    """Builds readers, and closes them afterwards."""
    with contextlib.ExitStack() as stack:
        yield lambda source, **config: stack.enter_context(contextlib.closing(Reader(source, **config)))


@pytest.fixture
def aws_keys(monkeypatch):
    """Put invented keys in the environment, and turn off every other source of AWS credentials."""
    keys = "AKIAINVENTEDFORTESTS", "an-invented-secret"
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG":
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", keys[0])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", keys[1])
    return keys

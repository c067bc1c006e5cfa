"""The real worker and store, on a stream and a clock that the test moves."""

import polars as pl
import pytest

from streamwatch.engine.live.worker import Worker
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.sources.stream import Extent, ReassignedError
from streamwatch.sources.table import OFFSET, PARTITION, RecordTable
from streamwatch.store import Store
from tests.records import TEN, table


class MemoryStream:
    def __init__(self, log, settings, numbers):
        self.log, self.settings = log, settings
        self.assignment = [("events", number) for number in numbers]
        self.positions, self.is_reassigned = {}, False

    def survey(self):
        return {("events", number): Extent("", 0, len(records)) for number, records in enumerate(self.log)}

    def starts(self, extents):
        return dict.fromkeys(extents, 0)

    def seek(self, positions):
        self.positions, self.is_reassigned = dict(positions), False

    def poll(self, timeout):
        if self.is_reassigned:
            raise ReassignedError
        tables = []
        for (topic, number), start in self.positions.items():
            if records := self.log[number][start:]:
                read = table(records, self.settings)
                where = {PARTITION: pl.lit(number, pl.Int32), OFFSET: pl.int_range(pl.len()) + start}
                tables.append(RecordTable(topic, read.frame.with_columns(**where), read.raw))
                self.positions[topic, number] += len(records)
        return tables

    def commit(self, positions):
        """As if each failed."""


class Rig:
    def __init__(self, address, partitions, config):
        self.settings = Settings(
            notify=[{"type": "webhook", "url": "http://127.0.0.1/", "name": "w"}], **config
        )
        self.store, self.now = Store(address, create=True), TEN
        self.log = [[] for _ in range(partitions)]
        self.worker, self.stream = self.new_worker()

    def new_worker(self, numbers=None):
        stream = MemoryStream(self.log, self.settings, numbers or range(len(self.log)))
        worker = Worker(self.settings, self.store, stream, lambda: self.now)
        worker.start()
        worker.report(None)
        return worker, stream

    def restart(self, **changes):
        self.settings = Settings(**self.settings.model_dump(exclude_unset=True, exclude={"notify"}) | changes)
        self.worker, self.stream = self.new_worker()

    def step(self, records=(), at=None, partition=0):
        """Write records, set the clock, and let the worker do all that is due."""
        self.log[partition] += records
        self.now = at or self.now
        self.worker.read(0)
        self.worker.cycle()
        while self.worker.is_due():
            self.worker.cycle()
        self.worker.report(None)

    def status(self, experiment="x"):
        return self.worker.snapshot.result(SeriesKey(experiment), self.now)

    def history(self, experiment="x"):
        return self.store.history(SeriesKey(experiment))

    def delivered(self):
        """Empty the outbox."""
        messages = []
        while delivery := self.store.outbox.lease("w", self.now, self.now):
            messages.append(delivery.message)
            self.store.outbox.finish(delivery)
        return [(one.alert, one.state) if one.type == "alert" else one.type for one in messages]


@pytest.fixture
def rig(store_address):
    rigs = []

    def build(partitions=1, **config):
        rigs.append(Rig(store_address(), partitions, config))
        return rigs[-1]

    yield build
    for one in rigs:
        one.store.close()

"""Wires a worker to its outputs: the HTTP server and the senders."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

from streamwatch.engine.evaluate import operations
from streamwatch.engine.evaluate.journal import log_decisions
from streamwatch.engine.evaluate.leader import Turn
from streamwatch.engine.live.worker import Worker
from streamwatch.metrics import Exporter
from streamwatch.monitor.mutes import Mute, Scope
from streamwatch.monitor.status import Snapshot
from streamwatch.notify import Dispatcher
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.sources.stream import Stream
from streamwatch.store import Store
from streamwatch.times import Millis
from streamwatch.web import Server

log = logging.getLogger(__name__)


class Service:
    """A service is the web server's `Backend`. While entered, it serves and may send; the caller drives `worker`."""

    def __init__(self, settings: Settings, stream: Stream, clock: Callable[[], Millis]) -> None:
        self.settings = settings
        self.store = Store(settings.store.get_secret_value(), create=True)
        self.worker = Worker(settings, self.store, stream, clock)
        self.worker.on_turn = self._after
        self.may_send = True  # The caller clears it while the store, and so its outbox, may be another's.
        self._clock = clock
        self._exporter = Exporter()
        self._server = Server(settings, self)
        self._resources = ExitStack()
        self._resources.callback(self.store.close)
        self._resources.callback(stream.close)

    def __enter__(self) -> Self:
        with ExitStack() as unless_started:
            unless_started.push(self._resources)
            self._server.bind()  # First, so that links have the real port
            self._resources.callback(self._server.stop)
            self._dispatcher = self._new_dispatcher(self.settings)
            self._server.start()  # Only now, since a scrape asks the dispatcher
            self._dispatcher.start()
            self._resources.callback(lambda: self._dispatcher.stop())
            unless_started.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def url(self) -> str:
        return self._server.url

    def configure(self, settings: Settings) -> None:
        """Switch to new settings, or raise and keep the old ones."""
        dispatcher = self._new_dispatcher(settings)
        self._dispatcher.stop()
        self._dispatcher, self.settings = dispatcher, settings
        self._dispatcher.start()
        self.worker.configure(settings)

    def _new_dispatcher(self, settings: Settings) -> Dispatcher:
        return Dispatcher(self.store.outbox, settings, self._link_base(settings), lambda: self.may_send)

    def _link_base(self, settings: Settings) -> str:
        return str(settings.http.public_url or self.url).rstrip("/")

    def _after(self, turn: Turn) -> None:
        log_decisions(turn.decisions)
        if turn.released:
            self._dispatcher.wake()

    def snapshot(self) -> Snapshot:
        return self.worker.snapshot

    def now(self) -> Millis:
        return self._clock()

    def metrics(self) -> bytes:
        deliveries, url = self._dispatcher.stats(), self._link_base(self.settings)
        return self._exporter.exposition(self.snapshot(), self.now(), deliveries, url)

    def reset_baseline(self, key: SeriesKey) -> None:
        operations.reset_baseline(self.store, self.settings, key, self.now())

    def end(self, keys: list[SeriesKey]) -> None:
        operations.end(self.store, self.settings, keys, self.now())

    def resume(self, keys: list[SeriesKey]) -> None:
        operations.resume(self.store, self.settings, keys, self.now())

    def mute(self, scope: Scope, length: Millis, reason: str) -> Mute:
        return operations.mute(self.store, self.settings, scope, length, reason, self.now())

    def unmute(self, scope: Scope) -> Mute:
        return operations.unmute(self.store, self.settings, scope, self.now())

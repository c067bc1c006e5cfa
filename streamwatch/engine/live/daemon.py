"""Runs the loop of `streamwatch run`, handles its signals, and waits out outages of Kafka and the store."""

import gc
import logging
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import attrgetter

from streamwatch.engine.live.service import Service
from streamwatch.errors import InputError, UnavailableError
from streamwatch.events import wanted
from streamwatch.settings.root import Settings
from streamwatch.sources.kafka.stream import KafkaStream
from streamwatch.store import group
from streamwatch.store.errors import StoreInUseError
from streamwatch.times import wall_clock

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_RETRY_SECONDS = 1.0
_REMINDER_SECONDS = 60.0
_RESERVE_SECONDS = 5.0
_NEED_RESTART = ("source", "store", "listen", "evaluate_every", "http.cert_file", "http.key_file")


class Daemon:
    def __init__(self, load: Callable[[], Settings]) -> None:
        self._load = load
        settings = load()
        self._stream = KafkaStream(settings.kafka, partial(wanted, settings), settings.limits.record_bytes)
        self._service = Service(settings, self._stream, wall_clock)
        self._service.may_send = False
        self._worker = self._service.worker
        self._troubles: dict[str, UnavailableError] = {}
        self._logged_at = -_REMINDER_SECONDS
        self._reserve_at = 0.0
        self._signals: set[int] = set()

    def run(self) -> None:
        """Run until SIGTERM or SIGINT, and then save all that was read."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda received, _: self._signals.add(received))
        gc.freeze()  # Otherwise each full garbage collection scans every object of the libraries.
        with self._service:
            log.info("Serving %s, with the store %s", self._service.url, self._service.store.name)
            while self._is_running() and not self._attempt("start", self._start):
                continue
            while self._is_running():
                self._step()
            with suppress(UnavailableError):  # What cannot be saved now will be read again.
                self._worker.finish()
        log.info("Stopped")

    def _is_running(self) -> bool:
        return not self._signals - {signal.SIGHUP}

    def _start(self) -> None:
        self._reserve()
        self._worker.start()

    def _reserve(self) -> None:
        if time.monotonic() >= self._reserve_at:
            try:
                with self._service.store.transaction(write=True) as db:
                    group.reserve(db, self._service.settings.kafka.group_id, wall_clock())
            except StoreInUseError:
                self._service.may_send = False
                raise
            self._reserve_at = time.monotonic() + _RESERVE_SECONDS

    def _step(self) -> None:
        if signal.SIGHUP in self._signals:
            self._signals.remove(signal.SIGHUP)
            self._reload()
        if not self._attempt("reserve", self._reserve):
            return
        self._service.may_send = True
        self._attempt("read", partial(self._worker.read, _POLL_SECONDS))
        if self._is_running() and self._worker.is_due():
            self._attempt("cycle", partial(self._worker.cycle, self._reserve))

    def _attempt(self, name: str, action: Callable[[], None]) -> bool:
        try:
            action()
        except UnavailableError as trouble:
            if not self._troubles or time.monotonic() - self._logged_at > _REMINDER_SECONDS:
                log.warning("Waiting, because %s", trouble)
                self._logged_at = time.monotonic()
            self._troubles[name] = trouble
            self._worker.report(trouble)
            time.sleep(_RETRY_SECONDS)
            return False
        if self._troubles.pop(name, None) and not self._troubles:
            log.info("No longer waiting")
        if name == "cycle" and not self._troubles:
            self._worker.report(None)
        return True

    def _reload(self) -> None:
        try:
            settings, old = self._load(), self._service.settings
            if changed := [
                name for name in _NEED_RESTART if attrgetter(name)(settings) != attrgetter(name)(old)
            ]:
                raise InputError(f"a change of {', '.join(changed)} needs a restart")
            self._service.configure(settings)
        except InputError as error:
            log.error("The configuration was not reloaded, and the old one stays: %s", error)
        else:
            self._stream.configure(partial(wanted, settings), settings.limits.record_bytes)
            log.info("Reloaded the configuration")

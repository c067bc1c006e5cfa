"""Copies SQLite's write-ahead log into the database on another thread. Otherwise a commit has to wait for that."""

import threading
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy as sql


class Checkpoints:
    def __init__(self, engine: sql.Engine) -> None:
        # For writers to hold. The log starts over only if nothing was added to it during the copy.
        self.pause = threading.RLock()
        self._engine = engine
        self._thread = ThreadPoolExecutor(1, "checkpoint")

    def start(self) -> None:
        """Start a checkpoint. One that fails loses nothing, and the writes that follow report the cause."""
        self._thread.submit(self._run)

    def _run(self) -> None:
        with self.pause, self._engine.connect() as db:
            db.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        self._thread.shutdown()

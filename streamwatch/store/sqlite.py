"""Opens a store in an SQLite file, makes its checkpoints, and shrinks it after a backlog."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import sqlalchemy as sql
from sqlalchemy import Connection

from streamwatch.errors import InputError
from streamwatch.store.errors import NoStoreError, StoreGoneError

_PAGE_BYTES = 16 << 10
_LOG_BYTES = 256 << 20  # Beyond this, a commit starts a checkpoint unasked.
_QUIET_BYTES = 4 << 20  # With no more in the log at a checkpoint, there is time to shrink the file.
_LEAST_SPARE_BYTES = 16 << 20
_SHRINK_SECONDS = 0.2  # For so long at a time, shrinking keeps writers out.
_NEW_FILE_PRAGMAS = (
    f"page_size={_PAGE_BYTES}",
    "auto_vacuum=INCREMENTAL",
)  # On another file the second would write.
_PRAGMAS = (
    "journal_mode=WAL",
    "synchronous=NORMAL",  # A power cut can undo the last transactions, but only whole, and their offsets with them.
    "secure_delete=FAST",  # Debian's default writes every deleted page once more, as zeros.
    "wal_autocheckpoint=0",  # SQLite's own checkpoints do not keep writers out; see `_copy_log`.
    f"journal_size_limit={_LOG_BYTES}",
    "schema_version",  # The first read opens the log's files.
)


def spare_bytes(used: float) -> float:
    """Return how much free space a file keeps beside what it uses, so that it does not shrink and grow by turns."""
    return max(used / 8, _LEAST_SPARE_BYTES)


class Sqlite:
    def __init__(self, path: Path, create: bool) -> None:
        if not path.parent.is_dir():
            raise InputError(f"store: the folder {path.parent.absolute()} does not exist")
        if not (create or path.exists()):
            raise NoStoreError(
                f"there is no store at {path.absolute()}. The daemon makes it when it first starts; "
                "if it has, give its configuration with -c"
            )
        self._path = path.resolve()
        self._log = Path(f"{self._path}-wal")
        self._inodes: dict[Path, int] = {}  # Of the files that are open
        # Threads queue here, since SQLite's own wait for its lock only polls.
        self._writing = threading.RLock()
        self._checkpoints = ThreadPoolExecutor(1, "checkpoint")
        self._engine = sql.create_engine(
            "sqlite://", creator=self._connect, poolclass=sql.QueuePool, hide_parameters=True
        )

    @contextmanager
    def begin(self, write: bool) -> Iterator[Connection]:
        with self._begin(write) as db:
            yield db
        if write and self._log.stat().st_size > _LOG_BYTES:
            self.checkpoint()

    def lock(self, db: Connection, wait: bool) -> bool:
        """Return True: a transaction that writes is the only one already."""
        return True

    def tune(self, db: Connection, tables: sql.MetaData) -> None:
        """Do nothing: SQLite keeps values as they are."""

    def checkpoint(self) -> None:
        """Start a checkpoint. One that fails loses nothing, and the writes that follow report the cause."""
        self._checkpoints.submit(self._tidy)

    def close(self) -> None:
        self._checkpoints.shutdown()
        self._engine.dispose()
        self._inodes = {}

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, timeout=30, isolation_level=None, check_same_thread=False)
        is_new = not self._path.stat().st_size
        for pragma in _NEW_FILE_PRAGMAS * is_new + _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
        files = self._path, self._log, Path(f"{self._path}-shm")
        self._inodes = self._inodes or {file: file.stat().st_ino for file in files}
        return connection

    @contextmanager
    def _begin(self, write: bool) -> Iterator[Connection]:
        self._require_files()
        with self._writing if write else nullcontext(), self._engine.begin() as db:
            db.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            yield db

    def _require_files(self) -> None:
        """Raise if a file is no longer the one that was opened. SQLite would go on writing to it unseen."""
        for file, inode in self._inodes.items():
            with suppress(FileNotFoundError):
                if file.stat().st_ino == inode:
                    continue
            raise StoreGoneError(f"{file} was deleted or replaced")

    def _tidy(self) -> None:
        if self._copy_log() <= _QUIET_BYTES and self._shrink():
            self._copy_log()

    def _shrink(self) -> bool:
        """Give back some of the free pages that are not spare, and tell if there were any."""
        with self._begin(write=True) as db:
            can_shrink, pages, free = (
                db.exec_driver_sql(f"PRAGMA {name}").scalar_one()
                for name in ("auto_vacuum", "page_count", "freelist_count")
            )
            excess = can_shrink and free - int(spare_bytes((pages - free) * _PAGE_BYTES)) // _PAGE_BYTES
            cursor, deadline = db.connection.cursor(), time.monotonic() + _SHRINK_SECONDS
            for _ in range(excess):
                cursor.execute("PRAGMA incremental_vacuum(1)")  # Python would stop after a page in any case.
                if time.monotonic() > deadline:
                    break
            cursor.close()
        return bool(excess > 0)

    def _copy_log(self) -> int:
        """Copy the write-ahead log into the database and return its size. An empty transaction keeps writers out.

        Before 3.51.3, SQLite can lose pages if another connection writes just as a checkpoint starts (its "WAL-reset
        bug"). This lock keeps out the writers of every process. It also lets the log start over, which it does only
        if nothing was added during the copy.
        """
        with self._begin(write=True), self._engine.connect() as db:
            _, pages, _ = db.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").one()
        return int(pages) * _PAGE_BYTES

"""Handles connections, transactions, the store's format, and all that differs between SQLite and PostgreSQL."""

import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy import Connection
from sqlalchemy.dialects import postgresql, sqlite

from streamwatch.errors import InputError, StreamwatchError, UnavailableError
from streamwatch.store import migration, schema
from streamwatch.store.checkpoints import Checkpoints

log = logging.getLogger(__name__)

_LEAD_LOCK = 0x73747265616D77  # Any number that other users of the database are unlikely to pick
_PAGE_BYTES = 16 << 10
_LOG_BYTES = 256 << 20  # Beyond this, a commit makes the checkpoint itself.
_RESTORE = "Restore it from a backup, or move it away to read the topics again."


class DamagedStoreError(StreamwatchError):
    def __init__(self, cause: object) -> None:
        self.cause = str(cause)
        super().__init__(f"the store is damaged: {cause}. {_RESTORE}")


class NoStoreError(InputError):
    pass


class OldStoreError(InputError):
    """The store has an earlier format, and the caller has asked that it not be upgraded."""


class Database:
    def __init__(self, address: str, *, create: bool = False, upgrade: bool = True) -> None:
        """Nothing is opened, created or upgraded before the first transaction."""
        try:
            url = sql.make_url(address)
        except (sql.exc.ArgumentError, ValueError):
            url = sql.make_url("unknown://")
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self._create, self._upgrade = create, upgrade
        self._checked = False
        self._is_sqlite = url.drivername == "sqlite"
        if self._is_sqlite and url.database and url.database != ":memory:":
            self._engine = _sqlite(Path(url.database), create)
        elif url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
            self._engine = _postgres(url)
        else:
            raise InputError("store: expected sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE")
        self._checkpoints = Checkpoints(self._engine)

    def checkpoint(self) -> None:
        """Start an SQLite checkpoint in the background. Call this when a pause in writing begins."""
        if self._is_sqlite:
            self._checkpoints.start()

    def close(self) -> None:
        self._checkpoints.close()
        self._engine.dispose()

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Connection]:
        if not self._checked:
            self._check_format()
        with self._begin(write) as db:
            yield db

    @contextmanager
    def lead(self, *, wait: bool = True) -> Iterator[Connection | None]:
        """Open the leader's transaction: only one at a time, over all replicas, may take decisions.

        Without `wait`, yields None while another replica has the lead. SQLite has one writer in any case.
        """
        with self.transaction(write=True) as db:
            is_leading = self._lock(db, wait)
            self._format(db)  # A replica of a later release may have upgraded the store since.
            yield db if is_leading else None

    def _lock(self, db: Connection, wait: bool) -> bool:
        lock = sql.func.pg_advisory_xact_lock if wait else sql.func.pg_try_advisory_xact_lock
        return self._is_sqlite or db.scalar(sql.select(lock(_LEAD_LOCK))) is not False

    @contextmanager
    def _begin(self, write: bool) -> Iterator[Connection]:
        pause = self._checkpoints.pause if write and self._is_sqlite else nullcontext()
        try:
            with pause, self._engine.begin() as db:
                if self._is_sqlite:
                    db.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                yield db
        except sql.exc.DBAPIError as error:
            raise self._explained(error) from error
        except sql.exc.TimeoutError as error:
            raise UnavailableError(f"all connections to the store {self.name} are busy") from error

    def _explained(self, error: sql.exc.DBAPIError) -> Exception:
        cause = str(error.orig).strip().partition("\n")[0]
        code = getattr(error.orig, "sqlite_errorname", None) or getattr(error.orig, "sqlstate", None) or ""
        if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "XX001", "XX002")):
            return DamagedStoreError(f"{self.name}: {cause}")
        if code.startswith(("SQLITE_FULL", "53100")):
            return UnavailableError(f"the disk of the store {self.name} is full; free some space")
        if code.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY", "42501")):
            return InputError(f"the store {self.name} cannot be written: {cause}. Check its permissions.")
        if "authentication failed" in cause:  # A refused connection has no code.
            return InputError(f"the store {self.name} refuses the login; check `store`: {cause}")
        if error.connection_invalidated or isinstance(
            error, sql.exc.OperationalError | sql.exc.InterfaceError
        ):
            return UnavailableError(f"the store {self.name} is not available: {cause}")
        return error

    def _check_format(self) -> None:
        with self._begin(self._create) as db:
            if self._create:
                self._lock(db, wait=True)
            if not sql.inspect(db).has_table(schema.meta.name):
                if not self._create:
                    raise NoStoreError(f"the store {self.name} is empty; has `streamwatch run` used it?")
                schema.metadata.create_all(db)
                put(db, "format", str(schema.FORMAT))
            is_old = self._format(db) < schema.FORMAT
        if is_old:
            self._migrate()
        self._checked = True

    def _format(self, db: Connection) -> int:
        found = get(db, "format")
        if found not in [str(number) for number in (*migration.STEPS, schema.FORMAT)]:
            raise InputError(
                f"the store {self.name} has format {found}, and this release reads format {schema.FORMAT}. "
                "Use the release that wrote it, or a later one."
            )
        return int(found or "")

    def _migrate(self) -> None:
        if not self._upgrade:
            raise OldStoreError(f"the store {self.name} has an earlier format")
        with self._begin(write=True) as db:
            self._lock(db, wait=True)
            for found in range(self._format(db), schema.FORMAT):  # Another replica may have been first.
                log.info("Upgrading the store %s from format %d to %d", self.name, found, found + 1)
                migration.STEPS[found](db)
            put(db, "format", str(schema.FORMAT))


def _sqlite(path: Path, create: bool) -> sql.Engine:
    if not path.parent.is_dir():
        raise InputError(f"store: the folder {path.parent.absolute()} does not exist")
    if not (create or path.exists()):
        raise NoStoreError(f"there is no store at {path.absolute()}; give the daemon's configuration with -c")

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
        # A power cut can undo the last transactions, but only whole, and their offsets with them.
        for pragma in (
            f"page_size={_PAGE_BYTES}",
            "journal_mode=WAL",
            "synchronous=NORMAL",
            "secure_delete=FAST",  # Debian's default writes every deleted page once more, as zeros.
            f"wal_autocheckpoint={_LOG_BYTES // _PAGE_BYTES}",
            f"journal_size_limit={_LOG_BYTES}",
        ):
            connection.execute(f"PRAGMA {pragma}")
        return connection

    return sql.create_engine("sqlite://", creator=connect, poolclass=sql.QueuePool, hide_parameters=True)


def _postgres(url: sql.URL) -> sql.Engine:
    # The timeouts free the locks of a replica that froze or vanished in the middle of a transaction.
    limits = "-c idle_in_transaction_session_timeout=60s -c lock_timeout=30s"
    defaults = {"connect_timeout": "10", "tcp_user_timeout": "60000", "application_name": "streamwatch"}
    query = {**defaults, **url.query, "options": f"{limits} {url.query.get('options', '')}".strip()}
    try:
        return sql.create_engine(
            url.set(drivername="postgresql+psycopg", query=query), pool_pre_ping=True, hide_parameters=True
        )
    except ImportError as error:
        raise InputError("a PostgreSQL store needs the `postgres` extra of streamwatch") from error


def insert_new(db: Connection, table: sql.Table, rows: Sequence[dict[str, Any]]) -> None:
    """Insert the rows whose primary key is not there yet."""
    insert = sqlite.insert if db.dialect.name == "sqlite" else postgresql.insert
    if rows:
        db.execute(insert(table).on_conflict_do_nothing(), rows)


def insert_all(db: Connection, table: sql.Table, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        db.execute(table.insert(), rows)


def batches(ids: Sequence[int]) -> Iterator[Sequence[int]]:
    """Split ids into slices that stay under the databases' limits on parameters."""
    return (ids[start : start + 5000] for start in range(0, len(ids), 5000))


def delete_ids(db: Connection, table: sql.Table, ids: Sequence[int]) -> None:
    for batch in batches(ids):
        db.execute(table.delete().where(table.c.id.in_(batch)))


def keep_last(db: Connection, order: sql.Column[int], count: int, *where: sql.ColumnElement[bool]) -> int:
    """Delete all but the last `count` of some rows, and return how many were deleted."""
    edge = db.scalar(sql.select(order).where(*where).order_by(order.desc()).offset(count).limit(1))
    return 0 if edge is None else db.execute(order.table.delete().where(*where, order <= edge)).rowcount


def get(db: Connection, name: str) -> str | None:
    value: str | None = db.scalar(sql.select(schema.meta.c.value).where(schema.meta.c.name == name))
    return value


def put(db: Connection, name: str, value: str) -> None:
    if not db.execute(schema.meta.update().where(schema.meta.c.name == name).values(value=value)).rowcount:
        db.execute(schema.meta.insert().values(name=name, value=value))

"""Handles transactions and the store's format, alike for SQLite and PostgreSQL."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy import Connection
from sqlalchemy.dialects import postgresql, sqlite

from streamwatch.errors import InputError, UnavailableError
from streamwatch.store import migration, schema
from streamwatch.store.errors import DamagedStoreError, NoStoreError, OldStoreError, StoreGoneError
from streamwatch.store.postgres import READ_ONLY, Postgres, copy
from streamwatch.store.sqlite import Sqlite

log = logging.getLogger(__name__)

# libpq's form for several hosts, which SQLAlchemy cannot parse: what comes before them, the hosts, and the rest
_HOST_LIST = re.compile(r"([\w+]+://(?:[^:/]*(?::[^@]*)?@)?+)([^/?@]*,[^/?@]*)([/?].*)?")


class Database:
    def __init__(self, address: str, *, create: bool = False, upgrade: bool = True) -> None:
        """Nothing is opened, created or upgraded before the first transaction."""
        listed = _HOST_LIST.fullmatch(address)
        hosts = listed[2] if listed else None
        try:
            url = sql.make_url(listed.expand(r"\1\3") if listed else address)
        except (sql.exc.ArgumentError, ValueError):
            url = sql.make_url("unknown://")
        self.name = url.set(host=hosts, query={}).render_as_string(hide_password=True)
        self._create, self._upgrade = create, upgrade
        self._checked = False
        self._backend: Sqlite | Postgres
        if url.drivername == "sqlite" and url.database and url.database != ":memory:":
            self._backend = Sqlite(Path(url.database), create)
        elif url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
            self._backend = Postgres(url, hosts)
        else:
            raise InputError("store: expected sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE")

    def checkpoint(self) -> None:
        """Start an SQLite checkpoint in the background. Call this when a pause in writing begins."""
        self._backend.checkpoint()

    def close(self) -> None:
        self._backend.close()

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
            is_leading = self._backend.lock(db, wait)
            self._format(db)  # A replica of a later release may have upgraded the store since.
            yield db if is_leading else None

    @contextmanager
    def _begin(self, write: bool) -> Iterator[Connection]:
        try:
            with self._backend.begin(write) as db:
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
        if code == READ_ONLY:
            return UnavailableError(f"the store {self.name} is read-only, as it is during a failover")
        if code == "42P01" and self._checked:
            return StoreGoneError(f"{self.name}: {cause}")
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
                self._backend.lock(db, wait=True)
            if not sql.inspect(db).has_table(schema.meta.name):
                if not self._create:
                    raise NoStoreError(f"the store {self.name} is empty; has `streamwatch run` used it?")
                schema.metadata.create_all(db)
                self._backend.tune(db, schema.metadata)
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
            raise OldStoreError(
                f"the store {self.name} has an earlier format, and this command changes nothing. "
                "Upgrade it first, by stopping the older daemons and starting `streamwatch run`."
            )
        with self._begin(write=True) as db:
            self._backend.lock(db, wait=True)
            for found in range(self._format(db), schema.FORMAT):  # Another replica may have been first.
                log.info("Upgrading the store %s from format %d to %d", self.name, found, found + 1)
                migration.STEPS[found](db)
            self._backend.tune(db, schema.metadata)
            put(db, "format", str(schema.FORMAT))


def insert_new(db: Connection, table: sql.Table, rows: Sequence[dict[str, Any]]) -> None:
    """Insert the rows whose primary key is not there yet."""
    insert = sqlite.insert if db.dialect.name == "sqlite" else postgresql.insert
    if rows:
        db.execute(insert(table).on_conflict_do_nothing(), rows)


def insert_all(db: Connection, table: sql.Table, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        insert_rows(db, table, list(rows[0]), [tuple(row[name] for name in rows[0]) for row in rows])


def insert_rows(
    db: Connection, table: sql.Table, names: Sequence[str], rows: Sequence[tuple[Any, ...]]
) -> None:
    """Insert values of the named columns by the driver's quickest way, without SQLAlchemy's work on each row."""
    if not rows:
        return
    target = f"{table.name} ({', '.join(map(db.dialect.identifier_preparer.quote, names))})"
    if db.dialect.name == "sqlite":
        db.exec_driver_sql(f"INSERT INTO {target} VALUES ({', '.join('?' * len(names))})", list(rows))
    else:
        copy(db, target, [table.c[name] for name in names], rows)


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

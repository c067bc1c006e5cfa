"""Opens a store in PostgreSQL. Nothing outlasts a transaction, so a pooler may switch connections between them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sql
from sqlalchemy import Connection

from streamwatch.errors import InputError

READ_ONLY = "25006"  # SQLSTATE

_LEAD_LOCK = 0x73747265616D77  # Any number that other users of the database are unlikely to pick
_DEFAULTS = {"connect_timeout": "10", "tcp_user_timeout": "60000", "application_name": "streamwatch"}
# The timeouts free the locks of a replica that froze or vanished in the middle of a transaction.
_LIMITS = "SET LOCAL idle_in_transaction_session_timeout = '60s'; SET LOCAL lock_timeout = '30s'"


class Postgres:
    def __init__(self, url: sql.URL, hosts: str | None) -> None:
        """`hosts` is a list such as `one:5432,two`, which takes the place of the host in `url`."""
        try:
            from psycopg import ProgrammingError
            from psycopg.conninfo import conninfo_to_dict
        except ImportError as error:
            raise InputError("a PostgreSQL store needs the `postgres` extra of streamwatch") from error
        try:
            listed = {
                name: str(value) for name, value in conninfo_to_dict(f"postgres://{hosts or ''}").items()
            }
            query = {**_DEFAULTS, **listed, **url.query}
            if isinstance(host := query.get("host", ""), tuple) or "," in host:
                query.setdefault("target_session_attrs", "read-write")  # Otherwise a standby would do.
            self._engine = sql.create_engine(
                url.set(drivername="postgresql+psycopg", query=query),
                connect_args={"prepare_threshold": None},
                pool_pre_ping=True,
                hide_parameters=True,
            )
        except (ProgrammingError, sql.exc.ArgumentError):
            raise InputError("store: expected hosts such as one:5432,two:5432") from None
        sql.event.listen(self._engine, "before_cursor_execute", _read_blobs_as_binary)

    @contextmanager
    def begin(self, write: bool) -> Iterator[Connection]:
        try:
            with self._engine.begin() as db:
                db.exec_driver_sql(_LIMITS)
                yield db
        except sql.exc.DBAPIError as error:
            if getattr(error.orig, "sqlstate", None) == READ_ONLY:
                self._engine.dispose()  # After a failover, only new connections reach the new primary.
            raise

    def lock(self, db: Connection, wait: bool) -> bool:
        lock = sql.func.pg_advisory_xact_lock if wait else sql.func.pg_try_advisory_xact_lock
        return db.scalar(sql.select(lock(_LEAD_LOCK))) is not False

    def tune(self, db: Connection, tables: sql.MetaData) -> None:
        """Keep the server from compressing blobs. They are hashes or compressed already, and it is slow to find out."""
        for table in tables.sorted_tables:
            for column in table.columns:
                if isinstance(column.type, sql.LargeBinary):
                    db.exec_driver_sql(f"ALTER TABLE {table.name} ALTER {column.name} SET STORAGE EXTERNAL")

    def checkpoint(self) -> None:
        """Do nothing: the server makes its own."""

    def close(self) -> None:
        self._engine.dispose()


def copy(
    db: Connection, target: str, columns: Sequence[sql.Column[Any]], rows: Iterable[tuple[Any, ...]]
) -> None:
    """Insert rows by a binary COPY. Without prepared statements, the server would plan an INSERT for each."""
    from psycopg import Error

    statement = f"COPY {target} FROM STDIN (FORMAT BINARY)"
    cursor: Any = db.connection.cursor()
    try:
        with cursor, cursor.copy(statement) as stream:
            stream.set_types([column.type.compile(db.dialect).lower() for column in columns])
            for row in rows:
                stream.write_row(row)
    except Error as error:
        raise sql.exc.DBAPIError.instance(statement, None, error, Error, dialect=db.dialect) from error


def _read_blobs_as_binary(
    _db: Connection, cursor: Any, _text: str, _values: Any, context: Any, _many: bool
) -> None:
    """As text they would come in hexadecimal."""
    from psycopg.pq import Format

    query = context.compiled and context.compiled.statement
    if isinstance(query, sql.Select) and any(
        isinstance(one.type, sql.LargeBinary) for one in query.selected_columns
    ):
        cursor.format = Format.BINARY

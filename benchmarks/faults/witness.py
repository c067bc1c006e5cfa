"""Sees from inside the database which replica saves, and when one is in the midst of a write."""

import contextlib
import time
from typing import NamedTuple

import psycopg

from streamwatch.store import schema

_LOG_SAVES = f"""
CREATE TABLE witness (at float8, xid bigint, replica text, number bigint);
CREATE INDEX ON witness (at);
CREATE FUNCTION witness() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  INSERT INTO witness
  VALUES (extract(epoch FROM clock_timestamp()), txid_current(), current_setting('application_name'), NEW.number);
  RETURN NULL;
END $$;
CREATE TRIGGER witness AFTER UPDATE ON {schema.partitions.name}
  FOR EACH ROW WHEN (NEW.position > OLD.position) EXECUTE FUNCTION witness()
"""
_SAVES = (
    "SELECT min(at), replica, array_agg(number) FROM witness WHERE at > %s GROUP BY xid, replica ORDER BY 1"
)
_WRITING = "SELECT {} FROM pg_stat_activity WHERE application_name = %s AND backend_xid IS NOT NULL"


class Save(NamedTuple):
    """A save is a committed transaction that has moved offsets on."""

    at: float
    replica: str
    partitions: list[int]


class Witness:
    """A replica is known by its `application_name`. While the database is away, there is nothing to see."""

    def __init__(self, url):
        self._url, self._connection = url, None
        with psycopg.connect(url, target_session_attrs="read-write") as connection:
            connection.execute(_LOG_SAVES)

    def saves(self, since=0.0):
        return [Save(*row) for row in self._rows(_SAVES, since)]

    def catch_writing(self, replica, seconds, *, cut=False):
        """Wait until a replica is inside a transaction that writes, and return whether it was in time.

        With `cut`, the server ends that connection.
        """
        query, deadline = (
            _WRITING.format("pg_terminate_backend(pid)" if cut else "true"),
            time.time() + seconds,
        )
        while not (is_caught := (True,) in self._rows(query, replica)) and time.time() < deadline:
            time.sleep(0.01)
        return is_caught

    def _rows(self, query, *parameters):
        with contextlib.suppress(psycopg.OperationalError):
            if not self._connection or self._connection.closed:
                self._connection = psycopg.connect(
                    self._url, target_session_attrs="read-write", autocommit=True
                )
            return self._connection.execute(query, parameters).fetchall()
        return []

    def close(self):
        if self._connection:
            self._connection.close()

"""The engine meets poolers, failovers and other daemons on its store, and loses or doubles nothing."""

import contextlib
import time

import psycopg
import pytest

from services import postgres as postgres_service
from services.daemon import Daemon
from services.postgres import PgBouncer, Postgres
from services.process import free_port
from services.receiver import Receiver
from streamwatch.errors import InputError, UnavailableError
from streamwatch.monitor.stream import StreamCount
from streamwatch.notify.delivery import POLL_SECONDS
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.store import Store, group, schema, stream_counts
from streamwatch.store.errors import StoreGoneError
from streamwatch.times import HOUR, wall_clock
from tests.conftest import require
from tests.engine.conftest import Rig
from tests.notify.messages import alert, enqueue
from tests.records import TEN, encoded, pair

TEN_PAIRS = [pair()] * 10


@contextlib.contextmanager
def rig_on(address):
    rig = Rig(address, 1, {})
    with contextlib.closing(rig.store):
        yield rig


def counted(store):
    return sum(one.summary.n for one in store.slices(SeriesKey("x"), 0, TEN + HOUR))


def test_pgbouncer_in_transaction_mode(postgres):
    require(postgres_service.pgbouncer(), "PgBouncer")
    with PgBouncer(postgres) as pooler:
        address = pooler.url(postgres.database().rpartition("/")[2])
        with psycopg.connect(address) as one, psycopg.connect(address) as two:
            one.execute("SELECT 1"), two.execute("SELECT 1")  # The pool now has two connections to alternate.
        with rig_on(address) as rig:
            for _ in range(8):  # By default, psycopg prepares a statement once it has run five times.
                rig.step(TEN_PAIRS)
            assert counted(rig.store) == 80
            with rig.store.transaction() as db:
                assert db.exec_driver_sql("SHOW lock_timeout").scalar() == "30s"
                assert db.exec_driver_sql("SHOW idle_in_transaction_session_timeout").scalar() == "1min"
        with psycopg.connect(address) as other:
            assert other.execute("SHOW lock_timeout").fetchone() == ("0",)


def test_a_database_that_turns_read_only_is_waited_for(postgres):
    address = postgres.database()
    name = address.rpartition("/")[2]
    with rig_on(address) as rig:
        rig.step(TEN_PAIRS)
        postgres.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        postgres.execute(
            f"SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE datname = '{name}'"
        )
        with pytest.raises(UnavailableError, match="is read-only"):
            rig.step(TEN_PAIRS)
        postgres.execute(f"ALTER DATABASE {name} RESET ALL")  # Connections that are open stay read-only.
        rig.step()
        assert counted(rig.store) == 20


def test_a_failover_to_a_standby_that_lacks_the_last_saves():
    require(postgres_service.programs(), "PostgreSQL")
    port = free_port()
    with (
        Postgres() as primary,
        rig_on(f"postgresql://postgres:a,b@127.0.0.1:{port},127.0.0.1:{primary.port}/postgres") as rig,
    ):
        assert "a,b" not in rig.store.name
        rig.step(TEN_PAIRS)
        with Postgres(port, copy_of=primary) as standby:
            rig.store.close()  # The next connection is offered the standby first.
            rig.step(TEN_PAIRS)
            primary.stop()
            standby.execute("SELECT pg_promote()")
            rig.step(TEN_PAIRS)  # No call fails, so only the store's contents show what has happened.
            rig.step()
            assert counted(rig.store) == 30


def test_a_bad_list_of_hosts_is_named():
    with pytest.raises(InputError, match="store: expected hosts such as"):
        Store("postgresql://me@one:first,two:second/db")


def test_dropped_tables_are_noticed(postgres):
    with rig_on(address := postgres.database()) as rig:
        with psycopg.connect(address) as connection:
            connection.execute("DROP SCHEMA public CASCADE")
        with pytest.raises(StoreGoneError, match="restore a backup"):
            rig.step(TEN_PAIRS)


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("DROP TABLE sw_signs", StoreGoneError),
        ("SELECT pg_terminate_backend({pid}, 5000)", UnavailableError),
    ],
    ids=["table dropped", "connection lost"],
)
def test_a_failure_during_a_copy_is_explained_as_any_other(postgres, statement, error):
    with contextlib.closing(Store(address := postgres.database(), create=True)) as store:
        with pytest.raises(error), store.transaction(write=True) as db:
            pid = db.exec_driver_sql("SELECT pg_backend_pid()").scalar()
            with psycopg.connect(address) as connection:
                connection.execute(statement.format(pid=pid))
            stream_counts.append(db, [StreamCount("records", 1)], TEN)
        assert store.evaluated() == {}


def test_a_store_passes_to_another_group_only_once_the_first_has_stopped(store_address):
    def reserve(group_id, now):
        with store.transaction(write=True) as db:
            group.reserve(db, group_id, now)

    with contextlib.closing(Store(store_address(), create=True)) as store:
        reserve("old", 0)
        reserve("old", 1)
        with pytest.raises(UnavailableError, match="in use by the consumer group 'old'"):
            reserve("new", group.RESERVED_FOR)
        reserve("new", group.RESERVED_FOR + 1)
        with pytest.raises(UnavailableError, match="in use by the consumer group 'new'"):
            reserve("old", group.RESERVED_FOR + 2)


def test_a_daemon_of_another_group_sends_nothing_until_the_store_is_its_own(kafka, tmp_path):
    def reserve_for_another(at):
        with store.transaction(write=True) as db:
            db.execute(schema.meta.delete().where(schema.meta.c.name == "group"))
            group.reserve(db, "another", at)

    address = f"sqlite:///{tmp_path}/shared.db"
    with contextlib.ExitStack() as stack:
        store = stack.enter_context(contextlib.closing(Store(address, create=True)))
        receiver = stack.enter_context(Receiver())
        notify = [{"type": "webhook", "url": receiver.url}]
        daemon = Daemon(tmp_path / "daemon", source=kafka.source(kafka.topic()), store=address, notify=notify)
        reserve_for_another(wall_clock() + HOUR)
        stack.callback(daemon.launch().stop)
        for number in (1, 2):  # It is refused at its start, and then loses the store while it runs.
            daemon.wait_for(lambda n=number: daemon.log().count("Waiting, because the store is in use") == n)
            enqueue(store, Settings(notify=notify).notify, alert(f"a{number}", version=str(number)))
            time.sleep(2 * POLL_SECONDS)
            assert len(receiver.requests) == number - 1
            reserve_for_another(0)
            receiver.wait_for(number)
            daemon.wait_for(lambda n=number: daemon.log().count("No longer waiting") == n)
            reserve_for_another(wall_clock() + HOUR)


def test_a_daemon_of_another_group_waits_and_a_deleted_store_ends_both(kafka, tmp_path):
    topic, store = kafka.topic(), f"sqlite:///{tmp_path}/shared.db"
    second = Daemon(tmp_path / "second", source=kafka.source(topic), store=store)
    with (
        Daemon(tmp_path / "first", source=kafka.source(topic), store=store) as first,
        contextlib.ExitStack() as stack,
    ):
        stack.callback(second.launch().stop)
        second.wait_for(lambda: "Waiting, because the store is in use" in second.log())
        kafka.send(topic, encoded(TEN_PAIRS))
        first.wait_for(lambda: first.metric("streamwatch_events_total") == 10)
        assert "group_id" in second.get("/readyz").text
        assert "Reading" not in second.log()
        (tmp_path / "shared.db").unlink()
        for daemon in first, second:
            assert daemon.process.wait(30) == 1
            assert "error: the store was removed while in use" in daemon.log()
            assert "Traceback" not in daemon.log()

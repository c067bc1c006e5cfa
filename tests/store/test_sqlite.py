import contextlib
import shutil
import sqlite3
import subprocess
import sys
import time

import pytest
import sqlalchemy as sql

from services.process import wait_for
from streamwatch.store import Store, schema, sqlite
from streamwatch.store.database import get, put
from streamwatch.store.errors import StoreGoneError

WRITER = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('BEGIN IMMEDIATE')"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "s.db"


@pytest.fixture
def store(file):
    with contextlib.closing(Store(f"sqlite:///{file}", create=True)) as opened:
        yield opened


def pad(store, name):
    with store.transaction(write=True) as db:
        put(db, name, "x" * 10**6)


def test_a_checkpoint_empties_the_log_into_the_database_and_lets_it_start_over(store, file):
    for megabytes in range(1, 6):
        pad(store, f"padding {megabytes}")
        store.checkpoint()
        wait_for(lambda least=megabytes * 10**6: file.stat().st_size > least, 10)
    assert file.with_name("s.db-wal").stat().st_size < 2 * 10**6


def test_a_file_shrinks_to_its_spare_room_once_writing_is_quiet(store, file, monkeypatch):
    monkeypatch.setattr(sqlite, "_LEAST_SPARE_BYTES", 10**6)
    for number in range(8):
        pad(store, f"padding {number}")
    with store.transaction(write=True) as db:
        db.execute(schema.meta.delete().where(schema.meta.c.name.between("padding 0", "padding 6")))
    store.checkpoint()
    wait_for(lambda: file.stat().st_size > 8 * 10**6, 10)

    def has_shrunk():
        with store.transaction(write=True) as db:
            put(db, "turn", str(time.time()))
        store.checkpoint()
        return 2 * 10**6 < file.stat().st_size < 3 * 10**6

    wait_for(has_shrunk, 10)
    with store.transaction() as db:
        assert get(db, "padding 7") == "x" * 10**6
        assert db.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"


@pytest.mark.parametrize("is_asked", [True, False], ids=["asked for", "because the log is long"])
def test_no_other_process_can_write_during_a_checkpoint(store, file, monkeypatch, is_asked):
    attempts = []

    def write_beside(_connection, _cursor, statement, *_):
        if "wal_checkpoint" in statement:
            attempts.append(subprocess.run([sys.executable, "-c", WRITER, file], capture_output=True))

    monkeypatch.setattr(sqlite, "_LOG_BYTES", 10**9 if is_asked else 10**6)
    sql.event.listen(sql.Engine, "before_cursor_execute", write_beside)
    try:
        pad(store, "padding")
        if is_asked:
            store.checkpoint()
        with store.transaction() as db:
            assert db.exec_driver_sql("PRAGMA wal_autocheckpoint").scalar() == 0
        store.close()
    finally:
        sql.event.remove(sql.Engine, "before_cursor_execute", write_beside)
    assert [b"database is locked" in one.stderr for one in attempts] == [True]


@pytest.mark.parametrize("name", ["s.db", "s.db-wal", "s.db-shm"])
@pytest.mark.parametrize("is_replaced", [False, True], ids=["deleted", "replaced"])
def test_a_file_that_is_taken_away_is_noticed(store, file, name, is_replaced):
    pad(store, "padding")
    file.with_name(name).unlink()
    if is_replaced:
        file.with_name(name).touch()
    with pytest.raises(StoreGoneError, match=f"{name} was deleted or replaced"):
        pad(store, "more")


def test_a_deleted_folder_is_noticed(store, file):
    pad(store, "padding")
    shutil.rmtree(file.parent)
    with pytest.raises(StoreGoneError):
        store.evaluated()


def test_a_file_that_was_moved_can_be_put_back(store, file):
    pad(store, "padding")
    file.rename(elsewhere := file.with_name("elsewhere"))
    with pytest.raises(StoreGoneError):
        store.evaluated()
    store.close()
    elsewhere.rename(file)
    with store.transaction() as db:
        assert len(get(db, "padding")) == 10**6


def test_a_link_a_backup_and_a_vacuum_are_not_taken_for_a_deletion(store, file):
    pad(store, "padding")
    (link := file.with_name("link,1.db")).symlink_to(file)
    with contextlib.closing(Store(f"sqlite:///{link}")) as linked:
        assert linked.evaluated() == {}
        with contextlib.closing(sqlite3.connect(file)) as db:
            db.execute("VACUUM INTO ?", [str(file.with_name("backup.db"))])
            db.execute("VACUUM")
        assert linked.evaluated() == store.evaluated() == {}

import contextlib
import sqlite3

import pytest

from streamwatch.errors import InputError
from streamwatch.store import Store, audit, schema
from streamwatch.store.database import put
from streamwatch.store.errors import DamagedStoreError


@pytest.fixture
def store(store_address):
    with contextlib.closing(Store(store_address(), create=True)) as opened:
        with opened.transaction(write=True) as db:
            audit.append(db, [{"kind": "gate", "verdict": "fail"}] * 5)
        yield opened


def test_an_unknown_format_is_refused(store):
    with store.transaction(write=True) as db:
        put(db, "format", "99")
    with (
        contextlib.closing(Store(store.name, create=True)) as again,
        pytest.raises(InputError, match=f"has format 99, and this release reads format {schema.FORMAT}"),
    ):
        again.evaluated()


def test_a_failed_transaction_leaves_nothing(store):
    with pytest.raises(KeyError), store.transaction(write=True) as db:
        audit.append(db, [{"kind": "reset"}])
        raise KeyError
    with store.transaction() as db:
        assert audit.verify(db).number == 5


@pytest.mark.parametrize("number", [1, 3, 5])
@pytest.mark.parametrize(
    ("statement", "finding"),
    [(schema.audit.update().values(entry="{}"), "was changed"), (schema.audit.delete(), "is missing")],
    ids=["edit", "remove"],
)
def test_tampering_with_the_audit_log_is_found_and_placed(store, statement, finding, number):
    with store.transaction(write=True) as db:
        db.execute(statement.where(schema.audit.c.number == number))
        with pytest.raises(audit.BrokenChainError, match=f"entry {number} {finding}"):
            audit.verify(db)


def test_a_rewritten_log_lacks_the_head_that_was_kept_elsewhere(store):
    with store.transaction(write=True) as db:
        head = audit.verify(db).hash
        db.execute(schema.audit.delete())
        put(db, "audit_head", "[]")
        audit.append(db, [{"kind": "gate", "verdict": "pass"}] * 5)
        with pytest.raises(audit.BrokenChainError, match="rewritten"):
            audit.verify(db, head)


def test_a_trimmed_log_still_verifies(store):
    with store.transaction(write=True) as db:
        head = audit.verify(db)
        audit.trim(db, 2)
        assert (audit.verify(db, head.hash), len(list(audit.entries(db)))) == (head, 2)


def test_a_file_that_is_no_database_is_named_with_the_remedy(tmp_path):
    (tmp_path / "state.db").write_bytes(b"not a database" * 100)
    with pytest.raises(DamagedStoreError, match=r"state\.db.*Restore it from a backup"):
        Store(f"sqlite:///{tmp_path}/state.db", create=True).evaluated()


def test_other_tables_in_the_database_are_left_alone(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "state.db")) as db:
        db.executescript("CREATE TABLE series (x); INSERT INTO series VALUES (7)")
        assert Store(f"sqlite:///{tmp_path}/state.db", create=True).evaluated() == {}
        assert db.execute("SELECT x FROM series").fetchall() == [(7,)]


def test_the_password_is_not_in_the_name():
    assert "secret" not in Store("postgresql://me:secret@127.0.0.1:1/db?sslpassword=secret").name

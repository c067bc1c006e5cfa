"""The audit log is a hash chain of decisions: each entry's hash covers the entry and the hash before it."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sql
from sqlalchemy import Connection

from streamwatch.errors import StreamwatchError
from streamwatch.store.database import get, insert_all, put
from streamwatch.store.schema import audit
from streamwatch.times import Millis, parse_instant


class BrokenChainError(StreamwatchError):
    pass


class Link(NamedTuple):
    number: int = 0
    hash: str = "0" * 64

    def then(self, entry: str) -> "Link":
        return Link(self.number + 1, hashlib.sha256(f"{self.hash}{entry}".encode()).hexdigest())


def _link(db: Connection, name: str) -> Link:
    return Link(*json.loads(get(db, name) or "[]"))


def append(db: Connection, decisions: Sequence[dict[str, Any]]) -> None:
    if not decisions:
        return
    link, rows = _link(db, "audit_head"), []
    for decision in decisions:
        entry = json.dumps({"number": link.number + 1, **decision}, separators=(",", ":"))
        link = link.then(entry)
        rows.append({"number": link.number, "entry": entry, "hash": link.hash})
    insert_all(db, audit, rows)
    put(db, "audit_head", json.dumps(link))


def entries(db: Connection, last: int | None = None) -> Iterator[tuple[int, str, str]]:
    """Yield the number, text and hash of each entry, oldest first."""
    query = sql.select(audit).order_by(audit.c.number).execution_options(yield_per=1000)
    if last is not None:
        query = query.where(audit.c.number > _link(db, "audit_head").number - last)
    yield from db.execute(query)


def offsets_before(db: Connection, time: Millis) -> dict[tuple[str, int], int]:
    """Return how far each partition had been read at the last decision before a wall time."""
    query = sql.select(audit.c.entry).order_by(audit.c.number.desc()).execution_options(yield_per=1000)
    with db.scalars(query) as texts:
        for entry in map(json.loads, texts):
            if parse_instant(entry["recorded"]) < time:
                names = (name.removesuffix("]").rpartition("[") for name in entry["offsets"])
                partitions = ((topic, int(number)) for topic, _, number in names)
                return dict(zip(partitions, entry["offsets"].values(), strict=True))
    return {}


def verify(db: Connection, known_hash: str | None = None) -> Link:
    """Check the chain and return its head. `known_hash` is an earlier head, which a rewritten log would lack."""
    link, head = _link(db, "audit_anchor"), _link(db, "audit_head")
    found = known_hash in (None, link.hash)
    for number, entry, stored in entries(db):
        if number != link.number + 1:
            raise BrokenChainError(f"audit entry {link.number + 1} is missing")
        link = link.then(entry)
        if link.hash != stored or (number == head.number and link != head):
            raise BrokenChainError(f"audit entry {number} was changed")
        found |= link.hash == known_hash
    if link.number < head.number:
        raise BrokenChainError(f"audit entry {link.number + 1} is missing, as are any after it")
    if not found:
        raise BrokenChainError(
            f"no audit entry has the hash {known_hash}: the log was rewritten or cut short"
        )
    return link


def trim(db: Connection, keep: int) -> None:
    """Keep only the last entries. The chain then starts from the hash of the last entry dropped."""
    last = _link(db, "audit_head").number - keep
    if anchor := db.execute(sql.select(audit.c.number, audit.c.hash).where(audit.c.number == last)).first():
        put(db, "audit_anchor", json.dumps(Link(*anchor)))
        db.execute(audit.delete().where(audit.c.number <= last))

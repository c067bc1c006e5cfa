"""The tables that a rewind needs."""

from sqlalchemy import Boolean, Column, LargeBinary, Table, Text

from streamwatch.store.schema import _number, _text, metadata

savepoints = Table(
    "sw_savepoints",
    metadata,
    _number("series", key=True),
    _number("time", key=True),
    Column("is_reset", Boolean, nullable=False),
    Column("state", LargeBinary, nullable=False),  # The series' row in MessagePack, compressed with Zstandard
)

mappings = Table(
    "sw_mappings",
    metadata,
    _text("topic", key=True),
    _number("number", key=True),
    _number("position", key=True),
    _text("mappings"),
)

rewinds = Table(
    "sw_rewinds",
    metadata,
    _text("id", key=True),
    _number("number"),  # In the order of their starts
    _text("experiment"),
    _number("since"),
    _text("mappings"),
    _number("began"),
    Column("ends", Text),  # The offsets that it read up to; null until it has finished
)

"""The tables. A change to them, or to an encoding inside them, is a new FORMAT and needs a migration."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, LargeBinary, MetaData, Table, Text

FORMAT = 1

metadata = MetaData()


def _serial() -> Column[int]:
    return Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _number(name: str, *, key: bool = False, nullable: bool = False) -> Column[int]:
    return Column(name, BigInteger, primary_key=key, autoincrement=False, nullable=nullable)


def _text(name: str, *, key: bool = False) -> Column[str]:
    return Column(name, Text, primary_key=key, nullable=False)


meta = Table("sw_meta", metadata, _text("name", key=True), _text("value"))

partitions = Table(
    "sw_partitions",
    metadata,
    _text("topic", key=True),
    _number("number", key=True),
    _text("topic_id"),
    _text("owner"),  # New with every claim
    _number("position"),
    _number("event_time", nullable=True),
    _number("watermark", nullable=True),
    _number("complete_at", nullable=True),
    _number("live_at", nullable=True),
)

series = Table(
    "sw_series",
    metadata,
    _number("id", key=True),
    _text("experiment"),
    _text("metric"),
    _text("version"),
    _number("revision"),
    _number("active_at"),
    _number("first_end", nullable=True),
    _number("closed_until", nullable=True),
    _number("idle_at", nullable=True),
    _text("standing"),
    Column("monitor", LargeBinary),
)

parts = Table(
    "sw_summaries",
    metadata,
    _serial(),
    _number("series"),
    _number("start"),
    _number("span"),
    Column("closed", Boolean, nullable=False),
    _number("n"),
    Column("body", LargeBinary, nullable=False),
    Column("sample", LargeBinary),
    Index("sw_summaries_by_time", "closed", "series", "start", "n"),
)

pending = Table(
    "sw_pending",
    metadata,
    _serial(),
    _text("kind"),
    _number("start"),
    _number("due"),
    _number("height"),
    _number("shard", nullable=True),
    Column("census", LargeBinary, nullable=False),  # Rows per series
    Column("frame", LargeBinary, nullable=False),
    Index("sw_pending_by_time", "kind", "due", "start", "height"),
)

sightings = Table(
    "sw_sightings", metadata, _serial(), _number("height"), Column("block", LargeBinary, nullable=False)
)

evaluations = Table(
    "sw_evaluations", metadata, _number("series", key=True), _number("time", key=True), _text("record")
)

incidents = Table(
    "sw_incidents",
    metadata,
    _text("id", key=True),
    _number("series"),
    _number("started"),
    Column("announced", Boolean, nullable=False),
    _text("firing"),
    Column("resolved", Text),
    Index("sw_incidents_by_series", "series", "started"),
)

outbox = Table(
    "sw_outbox",
    metadata,
    _serial(),
    _text("receiver"),
    _number("created"),
    _number("due"),
    _number("attempts"),
    _text("message"),
    Index("sw_outbox_by_receiver", "receiver", "id"),
    sqlite_autoincrement=True,  # A slow sender must not find its id on another message.
)

dead_letters = Table(
    "sw_dead_letters",
    metadata,
    _serial(),
    _text("reason"),
    _number("time"),
    _text("origin"),
    _number("partition"),
    _number("offset"),
    Column("record", LargeBinary, nullable=False),
    Index("sw_dead_letters_by_reason", "reason", "id"),
)

signs = Table(
    "sw_signs",
    metadata,
    _serial(),
    _text("kind"),
    _number("time"),
    _number("amount"),
    _text("detail"),
    Index("sw_signs_by_time", "kind", "time"),
)

audit = Table("sw_audit", metadata, _number("number", key=True), _text("entry"), _text("hash"))

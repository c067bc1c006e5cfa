"""The tables. A change to them, or to an encoding inside them, is a new FORMAT and needs a migration.

A monitor's state and the records in JSON are held under field names, so a field with a default can be added freely.
"""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, LargeBinary, MetaData, Table, Text

from streamwatch.series import SeriesKey

FORMAT = 2

metadata = MetaData()


def _serial() -> Column[int]:
    return Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _number(name: str, *, key: bool = False, nullable: bool = False) -> Column[int]:
    return Column(name, BigInteger, primary_key=key, autoincrement=False, nullable=nullable)


def _text(name: str, *, key: bool = False) -> Column[str]:
    return Column(name, Text, primary_key=key, nullable=False)


meta = Table("sw_meta", metadata, _text("name", key=True), _text("value"))

partitions = Table(
    "sw_offsets",
    metadata,
    _text("topic", key=True),
    _number("number", key=True),
    _text("topic_id"),
    _text("owner"),  # New with every lease and every save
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
    *(Column(name, Text, nullable=False, server_default="") for name in SeriesKey._fields),
    _number("revision"),
    _number("active_at"),
    _number("first_end", nullable=True),
    _number("closed_until", nullable=True),
    _number("idle_at", nullable=True),
    _number("delay", nullable=True),
    _number("last_n", nullable=True),
    Column("broken", Text),
    Column("retired", Text),
    # Large values come last, since SQLite has to read through them to reach any later column.
    _text("standing"),
    Column("monitor", LargeBinary),
)

summaries = Table(
    "sw_summaries",
    metadata,
    _serial(),
    _number("series"),
    _number("start"),
    _number("span"),
    Column("closed", Boolean, nullable=False),
    _number("n"),
    _number("least_delay", nullable=True),
    _number("most_delay", nullable=True),
    _number("stream_delay", nullable=True),
    _number("judged", nullable=True),
    Column("body", LargeBinary, nullable=False),
    Column("sample", LargeBinary),
    # It covers the leader's queries, which would else read through the blobs.
    Index(
        "sw_summaries_by_time",
        "closed",
        "series",
        "start",
        "n",
        "least_delay",
        "most_delay",
        "stream_delay",
        "judged",
    ),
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
    Column("ids", LargeBinary),  # The sorted hashes of the rows' ids, where rows are looked up by it
    Column("frame", LargeBinary, nullable=False),
    Index("sw_pending_by_time", "kind", "due", "start", "height"),
)

arrivals = Table("sw_arrivals", metadata, _serial(), _text("record"))

seen_ids = Table(
    "sw_sightings", metadata, _serial(), _number("height"), Column("block", LargeBinary, nullable=False)
)

evaluations = Table(
    "sw_evaluations", metadata, _number("series", key=True), _number("time", key=True), _text("record")
)

evaluation_blocks = Table(
    "sw_evaluation_blocks",
    metadata,
    _number("series", key=True),
    _number("last", key=True),  # The time of its last evaluation
    _number("first"),
    _number("height"),
    Column("block", LargeBinary, nullable=False),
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
    _number("announced_at", nullable=True),
    _number("ended", nullable=True),  # The event time up to which it counts as open, once it is resolved
    _number("model", nullable=True),
    Column("incident", Text),
    _number("opened", nullable=True),  # When the incident began
    Column("leads", Boolean),  # Receivers have heard of the incident as this alert, and not yet of its end.
    Column("trigger_id", Text),  # Of the retraining trigger that covers it
    _number("triggered_at", nullable=True),  # The time of that trigger, if it counts for the model's cooldown
    Index("sw_incidents_by_model", "model", "ended"),
    Index("sw_incidents_by_incident", "incident"),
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
    *(Column(name, Text) for name in ("experiment", "metric", "version")),
    Index("sw_dead_letters_by_reason", "reason", "id"),
)

stream_counts = Table(
    "sw_signs",
    metadata,
    _serial(),
    _text("kind"),
    _number("time"),
    _number("amount"),
    _text("detail"),
    Index("sw_signs_by_time", "kind", "time"),
)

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

sessions = Table("sw_sessions", metadata, _text("digest", key=True), _number("expires"))

audit = Table("sw_audit", metadata, _number("number", key=True), _text("entry"), _text("hash"))

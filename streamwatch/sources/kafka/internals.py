"""Adapts kafka-python's consumer through names that the library keeps private. No other module uses any.

`tests/sources/test_kafka_internals.py` fails if a release of the library changes what this relies on.
"""

import socket
from contextlib import suppress
from functools import cache, partialmethod
from typing import TYPE_CHECKING, Any

from kafka import errors
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from kafka.protocol import parser
from kafka.protocol.consumer import FetchResponse
from kafka.protocol.schemas.fields.codecs.types import Bytes

from streamwatch.sources import shared_memory

if TYPE_CHECKING:
    from streamwatch.sources.kafka.batches import Batches

_READ_BYTES = 64 << 10  # More than a TLS record holds, so that a read leaves nothing that `select` would miss
_WAKE_BYTES = 4 << 20


@cache
def keep_last_answers() -> None:
    """Stop the library from dropping what it reads together with the end of a connection.

    A broker that refuses a login answers and closes at once, so on a busy machine the cause would be lost.
    """
    for transport in KafkaTCPTransport, KafkaSSLTransport:
        transport._sock_recv = partialmethod(_before_the_end, transport._sock_recv)


def _before_the_end(transport: Any, receive: Any) -> tuple[bytes, Exception | None]:
    data, error = receive(transport)
    return data, None if data else error  # The next read meets the end again.


def adapt(consumer: Any) -> None:
    """Make a new consumer's `poll` return a `Batches` for each partition, in place of its records."""
    consumer._fetcher.PartitionRecords = _WholeFetch
    _Joins(consumer)
    parser.KafkaBytes = _Response
    FetchResponse._struct.fields["responses"].fields["partitions"].fields["records"]._type = _Uncopied
    fetch_records, build_transport = consumer._fetcher.fetch_records, consumer._manager._build_transport
    send_fetches = consumer._fetcher._send_fetches_async

    def with_next_fetch(*arguments: Any, **options: Any) -> Any:
        """The library sends the next fetch ahead only if it did not have to wait for this one."""
        fetched, is_idle = fetch_records(*arguments, **options)
        if fetched:
            consumer._fetcher.send_fetches()
        return fetched, is_idle

    async def unless_answered() -> Any:
        """An answer may come just after the library has looked for one, which then leaves out its partitions.

        It would ask only for those that are read to their end, or for none, and wait a tenth of a second either way.
        """
        return [] if consumer._fetcher._completed_fetches else await send_fetches()

    async def with_direct_reads(*arguments: Any, **options: Any) -> Any:
        transport = await build_transport(*arguments, **options)
        transport._sock = _DirectReads(transport)
        return transport

    consumer._fetcher.fetch_records, consumer._manager._build_transport = with_next_fetch, with_direct_reads
    consumer._fetcher._send_fetches_async = unless_answered


def limit_fetches(consumer: Any, size: int) -> None:
    """Have the next fetches bring at most so many bytes, and a quarter of that for one partition."""
    consumer._fetcher.config.update(fetch_max_bytes=size, max_partition_fetch_bytes=size // 4)


class _WholeFetch:
    """This stands in for the library's iterator over what a fetch brought for one partition."""

    def __init__(
        self, offset: int, partition: Any, records: Any, *, aborted_transactions: Any, on_drain: Any, **_: Any
    ) -> None:
        self.topic_partition, self.next_fetch_offset, self.leader_epoch = partition, offset, -1
        self._data: bytes | memoryview = records._buffer
        self.bytes_read = len(self._data)
        self._aborted = [(one.first_offset, one.producer_id) for one in aborted_transactions or ()]
        self._on_drain = on_drain

    def __bool__(self) -> bool:
        return bool(self._data)

    def take(self, _: int) -> list["Batches"]:
        from streamwatch.sources.kafka.batches import Batches  # It loads Numba, which only the reader needs.

        data, (topic, number) = self._data, self.topic_partition
        self.drain()
        batches = Batches((topic, number), self.next_fetch_offset, data, self._aborted)
        self.next_fetch_offset, self.leader_epoch = batches.end, batches.leader_epoch
        return [batches]

    def drain(self) -> None:
        self._data = b""
        self._on_drain(self)  # The partition goes last in the next fetch, so that none is starved.


class _Joins:
    """This sees each join of the group through to its end, on the library's IO thread.

    Left to itself, the library drops an assignment that arrives between two polls. It then either joins again, so
    that members can unseat each other without end, or forgets that it has to, and reads nothing more.
    """

    def __init__(self, consumer: Any) -> None:
        self._consumer, self._coordinator, self._manager = consumer, consumer._coordinator, consumer._manager
        self._has_cause = self._coordinator.need_rejoin
        self._join: Any = None
        self._coordinator.need_rejoin, self._coordinator.ensure_active_group = self._is_needed, self._wait

    def _is_needed(self) -> bool:
        is_unfinished = self._join is not None or self._coordinator.rejoining
        return not self._consumer._closed and (is_unfinished or self._has_cause())

    def _wait(self, timeout_ms: float) -> bool:
        if self._join is None:
            self._join = self._manager.call_soon(self._coordinator.ensure_active_group_async, None)
        with suppress(errors.KafkaError):  # The wait has timed out, or the join holds the error.
            self._manager.run(self._manager.wait_for, self._join, timeout_ms)
        if not self._join.is_done:
            return False
        join, self._join = self._join, None
        if join.failed():
            raise join.exception
        return bool(join.value)


class _Uncopied(Bytes):  # type: ignore[misc]
    """This has the library's generated decoder give a view of a fetch's records, where it would copy them."""

    @classmethod
    def emit_decode_from(cls, context: Any, *arguments: Any, **options: Any) -> None:
        first = len(context.lines)
        super().emit_decode_from(context, *arguments, **options)
        context.lines[first:] = (line.replace(" bytes(", " (") for line in context.lines[first:])


class _DirectReads:
    """This socket reads a response straight into its buffer. The library reads 4 KB at a time, and copies it thrice.

    The library still gets the start of each response, from which it makes the buffer, and the last byte, at which
    it decodes it.
    """

    def __init__(self, transport: Any) -> None:
        self._transport, self._socket = transport, transport._sock
        self._has_unparsed, self._low_water = False, 1

    def recv(self, _: int) -> Any:
        if self._has_unparsed:
            self._has_unparsed = False
            raise BlockingIOError  # The library then parses what it has, and comes back for more.
        if response := self._transport._protocol.parser._rbuffer:
            while room := response.room()[:-1]:
                self._wake_at(min(max(len(room) - _READ_BYTES, 1), _WAKE_BYTES))
                if not (count := self._socket.recv_into(room)):
                    return b""
                response.seek(response.tell() + count)
        self._wake_at(1)
        data = self._socket.recv(_READ_BYTES)
        self._has_unparsed = bool(data)
        return data

    def _wake_at(self, size: int) -> None:
        """Let the socket count as readable only with so many bytes, since a broker sends in small portions."""
        if size != self._low_water:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)
            self._low_water = size

    def __getattr__(self, name: str) -> Any:
        return getattr(self._socket, name)


class _Response:
    """This is the buffer of a response, in memory that the worker can read too."""

    def __init__(self, size: int) -> None:
        self._view, self._at = shared_memory.allocate(size), 0

    def __len__(self) -> int:
        return len(self._view)

    def tell(self) -> int:
        return self._at

    def seek(self, at: int) -> None:
        self._at = at

    def room(self) -> memoryview:
        return self._view[self._at :]

    def write(self, data: bytes) -> None:
        self._view[self._at : self._at + len(data)] = data
        self._at += len(data)

    def read(self, size: int | None = None) -> bytes | memoryview:
        read = self._view[self._at :][:size]
        self._at += len(read)
        return read if size is None else bytes(read)

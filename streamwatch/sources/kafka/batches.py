"""Turns Kafka's record batches into columns, without making a Python object of each record.

The layout is that of https://kafka.apache.org/documentation/#recordbatch.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from crc32c import crc32c
from kafka import codec
from kafka.record import MemoryRecords, MemoryRecordsBuilder
from zstandard import ZstdDecompressor

from streamwatch.errors import UnavailableError
from streamwatch.sources.kafka.compiled import BYTES, INTEGERS, TABLE, Bytes, compiled, inlined
from streamwatch.sources.shared_memory import joined
from streamwatch.sources.spans import Data, Integers, Spans
from streamwatch.sources.stream import Partition

_HEAD = np.dtype(
    [
        *[("offset", ">i8"), ("length", ">i4"), ("leader_epoch", ">i4"), ("magic", "i1"), ("crc", ">u4")],
        *[("attributes", ">i2"), ("last_delta", ">i4"), ("first_time", ">i8"), ("max_time", ">i8")],
        *[("producer", ">i8"), ("producer_epoch", ">i2"), ("sequence", ">i4"), ("count", ">i4")],
    ]
)
# NumPy copies these whole, and those of `_HEAD` by the field.
_RAW_HEAD = np.dtype((np.void, _HEAD.itemsize))
_COUNTED_FROM, _MAGIC_AT, _CHECKED_FROM = 12, 16, 21  # Bytes into a batch, for its length and its checksum
_CODEC, _LOG_APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20  # Bits of the attributes
_SMALLEST_RECORD = 7
_ZSTD = ZstdDecompressor()  # kafka-python sets one up for each batch, which takes longer than a small batch.
_DECOMPRESS: dict[int, Callable[[bytes], bytes]] = {
    1: codec.gzip_decode,
    2: codec.snappy_decode,
    3: codec.lz4_decode,
    4: lambda data: _ZSTD.stream_reader(data, read_across_frames=True).readall(),
}
# A piece ends once it has either. A usual fetch is one piece, unless it is compressed.
PIECE_BYTES, _PIECE_RECORDS = 48 << 20, 200_000


class DamagedError(UnavailableError):
    """What a broker sent cannot be read. Fetching it again may help, and skipping it would lose records."""


def _damaged(partition: Partition, offset: int, fault: str) -> DamagedError:
    return DamagedError(f"Kafka's batch at offset {offset} of {partition[0]}[{partition[1]}] {fault}")


class Batches:
    """These are the committed batches that a fetch from the offset `start` brought, and `end` is the offset after it.

    `aborted` has the first offset and the producer of each aborted transaction, as the broker lists them.
    """

    def __init__(
        self, partition: Partition, start: int, data: Data, aborted: Iterable[tuple[int, int]] = ()
    ) -> None:
        self.partition, self.start = partition, start
        bounds = _bounds(data)
        if (np.frombuffer(data, np.uint8).take(bounds[:-1] + _MAGIC_AT, mode="clip") < 2).any():
            try:
                data = b"".join(_upgraded(data, bounds))
            except Exception as error:  # On arbitrary bytes the libraries raise nearly anything.
                raise _damaged(partition, start, "or after is no valid message set") from error
            bounds = _bounds(data)
        if len(bounds) == 1 or np.diff(bounds).min() < _HEAD.itemsize:
            raise _damaged(partition, start, "or after is cut short")
        everywhere = np.ndarray(len(data) - _HEAD.itemsize + 1, _RAW_HEAD, data, strides=(1,))
        heads, view = everywhere[bounds[:-1]].view(_HEAD), memoryview(data)
        checked = map(
            view.__getitem__, map(slice, (bounds[:-1] + _CHECKED_FROM).tolist(), bounds[1:].tolist())
        )
        # The last record may have been compacted away, but its offset stays in the head.
        lasts = heads["offset"] + heads["last_delta"]
        # The checksum does not cover a batch's offset.
        overlaps = (lasts < heads["offset"]) | np.append(lasts[:-1] >= heads["offset"][1:], False)
        for is_faulty, fault in (
            (heads["magic"] != 2, "has an unknown format"),
            (np.fromiter(map(crc32c, checked), np.uint32, len(heads)) != heads["crc"], "fails its checksum"),
            (overlaps, "is out of order"),
        ):
            if is_faulty.any():
                raise _damaged(partition, heads["offset"][is_faulty.argmax()], fault)
        self.end, self.leader_epoch = max(start, int(lasts[-1]) + 1), int(heads["leader_epoch"][-1])
        wanted = heads["attributes"] & _CONTROL == 0
        try:
            wanted[_aborted(heads, sorted(aborted), lambda row: view[bounds[row] : bounds[row + 1]])] = False
        except Exception as error:
            raise _damaged(partition, start, "or after has an invalid transaction marker") from error
        self.data, self.heads = view, heads.view(_RAW_HEAD)[wanted]
        self.places = np.stack([bounds[:-1][wanted] + _HEAD.itemsize, bounds[1:][wanted]])  # Of their records


def _bounds(data: Data) -> Integers:
    """Find where each whole batch begins, and where the last ends. A broker may cut off one more after that."""
    bounds = np.empty(len(data) // _COUNTED_FROM + 1, np.int64)
    return bounds[: _follow_lengths(np.frombuffer(data, np.uint8), bounds)]


@compiled(BYTES, INTEGERS)
def _follow_lengths(data: Bytes, bounds: Integers) -> int:
    count, at = 0, 0
    while at <= len(data):
        bounds[count], count, length = at, count + 1, 0
        for byte in data[at + _COUNTED_FROM - 4 : at + _COUNTED_FROM]:
            length = length << 8 | byte
        at += _COUNTED_FROM + length
    return count


def _upgraded(data: Data, bounds: Integers) -> Iterator[bytes]:
    """Have kafka-python rewrite the messages of Kafka 0.10 and earlier as batches."""
    for batch in (bytes(data[first:end]) for first, end in pairwise(bounds)):
        if batch[_MAGIC_AT] >= 2:
            yield batch
            continue
        messages = MemoryRecords(batch).next_batch()
        if not messages.validate_crc():
            raise ValueError("a checksum fails")
        for message in messages:
            builder = MemoryRecordsBuilder(magic=2, compression_type=0, batch_size=0)
            builder.append(message.timestamp or -1, message.key, message.value)
            builder.close()
            written = bytearray(builder.buffer())
            head = np.frombuffer(written, _HEAD, 1)
            head["offset"], head["leader_epoch"] = message.offset, -1
            yield bytes(written)


def _aborted(heads: Any, aborted: list[tuple[int, int]], batch: Callable[[int], memoryview]) -> list[int]:
    """List the batches that lie between the start of an aborted transaction and its producer's abort marker."""
    if not aborted:
        return []
    coming, begun, found = deque(aborted), set(), []
    rows = np.flatnonzero(np.isin(heads["producer"], [producer for _, producer in aborted]))
    columns = (heads[name][rows].tolist() for name in ("offset", "last_delta", "producer", "attributes"))
    for row, offset, last_delta, producer, attributes in zip(rows.tolist(), *columns, strict=True):
        while coming and coming[0][0] <= offset + last_delta:
            begun.add(coming.popleft()[1])
        if producer in begun and attributes & _CONTROL:
            if any(marker.abort for marker in MemoryRecords(batch(row)).next_batch()):
                begun.remove(producer)
        elif producer in begun and attributes & _TRANSACTIONAL:
            found.append(row)
    return found


class Records:
    """These are the records of some batches, in columns.

    `owners` tells which of `fetched` each batch is from, and `places` where its records begin and end in `data`.
    """

    def __init__(
        self, fetched: Sequence[Batches], owners: Integers, heads: Any, places: Integers, data: Data
    ) -> None:
        (begins, ends), counts = places, heads["count"].astype(np.int64)
        # A damaged count must not decide how much memory is taken.
        columns = np.empty((7, counts.clip(0, (ends - begins) // _SMALLEST_RECORD).sum()), np.int64)
        if (bad := _walk(np.frombuffer(data, np.uint8), begins, ends, counts, columns)) >= 0:
            raise _damaged(fetched[owners[bad]].partition, heads["offset"][bad], "has malformed records")

        is_appended = heads["attributes"] & _LOG_APPEND_TIME > 0
        columns[0] *= ~is_appended.repeat(counts)
        columns[0] += np.where(is_appended, heads["max_time"], heads["first_time"]).repeat(counts)
        columns[1] += heads["offset"].astype(np.int64).repeat(counts)
        numbers, starts = np.array([(one.partition[1], one.start) for one in fetched])[owners].T
        self.partitions = numbers.astype(np.int32).repeat(counts)
        # A fetch brings the whole of the batch that it starts in.
        if not (is_new := columns[1] >= starts.repeat(counts)).all():
            columns, self.partitions = columns.compress(is_new, axis=1), self.partitions[is_new]
        self.times: Integers = columns[0]  # Not positive where a record has none
        self.offsets: Integers = columns[1]
        self.keys, self.values = Spans(data, *columns[2:4]), Spans(data, *columns[4:6].copy())
        self._headers_at = columns[6]

    def header(self, name: str) -> Spans:
        """Return the value of each record's last header of this name."""
        data, wanted = (np.frombuffer(one, np.uint8) for one in (self.keys.data, name.encode()))
        found = Spans(self.keys.data, np.zeros_like(self.offsets), np.full_like(self.offsets, -1))
        _find_headers(data, self._headers_at, wanted, found.starts, found.sizes)
        return found


@inlined
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Return the zigzag varint at `at` and the place after it, which is beyond `end` once a read has failed."""
    value = 0
    for shift in range(0, 64, 7):
        if at >= end:
            break
        byte, at = int(data[at]), at + 1
        value |= (byte & 127) << shift
        if byte < 128:
            return (value >> 1 & (1 << 63) - 1) ^ -(value & 1), at
    return 0, end + 1


@inlined
def _sized(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """Return the start and the size of the bytes whose size is at `at`, and the place after them as `_varint` does."""
    size, start = _varint(data, at, end)
    return start, max(size, -1), start + max(size, 0) if size <= end - start else end + 1


@compiled(BYTES, INTEGERS, INTEGERS, INTEGERS, TABLE)
def _walk(data: Bytes, begins: Integers, ends: Integers, counts: Integers, columns: Integers) -> int:
    """Fill in the columns of each batch's records. Return the number of the first malformed batch, or -1."""
    row = 0
    for batch in range(len(counts)):
        at = begins[batch]
        for _ in range(counts[batch]):
            at, size, end = _sized(data, at, ends[batch])
            if end > ends[batch] or size < _SMALLEST_RECORD - 1:
                return batch
            at += 1  # A byte of attributes, which no version uses
            columns[0, row], at = _varint(data, at, end)
            columns[1, row], at = _varint(data, at, end)
            columns[2, row], columns[3, row], at = _sized(data, at, end)
            columns[4, row], columns[5, row], at = _sized(data, at, end)
            columns[6, row] = at
            headers, at = _varint(data, at, end)
            while headers > 0 and at < end:
                _, name_size, at = _sized(data, at, end)
                at, headers = _sized(data, at, end)[2], headers - 1 if name_size >= 0 else -1
            if headers or at != end:
                return batch
            row += 1
        if counts[batch] < 0 or at != ends[batch]:
            return batch
    return -1


@compiled(BYTES, INTEGERS, BYTES, INTEGERS, INTEGERS)
def _find_headers(data: Bytes, places: Integers, name: Bytes, starts: Integers, sizes: Integers) -> None:
    for row in range(len(places)):
        headers, at = _varint(data, places[row], len(data))
        for _ in range(headers):
            name_at, name_size, at = _sized(data, at, len(data))
            start, size, at = _sized(data, at, len(data))
            same = 0
            while same < name_size == len(name) and data[name_at + same] == name[same]:
                same += 1
            if same == name_size == len(name):
                starts[row], sizes[row] = start, size


def pieces(fetched: Sequence[Batches]) -> Iterator[tuple[Records, dict[Partition, int]]]:
    """Yield the records of some partitions of one topic a piece at a time, each with the positions after it."""
    heads = np.concatenate([one.heads for one in fetched]).view(_HEAD)
    owners = np.arange(len(fetched)).repeat([len(one.heads) for one in fetched])
    places = np.concatenate([one.places for one in fetched], axis=1)
    codecs = heads["attributes"] & _CODEC
    # Uncompressed batches of one partition are taken many at a time, up to the next of these rows.
    stops = np.append(np.flatnonzero((codecs > 0) | (np.diff(owners, prepend=0) > 0)), len(heads))
    records_before = np.append(0, heads["count"].cumsum())
    first, row, size, parts, lengths = 0, 0, 0, list[memoryview](), list[int]()

    def piece() -> Records:
        data, starts = joined(parts)
        shifted = places[:, first:row] + starts.repeat(lengths)
        return Records(fetched, owners[first:row], heads[first:row], shifted, data)

    while row < len(heads):
        owner, begin = fetched[owners[row]], places[0, row]
        if size >= PIECE_BYTES or records_before[row] - records_before[first] >= _PIECE_RECORDS:
            reached = {one.partition: one.end for one in fetched[: owners[row]]}
            yield piece(), reached | {owner.partition: max(owner.start, int(heads["offset"][row]))}
            first, size, parts, lengths = row, 0, [], []
        stop = row + 1 if codecs[row] else stops[stops.searchsorted(row, "right")]
        part = owner.data[begin : places[1, stop - 1]]
        if codecs[row]:
            try:
                part = memoryview(_DECOMPRESS[codecs.item(row)](bytes(part)))
            except Exception as error:
                raise _damaged(owner.partition, heads["offset"][row], "cannot be decompressed") from error
            places[0, row], places[1, row] = 0, len(part)
        else:
            places[:, row:stop] -= begin
        parts.append(part)
        lengths.append(stop - row)
        row, size = stop, size + len(part)
    yield piece(), {one.partition: one.end for one in fetched}

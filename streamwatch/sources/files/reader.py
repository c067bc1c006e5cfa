"""Reads the files that the user named as one sequence of tables."""

import copy
import hashlib
import threading
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from streamwatch.errors import InputError
from streamwatch.settings.mapping import applying
from streamwatch.settings.root import Settings
from streamwatch.sources.files import csv_tables, inputs, json_lines, parquet
from streamwatch.sources.files.dates import Dates, time_columns
from streamwatch.sources.files.numbers import Numbers
from streamwatch.sources.nested import unpacked, with_holders
from streamwatch.sources.table import RecordTable, Wanted

_OTHER_FORMATS = {
    (
        b"PK\x03\x04",
        b"\xd0\xcf\x11\xe0",
    ): 'a spreadsheet or a zip archive; save it as "CSV UTF-8", or unpack it',
    (
        b"\x28\xb5\x2f\xfd",
        b"BZh9",
        b"\xfd7zXZ",
    ): "compressed, but not with gzip; unpack it, or pipe it in as -",
    (b"Obj\x01", b"ARROW1"): "an Avro or Arrow file; convert it to Parquet",
}


@dataclass(frozen=True)
class Columns:
    """This records the paths that were wanted of some files, and those that any of them had."""

    sought: frozenset[str] = frozenset()
    found: frozenset[str] = frozenset()

    def __or__(self, other: "Columns") -> "Columns":
        return Columns(self.sought | other.sought, self.found | other.found)

    def require(self, named: Collection[str], files: Sequence[str]) -> None:
        if missing := [path for path in named if path in self.sought - self.found]:
            place = files[0] if len(files) == 1 else "any of the files"
            raise InputError(f"there is no column {missing[0]!r} in {place}")


class Files:
    """Files can be iterated more than once, even stdin. Each `named` path that is wanted has to be in some file."""

    def __init__(
        self,
        patterns: Sequence[str],
        settings: Settings,
        wanted: Callable[[str], Wanted],
        named: Collection[str] = (),
    ) -> None:
        self.columns = Columns()  # Those of the files read so far
        self._named = named
        self._inputs = inputs.find(patterns)
        self._settings = settings
        self._wanted = wanted
        self._digest: Future[str] | None = None

    @property
    def progress(self) -> float | None:
        total = sum(source.size for source in self._inputs)
        return sum(source.size * source.share_read for source in self._inputs) / total if total else None

    def sha256(self) -> str:
        """Return the SHA-256 of one file. For several, hash their hashes, in hex and each on a line."""
        return self.start_hashing().result()

    def __iter__(self) -> Iterator[RecordTable]:
        for source in self._inputs:
            source.share_read = 0.0
        empty = 0
        for source in self._inputs:
            head = source.head()
            if head.removeprefix(BOM_UTF8).strip():
                wanted = self._wanted(source.name)
                for table in self._tables(source, head, wanted):
                    self.columns |= Columns(frozenset(wanted), frozenset(table.frame.columns))
                    yield table
            elif (empty := empty + 1) == len(self._inputs):
                raise InputError(f"{source.name} is empty" if empty == 1 else "all of the files are empty")
            source.share_read = 1.0
        self.columns.require(self._named, [source.name for source in self._inputs])

    def _tables(self, source: inputs.Input, head: bytes, wanted: Wanted) -> Iterator[RecordTable]:
        for marks, what in _OTHER_FORMATS.items():
            if head.startswith(marks):
                raise InputError(f"{source.name} is {what}")
        mappings = applying(self._settings.mappings, source.name)
        mapping = mappings[0]  # It says how the file is laid out.
        max_bytes = self._settings.limits.record_bytes
        read: Callable[[inputs.Input], Iterator[RecordTable]]

        def reread() -> Iterator[pl.DataFrame]:
            return (unpacked(table.frame, wanted) for table in read(copy.copy(source)))

        steps: list[Dates | Numbers] = [
            Dates(source.name, path, guess_unit, reread)
            for path, guess_unit in time_columns(wanted, mappings)
        ]
        if head.startswith(parquet.MAGIC):
            read = partial(parquet.tables, wanted=with_holders(wanted))
        elif json_lines.is_json(head):
            read = partial(json_lines.tables, wanted=wanted, max_bytes=max_bytes)
        else:
            header = csv_tables.read_header(copy.copy(source), with_holders(wanted), mapping, max_bytes)
            read = partial(csv_tables.tables, header=header, max_bytes=max_bytes)
            # Numbers inside JSON are spelt as JSON has them, whatever the file's decimal mark.
            numbers = [path for path in header.columns if wanted.get(path) == "number"]
            steps.append(Numbers(source.name, numbers, mapping.decimal, header.separator in ", ", reread))
        identity = hashlib.sha256(head).hexdigest()  # So that a file's name changes no result
        for table in read(source):
            # Computed columns come in one piece. Beside columns in several, Polars would copy all at every query.
            frame = unpacked(table.frame, wanted).rechunk()
            for step in steps:
                frame = step.convert(frame)
            yield replace(table, frame=frame, identity=identity)

    def start_hashing(self) -> Future[str]:
        """Start computing `sha256` beside the reading, in a thread that does not hold up an exit."""
        if self._digest is None:
            self._digest = Future()
            threading.Thread(target=self._hash, args=[self._digest], name="sha256", daemon=True).start()
        return self._digest

    def _hash(self, result: Future[str]) -> None:
        try:
            digests = [source.sha256() for source in self._inputs]
        except InputError as error:
            result.set_exception(error)
        else:
            listing = "".join(f"{digest}\n" for digest in digests).encode()
            result.set_result(digests[0] if len(digests) == 1 else hashlib.sha256(listing).hexdigest())

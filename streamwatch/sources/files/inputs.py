"""Turns the paths and patterns that the user named into bytes that can be read more than once."""

import glob
import gzip
import hashlib
import shutil
import sys
import tempfile
import weakref
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from streamwatch.errors import InputError

STDIN = "-"
HEAD_BYTES = 1 << 20
_MOST_LINES = 1 << 20  # Per block
_GZIP = b"\x1f\x8b"


class Input:
    """An input is a file with one reader at a time; `copy.copy` gives another.

    A pipe is first copied to a temporary file, since some decisions need a look ahead.
    """

    def __init__(self, name: str) -> None:
        self.name = "stdin" if name == STDIN else name
        self.path = Path(name)
        self.share_read = 0.0
        with self._explained():
            if name == STDIN or not self.path.is_file():
                with nullcontext(sys.stdin.buffer) if name == STDIN else self.path.open("rb") as pipe:
                    self.path = self._spool(pipe)  # type: ignore[arg-type]
            self.size = self.path.stat().st_size
            with self.path.open("rb") as file:
                self._compressed = file.read(2) == _GZIP

    @contextmanager
    def open(self) -> Iterator[BufferedIOBase]:
        """Open the content, decompressed."""
        with self._explained(), self.path.open("rb") as self._file:
            yield gzip.GzipFile(fileobj=self._file) if self._compressed else self._file

    def note_progress(self) -> None:
        self.share_read = self._file.tell() / self.size

    def head(self) -> bytes:
        """Return the start of the content, after any flood of blank lines."""
        with self.open() as stream:
            head = stream.read(HEAD_BYTES)
            while len(filled := head.removeprefix(BOM_UTF8).lstrip()) < HEAD_BYTES // 2 and (
                more := stream.read(HEAD_BYTES)
            ):
                head = filled + more
            return head

    def blocks(self, size: int, longest: int) -> Iterator[bytes]:
        """Yield blocks of whole lines, each ending in a line feed. A line is cut off some way past `longest` bytes."""
        head = self.head()
        returns_only = head.count(b"\r") > 4 * head.count(b"\n")  # Excel's "CSV (Macintosh)"
        with self.open() as stream:
            rest = b""
            while data := stream.read(size):
                self.note_progress()
                data = data.replace(b"\r", b"\n") if returns_only else data
                if end := data.rfind(b"\n") + 1:
                    yield from _pieces(b"".join((rest, memoryview(data)[:end])))
                    rest = data[end:]
                elif len(rest) <= longest:
                    rest += data
            if rest:
                yield rest + b"\n"

    def decompressed(self) -> Path:
        if not self._compressed:
            return self.path
        with self.open() as stream:
            return self._spool(stream)

    def sha256(self) -> str:
        digest = hashlib.sha256()
        with self._explained(), self.path.open("rb") as file:
            while block := file.read(4 << 20):  # Large, so that this thread seldom waits for the GIL.
                digest.update(block)
        return digest.hexdigest()

    def _spool(self, stream: BufferedIOBase) -> Path:
        with tempfile.NamedTemporaryFile(prefix="streamwatch-", delete=False) as copy:
            weakref.finalize(self, Path(copy.name).unlink, missing_ok=True)
            shutil.copyfileobj(stream, copy, 1 << 20)
        return Path(copy.name)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{self.name}: the gzip data is damaged or cut short ({error})") from None
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror or error}") from None


def _pieces(block: bytes) -> Iterator[bytes]:
    """Cut up a block of very short lines, since memory goes by the line."""
    is_dense = np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")) > _MOST_LINES
    start = 0
    while is_dense and (end := block.find(b"\n", start + _MOST_LINES // 4) + 1):
        yield block[start:end]
        start = end
    if start < len(block):
        yield block[start:]


def find(patterns: Sequence[str]) -> list[Input]:
    """Expand patterns in order, with the matches of each sorted. A file counts once, by any name."""
    names: dict[object, str] = {}
    for name in (name for pattern in patterns for name in _expand(pattern)):
        try:
            identity = STDIN if name == STDIN else Path(name).stat()[1:3]  # The inode and its device
        except OSError as error:
            raise InputError(f"cannot read {name}: {error.strerror}") from None
        names.setdefault(identity, name)
    return [Input(name) for name in names.values()]


def _expand(pattern: str) -> list[str]:
    if pattern == STDIN:
        return [pattern]
    # A name that exists is no pattern, even with brackets in it.
    matches = glob.glob(glob.escape(pattern)) or sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
    if not matches:
        raise InputError(
            f"{pattern}: no such file" if pattern == glob.escape(pattern) else f"no file matches {pattern}"
        )
    names = [name for one in matches for name in (_files_in(Path(one)) if Path(one).is_dir() else [one])]
    if not names:
        others = Path(pattern, "*.csv")
        raise InputError(f"{pattern}: no Parquet files in this folder; name others as in '{others}'")
    return names


def _files_in(folder: Path) -> list[str]:
    """List a folder's data files. Spark and Hive start the names of unfinished work and checksums with _ or a dot."""
    return sorted(
        str(path)
        for path in folder.rglob("*")
        if path.suffix.lower() in (".parquet", ".parq", ".pq")
        and path.is_file()
        and not any(part.startswith(("_", ".")) for part in path.relative_to(folder).parts)
    )

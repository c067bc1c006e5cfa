"""Writes simulated events where the other sources can read them."""

import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import polars as pl

from streamwatch.errors import InputError, UnavailableError
from streamwatch.settings.kafka import ClusterSettings


def json_lines(frame: pl.DataFrame) -> bytes:
    """Write JSON Lines without the null fields. The text is our own, so a pattern can find them."""
    lines = frame.select(pl.struct(pl.all()).struct.json_encode().str.replace_all(r',"\w+":null', "") + "\n")
    return "".join(lines.to_series().to_list()).encode()


def write_file(frames: Iterable[pl.DataFrame], path: Path | None) -> None:
    if path is None:
        _write_text(frames, sys.stdout.buffer, as_csv=False)
    elif path.suffix not in (".jsonl", ".ndjson", ".json", ".csv", ".parquet"):
        raise InputError(f"{path}: expected a name that ends in .jsonl, .csv or .parquet")
    else:
        try:
            with path.open("wb") as file:
                if path.suffix == ".parquet":
                    _write_parquet(frames, file)
                else:
                    _write_text(frames, file, as_csv=path.suffix == ".csv")
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None


def _write_text(frames: Iterable[pl.DataFrame], file: BinaryIO, *, as_csv: bool) -> None:
    for index, frame in enumerate(frames):
        file.write(frame.write_csv(include_header=not index).encode() if as_csv else json_lines(frame))
        file.flush()


def _write_parquet(frames: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    """Write frames to one file by way of pieces on disk, since Polars cannot append to a Parquet file."""
    with TemporaryDirectory(prefix="streamwatch-") as folder:
        for index, frame in enumerate(frames):
            frame.write_ipc(Path(folder, f"{index:09}.arrow"), compression="lz4")
        pl.scan_ipc(sorted(Path(folder).iterdir())).sink_parquet(file)


def write_topic(frames: Iterable[pl.DataFrame], cluster: ClusterSettings, topic: str) -> None:
    from kafka import KafkaProducer
    from kafka.errors import KafkaError

    from streamwatch.sources.kafka.cluster import connect

    producer = connect(KafkaProducer, cluster, linger_ms=20, batch_size=200_000, max_block_ms=20_000)
    try:
        for frame in frames:
            lines = json_lines(frame).splitlines()
            sent = [
                producer.send(topic, line, key=id.encode())
                for id, line in zip(frame["id"], lines, strict=True)
            ]
            producer.flush()
            for future in sent:  # Flushing takes a failed send for a finished one.
                future.get()
    except KafkaError as error:
        raise UnavailableError(f"cannot write to the topic {topic}: {error}") from error
    finally:
        producer.close(timeout=5)

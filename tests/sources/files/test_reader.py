import gzip
import hashlib
import io
import sys
import threading
from datetime import UTC, datetime

import polars as pl
import pytest

from streamwatch.errors import InputError
from streamwatch.sources.files import parquet
from streamwatch.sources.table import OFFSET

FRAME = pl.DataFrame({"id": ["a", "b", "c"], "score_a": [0.5, 1.5, 2.5]})


def written(frame, kind):
    content = io.BytesIO()
    getattr(frame, f"write_{kind}")(content)
    return content.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("kind", ["csv", "ndjson", "parquet"])
def test_stdin_in_any_format_is_hashed_and_can_be_read_twice(files, monkeypatch, kind, pack):
    content = pack(written(FRAME, kind))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    source = files("-")
    for _ in range(2):
        assert [table.frame.select(FRAME.columns).rows() for table in source] == [FRAME.rows()]
    assert (source.sha256(), source.progress) == (hashlib.sha256(content).hexdigest(), 1)


def test_globs_are_sorted_and_a_file_counts_once(files, tmp_path):
    for name in ("b.csv", "a[1].csv"):
        FRAME.write_csv(tmp_path / name)
    (tmp_path / "link.csv").symlink_to(tmp_path / "b.csv")
    (tmp_path / "nothing.csv").touch()
    source = files(tmp_path / "*.csv", tmp_path / "a[1].csv")
    assert [(table.origin, source.progress) for table in source] == [
        (str(tmp_path / "a[1].csv"), 0.5),
        (str(tmp_path / "b.csv"), 1),
    ]


@pytest.mark.parametrize(
    ("name", "message"), [("x.csv", "no such file"), ("*.csv", "no file matches"), ("", "no Parquet files")]
)
def test_nothing_to_read_is_an_error(files, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        files(tmp_path / name)


def test_a_partitioned_folder_gives_the_columns_in_its_names(files, tmp_path):
    for folder in ("experiment=007", "experiment=a%2Fb", "_temporary"):
        (tmp_path / folder).mkdir()
        FRAME.write_parquet(tmp_path / folder / "part-0.parquet")
    assert [table.frame["experiment"].to_list() for table in files(tmp_path)] == [["007"] * 3, ["a/b"] * 3]


def test_parquet_structs_and_types(read):
    noon = datetime(2024, 1, 31, 12, tzinfo=UTC)
    frame = pl.DataFrame({"Model": [{"Version": "1.10"}, None], "Timestamp": noon, "id": "007"})
    rows = read(written(frame.cast({"id": pl.Categorical}), "parquet"))
    assert (rows["model.version"], rows["timestamp"], rows["id"]) == (["1.10", None], [noon] * 2, ["007"] * 2)
    assert b'"model.version": "1.10"' in rows["raw"][0]


def test_parquet_comes_in_slices_with_row_numbers(files, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "ROWS", 2)
    FRAME.write_parquet(tmp_path / "events")
    assert [table.frame[OFFSET].to_list() for table in files(tmp_path / "events")] == [[1, 2], [3]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (written(FRAME, "parquet")[:-20], "cannot be read as Parquet"),
        (written(pl.DataFrame({"old": [1]}), "parquet"), "It has 'old'"),
        (written(pl.DataFrame({"score_a": [[1]]}), "parquet"), "one value per row"),
    ],
    ids=["cut short", "other columns", "lists"],
)
def test_unusable_parquet_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_reading_alone_hashes_nothing(files, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(written(FRAME, "csv"))))
    started = []
    monkeypatch.setattr(threading.Thread, "start", lambda thread: started.append(thread.name))
    assert sum(table.frame.height for table in files("-")) == 3
    assert "sha256" not in started

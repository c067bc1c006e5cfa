import pytest

from streamwatch.settings.root import Settings
from streamwatch.sources.files import Files, csv_tables, json_lines
from streamwatch.sources.table import ERROR, OFFSET

WANTED = {
    "experiment": "text",
    "id": "text",
    "model.version": "text",
    "score_a": "number",
    "score_b": "number",
    "timestamp": "time",
}


@pytest.fixture
def files():
    def make(*patterns, **mapping):
        settings = Settings(mappings=[mapping], limits={"record_bytes": 2000})
        return Files([str(pattern) for pattern in patterns], settings, lambda _: WANTED)

    return make


@pytest.fixture
def read(tmp_path, files):
    """The content as a dict of columns, with `line`, `error` and `raw`."""

    def columns(content, **mapping):
        path = tmp_path / "events"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        rows = [
            row | {"line": row[OFFSET], "error": row.get(ERROR), "raw": table.raw(index)}
            for table in files(path, **mapping)
            for index, row in enumerate(table.frame.iter_rows(named=True))
        ]
        return {name: [row.get(name) for row in rows] for name in (*WANTED, "line", "error", "raw")}

    return columns


@pytest.fixture(params=[40, 1 << 20], ids=["small blocks", "one block"])
def any_blocks(request, monkeypatch):
    for module in (csv_tables, json_lines):
        monkeypatch.setattr(module, "BLOCK_BYTES", request.param)

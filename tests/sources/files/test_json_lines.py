import json

import pytest

from streamwatch.errors import InputError

pytestmark = pytest.mark.usefixtures("any_blocks")

RECORDS = [
    {"id": "007", "score_a": 0.5, "model": {"version": "1.10"}},
    {" ID": "}", "Score A": 2, "Model.Version": "2"},
]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        "\ufeff\r\n" + LINES.replace("\n", "\r\n \r\n"),
        LINES.replace("\n", ""),
        json.dumps(RECORDS),
        "\ufeff" + json.dumps(RECORDS, indent=2),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    ],
)
def test_layouts_and_spellings_read_alike(read, content):
    rows = read(content)
    assert (rows["id"], rows["score_a"], rows["model.version"]) == (["007", "}"], [0.5, 2], ["1.10", "2"])


def test_bad_lines_cost_only_themselves(read):
    rows = read(b'{"id": "cut\n{"id": "a"}\n\n\xff{\n[]\n{"id": "b"}')
    assert rows["line"] == [1, 2, 4, 5, 6]
    assert rows["error"] == ["invalid_json", None, "invalid_json", "not_an_object", None]
    assert rows["raw"][2] == b"\xff{"


def test_a_spelling_that_first_comes_late_is_found(read):
    assert read('{"id": "a"}\n' * 300 + '{"id": "b", "Experiment": "x"}\n')["experiment"][-1] == "x"


def test_an_array_longer_than_the_buffer_keeps_its_lines(read):
    rows = read(json.dumps([{"score_a": number} for number in range(2000)], indent=1))
    assert (rows["score_a"], rows["line"]) == (list(range(2000)), list(range(2, 6000, 3)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"data": [{"id": 1}], "meta": {"page": 1}}', "none of the event fields.*'data', 'meta.page'"),
        ('{"id": 1, "ID": 2}', "both 'id' and 'ID'"),
        ('[\n{"id": 1},\n{"id": }]', "line 3.*not valid JSON"),
    ],
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)

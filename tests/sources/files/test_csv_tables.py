import csv
import gzip
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamwatch.errors import InputError

pytestmark = pytest.mark.usefixtures("any_blocks")
shared_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])

PLAIN = "id,score_a,score_b\n007,0.5,-2\n1.10,1.25,3\n"
LAYOUTS = {
    "plain": PLAIN,
    "BOM and CRLF": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "CR CR LF": PLAIN.replace("\n", "\r\r\n"),
    "no last line end": PLAIN.strip(),
    "gzip": gzip.compress(PLAIN.encode()),
    "tabs": PLAIN.replace(",", "\t"),
    "decimal commas": "id;score_a;score_b\n007;0,5;-2\n1.10;1,25;3\n",
    "sep line": "sep=^\n" + PLAIN.replace(",", "^"),
    "quoted": '"id","score_a","score_b"\r\n"007","0,5","-2"\r\n"1.10","1,25","3"\r\n',
    "padded": ' ID , Score A, SCORE-B\n "007" , 0.5, -2\n1.10 , 1.25, 3\n',
    "kept as text": 'id,score_a,score_b\n="007",0.5,-2\n"=""1.10""",1.25,3\n',
    "titles": 'The "best test; so far\nExperiment,ranker\n\n,,\n' + PLAIN,
    "empty rows": "id,score_a,score_b\n\n007,0.5,-2\n,,\n  \n1.10,1.25,3\n,,,,\n\n",
    "repeated header": "id,score_a,score_b\n007,0.5,-2\n\ufeffid,score_a,score_b\n1.10,1.25,3\n",
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "in rows only": "id,score_a,score_b\n007,0.5,-2,\n1.10,1.25,3,\n",
    "in the header only": PLAIN.replace("score_b", "score_b,"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_read_alike(read, layout):
    rows = read(LAYOUTS[layout])
    assert (rows["id"], rows["score_a"], rows["score_b"]) == (["007", "1.10"], [0.5, 1.25], [-2, 3])
    assert rows["error"] == [None, None]


def test_bad_rows_cost_only_themselves_and_keep_their_lines(read):
    rows = read(
        f'Title\nid,score_a\n"two\nlines",1\nshort\n\nlong,0,5\n"open,2\n5" disk,3\n{"x" * 3000},4\nz,5\nTotal,15\n'
    )
    outcomes = [error or name for error, name in zip(rows["error"], rows["id"], strict=True)]
    assert dict(zip(rows["line"], outcomes, strict=True)) == {
        3: "two\nlines",
        5: "ragged_row",
        7: "ragged_row",
        8: "unclosed_quote",
        9: '5" disk',
        10: "too_large",
        11: "z",
        12: "total_row",
    }
    assert rows["raw"][1:4] == [b"short", b"long,0,5", b'"open,2']


def test_a_long_and_a_short_row_do_not_cancel_out(read):
    assert read("id,score_a,note\na,1,x\nb,0,5,x\nc,2\n")["error"] == [None, "ragged_row", "ragged_row"]


def test_an_experiment_may_be_called_total(read):
    assert set(read("experiment,score_a\n" + "total,1\n" * 11)["error"]) == {None}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\nold;new\n1;2\n", "none of the event fields.*'old', 'new'"),
        ("Score A,score_a\n1,2\n", "both 'Score A' and 'score_a'"),
        (PLAIN + "id,score_b,score_a\n3,4,5\n", "line 4: a second header"),
        ((PLAIN + "é,1,2\n").encode("cp1252"), "line 4: not UTF-8"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
        (PLAIN.encode("utf-16-le"), "not UTF-8"),
        (b"PK\x03\x04\x14\x00", "spreadsheet"),
        (gzip.compress(PLAIN.encode())[:-12], "cut short"),
        ("\n", "is empty"),
    ],
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@shared_fixtures
@given(st.lists(st.text('ab,;"\n é', max_size=8).map("<{}>".format), min_size=1), st.sampled_from([0, 1]))
def test_what_pythons_csv_module_writes_comes_back(read, ids, quoting):
    text = io.StringIO()
    csv.writer(text, quoting=quoting).writerows([("score_a", "id"), *enumerate(ids)])
    rows = read(text.getvalue())
    assert (rows["id"], rows["score_a"]) == (ids, list(range(len(ids))))


@shared_fixtures
@given(
    st.lists(st.sampled_from([*'",;\n\r\0 1./:-x%', "01/02/", "2024", '""', "1,5"]), max_size=40).map("".join)
)
def test_any_text_is_read_or_refused(read, body):
    try:
        rows = read(f"id,score_a,timestamp\n{body}\n")
    except InputError:
        return
    assert rows["line"] == sorted(set(rows["line"]))
    assert all(raw.decode().replace("\r", "\n") in body.replace("\r", "\n") for raw in rows["raw"])

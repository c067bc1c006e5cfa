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
    "gzip": gzip.compress(PLAIN.encode(), mtime=0),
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
    "spaces": PLAIN.replace(",", " "),
    "aligned": "  id  score_a score_b\r\n 007      0.5      -2 \r\n1.10     1.25       3\r\n",
    "R's row names": '"id" "score_a" "score_b"\n"x y" "007" 0.5 -2\n"9" "1.10" 1.25 3\n',
    "R's, with commas": '"id","score_a","score_b"\n"1","007",0.5,-2\n"2","1.10",1.25,3\n',
    "R's, unquoted": "id\tscore_a\tscore_b\n1\t007\t0.5\t-2\n5\t1.10\t1.25\t3\n",
    "many blank lines first": "\n" * 300 + PLAIN,
    "in the header only": PLAIN.replace("score_b", "score_b,"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_read_alike(read, layout):
    rows = read(LAYOUTS[layout])
    assert (rows["id"], rows["score_a"], rows["score_b"]) == (["007", "1.10"], [0.5, 1.25], [-2, 3])
    assert rows["error"] == [None, None]


@pytest.mark.parametrize(
    ("content", "layout"),
    [
        ("\ufeff007,0.5,-2\n1.10,1.25,3\n", {}),
        ("007;0,5;-2\n1.10;1,25;3\n", {}),
        ("007   0.5 -2\n1.10 1.25  3\n", {}),
        ("007\t 0.5 -2\n1.10 1.25\t3\n", {"separator": "space"}),
        ("007:0.5:-2\n1.10:1.25:3\n", {"separator": ":"}),
        ("query,old,new\n007,0.5,-2\n1.10,1.25,3\n", {}),
        ("q,old,new\na,007,0.5,-2\nb,1.10,1.25,3\n", {"columns": ["", "id", "score_a", "score_b"]}),
    ],
)
def test_columns_can_be_named_in_place_of_a_header(read, content, layout):
    rows = read(content, **{"columns": ["id", "score_a", "score_b"]} | layout)
    assert (rows["id"], rows["score_a"], rows["score_b"]) == (["007", "1.10"], [0.5, 1.25], [-2, 3])


def test_a_first_row_without_its_score_is_no_header(read):
    assert read("a,NA\nb,1\n", columns=["id", "score_a"])["id"] == ["a", "b"]


def test_names_that_fit_no_row_are_refused(read):
    with pytest.raises(InputError, match="2 columns are named, but no row has that many"):
        read("a,1,2\n", columns=["id", "score_a"])


def test_an_empty_field_between_single_spaces_is_missing(read):
    assert read("score_a id score_b\n1  2\n3 x 4\n")["id"] == [None, "x"]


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
        ("old new\n1 2\n", "none of the event fields.*'old', 'new'"),
        ("Old score,New score\n1,2\n", "none of the event fields.*'Old score', 'New score'"),
        ("q1,0.5,0.6\nq2,0.1,0.2\n", "no header line.*--columns"),
        (PLAIN.replace(",", ":"), "--separator"),
        ("id,score_a,score_b\n1,0,5,2\n2,1,5,3\n", "names 3 columns, but the rows have 4"),
        ('"id" "at" "score_a"\n"a" 2024-01-01 10:00 1\n"b" 2024-01-01 10:00 1\n', "rows have 4"),
        ("Score A,score_a\n1,2\n", "both 'Score A' and 'score_a'"),
        (PLAIN + "id,score_b,score_a\n3,4,5\n", "line 4: a second header"),
        ((PLAIN + "é,1,2\n").encode("cp1252"), "line 4: not UTF-8"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
        (PLAIN.encode("utf-16-le"), "not UTF-8"),
        (b"PK\x03\x04\x14\x00", "spreadsheet"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-12], "cut short"),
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

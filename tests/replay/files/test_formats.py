"""Every file format and encoding of one table yields the same events."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from datetime import datetime

import duckdb
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xopen import xopen

from models.catalog.item import Item
from models.errors import ForebayError
from tests.replay.reading import read_content, read_path, write_file

ROWS = [
    ["user_id", "item_id", "timestamp", "title"],
    ["007", "b1", "2024-01-31 10:00:00", "Crème, brûlée £5"],
    ["zoë", "0042", "2024-01-30 09:30:00", 'The 7" “single”'],
]
EXPECTED_EVENTS = [
    {"user": "zoë", "item": "0042", "time": 1706607000, "seq": 2},
    {"user": "007", "item": "b1", "time": 1706695200, "seq": 1},
]
EXPECTED_ITEMS = {
    "b1": Item("Crème, brûlée £5", inferred=True),
    "0042": Item('The 7" “single”', inferred=True),
}


def make_csv(rows=ROWS, **dialect):
    output = io.StringIO()
    csv.writer(output, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return output.getvalue()


def make_zip(**members):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return output.getvalue()


def make_workbook(**sheets):
    workbook, output = openpyxl.Workbook(), io.BytesIO()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(output)
    return output.getvalue()


DOCUMENTS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
JSON_LINES = "".join(json.dumps(document) + "\n" for document in DOCUMENTS)
TYPED_ROWS = [ROWS[0], *([u, i, datetime.fromisoformat(t), title] for u, i, t, title in ROWS[1:])]
CONTENT_BY_FORMAT = {
    "clean": make_csv(),
    "tabs": make_csv(delimiter="\t"),
    "semicolons": make_csv(delimiter=";"),
    "bars": make_csv(delimiter="|"),
    "all quoted": make_csv(quoting=csv.QUOTE_ALL),
    "crlf": make_csv(lineterminator="\r\n"),
    "cr": make_csv(lineterminator="\r"),
    "no last line end": make_csv().rstrip(),
    "bom": make_csv().encode("utf-8-sig"),
    "utf-16": make_csv().encode("utf-16"),
    "utf-16 with no bom": make_csv().encode("utf-16-le"),
    "windows-1252": make_csv().encode("cp1252"),
    "blank rows": "\n" + make_csv([ROWS[0], [], ROWS[1], [" "], [""] * 4, ROWS[2], []]),
    "title": "Sales by user, January\nExported: 2024-02-01\n\n" + make_csv(),
    "excel's separator line": "sep=;\n" + make_csv(delimiter=";"),
    "spaces": make_csv([[f" {cell}\xa0\t" for cell in row] for row in ROWS]),
    "columns reversed": make_csv([row[::-1] for row in ROWS]),
    "trailing separator": make_csv([ROWS[0], *([*row, ""] for row in ROWS[1:])]),
    "gzip": gzip.compress(make_csv().encode()),
    "bzip2": bz2.compress(make_csv().encode()),
    "xz": lzma.compress(make_csv().encode()),
    "zip": make_zip(events=make_csv()),
    "json lines": JSON_LINES,
    "json lines, gzip, blank lines": gzip.compress(JSON_LINES.replace("\n", "\r\n\r\n").encode()),
    "json array": json.dumps(DOCUMENTS, indent=2),
    "xlsx": make_workbook(sales=TYPED_ROWS),
    "xlsx with a cover and a title": make_workbook(
        cover=[["Report"]], sales=[["Sales"], [], *TYPED_ROWS]
    ),
}


@pytest.mark.parametrize("format_name", CONTENT_BY_FORMAT)
def test_every_format_yields_the_same_events(tmp_path, format_name):
    result = read_content(tmp_path, CONTENT_BY_FORMAT[format_name])
    assert (result.events, result.items, result.skipped) == (EXPECTED_EVENTS, EXPECTED_ITEMS, {})


def test_zstandard_is_decompressed(tmp_path):
    with xopen(tmp_path / "events.zst", "wt", encoding="utf-8", threads=0) as output:
        output.write(make_csv())
    assert read_path(tmp_path / "events.zst").events == EXPECTED_EVENTS


def test_parquet_with_typed_columns_and_glob_characters_in_its_name(tmp_path):
    duckdb.execute(f"""COPY (FROM (VALUES
        (17850.0::DOUBLE, 9007199254740993, TIMESTAMPTZ '2024-01-31 11:00:00+01', [['A', 'B']]),
        ('nan'::DOUBLE, 2, TIMESTAMPTZ '2024-01-31 11:00:00+01', NULL)
    ) rows(user_id, item_id, ts, categories)) TO '{tmp_path}/plain.parquet'""")
    result = read_path((tmp_path / "plain.parquet").rename(tmp_path / "it's [1]*.parquet"))
    assert result.events == [
        {"user": "17850", "item": "9007199254740993", "time": 1706695200, "seq": 1}
    ]
    assert result.items["9007199254740993"].categories == (("A", "B"),)
    assert result.skipped == {"no user": [2]}


def test_standard_input_is_read(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CONTENT_BY_FORMAT["gzip"])))
    assert read_path("-").events == EXPECTED_EVENTS


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_encoding_is_detected_from_a_late_non_ascii_character(tmp_path, encoding):
    content = "user,item\n" + "someone,something\n" * 10_000 + "zoë,café\n"
    assert read_content(tmp_path, content.encode(encoding)).pairs[-1] == ("zoë", "café")


def test_flags_override_dialect_detection(tmp_path):
    flags = ("--header", "item,user", "--separator", "~", "--encoding", "cp1251", "--quote", "")
    assert read_content(tmp_path, '"чай~u1\n'.encode("cp1251"), *flags).pairs == [("u1", '"чай')]


def test_sheet_integers_and_row_numbers_are_preserved(tmp_path):
    rows = [[], ["Orders"], ["user", "item"], [17850, 12], [None, "a\nb"], [None, 5]]
    result = read_content(tmp_path, make_workbook(a=rows, b=rows[:4]), "--sheet", "a")
    assert (result.pairs, result.skipped) == ([("17850", "12")], {"no user": [5, 6]})


@pytest.mark.parametrize(
    ("content", "error_pattern"),
    [
        ("", "is empty"),
        ("user,item\n", "holds no events"),
        ("user,item\n,a\n", r"no events; skipped 1 row: no user \(line 2\)"),
        ("1,2\n3,4\n", "found no user column.*--user-column.*--header"),
        ('user,item\na,1\nb,"2\nc,3\n', "quote on or after line 3 is never closed"),
        ('Title\nuser,item\na,1\nb,"2" x\n', "line 4 has a stray quote"),
        ("user,item\na,1\nb,2,3,4,5,6,7,8,9\n", "line 3 has far more fields"),
        (CONTENT_BY_FORMAT["gzip"][:-20], "damaged or cut short"),
        (CONTENT_BY_FORMAT["xz"][:40] + b"x" * 99, "damaged or cut short"),
        (b"\x28\xb5\x2f\xfd" + b"x" * 99, "damaged or cut short"),
        (b"PAR1 and no more", "damaged or cut short"),
        (CONTENT_BY_FORMAT["xlsx"][:500], "damaged or cut short"),
        ('[{"user": "a", "item": "b"}, {"user"', "damaged or cut short"),
        (json.dumps(DOCUMENTS[0], indent=2), "an object a line"),
        (make_zip(a="", b=""), "holds 2 files"),
        (make_workbook(a=TYPED_ROWS, b=TYPED_ROWS), "--sheet"),
        (bytes(range(256)) * 9, "--encoding"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "bytes",
)
def test_an_invalid_file_raises_with_its_name_and_cause(tmp_path, content, error_pattern):
    with pytest.raises(ForebayError, match=f"events: .*{error_pattern}"):
        read_content(tmp_path, content)


def test_a_missing_file_or_a_directory_raises(tmp_path):
    with pytest.raises(ForebayError, match="absent: No such file"):
        read_path(tmp_path / "absent")
    with pytest.raises(ForebayError, match="Is a directory"):
        read_path(tmp_path)


IDS = st.text("ab7é雪,;|\"\\'{ ", max_size=6).map(lambda middle: f"x{middle}y")


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.tuples(IDS, IDS), min_size=1, max_size=20), st.sampled_from(",;\t|"))
def test_arbitrary_ids_round_trip_with_every_separator(tmp_path_factory, pairs, separator):
    content = make_csv([("user", "item"), *pairs], delimiter=separator)
    assert read_path(write_file(tmp_path_factory.mktemp("ids") / "events", content)).pairs == pairs

import json

import duckdb
import pytest

from streams.messages.config import InputConfig
from streams.messages.decoder import EventDecoder
from tests.replay.reading import read_content, read_path


def test_events_are_in_time_order_with_the_row_number_as_seq(tmp_path):
    result = read_content(tmp_path, "user,item,time\na,1,30\nb,2,10\nc,3,10\n")
    assert [(e["user"], e["seq"]) for e in result.events] == [("b", 2), ("c", 3), ("a", 1)]
    assert result.keys == ["b", "c", "a"]


def test_a_file_with_no_times_gets_time_zero(tmp_path):
    assert read_content(tmp_path, "user,item\nb,2\na,1\n").events == [
        {"user": "b", "item": "2", "time": 0, "seq": 1},
        {"user": "a", "item": "1", "time": 0, "seq": 2},
    ]


def test_decimal_suffixes_are_stripped_only_from_all_integer_columns(tmp_path):
    result = read_content(tmp_path, "user,item\n17850.0,2.0\n007,2.5\nNA,1\n12.00,007\n")
    assert result.pairs == [("17850", "2.0"), ("007", "2.5"), ("12", "007")]


def test_skipped_rows_are_reported_by_reason_with_line_numbers(tmp_path):
    lines = [
        "Report",
        "user,item,time,note",
        'a,1,10,"spans\n\nthree lines"',
        "",
        ",2,10,",
        "NA,3,10,",
        "b,,10,",
        "c,4,,",
        "d,5,later,",
        "e,6,10,one,too many",
        "user,item,time,note",
        "5.41312E+11,7,10,",
    ]
    result = read_content(tmp_path, "\r\n".join(lines))
    assert result.pairs == [("a", "1")]
    assert result.skipped == {
        "no user": [7, 8],
        "no item": [9],
        "no time": [10],
        "unreadable time": [11],
        "too many fields": [12],
        "a repeated header": [13],
        "an id such as 5.41E+11, whose digits a spreadsheet dropped": [14],
    }
    assert "spans lines in 1 of its rows, first at line 3" in result.log
    assert "skipped 2 rows: no user (lines 7, 8)" in result.log


def test_exactly_the_rows_that_a_worker_would_reject_are_skipped(tmp_path):
    rows = [
        {"user": "é" * 128, "item": "x" * 256, "time": 1},
        {"user": "é" * 129, "item": "i", "time": 1},
        {"user": "u", "item": "a\x07b", "time": 1},
        {"user": "u", "item": "i", "time": -5},
        {"user": "u", "item": "i", "time": "2999-01-01"},
        {"user": "u", "item": "i", "time": 1, "type": "forget"},
        {"user": "u", "time": 1, "type": "merge"},
    ]
    result = read_content(tmp_path, "\n".join(map(json.dumps, rows)) + "\n{broken\n[1]\n")
    assert result.pairs == [("é" * 128, "x" * 256)]
    assert {reason.split(":")[0]: lines for reason, lines in result.skipped.items()} == {
        "bad id": [2, 3],
        "bad time": [4],
        "future time": [5],
        "unexpected item": [6],
        "missing id": [7],
        "not a JSON object": [8, 9],
    }


def test_a_return_is_not_a_purchase(tmp_path):
    quantities = ["6", "-1", "(2)", "−3", "4-", "0", "1.5"]
    result = read_content(
        tmp_path, "user,item,Quantity\n" + "".join(f"u,{q}x,{q}\n" for q in quantities)
    )
    assert [(e["item"], e["type"]) for e in result.events] == [
        ("6x", "purchase"),
        ("1.5x", "purchase"),
    ]
    assert "skipped 4 rows: a return" in result.log
    assert result.skipped["none sold"] == [7]


def test_common_type_names_are_resolved(tmp_path):
    names = ["View", "addtocart", "transaction", "Refund", "wish'list", ""]
    result = read_content(
        tmp_path, "user,item,event\n" + "".join(f"u,i,{name}\n" for name in names)
    )
    assert [e.get("type") for e in result.events] == ["view", "cart", "purchase", "wish'list", None]
    assert result.skipped == {"a return, not a purchase": [5]}


def test_event_names_map_types_and_skip_unmapped_rows(tmp_path):
    content = "user,item,event\nu,1,Kauf\nu,2,view\nu,3,\n"
    result = read_content(tmp_path, content, "--event-names", '{"Kauf": "purchase"}')
    assert [e["type"] for e in result.events] == ["purchase"]
    assert result.skipped == {"unrelated event": [3, 4]}


def test_min_rating_skips_lower_and_missing_ratings(tmp_path):
    content = "user;item;rating\nu;1;3,5\nu;2;4\nu;3;good\nu;4;4,5\n"
    result = read_content(tmp_path, content, "--min-rating", "4")
    assert result.pairs == [("u", "2"), ("u", "4")]
    assert result.skipped == {"below --min-rating": [2], "no rating for --min-rating": [4]}


SESSION_EVENTS = "user_id,session,item,time\n,s1,a,1\nann,s1,b,2\nann,s1,c,3\nbob,s2,d,4\n,s3,e,5\n"


def test_a_fallback_column_keeps_sessions_and_merges_them_at_login(tmp_path):
    result = read_content(
        tmp_path, SESSION_EVENTS, "--user-column", "user_id", "--user-column", "session"
    )
    assert result.pairs == [
        *[("s1", "a"), ("ann", "b"), ("ann", None), ("ann", "c"), ("bob", "d"), ("s3", "e")]
    ]
    assert result.events[2] == {"user": "ann", "time": 2, "type": "merge", "from": "s1"}
    assert result.keys[2] == "s1"


def test_a_fallback_column_is_suggested_but_not_applied(tmp_path):
    result = read_content(tmp_path, SESSION_EVENTS)
    assert result.skipped == {"no user": [2, 6]}
    assert "--user-column user_id --user-column session" in result.log


def test_forget_and_merge_rows_become_valid_messages(tmp_path):
    result = read_content(
        tmp_path, "user,item,time,type,from\nb,,,forget,\na,1,5,view,x\nb,,6,merge,a\n"
    )
    assert result.events == [
        {"user": "a", "item": "1", "time": 5, "type": "view", "seq": 2},
        {"user": "b", "time": 6, "type": "merge", "from": "a"},
        {"user": "b", "type": "forget"},
    ]
    values = [json.dumps(event).encode() for event in result.events]
    assert EventDecoder(InputConfig()).decode("", values, [0] * 3).rejections == []


def test_printed_messages_round_trip(tmp_path):
    events = read_content(tmp_path, "user,item,time,type\na,1,30.25,cart\nb,007,10,\n").events
    assert read_content(tmp_path, "\n".join(map(json.dumps, events))).events == events


NESTED_EVENTS = [
    {"anonymousId": "v1", "event": "Viewed", "at": 1, "properties": {"id": 7}},
    {"anonymousId": "v1", "event": "Page", "at": 2},
    {"userId": "ann", "anonymousId": "v1", "event": "Login", "at": 3},
    {
        **{"userId": "ann", "anonymousId": "v1", "event": "Ordered", "at": 4},
        "properties": {"products": [{"id": 8}, {"id": 9}]},
    },
]
MAPPING_FLAGS = (
    *("--user-field", "userId", "--user-field", "anonymousId", "--time-field", "at"),
    *("--item-field", "properties.id", "--item-field", "properties.products[].id"),
    *("--type-field", "event", "--event-names", '{"Viewed": "view", "Ordered": "purchase"}'),
)


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_field_mapping_reads_nested_fields_and_arrays(tmp_path, suffix):
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, NESTED_EVENTS)))
    extra = "SELECT *, 'nan'::DOUBLE price, 1 AS file"
    duckdb.execute(f"COPY ({extra} FROM '{tmp_path}/in.jsonl') TO '{tmp_path}/in.parquet'")
    result = read_path(tmp_path / f"in.{suffix}", *MAPPING_FLAGS)
    assert [(e["user"], e["type"], e.get("item") or e["from"]) for e in result.events] == [
        ("v1", "view", "7"),
        ("ann", "merge", "v1"),
        ("ann", "purchase", "8"),
        ("ann", "purchase", "9"),
    ]
    assert result.times == [1, 3, 4, 4]
    assert result.skipped == {"unrelated event": [2]}


def test_non_scalar_ids_are_skipped(tmp_path):
    rows = [{"user": "u", "item": item} for item in ("[a]", ["a", "b"], {"id": 1}, True, 5)]
    for flags in ((), ("--user-field", "user")):
        result = read_content(tmp_path, "\n".join(map(json.dumps, rows)), *flags)
        assert result.pairs == [("u", "[a]"), ("u", "5")]
        assert list(result.skipped.values()) == [[2, 3, 4]]

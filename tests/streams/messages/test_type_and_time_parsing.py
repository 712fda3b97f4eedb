"""Files, canonical topics and mapped topics parse types and times identically."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streams.messages.config import InputConfig
from streams.messages.decoded_batch import ForgetRequest, MergeRequest
from streams.messages.decoder import EventDecoder
from streams.messages.event_types import EventType
from streams.messages.mapping import MappingConfig
from tests.replay.reading import read_content
from tests.streams.messages.batches import SENT_TIME, decode_records, get_reasons, get_rows

SPELLINGS = {
    "view": ["VIEW", "view_item", "Product Viewed", "click", "clicks", "views", "select_item"],
    "cart": ["add_to_cart", "AddToCart", "carts", "Product Added"],
    "purchase": ["Purchase", "Order Completed", "orders", "transaction", "purchases"],
    "dislike": ["Disliked"],
}
IGNORED = [
    *("impression", "Impressions", "view_item_list", "Product List Viewed", "remove_from_cart"),
    *("Product Removed", "refund", "Order Refunded", "returns", "cancel", "Order Cancelled"),
]
TIMES = {
    1_600_000_000.123456: [
        *(1_600_000_000_123_456, "1600000000123456", "1600000000,123456", "1.600000000123456E9"),
        *("2020-09-13 12:26:40.123456 UTC", "2020-09-13T12:26:40.123456789Z"),
    ],
    1_600_000_000.25: [1_600_000_000_250_000_000, "1600000000250000000", 1_600_000_000_250],
    1_600_000_000: [
        *("2020-09-13 12:26:40 UTC", "2020/09/13 12:26:40", "2020-09-13 07:26:40 -0500"),
        *("Sun, 13 Sep 2020 12:26:40 GMT", "September 13, 2020 12:26:40\u202fp.m."),
        *("13/Sep/2020:05:26:40 -0700", "13.09.2020 12:26:40", "Sun Sep 13 12:26:40 2020"),
        *("2020-09-13 1:26:40 PM +01:00", "20200913T122640Z", " 2020-09-13 12:26:40 "),
    ],
}
parametrize_topics = pytest.mark.parametrize("sources", [(), ("shop",)], ids=["plain", "mapped"])


def make_events(field, values):
    return [{"user": "u", "item": "i", "time": 5, field: value} for value in values]


def read_events(directory, events, *flags):
    return read_content(directory, "\n".join(map(json.dumps, events)), *flags)


@parametrize_topics
def test_type_names_decode_as_their_canonical_type(sources):
    for name, spellings in SPELLINGS.items():
        decoded = decode_records(*make_events("type", spellings), source_topic=sources)
        assert get_rows(decoded) == get_rows(
            decode_records(*make_events("type", [name] * len(spellings)))
        )
        assert not decoded.unknown_types


def test_files_resolve_skip_and_report_the_same_types(tmp_path):
    spellings = [spelling for group in SPELLINGS.values() for spelling in group]
    result = read_events(tmp_path, make_events("type", [*spellings, *IGNORED, "hover"]))
    expected = [name for name, group in SPELLINGS.items() for _ in group]
    assert [event["type"] for event in result.events] == [*expected, "hover"]
    assert "skipped 2 rows: its type does not express interest (impression)" in result.log
    assert "unknown types count as views unless set in --event-types: 'hover'\n" in result.log


@parametrize_topics
def test_ignored_types_are_counted_and_need_no_item(sources):
    itemless = [{"user": "u", "type": name} for name in IGNORED]
    forget = {"user": "u", "type": "forget"}
    decoded = decode_records(*make_events("type", IGNORED), *itemless, forget, source_topic=sources)
    assert (decoded.user_ids, decoded.rejections, decoded.unknown_types) == ([], [], {})
    assert decoded.ignored_count == 2 * len(IGNORED)
    assert decoded.forgets == [ForgetRequest("u", SENT_TIME, False, preceding_event_count=0)]


def test_an_ignored_type_is_a_valid_target_of_event_names(tmp_path):
    names = {"Shown": "impression", "Seen": "view"}
    events = make_events("type", names)
    decoded = decode_records(
        *events, source_topic=("shop",), mapping=MappingConfig(event_names=names)
    )
    assert (len(decoded.user_ids), decoded.ignored_count) == (1, 1)
    result = read_events(tmp_path, events, "--event-names", json.dumps(names))
    assert result.skipped == {"its type does not express interest (impression)": [1]}


def test_a_configured_type_overrides_a_spelling_in_any_case(tmp_path):
    weights = {"Click": 2, "refund": 0.5, "PURCHASE": 9}
    events = make_events("type", ["CLICK", "clicks", "Refund", "Order Completed", "view_item"])
    event_types = {name: EventType(weight) for name, weight in weights.items()}
    flag = json.dumps({name: {"weight": weight} for name, weight in weights.items()})
    for messages in (events, read_events(tmp_path, events, "--event-types", flag).events):
        assert decode_records(*messages, event_types=event_types).weights.tolist() == [
            2,
            2,
            0.5,
            9,
            1,
        ]


def test_unknown_types_are_counted_by_truncated_name():
    decoded = decode_records(
        *make_events("type", ["hover", "hover", "x" * 99]), {"type": "rejected"}
    )
    assert decoded.unknown_types == {"hover": 2, "x" * 64: 1}
    assert decoded.weights.tolist() == [1, 1, 1]


def test_types_resolve_after_the_spelling_cache_overflows():
    names = [*map(str, range(5000)), "Purchase", None]
    decoded = decode_records(*make_events("type", names), decoder=EventDecoder(InputConfig()))
    assert get_rows(decoded)[-2:] == get_rows(
        decode_records(*make_events("type", ["purchase", None]))
    )


@parametrize_topics
def test_forget_and_merge_match_in_any_case(sources):
    merge = {"user": "a", "type": "MERGE", "from": "x"}
    decoded = decode_records({"user": "a", "type": "Forget"}, merge, source_topic=sources)
    assert decoded.forgets == [ForgetRequest("a", SENT_TIME, False, 0)]
    assert decoded.merges == [MergeRequest("a", "x", SENT_TIME)]


@pytest.mark.parametrize("seconds", TIMES)
def test_time_formats_give_identical_seconds(tmp_path, seconds):
    events = make_events("time", TIMES[seconds])
    expected = [seconds] * len(events)
    assert read_events(tmp_path, events).times == expected
    assert decode_records(*events).times.tolist() == expected
    assert decode_records(*events, source_topic=("shop",)).times.tolist() == expected


@pytest.mark.parametrize(
    "values",
    [
        [1_600_000_000_000_000_000 + 987_654_321_123 * step for step in range(300)],
        [20200913122640, "20200913122641"],
    ],
    ids=["nanoseconds", "compact"],
)
def test_numeric_times_match_the_file_reader_exactly(tmp_path, values):
    events = make_events("time", values)
    expected = read_events(tmp_path, events).times
    assert len(expected) == len(values)
    assert decode_records(*events).times.tolist() == expected


def test_ambiguous_and_incomplete_times_are_rejected():
    values = ["01/02/2020 09:00", "2020-09-13 09:00:00 EST", "Sep 2020", "13:05", "44087.5"]
    decoded = decode_records(*make_events("time", values))
    assert get_reasons(decoded) == [*enumerate(["bad_time"] * len(values))]
    assert "day-first or month-first" in decoded.rejections[0].detail


def test_a_file_skips_values_that_a_worker_would_misread_or_reject(tmp_path):
    events = make_events("time", [5, "9999-12-31"]) + make_events("seq", [-(2**62) - 1])
    assert sorted(read_events(tmp_path, events).skipped.values()) == [[2], [3]]


TOKENS = ["2020", "13", "09", "Sep", "Sun", "T", "Z", "UTC", "pm", "9" * 30, "inf", *" -/:.,+é٣"]


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(TOKENS), max_size=12).map("".join))
def test_any_time_text_is_decoded_or_rejected(text):
    decoded = decode_records(*make_events("time", [text]))
    assert len(decoded.user_ids) + len(decoded.rejections) == 1
